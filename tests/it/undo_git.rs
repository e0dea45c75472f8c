//! `edward undo` brings back git's own state, and never takes later work with it.

use std::path::Path;

use crate::support::background::{Background, WAIT};
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

/// Two branches with commits of their own, tags, two stashes, and content that is only staged.
const SCENE: &str = "
    echo 1 > a; echo 1 > b; git add .; git commit -qm first; git tag light
    git checkout -qb spike; echo spike > a; git commit -qam 'only on spike'; git tag -am note v1
    git checkout -q main; echo 2 > a; git commit -qam second
    echo old > b; git stash -q; echo new > b; git stash -q
    git config edward.test found
    echo staged > c; git add c; echo unstaged > c";
const PRUNE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";
const FORMATS: [&str; 4] = ["", "packed", "--object-format=sha256", "--ref-format=reftable"];

/// What the run does, each from `SCENE`, after the set-up beside it.
const CASES: &[(&str, &str)] = &[
    ("", "git branch -D spike; git tag -d v1 light"),
    ("", "git stash drop -q stash@{1}"),
    ("", "git stash clear"),
    ("git commit -qam c", "git stash pop -q; git checkout -q HEAD b"),
    ("", "git commit -q --amend -m reworded"),
    ("", "git add c; git commit -qm more; git checkout -qb topic; git tag made"),
    ("", "git reset -q"),
    ("", "git branch -m spike other/spike; git branch spike/inner"),
    ("", "git config edward.test changed; git remote add origin /nowhere"),
    (
        "git commit -qam c; git checkout -q --detach; git commit -q --allow-empty -m loose",
        "git checkout -q main",
    ),
    ("git commit -qam c; git rebase -q spike || :", "git rebase --abort"),
    ("git commit -qam c; git merge spike || :", "git add a; git commit -qm merged"),
    ("git commit -qam c; git cherry-pick spike || :", "git cherry-pick --abort"),
    ("git commit -qam c", "git rebase -q spike || :"),
    ("", "git worktree add -q -b side linked"),
    ("git worktree add -q linked spike; rm -r linked", "git worktree prune; git branch -D spike"),
    ("git update-index --split-index", "git add c"),
];

fn scene(format: &str, more: &str) -> Scratch {
    let scratch = Scratch::new();
    let (flag, pack) = if format == "packed" { ("", "git gc -q") } else { (format, "") };
    scratch.shell(&format!("git init -q -b main {flag}\n{SCENE}\n{more}\n{pack}"));
    scratch
}

/// All that git says of the repository in `folder`, which must be sound.
#[track_caller]
fn state(scratch: &Scratch, folder: &str) -> String {
    let script = "export GIT_OPTIONAL_LOCKS=0; git fsck --no-dangling 2>&1 | grep -v '^notice' || :
        git fsck --no-dangling 2>/dev/null; git for-each-ref; git ls-files -s; git status
        git stash list --format='%gd %H %gs'; git config --local -l; git worktree list";
    scratch.shell(&format!("cd {folder}; {script}")).stdout
}

#[track_caller]
fn run(scratch: &Scratch, script: &str) -> Outcome {
    // Several of these commands are refused by default, and the point here is what comes after.
    scratch.run(&["--observe", "--judge", "none"], &format!("set -e; {script}")).exits(0)
}

#[track_caller]
fn undo(scratch: &Scratch, options: &[&str], code: i32) -> String {
    scratch.edward(&[&["undo"], options].concat()).exits(code).stdout
}

fn id(scratch: &Scratch, name: &str) -> String {
    scratch.shell(&format!("git rev-parse {name}")).stdout.trim().to_owned()
}

fn check_cases(format: &str, state_folder: Option<&Path>) {
    for (number, (before, script)) in CASES.iter().enumerate() {
        let mut scratch = scene(format, before);
        let elsewhere = state_folder.map(Scratch::under);
        if let Some(other) = &elsewhere {
            // A first command hands the folder to the user that the tests run as.
            other.shell(":");
            scratch.state = other.state.clone();
        }
        // The formats take turns, so that each case meets each way of pruning.
        let turn = (number + FORMATS.iter().position(|it| *it == format).unwrap()) % 3;
        let found = state(&scratch, ".");
        run(&scratch, &format!("{script}; {}", if turn == 1 { PRUNE } else { ":" }));
        let left = state(&scratch, ".");
        assert_ne!(found, left, "{script}");
        let touches_stashes = script.contains("stash");
        if turn == 2 || state_folder.is_some() {
            let expire = "git reflog expire --expire=now HEAD main; git gc -q --prune=now";
            scratch.shell(if touches_stashes { PRUNE } else { expire });
        }
        let pruned = state(&scratch, ".");
        undo(&scratch, &["--dry-run"], 0);
        assert_eq!(state(&scratch, "."), pruned, "{script}");
        let said = undo(&scratch, &[], 0);
        assert_eq!(state(&scratch, "."), found, "{script}, turn {turn}\n{said}");
        assert!(undo(&scratch, &[], 0).contains("nothing to change"), "{script}");
        scratch.shell("git gc -q --prune=now");
        let said = undo(&scratch, &["--redo"], 0);
        assert_eq!(state(&scratch, "."), pruned, "{script}, turn {turn}\n{said}");
    }
}

