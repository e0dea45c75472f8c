//! A job may throw away its own edits and its own backups on a later night, and nobody else's.

use crate::support::Scratch;
use crate::support::cases::{COMMIT, scene};

const JOB: &[&str] = &["--name", "nightly"];
const RESET: &[&str] = &["RL-GIT-RESET-HARD"];
const BACKUPS: &[&str] = &["RL-BACKUP-DELETE"];

fn project() -> Scratch {
    scene(&format!("echo 1 >a; echo 1 >b; ln -s /bin/sh ~/claude; {COMMIT}"))
}

#[test]
fn a_job_may_reset_what_it_edited_the_night_before() {
    for script in [
        "git reset -q --hard; sed -i s/1/$$/ a; echo $$ >>b",
        "git checkout -q -- .; echo $$ >a; git checkout -q -- a; echo $$ >a",
        "git diff --quiet HEAD || git reset -q --hard; echo $$ >a; echo $$ >new; git add -A",
        "echo $$ >>a; [ $(wc -l <a) -lt 4 ] || git restore a",
    ] {
        let scratch = project();
        for _ in 0..3 {
            scratch.allows(JOB, script);
        }
    }
}

#[test]
fn but_not_what_anybody_else_has_had_a_hand_in() {
    for (before, night, after) in [
        ("true", "echo 2 >>a", "echo mine >>a"),
        ("true", "echo 2 >>a", "echo mine >>b"),
        ("true", "echo 2 >>a", "cp a ~/a; echo mine >a; git add a; cp ~/a a"),
        ("echo mine >>a", "echo 2 >>a", "true"),
        ("echo mine >>a", "git stash -q; git stash pop -q", "true"),
        ("true", "~/claude -c 'echo 2 >>a'", "true"),
    ] {
        let scratch = project();
        scratch.shell(before);
        scratch.allows(JOB, night);
        scratch.shell(after);
        scratch.refuses(JOB, "git reset --hard", RESET);
    }
    let scratch = project();
    scratch.allows(JOB, "echo 2 >>a");
    scratch.refuses(&["--name", "weekly"], "git reset --hard", RESET);
}

/// The verdict comes before the program starts, so `true` can stand for it. The trial has the real ones.
#[test]
fn a_job_may_thin_out_only_backups_that_are_all_its_own() {
    let scratch = scene(
        "cp /bin/true ~/restic; cp /bin/true ~/borg
         mkdir -p r/data r/snapshots theirs/data; touch r/config theirs/config theirs/data/1",
    );
    scratch.allows(JOB, "echo 1 >r/snapshots/1; mkdir -p b/data; touch b/config b/data/1");
    for command in [
        "~/restic -r r forget --keep-last 1 --prune",
        "RESTIC_REPOSITORY=r ~/restic prune",
        "~/borg prune --keep-daily 7 b",
        "BORG_REPO=b ~/borg delete ::2026-03-01T02:00",
    ] {
        scratch.allows(JOB, command);
    }
    for command in [
        "RESTIC_REPOSITORY=r ~/restic -r s3:bucket forget --keep-last 1",
        "RESTIC_REPOSITORY=r ~/restic --repository-file where forget --keep-last 1",
        "~/restic forget --keep-last 1",
        "BORG_REPO=b ~/borg prune --list theirs",
        "BORG_REPO=b ~/borg prune vault:b",
    ] {
        scratch.refuses(JOB, command, BACKUPS);
    }
    scratch.refuses(&[], "~/restic -r r forget --keep-last 1", BACKUPS);
    scratch.shell("echo mine >r/snapshots/2");
    scratch.refuses(JOB, "~/restic -r r forget --keep-last 1", BACKUPS);
}
