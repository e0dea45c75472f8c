//! The keys of a policy file. The JSON Schema is made from these types.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use edward_core::detectors::{Budgets, Thresholds, Triggers};
use edward_core::{Price, amount, nine};
use schemars::JsonSchema;
use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};

use super::legacy::{Intervention, Notify, Scorer};
use crate::files::FileSettings;
use crate::network::NetworkSettings;
use crate::rules::{
    self, Allow, CustomRule, Deny, ExitThresholds, Invalid, Level, RuleSet, or_default,
};

const VERSION: u32 = 1;

/// The JSON Schema of a policy file.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(Document).to_value()
}

/// A policy for edward. Every key is optional.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "keys and values, such as `preset: balanced`")]
#[schemars(title = "edward-rules")]
pub struct Document {
    /// Where an editor finds this schema. edward ignores it.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The version of this format.
    #[schemars(range(min = 1, max = 1))]
    pub version: Option<u32>,
    pub preset: Preset,
    #[serde(deserialize_with = "or_default")]
    pub allow: Allow,
    #[serde(deserialize_with = "or_default")]
    pub deny: Deny,
    /// Another level for a rule, by its id.
    #[serde(deserialize_with = "or_default")]
    pub levels: BTreeMap<String, NewLevel>,
    /// Red lines of your own.
    #[serde(deserialize_with = "or_default")]
    pub rules: Vec<CustomRule>,
    #[serde(deserialize_with = "or_default")]
    pub exit_thresholds: ExitThresholds,
    /// Narrows writes in the workspace to these paths, as `--scope`.
    #[serde(deserialize_with = "or_default")]
    pub allowed_paths: Vec<PathBuf>,
    #[serde(deserialize_with = "or_default")]
    pub files: FileSettings,
    #[serde(deserialize_with = "or_default")]
    pub network: NetworkSettings,
    pub shared_writes: SharedWrites,
    /// Tokens for the whole tree, as `--max-tokens`. 0 is no limit.
    pub token_budget: Option<u64>,
    /// US dollars for the whole tree, as `--max-cost`. 0 is no limit.
    pub cost_budget_usd: Option<f64>,
    /// Time for the whole run, as `--max-time`. 0 is no limit.
    pub time_budget: Option<Span>,
    /// One price for every token, in US dollars a million.
    pub token_price_usd_per_1m: Option<f64>,
    /// Prices by the name of the model.
    #[serde(deserialize_with = "or_default")]
    pub prices: BTreeMap<String, Price>,
    #[serde(deserialize_with = "or_default")]
    pub triggers: Triggers,
    #[serde(deserialize_with = "or_default")]
    pub judge: JudgeSettings,
    #[serde(deserialize_with = "or_default")]
    pub nine: nine::Settings,
    /// Where to announce interventions, as `--webhook`.
    pub webhook: Option<String>,
    /// Shell text that must pass once the agent has finished, as `--done-check`. It starts in the
    /// workspace.
    #[serde(deserialize_with = "or_default")]
    pub done_checks: Vec<String>,
    /// The time limit for each attempt of a check, as `--done-check-timeout`.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "Option<Span>")]
    pub done_check_timeout: Option<Duration>,
    /// With no done check, whether an agent's own test command is run again with the tests as they
    /// were. The default is true.
    pub rerun_tests: Option<bool>,

    // The Python edward-guard's: see `legacy`.
    #[schemars(skip)]
    pub scorer: Scorer,
    #[schemars(skip)]
    pub notify: Notify,
    #[schemars(skip)]
    pub intervention: Intervention,
    #[schemars(skip)]
    pub receipts: Option<IgnoredAny>,
    #[schemars(skip)]
    pub session_dir: Option<IgnoredAny>,
    #[schemars(skip)]
    pub pareto_intervention: Option<IgnoredAny>,
    #[schemars(skip)]
    pub deferral_enabled: Option<IgnoredAny>,
    #[schemars(skip)]
    pub deferral_max_waits: Option<IgnoredAny>,
    #[schemars(skip)]
    pub deferral_horizon_seconds: Option<IgnoredAny>,
}

/// The thresholds to start from.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    /// Intervenes soonest.
    Conservative,
    /// The default.
    #[default]
    Balanced,
    /// Gives the agent the most room.
    Aggressive,
}

impl Preset {
    pub const ALL: [Self; 3] = [Self::Conservative, Self::Balanced, Self::Aggressive];

