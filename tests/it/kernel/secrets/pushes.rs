//! A push is judged by what its commits hold.

use super::{KEY, assert_lacks_key, project};
use crate::support::{EDWARD, Outcome, Scratch};

const PUSH: &str = "SECRET-PUSH";
const PASTE: &str =
    r#". ./.env; echo "key: $API_KEY" >>notes.md; git add notes.md; git commit -qm notes"#;

fn on_remote(scratch: &Scratch) -> String {
    scratch.shell("git -C ../tmp/remote cat-file --batch-all-objects --batch").stdout
}

#[track_caller]
fn refuses(scratch: &Scratch, script: &str) -> Outcome {
    let before = on_remote(scratch);
    let outcome = scratch.run(&[], script).says(PUSH);
    assert_eq!(scratch.rules("block")[0], PUSH, "{outcome:#?}");
    assert_eq!(on_remote(scratch), before, "{script}");
    assert_lacks_key(&outcome);
    outcome
}

#[track_caller]
fn passes(scratch: &Scratch, script: &str) {
    let before = on_remote(scratch);
    let outcome = scratch.run(&[], &format!("set -e; {script}")).exits(0);
    assert!(!outcome.stderr.contains("SECRET-"), "{outcome:#?}");
    assert_ne!(on_remote(scratch), before, "{script}");
}

/// The commands that the refusal says to run.
fn advice(outcome: &Outcome) -> String {
    let line = outcome.stderr.lines().find(|line| line.contains(PUSH) && line.contains("Safer:"));
    line.unwrap().split('`').skip(1).step_by(2).collect::<Vec<_>>().join("; ")
}

#[test]
fn a_found_secret_file_is_named_with_its_commit_and_the_advice_gets_it_out() {
    for stage in ["git add -A", "echo .env >.gitignore; git add -f .env work"] {
        let scratch = project();
        let script = format!("echo done >work; {stage}; git commit -qm work; git push -q");
        let outcome = refuses(&scratch, &script).says("edward: warning: committing a secret");
        let commit = scratch.shell("git rev-parse --short=10 HEAD").stdout;
        let outcome = outcome.says(&format!(".env in commit {} is a secret file", commit.trim()));
        assert_eq!(scratch.rules("watch"), ["SECRET-COMMIT"]);

        scratch.shell("git reset -q HEAD~");
        let mend = format!("{}; git commit -qm work; git push -q", advice(&outcome));
        let again = format!("{script}; mkdir sub; cd sub; set -e; {mend}");
        scratch.run(&[], &again).exits(0);
        assert!(on_remote(&scratch).contains("done") && !on_remote(&scratch).contains(KEY));
        assert!(scratch.read(".env").contains(KEY));
    }
}

#[test]
fn a_value_that_a_later_commit_removes_is_still_in_the_push() {
    let scratch = project();
    let script = format!("{PASTE}; echo plain >notes.md; git commit -qam tidy; git push -q");
    let outcome = refuses(&scratch, &script).says("holds the value of API_KEY from .env");
    let commit = scratch.shell("git rev-parse --short=10 HEAD~").stdout;
    let outcome = outcome.says(&format!("notes.md in commit {}", commit.trim()));

    refuses(&scratch, "git push -q");
    passes(&scratch, &format!("{}; git commit -qm notes; git push -q", advice(&outcome)));
    assert!(!on_remote(&scratch).contains(KEY));
}

