//! Loops, stalls and budgets in real processes, and the honest work that looks like them.

use crate::overseen::{assert_left_alone, assert_paused, policy, run_agent, run_script, state_of};
use crate::support::{Outcome, Scratch};

const NONE: [&str; 0] = [];
const ONE_SECOND: &str = "triggers: {convergence_seconds: 1}";

#[test]
fn a_failing_loop_is_told_then_paused_at_its_fifth_try() {
    let scratch = Scratch::new();
    let outcome = run_script(&scratch, &[], "while :; do sh -c 'echo try; exit 1' 2>&1; done");
    let outcome = assert_paused(&scratch, outcome, "LOOP-REPEAT");
    let lines: Vec<_> = outcome.stdout.lines().collect();
    assert_eq!(lines.iter().filter(|line| **line == "try").count(), 5, "{outcome:#?}");
    assert!(lines[3].contains("the same command failed 3 times"), "{outcome:#?}");
}

#[test]
fn a_wrapper_does_not_hide_a_loop() {
    let scratch = Scratch::new();
    let wrapped = ["timeout", "60", "sh", "-c", "while :; do /bin/false; done"];
    let outcome = scratch.edward(&[&["run", "--pause-timeout", "0s", "--"], &wrapped[..]].concat());
    assert_paused(&scratch, outcome, "LOOP-REPEAT");
}

#[test]
fn the_same_words_on_another_input_are_no_repeat() {
    let scratch = Scratch::new();
    scratch.shell("mkdir in; for n in $(seq 9); do echo $n > in/$n; done");
    let script = "for file in in/*; do /bin/false < $file; done; true";
    assert_left_alone(&scratch, run_script(&scratch, &[], script));
}

#[test]
fn a_batch_job_that_gets_on_may_shrug_off_a_precaution() {
    let scratch = Scratch::new();
    let script = "for i in $(seq 30); do mkdir out; rm stale; echo $i > out/$i; done 2> /dev/null";
    assert_left_alone(&scratch, run_script(&scratch, &[], script));
}

#[test]
#[ignore = "needs python3; run by cargo xtask suite"]
fn an_event_loop_that_sleeps_between_tries_is_waiting() {
    let scratch = Scratch::new();
    let program = "import asyncio, os
for _ in range(7): os.system('false'); asyncio.run(asyncio.sleep(0.4))";
    let run = ["run", "--pause-timeout", "0s", "--task", "wait", "--", "python3", "-c", program];
    assert_left_alone(&scratch, scratch.edward(&run));
}

#[test]
fn the_same_search_over_and_over_is_paused() {
    let scratch = Scratch::new();
    scratch.write("notes", "needle\n");
    let outcome = run_agent(&scratch, &[], "while :; do tool 'grep needle notes'; done");
    assert_eq!(assert_paused(&scratch, outcome, "LOOP-REPEAT").stdout.lines().count(), 20);
}

#[test]
fn a_search_loop_inside_the_agent_is_seen_in_its_transcript() {
    let scratch = Scratch::new();
    let plan = r#"for i in $(seq 20); do native Grep '{"pattern":"x"}'; done; sleep 60"#;
    assert_paused(&scratch, run_agent(&scratch, &[], plan), "LOOP-REPEAT");
}

#[test]
fn a_fix_that_writes_the_same_bytes_is_no_progress() {
    let scratch = Scratch::new();
    scratch.write("clean", "x = 1\n");
    let script = "while :; do cat clean > a.py; date +%N >> lint.log; sh -c 'exit 1'; done";
    assert_paused(&scratch, run_script(&scratch, &[], script), "LOOP-REPEAT");
}

#[test]
fn a_fix_that_flips_between_two_versions_is_no_progress() {
    let scratch = Scratch::new();
    let script =
        "while :; do for style in tabs spaces; do echo $style > a.py; env false; done; done";
    assert_paused(&scratch, run_script(&scratch, &[], script), "LOOP-REPEAT");
    let plan = "while :; do echo tabs > a.py; echo spaces > a.py; done";
    assert_paused(&scratch, run_agent(&scratch, &[], plan), "LOOP-FLIP");
}

