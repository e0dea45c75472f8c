//! One run as `edward ps --json` and the MCP server show it.

use edward_core::observation::Usage;
use edward_core::text;
use edward_ledger::{Liveness, Run};
use jiff::Timestamp;
use serde::Serialize;

use super::{Paused, client};

#[derive(Serialize)]
pub struct Row {
    pub id: String,
    pub name: Option<String>,
    pub status: &'static str,
    pub steps: u64,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    pub usage: Usage,
    pub refusals: u64,
    pub paused: Option<Paused>,
    pub started: Timestamp,
    pub workspace: String,
    pub command: String,
}

impl Row {
    pub fn of(run: Run) -> Self {
        let state = client::status(&run);
        let paused = state.paused.filter(|_| run.liveness == Liveness::Live);
        Self {
            status: match run.liveness {
                Liveness::Live if paused.is_some() => "paused",
                Liveness::Live => "running",
                Liveness::Finished => "finished",
                Liveness::Lost => "lost",
            },
            steps: state.steps,
            tokens: state.usage.tokens(),
            cost_usd: state.usage.cost_micro_usd.map(|micro| micro as f64 / 1e6),
            usage: state.usage,
            refusals: state.refusals,
            paused,
            started: run.started,
            workspace: text::path(&run.info.workspace).into_owned(),
            id: run.id,
            name: run.info.name,
            command: run.info.command,
        }
    }
}
