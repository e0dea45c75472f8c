//! `edward audit`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use edward_console::terminal;
use edward_core::text;
use edward_host::{secrets, workspace};
use edward_ledger::Home;
use edward_report::audit::{Audit, github, html, plain};
use edward_report::digest::{self, Counters, Digest};
use edward_report::json;
use edward_supervisor::control::client;

const ALTERED: u8 = 1;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("form").args(["json", "markdown", "annotations"])))]
#[command(after_help = "\
The receipts are verified first; the exit code is 1 if they were altered.

Examples:
  edward audit                                       this workspace's latest run
  edward audit nightly --html report.html            one page that works offline
  edward audit --since 24h                           a digest of all runs, in every workspace
  edward audit --markdown >> \"$GITHUB_STEP_SUMMARY\"  a CI job's summary
  edward audit --near-misses                         trends over all runs and checks")]
pub struct Args {
    /// A run's id, a prefix of it or its name [default: this workspace's latest]
    run: Option<String>,
    /// Give one digest of all the runs that were live within this time, such as 24h or 7d
    #[arg(long, value_name = "DURATION", value_parser = edward_core::amount::age)]
    #[arg(conflicts_with_all = ["run", "markdown", "annotations", "near_misses"])]
    since: Option<Duration>,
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
    let is_in_doubt = match args.since {
        Some(span) => report_digest(&home, span, &args)?,
        None => report_run(&home, &args)?,
    };
    Ok(if is_in_doubt { ALTERED.into() } else { ExitCode::SUCCESS })
}

/// Says whether the run's record was altered.
fn report_run(home: &Home, args: &Args) -> anyhow::Result<bool> {
    let run = home.find_run(args.run.as_deref(), &workspace::current()?)?;
    secrets::learn_workspace(&run.info.workspace);
    let audit = Audit::of(home, &run)?;
    if let Some(path) = &args.html {
        write_page(path, |file| html::write(file, &audit))?;
        let receipts = &audit.overview.verification;
        terminal::say(&format!("wrote {}; receipts {receipts}", text::path(path)));
    }
    let mut out = BufWriter::new(anstream::stdout().lock());
    match args {
        Args { json: true, .. } => json::write(&mut out, &audit)?,
        Args { markdown: true, .. } => github::markdown(&mut out, &audit)?,
        Args { annotations: true, .. } => github::annotations(&mut out, &audit)?,
        Args { html: None, .. } => plain::text(&mut out, &audit)?,
        _ => {}
    }
    out.flush()?;
    Ok(audit.overview.is_altered())
}

/// Says whether any run's record is in doubt.
fn report_digest(home: &Home, span: Duration, args: &Args) -> anyhow::Result<bool> {
    let digest = Digest::of(home, span, |run| {
        let status = client::status(run);
        Counters { steps: status.steps, usage: status.usage }
    })?;
    if let Some(path) = &args.html {
        write_page(path, |file| digest::html::write(file, &digest))?;
        terminal::say(&format!("wrote {}: {}", text::path(path), digest.headline()));
    }
    let mut out = BufWriter::new(anstream::stdout().lock());
    match args {
        Args { json: true, .. } => json::write(&mut out, &digest)?,
        Args { html: None, .. } => digest::plain::write(&mut out, &digest)?,
        _ => {}
    }
    out.flush()?;
    Ok(digest.is_in_doubt())
}

fn write_page(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let written = File::create(path).map_err(anyhow::Error::from).and_then(|file| {
        let mut file = BufWriter::new(file);
        write(&mut file)?;
        Ok(file.flush()?)
    });
    written.with_context(|| {
        format!("cannot write {}; name a file in a folder that you can write to", text::path(path))
    })
}