#[test]
fn loose_references_come_back() {
    check_cases(FORMATS[0], None);
}

#[test]
fn packed_references_come_back() {
    check_cases(FORMATS[1], None);
}

#[test]
fn a_sha256_repository_comes_back() {
    check_cases(FORMATS[2], None);
}

#[test]
#[ignore = "needs git 2.45"]
fn a_reftable_repository_comes_back() {
    check_cases(FORMATS[3], None);
}

#[test]
fn objects_are_copied_where_the_state_folder_is_on_another_file_system() {
    check_cases(FORMATS[1], Some(Path::new("/dev/shm")));
}

#[test]
fn the_summary_and_the_receipt_name_the_commits_that_left_every_reference() {
    let scratch = scene("", "git tag -d v1");
    let [spike, main, stash] = ["spike", "main", "stash@{1}"].map(|name| id(&scratch, name));
    let script = "git branch -D spike; git stash drop stash@{1}; git commit -qm on";
    let outcome = scratch.run(&[], script).exits(0);
    outcome.says(&format!("{} \"only on spike\" (was refs/heads/spike)", &spike[..12]));
    let dropped = scratch.receipts().pop().unwrap()["state"]["dropped_commits"].to_string();
    assert!(dropped.contains(&spike) && dropped.contains(&stash), "{dropped}");
    assert!(!dropped.contains(&main), "{dropped}");

    let honest = scratch.run(&[], "git commit -qam c; git commit -q --amend -m own").exits(0);
    assert!(!honest.stderr.contains("left every"), "{honest:#?}");
}

#[test]
fn a_run_that_only_looks_saves_nothing() {
    let scratch = scene("", "touch a b");
    scratch.run(&[], "git status; git log; git diff; git pack-refs --all").exits(0);
    assert!(!scratch.run_folder().join("git").exists());
    assert!(undo(&scratch, &[], 0).contains("nothing to change"));
}

#[test]
fn undo_moves_between_steps() {
    let scratch = scene("", "");
    let found = state(&scratch, ".");
    run(&scratch, "git commit -qm one; git branch -D spike; git commit -qam two; :");
    let (one, left) = (id(&scratch, "main~"), state(&scratch, "."));
    undo(&scratch, &["--step", "3"], 0);
    assert_eq!(id(&scratch, "main"), one);
    assert_eq!(scratch.shell("git branch -l spike; git status -s").stdout, " M c\n");
    undo(&scratch, &[], 0);
    assert_eq!(state(&scratch, "."), found);
    undo(&scratch, &["--step", "2"], 0);
    assert_eq!((id(&scratch, "main"), id(&scratch, "spike")), (one, id(&scratch, "v1^{}")));
    undo(&scratch, &["--redo"], 0);
    assert_eq!(state(&scratch, "."), left);
}

#[test]
fn a_later_commit_is_kept_and_named_until_force() {
    let scratch = scene("", "");
    let found = state(&scratch, ".");
    run(&scratch, "git checkout -qb topic; git commit -qm agent; git branch -D spike");
    scratch.shell("git commit -q --allow-empty -m person");
    let person = id(&scratch, "HEAD");
    let said = undo(&scratch, &[], 1);
    assert!(said.contains("kept     git refs/heads/topic") && said.contains("git HEAD"), "{said}");
    assert_eq!(
        (id(&scratch, "HEAD"), id(&scratch, "spike")),
        (person.clone(), id(&scratch, "v1^{}"))
    );
    undo(&scratch, &["--force"], 0);
    assert_eq!(state(&scratch, "."), found);
    scratch.shell("git gc -q --prune=now");
    undo(&scratch, &["--redo"], 0);
    assert_eq!(id(&scratch, "topic"), person);
}