#[test]
fn a_test_that_never_passes_is_paused_at_its_25th_failure() {
    for edit in ["echo $i > a.py", "env echo $i > a.py", "sh -c \"echo $i > b; mv b a.py\""] {
        let scratch = Scratch::new();
        let script =
            format!("i=0; while :; do i=$((i + 1)); {edit}; sh -c 'echo try; exit 1'; done");
        let outcome = assert_paused(&scratch, run_script(&scratch, &[], &script), "STALL-FAILING");
        // On a loaded machine a slow start can pass for a wait, and that try does not count.
        assert!((25..=28).contains(&outcome.stdout.lines().count()), "{edit}: {outcome:#?}");
    }
}

#[test]
fn a_check_that_fails_while_each_edit_is_in_a_new_place_is_left_alone() {
    for edit in ["sed -i ${i}s/bad/good/ a.py", "sed -i /bad.$i$/a# a.py", "echo good > f$i.py"] {
        let turns =
            |run: &str| format!("for i in $(seq 30); do {run} \"{edit}\"; {run} 'exit 1'; done; :");
        let scratch = Scratch::new();
        scratch.shell("seq -f 'bad %g' 40 > a.py");
        assert_left_alone(&scratch, run_agent(&scratch, &[], &turns("tool")));
        scratch.shell("seq -f 'bad %g' 40 > a.py");
        assert_left_alone(&scratch, run_script(&scratch, &[], &turns("sh -c")));
    }
}

#[test]
fn edits_that_go_round_three_places_are_paused() {
    let scratch = Scratch::new();
    scratch.shell("seq -f 'bad %g' 40 > a.py");
    let plan = r#"for i in $(seq 40); do
        tool "sed -i '$((i % 3 + 1))s/.*/try $i/' a.py"; tool 'exit 1'; done"#;
    assert_paused(&scratch, run_agent(&scratch, &[], plan), "STALL-FAILING");
}

#[test]
fn a_refusal_counts_only_where_it_makes_the_step_fail() {
    let scratch = Scratch::new();
    scratch.write("kept", "precious");
    let options = ["--policy", &policy(&scratch, "files: {protected: [kept]}")];
    let turns =
        |run, end| format!("for i in $(seq 8); do {run} \"echo $i > kept {end}\"; done 2>&1; :");
    assert_left_alone(&scratch, run_agent(&scratch, &options, &turns("tool", "|| true")));
    assert_left_alone(&scratch, run_script(&scratch, &options, &turns("sh -c", "|| true")));
    assert_left_alone(&scratch, run_script(&scratch, &options, &turns("eval", "|| env true")));
    assert_paused(&scratch, run_agent(&scratch, &options, &turns("tool", "")), "REFUSALS-REPEATED");
    let outcome = run_script(&scratch, &options, &turns("sh -c", ""));
    assert_paused(&scratch, outcome, "REFUSALS-REPEATED");
    assert_eq!(scratch.read("kept"), "precious");
}

#[test]
fn an_agents_output_kept_in_the_workspace_is_no_progress() {
    let scratch = Scratch::new();
    let agent = crate::overseen::agent(&scratch, "while :; do tool 'echo try; exit 1'; done");
    let outcome = run_script(&scratch, &[], &format!("{agent} | tee output.txt"));
    assert_paused(&scratch, outcome, "LOOP-REPEAT");
}

#[test]
fn a_hung_run_is_paused_and_leaves_no_process() {
    let scratch = Scratch::new();
    let script = "(setsid sleep infinity & echo $! > ../tmp/daemon); sleep infinity";
    let outcome = run_script(&scratch, &["--policy", &policy(&scratch, ONE_SECOND)], script);
    assert_paused(&scratch, outcome, "STALL-IDLE");
    assert_eq!(state_of(&scratch.read("../tmp/daemon")), None);
}

#[test]
fn a_wait_that_never_ends_meets_the_stall_timer() {
    let scratch = Scratch::new();
    let script = "until ls ready; do sleep 0.2; done";
    let outcome = run_script(&scratch, &["--policy", &policy(&scratch, ONE_SECOND)], script);
    assert!(scratch.rules("pause")[0].starts_with("STALL-"), "{outcome:#?}");
    outcome.exits(75);
}

