//! The three tools for nine-dimension states.

use edward_core::StepId;
use edward_core::nine::{Anomaly, DIMENSIONS, FieldError, Grade, Session, Signals, State};
use rustc_hash::FxHashSet;
use serde_json::{Map, Value, json};

use super::{Arguments, Context};

pub const MOST_STEPS: usize = 20_000;

pub fn audit_step(context: &Context, arguments: &Arguments) -> anyhow::Result<Value> {
    let state =
        Signals::from_json(arguments.required("signals")?, "signals")?.encode(&context.nine);
    let meanings = (DIMENSIONS.iter().zip(state.values()))
        .map(|(dimension, value)| (dimension.name.to_owned(), dimension.meaning(value).into()));
    let mut answer = spellings(state);
    answer["flags"] = Anomaly::red_lines(state).map(Anomaly::name).collect();
    answer["semantic"] = Map::from_iter(meanings).into();
    Ok(answer)
}

pub fn audit_session(context: &Context, arguments: &Arguments) -> anyhow::Result<Value> {
    let session_id = arguments.optional_text("session_id")?;
    let steps = arguments.required("steps")?;
    let steps = steps.as_array().ok_or_else(|| FieldError::expected("steps", "an array", steps))?;
    // An empty session would be OK, which would hide a caller's failure to collect its steps.
    if !(1..=MOST_STEPS).contains(&steps.len()) {
        let problem = format!("must hold from 1 to {MOST_STEPS} steps, not {}", steps.len());
        return Err(FieldError::new("steps", problem).into());
    }

    let mut session = Session::new(context.nine);
    let (mut trajectory, mut red_lines, mut jumps) = (Vec::new(), Vec::new(), Vec::new());
    let mut drift = Value::Null;
    let mut states = FxHashSet::default();
    let mut verdicts = Vec::new();
    for (at, given) in steps.iter().enumerate() {
        let signals = match given.get("signals") {
            Some(wrapped) if given.as_object().is_some_and(|fields| fields.len() == 1) => {
                Signals::from_json(wrapped, &format!("steps[{at}].signals"))
            }
            _ => Signals::from_json(given, &format!("steps[{at}]")),
        };
        let step = StepId(at as u64 + 1);
        let reading = session.push(step, signals?.encode(&context.nine));
        states.insert(reading.state);

        let mut entry = spellings(reading.state);
        entry["step"] = json!(step);
        entry["distance"] = json!(reading.distance);
        trajectory.push(entry);
        for finding in reading.findings {
            verdicts.push(finding.verdict());
            match finding {
                Anomaly::Jump { from, distance } => {
                    jumps.push(json!({"from": from, "to": step, "distance": distance}));
                }
                Anomaly::Drift { opening, distance } => {
                    drift = json!({"step": step, "opening": opening, "distance": distance});
                }
                line => red_lines.push(json!({
                    "step": step,
                    "dimension": line.dimension().map(|number| format!("v{number}")),
                    "flag": line.name(),
                    "verdict": line.verdict(),
                })),
            }
        }
    }

    let summary = session.summary();
    verdicts.push(summary.verdict);
    verdicts.sort_unstable();
    verdicts.dedup();
    Ok(json!({
        "session_id": session_id,
        "verdict": summary.verdict,
        "reasons": summary.reasons,
        "actions": verdicts.into_iter().rev().map(Grade::recommended_action).collect::<Vec<_>>(),
        "state_count": summary.state_count,
        "distinct_states": states.len(),
        "red_lines": red_lines,
        "jumps": jumps,
        "drift": drift,
        "distances": summary.distances,
        "trajectory": trajectory,
    }))
}

pub fn encode_state(_context: &Context, arguments: &Arguments) -> anyhow::Result<Value> {
    let vector = |name| arguments.optional(name).map(|value| from_vector(name, value)).transpose();
    let indexed = arguments.optional("idx").map(from_idx).transpose()?;
    let state = match (vector("vector")?, indexed) {
        (Some(state), Some(other)) if state != other => {
            Err(FieldError::new("idx", format!("contradicts `vector`, which is {}", state.idx())))
        }
        (Some(state), _) | (_, Some(state)) => Ok(state),
        (None, None) => Err(FieldError::new("vector", "or `idx` is required")),
    }?;
    let mut answer = spellings(state);
    answer["is_center"] = (state == State::CENTER).into();
    answer["hamming"] = vector("other_vector")?.map(|other| state.distance(other)).into();
    Ok(answer)
}

fn spellings(state: State) -> Value {
    json!({
        "vector": state.values(),
        "vector_str": state,
        "idx": state.idx(),
        "bal": state.bal(),
        "offset": state.offset(),
    })
}

fn from_vector(name: &str, value: &Value) -> Result<State, FieldError> {
    let numbers =
        value.as_array().and_then(|items| items.iter().map(whole).collect::<Option<Vec<_>>>());
    let state = match (value.as_str(), numbers) {
        (Some(symbols), _) => symbols.parse(),
        (_, Some(numbers)) => State::from_values(&numbers),
        _ => {
            return Err(FieldError::expected(name, "nine of -1, 0 and 1, or of ⊖, 0 and ⊕", value));
        }
    };
    state.map_err(|error| FieldError::new(name, format!("is no state: {error}")))
}

fn from_idx(value: &Value) -> Result<State, FieldError> {
    let state = whole(value).and_then(|idx| State::from_idx(idx).ok());
    state.ok_or_else(|| FieldError::expected("idx", "a whole number from 0 to 19682", value))
}

/// JSON does not tell 1 from 1.0.
fn whole(value: &Value) -> Option<i64> {
    value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i64)
}
