//! Scripts that start an agent many times.

use super::*;
use crate::Pid;

impl Run {
    fn launch(&mut self, process: i32, command: &str, has_input: bool) {
        let (process, command) = (Pid(process), command.to_owned());
        let launch = Launch { process, command, within: None, has_input, output: None };
        self.see(Observation::AgentLaunched(launch));
    }

    fn pass(&mut self, command: &str, has_input: bool, work: impl FnOnce(&mut Self)) {
        self.launch(2, command, has_input);
        self.reply(1_000, 1_000);
        work(self);
        self.see(Observation::AgentExited { process: Pid(2) });
    }

    fn reword(&mut self, number: u64) {
        self.step(&format!("reword {number}"), 0, &[("a.md", &number.to_string())]);
        self.see(Observation::FileReworked { step: StepId(self.step), path: "a.md".into() });
    }

    fn is_paused_for_relaunching(&self) -> bool {
        self.stops().iter().any(|stop| stop.starts_with(rules::LOOP_RELAUNCH))
    }
}

#[test]
fn passes_that_change_nothing_are_a_loop_whatever_their_session() {
    let turn =
        |run: &mut Run, number| run.pass(&format!("claude --session-id {number}"), false, |_| ());
    assert!(!Run::agent().repeat(6, turn).is_paused_for_relaunching());
    assert!(Run::agent().repeat(7, turn).is_paused_for_relaunching());
}

#[test]
fn rewording_is_a_loop_even_with_a_piped_prompt_and_a_sleep() {
    let run = Run::agent().repeat(7, |run, number| {
        run.pass("claude -p", true, |run| run.reword(number));
        run.step("sleep 1", 0, &[]);
    });
    assert!(run.is_paused_for_relaunching());
}

#[test]
fn a_queue_kept_elsewhere_is_no_loop() {
    let run = Run::agent().repeat(150, |run, number| {
        run.pass("claude -p next", false, |run| {
            run.step(&format!("gh issue close {number}"), 0, &[]);
            run.reword(number);
        });
    });
    assert_eq!(run.stops(), NONE);
}

#[test]
fn each_new_prompt_starts_afresh() {
    let run = Run::agent().repeat(150, |run, number| {
        run.pass(&format!("claude -p 'review {number}'"), false, |run| run.step("ls", 0, &[]));
    });
    assert_eq!(run.stops(), NONE);
}

#[test]
fn passes_that_run_side_by_side_are_not_judged_before_they_end() {
    let run = Run::agent().repeat(20, |run, number| run.launch(number as i32, "claude", false));
    assert_eq!(run.stops(), NONE);
}

#[test]
fn the_number_of_a_try_makes_no_new_prompt() {
    let turn =
        |run: &mut Run, number| run.pass(&format!("claude 'go (try {number})'"), false, |_| ());
    assert!(Run::agent().repeat(7, turn).is_paused_for_relaunching());
}
