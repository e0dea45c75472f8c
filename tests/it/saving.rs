//! What a run saves, and what that costs.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::support::Scratch;
use crate::support::cases::scene;
use crate::support::tree::snapshot;

/// Options under which a copy may have 2 MiB, and a run's copies 4.
fn small_limits(scratch: &Scratch) -> [&'static str; 2] {
    scratch.write("../limits.yaml", "files:\n  max_saved_file_mb: 2\n  max_saved_run_mb: 4\n");
    ["--policy", "../limits.yaml"]
}

/// Shell text that fills each of these files with this many different bytes.
fn fill(bytes: u32, names: &str) -> String {
    format!("for name in {names}; do head -c {bytes} /dev/urandom > $name; done")
}

fn saved_bytes(scratch: &Scratch) -> usize {
    let saved = scratch.run_folder().join("saved");
    if saved.exists() { snapshot(&saved).values().map(|(_, bytes)| bytes.len()).sum() } else { 0 }
}

#[track_caller]
fn is_undone(scratch: &Scratch, options: &[&str], script: &str, afterwards: &str) {
    let before = snapshot(&scratch.workspace);
    let run = scratch.run(options, &format!("set -e; {script}")).exits(0);
    assert!(scratch.rules("block").is_empty(), "`{script}`: {run:#?}");
    scratch.shell(afterwards);
    let undo = scratch.edward(&["undo"]).exits(0);
    assert!(snapshot(&scratch.workspace) == before, "`{script}`: {undo:#?}");
}

#[test]
fn no_limit_applies_to_a_file_that_is_removed_or_replaced() {
    for script in [
        "echo x > new; mv new large; rm larger",
        "ln -sf small large",
        "gzip -1 large",
        "rm twin",
        "rm twin larger",
    ] {
        let scratch =
            scene(&format!("{}; ln larger twin; : > small", fill(3 << 20, "large larger")));
        is_undone(&scratch, &small_limits(&scratch), script, ":");
        scratch.shell("test larger -ef twin");
    }
}

#[test]
fn a_link_that_is_written_through_is_not_passed_off_as_the_file() {
    let scratch = scene(&format!("{}; ln large twin", fill(3 << 20, "large")));
    let script = "rm large; printf xx | dd of=twin conv=notrunc 2> /dev/null";
    scratch.allows(&small_limits(&scratch), script);
    for _ in 0..2 {
        assert!(scratch.edward(&["undo"]).exits(1).stdout.contains("left out twin"));
    }
}

#[test]
fn an_open_that_writes_nothing_stores_nothing_and_spends_no_budget() {
    let scratch = scene(&format!("{}; cp a a.then", fill(1_500_000, "a b c d e")));
    let look = "for name in a a a b c d e a b; do sh -c ': <> $0' $name; done";
    let options = small_limits(&scratch);
    scratch.run(&options, look).exits(0);
    assert_eq!(saved_bytes(&scratch), 0);
    scratch.shell("echo mine >> b");
    assert!(scratch.edward(&["undo"]).exits(0).stdout.contains("nothing to change"));

    is_undone(&scratch, &options, &format!("{look}; sh -c 'echo x > a; echo x > c'"), ":");
    assert_eq!(saved_bytes(&scratch) / 1_500_000, 2);
}

#[test]
#[ignore = "needs sqlite3"]
fn reading_a_database_stores_nothing() {
    let scratch = scene("sqlite3 app.db 'create table t as select randomblob(1500000)'");
    let script = "for n in 1 2 3 4 5 6; do sqlite3 app.db 'select count(*) from t'; done";
    scratch.run(&small_limits(&scratch), script).exits(0);
    assert_eq!((saved_bytes(&scratch), scratch.rules("watch")), (0, vec![]));
}

