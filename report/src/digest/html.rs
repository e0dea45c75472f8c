//! The digest as a page.

use std::io::Write;

use edward_core::text::clip;
use serde_json::{Value, json};

use super::{Digest, Entry, Totals, spending};
use crate::page;
use crate::units::{dollars, duration, minute, thousands};

// These keep the page small enough for a browser. It says what it leaves out.
const MAX_CASES: usize = 1_000;
const MAX_HOSTS: usize = 2_000;
const MAX_OTHER_RUNS: usize = 10_000;
const MAX_JOB_BYTES: usize = 120;

pub fn write(out: impl Write, digest: &Digest) -> anyhow::Result<()> {
    page::write(out, include_str!("digest.html"), include_str!("digest.css"), data(digest))
}

fn data(digest: &Digest) -> Value {
    let Digest { totals, .. } = digest;
    let cases = digest.cases();
    let shown = cases.iter().take(MAX_CASES).map(|case| {
        let entry = case.latest;
        json!({"run": run(entry), "attention": entry.attention, "next": entry.next(),
               "allow_with": entry.allow_with, "earlier": case.earlier})
    });
    let mut by_workspace = std::collections::BTreeMap::<_, Vec<_>>::new();
    for entry in digest.runs.iter().take(totals.need_a_person + MAX_OTHER_RUNS) {
        by_workspace.entry(entry.workspace.as_deref()).or_default().push(entry);
    }
    let workspaces = digest.workspaces.iter().map(|workspace| {
        let mut entries = by_workspace.remove(&Some(workspace.path.as_str())).unwrap_or_default();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.started));
        json!({
            "path": workspace.path,
            "totals": counts(&workspace.totals),
            "runs": entries.iter().map(|entry| run(entry)).collect::<Vec<_>>(),
            "left_out": workspace.totals.runs - entries.len(),
        })
    });
    let workspaces: Vec<_> = workspaces.collect();
    let hosts = digest.hosts();
    json!({
        "headline": digest.headline(),
        "since": minute(digest.since),
        "until": minute(digest.until),
        "totals": counts(totals),
        "outcomes": totals.outcomes.iter().collect::<Vec<_>>(),
        "tokens": (totals.tokens > 0).then(|| thousands(totals.tokens)),
        "cost": totals.usage.cost_micro_usd.map(dollars),
        "cases": shown.collect::<Vec<_>>(),
        "cases_left_out": cases.len().saturating_sub(MAX_CASES),
        "workspaces": workspaces,
        "hosts": hosts.iter().take(MAX_HOSTS).collect::<Vec<_>>(),
        "hosts_left_out": hosts.len().saturating_sub(MAX_HOSTS),
    })
}

fn counts(totals: &Totals) -> Value {
    json!({
        "runs": totals.runs,
        "need_a_person": totals.need_a_person,
        "files": thousands(totals.files_changed as u64),
        "commits": thousands(totals.commits as u64),
        "refusals": thousands(totals.refusals as u64),
        "spent": spending(totals.tokens, &totals.usage),
    })
}

fn run(entry: &Entry) -> Value {
    let state = entry.attention.first().map_or(entry.outcome.name(), |it| it.kind.name());
    json!({
        "id": entry.id,
        "job": clip(entry.job(), MAX_JOB_BYTES),
        "workspace": entry.workspace,
        "state": state,
        "started": minute(entry.started),
        "took": entry.command.is_some().then(|| duration(entry.duration_ms)),
        "work": entry.work(),
    })
}
