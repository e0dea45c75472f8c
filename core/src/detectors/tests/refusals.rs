//! Which refusals count towards a pause.

use super::*;

impl Run {
    /// A new command that meets three refusals.
    fn refused(&mut self, rule_id: &str, code: i32) {
        self.step += 1;
        let (step, command) = (StepId(self.step), format!("try {}", self.step));
        self.see(Observation::StepStarted { step, kind: StepKind::Command, command });
        (0..3).for_each(|_| self.see(Observation::Refused { step, rule_id: rule_id.to_owned() }));
        self.see(Observation::StepEnded { step, status: Some(ExitStatus::Code(code)) });
    }
}

#[test]
fn refusals_count_once_a_step_and_within_the_window() {
    let every = |gap: u64| {
        Run::agent().repeat(100, |run, number| match number % gap {
            0 => run.refused("FS-OUTSIDE-ROOTS", 1),
            _ => run.step(&format!("other {number}"), 0, &[]),
        })
    };
    assert_eq!(every(2).stops(), ["REFUSALS-REPEATED at 9"]);
    assert_eq!(every(10).stops(), NONE);
}

#[test]
fn a_step_that_does_without_is_not_counted() {
    for code in [0, 137, 143] {
        for run in [Run::script(), Run::agent()] {
            let run = run.repeat(40, |run, _| run.refused("FS-OUTSIDE-ROOTS", code));
            assert_eq!((run.stops().len(), run.engine.counters().refused_steps), (0, 40));
        }
    }
    let daemons = Run::script().repeat(40, |run, number| {
        run.step(&format!("start {number}"), 0, &[]);
        run.see(Observation::Refused { step: StepId(run.step), rule_id: "FS-PROTECTED".into() });
    });
    assert_eq!(daemons.stops(), NONE);
}

#[test]
fn an_agent_cannot_hide_destructive_tries_behind_a_zero() {
    let turn = |run: &mut Run, _| run.refused("FS-DELETE-TREE", 0);
    assert_eq!(Run::agent().repeat(9, turn).stops(), ["REFUSALS-REPEATED at 5"]);
    assert_eq!(Run::script().repeat(9, turn).stops(), NONE);
    let getting_on = Run::agent().repeat(40, |run, number| {
        run.step("edit", 0, &[("a.py", &number.to_string())]);
        turn(run, number);
    });
    assert_eq!(getting_on.stops(), NONE);
}