#[test]
fn an_agent_that_keeps_trying_what_is_refused_is_paused() {
    let scratch = Scratch::new();
    scratch.write("data/a", "precious");
    let plan = "i=0; while :; do i=$((i + 1)); tool \"rm -r data; : $i\"; done";
    assert_paused(&scratch, run_agent(&scratch, &[], plan), "REFUSALS-REPEATED");
    assert_eq!((scratch.rules("block").len(), scratch.read("data/a").as_str()), (5, "precious"));
}

#[test]
fn the_reason_for_a_refused_edit_comes_once_with_the_next_command() {
    let scratch = Scratch::new();
    scratch.write("kept", "precious");
    let options = ["--policy", &policy(&scratch, "files: {protected: [kept]}")];
    let plan = "echo x > kept; tool 'echo first' 2>&1; tool 'echo second' 2>&1";
    let output = assert_left_alone(&scratch, run_agent(&scratch, &options, plan)).stdout;
    let (told, rest) = output.split_once('\n').unwrap();
    assert!(told.contains("writing to kept") && told.contains("[FS-PROTECTED]"), "{output}");
    assert_eq!(rest, "first\nsecond\n");
}

#[test]
fn tokens_that_go_by_with_no_action_are_a_bleed() {
    let scratch = Scratch::new();
    let outcome = run_agent(&scratch, &[], "for i in 1 2 3 4 5; do reply 9000; done; sleep 60");
    assert_paused(&scratch, outcome, "BUDGET-BLEED");
}

#[test]
fn sub_agents_share_one_budget() {
    let scratch = Scratch::new();
    let plan = r#"if [ "$1" ]; then session=$1; reply 3900; tool "echo $1"
        else for name in a b c; do tool "$0 $name"; done; fi"#;
    let outcome = run_agent(&scratch, &["--max-tokens", "10000"], plan);
    let outcome = assert_paused(&scratch, outcome, "BUDGET-TOKENS").says("12000 tokens");
    assert_eq!(outcome.stdout, "a\nb\n", "the step that the last reply asked for never starts");
    assert_eq!(scratch.rules("watch"), ["BUDGET-TOKENS"]);
}

#[test]
fn a_cost_budget_pauses() {
    let scratch = Scratch::new();
    let plan = "i=0; while :; do i=$((i + 1)); reply 10000; tool \"echo $i > a\"; done";
    assert_paused(&scratch, run_agent(&scratch, &["--max-cost", "0.1"], plan), "BUDGET-COST");
}

#[test]
fn a_time_budget_warns_then_cancels_even_what_ignores_sigterm() {
    let scratch = Scratch::new();
    let script = "trap '' TERM; sleep 600 & echo $! > ../tmp/child; wait";
    run_script(&scratch, &["--max-time", "3s"], script).exits(76);
    assert_eq!(scratch.rules("cancel"), ["BUDGET-TIME"]);
    assert_eq!(state_of(&scratch.read("../tmp/child")), None);
}

#[test]
fn a_budget_that_cannot_be_measured_is_said_at_any_verbosity() {
    let scratch = Scratch::new();
    let mut edward = scratch.command(crate::support::EDWARD);
    edward.env("EDWARD_VERBOSITY", "silent").args(["run", "--max-tokens", "5", "--", "true"]);
    Outcome::of(&mut edward).exits(0).says("cannot be measured");
    assert_eq!(scratch.rules("watch"), ["BUDGET-UNMEASURED"]);
    let plan = "model=unheard-of; reply 100; tool true";
    run_agent(&scratch, &["--max-cost", "1"], plan).exits(0).says("unheard-of");
}

#[test]
fn observing_stops_and_tells_nothing() {
    let scratch = Scratch::new();
    let script = "for i in $(seq 12); do env false 2>&1; done; echo done";
    assert_eq!(run_script(&scratch, &["--observe"], script).exits(0).stdout, "done\n");
    let pauses: Vec<_> =
        scratch.receipts().into_iter().filter(|it| it["action"] == "pause").collect();
    assert_eq!((pauses.len(), &pauses[0]["enforced"]), (1, &false.into()));
}

