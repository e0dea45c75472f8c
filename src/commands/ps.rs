//! `edward ps`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use edward_core::text;
use edward_host::workspace;
use edward_ledger::receipts::Outcome;
use edward_ledger::{Home, Liveness, Run};
use edward_supervisor::control::{Paused, Row, amount};
use jiff::Timestamp;

const HEADINGS: [&str; 11] = [
    "RUN",
    "NAME",
    "STATUS",
    "EXIT",
    "REFUSED",
    "STEPS",
    "TOKENS",
    "COST",
    "AGE",
    "WORKSPACE",
    "COMMAND",
];
const COMMAND_BYTES: usize = 40;
const WORKSPACE_BYTES: usize = 48;
/// A lost run is news, so it is listed with the live ones for this long after its start.
const LOST_IS_NEWS_SECONDS: i64 = 24 * 60 * 60;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward ps                          Live runs, and those lost in the last day
  edward ps --all                    Those that are over too
  edward ps --failed --since 24h     What went wrong in the last day
  edward ps --refused --workspace .  The runs here that had a call refused
  edward ps --json | jq -r '.[] | select(.status == \"paused\") | .id'

A run that is over has finished (with 0), failed, been stopped by edward or cancelled by a person,
or is lost: its supervisor died before the closing receipt. A filter implies --all.")]
pub struct Args {
    /// Include runs that are over
    #[arg(short, long)]
    all: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Filters")]
struct Filter {
    /// Runs in this folder's workspace, or below it
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Runs with this name
    #[arg(long)]
    name: Option<String>,
    /// Runs with one of these in the STATUS column
    #[arg(long, value_delimiter = ',', value_parser = outcome_parser())]
    status: Vec<Outcome>,
    /// Runs that ended with one of these exit codes
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    exit_code: Vec<u8>,
    /// Runs that are over, and did not exit with 0
    #[arg(long)]
    failed: bool,
    /// Runs that had a call refused
    #[arg(long)]
    refused: bool,
    /// Runs that were live within this time, such as 24h or 7d
    #[arg(long, value_name = "DURATION", value_parser = edward_core::amount::age)]
    since: Option<Duration>,
}

fn outcome_parser() -> impl TypedValueParser<Value = Outcome> {
    PossibleValuesParser::new(Outcome::ALL.map(Outcome::name))
        .try_map(|name| Outcome::ALL.into_iter().find(|it| it.name() == name).ok_or("unknown"))
}

impl Filter {
    fn select(&self, mut runs: Vec<Run>) -> io::Result<Vec<Row>> {
        if let Some(folder) = &self.workspace {
            let folder = edward_host::real_path(&std::path::absolute(folder)?);
            let around = workspace::around(&folder);
            runs.retain(|it| it.info.workspace.starts_with(&folder) || it.info.workspace == around);
        }
        if let Some(time) = self.since {
            let since = Timestamp::now().checked_sub(time).unwrap_or(Timestamp::MIN);
            runs.retain(|run| run.was_live_since(since));
        }
        runs.retain(|run| self.name.is_none() || run.info.name == self.name);
        Ok(runs.into_iter().map(Row::of).filter(|row| self.admits(row)).collect())
    }

    fn admits(&self, row: &Row) -> bool {
        let is_well = matches!(row.outcome, Outcome::Running | Outcome::Paused | Outcome::Finished);
        let has_code = row.exit_code.is_some_and(|code| self.exit_code.contains(&code));
        (self.status.is_empty() || self.status.contains(&row.outcome))
            && (self.exit_code.is_empty() || has_code)
            && (!self.failed || !is_well)
            && (!self.refused || row.refusals > 0)
    }
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let is_filtered = args.filter != Filter::default();
    let all = args.all || is_filtered;
    let mut runs = Home::locate()?.runs()?;
    runs.retain(|run| match run.liveness {
        Liveness::Live => true,
        Liveness::Lost => all || age_seconds(run.started) < LOST_IS_NEWS_SECONDS,
        Liveness::Finished => all,
    });
    let rows = args.filter.select(runs)?;
    let mut out = BufWriter::new(anstream::stdout().lock());
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&rows)?)?;
    } else if !rows.is_empty() {
        print_table(&mut out, &rows)?;
    } else if is_filtered {
        writeln!(out, "No run matches. `edward ps --all` lists them all.")?;
    } else if all {
        writeln!(out, "No runs yet. Start one with `edward run -- COMMAND`.")?;
    } else {
        writeln!(out, "No live runs. `edward ps --all` lists those that are over.")?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn cells(row: &Row, home: Option<&Path>) -> [String; HEADINGS.len()] {
    let none = || "-".to_owned();
    let shown = |words: &str| text::clip(&text::printable(words), COMMAND_BYTES).into_owned();
    let age = match age_seconds(row.started) {
        seconds @ ..120 => format!("{}s", seconds.max(0)),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    [
        text::printable(&row.id).into_owned(),
        row.name.as_deref().map_or_else(none, shown),
        row.outcome.name().to_owned(),
        row.exit_code.map_or_else(none, |code| code.to_string()),
        row.refusals.to_string(),
        row.steps.to_string(),
        if row.tokens == 0 { none() } else { amount::short(row.tokens) },
        row.cost_usd.filter(|_| row.tokens > 0).map_or_else(none, |usd| format!("${usd:.2}")),
        age,
        short_path(&row.workspace, home),
        shown(&row.command),
    ]
}

/// A long path loses its start, since its end tells it from the others.
fn short_path(path: &str, home: Option<&Path>) -> String {
    let in_home = home.and_then(|home| Path::new(path).strip_prefix(home).ok());
    let path = in_home.map_or_else(|| path.to_owned(), |rest| format!("~/{}", rest.display()));
    let path = text::printable(&path);
    match path.len().saturating_sub(WORKSPACE_BYTES) {
        0 => path.into_owned(),
        cut => format!("…{}", &path[path.ceil_char_boundary(cut)..]),
    }
}

fn style(row: &Row) -> Style {
    match row.outcome {
        Outcome::Paused => AnsiColor::Yellow.on_default(),
        Outcome::Failed | Outcome::Stopped | Outcome::Lost | Outcome::Damaged => {
            AnsiColor::Red.on_default()
        }
        _ => Style::new(),
    }
}

fn age_seconds(started: Timestamp) -> i64 {
    Timestamp::now().as_second() - started.as_second()
}

fn print_table(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    let mut lines = vec![(Style::new().bold(), HEADINGS.map(str::to_owned))];
    lines.extend(rows.iter().map(|row| (style(row), cells(row, home.as_deref()))));
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(|column| {
        lines.iter().map(|(_, cells)| cells[column].chars().count()).max().unwrap_or(0)
    });
    for (style, cells) in &lines {
        let padded = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{style}{}{style:#}", padded.collect::<String>().trim_end())?;
    }
    for Row { id, paused, .. } in rows {
        if let Some(Paused { rule_id, reason }) = paused {
            let why = format!("{id} is paused [{rule_id}]: {reason}");
            writeln!(out, "\n{}", text::printable(&why))?;
            writeln!(out, "Next: `edward resume {id}` or `edward cancel {id}`")?;
        }
    }
    Ok(())
}