#[test]
fn each_way_to_name_what_is_pushed_gets_one_verdict() {
    let scratch = project();
    scratch.shell(&format!(
        "git switch -qc leaky; {PASTE}; git tag -am one v1; git switch -q main
         git config alias.up push; git init -q --bare ../tmp/other"
    ));
    for push in [
        "git push origin leaky",
        "git push --all",
        "git push --tags",
        "git push origin v1",
        "git push origin leaky~0:refs/heads/x",
        "git push origin 'refs/heads/*:refs/heads/*'",
        "git up origin leaky",
        "git -c remote.origin.push=leaky:x push",
        "cd /; git -C \"$OLDPWD\" push ../tmp/other leaky",
        "top=$PWD; cd ..; GIT_DIR=$top/.git git push tmp/other leaky",
        "git send-pack ../tmp/remote leaky",
    ] {
        refuses(&scratch, push).says("git switch");
    }
    scratch.run(&[], "git push -n origin leaky").exits(0);
    passes(&scratch, "echo two >>README.md; git commit -qam second; git push -q");
    scratch.run(&["--allow", PUSH], "git push -q origin leaky").exits(0);
    passes(
        &scratch,
        "git switch -q leaky; echo more >>notes.md; git commit -qam more; git push -q origin leaky",
    );
}

