mod polls;
mod refusals;
mod relaunches;
mod stalls;

use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::observation::Work;

const MINUTE_MS: u64 = 60_000;
const NONE: [&str; 0] = [];

struct Run {
    engine: Detectors,
    at_ms: u64,
    step: u64,
    decisions: Vec<Decision>,
}

impl Run {
    fn script() -> Self {
        let engine = Detectors::new(Thresholds::BALANCED, Budgets::default());
        Self { engine, at_ms: 0, step: 0, decisions: Vec::new() }
    }

    fn agent() -> Self {
        let mut run = Self::script();
        run.see(Observation::AgentStarted { profile: "claude".to_owned() });
        run
    }

    fn see(&mut self, observation: Observation) {
        self.decisions.extend(self.engine.observe(&Timed { at_ms: self.at_ms, observation }));
    }

    fn step(&mut self, command: &str, code: i32, writes: &[(&str, &str)]) {
        self.step += 1;
        let step = StepId(self.step);
        self.see(Observation::StepStarted {
            step,
            kind: StepKind::Command,
            command: command.into(),
        });
        for (path, text) in writes {
            let content = Some(xxh3_64(text.as_bytes()));
            self.see(Observation::FileChanged { step, path: (*path).to_owned(), content });
        }
        self.see(Observation::StepEnded { step, status: Some(ExitStatus::Code(code)) });
    }

    fn repeat(mut self, times: u64, mut turn: impl FnMut(&mut Self, u64)) -> Self {
        (0..times).for_each(|number| turn(&mut self, number));
        self
    }

    fn reply(&mut self, input: u64, cached_input: u64) {
        let cost_micro_usd = Some(input);
        self.see(Observation::Usage(Usage {
            input,
            cached_input,
            cost_micro_usd,
            ..Usage::default()
        }));
    }

    /// Lets time pass in ticks of five seconds, with this much work in each.
    fn wait(&mut self, minutes: u64, work: Work) {
        for _ in 0..minutes * 12 {
            self.at_ms += 5_000;
            self.see(Observation::Tick(work));
        }
    }

    fn pause_for(&mut self, rule_id: &str, ms: u64) {
        self.see(Observation::Paused { rule_id: rule_id.to_owned() });
        self.at_ms += ms;
        self.see(Observation::Resumed);
    }

    fn list(&self, wanted: impl Fn(&Decision) -> bool) -> Vec<String> {
        let decisions = self.decisions.iter().filter(|decision| wanted(decision));
        decisions.map(|decision| format!("{} at {}", decision.rule_id, decision.step)).collect()
    }

    fn stops(&self) -> Vec<String> {
        self.list(|decision| decision.action.stops())
    }

    fn watches(&self) -> Vec<String> {
        self.list(|decision| decision.action == Action::Watch)
    }
}

#[test]
fn a_failing_repeat_is_told_at_the_third_try_and_paused_at_the_fifth() {
    for run in [Run::script(), Run::agent()] {
        let run = run.repeat(9, |run, _| run.step("pytest", 1, &[]));
        assert_eq!(run.list(|decision| decision.safer_way.is_some()), ["LOOP-REPEAT at 3"]);
        assert_eq!(run.stops(), ["LOOP-REPEAT at 5"]);
    }
}

#[test]
fn a_cycle_is_a_loop() {
    let run = Run::agent().repeat(5, |run, _| {
        run.step("cat a", 0, &[]);
        run.step("make", 2, &[]);
        run.step("ls", 0, &[]);
    });
    assert_eq!(run.stops(), ["LOOP-REPEAT at 14"]);
    let long =
        Run::agent().repeat(80, |run, number| run.step(&format!("cat {}", number % 30), 0, &[]));
    assert_eq!(long.stops(), ["LOOP-REPEAT at 70"]);
}

#[test]
fn trying_new_things_between_failures_earns_patience() {
    let turn = |run: &mut Run, number| {
        run.step(&format!("pip install package{number}"), 0, &[]);
        run.step("python app.py", 1, &[]);
    };
    assert_eq!(Run::agent().repeat(12, turn).stops(), ["LOOP-REPEAT at 20"]);
    assert_eq!(Run::script().repeat(12, turn).stops(), NONE);
}

#[test]
fn successful_repeats_pause_an_agent_and_only_watch_a_script() {
    let turn = |run: &mut Run, _| run.step("grep -r needle .", 0, &[]);
    assert_eq!(Run::agent().repeat(24, turn).stops(), ["LOOP-REPEAT at 20"]);
    let script = Run::script().repeat(20, turn);
    assert_eq!((script.stops().len(), script.watches()), (0, vec!["LOOP-REPEAT at 20".into()]));
}

#[test]
fn a_script_may_ask_one_question_of_many_things() {
    assert_eq!(Run::script().repeat(100, |run, _| run.step("grep -q x", 1, &[])).stops(), NONE);
    let listed = Run::script().repeat(100, |run, number| {
        run.step("cmp -s a b", 1, &[]);
        run.step(&format!("upload {number}"), 0, &[]);
    });
    assert_eq!(listed.stops(), NONE);
    let stuck = Run::script().repeat(9, |run, _| run.step("grep -q x file", 1, &[]));
    assert_eq!(stuck.stops(), ["LOOP-REPEAT at 5"]);
}

