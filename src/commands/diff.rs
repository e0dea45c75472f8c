//! `edward diff`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use edward_console::terminal;
use edward_core::{StepId, text};
use edward_host::{secrets, workspace};
use edward_ledger::{Home, git};
use edward_report::diff::{Patch, Screen};

const MAX_NAMED: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "\
It covers what undo covers, whether git tracks it or not. Binary and secret files are named, not
shown, and secrets in other files are masked.

Examples:
  edward diff                   what this workspace's latest run changed
  edward diff nightly --stat    the files, with their numbers of lines
  edward diff --step 12         what step 12 changed
  edward diff > run.patch       for `git apply` or `patch -p1`")]
pub struct Args {
    /// A run's id, a prefix of it or its name [default: this workspace's latest]
    run: Option<String>,
    /// Show only what this step changed; `edward audit` numbers them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    step: Option<u64>,
    /// List the files, with the numbers of lines added and removed
    #[arg(long)]
    stat: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    let run = home.find_run(args.run.as_deref(), &workspace::current()?)?;
    let (workspace, step) = (&run.info.workspace, args.step.map(StepId));
    let diff = home.diff(&run, step)?;
    let references = git::moved(&run, step)?;
    let repositories = git::made(&run, step)?;
    secrets::learn_workspace(workspace);
    let patch = Patch::new(workspace, &diff.files, run.fingerprints().as_ref());

    let stdout = io::stdout().lock();
    let screen = Screen {
        is_terminal: stdout.is_terminal(),
        has_colour: AutoStream::choice(&stdout) != ColorChoice::Never,
    };
    let mut out = io::BufWriter::new(stdout);
    for repository in &repositories {
        writeln!(out, "Git repository {} was made", patch.name(repository))?;
    }
    for reference in &references {
        let mut line = format!("Git reference {reference}");
        if reference.repository != workspace.join(".git") {
            line += &format!(" in {}", patch.name(&reference.repository));
        }
        writeln!(out, "{}", text::printable(&line))?;
    }
    let altered = if args.stat {
        patch.write_stat(&mut out).map(|()| 0)
    } else {
        patch.write(&mut out, screen)
    }?;
    out.flush()?;

    if diff.files.is_empty() && references.is_empty() && repositories.is_empty() {
        let what = step.map_or(String::new(), |step| format!("step {step} of "));
        terminal::say(&format!("{what}run {} changed nothing that undo covers", run.id));
    }
    if altered > 0 && !screen.is_terminal {
        let files = text::count(altered, "file");
        terminal::warn(&format!(
            "text is masked or escaped in {files}, so it will not apply as is"
        ));
    }
    for path in diff.changed_since.iter().take(MAX_NAMED) {
        let name = patch.name(path);
        terminal::warn(&format!("something else has changed {name} too, and that is included"));
    }
    if let Some(more @ 1..) = diff.changed_since.len().checked_sub(MAX_NAMED) {
        terminal::warn(&format!("the same goes for {more} more"));
    }
    Ok(ExitCode::SUCCESS)
}