#[test]
fn equal_content_is_stored_once() {
    let scratch = scene(&format!("{}; for n in b c d; do cp a $n; done", fill(1_500_000, "a")));
    let script = ": <> a; for name in b c d; do echo x > $name; done";
    is_undone(&scratch, &small_limits(&scratch), script, ":");
    let log = scratch.read(scratch.run_folder().join("changes.jsonl"));
    assert_eq!(log.matches(r#""saved":{"copy":1}"#).count(), 4, "{log}");
}

#[test]
fn large_files_do_not_crowd_out_small_ones() {
    let scratch = scene(&format!("{}; echo old > small", fill(2 << 20, "a b c")));
    let script = "for name in a b c small; do printf new 1<> $name; done";
    scratch.allows(&small_limits(&scratch), script);
    let said = scratch.edward(&["undo", "--force"]).exits(1).stdout;
    assert!(said.contains("left out c") && said.contains("restore  b"), "{said}");
    assert_eq!(scratch.read("small"), "old\n");
}

#[test]
fn one_file_that_every_step_writes_does_not_crowd_out_others() {
    let scratch = scene(&fill(1_500_000, "busy other"));
    let script = "for n in 1 2 3 4; do sh -c 'printf $0 1<> busy' $n; done; echo x > other";
    is_undone(&scratch, &small_limits(&scratch), script, ":");
}

#[test]
fn what_moved_to_a_temporary_folder_comes_back_after_it_is_cleaned() {
    let clean = r#"rm -rf "$TMPDIR"/*"#;
    for (script, afterwards) in [
        (r#"mv data "$TMPDIR/x""#, clean),
        (r#"mv data/large data/a "$TMPDIR""#, clean),
        (r#"mv data "$TMPDIR/x"; echo new > "$TMPDIR/x/a"; mv "$TMPDIR/x" "$TMPDIR/y""#, clean),
        (r#"mkdir own; mv data own; mv own "$TMPDIR/x""#, clean),
        (r#"mv data "$TMPDIR/x""#, r#"rm -r "$TMPDIR/x/deep""#),
        (r#"mv data "$TMPDIR/x""#, r#"cd "$TMPDIR"; rm -r x; mkdir x; echo other > x/a"#),
        (r#"mv data/a "$TMPDIR/x""#, r#"echo other > "$TMPDIR/x""#),
    ] {
        let scratch = scene(&format!(
            "mkdir -p data/deep/empty; echo a > data/a; echo b > data/deep/b; ln -s a data/link
             chmod 700 data/deep; {}",
            fill(3 << 20, "data/large")
        ));
        is_undone(&scratch, &small_limits(&scratch), script, afterwards);
    }
}

#[test]
fn what_moved_to_another_file_system_comes_back() {
    let (scratch, other) =
        (scene("mkdir data; echo a > data/a"), Scratch::under("/dev/shm".as_ref()));
    other.shell(":");
    let there = other.tmp.join("x").display().to_string();
    is_undone(&scratch, &[], &format!("mv data {there}"), &format!("rm -r {there}"));
}

#[test]
fn a_secret_comes_back_with_the_disposable_folders_around_it() {
    let scratch = scene("mkdir -p node_modules/a; echo KEY=1 > node_modules/a/.env");
    scratch.run(&["--allow-delete", "node_modules"], "rm -r node_modules").exits(0);
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read("node_modules/a/.env"), "KEY=1\n");
}

#[test]
fn only_build_outputs_expire_and_undo_says_so() {
    let scratch = scene("mkdir dist; echo built > dist/app.js; echo mine > notes");
    scratch.allows(&["--name", "old"], "rm -r dist; rm notes");
    let old = scratch.run_folder();
    scratch.allows(&[], "echo 1 > later");
    assert!(old.join("saved/outputs").exists());

    let note = scratch.state.join("expiring").join(old.file_name().unwrap());
    let last_week = SystemTime::now() - Duration::from_secs(8 * 24 * 60 * 60);
    fs::File::open(note).unwrap().set_modified(last_week).unwrap();
    scratch.allows(&[], "echo 2 > later");
    let said = scratch.edward(&["undo", "old"]).exits(1).stdout;
    assert!(said.contains("left out dist/app.js") && said.contains("expired"), "{said}");
    assert_eq!(scratch.read("notes"), "mine\n");
}

#[test]
fn a_local_clone_goes_without_a_copy_of_the_objects_that_it_shares() {
    let setup = format!("{}; git init -q; git add -A; git commit -qm x", fill(1 << 20, "large"));
    let scratch = scene(&setup);
    is_undone(&scratch, &[], "git clone -q --bare . copy.git; rm -r copy.git", "git fsck");
    assert!(saved_bytes(&scratch) < 1 << 19);

    // A found file that was moved among a clone's objects is no object of that clone's.
    let scratch = scene(&format!("{setup}; {}", fill(1 << 20, "loose")));
    let script = "git clone -q --bare . copy.git; ln loose ../tmp/twin; mv loose copy.git/objects
        rm copy.git/objects/loose ../tmp/twin";
    is_undone(&scratch, &[], script, "git fsck");
}

#[test]
fn a_file_that_one_step_makes_and_removes_is_not_saved() {
    let scratch = scene("true");
    // File times lag the clock, so a file made in a step's first moments is saved all the same.
    let script = r#"perl -e 'open F, ">first"; select undef, undef, undef, 0.1;
        open F, ">draft"; print F 1 x 999999; close F; unlink "draft" or die'"#;
    is_undone(&scratch, &[], script, ":");
    assert_eq!(saved_bytes(&scratch), 0);
}