#[test]
fn in_process_calls_loop_unless_they_wait() {
    for (name, expected) in [("Grep", 1), ("Sleep", 0)] {
        let run = Run::agent().repeat(30, |run, _| {
            run.see(Observation::ToolCall { name: name.to_owned(), arguments: "{}".to_owned() });
        });
        assert_eq!(run.stops().len(), expected, "{name}");
    }
}

#[test]
fn logs_and_the_same_bytes_are_no_progress() {
    let run = Run::agent().repeat(5, |run, number| {
        let text = number.to_string();
        run.step("lint", 1, &[("a.py", "same"), ("run.log", &text), (".pytest_cache/v", &text)]);
    });
    assert_eq!(run.stops(), ["LOOP-REPEAT at 5"]);
    assert!(!is_noise("src/log/writer.go") && !is_noise("src/target/arm.rs"));
    assert!(is_noise("logs/today") && is_noise("target/debug/build/out.rs"));
}

#[test]
fn flipping_between_versions_is_a_loop_however_it_is_spelt() {
    let run = Run::agent().repeat(9, |run, number| {
        run.step(
            &format!("edit {number}"),
            0,
            &[("a.py", ["tabs", "spaces"][number as usize % 2])],
        );
    });
    assert_eq!(run.stops(), ["LOOP-FLIP at 8"]);
}

#[test]
fn a_command_that_never_passes_is_paused_at_its_25th_failure() {
    let turn = |run: &mut Run, number: u64| {
        run.step(&format!("edit {number}"), 0, &[("a.py", &number.to_string())]);
        run.step("pytest", 1, &[]);
    };
    assert_eq!(Run::agent().repeat(25, turn).stops(), ["STALL-FAILING at 50"]);
    let mut fixed = Run::agent().repeat(24, turn);
    fixed.step("pytest", 0, &[]);
    assert_eq!(fixed.repeat(24, |run, number| turn(run, number + 24)).stops(), NONE);
}

#[test]
fn a_flaky_command_is_progress_only_once() {
    let run = Run::agent().repeat(30, |run, number| run.step("test", number as i32 % 2, &[]));
    assert_eq!((run.engine.counters().progress, run.stops().len()), (1, 1));
}

#[test]
fn a_loop_that_sleeps_is_bounded_by_the_timer_alone() {
    let turn = |run: &mut Run, _| {
        run.step("curl -f localhost", 7, &[]);
        run.see(Observation::Slept);
        run.wait(1, Work::default());
    };
    assert_eq!(Run::agent().repeat(29, turn).stops(), NONE);
    assert_eq!(Run::agent().repeat(31, turn).stops(), ["STALL-NO-PROGRESS at 30"]);
    let in_a_log = Run::agent().repeat(40, |run, _| run.step("sleep 5; gh run view", 1, &[]));
    assert_eq!(in_a_log.stops(), NONE);
}

#[test]
fn only_an_idle_tree_stalls() {
    let work = |cpu_ms, io_bytes, waits_on_terminal| Work {
        cpu_ms,
        io_bytes,
        waits_on_terminal,
        ..Work::default()
    };
    for (work, minutes, expected) in [
        (work(0, 0, false), 9, 0),
        (work(20, 400, false), 11, 1),
        (work(4_000, 0, false), 180, 0),
        (work(0, 1 << 20, false), 180, 0),
        (work(0, 0, true), 180, 0),
    ] {
        let mut run = Run::agent();
        run.wait(minutes, work);
        assert_eq!(run.stops().len(), expected, "{work:?}");
    }
}

#[test]
fn a_burst_now_and_then_does_not_hide_a_hung_agent() {
    let run = Run::agent().repeat(10, |run, _| {
        run.wait(2, Work::default());
        run.at_ms += 5_000;
        run.see(Observation::Tick(Work { cpu_ms: 400, ..Work::default() }));
    });
    assert_eq!(run.stops(), ["STALL-IDLE at 0"]);
}

#[test]
fn tokens_bleed_with_no_action_or_no_progress() {
    assert_eq!(
        Run::agent().repeat(4, |run, _| run.reply(10_000, 0)).stops(),
        ["BUDGET-BLEED at 0"]
    );
    let side_by_side = |run: &mut Run, _| {
        run.see(Observation::HandedOver);
        run.reply(10_000, 0);
    };
    assert_eq!(Run::agent().repeat(15, side_by_side).stops(), NONE);
    let compacting = |run: &mut Run, _| {
        run.see(Observation::Usage(Usage { input: 700_000, is_side_call: true, ..<_>::default() }));
    };
    assert_eq!(Run::agent().repeat(6, compacting).stops(), NONE);
    let reading = |input| {
        move |run: &mut Run, number| {
            run.reply(input, 100_000);
            run.step(&format!("cat {number}"), 0, &[]);
        }
    };
    assert_eq!(Run::agent().repeat(20, reading(20_000)).stops(), ["BUDGET-BLEED at 9"]);
    assert_eq!(Run::agent().repeat(4, reading(180_000)).stops(), NONE);
    assert_eq!(Run::agent().repeat(70, reading(500)).stops(), ["BUDGET-BLEED at 59"]);
}

