//! The audit as one page that needs no script and no network.

use std::collections::BTreeMap;
use std::io::Write;

use edward_core::text::{clip, printable};
use edward_core::{Action, StepId};
use minijinja::{Environment, UndefinedBehavior};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{Audit, ChangedFile, Decided, Step, clock, dollars, duration, plot, thousands};

// These keep the page of any run small enough for a browser. It says what it leaves out.
const MAX_STEPS: usize = 20_000;
const MAX_DECISIONS: usize = 5_000;
const MAX_FILES_A_STEP: usize = 200;
const MAX_DETAIL_BYTES: usize = 16 << 20;
const MAX_TITLE_BYTES: usize = 160;

pub fn write(out: impl Write, audit: &Audit) -> anyhow::Result<()> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // The name turns on escaping for HTML.
    environment.add_template("report.html", include_str!("report.html"))?;
    environment
        .add_global("style", minijinja::Value::from_safe_string(include_str!("report.css").into()));
    environment.get_template("report.html")?.render_captured_to(context(page(audit)), out)?;
    Ok(())
}

/// Every string passes here, and loses its power to reorder or hide text.
fn context(value: Value) -> minijinja::Value {
    match value {
        Value::Null => ().into(),
        Value::Bool(truth) => truth.into(),
        Value::Number(number) => number.as_i64().into(),
        Value::String(text) => {
            let lines =
                text.split('\n').map(|line| printable(&line.replace('\t', "    ")).into_owned());
            lines.collect::<Vec<_>>().join("\n").into()
        }
        Value::Array(items) => items.into_iter().map(context).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(name, value)| (name, context(value)));
            fields.collect::<BTreeMap<_, _>>().into()
        }
    }
}

fn page(audit: &Audit) -> Value {
    let Audit { run, totals, .. } = audit;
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
    let shown_above = ["Outcome", "Receipts", "Steps", "Files", "Tokens", "Decisions", "States"];
    let mut facts = audit.facts();
    facts.retain(|(name, _)| !shown_above.contains(name));
    json!({
        "run": run,
        "outcome": audit.outcome(),
        "chain": audit.verification,
        "chain_text": audit.verification.to_string(),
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
