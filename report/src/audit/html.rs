//! The audit as one page that needs no script and no network.

use std::io::Write;

use edward_core::text::clip;
use edward_core::{Action, StepId};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{Audit, ChangedFile, Decided, Step, clock, dollars, duration, plot, thousands};
use crate::hosts::Host;
use crate::page;

// These keep the page of any run small enough for a browser. It says what it leaves out.
const MAX_STEPS: usize = 20_000;
const MAX_DECISIONS: usize = 5_000;
const MAX_HOSTS: usize = 2_000;
const MAX_FILES_A_STEP: usize = 200;
const MAX_DETAIL_BYTES: usize = 16 << 20;
const MAX_TITLE_BYTES: usize = 160;
const MAX_OPEN_LINES: usize = 60;
/// A longer diff scrolls in its box.
const LINES_IN_VIEW: usize = 20;

pub fn write(out: impl Write, audit: &Audit) -> anyhow::Result<()> {
    page::write(out, include_str!("report.html"), include_str!("report.css"), data(audit))
}

fn data(audit: &Audit) -> Value {
    let Audit { run, overview, changes, totals, .. } = audit;
    let mut decisions: Vec<&Decided> = audit.decisions.iter().collect();
    keep_first(&mut decisions, MAX_DECISIONS, |it| it.receipt.action != Action::Watch);
    let mut by_step: FxHashMap<StepId, Vec<&Decided>> = FxHashMap::default();
    for &decided in &decisions {
        if !matches!(decided.receipt.action, Action::Start | Action::End | Action::Undo) {
            by_step.entry(decided.receipt.step).or_default().push(decided);
        }
    }
    let mut steps: Vec<&Step> = audit.steps.iter().collect();
    keep_first(&mut steps, MAX_STEPS, |step| step.failed() || by_step.contains_key(&step.step));

    let mut room = MAX_DETAIL_BYTES;
    let rows = steps
        .iter()
        .map(|it| step(it, by_step.get(&it.step).map_or(&[], Vec::as_slice), &mut room));
    let stops = totals.decisions.iter().filter(|(action, _)| action.stops()).map(|(_, n)| n);
    let shown_above = ["Receipts", "Steps", "Files", "Tokens", "Decisions", "States"];
    let mut facts = audit.facts();
    facts.retain(|(name, _)| !shown_above.contains(name));
    json!({
        "run": run,
        "outcome": overview.outcome,
        "summary": overview.summary,
        "concerns": audit.concerns(),
        "tests": overview.on_tests(),
        "changes": changes,
        "open_files": files_that_fit(audit),
        "commits": overview.git.rows(),
        "refusals": refusals(audit),
        "hosts": audit.hosts.iter().take(MAX_HOSTS).map(Host::row).collect::<Vec<_>>(),
        "hosts_left_out": audit.hosts.len().saturating_sub(MAX_HOSTS),
        "chain": overview.verification,
        "chain_text": overview.verification.to_string(),
        "facts": facts,
        "stops": stops.sum::<usize>(),
        "observed": audit.interventions().any(|it| it.receipt.action.stops() && !it.receipt.enforced),
        "watches": totals.decisions.get(&Action::Watch).unwrap_or(&0),
        "step_count": thousands(totals.steps as u64),
        "failed_steps": thousands(totals.failed_steps as u64),
        "files_changed": thousands(totals.files_changed as u64),
        "tokens": (totals.tokens > 0).then(|| thousands(totals.tokens)),
        "cost": totals.usage.cost_micro_usd.map(dollars),
        "has_few_files": audit.steps.iter().map(|step| step.files.len()).sum::<usize>() <= 20,
        "took": duration(run.duration_ms),
        "nine": audit.nine,
        "course": plot::course(audit),
        "strip": plot::strip(audit),
        "decisions": decisions.iter().map(|it| decision(it)).collect::<Vec<_>>(),
        "decisions_left_out": audit.decisions.len() - decisions.len(),
        "steps": rows.collect::<Vec<_>>(),
        "steps_left_out": audit.steps.len() - steps.len(),
    })
}

/// How many diffs start open, so that the commits and refusals are not far below.
fn files_that_fit(audit: &Audit) -> usize {
    let mut lines = 0;
    let files = audit.changes.files.iter().take_while(|file| {
        lines += file.lines.len().min(LINES_IN_VIEW);
        lines <= MAX_OPEN_LINES
    });
    files.count()
}

fn refusals(audit: &Audit) -> Value {
    let refusals = &audit.overview.refusals;
    let listed = refusals.listed.iter().map(
        |refusal| json!({"reason": refusal.reason, "place": refusal.place(), "hints": refusal.hints()}),
    );
    json!({"title": refusals.title(), "listed": listed.collect::<Vec<_>>(), "left_out": refusals.left_out()})
}

/// Cuts `items` down to `most`, in order, dropping those that do not matter first.
fn keep_first<T>(items: &mut Vec<T>, most: usize, matters: impl Fn(&T) -> bool) {
    let mut spare = most.saturating_sub(items.iter().filter(|item| matters(item)).count());
    items.retain(|item| matters(item) || spare.checked_sub(1).map(|left| spare = left).is_some());
    items.truncate(most);
}

fn decision(decided: &Decided) -> Value {
    let receipt = &decided.receipt;
    let state = receipt.state.iter().map(|(key, value)| match value {
        Value::String(text) => (key, text.clone()),
        other => (key, format!("{other:#}")),
    });
    json!({
        "seq": receipt.seq,
        "action": receipt.action,
        "label": decided.label(),
        "rule_id": receipt.rule_id,
        "reason": receipt.reason,
        "step": receipt.step,
        "actor": receipt.actor,
        "at": clock(decided.at_ms),
        "verified": decided.verified,
        "state": state.collect::<Vec<_>>(),
    })
}

fn step(step: &Step, decisions: &[&Decided], room: &mut usize) -> Value {
    let mut spend = |bytes: usize| room.checked_sub(bytes).map(|left| *room = left).is_some();
    let title = clip(step.title().lines().next().unwrap_or_default(), MAX_TITLE_BYTES);
    let mut files = Vec::new();
    for ChangedFile { path, change, diff } in step.files.iter().take(MAX_FILES_A_STEP) {
        if spend(path.len() + 100) {
            let shown = diff.as_deref().filter(|diff| spend(diff.len() * 2));
            let lines: Vec<_> = shown.into_iter().flat_map(str::lines).collect();
            let is_cut = shown.is_none() && diff.is_some();
            files.push(json!({"path": path, "change": change, "lines": lines, "is_cut": is_cut}));
        }
    }
    let badges = decisions.iter().take(3).map(|it| {
        json!({"seq": it.receipt.seq, "action": it.receipt.action, "label": it.label(),
               "rule_id": it.receipt.rule_id, "reason": it.receipt.reason})
    });
    json!({
        "number": step.step,
        "at": clock(step.started_ms),
        "took": step.ended_ms.map(|ended| duration(ended.saturating_sub(step.started_ms))),
        "title": title,
        "is_own": step.command.is_empty(),
        "command": (title.len() > 60 || title != step.title()).then_some(&step.command).filter(|it| spend(it.len())),
        "exit_code": step.exit_code,
        "failed": step.failed(),
        "tokens": (step.tokens > 0).then(|| thousands(step.tokens)),
        "state": step.state,
        "tool_calls": if spend(step.tool_calls.iter().map(String::len).sum()) { &step.tool_calls[..] } else { &[] },
        "file_count": step.files.len(),
        "files": files,
        "decisions": badges.collect::<Vec<_>>(),
    })
}
