//! `edward audit`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use edward_console::terminal;
use edward_core::text;
use edward_host::{secrets, workspace};
use edward_ledger::Home;
use edward_ledger::receipts::Integrity;
use edward_report::audit::{Audit, github, html, plain};

const ALTERED: u8 = 1;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("form").args(["json", "markdown", "annotations"])))]
#[command(after_help = "\
The receipts are verified first; the exit code is 1 if they were altered.

Examples:
  edward audit                                       this workspace's latest run
  edward audit nightly --html report.html            one page that works offline
  edward audit --markdown >> \"$GITHUB_STEP_SUMMARY\"  a CI job's summary
  edward audit --near-misses                         trends over all runs and checks")]
pub struct Args {
    /// A run's id, a prefix of it or its name [default: this workspace's latest]
    run: Option<String>,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
    /// Write one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print a short summary in Markdown
    #[arg(long)]
    markdown: bool,
    /// Print each decision as a GitHub Actions annotation
    #[arg(long)]
    annotations: bool,
    /// Show trends over all runs and checks, and write redline-report.md
    #[arg(long, conflicts_with_all = ["run", "html", "markdown", "annotations"])]
    near_misses: bool,
    /// The folder of near misses, as given to `edward check --store`
    #[arg(long, value_name = "DIR", requires = "near_misses")]
    store: Option<PathBuf>,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    if args.near_misses {
        return edward_report::near_miss::report(args.store.as_deref(), args.json);
    }
    let home = Home::locate()?;
    let run = home.find_run(args.run.as_deref(), &workspace::current()?)?;
    secrets::learn_workspace(&run.info.workspace);
    let audit = Audit::of(&run, &home.public_keys())?;
    if let Some(path) = &args.html {
        write_page(path, &audit).with_context(|| {
            format!(
                "cannot write {}; name a file in a folder that you can write to",
                text::path(path)
            )
        })?;
        terminal::say(&format!("wrote {}; receipts {}", text::path(path), audit.verification));
    }
    let mut out = BufWriter::new(anstream::stdout().lock());
    match args {
        Args { json: true, .. } => plain::json(&mut out, &audit)?,
        Args { markdown: true, .. } => github::markdown(&mut out, &audit)?,
        Args { annotations: true, .. } => github::annotations(&mut out, &audit)?,
        Args { html: None, .. } => plain::text(&mut out, &audit)?,
        _ => {}
    }
    out.flush()?;
    let is_altered = matches!(audit.verification.verdict, Integrity::Altered { .. });
    Ok(if is_altered { ALTERED.into() } else { ExitCode::SUCCESS })
}

fn write_page(path: &Path, audit: &Audit) -> anyhow::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    html::write(&mut file, audit)?;
    Ok(file.flush()?)
}