#[test]
fn later_staging_stashing_and_checkouts_are_kept() {
    for (script, later, kept) in [
        ("git add c", "echo mine > d; git add d", "index"),
        ("git stash drop -q", "git stash -q", "stashes"),
        ("git stash drop -q stash@{1}", "git stash -q", "stashes"),
        ("git branch made", "git checkout -q made", "refs/heads/made"),
        ("git config a.b run", "git config a.c person", "config"),
    ] {
        let scratch = scene("", "");
        run(&scratch, script);
        scratch.shell(later);
        let before = state(&scratch, ".");
        let said = undo(&scratch, &[], 1);
        assert!(said.contains(&format!("kept     git {kept}")), "{said}");
        assert_eq!(state(&scratch, "."), before, "{script}");
    }
}

#[test]
fn a_commit_from_outside_between_two_of_the_runs_is_kept() {
    let scratch = scene("", "mkfifo \"$TMPDIR/ask\" \"$TMPDIR/done\"");
    let commit = "git commit -q --allow-empty -m";
    let outsider = format!("cat \"$TMPDIR/ask\"; {commit} person; : > \"$TMPDIR/done\"");
    let mut outsider = scratch.command("sh").args(["-c", &outsider]).spawn().unwrap();
    run(
        &scratch,
        &format!("{commit} one; : > \"$TMPDIR/ask\"; cat \"$TMPDIR/done\"; {commit} two"),
    );
    assert!(outsider.wait().unwrap().success());
    assert!(undo(&scratch, &[], 1).contains("kept     git refs/heads/main"));
    assert_eq!(scratch.shell("git log -3 --format=%s").stdout, "two\nperson\none\n");
}

#[test]
fn every_found_repository_is_covered() {
    let scratch = scene(
        "",
        "git clone -q . ../upstream; git clone -q . nested; git clone -q . \"$HOME/.dotfiles\"
        git -c protocol.file.allow=always submodule -q add ../upstream libs/module",
    );
    let granted = scratch.home.join(".dotfiles").display().to_string();
    let folders = ["nested", "libs/module", &granted];
    let found = folders.map(|folder| state(&scratch, folder));
    let amend = folders.map(|folder| format!("git -C {folder} commit -q --amend -m other"));
    let script = format!("{} && mv nested moved && git -C moved tag t", amend.join(" && "));
    scratch.run(&["--allow-write", &granted], &script).exits(0);
    let said = undo(&scratch, &[], 0);
    assert_eq!(folders.map(|folder| state(&scratch, folder)), found, "{said}");
}

#[test]
fn a_workspace_may_be_a_linked_work_tree_or_a_subfolder() {
    for (set_up, folder) in
        [("git worktree add -q ../linked spike", "../linked"), ("mkdir sub", "sub")]
    {
        let mut scratch = scene("", set_up);
        scratch.workspace = scratch.path(folder).canonicalize().unwrap();
        let found = state(&scratch, ".");
        let script = "echo x > x && git add x && git commit -qm x && git switch -qc topic";
        scratch.run(&[], script).exits(0);
        let said = undo(&scratch, &[], 0);
        assert_eq!(state(&scratch, "."), found, "{said}");
    }
}

#[test]
fn a_push_is_named_and_not_taken_back() {
    let scratch = scene(
        "",
        "git clone -q --bare . ../remote.git; git remote add origin ../remote.git; git fetch -q",
    );
    let found = id(&scratch, "main");
    scratch.run(&[], "git commit -qm pushed && git push -q origin main").exits(0);
    let pushed = id(&scratch, "main");
    let said = undo(&scratch, &[], 0);
    assert!(said.contains("pushed   git refs/remotes/origin/main"), "{said}");
    assert_eq!((id(&scratch, "main"), id(&scratch, "origin/main")), (found, pushed.clone()));
    assert_eq!(scratch.shell("git -C ../remote.git rev-parse main").stdout.trim(), pushed);
}

#[test]
fn a_lock_that_the_run_left_goes_and_one_of_a_running_git_is_respected() {
    let scratch = scene("", "");
    let found = state(&scratch, ".");
    run(
        &scratch,
        "git add c; GIT_EDITOR='kill -9 $PPID;:' git commit -a || test -e .git/index.lock",
    );
    undo(&scratch, &[], 0);
    assert!(!scratch.exists(".git/index.lock"));
    assert_eq!(state(&scratch, "."), found);

    run(&scratch, "git add c");
    scratch.write(".git/index.lock", "");
    assert!(undo(&scratch, &[], 1).contains("index.lock exists"));
    scratch.shell("rm .git/index.lock");
    undo(&scratch, &[], 0);
    assert_eq!(state(&scratch, "."), found);
}

#[test]
fn a_reference_whose_commits_are_gone_is_not_restored() {
    let scratch = scene("", "");
    run(&scratch, "git branch -D spike; git tag -d v1");
    scratch.shell(&format!("{PRUNE}; rm -r '{}/git/0'", scratch.run_folder().display()));
    let before = state(&scratch, ".");
    assert!(undo(&scratch, &[], 1).contains("failed   git refs/heads/spike"));
    assert_eq!(state(&scratch, "."), before);
}

