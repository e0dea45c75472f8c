//! The audit for a CI job: a Markdown summary, and GitHub's annotations.

use std::io::{self, Write};

use edward_core::Action;
use edward_core::done::Conclusion;
use edward_core::text::{clip, printable};
use edward_ledger::Liveness;

use super::{Audit, changes};

// GitHub takes 1 MiB of summary from a step, and shows 50 annotations of a job.
const MAX_ROWS: usize = 100;
const MAX_CELL_BYTES: usize = 400;
const MAX_DIFF_BYTES: usize = 128 << 10;
const MAX_ANNOTATIONS: usize = 48;

pub fn markdown(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    let title = audit.run.name.as_ref().unwrap_or(&audit.run.id);
    writeln!(out, "## edward: {}\n\n**{}**", cell(title), escape(&audit.overview.summary))?;
    for concern in audit.concerns() {
        writeln!(out, "\n- **{}:** {}", concern.kind.name(), cell(&concern.reason))?;
    }
    for sentence in audit.overview.on_tests() {
        writeln!(out, "\n- {}", escape(&sentence))?;
    }
    write_changes(out, audit)?;
    let commits = audit.overview.git.rows().into_iter();
    let commits = commits.map(|(verb, name, rest)| {
        format!("| {verb} | <code>{}</code> | {} |", cell(&name), cell(&rest))
    });
    table(out, "Commits", "| Change | Commit or reference | |\n|---|---|---|", commits)?;
    let refusals = audit.overview.refusals.listed.iter().map(|refusal| {
        let hints = refusal.hints().into_iter();
        let hints = hints.map(|(name, hint)| match name {
            "Safer" => format!("{name}: {}", cell(hint)),
            _ => format!("{name}: <code>{}</code>", cell(hint)),
        });
        let hints = hints.collect::<Vec<_>>().join("<br>");
        format!("| {} | {} | {hints} |", cell(&refusal.reason), cell(&refusal.place()))
    });
    table(out, audit.overview.refusals.title(), "| What | Rule | Hint |\n|---|---|---|", refusals)?;

    writeln!(out, "\n### Details\n\n| Run | {} |\n|---|---|", cell(&audit.run.id))?;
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

fn write_changes(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    let changes = &audit.changes;
    if changes.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n### Changes\n")?;
    if let Some(why) = &changes.unavailable {
        writeln!(out, "There is no diff: {}.\n", cell(why))?;
    }
    let mut room = MAX_DIFF_BYTES;
    for file in changes.files.iter().take(MAX_ROWS) {
        let (path, notes) = (cell(&file.path), cell(&changes::describe(file)));
        let title = format!("{} <code>{path}</code> {notes}", file.change);
        if file.lines.is_empty() {
            writeln!(out, "<div>{title}</div>\n")?;
            continue;
        }
        write!(out, "<details><summary>{title}</summary>\n\n<pre lang=\"diff\">")?;
        let mut left_out = file.lines_left_out;
        for line in &file.lines {
            if room == 0 {
                left_out += 1;
                continue;
            }
            let line = escape(&line.replace('\t', "    "));
            room = room.saturating_sub(line.len() + 1);
            writeln!(out, "{line}")?;
        }
        if left_out > 0 {
            writeln!(out, "… and {left_out} more lines")?;
        }
        writeln!(out, "</pre>\n\n</details>\n")?;
    }
    match changes.files.len().saturating_sub(MAX_ROWS) + changes.files_left_out {
        0 => Ok(()),
        more => writeln!(out, "And {more} more; `edward diff` shows them all."),
    }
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

fn cell(text: &str) -> String {
    escape(&clip(text, MAX_CELL_BYTES))
}

/// Text that stays text in Markdown, in a table and in HTML.
fn escape(text: &str) -> String {
    let mut cell = String::new();
    for character in printable(text).chars() {
        if "&<>|\\`*_[]!#~$@".contains(character) {
            cell.push_str(&format!("&#{};", u32::from(character)));
        } else {
            cell.push(character);
        }
    }
    cell
}

pub fn annotations(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    if audit.overview.is_altered() {
        annotate(out, "error", "receipts", &audit.overview.verification.to_string())?;
    } else if audit.run.status == Liveness::Lost {
        annotate(out, "error", "lost run", &audit.overview.summary)?;
    }
    let mut decisions: Vec<_> = audit.interventions().collect();
    decisions.sort_by_key(|decided| !decided.receipt.action.stops());
    for decided in decisions.iter().take(MAX_ANNOTATIONS) {
        let receipt = &decided.receipt;
        let failing =
            [Conclusion::NotDone, Conclusion::Bought, Conclusion::NotRun].map(Conclusion::rule_id);
        let is_required = receipt.state.get("required").is_some_and(|required| required == true);
        let level = match receipt.action {
            action if action.stops() && receipt.enforced => "error",
            Action::Resume | Action::Undo => "notice",
            _ if receipt.rule_id == Conclusion::Proved.rule_id() => "notice",
            _ if failing.contains(&&*receipt.rule_id) && is_required => "error",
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
