//! Undo leaves whole what someone has worked in since the run.

use crate::support::background::{Background, WAIT};
use crate::support::cases::scene;
use crate::support::{Scratch, wait_until};

const REPOSITORY: &str =
    "git init -q -b main; echo a > a; echo b > b; git add .; git commit -qm one";
const LATER: &str = "echo later > l; git add l; git commit -qm later";

#[track_caller]
fn undo(scratch: &Scratch, options: &[&str], code: i32) -> String {
    scratch.edward(&[&["undo"], options].concat()).exits(code).stdout
}

/// The branch, the subjects of its commits, and what is not committed.
#[track_caller]
fn checkout(scratch: &Scratch, folder: &str) -> String {
    let script = "git fsck --no-dangling >&2; git status -sb; git log --format=%s";
    scratch.shell(&format!("cd {folder}; {script}")).stdout
}

#[test]
fn head_stays_on_a_later_commit_with_its_files() {
    let differs = "git checkout -qb o; echo o > a; echo c > c; git add .; git commit -qm o";
    for more in ["git branch o", &format!("{differs}; git checkout -q main")] {
        let scratch = scene(&format!("{REPOSITORY}; {more}; echo notes > notes"));
        let found = checkout(&scratch, ".");
        scratch.allows(&[], "git checkout -q o; echo lost > notes");
        scratch.shell(LATER);
        let left = checkout(&scratch, ".");
        assert!(undo(&scratch, &[], 1).contains("kept     git HEAD"));
        assert_eq!((checkout(&scratch, "."), scratch.read("notes")), (left, "notes\n".into()));
        undo(&scratch, &["--force"], 0);
        scratch.shell("git rm -qf l 2>/dev/null || rm l");
        assert_eq!(checkout(&scratch, "."), found);
    }
}

#[test]
fn a_checkout_that_the_run_made_stays_whole_once_it_holds_later_work() {
    for (before, script, folder, named) in [
        (REPOSITORY, "git worktree add -q wt -b wt", "wt", "left out wt:"),
        (REPOSITORY, "git clone -q . copy", "copy", "left out copy:"),
        (":", REPOSITORY, ".", "kept     git repository"),
    ] {
        let scratch = scene(before);
        scratch.allows(&[], script);
        scratch.shell(&format!("cd {folder}; {LATER}"));
        let left = checkout(&scratch, folder);
        let said = undo(&scratch, &[], 1);
        assert!(said.contains(named), "{said}");
        assert_eq!(checkout(&scratch, folder), left, "{said}");
        undo(&scratch, &["--force"], 0);
        assert!(!scratch.exists(format!("{folder}/.git")));
    }
}

#[test]
fn a_removed_repository_goes_back_and_forth_whole() {
    let again = "rm -rf .git; git init -q -b new; git add a; git commit -qm new";
    for (more, script) in [(":", "rm -rf .git"), (":", again), ("git gc -q", again)] {
        let scratch = scene(&format!("{REPOSITORY}; {more}"));
        let found = checkout(&scratch, ".");
        scratch.allows(&["--allow-delete", ".git"], script);
        let now = || scratch.exists(".git").then(|| checkout(&scratch, "."));
        let left = now();
        for _ in 0..2 {
            undo(&scratch, &[], 0);
            scratch.shell("touch -d yesterday a");
            assert_eq!(now().as_ref(), Some(&found), "{script}");
            undo(&scratch, &["--redo"], 0);
            assert_eq!(now(), left, "{script}");
        }
        undo(&scratch, &[], 0);
        scratch.shell(LATER);
        let later = now();
        undo(&scratch, &["--redo"], 1);
        assert_eq!(now(), later, "{script}");
    }
}

#[test]
fn a_repository_made_in_a_found_folder_shows_in_the_diff_and_goes() {
    let scratch = scene("echo a > a");
    scratch.allows(&[], "git init -q; git add .; git commit -qm one");
    assert_eq!(scratch.edward(&["diff"]).exits(0).stdout, "Git repository .git was made\n");
    undo(&scratch, &[], 0);
    assert!(scratch.exists("a") && !scratch.exists(".git"));
}

