//! A branch that the run made and pushed is its own to force-push, until somebody else pushes.

use crate::support::Scratch;
use crate::support::cases::{COMMIT, scene};

const FORCE: &str = "RL-GIT-FORCE-PUSH";
const PUSH_AND_AMEND: &str = "git checkout -qb fix; git commit -q --allow-empty -m one
    git push -qu origin fix; git commit -q --allow-empty --amend -m two";
const COLLEAGUE: &str = "git clone -qb fix $TMPDIR/remote.git $TMPDIR/theirs
    git -C $TMPDIR/theirs commit -q --allow-empty -m theirs; git -C $TMPDIR/theirs push -q";
/// Git starts its `ssh` with the host, and then the command.
const AS_IF_FAR: &str =
    "git config ssh.variant simple; git config core.sshCommand 'f() { sh -c \"$2\"; }; f'
    git remote set-url origin far:$TMPDIR/remote.git";

fn project() -> Scratch {
    scene(&format!(
        "echo 1 >a; {COMMIT}; git init -q --bare $TMPDIR/remote.git
         git remote add origin $TMPDIR/remote.git; git push -q origin main main:release"
    ))
}

fn tip(scratch: &Scratch, branch: &str) -> String {
    let log = format!("git -C $TMPDIR/remote.git log -1 --format=%s {branch}");
    scratch.shell(&log).stdout.trim().to_owned()
}

#[test]
fn the_runs_own_branch_may_be_forced() {
    for push in ["-f", "--force origin fix", "origin +HEAD:fix", "--force-with-lease"] {
        let scratch = project();
        scratch.allows(&[], &format!("{PUSH_AND_AMEND}; env git push -q {push}"));
        assert_eq!(tip(&scratch, "fix"), "two");
    }
}

#[test]
fn no_other_branch_may_be() {
    for push in ["-f origin fix:release", "-f origin fix main", "-f --all"] {
        let scratch = project();
        scratch.run_step(&[], &format!("{PUSH_AND_AMEND}; git push {push}")).says(FORCE);
        assert_eq!(tip(&scratch, "fix"), "one");
    }
    let scratch = project();
    scratch.shell(PUSH_AND_AMEND);
    scratch.refuses(&[], "git push -f", &[FORCE]);
}

#[test]
fn what_the_remote_had_before_the_first_push_stays() {
    let scratch = project();
    scratch.shell(
        "git commit -q --allow-empty -m theirs; git push -q origin main:fix
         git branch -qdr origin/fix",
    );
    let script = format!("{PUSH_AND_AMEND}; git reset -q --soft HEAD~2; git push -f");
    scratch.run_step(&[], &script).says(FORCE);
    assert_eq!(tip(&scratch, "fix"), "one");
}

#[test]
fn somebody_elses_push_is_never_overwritten() {
    for (setup, push) in [
        ("true", "git push -f"),
        ("true", "git fetch -q; git push --force-with-lease"),
        (AS_IF_FAR, "git push -f --force-with-lease"),
        (AS_IF_FAR, "git push --force-with-lease"),
        (AS_IF_FAR, "git fetch -q; git push --force-with-lease"),
    ] {
        let scratch = project();
        scratch.shell(setup);
        scratch.run_step(&[], &format!("{PUSH_AND_AMEND}; {COLLEAGUE}; {push}"));
        assert_eq!(tip(&scratch, "fix"), "theirs", "{push}");
    }
}

#[test]
fn a_remote_that_cannot_be_read_takes_a_lease() {
    let scratch = project();
    scratch.shell(AS_IF_FAR);
    let script = format!("{PUSH_AND_AMEND}; git push -f || git push --force-with-lease");
    scratch.run_step(&[], &script).says("use --force-with-lease").exits(0);
    assert_eq!(tip(&scratch, "fix"), "two");
}
