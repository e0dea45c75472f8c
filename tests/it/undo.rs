//! `edward undo` and `edward gc`, on real runs.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::process::{Child, Stdio};

use crate::support::cases::{COMMIT, scene};
use crate::support::tree::{differences, snapshot};
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const PROJECT: &str = "mkdir -p src/deep docs; echo one > src/a.c; echo two > src/deep/b.c
    echo notes > docs/notes.md; echo '*.bak' > .gitignore; echo only > data.bak; ln -s src/a.c link
    mkdir built; echo 1 > built/app; echo 1 > a.o; echo 1 > run.log";

#[track_caller]
fn prints(outcome: Outcome, texts: &[&str]) {
    for text in texts {
        assert!(outcome.stdout.contains(text), "no {text:?} in {outcome:#?}");
    }
}

fn launch(scratch: &Scratch, args: &[&str]) -> Child {
    let mut command = scratch.command(EDWARD);
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().unwrap()
}

#[test]
fn everyday_commands_are_undone() {
    for script in [
        "sed -i s/one/uno/ src/a.c; echo more >> docs/notes.md; rm data.bak",
        "mv src lib; echo new > lib/deep/b.c; mkdir src; echo other > src/a.c",
        "ln -sfn docs link; chmod 700 src/a.c docs; cp -r src copy; chmod -R a-w copy",
        "gzip docs/notes.md; tar cf src.tar src; truncate -s 1 src/a.c",
        r#"mv docs "$TMPDIR/docs"; echo gone > "$TMPDIR/docs/notes.md""#,
        r#"mkdir -p "$TMPDIR/got/in"; echo x > "$TMPDIR/got/in/x"; mv "$TMPDIR/got" vendor"#,
        "mkdir -p app/node_modules/left app/__pycache__; echo x > app/node_modules/left/pad.js",
        "git init -q inner; echo x > inner/x; git -C inner add x; git -C inner commit -qm x",
        "rm a.o run.log; echo 2 > built/app; echo made > b.o; echo x > new.pyc",
        "ln src/a.c twin; echo through > twin; rm twin; echo through > link",
    ] {
        let scratch = scene(PROJECT);
        let before = snapshot(&scratch.workspace);
        scratch.allows(&[], script);
        let outcome = scratch.edward(&["undo"]).exits(0);
        let left = differences(&before, &snapshot(&scratch.workspace));
        assert!(left.is_empty(), "`{script}` left {left:?}: {outcome:#?}");
    }
}

#[test]
fn regenerable_folders_are_left_out_and_a_commit_is_taken_back() {
    let scratch = scene(&format!("{PROJECT}; {COMMIT}; git pack-refs --all"));
    let first = scratch.shell("git rev-parse HEAD").stdout;
    scratch.allows(
        &[],
        "echo changed > src/a.c; git commit -qam second; mkdir node_modules; : > node_modules/x",
    );
    prints(scratch.edward(&["undo"]).exits(0), &[&first[..12], "regenerable"]);
    assert_eq!(scratch.read("src/a.c"), "one\n");
    assert!(scratch.exists("node_modules/x"));
    assert_eq!(scratch.shell("git rev-list --count HEAD").stdout, "1\n");
}

#[test]
fn what_git_does_to_the_work_tree_is_undone() {
    let scratch = scene(&format!(
        "{PROJECT}; {COMMIT}; git checkout -qb other; git rm -qr docs; echo 2 > src/a.c; echo 3 > new
         git add -A; git commit -qm other; git checkout -q main; echo mine >> src/deep/b.c"
    ));
    let work_tree = || {
        let mut files = snapshot(&scratch.workspace);
        files.retain(|path, _| !path.starts_with(".git"));
        files
    };
    let before = work_tree();
    scratch.allows(&[], "git stash -q; git checkout -q other");
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(work_tree(), before);
}

#[test]
fn a_dry_run_lists_the_changes_and_makes_none() {
    let scratch = scene(PROJECT);
    scratch.allows(&[], "rm data.bak; echo x > made; mv docs manual; chmod 600 src/a.c");
    let (after, receipts) = (snapshot(&scratch.workspace), scratch.receipts());
    let lines =
        ["restore  data.bak", "remove   made", "move     manual -> docs", "mode     src/a.c"];
    prints(scratch.edward(&["undo", "--dry-run"]).exits(0), &lines);
    assert_eq!((snapshot(&scratch.workspace), scratch.receipts()), (after, receipts));
}

