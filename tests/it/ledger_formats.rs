//! A state folder in each version of the formats still verifies, audits and undoes.
//!
//! Each fixture is one run. Those of files have an undo and a redo, and the first a rotation of
//! the key too. Their keys sign nothing else.

use crate::support::Scratch;
use crate::support::cases::scene;

/// The workspace as the fixture's run left it, and the fixture as the state folder.
fn restored() -> Scratch {
    let scratch = scene(
        "mkdir data manual; echo x > data/x; echo notes > manual/notes; echo new > edited
         printf 'log\\nmore\\n' > log; chmod 600 log; echo made > made",
    );
    install(&scratch, "state-v1");
    relocate(&scratch);
    scratch
}

fn install(scratch: &Scratch, fixture: &str) {
    let fixture = format!("{}/tests/fixtures/{fixture}", env!("CARGO_MANIFEST_DIR"));
    for (path, (mode, content)) in crate::support::tree::snapshot(fixture.as_ref()) {
        if edward_core::FileKind::from_mode(mode) == edward_core::FileKind::File {
            scratch.write(scratch.state.join(path), content);
        }
    }
}

fn relocate(scratch: &Scratch) {
    let description = scratch.run_folder().join("run.json");
    let here = scratch.workspace.to_str().unwrap();
    scratch.write(&description, scratch.read(&description).replace("/tmp/example/project", here));
}

#[test]
fn the_first_formats_are_still_read() {
    let scratch = restored();
    assert_eq!(scratch.edward(&["verify", "example", "--json"]).exits(0).json()["receipts"], 5);
    let audit = scratch.edward(&["audit", "--json"]).exits(0).json();
    assert_eq!(audit["unreadable_lines"], 0);
    assert_eq!(audit["steps"][2]["command"], "mv docs manual");

    // The log names root as the owner, which only root can restore, so the exit code may be 1.
    scratch.edward(&["undo", "--force"]);
    let contents = ["link", "log", "removed", "docs/notes"].map(|path| scratch.read(path));
    assert_eq!(contents, ["old\n", "log\n", "only\n", "notes\n"]);
    assert!(!scratch.exists("made") && !scratch.exists("manual"));
    let receipts = scratch.receipts();
    assert_eq!(receipts[5]["key_id"], receipts[4]["key_id"]);
}

#[test]
fn the_second_formats_are_read() {
    let scratch = scene(
        "echo new > edited; printf 'log\\nmore\\n' > log; echo mine > opened; mkdir made
         echo one > linked; ln linked twin",
    );
    install(&scratch, "state-v2");
    assert_eq!(scratch.edward(&["verify", "example", "--json"]).exits(0).json()["receipts"], 4);
    assert_eq!(
        scratch.edward(&["audit", "example", "--json"]).exits(0).json()["unreadable_lines"],
        0
    );
    relocate(&scratch);
    scratch.edward(&["verify"]).exits(1);

    scratch.edward(&["undo", "--force"]);
    let contents = ["edited", "log", "removed", "opened"].map(|path| scratch.read(path));
    assert_eq!(contents, ["old\n", "log\n", "only\n", "mine\n"]);
    assert!(!scratch.exists("made") && !scratch.exists("twin"));
}

#[test]
fn the_first_format_of_the_git_log_is_read() {
    let scratch = scene("git init -q -b main; git commit -q --allow-empty -m other");
    install(&scratch, "state-v2-git");
    scratch.edward(&["verify", "example"]).exits(0);
    relocate(&scratch);
    let log = scratch.run_folder().join("git.jsonl");
    let here = scratch.workspace.to_str().unwrap();
    scratch.write(&log, scratch.read(&log).replace("/tmp/example/project", here));

    scratch.edward(&["undo", "--force"]).exits(0);
    assert_eq!(scratch.shell("git show spike:notes").stdout, "only here\n");
}

#[test]
fn a_newer_format_is_refused() {
    for (file, command) in
        [("journal.jsonl", &["audit"][..]), ("changes.jsonl", &["undo", "--force"])]
    {
        let scratch = restored();
        let file = scratch.run_folder().join(file);
        scratch.write(&file, scratch.read(&file).replacen("\"version\":1", "\"version\":99", 1));
        scratch.edward(command).exits(125).says("a newer edward");
    }
}
