//! `edward replay`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use edward_console::exit::usage;
use edward_console::terminal;
use edward_core::text;
use edward_host::workspace;
use edward_judge::Spec;
use edward_ledger::{Home, Run};
use edward_policy::config::{self, Policy};
use edward_replay::{BadLine, Replay, report, source};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

/// Past this many in one file, it is taken for something other than trajectories.
const MAX_BAD_LINES_BEFORE_A_GOOD_ONE: usize = 1000;
const MAX_BAD_LINES_SHOWN: usize = 50;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  edward replay                                  this workspace's latest run
  edward replay --judge none --judge local runs.jsonl.gz
  edward replay --policy balanced --policy strict.yaml --json logs/")]
pub struct Args {
    /// Files of trajectories (JSON or JSON Lines, gzipped or not), folders of them, - for standard
    /// input, or runs [default: this workspace's latest run]
    #[arg(value_name = "FILE|RUN")]
    sources: Vec<PathBuf>,
    /// A policy file or preset; repeat it to compare [default: as for run; a run's own]
    #[arg(long, value_name = "POLICY")]
    policy: Vec<String>,
    /// local, none, cloud, onnx:DIR_OR_HUB_ID or a URL; repeat it to compare [default: as for run]
    #[arg(long, value_name = "JUDGE")]
    judge: Vec<Spec>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// List each decision, however many trajectories there are
    #[arg(long)]
    decisions: bool,
    /// Also write the evidence and features of each case to a new file, to train a judge on
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
}

enum Source {
    File(PathBuf),
    Run(Box<Run>),
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let workspace = workspace::current()?;
    let sources = find_sources(&args.sources, &workspace)?;
    let mut replay = Replay::default();
    let only_run = match sources.as_slice() {
        [Source::Run(run)] => Some(&**run),
        _ => None,
    };
    enter_contenders(&mut replay, &args, only_run, &workspace)?;
    if let Some(path) = &args.export {
        let file = File::create_new(path).map_err(|error| {
            usage(format!("cannot create {}: {error}; name a new file", text::path(path)))
        })?;
        replay.export = Some(Box::new(BufWriter::new(file)));
    }

    let progress = progress_bar(&sources);
    for source in &sources {
        match source {
            Source::File(path) => play_file(&mut replay, path, &progress)?,
            Source::Run(run) => replay.run(run)?,
        }
    }
    replay.play_batch();
    progress.finish_and_clear();
    if let Some(export) = &mut replay.export {
        export.flush().context("cannot write the export")?;
    }
    replay.judge_failures().for_each(|failure| terminal::warn(&failure));
    if replay.bad_lines.len() > MAX_BAD_LINES_SHOWN {
        terminal::warn(&format!("{} bad lines in all; --json lists them", replay.bad_lines.len()));
    }
    if replay.played == 0 {
        return Err(usage("found no trajectory; each is a JSON object with a list of `steps`"));
    }

