//! A branch that the job made and pushed is its own to force-push, until somebody else pushes.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::thread;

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

const JOB: &[&str] = &["--name", "nightly"];
const BOT: &str = "git checkout -qB fix main; git commit -q --allow-empty -m $(date +%N)";

/// A project whose remote is a git daemon on loopback, of which edward can read no file.
fn served() -> Scratch {
    let (scratch, listener) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    scratch.shell(&format!("git remote set-url origin git://{address}/remote.git"));
    let mut daemon = scratch.command("git");
    daemon.args(["daemon", "--inetd", "--export-all", "--enable=receive-pack"]);
    daemon.arg(format!("--base-path={}", scratch.tmp.display()));
    thread::spawn(move || {
        for stream in listener.incoming().flatten().map(OwnedFd::from) {
            daemon.stdin(stream.try_clone().unwrap()).stdout(stream);
            let mut child = daemon.spawn().unwrap();
            daemon.stdin(std::process::Stdio::null()).stdout(std::process::Stdio::null());
            child.wait().unwrap();
        }
    });
    scratch
}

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

#[test]
fn a_remote_elsewhere_is_asked_before_a_plain_force() {
    for setup in ["true", "git remote set-branches origin main"] {
        let scratch = served();
        scratch.shell(setup);
        scratch.allows(&[], &format!("{PUSH_AND_AMEND}; git push -qf origin fix"));
        assert_eq!(tip(&scratch, "fix"), "two");

        for catch_up in ["true", "git pull -q --rebase origin fix; git push -q origin fix"] {
            let scratch = served();
            scratch.shell(setup);
            let script = format!(
                "git checkout -qb fix; git commit -q --allow-empty -m one; git push -qu origin fix
                 {COLLEAGUE}; {catch_up}; git reset -q --soft main; git push -f origin fix"
            );
            scratch.run_step(&[], &script).says(FORCE);
            assert_eq!(tip(&scratch, "fix"), "theirs");
        }
    }
}

#[test]
fn asking_runs_nothing_that_the_run_could_have_written() {
    let scratch = served();
    scratch.write("bin/git", "#!/bin/sh\ntouch ~/ran; exec /usr/bin/git \"$@\"\n");
    scratch.shell("chmod +x bin/git");
    let script = format!("PATH=/usr/bin:/bin; {PUSH_AND_AMEND}; git push -qf");
    let mut edward = scratch.command(crate::support::EDWARD);
    edward.env("PATH", format!("{}:/usr/bin:/bin", scratch.path("bin").display()));
    crate::support::Outcome::of(edward.args(["run", "--", "sh", "-c", &script])).exits(0);
    assert!(tip(&scratch, "fix") == "two" && !scratch.exists(scratch.home.join("ran")));
}

#[test]
fn a_standing_branch_is_the_jobs_night_after_night_until_somebody_else_pushes() {
    let afresh = "url=$(git remote get-url origin); cd $(mktemp -d)
        git clone -q --depth 1 -b main $url .";
    for night in [
        format!("{BOT}; git push -q --force-with-lease origin fix"),
        format!("{BOT}; git push -qf origin fix; git checkout -q main; git branch -qD fix"),
        format!("{afresh}; git commit -q --allow-empty -m $$; git push -qf $url HEAD:fix"),
    ] {
        let scratch = served();
        for _ in 0..3 {
            scratch.allows(JOB, &night);
        }
        scratch.run_step(&["--name", "weekly"], &night).says(FORCE);
        scratch.shell(&format!("{COLLEAGUE}; git fetch -q"));
        scratch.run_step(JOB, &night).says(FORCE);
        assert_eq!(tip(&scratch, "fix"), "theirs");
    }
}

#[test]
fn a_persons_commit_or_an_agents_on_the_jobs_branch_stays() {
    let push = "git push -q origin fix";
    let scratch = project();
    scratch.allows(JOB, &format!("{BOT}; {push}"));
    scratch.shell("git commit -q --allow-empty -m mine");
    scratch.allows(JOB, &format!("git commit -q --allow-empty -m more; {push}"));
    scratch.run_step(JOB, &format!("{BOT}; {push} -f")).says(FORCE);

    let scratch = project();
    scratch.shell("ln -s /bin/sh ~/claude");
    scratch.allows(JOB, &format!("~/claude -c '{BOT}; {push}; true'"));
    scratch.run_step(JOB, &format!("{BOT}; {push} -f")).says(FORCE);
}

#[test]
fn a_rebase_keeps_the_jobs_commits_its_own_and_makes_no_other_so() {
    let advance =
        "git checkout -q main; git commit -q --allow-empty -m more; git push -q origin main
        git checkout -q fix";
    let night =
        "git rebase -q main; echo $$ >>b; git add b; git commit -qm b; git push -qf origin fix";
    let persons = "echo mine >c; git add c; git commit -qm mine --author 'P <p@example.invalid>'";
    for meanwhile in ["true", persons] {
        let scratch = project();
        scratch.allows(JOB, &format!("git checkout -qb fix; {night}"));
        scratch.shell(&format!("{meanwhile}; {advance}"));
        scratch.allows(JOB, night);
        let afresh = format!("{BOT}; git push -qf origin fix");
        if meanwhile == persons {
            scratch.run_step(JOB, &afresh).says(FORCE);
            scratch.shell("git -C $TMPDIR/remote.git cat-file -e fix:c");
        } else {
            scratch.allows(JOB, &afresh);
        }
    }
}

#[test]
fn a_tag_of_the_same_name_is_not_taken_for_a_new_branch() {
    let scratch = served();
    scratch.shell("git push -q origin main:refs/tags/v1");
    scratch.run_step(&[], &format!("{BOT}; git push -f origin HEAD:v1")).says(FORCE);
}

#[test]
fn no_remote_is_asked_from_outside_a_run_whose_hosts_are_listed() {
    let (scratch, options) = (served(), ["--allow-host", "127.0.0.1"]);
    let script = format!("{PUSH_AND_AMEND}; git push -f || git push --force-with-lease");
    scratch.run_step(&options, &script).says("use --force-with-lease").exits(0);
    assert_eq!(tip(&scratch, "fix"), "two");
}
