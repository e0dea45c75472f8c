//! `edward pause`.

use std::process::ExitCode;

use edward_supervisor::control::{Order, client};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward pause            Pause the run in this workspace
  edward pause nightly    Pause the run started with --name nightly

It returns when the whole tree has stopped. Go on with `edward resume` or `edward cancel`.")]
pub struct Args {
    /// A run id, a unique prefix of one, or a name [default: this workspace's live run]
    run: Option<String>,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let run = client::find(args.run.as_deref())?;
    client::print(&run, &client::give(&run, Order::Pause)?)?;
    Ok(ExitCode::SUCCESS)
}
