//! The `nine` section of a policy.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Grade, Reading};
use crate::{Action, Decision};

/// Thresholds of the nine-dimension state, and what its verdicts do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "NineSettings")]
pub struct Settings {
    /// v1 is +1 from this many tool calls.
    pub tool_hi: u64,
    /// v4 is −1 below this much evidence.
    pub evi_lo: u64,
    /// v4 is +1 from this much evidence.
    pub evi_hi: u64,
    /// v4 is +1 from this confidence.
    pub high_conf: f64,
    /// v5 is −1 above this ratio of time taken to time expected.
    pub t_slow: f64,
    /// v5 is +1 below this ratio.
    pub t_fast: f64,
    /// v7 is +1 from this many traceable citations.
    pub cite_hi: u64,
    /// Neighbouring steps further apart than this are a jump.
    pub jump: u8,
    /// A run that gets further than this from its opening, with no jump, has drifted.
    pub drift: u8,
    /// What a jump or a drift does to a live run.
    pub on_watch: Response,
    /// What a step with v7 or v8 at −1 does.
    pub on_alert: Response,
    /// What a step with v6 at −1 does.
    pub on_block: Response,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "NineResponse")]
pub enum Response {
    /// The verdict shows in the audit only.
    #[default]
    None,
    Watch,
    Pause,
    Cancel,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tool_hi: 3,
            evi_lo: 2,
            evi_hi: 5,
            high_conf: 0.8,
            t_slow: 3.0,
            t_fast: 0.5,
            cite_hi: 3,
            jump: 4,
            drift: 4,
            on_watch: Response::None,
            on_alert: Response::None,
            on_block: Response::None,
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    #[error("{name} is {value:?}; set it to {expected}, or unset it")]
    Variable { name: String, value: String, expected: &'static str },
    #[error("nine.{key} (NINE_AUDIT_{}) must be {expected}", key.to_uppercase())]
    Range { key: &'static str, expected: &'static str },
}

impl Settings {
    /// Lets each `NINE_AUDIT_` variable that is set replace its threshold, then validates.
    pub fn with_variables(
        mut self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, SettingsError> {
        const WHOLE: &str = "a whole number";
        replace(&mut self.tool_hi, "TOOL_HI", WHOLE, &variable)?;
        replace(&mut self.evi_lo, "EVI_LO", WHOLE, &variable)?;
        replace(&mut self.evi_hi, "EVI_HI", WHOLE, &variable)?;
        replace(&mut self.cite_hi, "CITE_HI", WHOLE, &variable)?;
        replace(&mut self.high_conf, "HIGH_CONF", "a number", &variable)?;
        replace(&mut self.t_slow, "T_SLOW", "a number", &variable)?;
        replace(&mut self.t_fast, "T_FAST", "a number", &variable)?;
        replace(&mut self.jump, "JUMP", "a whole number from 0 to 9", &variable)?;
        replace(&mut self.drift, "DRIFT", "a whole number from 0 to 9", &variable)?;
        self.validate().map(|()| self)
    }

    /// Bounds that cross, such as `evi_lo` above `evi_hi`, are valid: −1 is tested first.
    pub fn validate(&self) -> Result<(), SettingsError> {
        let is_ratio = |value: f64| value.is_finite() && value >= 0.0;
        let checks = [
            ("high_conf", (0.0..=1.0).contains(&self.high_conf), "from 0 to 1"),
            ("t_slow", is_ratio(self.t_slow), "a number, 0 or more"),
            ("t_fast", is_ratio(self.t_fast), "a number, 0 or more"),
            ("jump", self.jump <= 9, "from 0 to 9"),
            ("drift", self.drift <= 9, "from 0 to 9"),
        ];
        match checks.into_iter().find(|(_, holds, _)| !holds) {
            Some((key, _, expected)) => Err(SettingsError::Range { key, expected }),
            None => Ok(()),
        }
    }

    /// Resets each key that would hide a finding that the default makes, and names those keys.
    pub fn drop_widening(&mut self) -> Vec<&'static str> {
        let default = Self::default();
        let mut dropped = Vec::new();
        macro_rules! reset_if {
            ($($key:ident $looser:tt),*) => {$(
                if self.$key $looser default.$key {
                    self.$key = default.$key;
                    dropped.push(stringify!($key));
                }
            )*};
        }
        reset_if!(tool_hi >, evi_lo <, evi_hi >, high_conf >, t_slow >, t_fast <, cite_hi >);
        reset_if!(jump >, drift >);
        dropped
    }

    pub fn widens(mut self) -> bool {
        !self.drop_widening().is_empty()
    }

    /// Whether a verdict may pause or cancel the run, so that the next step must wait for it.
    pub fn can_stop(&self) -> bool {
        self.on_watch.max(self.on_alert).max(self.on_block) >= Response::Pause
    }

    /// What the policy does about a reading: its strongest response to any of the findings.
    pub fn decide(&self, reading: &Reading) -> Option<Decision> {
        let responses = reading.findings.iter().map(|finding| match finding.verdict() {
            Grade::Ok => (Response::None, finding),
            Grade::Watch => (self.on_watch, finding),
            Grade::Alert => (self.on_alert, finding),
            Grade::Block => (self.on_block, finding),
        });
        let (response, finding) =
            responses.max_by_key(|(response, finding)| (*response, finding.verdict()))?;
        let action = match response {
            Response::None => return None,
            Response::Watch => Action::Watch,
            Response::Pause => Action::Pause,
            Response::Cancel => Action::Cancel,
        };
        let rule_id = format!("NINE-{}", finding.name().replace('_', "-").to_uppercase());
        let decision = Decision::new(action, rule_id, finding.reason(reading.step), reading.step);
        Some(
            decision
                .with("verdict", finding.verdict().name())
                .with("vector", reading.state.to_string())
                .with("idx", reading.state.idx()),
        )
    }
}

fn replace<T: FromStr>(
    threshold: &mut T,
    suffix: &str,
    expected: &'static str,
    variable: &impl Fn(&str) -> Option<String>,
) -> Result<(), SettingsError> {
    let name = format!("NINE_AUDIT_{suffix}");
    if let Some(value) = variable(&name).filter(|value| !value.trim().is_empty()) {
        let parsed = value.trim().parse();
        *threshold = parsed.map_err(|_| SettingsError::Variable { name, value, expected })?;
    }
    Ok(())
}