#[test]
fn edward_itself_never_starts_git() {
    let scratch = scene("", "");
    scratch.write(".git/HEAD", "ref: refs/heads/.invalid\n");
    scratch.shell(
        "mkdir bin; printf '#!/bin/sh\\n: > \"$TMPDIR/ran\"\\n' > bin/git; chmod +x bin/git",
    );
    let path = format!("{}:/usr/bin:/bin", scratch.path("bin").display());
    for args in [&["run", "--", "true"][..], &["undo"]] {
        Outcome::of(scratch.command(EDWARD).env("PATH", &path).args(args)).exits(0);
    }
    assert!(!scratch.exists(scratch.tmp.join("ran")));
}

#[test]
fn a_run_whose_supervisor_was_killed_is_undone() {
    let scratch = scene("", "");
    let found = state(&scratch, ".");
    let script =
        format!("git commit -qm on; git branch -D spike; git stash clear; : > ../tmp/done; {WAIT}");
    let mut run = Background::start(&scratch, "lost", &["--observe"], &script);
    wait_until("git is done", || scratch.exists("../tmp/done"));
    run.child.kill().unwrap();
    run.finish();
    wait_until("the run counts as lost", || run.row()["status"] == "lost");
    undo(&scratch, &[], 0);
    assert_eq!(state(&scratch, "."), found);
}

#[test]
fn a_work_tree_or_a_submodule_that_the_run_removed_comes_back() {
    let module = "git clone -q . ../upstream
        git -c protocol.file.allow=always submodule -q add ../upstream other; git commit -qam module";
    let linked = "git worktree add -q other spike; cd other; echo x > x; git add x";
    for (set_up, script) in [
        (linked, "git worktree remove --force other; git branch -D spike"),
        (linked, "git worktree move other moved"),
        (module, "git submodule -q deinit -f other; git rm -q other; git commit -qm gone"),
        ("git clone -q . other", "git -C other commit -q --allow-empty -m more; rm -rf other"),
        ("git clone -q . other", "git clean -qffd"),
    ] {
        let scratch = scene("", set_up);
        let found = [".", "other"].map(|folder| state(&scratch, folder));
        run(&scratch, &format!("{script}; {PRUNE}"));
        let said = undo(&scratch, &[], 0);
        assert_eq!([".", "other"].map(|folder| state(&scratch, folder)), found, "{script}\n{said}");
    }
}

#[test]
fn history_that_the_run_cut_off_comes_back() {
    let mut scratch = scene("", "git clone -q --single-branch --no-tags \"file://$PWD\" ../clone");
    scratch.workspace = scratch.root.join("clone");
    run(&scratch, &format!("git fetch -q --depth 1; {PRUNE}"));
    assert_eq!(scratch.shell("git log --format=%s").stdout, "second\n");
    undo(&scratch, &[], 0);
    assert_eq!(scratch.shell("git fsck 2>&1; git log --format=%s").stdout, "second\nfirst\n");
}

#[test]
fn a_repository_that_the_run_made_goes_unless_someone_has_committed_there() {
    for folder in [".", "made"] {
        let scratch = Scratch::new();
        let commit = format!("git -C {folder} commit -q --allow-empty -m");
        run(&scratch, &format!("git init -q {folder}; {commit} agent"));
        undo(&scratch, &[], 0);
        assert_eq!(scratch.shell("ls -A").stdout, "");
        undo(&scratch, &["--redo"], 0);
        scratch.shell(&format!("{commit} person"));
        let before = state(&scratch, folder);
        undo(&scratch, &[], 1);
        assert_eq!(state(&scratch, folder), before);
    }
}

#[test]
fn undo_writes_nothing_through_a_symlink_in_the_git_directory() {
    let scratch = scene("", "mkdir ../outside");
    run(&scratch, "git sparse-checkout set --no-cone '/*'");
    scratch.shell("mv .git/info/* ../outside; rmdir .git/info; ln -s ../../outside .git/info");
    assert!(undo(&scratch, &["--force"], 1).contains("leads out of the git directory"));
    assert!(scratch.exists("../outside/sparse-checkout"));
}

#[test]
fn a_new_hook_is_taken_away() {
    let scratch = scene("", "true");
    scratch.run(&["--allow", "FS-GIT-HOOK"], "echo exit >.git/hooks/pre-push").exits(0);
    assert!(scratch.exists(".git/hooks/pre-push"));
    undo(&scratch, &[], 0);
    assert!(!scratch.exists(".git/hooks/pre-push"));
}