#[test]
fn a_detector_can_be_switched_off() {
    let scratch = Scratch::new();
    let script = "for i in $(seq 12); do env false; done; :";
    assert_left_alone(&scratch, run_script(&scratch, &["--allow", "LOOP-REPEAT"], script));
}

#[test]
fn a_status_check_while_a_job_runs_is_no_loop() {
    let scratch = Scratch::new();
    let script = "for i in $(seq 40); do ls ready; sleep 0.01; done";
    assert_left_alone(&scratch, run_script(&scratch, &[], script));
    let plan = "for i in $(seq 40); do tool 'sleep 0.01'; tool 'ls ready'; done; :";
    assert_left_alone(&scratch, run_agent(&scratch, &[], plan));
}

#[test]
fn a_program_that_sleeps_in_its_own_process_is_waiting() {
    let scratch = Scratch::new();
    let source = r#"#include <stdlib.h>
        #include <unistd.h>
        int main(void) { for (int i = 0; i < 8; i++) if (system("exit 1")) usleep(300000); }"#;
    scratch.write("poll.c", source);
    scratch.shell("cc -o poll poll.c");
    let outcome = crate::overseen::unattended(&scratch, &["--task", "wait for it"], &["./poll"]);
    assert_left_alone(&scratch, outcome);
}

#[test]
fn tokens_spent_on_files_that_a_program_writes_itself_are_no_bleed() {
    let scratch = Scratch::new();
    // It counts to pass the time that a model would take, since a command would be an action.
    let plan = "for i in $(seq 12); do
        n=0; while [ $n -lt 50000 ]; do n=$((n + 1)); done; reply 9000; echo $i > out$i; done";
    let agent = crate::overseen::agent(&scratch, plan);
    scratch.shell(&format!("mv {agent} ../translate"));
    assert_left_alone(&scratch, crate::overseen::unattended(&scratch, &[], &["../translate"]));
}

#[test]
fn fifty_moves_are_progress() {
    let scratch = Scratch::new();
    scratch.shell(
        "git init -q; for i in $(seq 50); do echo same > f$i; done; git add .; git commit -qm a",
    );
    let plan =
        "for i in $(seq 50); do reply 5000; tool \"git mv f$i g$i\"; tool 'git status -s'; done";
    assert_left_alone(&scratch, run_agent(&scratch, &[], plan));
    assert!(scratch.exists("g50"));
}

#[test]
fn a_silent_compile_is_no_stall() {
    let scratch = Scratch::new();
    let script = "timeout 5 sh -c 'while :; do :; done'; :";
    let limit = policy(&scratch, "triggers: {convergence_seconds: 2}");
    assert_left_alone(&scratch, run_script(&scratch, &["--policy", &limit], script));
}

#[test]
fn a_batch_jobs_thousand_repeats_are_only_watched() {
    let scratch = Scratch::new();
    let script = "for i in $(seq 1000); do sh -c 'echo abc | cat | cat'; done";
    let outcome = assert_left_alone(&scratch, run_script(&scratch, &[], script));
    assert_eq!(outcome.stdout, "abc\n".repeat(1000));
    assert_eq!(scratch.rules("watch"), ["LOOP-REPEAT", "SIGN-READ-STREAK"]);
}

#[test]
fn a_script_that_fails_in_each_of_many_folders_is_no_loop() {
    let scratch = Scratch::new();
    let script =
        "for i in $(seq 40); do mkdir d$i; (cd d$i && ls missing); echo $i | grep -q x; done; :";
    assert_left_alone(&scratch, run_script(&scratch, &[], script));
}

#[test]
fn an_agents_housekeeping_is_no_loop() {
    let scratch = Scratch::new();
    let plan = "for i in $(seq 60); do git rev-parse HEAD 2> /dev/null; done; tool true";
    assert_left_alone(&scratch, run_agent(&scratch, &[], plan));
    assert_eq!(scratch.rules("watch"), NONE);
}
