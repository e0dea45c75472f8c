//! The flags of the Python edward-guard's `wrap` that are spelt otherwise here.

use std::time::Duration;

use crate::control::amount;

#[derive(clap::Args)]
#[group(skip)]
pub struct PythonFlags {
    #[arg(long, hide = true, conflicts_with = "judge")]
    pub no_scorer: bool,
    #[arg(long, hide = true, conflicts_with = "max_time", value_parser = amount::duration)]
    max_seconds: Option<Duration>,
}

impl PythonFlags {
    /// There, zero is no limit.
    pub fn max_time(&self) -> Option<Duration> {
        self.max_seconds.filter(|time| !time.is_zero())
    }
}
