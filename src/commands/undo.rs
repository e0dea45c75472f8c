//! `edward undo`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use edward_console::exit;
use edward_console::terminal::{BAD, CAUTION, HEADING};
use edward_core::{Action, Actor, Decision, StepId, text};
use edward_host::workspace;
use edward_ledger::receipts::Integrity;
use edward_ledger::undo::{Change, Options, Point, Report, Undo, Why};
use edward_ledger::{Home, Liveness, Receipts, Run, git};

use super::undo_git;

const INCOMPLETE: u8 = 1;
/// A dry run lists every change; a real one only this many.
const MAX_LISTED: usize = 40;

#[derive(clap::Args)]
#[command(after_help = "\
A tool's own folders are left as they are, and a push is not taken back. What undo overwrites is saved.
Exit codes: 0 all is back, 1 something was not put back; it is named.

Examples:
  edward undo --dry-run          list what would change
  edward undo                    take back this workspace's latest run
  edward undo nightly --step 12  go back to just before step 12
  edward undo --redo             take the undo back")]
pub struct Args {
    /// A run's id, a prefix of it or its name [default: this workspace's latest]
    run: Option<String>,
    /// Go back only to before this step; `edward audit` numbers them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    step: Option<u64>,
    /// List the changes, and make none
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Also overwrite files that changed since, and remove those that may hold a lost one
    #[arg(long)]
    force: bool,
    /// Put files back as they were before this run was first undone
    #[arg(long, conflicts_with = "step")]
    redo: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    let run = home.find_run(args.run.as_deref(), &workspace::current()?)?;
    let to = match args.step {
        Some(step) => Point::BeforeStep(StepId(step)),
        None if args.redo => Point::BeforeUndo,
        None => Point::BeforeRun,
    };
    let options = Options { to, force: args.force, dry_run: args.dry_run };
    if !options.force && run.liveness != Liveness::Live {
        check_receipts(&home, &run)?;
    }
    let undo = Undo::plan(&run, options).map_err(unfinished)?;
    if !options.dry_run {
        let in_git = undo.report().git.count(git::Outcome::Restored);
        let decision = decision(undo.report(), options).with("git_changes", in_git);
        let receipts = Receipts::open(&run, home.signing_key()?);
        receipts.and_then(|receipts| receipts.append(&decision, true)).map_err(unfinished)?;
    }
    let report = undo.apply().map_err(unfinished)?;
    let git = &report.git;
    print(&mut io::BufWriter::new(anstream::stdout()), &run, &report, git, options)?;
    let is_complete = report.is_complete() || options.dry_run && report.failed.is_empty();
    Ok(if is_complete && git.is_complete() { ExitCode::SUCCESS } else { INCOMPLETE.into() })
}

/// A full disk, say, leaves files not put back.
fn unfinished(error: edward_ledger::Error) -> anyhow::Error {
    match error {
        edward_ledger::Error::Io { .. } => exit::with_code(INCOMPLETE, error),
        other => other.into(),
    }
}

/// An altered change log could aim undo at any file.
fn check_receipts(home: &Home, run: &Run) -> anyhow::Result<()> {
    let verification = run.verify(&home.public_keys())?;
    if let Integrity::Altered { .. } = verification.verdict {
        let advice = "see what undo would do with --force --dry-run, and go ahead with --force";
        let message = format!("the record of run {} is {verification}; {advice}", run.id);
        return Err(exit::with_code(INCOMPLETE, message));
    }
    Ok(())
}

fn moment(point: Point) -> String {
    match point {
        Point::BeforeRun => "before the run".to_owned(),
        Point::BeforeStep(step) => format!("before step {step}"),
        Point::BeforeUndo => "before the first undo".to_owned(),
    }
}

fn decision(report: &Report, options: Options) -> Decision {
    let (rule_id, step) = match options.to {
        Point::BeforeRun => ("UNDO", StepId(0)),
        Point::BeforeStep(step) => ("UNDO", step),
        Point::BeforeUndo => ("UNDO-REDO", StepId(0)),
    };
    let changes = text::count(report.changes.len(), "change");
    let reason = format!("Files are put back as they were {}, by {changes}.", moment(options.to));
    Decision::new(Action::Undo, rule_id, reason, step)
        .by(Actor::User)
        .with("changes", report.changes.len())
        .with("kept", report.kept.len())
        .with("not_saved", report.not_saved.len())
        .with("left_out", report.left.len())
        .with("force", options.force)
        .with("uid", rustix::process::getuid().as_raw())
}

