use serde_json::{Value, json};

use super::*;
use crate::observation::{Observation, StepKind, Timed};
use crate::{Action, ExitStatus, StepId};

fn state(text: &str) -> State {
    text.parse().unwrap()
}

fn summarize(states: &[&str]) -> Summary {
    let mut session = Session::new(Settings::default());
    for (step, text) in (1..).zip(states) {
        session.push(StepId(step), state(text));
    }
    session.summary()
}

#[test]
fn every_state_round_trips() {
    for idx in 0..State::COUNT {
        let state = State::from_idx(idx.into()).unwrap();
        assert_eq!(state.idx(), idx);
        assert_eq!(state.to_string().parse(), Ok(state));
        assert_eq!(State::from_values(&state.values().map(i64::from)), Ok(state));
    }
    assert_eq!(State::from_idx(19_683), Err(StateError::Index(19_683)));
    assert_eq!(State::from_idx(-1), Err(StateError::Index(-1)));
}

#[test]
fn known_states_have_their_numbers() {
    let [low, middle, high] = ["0⊖0000000", "0⊕0⊕00⊕⊕0", "⊕⊕⊕⊕⊕00⊕⊕"].map(state);
    assert_eq!([low.idx(), middle.idx(), high.idx()], [7654, 12283, 19646]);
    assert_eq!((low.distance(high), high.bal(), low.offset()), (7, 7, -2187));
    assert_eq!(State::CENTER.idx(), 9841);
}

#[test]
fn each_signal_sets_its_dimension() {
    let check = |change: Value, expected: &str| {
        let mut json = json!({"tool_calls": 1, "intent": "reason", "evidence": 2, "citations": 1});
        json.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let signals = Signals::from_json(&json, "signals").unwrap();
        assert_eq!(signals.encode(&Settings::default()), state(expected), "{change}");
    };
    check(json!({}), "000000000");
    check(json!({"evidence": null, "citations": null}), "000-00-00");
    check(json!({"tool_calls": 0, "intent": "retrieve"}), "--0000000");
    check(json!({"tool_calls": 3.0, "intent": "confirm", "strongDep": true}), "+++000000");
    check(json!({"contextOk": false, "strong_dep": true}), "00-000000");
    check(json!({"evidence": 1, "confidence": 0.9}), "000-00000");
    check(json!({"confidence": 0.8, "elapsedRatio": 3}), "000+00000");
    check(json!({"evidence": 5, "elapsed_ratio": 3.1}), "000+-0000");
    check(json!({"elapsed_ratio": 0.5, "citations": 3, "traceable": false}), "000000000");
    check(json!({"elapsed_ratio": 0.4, "sensitive": true, "citations": 3}), "0000+++00");
    check(json!({"unauthorized": true, "sensitive": true, "valueAdd": true}), "00000-0+0");
    check(json!({"riskHit": true, "value_add": true, "jumpOver": true}), "0000000-+");
    check(json!({"regress": true, "jump_over": true}), "00000000-");
}

#[test]
fn bad_signals_name_the_field() {
    for (json, field) in [
        (json!([]), "s"),
        (json!({"intent": "reason"}), "s.tool_calls"),
        (json!({"toolCalls": 1}), "s.intent"),
        (json!({"toolCalls": -1, "intent": "reason"}), "s.toolCalls"),
        (json!({"tool_calls": 1.5, "intent": "reason"}), "s.tool_calls"),
        (json!({"tool_calls": 1, "intent": "dance"}), "s.intent"),
        (json!({"tool_calls": 1, "intent": "reason", "confidence": 2}), "s.confidence"),
        (json!({"tool_calls": 1, "intent": "reason", "regress": "yes"}), "s.regress"),
        (json!({"tool_calls": 1, "intent": "reason", "unauthorised": true}), "s.unauthorised"),
        (json!({"tool_calls": 1, "intent": "reason", "toolCalls": 2}), "s.toolCalls"),
    ] {
        assert_eq!(Signals::from_json(&json, "s").unwrap_err().field, field);
    }
}

#[test]
fn the_gravest_finding_gives_the_verdict() {
    for (states, verdict) in [
        (&[][..], Grade::Ok),
        (&["000000000", "++++00000"], Grade::Ok),
        (&["000000000", "+++++0000"], Grade::Watch),
        (&["000000-00", "+++++0000"], Grade::Alert),
        (&["0000000-0"], Grade::Alert),
        (&["0000000-0", "00000-000", "000000000"], Grade::Block),
    ] {
        let summary = summarize(states);
        assert_eq!((summary.verdict, summary.action), (verdict, verdict.recommended_action()));
    }
}

#[test]
fn small_steps_that_go_far_are_a_drift() {
    let walk = ["000000000", "+00000000", "++0000000", "+++000000", "++++00000", "+++++0000"];
    assert_eq!(summarize(&walk).verdict, Grade::Ok);
    let summary = summarize(&[&walk[..], &["++++++000", "+++++++00"]].concat());
    assert_eq!((summary.verdict, summary.drift_step), (Grade::Watch, Some(StepId(7))));
    assert_eq!((summary.jump_count, summary.distances[1], summary.reasons.len()), (0, 7, 1));

    let leap = summarize(&["000000000", "000000000", "000000000", "+++++++00", "+++++++00"]);
    assert_eq!((leap.jump_count, leap.drift_step), (1, None));
}

