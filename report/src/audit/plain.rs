//! The audit for a terminal.

use std::io::{self, Write};

use anstyle::Style;
use edward_console::terminal::{BAD, CAUTION, GOOD, HEADING};
use edward_core::text::{clip, printable};
use edward_core::{Action, StepId};
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{Audit, Decided, Step, clock, duration, opening, style_of, thousands};
use crate::hosts::Host;

const MAX_COMMAND_BYTES: usize = 200;
const MAX_VALUE_BYTES: usize = 400;
const MAX_FILES: usize = 8;
const MAX_HOSTS: usize = 200;
/// Lines up with a step's command.
const INDENT: &str = "                                             ";

pub fn text(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    let name = audit.run.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    writeln!(out, "{HEADING}Run {}{HEADING:#}", printable(&format!("{}{name}", audit.run.id)))?;
    opening::write(out, audit)?;
    writeln!(out, "\n{HEADING}Details{HEADING:#}")?;
    for (name, value) in audit.facts() {
        let style =
            if name == "Receipts" { style_of(&audit.overview.verification) } else { Style::new() };
        writeln!(
            out,
            "  {name:<10} {style}{}{style:#}",
            printable(&clip(&value, MAX_VALUE_BYTES))
        )?;
    }
    for reason in &audit.nine.reasons {
        writeln!(out, "  {:<10} {}", "", printable(reason))?;
    }
    if audit.nine.state_count > 1 {
        let counts = (0..).zip(audit.nine.distances).filter(|(_, count)| *count > 0);
        let counts: Vec<_> =
            counts.map(|(distance, count)| format!("{count} at {distance}")).collect();
        writeln!(out, "  {:<10} {}", "Distances", counts.join(", "))?;
    }

    write_hosts(out, &audit.hosts)?;

    let mut by_step: FxHashMap<StepId, Vec<&Decided>> = FxHashMap::default();
    for decided in audit.interventions().filter(|it| it.receipt.action != Action::Undo) {
        by_step.entry(decided.receipt.step).or_default().push(decided);
    }
    if !audit.steps.is_empty() {
        writeln!(
            out,
            "\n{HEADING}  step       at        took  exit  state      command{HEADING:#}"
        )?;
    }
    for step in &audit.steps {
        write_step(out, step)?;
        for decided in by_step.get(&step.step).into_iter().flatten() {
            writeln!(out, "{INDENT}  {}", heading(decided))?;
        }
    }
    for decided in audit.interventions() {
        write_decision(out, decided)?;
    }
    Ok(())
}

fn write_hosts(out: &mut impl Write, hosts: &[Host]) -> io::Result<()> {
    if !hosts.is_empty() {
        writeln!(out, "\n{HEADING}Connections{HEADING:#}")?;
    }
    for host in hosts.iter().take(MAX_HOSTS) {
        let (label, style) = (host.label(), if host.refused { BAD } else { Style::new() });
        writeln!(
            out,
            "  {style}{label:<10}{style:#} {}  ({})",
            printable(&host.host),
            host.detail()
        )?;
    }
    if hosts.len() > MAX_HOSTS {
        writeln!(out, "  and {} more, which --json lists", hosts.len() - MAX_HOSTS)?;
    }
    Ok(())
}

fn write_step(out: &mut impl Write, step: &Step) -> io::Result<()> {
    let took = step.ended_ms.map(|ended| duration(ended.saturating_sub(step.started_ms)));
    let exit = step.exit_code.map_or("-".to_owned(), |code| code.to_string());
    let style = if step.failed() { BAD } else { Style::new() };
    let tokens = match step.tokens {
        0 => String::new(),
        tokens => format!("  [{} tokens]", thousands(tokens)),
    };
    writeln!(
        out,
        "{:>6} {:>8} {:>11}  {style}{exit:>4}{style:#}  {:<9}  {}{tokens}",
        step.step.0,
        clock(step.started_ms),
        took.as_deref().unwrap_or("-"),
        step.state.map(|state| state.to_string()).unwrap_or_default(),
        printable(&clip(step.title(), MAX_COMMAND_BYTES)),
    )?;
    for file in step.files.iter().take(MAX_FILES) {
        writeln!(out, "{INDENT}  {} {}", file.change.name(), printable(&file.path))?;
    }
    if step.files.len() > MAX_FILES {
        writeln!(out, "{INDENT}  and at least {} more", step.files.len() - MAX_FILES)?;
    }
    Ok(())
}

fn heading(decided: &Decided) -> String {
    let style = match decided.receipt.action {
        action if action.stops() => BAD,
        Action::Watch => CAUTION,
        _ => GOOD,
    };
    format!(
        "{style}{}{style:#} {}",
        decided.label().to_uppercase(),
        printable(&decided.receipt.rule_id)
    )
}

fn write_decision(out: &mut impl Write, decided: &Decided) -> io::Result<()> {
    let receipt = &decided.receipt;
    let doubt =
        if decided.verified { String::new() } else { format!(", {BAD}not verified{BAD:#}") };
    let (step, at, seq) = (receipt.step, clock(decided.at_ms), receipt.seq);
    writeln!(out, "\n{}, step {step}, at {at}, receipt {seq}{doubt}", heading(decided))?;
    writeln!(out, "  {}", printable(&format!("Why: {}", receipt.reason)))?;
    for (key, value) in &receipt.state {
        let value = match value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        writeln!(out, "    {}", printable(&format!("{key}: {}", clip(&value, MAX_VALUE_BYTES))))?;
    }
    Ok(())
}
