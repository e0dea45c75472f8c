//! `edward ps`.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use edward_core::text;
use edward_ledger::{Home, Liveness, Run};
use edward_supervisor::control::{Paused, Row, amount};
use jiff::Timestamp;

const HEADINGS: [&str; 8] = ["RUN", "NAME", "STATUS", "STEPS", "TOKENS", "COST", "AGE", "COMMAND"];
const COMMAND_BYTES: usize = 40;
/// A lost run is news, so it is listed with the live ones for this long after its start.
const LOST_IS_NEWS_SECONDS: i64 = 24 * 60 * 60;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward ps          Live runs, and those lost in the last day
  edward ps --all    Finished runs too
  edward ps --json | jq -r '.[] | select(.status == \"paused\") | .id'

A run is running, paused, finished, or lost: its supervisor died before the closing receipt.")]
pub struct Args {
    /// Include runs that are over
    #[arg(short, long)]
    all: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let is_listed = |run: &Run| match run.liveness {
        Liveness::Live => true,
        Liveness::Lost => args.all || age_seconds(run.started) < LOST_IS_NEWS_SECONDS,
        Liveness::Finished => args.all,
    };
    let runs = Home::locate()?.runs()?;
    let rows: Vec<Row> = runs.into_iter().filter(is_listed).map(Row::of).collect();
    let mut out = anstream::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&rows)?)?;
    } else if !rows.is_empty() {
        print_table(&mut out, &rows)?;
    } else if args.all {
        writeln!(out, "No runs yet. Start one with `edward run -- COMMAND`.")?;
    } else {
        writeln!(out, "No live runs. `edward ps --all` lists those that are over.")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn cells(row: &Row) -> [String; 8] {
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
        row.status.to_owned(),
        row.steps.to_string(),
        if row.tokens == 0 { none() } else { amount::short(row.tokens) },
        row.cost_usd.filter(|_| row.tokens > 0).map_or_else(none, |usd| format!("${usd:.2}")),
        age,
        shown(&row.command),
    ]
}

fn style(row: &Row) -> Style {
    match row.status {
        "paused" => AnsiColor::Yellow.on_default(),
        "lost" => AnsiColor::Red.on_default(),
        _ => Style::new(),
    }
}

fn age_seconds(started: Timestamp) -> i64 {
    Timestamp::now().as_second() - started.as_second()
}

fn print_table(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let mut lines = vec![(Style::new().bold(), HEADINGS.map(str::to_owned))];
    lines.extend(rows.iter().map(|row| (style(row), cells(row))));
    let widths: [usize; 8] = std::array::from_fn(|column| {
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
