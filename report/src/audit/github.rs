//! The audit for a CI job: a Markdown summary, and GitHub's annotations.

use std::io::{self, Write};

use edward_core::Action;
use edward_core::text::{clip, printable};
use edward_ledger::Liveness;
use edward_ledger::receipts::Integrity;

use super::Audit;

// GitHub takes 1 MiB of summary from a step, and shows 50 annotations of a job.
const MAX_ROWS: usize = 100;
const MAX_CELL_BYTES: usize = 400;
const MAX_ANNOTATIONS: usize = 48;

pub fn markdown(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    let title = audit.run.name.as_ref().unwrap_or(&audit.run.id);
    writeln!(out, "## edward: {}\n\n| Run | {} |\n|---|---|", cell(title), cell(&audit.run.id))?;
    for (name, value) in audit.facts() {
        writeln!(out, "| {name} | {} |", cell(&value))?;
    }
    let decisions = audit.interventions().map(|decided| {
        let receipt = &decided.receipt;
        let (label, rule, reason) =
            (decided.label(), cell(&receipt.rule_id), cell(&receipt.reason));
        format!("| {} | **{label}** | {rule} | {reason} |", receipt.step)
    });
    table(out, "Decisions", "| Step | Action | Rule | Reason |\n|--:|---|---|---|", decisions)?;
    let steps = audit.steps.iter().filter(|step| step.failed() || !step.files.is_empty());
    let steps = steps.map(|step| {
        let exit = step.exit_code.map(|code| code.to_string()).unwrap_or_default();
        let files: Vec<_> = step.files.iter().take(20).map(|file| file.path.as_str()).collect();
        let (command, files) = (cell(step.title()), cell(&files.join(", ")));
        format!("| {} | {exit} | <code>{command}</code> | {files} |", step.step)
    });
    let header = "| Step | Exit | Command | Files |\n|--:|--:|---|---|";
    table(out, "Steps that failed or changed files", header, steps)
}

fn table(
    out: &mut impl Write,
    title: &str,
    header: &str,
    rows: impl Iterator<Item = String>,
) -> io::Result<()> {
    let mut rows = rows.peekable();
    if rows.peek().is_some() {
        writeln!(out, "\n### {title}\n\n{header}")?;
    }
    rows.by_ref().take(MAX_ROWS).try_for_each(|row| writeln!(out, "{row}"))?;
    match rows.count() {
        0 => Ok(()),
        more => writeln!(out, "\nAnd {more} more; `edward audit` shows them all."),
    }
}

/// Text that stays text in a table's cell.
fn cell(text: &str) -> String {
    let mut cell = String::new();
    for character in printable(&clip(text, MAX_CELL_BYTES)).chars() {
        if "&<>|\\`*_[]!#~$@".contains(character) {
            cell.push_str(&format!("&#{};", u32::from(character)));
        } else {
            cell.push(character);
        }
    }
    cell
}

pub fn annotations(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    if let Integrity::Altered { .. } = audit.verification.verdict {
        annotate(out, "error", "receipts", &audit.verification.to_string())?;
    } else if audit.run.status == Liveness::Lost {
        annotate(out, "error", "lost run", audit.outcome())?;
    }
    let mut decisions: Vec<_> = audit.interventions().collect();
    decisions.sort_by_key(|decided| !decided.receipt.action.stops());
    for decided in decisions.iter().take(MAX_ANNOTATIONS) {
        let receipt = &decided.receipt;
        let level = match receipt.action {
            action if action.stops() && receipt.enforced => "error",
            Action::Resume | Action::Undo => "notice",
            _ => "warning",
        };
        let title = format!("{} {}", decided.label(), receipt.rule_id);
        annotate(out, level, &title, &format!("Step {}: {}", receipt.step, receipt.reason))?;
    }
    match decisions.len().saturating_sub(MAX_ANNOTATIONS) {
        0 => Ok(()),
        more => {
            annotate(out, "notice", "more decisions", &format!("{more} more are in the report."))
        }
    }
}

fn annotate(out: &mut impl Write, level: &str, title: &str, message: &str) -> io::Result<()> {
    let data = |text: &str| printable(&clip(text, 2000)).replace('%', "%25");
    let title = data(&format!("edward: {title}")).replace(':', "%3A").replace(',', "%2C");
    writeln!(out, "::{level} title={title}::{}", data(message))
}
