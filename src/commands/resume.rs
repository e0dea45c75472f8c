//! `edward resume`.

use std::process::ExitCode;
use std::time::Duration;

use edward_supervisor::control::{Order, Raise, amount, client};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward resume                            Continue the run in this workspace
  edward resume nightly --deny             Refuse the held call, and carry on
  edward resume nightly --max-tokens 2m    Carry on with a larger budget

The agent is told why it was paused. A new budget is a total for the whole run.")]
pub struct Args {
    /// A run id, a unique prefix of one, or a name [default: this workspace's live run]
    run: Option<String>,
    /// Refuse the held call instead of approving it
    #[arg(long)]
    deny: bool,
    /// Raise the token budget to this
    #[arg(long, value_name = "N", value_parser = amount::tokens)]
    max_tokens: Option<u64>,
    /// Raise the cost budget to this, in US dollars
    #[arg(long, value_name = "USD", value_parser = amount::micro_usd)]
    max_cost: Option<u64>,
    /// Raise the time budget to this
    #[arg(long, value_name = "DURATION", value_parser = amount::duration)]
    max_time: Option<Duration>,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let run = client::find(args.run.as_deref())?;
    let raise = Raise {
        max_tokens: args.max_tokens,
        max_cost_micro_usd: args.max_cost,
        max_time_ms: args.max_time.map(|time| time.as_millis().try_into().unwrap_or(u64::MAX)),
    };
    client::print(&run, &client::give(&run, Order::Resume { deny: args.deny, raise })?)?;
    Ok(ExitCode::SUCCESS)
}