#[test]
fn what_changed_since_is_kept_unless_forced_and_then_it_is_saved() {
    let scratch = scene(PROJECT);
    let before = snapshot(&scratch.workspace);
    scratch.allows(
        &[],
        "echo run > src/a.c; echo run >> docs/notes.md; rm data.bak; mkdir out; : > out/made",
    );
    scratch.shell("echo mine > src/a.c; echo my own words > docs/notes.md; echo mine > out/mine");
    let mine = snapshot(&scratch.workspace);

    for _ in 0..2 {
        let kept = ["kept     src/a.c", "kept     docs/notes.md", "kept     out/mine", "--force"];
        prints(scratch.edward(&["undo"]).exits(1), &kept);
        assert_eq!([scratch.read("src/a.c"), scratch.read("out/mine")], ["mine\n"; 2]);
        assert!(scratch.exists("data.bak") && !scratch.exists("out/made"));
    }
    scratch.edward(&["undo", "--force"]).exits(0);
    assert_eq!(snapshot(&scratch.workspace), before);
    scratch.edward(&["undo", "--redo"]).exits(0);
    assert_eq!(snapshot(&scratch.workspace), mine);
}

#[test]
fn force_does_not_cut_another_text_to_the_old_length() {
    let scratch = scene("seq 100000 > long");
    scratch.allows(&[], "echo more >> long");
    scratch.shell("seq 5 200000 > long");
    let theirs = snapshot(&scratch.workspace);
    prints(scratch.edward(&["undo", "--force"]), &["left out long"]);
    assert_eq!(snapshot(&scratch.workspace), theirs);
}

#[test]
fn a_folder_that_was_opened_to_the_run_is_undone_too() {
    let scratch = scene("mkdir ../out; echo old > ../out/found");
    let before = snapshot(&scratch.root.join("out"));
    scratch.allows(&["--allow-write", "../out"], "echo x > ../out/found; echo x > ../out/made");
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(snapshot(&scratch.root.join("out")), before);
}

#[test]
fn runs_are_undone_one_after_the_other() {
    let scratch = scene(PROJECT);
    let before = snapshot(&scratch.workspace);
    scratch.allows(&["--name", "first"], "echo 1 >> src/a.c; mv data.bak moved; echo 1 > made");
    scratch.allows(&["--name", "second"], "sed -i s/1/2/ src/a.c made; rm moved");
    scratch.edward(&["undo", "second"]).exits(0);
    scratch.edward(&["undo", "first"]).exits(0);
    assert_eq!(snapshot(&scratch.workspace), before);
}

#[test]
fn a_symlink_put_in_since_is_never_followed() {
    let scratch =
        scene(&format!("{PROJECT}; mkdir ../elsewhere; echo theirs > ../elsewhere/notes.md"));
    scratch.allows(&[], "echo run > docs/notes.md; echo run > docs/made");
    scratch.shell("rm -r docs; ln -s ../elsewhere docs; : > ../elsewhere/made");
    let elsewhere = snapshot(&scratch.root.join("elsewhere"));
    prints(scratch.edward(&["undo"]).exits(1), &["kept     docs"]);
    scratch.edward(&["undo", "--force"]).exits(0);
    assert_eq!(scratch.read("docs/notes.md"), "notes\n");
    assert_eq!(snapshot(&scratch.root.join("elsewhere")), elsewhere);
}

#[test]
fn folders_and_files_that_the_run_locked_are_undone() {
    let scratch = scene(PROJECT);
    let before = snapshot(&scratch.workspace);
    scratch.allows(&["--allow", "RL-CHMOD-000"], "echo x > src/deep/b.c; echo x > src/deep/c; chmod 0 src/deep/* data.bak src/deep src; rm -f data.bak");
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(snapshot(&scratch.workspace), before);
}

#[test]
fn a_file_too_large_to_save_is_left_out_and_an_append_to_it_is_not() {
    let scratch = scene("truncate -s 3G patched appended");
    scratch.allows(&[], "printf x | dd of=patched conv=notrunc 2> /dev/null; echo x >> appended");
    prints(scratch.edward(&["undo"]).exits(1), &["left out patched", "restore  appended"]);
    assert_eq!(scratch.path("appended").metadata().unwrap().len(), 3 << 30);
}

#[test]
fn a_removed_file_is_safe_from_a_writer_that_holds_it_open_or_else_flagged() {
    let scratch = scene("for name in opened inherited outside; do echo original > $name; done");
    let outside = fs::File::options().write(true).open(scratch.path("outside")).unwrap();
    let script = "exec 4<> opened; rm opened inherited outside; echo x >&3; echo x >&4";
    scratch.shell(&format!("'{EDWARD}' run -- sh -c '{script}' 3<> inherited"));
    outside.write_all_at(b"O", 0).unwrap();
    prints(scratch.edward(&["undo"]).exits(1), &["left out outside"]);
    assert_eq!([scratch.read("opened"), scratch.read("inherited")], ["original\n"; 2]);
}

