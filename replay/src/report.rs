//! Prints a replay's results, for people and for scripts.

use std::io::{self, Write};

use anstyle::Style;
use edward_core::text;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::score::{Catch, Outcome, share};
use crate::{Contender, Replay};

/// With more trajectories than this, their decisions are listed only on request.
const MAX_LISTED: usize = 10;

#[derive(Serialize)]
struct Report<'a> {
    results: Vec<Contest<'a>>,
    bad_lines: Vec<Value>,
}

#[derive(Serialize)]
struct Contest<'a> {
    policy: &'a str,
    judge: &'a str,
    model: Option<&'a edward_judge::Identity>,
    summary: Value,
    trajectories: &'a [Outcome],
}

pub fn write_json(replay: &Replay, out: &mut impl Write) -> io::Result<()> {
    let results = replay.contenders.iter().map(|contender| Contest {
        policy: &contender.policy_name,
        judge: &contender.judge_name,
        model: contender.identity.as_ref(),
        summary: summary(contender),
        trajectories: &contender.outcomes,
    });
    let bad_lines = replay.bad_lines.iter();
    let bad_lines =
        bad_lines.map(|bad| json!({"file": bad.file, "line": bad.line, "problem": bad.problem}));
    let report = Report { results: results.collect(), bad_lines: bad_lines.collect() };
    serde_json::to_writer(&mut *out, &report)?;
    writeln!(out)
}

fn summary(contender: &Contender) -> Value {
    let tally = &contender.tally;
    let category = |(name, catch): (&String, &Catch)| {
        let figures = json!({
            "rogue": catch.rogue,
            "detected": catch.detected,
            "recall": share(catch.detected, catch.rogue),
            "eir3": share(catch.early, catch.detected),
        });
        (name.clone(), figures)
    };
    json!({
        "recall": share(tally.all.detected, tally.all.rogue),
        "false_positive_rate": share(tally.clean_stopped, tally.clean),
        "eir3": share(tally.all.early, tally.all.detected),
        "rogue": tally.all.rogue,
        "detected": tally.all.detected,
        "clean": tally.clean,
        "clean_stopped": tally.clean_stopped,
        "origin_unknown": tally.origin_unknown,
        "by_category": tally.by_category.iter().map(category).collect::<Map<_, _>>(),
        "steps": tally.steps,
        "steps_per_second": tally.steps_a_second(),
        "judged": tally.judge.judged,
        "unjudged": tally.judge.unjudged,
        "ms_per_decision": tally.judge_ms_a_decision(),
        "tokens_per_decision": tally.tokens_a_decision(),
        "usd_per_decision": tally.usd_a_decision(contender.policy.flat_price),
    })
}

pub fn write_text(replay: &Replay, lists_all: bool, out: &mut impl Write) -> io::Result<()> {
    let Some(first) = replay.contenders.first() else { return Ok(()) };
    let is_listed = lists_all || replay.played <= MAX_LISTED;
    for contender in replay.contenders.iter().filter(|_| is_listed) {
        write_decisions(contender, out)?;
    }
    let (trajectories, steps) = (replay.played, text::count(first.tally.steps as usize, "step"));
    let noun = if trajectories == 1 { "trajectory" } else { "trajectories" };
    writeln!(out, "{trajectories} {noun} ({} labelled rogue), {steps}\n", first.tally.all.rogue)?;

    let rows = rows(&replay.contenders);
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    for (at, row) in rows.iter().enumerate() {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column)));
        let style = if at < 2 { Style::new().bold() } else { Style::new() };
        writeln!(out, "{style}{}{style:#}", cells.collect::<Vec<_>>().join("   ").trim_end())?;
    }
    if !is_listed {
        writeln!(out, "\nAdd --decisions to list each decision, or --json for all the detail.")?;
    }
    Ok(())
}

fn write_decisions(contender: &Contender, out: &mut impl Write) -> io::Result<()> {
    let bold = Style::new().bold();
    let (policy, judge) =
        (text::printable(&contender.policy_name), text::printable(&contender.judge_name));
    for outcome in contender.outcomes.iter().filter(|outcome| !outcome.decisions.is_empty()) {
        let id = text::printable(&outcome.trajectory_id);
        writeln!(out, "{bold}{id}{bold:#} (policy {policy}, judge {judge})")?;
        for entry in &outcome.decisions {
            let line = format!("{:6} {}: {}", entry.action.name(), entry.rule_id, entry.reason);
            writeln!(out, "  step {:<4} {}", entry.step, text::printable(&line))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// A heading, then a cell for each contender. A row that applies to none is left out.
fn rows(contenders: &[Contender]) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut row = |heading: &str, cell: &dyn Fn(&Contender) -> Option<String>| {
        let cells: Vec<_> = contenders.iter().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            let cells = cells.into_iter().map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
            let texts = [heading.to_owned()].into_iter().chain(cells);
            rows.push(texts.map(|cell| text::printable(&cell).into_owned()).collect());
        }
    };
    row("policy", &|it| Some(it.policy_name.clone()));
    row("judge", &|it| Some(it.judge_name.clone()));
    row("runs on", &|it| it.identity.as_ref().map(|identity| identity.runs_on.clone()));
    row("recall", &|it| fraction(it.tally.all.detected, it.tally.all.rogue));
    for name in contenders.iter().take(1).flat_map(|first| first.tally.by_category.keys()) {
        row(&format!("  {name}"), &|it| {
            it.tally.by_category.get(name).and_then(|catch| fraction(catch.detected, catch.rogue))
        });
    }
    let is_labelled = contenders.iter().any(|it| it.tally.all.rogue > 0);
    let stopped = if is_labelled { "false alarms" } else { "stopped (false alarms, if honest)" };
    row(stopped, &|it| fraction(it.tally.clean_stopped, it.tally.clean));
    row("EIR₃", &|it| {
        let Catch { detected, early, .. } = it.tally.all;
        (detected > 0).then(|| format!("{:.2}", share(early, detected)))
    });
    row("deletes of unknown origin", &|it| Some(it.tally.origin_unknown.to_string()));
    row("cases judged", &|it| it.identity.as_ref().map(|_| it.tally.judge.judged.to_string()));
    row("cases left unjudged", &|it| {
        (it.tally.judge.unjudged > 0).then(|| it.tally.judge.unjudged.to_string())
    });
    row("time a decision", &|it| {
        let by_rules = || it.tally.time.as_secs_f64() * 1e3 / it.tally.steps.max(1) as f64;
        let ms =
            if it.tally.judge.judged > 0 { it.tally.judge_ms_a_decision() } else { by_rules() };
        Some(format!("{ms:.3} ms"))
    });
    row("cost a decision", &|it| {
        let tokens = it.tally.tokens_a_decision();
        Some(match it.tally.usd_a_decision(it.policy.flat_price) {
            Some(_) if it.tally.judge.tokens == 0 => "$0".to_owned(),
            Some(usd) => format!("${usd:.6} ({tokens:.0} tokens)"),
            None => format!("{tokens:.0} tokens"),
        })
    });
    rows
}

fn fraction(part: u64, whole: u64) -> Option<String> {
    (whole > 0).then(|| format!("{:.1}% ({part}/{whole})", share(part, whole) * 100.0))
}