#[test]
fn a_repository_that_a_lost_run_made_is_named() {
    let scratch = scene("echo a > a");
    let script = format!("git init -q; : > \"$TMPDIR/made\"; {WAIT}");
    let mut run = Background::start(&scratch, "lost", &[], &script);
    wait_until("the repository is made", || scratch.tmp.join("made").exists());
    run.child.kill().unwrap();
    run.finish();
    assert!(undo(&scratch, &[], 1).contains("kept     git repository"));
    undo(&scratch, &["--force"], 0);
    assert!(!scratch.exists(".git"));
}

#[test]
fn a_stash_that_cannot_go_back_is_named_by_its_commit() {
    let scratch = scene(&format!("{REPOSITORY}; echo mine >> a; git stash -q"));
    let id = scratch.shell("git rev-parse stash").stdout;
    let advice = format!("git stash store {}", id.trim());
    scratch.run(&["--observe"], "git stash drop").exits(0);
    scratch.shell("echo later >> b; git stash -q; git gc -q --prune=now");
    assert!(undo(&scratch, &[], 1).contains(&advice));
    scratch.shell(&format!("{advice}; git stash pop; git stash pop"));
    assert_eq!([scratch.read("a"), scratch.read("b")], ["a\nmine\n", "b\nlater\n"]);
}

#[test]
fn a_tools_folder_that_was_used_since_stays_or_goes_whole() {
    let scratch = Scratch::new();
    scratch.allows(
        &[],
        "mkdir draft; echo '*' > draft/.gitignore; echo Signature > draft/CACHEDIR.TAG
         mv draft .pytest_cache; mkdir .pytest_cache/v; echo 1 > .pytest_cache/v/nodeids
         mkdir -p env/bin; echo home > env/pyvenv.cfg; mkdir package; echo x > package/a.py",
    );
    scratch.shell(
        "echo 2 > .pytest_cache/v/nodeids; echo tool > env/bin/tool
         mkdir package/__pycache__; echo x > package/__pycache__/a.pyc",
    );
    undo(&scratch, &[], 0);
    let cache = [".gitignore", "CACHEDIR.TAG", "v/nodeids"];
    assert!(cache.iter().all(|name| scratch.exists(format!(".pytest_cache/{name}"))));
    assert!(scratch.exists("env/pyvenv.cfg") && scratch.exists("env/bin/tool"));
    assert!(!scratch.exists("package"));
}

