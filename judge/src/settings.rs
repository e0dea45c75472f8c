//! Which judge a run uses, on what terms.

use std::env;
use std::time::Duration;

use crate::causal::Causal;
use crate::remote::{Cloud, OpenAi};
use crate::{Judge, JudgeError, Spec};

/// edward's own keys, which an agent must never inherit.
pub const SECRET_VARIABLES: [&str; 3] =
    ["TYPESAFE_API_KEY", "EDWARD_JUDGE_API_KEY", "EDWARD_MCP_TOKEN"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub spec: Spec,
    /// An ONNX judge that cannot have CUDA is unavailable, and does not run on the CPU.
    pub require_gpu: bool,
    /// What the judge has not approved is stopped.
    pub fail_closed: bool,
    /// The built-in judge objects at a lower score.
    pub eager: bool,
    /// For one case; `None` takes the judge's default.
    pub timeout: Option<Duration>,
}

impl Settings {
    /// Failing closed needs an answer for each step, even where there is no judge to give it.
    pub fn is_on(&self) -> bool {
        self.spec != Spec::None || self.fail_closed
    }

    pub fn time_limit(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(if self.spec.is_remote() { 10 } else { 60 }))
    }
}

/// Loads a judge, bare. A run uses it through an [`Arbiter`](crate::Arbiter).
pub fn open(settings: &Settings) -> Result<Box<dyn Judge>, JudgeError> {
    let variable = |name: &str| {
        env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    };
    let limit = settings.time_limit();
    match &settings.spec {
        Spec::None => Err(JudgeError::Setup("the judge is `none`; choose one with --judge".into())),
        Spec::Local => crate::local::open(settings.require_gpu, settings.eager),
        Spec::Onnx(source) => Ok(Box::new(Causal::open(source, settings.require_gpu)?)),
        Spec::Cloud => Ok(Box::new(Cloud::open(variable, limit)?)),
        Spec::Url(address) => Ok(Box::new(OpenAi::open(address, variable, limit).warmed()?)),
    }
}