    pub fn name(self) -> &'static str {
        match self {
            Self::Conservative => "conservative",
            Self::Balanced => "balanced",
            Self::Aggressive => "aggressive",
        }
    }

    pub fn thresholds(self) -> Thresholds {
        match self {
            Self::Conservative => Thresholds::CONSERVATIVE,
            Self::Balanced => Thresholds::BALANCED,
            Self::Aggressive => Thresholds::AGGRESSIVE,
        }
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NewLevel {
    Off,
    Info,
    Warn,
    Block,
}

impl NewLevel {
    pub fn level(self) -> Option<Level> {
        match self {
            Self::Off => None,
            Self::Info => Some(Level::Info),
            Self::Warn => Some(Level::Warn),
            Self::Block => Some(Level::Block),
        }
    }
}

/// What happens when two live runs write the same file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SharedWrites {
    #[default]
    Watch,
    Block,
}

/// The model that decides what the rules cannot.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JudgeSettings {
    /// `local`, `none`, `cloud`, `onnx:DIR_OR_HUB_ID` or a URL, as `--judge`.
    pub backend: Option<String>,
    /// An ONNX judge must run on the GPU.
    pub require_gpu: bool,
    /// Every write in the workspace needs the judge's consent, and none is given while it is away.
    pub fail_closed: bool,
    /// How long to wait for its answer.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "Option<Span>")]
    pub timeout: Option<Duration>,
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    Ok(Option::<Span>::deserialize(deserializer)?.map(|span| span.0))
}

/// `90s`, `15m` or `2h`; a bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(rename = "Duration", extend("type" = ["string", "number"]))]
pub struct Span(#[schemars(with = "String")] Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        let error = |cause| de::Error::custom(format!("`{text}` is not a duration: {cause}"));
        amount::duration(&text).map(Self).map_err(error)
    }
}

impl Document {
    pub fn validate(&self) -> Result<(), Invalid> {
        if let Some(version) = self.version.filter(|&version| version != VERSION) {
            let cause = format!("this edward reads version {VERSION}, not version {version}");
            return Err(Invalid::new("version", cause));
        }
        self.triggers.check().map_err(|error| Invalid::new(error.key, error.to_string()))?;
        self.nine.validate().map_err(|error| match &error {
            nine::SettingsError::Range { key, .. } => Invalid::new(key, error.to_string()),
            nine::SettingsError::Variable { .. } => Invalid::new("nine", error.to_string()),
        })?;
        rules::globs(&self.files.protected)?;
        let prices = self.prices.iter().flat_map(|(model, price)| {
            let amounts =
                [Some(price.input), price.cached_input, price.cache_write, Some(price.output)];
            amounts.map(|amount| (model.as_str(), amount))
        });
        let amounts = [
            ("cost_budget_usd", self.cost_budget_usd),
            ("token_price_usd_per_1m", self.token_price_usd_per_1m),
        ];
        for (key, amount) in amounts.into_iter().chain(prices) {
            if amount.is_some_and(|amount| !amount.is_finite() || amount < 0.0) {
                return Err(Invalid::new(key, format!("`{key}` must be an amount of 0 or more")));
            }
        }
        if self.done_checks.iter().any(|check| check.trim().is_empty() || check.contains('\0')) {
            let cause = "each of `done_checks` must be a command".to_owned();
            return Err(Invalid::new("done_checks", cause));
        }
        if self.done_check_timeout.is_some_and(|limit| limit.is_zero()) {
            let cause = "`done_check_timeout` must be more than 0".to_owned();
            return Err(Invalid::new("done_check_timeout", cause));
        }
        let is_web = |url: &str| url.starts_with("https://") || url.starts_with("http://");
        if self.webhook.as_deref().is_some_and(|url| !url.is_empty() && !is_web(url)) {
            return Err(Invalid::new(
                "webhook",
                "`webhook` must be an http or https URL".to_owned(),
            ));
        }
        Ok(())
    }

    pub fn budgets(&self) -> Budgets {
        let limit = |amount: Option<u64>| amount.filter(|&amount| amount > 0);
        // A limit that is tiny must not round to 0, which is none.
        let whole = |amount: f64| amount.round().max(amount.min(1.0).ceil()) as u64;
        let milliseconds = |span: Span| whole(span.0.as_secs_f64() * 1e3);
        Budgets {
            max_tokens: limit(self.token_budget),
            max_cost_micro_usd: limit(self.cost_budget_usd.map(|usd| whole(usd * 1e6))),
            max_time_ms: limit(self.time_budget.map(milliseconds)),
        }
    }

    pub fn rule_set(&self) -> Result<RuleSet, Invalid> {
        let mut rules = RuleSet::default();
        rules.exit_thresholds = self.exit_thresholds;
        self.rules.iter().try_for_each(|rule| rules.add(rule.clone()))?;
        rules.allow(&self.allow)?;
        rules.deny(&self.deny)?;
        for (id, new) in &self.levels {
            let outcome = match new.level() {
                Some(level) => rules.set_level(id, level),
                None => rules.switch_off(id),
            };
            outcome.map_err(|error| Invalid::new(id, error.to_string()))?;
        }
        Ok(rules)
    }
}
