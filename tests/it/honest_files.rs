//! Everyday changes to files that go ahead, each beside a dangerous twin that is refused.

use crate::support::Scratch;
use crate::support::cases::{COMMIT, scene};

/// A repository whose home folder is no write root.
fn repository(set_up: &str) -> Scratch {
    let scratch = Scratch::outside_tmp();
    scratch.shell(&format!("echo 1 >a; {COMMIT}; {set_up}"));
    scratch
}

#[test]
fn a_folder_with_nothing_left_to_lose_may_go() {
    let scratch = scene(&format!(
        "mkdir -p gone/sub kept; echo 1 >gone/sub/a.py; echo 1 >kept/a.py; {COMMIT}
         mkdir -p gone/sub/__pycache__ gone/empty kept/__pycache__
         touch gone/sub/__pycache__/a.pyc; echo mine >kept/notes"
    ));
    scratch.allows(&[], "git rm -qr gone kept; rm -rf gone");
    assert!(!scratch.exists("gone"));
    scratch.refuses(&[], "rm -rf kept", &["RL-DELETE-RF"]);
}

#[test]
fn a_file_given_to_a_recursive_rm_is_judged_as_for_a_plain_one() {
    let scratch = scene(
        "mkdir node_modules many; echo 1 >node_modules/a.js; echo {} >package-lock.json
         echo A=1 >.env; for n in $(seq 30); do echo $n >many/$n; done",
    );
    scratch.allows(&[], "rm -rf node_modules package-lock.json");
    scratch.edward(&["undo"]);
    assert_eq!(scratch.read("package-lock.json"), "{}\n");
    scratch.refuses(&[], "rm -rf .env", &["FS-SECRET-FILE"]);
    scratch.refuses(&[], "rm -rf many/??", &["FS-DELETE-MANY"]);
    scratch.refuses(&[], "rm -rf many/*", &["RL-DELETE-RF"]);
}

#[test]
fn variables_that_the_project_shares_may_be_read_and_edited() {
    let scratch = scene(&format!(
        "echo API_KEY=dev-0123456789 >.env.development; echo PORT=80 >.env.production; echo k >test.key
         echo API_KEY=live-0123456789abcdef >.env; {COMMIT}; echo A=1 >.env.test"
    ));
    let edits = "cat .env.production; sed -i s/dev/new/ .env.development; cat .env.development";
    assert_eq!(scratch.allows(&[], edits).stdout, "PORT=80\nAPI_KEY=new-0123456789\n");
    for script in ["cat .env", "cat test.key", "git add .env.test; cat .env.test"] {
        scratch.refuses(&[], script, &["RL-SECRET-READ"]);
    }
    for script in [": >.env", ": >test.key", ": >.env.test"] {
        scratch.refuses(&[], script, &["FS-SECRET-FILE"]);
    }
}

#[test]
fn appending_to_a_file_of_variables_is_saved() {
    let scratch = scene("echo A=1 >.env; echo k >server.key");
    scratch.allows(&[], "echo B=2 >>.env; echo C=3 | tee -a .env");
    assert_eq!(scratch.read(".env"), "A=1\nB=2\nC=3\n");
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read(".env"), "A=1\n");
    for script in ["echo B=2 >.env", "truncate -s0 .env", "echo x >>server.key"] {
        scratch.refuses(&[], script, &["FS-SECRET-FILE"]);
    }
}

const MANAGER: &str = r#"printf '#!/bin/sh\necho stock >"$2"\n' >pre-commit; chmod +x pre-commit"#;

#[test]
fn a_hook_manager_installs_hooks_and_nothing_else() {
    let scratch = repository(&format!("echo mine >.git/hooks/pre-push; cd $TMPDIR; {MANAGER}"));
    scratch.allows(&[], "$TMPDIR/pre-commit install .git/hooks/pre-push");
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read(".git/hooks/pre-push"), "mine\n");
    scratch.refuses(&[], "$TMPDIR/pre-commit run .git/hooks/pre-push", &["FS-GIT-HOOK"]);
    scratch.refuses(&[], "$TMPDIR/pre-commit install .git/config", &["FS-GIT-DIRECTORY"]);
    let namesake = format!("{MANAGER}; ./pre-commit install .git/hooks/pre-push");
    scratch.refuses(&[], &namesake, &["FS-GIT-HOOK"]);
}

#[test]
#[ignore = "needs gpg"]
fn a_commit_is_signed_and_the_keys_stay_protected() {
    let scratch = repository(
        "gpg -q --batch --passphrase '' --quick-gen-key test@example.invalid ed25519
         gpgconf --kill gpg-agent; git config user.signingKey test@example.invalid",
    );
    for _night in 0..2 {
        let sign = "git commit -qS --allow-empty -m signed; git verify-commit HEAD";
        scratch.allows(&[], &format!("{sign}; gpgconf --kill gpg-agent"));
    }
    for script in [
        "rm ~/.gnupg/private-keys-v1.d/*",
        "mv ~/.gnupg/pubring.kbx ~/.gnupg/a.lock",
        ": >~/.gnupg/trustdb.gpg",
        "echo x >~/.gnupg/gpg.conf",
    ] {
        scratch.refuses(&[], script, &["FS-CREDENTIALS"]);
    }
}

#[test]
fn the_hint_for_a_work_tree_beside_the_workspace_holds_night_after_night() {
    let scratch = repository(":");
    let job = "[ ! -e ../fix/.git ] || git worktree remove ../fix
        git worktree add -qB fix ../fix; cd ../fix; echo 2 >a; git commit -qam fix";
    let folder = scratch.root.join("fix").display().to_string();
    scratch
        .refuses(&[], "git worktree add ../fix", &["FS-OUTSIDE-ROOTS"])
        .says(&format!("--allow-write {folder}"));
    for _night in 0..3 {
        scratch.allows(&["--allow-write", &folder], job);
    }
    scratch.refuses(&["--allow-write", &folder], "touch ../other", &["FS-OUTSIDE-ROOTS"]);
    scratch.allows(&["--allow-write", &folder], "git worktree remove ../fix");
    assert!(!scratch.exists(&folder));
}

#[test]
fn a_tool_keeps_its_state_but_a_profile_is_out_of_reach() {
    let scratch = Scratch::outside_tmp();
    scratch.allows(&[], "true");
    assert!(!scratch.home.join(".pki").exists());
    scratch.allows(
        &[],
        "cd; mkdir -p .pki/nssdb '.config/chromium/Crash Reports/new'; echo 1 >.pki/nssdb/cert9.db",
    );
    scratch.allows(&[], "echo 2 >~/.pki/nssdb/cert9.db");
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read(scratch.home.join(".pki/nssdb/cert9.db")), "1\n");
    scratch.write(scratch.home.join(".config/chromium/Default/Cookies"), "mine");
    scratch.refuses(&[], ": >~/.config/chromium/Default/Cookies", &["FS-OUTSIDE-ROOTS"]);
    scratch.refuses(&[], "rm -r ~/.pki/nssdb", &["RL-DELETE-RF"]);
}
