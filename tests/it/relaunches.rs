//! Scripts that start an agent again and again.

use crate::overseen::{assert_left_alone, assert_paused, run_script};
use crate::support::{Outcome, Scratch};

const REWORD: &str = r#"reply 100; tool "echo Wording $n of the text > README.md""#;

/// Runs `pass` 20 times, with its number in `$n` and an agent that follows `plan` as `$agent`.
fn repeat(scratch: &Scratch, options: &[&str], plan: &str, pass: &str) -> Outcome {
    let agent = crate::overseen::agent(scratch, &format!("session=s$n; {plan}"));
    let script = format!("agent={agent}; for n in $(seq 20); do export n; {pass}; done");
    run_script(scratch, options, &script)
}

#[test]
fn passes_that_reword_one_file_are_paused() {
    for pass in [
        "$agent -p improve",
        "$agent -p improve; sleep 0.01",
        "echo improve | $agent -p",
        "$agent -p improve >> output.txt",
        "$agent -p improve | tee -a output.txt",
        "timeout 60 $agent -p improve",
        "$agent -p \"improve (pass $n)\"",
        "$agent -p \"improve, $n of 20\"",
        "$agent -p improve; echo pass $n >> progress.txt",
        "echo $n >> progress.txt; $agent -p improve",
        "$agent -p improve; echo \"$(date +%T.%N) done\" >> progress.txt",
    ] {
        let scratch = Scratch::new();
        scratch.write("README.md", "The first wording of it\n");
        let outcome = repeat(&scratch, &[], &format!("{REWORD}; echo done"), pass);
        assert_paused(&scratch, outcome, "LOOP-RELAUNCH").says("no lasting change");
    }
}

#[test]
fn passes_that_change_nothing_are_paused() {
    let scratch = Scratch::new();
    assert_paused(&scratch, repeat(&scratch, &[], "reply 100", "$agent -p x"), "LOOP-RELAUNCH");
}

#[test]
fn working_through_a_queue_is_left_alone() {
    for (plan, pass) in [
        (r#"tool "sed -i '${n}s/todo/done/' queue""#, "$agent -p next"),
        ("tool 'sed -i 1d queue'", "$agent -p next"),
        (r#"tool "echo result $n >> results.csv""#, "$agent -p next"),
        (r#"echo $n > status; echo result > "out$n""#, "$agent -p next"),
        ("echo answer", "$agent -p next; sed -i 1d queue"),
        ("echo answer", "$agent -p next > answer$n"),
        ("echo answer", "echo question $n | $agent -p"),
        (REWORD, "$agent -p \"task $(echo $n | tr 0-9 a-j)\""),
        (r#"tool "sed -i '${n}s/todo/done/' queue""#, "$agent -p \"issue $n\"; echo $n >> done"),
        ("echo answer", "$agent -p \"review issue $n\"; echo $n >> done"),
        (REWORD, "$agent -p tune; echo $n,$((n * 37 % 101)) >> scores.csv"),
    ] {
        let scratch = Scratch::new();
        scratch.shell("seq -f 'todo item %g' 30 > queue");
        assert_left_alone(&scratch, repeat(&scratch, &[], plan, pass));
    }
}

#[test]
fn it_can_be_switched_off() {
    let scratch = Scratch::new();
    let outcome = repeat(&scratch, &["--allow", "LOOP-RELAUNCH"], REWORD, "$agent -p improve");
    assert_left_alone(&scratch, outcome);
}