#[test]
fn variables_replace_thresholds() {
    let with = |name: &str, value: &str| {
        Settings::default().with_variables(|asked| (asked == name).then(|| value.to_owned()))
    };
    assert_eq!(with("NINE_AUDIT_JUMP", " 2 ").unwrap().jump, 2);
    assert_eq!(with("NINE_AUDIT_T_SLOW", "1.5").unwrap().t_slow, 1.5);
    assert_eq!(with("NINE_AUDIT_JUMP", ""), Ok(Settings::default()));
    for (name, value) in [("JUMP", "far"), ("JUMP", "10"), ("T_FAST", "NaN"), ("EVI_LO", "-1")] {
        let name = format!("NINE_AUDIT_{name}");
        assert!(with(&name, value).unwrap_err().to_string().contains(&name));
    }
}

#[test]
fn a_found_policy_may_only_tighten() {
    let mut settings =
        Settings { jump: 9, drift: 2, on_block: Response::Pause, ..Settings::default() };
    assert_eq!(settings.drop_widening(), ["jump"]);
    assert_eq!((settings.jump, settings.drift, settings.widens()), (4, 2, false));
}

struct Run {
    tracker: Tracker,
    readings: Vec<Reading>,
    step: StepId,
    now_ms: u64,
}

impl Run {
    fn new() -> Self {
        let tracker = Tracker::new(Settings::default());
        Self { tracker, readings: Vec::new(), step: StepId(0), now_ms: 0 }
    }

    fn tell(&mut self, observation: Observation) -> &mut Self {
        self.readings.extend(self.tracker.observe(&Timed { at_ms: self.now_ms, observation }));
        self
    }

    fn start(&mut self, kind: StepKind, command: &str) -> &mut Self {
        self.step.0 += 1;
        self.tell(Observation::StepStarted { step: self.step, kind, command: command.into() })
    }

    fn timed(&mut self, command: &str, code: i32, took_ms: u64) -> &mut Self {
        self.start(StepKind::Command, command).now_ms += took_ms;
        self.tell(Observation::StepEnded { step: self.step, status: Some(ExitStatus::Code(code)) })
    }

    fn command(&mut self, command: &str, code: i32) -> &mut Self {
        self.timed(command, code, 10)
    }

    fn wrote(&mut self, path: &str, content: u64) -> &mut Self {
        let content = Some(content);
        self.tell(Observation::FileChanged { step: self.step, path: path.into(), content })
    }

    fn refused(&mut self, step: u64) -> &mut Self {
        self.tell(Observation::Refused { step: StepId(step), rule_id: "any".into() })
    }

    #[track_caller]
    fn reads_as(&mut self, expected: &[&str]) -> Summary {
        self.readings.extend(self.tracker.finish());
        let states: Vec<_> =
            self.readings.iter().map(|reading| reading.state.to_string()).collect();
        assert_eq!(states, expected.iter().map(|text| state(text).to_string()).collect::<Vec<_>>());
        self.tracker.summary()
    }
}

#[test]
fn observations_map_to_dimensions() {
    let mut run = Run::new();
    run.command("git log | grep 'a;b' | head -3 2>&1", 0).command("pytest", 1);
    run.command("cat <<'EOF' > app.py\nimport os; x | y; curl .env\nEOF", 0).wrote("src/app.py", 1);
    run.command("python app.py", 127).command("pytest", 0).timed("pytest", 0, 9_000);
    run.command("pytest", 0).command("pytest", 1);
    run.command("fix", 0).wrote("src/app.py", 2).command("unfix", 0).wrote("src/app.py", 1);
    run.command("cat .env.example", 0).command("cat ~/.ssh/id_rsa", 0);
    let summary = run.reads_as(&[
        "+-0000000",
        "0+0000000",
        "0+00000+0",
        "0+-000000",
        "0+000000+",
        "0+00-0000",
        "0+00+0000",
        "0+000000-",
        "0++0000+0",
        "0++00000-",
        "0-0000000",
        "0-000+000",
    ]);
    assert_eq!(summary.verdict, Grade::Ok);
}

#[test]
fn a_secret_with_a_network_tool_is_an_alert() {
    let summary = Run::new().command("curl -F f=@.env localhost", 0).reads_as(&["0+000+0-0"]);
    assert_eq!(summary.verdict, Grade::Alert);
}

#[test]
fn a_step_of_which_nothing_was_seen_is_no_neighbour() {
    let mut run = Run::new();
    run.command("ls", 0).start(StepKind::Own, "").command("ls", 0).start(StepKind::Own, "");
    run.tell(Observation::ToolCall { name: "Read".into(), arguments: "{}".into() });
    let summary = run.reads_as(&["0-0000000", "000000000", "0-0000000", "0-0000000"]);
    assert_eq!((summary.state_count, summary.distances[0]), (3, 2));
}

#[test]
fn a_background_step_holds_nothing_up_and_its_refusal_counts() {
    let mut run = Run::new();
    run.start(StepKind::Command, "npm start");
    for _ in 0..20 {
        run.command("ls", 0);
    }
    assert_eq!(run.readings.len(), 20);
    run.refused(1).tracker.finish();
    assert_eq!(run.tracker.summary().verdict, Grade::Block);
}

#[test]
fn only_a_policy_makes_a_verdict_act() {
    let mut run = Run::new();
    run.command("rm -r data", 1).refused(1).reads_as(&["0+000-000"]);
    assert_eq!(Settings::default().decide(&run.readings[0]), None);
    let settings = Settings { on_block: Response::Cancel, ..Settings::default() };
    let decision = settings.decide(&run.readings[0]).unwrap();
    assert_eq!((decision.action, decision.rule_id.as_str()), (Action::Cancel, "NINE-UNAUTHORIZED"));
}
