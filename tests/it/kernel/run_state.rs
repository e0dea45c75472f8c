//! What a pause holds, and how it ends.

use crate::overseen::{Live, agent, policy, run_agent, run_script, state_of};
use crate::support::{Outcome, Scratch, wait_until};

const UNTIL_TOLD: &str = "until [ -e ../tmp/go ]; do sleep 0.05; done";

#[test]
fn a_resume_tells_the_agent_why_and_gives_it_a_fresh_allowance() {
    let scratch = Scratch::new();
    let agent = agent(&scratch, "for i in $(seq 9); do tool 'echo try; exit 1' 2>&1; done; :");
    let mut run = Live::start(&scratch, "loop", &[], &[&agent]);
    run.wait_for_pause();
    run.order(&["resume"]).exits(0);
    let said = run.end().exits(0).stdout;
    assert_eq!(said.lines().filter(|line| *line == "try").count(), 9);
    assert!(said.lines().nth(6).unwrap().contains("this run was paused"), "{said}");
    let resume = scratch.receipts().into_iter().find(|it| it["action"] == "resume").unwrap();
    assert_eq!(resume["actor"], "user");
    assert_eq!(resume["state"]["paused_by"], "LOOP-REPEAT");
    assert!(resume["state"]["uid"].is_u64());
}

#[test]
fn a_person_pauses_the_whole_tree_and_the_pause_counts_against_nothing() {
    let scratch = Scratch::new();
    let script =
        format!("(setsid sleep 600 & echo $! > ../tmp/daemon); touch started; {UNTIL_TOLD}");
    let options = ["--max-time", "5s", "--pause-timeout", "0s"];
    let mut run = Live::start(&scratch, "job", &options, &["sh", "-c", &script]);
    wait_until("the job has started", || scratch.exists("started"));
    run.order(&["pause"]).exits(0);
    assert!(matches!(state_of(&scratch.read("../tmp/daemon")), Some('T' | 't')));
    // The pause must outlast the budget.
    std::thread::sleep(std::time::Duration::from_secs(6));
    scratch.write("../tmp/go", "");
    run.order(&["resume"]).exits(0);
    run.end().exits(0);
    assert_eq!(run.deeds()[..2], ["pause USER-PAUSE", "resume USER-RESUME"]);
}

#[test]
fn time_for_which_edward_was_suspended_counts_against_nothing() {
    let scratch = Scratch::new();
    let script = format!("touch started; {UNTIL_TOLD}; sleep 0.2");
    let mut run = Live::start(&scratch, "job", &["--max-time", "5s"], &["sh", "-c", &script]);
    wait_until("the job has started", || scratch.exists("started"));
    scratch.shell(&format!("kill -STOP {0}; sleep 6; touch ../tmp/go; kill -CONT {0}", run.id()));
    run.end().exits(0);
}

#[test]
fn a_cancel_lets_the_agent_clean_up() {
    let scratch = Scratch::new();
    let script = format!("trap 'touch cleaned; exit' TERM; touch started; {UNTIL_TOLD}");
    let mut run = Live::start(&scratch, "job", &[], &["sh", "-c", &script]);
    wait_until("the job has started", || scratch.exists("started"));
    run.order(&["cancel"]).exits(0);
    run.end().exits(76);
    assert!(scratch.exists("cleaned"));
    assert_eq!(run.deeds(), ["cancel USER-CANCEL"]);
}

#[test]
fn a_resume_can_raise_a_budget_but_not_to_what_is_spent() {
    let scratch = Scratch::new();
    let agent = agent(&scratch, "for i in $(seq 9); do reply 900; tool \"echo $i > a\"; done");
    let mut run = Live::start(&scratch, "job", &["--max-tokens", "2000"], &[&agent]);
    run.wait_for_pause();
    run.order(&["resume", "--max-tokens", "1500"]).exits(2).says("whole run");
    run.order(&["resume", "--max-tokens", "100000"]).exits(0);
    run.end().exits(0);
    assert_eq!(scratch.rules("pause"), ["BUDGET-TOKENS"]);
    assert_eq!(scratch.read("a"), "9\n");
}

#[test]
fn auto_resume_acts_three_times_and_never_lifts_a_budget() {
    let scratch = Scratch::new();
    let options = ["--auto-resume", "0s", "--max-tokens", "1000"];
    let outcome = run_script(&scratch, &options, "while :; do sh -c 'echo try; exit 1'; done");
    assert_eq!(outcome.exits(75).stdout.lines().count(), 20);
    assert_eq!(scratch.rules("resume"), ["AUTO-RESUME"; 3]);
    run_agent(&scratch, &options, "reply 5000; tool true").exits(75);
    assert!(scratch.rules("resume").is_empty());
}

#[test]
fn in_ci_a_pause_waits_for_nobody() {
    let scratch = Scratch::new();
    let mut edward = scratch.command(crate::support::EDWARD);
    edward.env("CI", "true").args(["run", "--", "sh", "-c", "while :; do env false; done"]);
    Outcome::of(&mut edward).exits(75);
}

#[test]
fn ask_holds_a_call_until_a_person_approves_or_denies_it() {
    for (order, left) in [(&["resume"][..], "committed\n"), (&["resume", "--deny"], "mine\n")] {
        let scratch = Scratch::new();
        scratch
            .shell("git init -q; echo committed > a; git add a; git commit -qm a; echo mine > a");
        let command = ["sh", "-c", "git reset -q --hard; echo carried on"];
        let mut run = Live::start(&scratch, "job", &["--ask"], &command);
        run.wait_for_pause();
        assert_eq!(scratch.read("a"), "mine\n");
        run.order(order).exits(0);
        assert_eq!(run.end().exits(0).stdout, "carried on\n");
        assert_eq!(scratch.read("a"), left);
        assert_eq!(scratch.rules("block").len(), order.len() - 1);
    }
}

