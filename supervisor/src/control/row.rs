//! One run as `edward ps --json` and the MCP server show it.

use edward_core::observation::Usage;
use edward_core::text;
use edward_ledger::receipts::{Ending, Outcome};
use edward_ledger::{Liveness, Run};
use jiff::Timestamp;
use serde::Serialize;

use super::{Paused, Status, client};

#[derive(Serialize)]
pub struct Row {
    pub id: String,
    pub name: Option<String>,
    pub status: &'static str,
    /// Tells apart the ways in which a run can be `finished`.
    pub outcome: Outcome,
    pub exit_code: Option<u8>,
    pub steps: u64,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    pub usage: Usage,
    pub refusals: u64,
    pub paused: Option<Paused>,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub workspace: String,
    pub command: String,
}

impl Row {
    pub fn of(run: Run) -> Self {
        let state = client::status(&run);
        let ending = (run.liveness != Liveness::Live).then(|| run.ending()).flatten();
        let (steps, tokens, refusals) = match &ending {
            // Nothing was saved beside the receipts.
            Some(ending) if state == Status::default() => {
                (ending.steps(), ending.tokens(), ending.blocks())
            }
            _ => (state.steps, state.usage.tokens(), state.refusals),
        };
        let paused = state.paused.filter(|_| run.liveness == Liveness::Live);
        Self {
            status: match run.liveness {
                Liveness::Live if paused.is_some() => "paused",
                Liveness::Live => "running",
                Liveness::Finished => "finished",
                Liveness::Lost => "lost",
            },
            outcome: Outcome::of(run.liveness, paused.is_some(), ending.as_ref()),
            exit_code: ending.as_ref().and_then(Ending::exit_code),
            steps,
            tokens,
            cost_usd: state.usage.cost_micro_usd.map(|micro| micro as f64 / 1e6),
            usage: state.usage,
            refusals,
            paused,
            started: run.started,
            ended: ending.as_ref().and_then(Ending::at),
            workspace: text::path(&run.info.workspace).into_owned(),
            id: run.id,
            name: run.info.name,
            command: run.info.command,
        }
    }
}