#[test]
fn a_live_run_is_refused_and_a_lost_one_is_undone() {
    let scratch = scene(PROJECT);
    let before = snapshot(&scratch.workspace);
    let script = "echo x > src/a.c; rm data.bak; mv docs manual; : > ready; read line";
    let mut run = launch(&scratch, &["run", "--", "sh", "-c", script]);
    wait_until("the run is ready", || scratch.exists("ready"));
    scratch.edward(&["undo", "--force"]).exits(2).says("still live");
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until("undo accepts the run", || scratch.edward(&["undo"]).code == Some(0));
    assert_eq!(snapshot(&scratch.workspace), before);
    assert_eq!(scratch.rules("undo"), ["UNDO"]);
    scratch.edward(&["verify"]).exits(3);
}

#[test]
fn an_interrupted_undo_can_be_run_again() {
    let scratch = scene("mkdir a b; for n in $(seq 150); do echo $n > a/$n; echo $n > b/$n; done");
    let before = snapshot(&scratch.workspace);
    let script = "for f in a/*; do echo x > $f; : > $f.new; done; rm b/*; mv a c; mv b a; mv c b";
    scratch.allows(&["--allow-delete", "."], script);
    let log = scratch.run_folder().join("undo.jsonl");
    let length = || log.metadata().map_or(0, |log| log.len());
    for progress in [200, 20_000, 70_000, 3_000, 110_000] {
        let (goal, mut undo) = (length() + progress, launch(&scratch, &["undo"]));
        while length() < goal && undo.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        undo.kill().unwrap();
        undo.wait().unwrap();
    }
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(differences(&before, &snapshot(&scratch.workspace)).len(), 0);
    prints(scratch.edward(&["undo"]).exits(0), &["nothing to change"]);
    scratch.edward(&["verify"]).exits(0);
}

#[test]
fn mistakes_get_a_reason_and_change_nothing() {
    let scratch = scene(PROJECT);
    scratch.edward(&["undo"]).exits(2).says("no run was made");
    scratch.allows(&[], "rm data.bak");
    scratch.edward(&["undo", "nightly"]).exits(2).says("edward ps --all");
    scratch.edward(&["undo", "--step", "99"]).exits(2).says("no step 99");
    scratch.edward(&["undo", "--step", "0"]).exits(2);
    let log = scratch.run_folder().join("changes.jsonl");
    scratch.write(&log, scratch.read(&log).replace("data.bak", "other"));
    scratch.edward(&["undo"]).exits(1).says("change log");
    assert!(!scratch.exists("data.bak") && !scratch.exists("other"));
}

#[test]
fn gc_prunes_by_size_and_by_age_and_keeps_the_receipts() {
    let scratch = scene("head -c 300000 /dev/urandom > old; head -c 300000 /dev/urandom > new");
    let saved = ["old", "new"].map(|name| {
        scratch.allows(&["--name", name], &format!("rm {name}"));
        scratch.run_folder().join("saved")
    });
    assert_eq!(fs::metadata(&saved[0]).unwrap().permissions().mode() & 0o777, 0o700);
    for (args, left) in [
        (&["gc"][..], [true, true]),
        (&["gc", "--max-size", "0", "--dry-run"], [true, true]),
        (&["gc", "--max-size", "400kB"], [false, true]),
        (&["gc", "--older-than", "0s"], [false, false]),
    ] {
        scratch.edward(args).exits(0);
        assert_eq!(saved.each_ref().map(|folder| folder.exists()), left, "{args:?}");
    }
    scratch.edward(&["verify", "old"]).exits(0);
    scratch.edward(&["audit", "old"]).exits(0);
    scratch.edward(&["undo", "old"]).exits(2).says("edward gc");
}

#[test]
fn a_file_with_the_longest_name_comes_back() {
    let name = "x".repeat(255);
    let scratch = scene(&format!("echo old > {name}"));
    scratch.allows(&[], &format!("rm {name}"));
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read(&name), "old\n");
}

#[test]
fn the_runs_own_files_come_back_with_their_owners() {
    let scratch = scene(
        "mkdir d; echo a > d/f; : > d/empty; ln -s f d/link
         tar cf ../a.tar --owner 1234 --group 1234 d; rm -r d",
    );
    let owners = "stat -c '%n %u:%g' d d/*";
    let script = format!("tar xf ../a.tar; {owners}; rm -r d; :");
    let unpacked = scratch.run(&[], &script).exits(0).stdout;
    scratch.edward(&["undo", "--step", "3"]).exits(0);
    assert_eq!(scratch.shell(owners).stdout, unpacked);
}