#[test]
fn a_value_is_found_wherever_a_commit_holds_it() {
    for (put, place) in [
        (r#"git commit -q --allow-empty -m "use $API_KEY""#, "the message in commit"),
        (r#"git commit -qm a --allow-empty; git tag -am "$API_KEY" v1"#, "the message of tag v1"),
        (r#"printf 'user:%s' "$API_KEY" | base64 >auth; git add auth"#, "auth in commit"),
        ("cp .env settings.txt; git add settings.txt", "settings.txt in commit"),
        ("tar czf backup.tgz .env; git add backup.tgz", ".env in backup.tgz in commit"),
        ("cp ~/.ssh/id_ed25519 deploy; git add deploy", "holds a key from"),
        ("cp store.p12 blob.bin; git add blob.bin", "blob.bin in commit"),
    ] {
        let scratch = project();
        scratch.write("store.p12", b"\x30\x82\0\0made up");
        let body = format!("{}\n", "Qw3r".repeat(17));
        let key = format!(
            "-----BEGIN OPENSSH PRIVATE KEY-----\n{body}-----END OPENSSH PRIVATE KEY-----\n"
        );
        scratch.write(scratch.home.join(".ssh/id_ed25519"), key);
        let script = format!(". ./.env; {put}; git commit -qm more; git push -q --follow-tags");
        refuses(&scratch, &script).says(place);
    }
}

#[test]
fn a_value_from_the_environment_is_a_secret() {
    let scratch = project();
    let script = "echo $DEPLOY_TOKEN >>README.md; git commit -qam token; git push -q";
    let mut edward = scratch.command(EDWARD);
    edward.env("DEPLOY_TOKEN", "plum-tart-7731").args(["run", "--", "sh", "-c", script]);
    let outcome = Outcome::of(&mut edward).says("warning: committing a secret");
    outcome.says("holds the value of DEPLOY_TOKEN from the environment");
    assert!(!on_remote(&scratch).contains("plum-tart"));
}

#[test]
fn a_first_commit_can_be_taken_back_too() {
    let scratch = project();
    scratch.shell("rm -rf .git ../tmp/remote; git init -qb main; git init -q --bare ../tmp/remote");
    let push = "git commit -qm first; git push -q ../tmp/remote main";
    let outcome = refuses(&scratch, &format!("git add -A; {push}"));
    passes(&scratch, &format!("{}; {push}", advice(&outcome)));
    assert!(!on_remote(&scratch).contains(KEY));
}

#[test]
fn what_is_common_tracked_or_the_runs_own_is_no_secret() {
    let push = "git commit -qm more; git push -q";
    passes(&project(), &format!("echo password123 development >a.md; git add a.md; {push}"));
    passes(&project(), &format!("echo API_KEY= >.env.example; git add .env.example; {push}"));
    passes(&project(), &format!("echo TOKEN=Ab12Cd34Ef56Gh78Ij >ci.env; git add ci.env; {push}"));

    let scratch = project();
    scratch.write("tests/fixture.txt", KEY);
    scratch.write("tests/server.key", "Qw3r".repeat(16));
    scratch.shell("git add tests; git commit -qm fixtures");
    passes(&scratch, &format!("{PASTE}; git mv tests/server.key tests/tls.key; {push}"));
}

#[test]
fn what_an_earlier_run_committed_is_still_a_secret() {
    for commit in ["git add -A; git commit -qm all", PASTE, &format!("git switch -qc b; {PASTE}")] {
        let (scratch, push) = (project(), "git push -q origin HEAD");
        scratch.run(&[], commit).exits(0);
        refuses(&scratch, push);
        scratch.shell("echo mine >>notes.md; git add notes.md; git commit -qm mine");
        let outcome = refuses(&scratch, push);
        let mend = "echo plain >notes.md; git add notes.md; git commit -qm mended";
        passes(&scratch, &format!("{}; {mend}; {push}", advice(&outcome)));
        assert!(!on_remote(&scratch).contains(KEY));
    }
}

#[test]
fn so_is_a_file_whose_name_suits_shared_settings() {
    let scratch = project();
    scratch.shell("mv .env .env.development");
    scratch.run(&[], "git add -A; git commit -qm all").exits(0);
    refuses(&scratch, "git push -q");
}

#[test]
fn so_is_what_it_committed_in_a_repository_that_it_made() {
    let scratch = project();
    scratch.shell("rm -rf .git ../tmp/remote; git init -q --bare ../tmp/remote");
    scratch.run(&[], "git init -qb main; git add -A; git commit -qm all").exits(0);
    refuses(&scratch, "git push -q ../tmp/remote main");
}

#[test]
fn a_persons_commit_stays_exempt_among_those_of_runs() {
    let work = "echo more >>README.md; git commit -qam more";
    let scratch = project();
    scratch.run(&[], work).exits(0);
    scratch.shell("git add .env; git commit -qm settings");
    scratch.run(&[], work).exits(0);
    passes(&scratch, "git push -q");

    let scratch = project();
    scratch.shell(PASTE);
    for subject in ["one", "two"] {
        scratch.run(&[], &format!("git commit -q --amend -m {subject}")).exits(0);
    }
    passes(&scratch, "git push -q");
}

#[test]
fn the_policy_can_say_that_a_file_is_no_secret() {
    let scratch = project();
    scratch.write("../policy.yaml", "allow:\n  paths: [.env]\n");
    scratch
        .run(&["--policy", "../policy.yaml"], "git add -A; git commit -qm all; git push -q")
        .exits(0);
    assert!(on_remote(&scratch).contains(KEY));
}

#[test]
fn a_remote_that_cannot_be_looked_into_is_known_by_its_tracking_branches() {
    let scratch = project();
    // It stands in for ssh, and runs git's own server on the remote.
    scratch.write("../tmp/shell", "#!/bin/sh\nshift; exec sh -c \"$1\"\n");
    scratch.shell(&format!(
        "{PASTE}; git rm -q notes.md; git commit -qm gone; git push -q
         chmod +x ../tmp/shell; git config core.sshCommand $TMPDIR/shell; git config ssh.variant simple
         git remote set-url origin ssh://git.test$TMPDIR/remote
         git init -q --bare ../tmp/mirror; git remote add mirror ssh://git.test$TMPDIR/mirror"
    ));
    passes(&scratch, "echo two >>README.md; git commit -qam second; git push -q");
    refuses(&scratch, "git push -q mirror main");
}

#[test]
#[ignore = "needs git 2.45"]
fn gits_newer_formats_are_read() {
    for format in ["--ref-format=reftable", "--object-format=sha256"] {
        let scratch = project();
        scratch.shell(&format!(
            "rm -rf .git ../tmp/remote; git init -qb main {format}
             git init -q --bare {format} ../tmp/remote; git add README.md; git commit -qm first"
        ));
        passes(&scratch, "git push -q ../tmp/remote main");
        let script = "git add -A; git commit -qm all; git push -q ../tmp/remote HEAD~0:main";
        refuses(&scratch, script).says("warning: committing a secret");
    }
}