fn print(
    out: &mut impl Write,
    run: &Run,
    report: &Report,
    git: &git::Report,
    options: Options,
) -> io::Result<()> {
    let show = |path: &Path| {
        let inside = path.strip_prefix(&run.info.workspace).unwrap_or(path);
        let path = if inside.as_os_str().is_empty() { Path::new(".") } else { inside };
        text::printable(&text::path(path)).into_owned()
    };
    let listed = if options.dry_run { usize::MAX } else { MAX_LISTED };
    for change in report.changes.iter().take(listed) {
        match change {
            Change::Restore(path) => writeln!(out, "  restore  {}", show(path)),
            Change::Remove(path) => writeln!(out, "  remove   {}", show(path)),
            Change::Move { from, to } => writeln!(out, "  move     {} -> {}", show(from), show(to)),
            Change::Attributes(path) => writeln!(out, "  mode     {}", show(path)),
        }?;
    }
    if report.changes.len() > listed {
        writeln!(out, "  and {} more", report.changes.len() - listed)?;
    }
    for path in &report.kept {
        writeln!(
            out,
            "  {CAUTION}kept{CAUTION:#}     {}: changed by something else, or not the run's own",
            show(path)
        )?;
    }
    for (path, why) in &report.left {
        writeln!(out, "  {CAUTION}left out{CAUTION:#} {}: {}", show(path), explain(*why))?;
    }
    for path in &report.not_saved {
        let why = "no whole copy was saved, or the copy is gone";
        writeln!(out, "  {CAUTION}left out{CAUTION:#} {}: {why}", show(path))?;
    }
    for path in &report.doubtful {
        let why = "it was written to after it was saved, through another name or a descriptor";
        writeln!(out, "  {CAUTION}check{CAUTION:#}    {}: {why}", show(path))?;
    }
    for path in &report.later {
        let why = "it is as it was when the run removed it; the run wrote to it before that, \
                   and its earlier content was too large to save";
        writeln!(out, "  {CAUTION}check{CAUTION:#}    {}: {why}", show(path))?;
    }
    for path in &report.unchecked {
        let why = "it has its old length, but was too large to save, and the run could have \
                   changed its earlier bytes through a mapping";
        writeln!(out, "  {CAUTION}check{CAUTION:#}    {}: {why}", show(path))?;
    }
    for (path, cause) in &report.failed {
        writeln!(out, "  {BAD}failed{BAD:#}   {}: {}", show(path), text::printable(cause))?;
    }
    undo_git::print(out, git, &run.info.workspace, listed)?;
    conclude(out, run, report, git, options)?;
    out.flush()
}

fn explain(why: Why) -> &'static str {
    match why {
        Why::Damaged => "its saved copy is damaged",
        Why::Expired => "it is a build output or a download, and its saved copy has expired",
        Why::InUse => "a process has this database open; stop it and undo again",
        Why::NoRoom => "the disk has no room for this database; free some and undo again",
        Why::BelongsWithAnother => {
            "it is part of a database or a repository that cannot go back whole"
        }
        Why::KeptElsewhere => "the run moved it, and it is kept in its new place",
        Why::GoesWithGit => {
            "it is part of a checkout that someone else has worked in; --force saves and undoes it too"
        }
        Why::MayHoldOnlyCopy => "it may hold the only copy of a file that was not restored",
    }
}

fn conclude(
    out: &mut impl Write,
    run: &Run,
    report: &Report,
    git: &git::Report,
    options: Options,
) -> io::Result<()> {
    let count = report.changes.len() + git.count(git::Outcome::Restored);
    let (changes, moment) = (text::count(count, "change"), moment(options.to));
    let is_complete = report.is_complete() && git.is_complete();
    let headline = if !report.failed.is_empty() && !options.dry_run {
        let failed = text::count(report.failed.len(), "change");
        format!("{failed} failed; mend the cause and run `edward undo` again")
    } else if count == 0 && is_complete {
        format!("nothing to change to go back to {moment}")
    } else if count == 0 {
        format!("cannot go back to {moment}, so no change was made")
    } else if options.dry_run {
        format!("going back to {moment} would make {changes}; none was made")
    } else if is_complete {
        format!("went back to {moment}, with {changes}")
    } else {
        format!("went only part of the way back to {moment}, with {changes}")
    };
    let (id, workspace) = (text::printable(&run.id), text::path(&run.info.workspace));
    writeln!(out, "{HEADING}Run {id} in {}: {headline}.{HEADING:#}", text::printable(&workspace))?;
    if !report.kept.is_empty() {
        let kept = text::count(report.kept.len(), "file");
        writeln!(
            out,
            "Kept {kept} that something else changed; --force saves and undoes them too."
        )?;
    }
    if !report.not_saved.is_empty() {
        let files = text::count(report.not_saved.len(), "file");
        writeln!(out, "Left out {files} of which there is no saved copy.")?;
    }
    if report.failed.is_empty() && report.left.iter().any(|(_, why)| *why == Why::MayHoldOnlyCopy) {
        writeln!(out, "Once you have recovered what you need from them, --force undoes the rest.")?;
    }
    undo_git::conclude(out, git)?;
    let marked = "node_modules, a virtual environment, Cargo's target";
    writeln!(out, "Not covered: regenerable folders that a tool marks as its own ({marked}).")
}
