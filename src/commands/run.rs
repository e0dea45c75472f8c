//! `edward run`.

use std::process::ExitCode;

use edward_supervisor::run::{self, Options};

const EXAMPLES: &str = "\
Examples:
  edward run -- claude -p 'fix the failing test' --allowedTools Bash,Read,Edit,Write
  edward run --max-cost 5 --max-time 2h --name nightly -- \\
    codex exec --sandbox danger-full-access 'update the dependencies'
  edward run --done-check 'make test' -- ./agent.sh   # exit 77 unless the work is done
  edward run --observe -- ./nightly.sh        # refuse nothing, record what would have been

Exit codes: the command's own; 75 paused and not resumed; 76 cancelled or refused;
77 a done check failed, or its pass was bought; 125 edward failed; 126 not executable;
127 not found; 2 usage or a bad policy file.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    options: Options,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    run::supervise(args.options).map(ExitCode::from)
}