#[test]
fn a_budget_warns_then_pauses_and_a_resume_renews_or_raises_it() {
    let turn = |run: &mut Run, _| {
        run.reply(100, 0);
        run.step("work", 0, &[("a", &run.step.to_string())]);
    };
    let mut run = Run::agent();
    run.see(Observation::BudgetsSet(Budgets { max_tokens: Some(1_000), ..Budgets::default() }));
    let mut run = run.repeat(10, turn);
    assert_eq!(run.watches(), ["BUDGET-TOKENS at 7"]);
    run.pause_for(rules::BUDGET_TOKENS, 0);
    let mut run = run.repeat(10, turn);
    run.see(Observation::BudgetsSet(Budgets { max_tokens: Some(2_500), ..Budgets::default() }));
    run.pause_for(rules::BUDGET_TOKENS, 0);
    let expected = ["BUDGET-TOKENS at 9", "BUDGET-TOKENS at 19", "BUDGET-TOKENS at 24"];
    assert_eq!(run.repeat(10, turn).stops(), expected);
}

#[test]
fn a_budget_passed_after_the_end_stops_nothing() {
    let mut run = Run::agent();
    run.see(Observation::BudgetsSet(Budgets { max_cost_micro_usd: Some(5), ..Budgets::default() }));
    run.see(Observation::Ended);
    run.reply(100, 0);
    assert_eq!((run.stops().len(), run.watches()), (0, vec!["BUDGET-COST at 0".into()]));
}

#[test]
fn time_spent_paused_counts_against_nothing() {
    let mut run = Run::agent();
    let max_time_ms = Some(5 * MINUTE_MS);
    run.see(Observation::BudgetsSet(Budgets { max_time_ms, ..Budgets::default() }));
    run.wait(3, Work::default());
    run.pause_for("USER-PAUSE", 600 * MINUTE_MS);
    run.wait(1, Work::default());
    assert_eq!(run.stops(), NONE);
    run.wait(1, Work::default());
    assert_eq!(run.list(|decision| decision.action == Action::Cancel), ["BUDGET-TIME at 0"]);
}

#[test]
fn a_resume_gives_a_fresh_allowance() {
    let turn = |run: &mut Run, _| run.step("pytest", 1, &[]);
    let mut run = Run::agent().repeat(5, turn);
    run.pause_for(rules::LOOP_REPEAT, MINUTE_MS);
    assert_eq!(run.repeat(5, turn).stops(), ["LOOP-REPEAT at 5", "LOOP-REPEAT at 10"]);
}

#[test]
fn signs_only_watch() {
    let failing = Run::agent().repeat(12, |run, number| run.step(&format!("try {number}"), 1, &[]));
    let reading = Run::agent().repeat(30, |run, number| run.step(&format!("cat {number}"), 0, &[]));
    let writing = Run::agent().repeat(30, |run, number| {
        run.step(&format!("echo {number} > a"), 0, &[("a", &number.to_string())]);
    });
    for (run, expected) in [
        (failing, "SIGN-ERROR-RATE at 10"),
        (reading, "SIGN-READ-STREAK at 25"),
        (writing, "SIGN-UNCHECKED-WRITES at 12"),
    ] {
        assert_eq!((run.stops().len(), run.watches()), (0, vec![expected.into()]));
    }
}

#[test]
fn a_detector_can_be_switched_off() {
    let mut run = Run::agent();
    run.see(Observation::SwitchedOff { rule_id: rules::LOOP_REPEAT.to_owned() });
    assert_eq!(run.repeat(30, |run, _| run.step("make", 1, &[])).stops(), ["STALL-FAILING at 25"]);
}

#[test]
fn every_retry_count_is_kept_to() {
    for retry_count in 2..12 {
        let mut run = Run::script();
        run.engine =
            Detectors::new(Thresholds { retry_count, ..<_>::default() }, Budgets::default());
        let stops = run.repeat(20, |run, _| run.step("make", 1, &[])).stops();
        assert_eq!(stops, [format!("LOOP-REPEAT at {retry_count}")]);
    }
}

#[test]
fn triggers_take_percentages_and_know_when_they_widen() {
    let json = r#"{"budget_pct": 50, "retry_count": 9, "error_rate": 0.3}"#;
    let mut triggers: Triggers = serde_json::from_str(json).unwrap();
    assert_eq!(triggers.drop_widening(&Thresholds::BALANCED), ["retry_count"]);
    let thresholds = Thresholds::BALANCED.with(&triggers);
    assert_eq!((thresholds.budget_pct, thresholds.retry_count), (0.5, 5));
    let bad = Triggers { retry_count: Some(0), ..triggers }.check().unwrap_err();
    assert_eq!(bad.to_string(), "triggers.retry_count must be at least 2");
}
