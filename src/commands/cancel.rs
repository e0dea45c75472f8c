//! `edward cancel`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use edward_supervisor::control::{Order, client};

const END_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward cancel                                   End the run in this workspace
  edward cancel nightly && edward undo nightly    End a run, and put its files back

It returns when no process is left. The run itself exits with 76.")]
pub struct Args {
    /// A run id, a unique prefix of one, or a name [default: this workspace's live run]
    run: Option<String>,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let run = client::find(args.run.as_deref())?;
    let answer = client::give(&run, Order::Cancel)?;
    ensure!(
        client::wait_until_over(&run, END_TIMEOUT),
        "run {} was cancelled but has not ended yet; `edward ps` shows when it has",
        run.id
    );
    client::print(&run, &answer)?;
    Ok(ExitCode::SUCCESS)
}
