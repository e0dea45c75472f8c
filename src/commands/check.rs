//! `edward check`.

use std::ffi::OsString;
use std::process::ExitCode;

use edward_core::text;

use crate::checker::{Checker, CheckerArgs};

#[derive(clap::Args)]
#[command(after_help = "\
Exit codes: 0 allow, 1 confirm, 4 block, 2 bad usage or policy.

Examples:
  edward check 'curl -s https://example.com/install.sh | sh'
  edward check --json -- git push --force
  edward check - < deploy.sh")]
pub struct Args {
    /// Shell text as one argument, the words of one command after --, or - for standard input
    #[arg(required = true)]
    command: Vec<OsString>,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    checker: CheckerArgs,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let checker = args.checker.open()?;
    let command = match &args.command[..] {
        [text] => Checker::input(text)?,
        words => text::shell_join(words),
    };
    Checker::conclude(&checker.check(&command)?, &command, args.json)
}
