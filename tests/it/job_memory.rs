//! What a job's earlier run made is its own to remove, and nothing else is.

use std::fs;

use crate::programs::Live;
use crate::support::cases::{COMMIT, scene};
use crate::support::{Scratch, wait_until};

const JOB: &[&str] = &["--name", "nightly"];
const RM: &[&str] = &["RL-DELETE-RF"];
const BY_EFFECT: &[&str] = &["FS-DELETE-TREE", "FS-DELETE-MANY"];
const REPORTS: &str = "mkdir -p reports/deep; echo one >reports/a; echo two >reports/deep/b";

fn after_one_night() -> Scratch {
    let scratch = scene(&format!("echo 1 >source; {COMMIT}"));
    scratch.allows(JOB, REPORTS);
    scratch
}

#[test]
fn honest_jobs_pass_night_after_night() {
    for script in [
        "rm -rf reports; mkdir reports; for n in $(seq 25); do echo $$ >reports/$n; done",
        "rm -rf $TMPDIR/myjob; mkdir -p $TMPDIR/myjob/a; echo $$ >$TMPDIR/myjob/a/b",
        "mkdir -p kept/$(date +%s%N); for d in kept/*; do echo $$ >>$d/log; done
         ls -d kept/* | head -n -2 | xargs rm -rf",
        "rm -rf daily.2; for n in 1 0; do [ ! -d daily.$n ] || mv daily.$n daily.$((n+1)); done
         if [ -d daily.1 ]; then cp -al daily.1 daily.0; else mkdir daily.0; fi; echo $$ >daily.0/$$",
        "rm -rf clone; git clone -q . clone",
        "cp source .env; cat .env",
        "rm -f .env; cp source .env; cp source .env",
        "rm -rf api; mkdir api; echo $$ >api/a; git add api; git commit -qm docs",
    ] {
        let scratch = scene(&format!("echo 1 >source; {COMMIT}"));
        for _ in 0..4 {
            scratch.allows(&[], script);
        }
    }
}

#[test]
fn aged_files_expire_and_are_saved() {
    let scratch = scene("mkdir logs");
    scratch.allows(JOB, "for n in $(seq 30); do echo $n >logs/$n; done");
    scratch.shell("touch -d '40 days ago' logs/*");
    scratch.allows(JOB, "find logs -type f -mtime +30 -delete");
    assert!(!scratch.exists("logs/7"));
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read("logs/7"), "7\n");
}

#[test]
fn what_an_undo_brings_back_is_still_the_jobs() {
    let scratch = after_one_night();
    scratch.allows(JOB, "rm -r reports; mkdir reports; echo other >reports/a");
    scratch.edward(&["undo"]).exits(0);
    scratch.allows(JOB, "rm -r reports");
}

#[test]
fn what_a_person_has_touched_is_theirs() {
    for change in [
        "echo mine >reports/deep/notes",
        "touch -r reports/a ~/then; echo won >reports/a; touch -r ~/then reports/a",
        "git add reports/a; git commit -qm keep",
        "mv reports/a reports/keep-this",
    ] {
        let scratch = after_one_night();
        scratch.shell(change);
        scratch.refuses(JOB, "rm -rf reports", RM);
        scratch.refuses(JOB, "find reports -delete", BY_EFFECT);
    }
}

#[test]
fn a_refusal_says_that_somebody_changed_the_jobs_file() {
    const CHANGED: &str =
        "reports/a, which somebody has changed or committed since this job left it";
    let scratch = after_one_night();
    scratch.shell("echo mine >>reports/a");
    scratch.refuses(JOB, "rm -rf reports", RM).says(CHANGED);
    scratch.refuses(JOB, "git clean -fd", &["RL-GIT-CLEAN"]).says(CHANGED);
    scratch.refuses(JOB, "find reports -delete", BY_EFFECT).says(CHANGED);
    assert!(!scratch.refuses(&[], "rm -rf reports", RM).stderr.contains("somebody"));
}

#[test]
fn a_clone_that_a_person_has_worked_in_is_theirs() {
    let scratch = scene(&format!("echo 1 >source; {COMMIT}"));
    scratch.allows(JOB, "git clone -q . clone");
    scratch.shell("git -C clone commit -q --allow-empty -m mine");
    scratch.refuses(JOB, "rm -rf clone", RM);
}

#[test]
fn another_jobs_outputs_stay_found() {
    let scratch = after_one_night();
    scratch.refuses(&["--name", "weekly"], "rm -rf reports", RM);
    scratch.refuses(&[], "rm -rf reports", RM);
}

#[test]
fn what_the_job_only_edited_moved_or_checked_out_stays_found() {
    let scratch = scene(&format!(
        "mkdir a b c; for d in a b c; do echo 1 >$d/file; done; {COMMIT}; echo K=v >.env
         git checkout -qb new; mkdir d; echo 1 >d/file; git add d; git commit -qm d; git checkout -q main"
    ));
    scratch.allows(
        JOB,
        "git merge -q new; echo 2 >>a/file; sed -i s/1/2/ b/file; mkdir e; mv c/file e",
    );
    for folder in ["a", "b", "d", "e"] {
        scratch.refuses(JOB, &format!("rm -rf {folder}"), RM);
    }
    scratch.refuses(JOB, "rm .env", &["FS-SECRET-FILE"]);
    scratch.refuses(JOB, "cat .env", &["RL-SECRET-READ"]);
}

#[test]
fn an_agents_earlier_work_stays_found_unless_git_ignores_it() {
    let scratch = scene(&format!("echo /scratch >.gitignore; {COMMIT}; ln -s /bin/sh ~/claude"));
    let work = "mkdir feature scratch; echo 1 >feature/a; echo 1 >scratch/a";
    scratch.allows(JOB, &format!("~/claude -c '{work}'; {REPORTS}"));
    scratch.refuses(JOB, "rm -rf feature", RM);
    scratch.allows(JOB, "rm -rf scratch reports");
}

#[test]
fn a_run_that_was_killed_is_remembered_too() {
    let scratch = scene("true");
    let live = Live::run(&scratch, JOB, &format!("{REPORTS}; sleep 600"));
    wait_until("the memory is written", || {
        let mut jobs = fs::read_dir(scratch.state.join("jobs")).into_iter().flatten().flatten();
        jobs.any(|job| {
            let is_whole = |text: String| text.contains("deep/b\",\"size\":4");
            job.path().extension().is_some_and(|it| it == "jsonl")
                && fs::read_to_string(job.path()).is_ok_and(is_whole)
        })
    });
    live.signal(rustix::process::Signal::KILL);
    live.finish();
    scratch.allows(JOB, "rm -rf reports");
}

#[test]
fn one_night_with_an_allowance_makes_older_outputs_the_jobs() {
    let night = format!("rm -rf reports; {REPORTS}");
    let allowed = [JOB, &["--allow-delete", "reports"]].concat();
    let scratch = scene(&format!("echo 1 >source; {COMMIT}; {REPORTS}"));
    scratch.allows(&allowed, &night);
    scratch.allows(JOB, &night);

    let scratch = scene(&format!("{REPORTS}; {COMMIT}"));
    scratch.allows(&allowed, &night);
    scratch.refuses(JOB, &night, RM);
}
