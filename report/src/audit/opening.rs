//! The top of a run's report in a terminal: its outcome, net diff, commits and refusals.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use edward_console::terminal::{BAD, HEADING};
use edward_core::text::{count, printable};

use super::{Audit, changes};

const MAX_FILES: usize = 30;
const MAX_LINES_A_FILE: usize = 40;
const MAX_LINES: usize = 160;

pub fn write(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    writeln!(out, "{}", printable(&audit.overview.summary))?;
    for concern in audit.concerns() {
        writeln!(out, "  {BAD}{:<8}{BAD:#} {}", concern.kind.name(), printable(&concern.reason))?;
        if !concern.next.is_empty() {
            writeln!(out, "  {:<8} Next: {}", "", printable(&concern.next.join("  or  ")))?;
        }
    }
    for sentence in audit.overview.on_tests() {
        writeln!(out, "  {}", printable(&sentence))?;
    }
    write_changes(out, audit)?;

    let commits = audit.overview.git.rows();
    if !commits.is_empty() {
        writeln!(out, "\n{HEADING}Commits{HEADING:#}")?;
    }
    for (verb, name, rest) in commits {
        writeln!(out, "  {verb:<8} {}", printable(&format!("{name} {rest}")))?;
    }

    let refusals = &audit.overview.refusals;
    if refusals.count > 0 {
        writeln!(out, "\n{HEADING}{}{HEADING:#}", refusals.title())?;
    }
    for refusal in &refusals.listed {
        writeln!(out, "  {}", printable(&format!("{} [{}]", refusal.reason, refusal.place())))?;
        for (name, hint) in refusal.hints() {
            writeln!(out, "    {name}: {}", printable(hint))?;
        }
    }
    match refusals.left_out() {
        0 => Ok(()),
        more => writeln!(out, "  and {more} more, below"),
    }
}

fn write_changes(out: &mut impl Write, audit: &Audit) -> io::Result<()> {
    let changes = &audit.changes;
    if changes.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{HEADING}Changes{HEADING:#}")?;
    if let Some(why) = &changes.unavailable {
        writeln!(out, "  There is no diff: {}.", printable(why))?;
    }
    let (mut room, mut lines_left_out) = (MAX_LINES, 0);
    for file in changes.files.iter().take(MAX_FILES) {
        let row = format!("{:<8} {}  {}", file.change, file.path, changes::describe(file));
        writeln!(out, "  {}", printable(row.trim_end()))?;
        let shown = file.lines.len().min(MAX_LINES_A_FILE).min(room);
        for line in &file.lines[..shown] {
            let style = match line.chars().next() {
                Some('+') => AnsiColor::Green.on_default(),
                Some('-') => AnsiColor::Red.on_default(),
                Some('@') => AnsiColor::Cyan.on_default(),
                _ => Style::new(),
            };
            writeln!(out, "    {style}{}{style:#}", printable(&line.replace('\t', "    ")))?;
        }
        let more = file.lines.len() - shown + file.lines_left_out;
        if shown > 0 && more > 0 {
            writeln!(out, "    …")?;
        }
        (room, lines_left_out) = (room - shown, lines_left_out + more);
    }
    let files = changes.files.len().saturating_sub(MAX_FILES) + changes.files_left_out;
    let rest = match (files, lines_left_out) {
        (0, 0) => return Ok(()),
        (0, lines) => count(lines, "more line"),
        (files, _) => count(files, "more file"),
    };
    writeln!(out, "  and {rest}; `edward diff {}` shows them", printable(&audit.run.id))
}