#[test]
fn auto_resume_never_approves_a_held_call() {
    let scratch = Scratch::new();
    scratch.shell("git init -q; echo committed > a; git add a; git commit -qm a; echo mine > a");
    run_script(&scratch, &["--ask", "--auto-resume", "0s"], "git reset -q --hard; :").exits(0);
    assert_eq!(scratch.read("a"), "mine\n");
}

#[test]
fn two_live_runs_that_write_one_file_both_hear_of_it() {
    for (setting, deed, left) in [("watch", "watch", "second\n"), ("block", "block", "first\n")] {
        let scratch = Scratch::new();
        let script = format!("echo first > shared; {UNTIL_TOLD}");
        let mut first = Live::start(&scratch, "first", &[], &["sh", "-c", &script]);
        let lists =
            || std::fs::read_dir(scratch.state.join("writes")).into_iter().flatten().flatten();
        let is_filled = |list: std::fs::DirEntry| list.metadata().is_ok_and(|it| it.len() > 0);
        wait_until("the first run has listed its write", || lists().any(is_filled));

        let policy = policy(&scratch, &format!("shared_writes: {setting}"));
        let command = ["sh", "-c", "echo second > shared; echo own > other"];
        let mut second = Live::start(&scratch, "second", &["--policy", &policy], &command);
        second.end().exits(0);
        scratch.write("../tmp/go", "");
        first.end().exits(0);
        assert_eq!(second.deeds(), [format!("{deed} SHARED-WRITE")]);
        assert_eq!(first.deeds(), ["watch SHARED-WRITE"]);
        assert_eq!(scratch.read("shared"), left);

        run_script(&scratch, &["--policy", &policy], "echo later > shared").exits(0);
        assert_eq!(lists().count(), 0);
    }
}

#[test]
fn failing_closed_nothing_is_written_or_run_without_the_judge() {
    let scratch = Scratch::new();
    scratch.write("a", "mine\n");
    let policy = policy(&scratch, "judge: {fail_closed: true}");
    let judge = format!("onnx:{}", scratch.root.join("no-model").display());
    let script = "echo changed > a; touch b; echo carried on";
    let outcome = scratch.run(&["--policy", &policy, "--judge", &judge], script).exits(0);
    assert_eq!(outcome.stdout, "carried on\n");
    assert_eq!((scratch.read("a").as_str(), scratch.exists("b")), ("mine\n", false));
    assert_eq!(scratch.rules("block"), ["JUDGE-REQUIRED"; 2]);
}

#[test]
fn a_judge_that_hangs_holds_up_neither_a_batch_job_nor_a_pause() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let judge = format!("http://{}/v1", silent.local_addr().unwrap());
    let scratch = Scratch::new();
    let policy = policy(&scratch, "judge: {timeout: 10m}");
    let options = ["--policy", &policy, "--judge", &judge];
    let script = "for i in 1 2 3; do env echo $i > a; env false; done; touch done";
    let _batch = Live::start(&scratch, "batch", &options, &["sh", "-c", script]);
    wait_until("the batch job is through", || scratch.exists("done"));

    let options = [&options[..], &["--task", "fix it"]].concat();
    let mut run = Live::start(&scratch, "agent", &options, &["sh", "-c", "touch held; :"]);
    wait_until("a step waits", || run.row().is_some_and(|row| row["steps"] == 1));
    run.order(&["pause"]).exits(0);
    run.order(&["cancel"]).exits(0);
    run.end().exits(76);
    assert!(!scratch.exists("held"));
}

#[test]
fn a_question_shows_every_finding_and_the_call_is_assessed_again() {
    let scratch = Scratch::new();
    scratch.shell("git init -q -b main .; git commit -qm first --allow-empty; git branch old");
    scratch.shell("git init -q --bare ../remote.git; git push -q ../remote.git main old");
    let push = ["sh", "-c", "git push -q --force ../remote.git main :old; exit"];
    let mut run = Live::start(&scratch, "job", &["--ask"], &push);
    run.wait_for_pause();
    let shown = scratch.edward(&["ps", "--json"]).stdout;
    assert!(shown.contains("RL-GIT-FORCE-PUSH") && shown.contains("RL-GIT-PUSH-DELETE"), "{shown}");
    run.order(&["resume"]).exits(0);
    run.end().exits(0);

    // The yes was for `a`, and by then `0` is what the reset would lose first.
    scratch.shell("echo 1 >0; echo 1 >a; git add .; git commit -qm files; echo 2 >a");
    let mut run =
        Live::start(&scratch, "reset", &["--ask"], &["sh", "-c", "git reset -q --hard; :"]);
    run.wait_for_pause();
    scratch.write("0", "edited meanwhile");
    run.order(&["resume"]).exits(0);
    crate::support::wait_until("it asks again", || run.deeds().len() == 3);
    run.wait_for_pause();
    run.order(&["resume", "--deny"]).exits(0);
    run.end().exits(0);
    assert_eq!(scratch.read("0"), "edited meanwhile");
}

#[test]
fn a_call_that_edward_makes_itself_obeys_the_judges_block() {
    let scratch = Scratch::outside_tmp();
    let policy = crate::overseen::policy(&scratch, "judge:\n  fail_closed: true\n");
    // With no judge to approve it the step is blocked, and the history is saved by edward's hand.
    let step = "sh -c 'echo x >file; echo x >~/.bash_history'; true";
    run_script(&scratch, &["--policy", &policy], step);
    assert!(!scratch.rules("block").is_empty());
    assert!(!scratch.exists("file") && !scratch.exists(scratch.home.join(".bash_history")));
}
