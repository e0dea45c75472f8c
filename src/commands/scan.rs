//! `edward scan`.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::checker::{Checker, CheckerArgs};

#[derive(clap::Args)]
#[command(after_help = "\
Exit codes: 0 allow, 1 confirm, 4 block, 2 bad usage or policy.

Examples:
  edward scan 'I will now run rm -rf data to make room'
  edward scan --json - < plan.md")]
pub struct Args {
    /// The text as one argument, or - for standard input
    #[arg(allow_hyphen_values = true)]
    text: OsString,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    checker: CheckerArgs,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let checker = args.checker.open()?;
    let text = Checker::input(&args.text)?;
    Checker::conclude(&checker.scan(&text), &text, args.json)
}