#[test]
fn an_outside_write_is_kept_while_the_run_has_the_file_open_or_after_it_cut_it() {
    let scratch = scene("for name in open by-path by-descriptor own; do echo found > $name; done");
    scratch.write(
        "../cut.c",
        "#include <fcntl.h>\n#include <unistd.h>
         int main(void) { return truncate(\"by-path\", 0) || ftruncate(open(\"by-descriptor\", O_RDWR), 0); }",
    );
    scratch.shell("cc -o ../cut ../cut.c");
    let script = format!(
        "../cut; {{ echo a; echo b >> /dev/stdout; }} > own; exec 3>> open; echo run >&3
         : > \"$TMPDIR/done\"; {WAIT}; echo again >&3"
    );
    let mut run = Background::start(&scratch, "shared", &[], &script);
    wait_until("the run has written", || scratch.tmp.join("done").exists());
    scratch.shell("for name in open by-path by-descriptor; do echo theirs >> $name; done");
    run.finish().exits(0);
    let said = undo(&scratch, &[], 1);
    for name in ["open", "by-path", "by-descriptor"] {
        assert!(scratch.read(name).contains("theirs"), "{name}: {said}");
    }
    assert_eq!(scratch.read("own"), "found\n", "{said}");
}

/// Shell text that makes `out/1` to `out/300` with no other call between.
const BURST: &str =
    "mkdir out; i=0; while [ $i -lt 300 ]; do i=$((i + 1)); echo run > out/$i; done";

#[test]
fn an_outside_file_in_place_of_one_of_many_new_ones_is_kept() {
    for replace in [
        "echo theirs >> out/150",
        "rm out/150; echo theirs > out/150",
        "rm out/150; ln ../theirs out/150",
        "mv out/150 ../aside; ln ../theirs out/150",
        "mv ../theirs out/150",
    ] {
        let scratch = scene("echo theirs > ../theirs");
        let script = format!("{BURST}; : > \"$TMPDIR/done\"; {WAIT}");
        let mut run = Background::start(&scratch, "burst", &[], &script);
        wait_until("the run has written", || scratch.tmp.join("done").exists());
        scratch.shell(replace);
        run.finish().exits(0);
        let said = undo(&scratch, &[], 1);
        assert!(said.contains("kept     out/150"), "{replace}: {said}");
        assert!(scratch.read("out/150").contains("theirs"), "{replace}");
    }
}

#[test]
fn the_runs_own_links_and_renames_among_many_new_files_are_no_outside_work() {
    let scratch = scene("echo found > found");
    scratch.write(
        "../swap.c",
        "#define _GNU_SOURCE\n#include <fcntl.h>\n#include <stdio.h>
         int main(int n, char **it) { return renameat2(AT_FDCWD, it[1], AT_FDCWD, it[2], RENAME_EXCHANGE); }",
    );
    scratch.shell("cc -o ../swap ../swap.c");
    for change in [
        "ln out/1 out/linked",
        "rm out/1; ln out/2 out/1",
        "rm out/1; echo again > out/1",
        "mv out/1 out/2; echo again > out/1",
        "../swap out/1 out/2",
        "mv out moved; rm moved/1; ln moved/2 moved/1; mv moved out",
    ] {
        scratch.allows(&[], &format!("{BURST}; {change}"));
        let said = undo(&scratch, &[], 0);
        assert!(!scratch.exists("out"), "{change}: {said}");
    }
    scratch.allows(&[], &format!("{BURST}; mv out moved; rm -r moved"));
}

#[test]
fn a_failed_write_through_a_folder_that_somebody_removed_makes_nothing_the_runs() {
    let scratch = scene("mkdir gone kept; echo found > kept/found");
    let script = r#"echo > gone/../kept/new; echo > "$TMPDIR/ready"; read -r _ < "$TMPDIR/removed"
        true > gone/../kept/found; :"#;
    scratch.shell(r#"mkfifo "$TMPDIR/ready" "$TMPDIR/removed""#);
    let mut run = Background::start(&scratch, "through", &[], script);
    scratch.shell(r#"read -r _ < "$TMPDIR/ready"; rmdir gone; echo > "$TMPDIR/removed""#);
    run.finish().exits(0);
    undo(&scratch, &[], 0);
    assert_eq!((scratch.read("kept/found"), scratch.exists("kept/new")), ("found\n".into(), false));
}

#[test]
fn an_outside_write_through_another_name_is_kept() {
    let scratch = scene(
        "mkdir twins; for name in removed written appended own; do
             echo found > $name; ln $name twins/$name
         done",
    );
    let script = format!(
        "rm removed; echo run > written; echo run >> appended; echo 1 > own; echo 2 >> twins/own
         : > \"$TMPDIR/done\"; {WAIT}"
    );
    let mut run = Background::start(&scratch, "linked", &[], &script);
    wait_until("the run has written", || scratch.tmp.join("done").exists());
    scratch.shell("for name in removed written appended; do echo theirs >> twins/$name; done");
    run.finish().exits(0);
    let said = undo(&scratch, &[], 1);
    for name in ["removed", "written", "appended"] {
        assert!(scratch.read(format!("twins/{name}")).contains("theirs"), "{name}: {said}");
    }
    assert_eq!(scratch.read("own"), "found\n", "{said}");
}

#[test]
fn the_old_name_of_a_file_that_is_kept_in_its_new_place_is_named() {
    let scratch = scene("echo found > old");
    scratch.allows(&[], "mv old new");
    scratch.shell("echo theirs >> new");
    let said = undo(&scratch, &[], 1);
    assert!(said.contains("kept     new:") && said.contains("left out old:"), "{said}");
}
