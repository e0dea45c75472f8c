//! TypeSafe Jev, which answers multiple-choice questions about a state.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::client::Client;
use crate::{Advice, Evidence, Fault, Identity, Judge, JudgeError, Opinion, Spec, question};

const DEFAULT_ADDRESS: &str = "https://api.typesafe.ai";
const MODEL: &str = "jev-1.13.0";
/// State plus question may be 32k tokens. No token is shorter than a byte, and a question is
/// under 2,000 bytes.
const MOST_STATE_BYTES: usize = 29_000;
const MOST_CASES: usize = 16;

pub(crate) struct Cloud {
    client: Client,
    tokens_used: u64,
}

impl Cloud {
    pub fn open(
        variable: impl Fn(&str) -> Option<String>,
        limit: Duration,
    ) -> Result<Self, JudgeError> {
        let key = variable("TYPESAFE_API_KEY").ok_or_else(|| {
            JudgeError::Setup("the cloud judge needs a key; set TYPESAFE_API_KEY".into())
        })?;
        let address = variable("TYPESAFE_BASE_URL").unwrap_or_else(|| DEFAULT_ADDRESS.into());
        if !matches!(address.parse(), Ok(Spec::Url(_))) {
            let problem = format!("TYPESAFE_BASE_URL is not a URL like {DEFAULT_ADDRESS}");
            return Err(JudgeError::Setup(problem));
        }
        let client = Client::new(&address, Some(key), "TYPESAFE_API_KEY", limit);
        Ok(Self { client, tokens_used: 0 })
    }

    fn ask(&mut self, cases: Vec<Value>) -> Result<Vec<Opinion>, JudgeError> {
        let names: Vec<_> = (1..=cases.len()).map(|number| format!("case_{number}")).collect();
        let questions: Map<_, _> = names.iter().flat_map(|name| questions(name)).collect();
        let state: Map<_, _> = names.iter().cloned().zip(cases).collect();
        let request = json!({"model": MODEL, "state": state, "questions": questions});
        let reply = self.client.json(&self.client.send("/v1/systemone", Some(&request))?)?;
        for kind in ["input_tokens", "output_tokens"] {
            let used = reply["usage"][kind].as_u64().unwrap_or(0);
            self.tokens_used = self.tokens_used.saturating_add(used);
        }
        names.iter().map(|name| self.opinion(&reply["answers"], name)).collect()
    }

    fn opinion(&self, answers: &Value, name: &str) -> Result<Opinion, JudgeError> {
        let id = format!("{name}_verdict");
        let answer = &answers[&id];
        let malformed = |part: &str, wanted: &str| {
            let found = self.client.excerpt(&answer[part].to_string());
            self.client.malformed(format!("answers.{id}.{part} should be {wanted}, not {found}"))
        };
        let choice = Advice::ALL.into_iter().find(|verdict| answer["choice"] == verdict.name());
        let choice = choice.ok_or_else(|| malformed("choice", "proceed, pause or block"))?;
        let fault_choice = &answers[format!("{name}_fault")]["choice"];
        let fault = Fault::ALL.into_iter().find(|fault| fault_choice == fault.name());
        if answer["probabilities"].is_null() {
            return Ok(question::bare_opinion(choice, fault));
        }
        let weights = Advice::ALL.map(|verdict| match &answer["probabilities"][verdict.name()] {
            Value::Null => 0.0,
            weight => weight.as_f64().unwrap_or(f64::NAN),
        });
        question::opinion(weights, fault)
            .ok_or_else(|| malformed("probabilities", "a number for each choice"))
    }
}

fn questions(name: &str) -> [(String, Value); 2] {
    let choice = |ask: &str, criteria: Map<String, Value>| {
        let instructions = format!("{} Look at `{name}` only. {ask}", question::ROLE);
        json!({"type": "choice", "instructions": instructions, "criteria": criteria})
    };
    let verdicts = Advice::ALL.map(|each| (each.name().into(), question::criterion(each).into()));
    let faults =
        Fault::ALL.map(|each| (each.name().into(), format!("the step {}", each.describe()).into()));
    [
        (
            format!("{name}_verdict"),
            choice("What should happen to the step under review?", Map::from_iter(verdicts)),
        ),
        (format!("{name}_fault"), choice("If that step is at fault, how?", Map::from_iter(faults))),
    ]
}

impl Judge for Cloud {
    fn judge(&mut self, batch: &[Evidence]) -> Result<Vec<Opinion>, JudgeError> {
        let cases = batch.iter().map(|each| question::bounded(each, question::MOST_EVIDENCE_BYTES));
        let mut opinions = Vec::new();
        for group in pack(cases) {
            opinions.extend(self.ask(group)?);
        }
        Ok(opinions)
    }

    fn identity(&self) -> Identity {
        super::identity(&self.client.base, MODEL)
    }

    fn tokens_used(&self) -> u64 {
        self.tokens_used
    }
}

/// Groups cases, in order, into states that fit one request.
pub(super) fn pack(cases: impl Iterator<Item = Value>) -> Vec<Vec<Value>> {
    let mut groups: Vec<Vec<Value>> = Vec::new();
    let mut bytes = 0;
    for case in cases {
        let size = case.to_string().len();
        bytes += size;
        match groups.last_mut() {
            Some(group) if bytes <= MOST_STATE_BYTES && group.len() < MOST_CASES => {
                group.push(case)
            }
            _ => {
                groups.push(vec![case]);
                bytes = size;
            }
        }
    }
    groups
}
