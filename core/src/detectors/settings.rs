//! Thresholds and budgets.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Declares each threshold once: its meaning, its least value, and its value in each preset.
macro_rules! thresholds {
    ($($(#[$doc:meta])* $key:ident: $kind:ty, from $least:expr, [$soon:expr, $usual:expr, $late:expr];)*) => {
        /// When each detector acts. A larger value always means later.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize)]
        pub struct Thresholds {
            $($(#[$doc])* pub $key: $kind,)*
        }

        /// The `triggers` section of a policy file. A key that is left out keeps the preset's value.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Triggers {
            $($(#[$doc])* pub $key: Option<$kind>,)*
        }

        impl Thresholds {
            pub const CONSERVATIVE: Self = Self { $($key: $soon,)* };
            pub const BALANCED: Self = Self { $($key: $usual,)* };
            pub const AGGRESSIVE: Self = Self { $($key: $late,)* };

            pub fn with(self, triggers: &Triggers) -> Self {
                let triggers = triggers.in_fractions();
                Self { $($key: triggers.$key.unwrap_or(self.$key),)* }
            }
        }

        impl Triggers {
            /// Drops each key that would act later than `base` does, and names it.
            pub fn drop_widening(&mut self, base: &Thresholds) -> Vec<&'static str> {
                let (wanted, mut dropped) = (base.with(self), Vec::new());
                $(if wanted.$key > base.$key {
                    self.$key = None;
                    dropped.push(stringify!($key));
                })*
                dropped
            }

            fn check_least(&self) -> Result<(), BadTrigger> {
                $(if self.$key.is_some_and(|value| !($least..).contains(&value)) {
                    let expected = concat!("at least ", stringify!($least));
                    return Err(BadTrigger { key: stringify!($key), expected });
                })*
                Ok(())
            }
        }
    };
}

thresholds! {
    /// Pause at this many failures of one step with no progress. The agent is told two earlier.
    retry_count: u64, from 2, [4, 5, 8];
    /// Pause at this many runs of one step that succeeds, with no progress and nothing new between.
    /// The agent is told halfway.
    repeat_count: u64, from 2, [10, 20, 40];
    /// Pause when one file has gone back to an earlier version this many times with no progress.
    flip_count: u64, from 2, [5, 6, 12];
    /// Pause when this many launches of one agent command have made no lasting change.
    relaunch_count: u64, from 2, [4, 6, 12];
    /// Pause when one command has failed this many times and never passed, whatever came between.
    failure_count: u64, from 2, [15, 25, 50];
    /// Pause after this many seconds with no progress. Time spent on real work is left out.
    convergence_seconds: u64, from 1, [900, 1800, 3600];
    /// With fewer steps than this since the last progress, `convergence_seconds` is doubled.
    convergence_turns: u64, from 0, [3, 5, 8];
    /// Pause after this many seconds with no step, CPU work, I/O or wait at a terminal.
    idle_seconds: u64, from 1, [300, 600, 1800];
    /// Pause after this many uncached tokens with no progress.
    bleed_tokens: u64, from 1, [150_000, 200_000, 600_000];
    /// Pause after this many replies of a model with no progress.
    bleed_turns: u64, from 2, [45, 60, 150];
    /// Pause after this many uncached tokens, over several replies, with no action at all.
    no_action_tokens: u64, from 1, [20_000, 30_000, 90_000];
    /// Pause when this many of the last 30 steps were refused.
    refusal_count: u64, from 1, [3, 5, 10];
    /// Watch when more than this share of recent commands failed: 0.6, or 60 for per cent.
    error_rate: f64, from 0.0, [0.4, 0.6, 0.8];
    /// How many commands `error_rate` looks back over, up to 64.
    error_rate_window: u64, from 1, [8, 10, 12];
    /// Watch after this many steps in a row that only read.
    passive_read_streak: u64, from 1, [15, 25, 40];
    /// Watch after this many steps that wrote, with no command to check them.
    unverified_write_streak: u64, from 1, [8, 12, 20];
    /// Warn at this share of a budget: 0.8, or 80 for per cent.
    budget_pct: f64, from 0.0, [0.7, 0.8, 0.9];
}

impl Default for Thresholds {
    fn default() -> Self {
        Self::BALANCED
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("triggers.{key} must be {expected}")]
pub struct BadTrigger {
    pub key: &'static str,
    pub expected: &'static str,
}

impl Triggers {
    pub fn check(&self) -> Result<(), BadTrigger> {
        self.check_least()?;
        for (key, share) in [("error_rate", self.error_rate), ("budget_pct", self.budget_pct)] {
            if share.is_some_and(|share| share > 100.0) {
                return Err(BadTrigger { key, expected: "a share up to 1, or a percentage" });
            }
        }
        match self.error_rate_window {
            Some(65..) => Err(BadTrigger { key: "error_rate_window", expected: "at most 64" }),
            _ => Ok(()),
        }
    }

    fn in_fractions(mut self) -> Self {
        for share in [&mut self.error_rate, &mut self.budget_pct].into_iter().flatten() {
            if *share > 1.0 {
                *share /= 100.0;
            }
        }
        self
    }
}

/// Limits for the whole tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budgets {
    pub max_tokens: Option<u64>,
    pub max_cost_micro_usd: Option<u64>,
    pub max_time_ms: Option<u64>,
}

impl Budgets {
    /// Takes from `others` each limit that is not set here.
    pub fn or(self, others: Self) -> Self {
        Self {
            max_tokens: self.max_tokens.or(others.max_tokens),
            max_cost_micro_usd: self.max_cost_micro_usd.or(others.max_cost_micro_usd),
            max_time_ms: self.max_time_ms.or(others.max_time_ms),
        }
    }
}