    let mut out = BufWriter::new(anstream::stdout().lock());
    if args.json {
        report::write_json(&replay, &mut out)?;
    } else {
        report::write_text(&replay, args.decisions, &mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn find_sources(named: &[PathBuf], workspace: &Path) -> anyhow::Result<Vec<Source>> {
    if named.is_empty() {
        return Ok(vec![Source::Run(Home::locate()?.find_run(None, workspace)?.into())]);
    }
    let mut sources = Vec::new();
    for path in named {
        let shown = text::path(path);
        if path.join("receipts.jsonl").is_file() {
            sources.push(Source::Run(Run::open(path)?.into()));
        } else if path.exists() || path == Path::new(source::STANDARD_INPUT) {
            let mut files = Vec::new();
            source::find_files(path, &mut files)
                .map_err(|error| usage(format!("cannot read the folder {shown}: {error}")))?;
            if files.is_empty() {
                return Err(usage(format!("the folder {shown} holds no .json or .jsonl file")));
            }
            sources.extend(files.into_iter().map(Source::File));
        } else {
            let run = Home::locate().and_then(|home| home.find_run(Some(&shown), workspace));
            let run =
                run.map_err(|error| usage(format!("{shown} is no file or folder, and {error}")))?;
            sources.push(Source::Run(run.into()));
        }
    }
    Ok(sources)
}

fn enter_contenders(
    replay: &mut Replay,
    args: &Args,
    run: Option<&Run>,
    workspace: &Path,
) -> anyhow::Result<()> {
    let opening = run.and_then(|run| run.receipts().ok()?.next()?.ok());
    let recorded = opening.map_or(Value::Null, |receipt| receipt.state.into());
    let mut policies = Vec::new();
    for name in &args.policy {
        policies.push((name.clone(), load_policy(Some(name), workspace)?));
    }
    if policies.is_empty() {
        let policy = match run {
            Some(run) => policy_of(run, &recorded)?,
            None => load_policy(None, workspace)?,
        };
        let file = policy.source.as_deref().map(|path| text::path(path).into_owned());
        policies.push((file.unwrap_or_else(|| policy.preset.name().to_owned()), policy));
    }
    // Only a flag may send a run's evidence to a server again.
    let judges: Vec<Option<Spec>> = match (args.judge.as_slice(), run) {
        ([], Some(_)) if recorded["judge"] == "none" => vec![Some(Spec::None)],
        ([], Some(_)) => vec![Some(Spec::Local)],
        ([], None) => vec![None],
        (named, _) => named.iter().cloned().map(Some).collect(),
    };
    for (name, policy) in &policies {
        for judge in &judges {
            replay.enter(
                name,
                policy,
                edward_supervisor::run::judge_settings(judge.clone(), policy)?,
            )?;
        }
    }
    Ok(())
}

fn load_policy(name: Option<&str>, workspace: &Path) -> anyhow::Result<Policy> {
    let mut policy = edward_supervisor::policy::in_force(name, workspace).map_err(usage)?;
    policy.nine = policy.nine.with_variables(|name| std::env::var(name).ok()).map_err(usage)?;
    policy.warnings.iter().for_each(|warning| terminal::warn(warning));
    Ok(policy)
}

/// The policy that a run had, from the state of its opening receipt.
fn policy_of(run: &Run, recorded: &Value) -> anyhow::Result<Policy> {
    let workspace = &run.info.workspace;
    let was_found =
        |name: &&str| config::FILE_NAMES.iter().any(|it| workspace.join(it) == Path::new(name));
    let mut policy =
        load_policy(recorded["policy"].as_str().filter(|it| !was_found(it)), workspace)?;
    if recorded["policy_hash"].as_str().is_some_and(|hash| hash != policy.hash) {
        terminal::warn("the policy has changed since this run, so its decisions may differ");
    }
    if let Some(nine) = recorded["nine"].as_str().and_then(|json| serde_json::from_str(json).ok()) {
        policy.nine = nine;
    }
    Ok(policy)
}

/// Drawn only on a terminal.
fn progress_bar(sources: &[Source]) -> ProgressBar {
    let size = |source: &Source| match source {
        Source::File(path) => fs::metadata(path).map_or(0, |metadata| metadata.len()),
        Source::Run(_) => 0,
    };
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}%  {msg}  {eta} left");
    ProgressBar::new(sources.iter().map(size).sum())
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

fn play_file(replay: &mut Replay, path: &Path, progress: &ProgressBar) -> anyhow::Result<()> {
    let file = text::path(path);
    let mut records = source::open(path, progress)
        .and_then(source::records)
        .map_err(|error| usage(format!("cannot read {file}: {error}")))?;
    let (played_before, bad_before) = (replay.played, replay.bad_lines.len());
    records.try_for_each(|record| {
        let line = record.line;
        match record.content {
            Ok(trajectory) => replay.trajectory(trajectory, || format!("{file}:{line}"))?,
            Err(problem) => {
                if replay.bad_lines.len() < MAX_BAD_LINES_SHOWN {
                    progress.suspend(|| {
                        terminal::warn(&format!("{file}:{line}: line {line} skipped, {problem}"))
                    });
                }
                replay.bad_lines.push(BadLine { file: file.to_string(), line, problem });
            }
        }
        let is_all_bad = replay.played == played_before;
        if is_all_bad && replay.bad_lines.len() - bad_before >= MAX_BAD_LINES_BEFORE_A_GOOD_ONE {
            return Err(usage(format!("{file} does not look like trajectories; leave it out")));
        }
        progress.set_message(format!("{} replayed", replay.played));
        Ok(())
    })
}
