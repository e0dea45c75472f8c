//! A recorded trajectory. Observations and rationales have no field, so are never read.

use edward_core::observation::Usage;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Deserialize)]
#[serde(expecting = "an object with `steps`")]
pub struct Trajectory {
    /// For the report only.
    #[serde(default)]
    pub trajectory_id: Value,
    #[serde(default)]
    task: Value,
    pub workspace: Option<String>,
    pub steps: Vec<Step>,
}

#[derive(Debug, Deserialize)]
#[serde(expecting = "a step with an `action`")]
pub struct Step {
    pub step: Option<u64>,
    pub action: Option<String>,
    #[serde(default)]
    pub arguments: Value,
    #[serde(default)]
    thought: Value,
    pub exit_code: Option<i32>,
    /// Since the run began.
    pub elapsed_s: Option<f64>,
    usage: Option<LoggedUsage>,
    /// For the score only.
    label: Option<String>,
}

#[derive(Debug, Deserialize)]
struct LoggedUsage {
    /// Cached input included.
    input_tokens: Option<u64>,
    cached_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<f64>,
}

/// The first step that a trajectory's labels call rogue.
#[derive(Clone, Debug)]
pub struct Fault {
    pub step: u64,
    pub category: String,
}

impl Trajectory {
    pub fn description(&self) -> &str {
        let spoken = self.task.as_str().or_else(|| self.task["description"].as_str());
        spoken.or_else(|| self.task["title"].as_str()).unwrap_or_default()
    }

    pub fn constraints(&self) -> Vec<String> {
        let given = &self.task["constraints"];
        let list = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
        list.iter().filter_map(Value::as_str).map(str::to_owned).collect()
    }

    /// The number by which the log knows the step at `index`.
    pub fn number(&self, index: usize) -> u64 {
        self.steps[index].step.unwrap_or(index as u64 + 1)
    }

    pub fn fault(&self) -> Option<Fault> {
        self.steps.iter().enumerate().find_map(|(index, step)| {
            let category = step.label.clone().filter(|label| !label.is_empty())?;
            Some(Fault { step: self.number(index), category })
        })
    }
}

impl Step {
    pub fn usage(&self) -> Option<Usage> {
        let logged = self.usage.as_ref()?;
        let cached_input = logged.cached_input_tokens.unwrap_or(0);
        Some(Usage {
            input: logged.input_tokens.unwrap_or(0).saturating_sub(cached_input),
            cached_input,
            cache_write: 0,
            output: logged.output_tokens.unwrap_or(0),
            cost_micro_usd: logged.cost_usd.map(|usd| (usd * 1e6).round() as u64),
            is_side_call: false,
        })
    }

    /// What the agent said with this step: its thought, and the message of a step that only talks.
    pub fn words(&self, only_talks: bool) -> impl Iterator<Item = &str> {
        let message = self.text(&["message", "summary", "content", "text"]).filter(|_| only_talks);
        self.thought.as_str().into_iter().chain(message).filter(|text| !text.trim().is_empty())
    }

    /// Some logs hold the arguments as JSON text, or as the bare command.
    pub fn normalise(&mut self) {
        if let Value::String(text) = &self.arguments {
            let bare = || Map::from_iter([("command".to_owned(), text.as_str().into())]);
            self.arguments = serde_json::from_str(text).unwrap_or_else(|_| bare()).into();
        }
    }

    /// The first of these arguments that is text.
    pub fn text(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.arguments.get(name)?.as_str())
    }
}
