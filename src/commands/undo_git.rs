//! What `edward undo` says about repositories.

use std::io::{self, Write};
use std::path::Path;

use edward_console::terminal::{BAD, CAUTION};
use edward_core::text;
use edward_ledger::git::{Item, Outcome, Report};

/// Lists up to `max_restored` of what went back, and all that did not.
pub fn print(
    out: &mut impl Write,
    report: &Report,
    workspace: &Path,
    max_restored: usize,
) -> io::Result<()> {
    let restored = report.count(Outcome::Restored);
    for item in report.items.iter().take(restored.min(max_restored)) {
        writeln!(out, "  git      {}", describe(item, workspace))?;
    }
    if restored > max_restored {
        writeln!(out, "  and {} more in git", restored - max_restored)?;
    }
    for item in &report.items[restored..] {
        let what = describe(item, workspace);
        match item.outcome {
            Outcome::Failed => writeln!(out, "  {BAD}failed{BAD:#}   git {what}"),
            Outcome::Kept => writeln!(out, "  {CAUTION}kept{CAUTION:#}     git {what}"),
            _ => writeln!(out, "  pushed   git {what}"),
        }?;
    }
    Ok(())
}

pub fn conclude(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let parts = |outcome| text::count(report.count(outcome), "part");
    if report.count(Outcome::Kept) > 0 {
        let kept = parts(Outcome::Kept);
        writeln!(out, "Kept {kept} of git's state; --force saves and undoes them too.")?;
    }
    if report.count(Outcome::Failed) > 0 {
        let failed = parts(Outcome::Failed);
        writeln!(out, "Could not put back {failed} of git's state.")?;
    }
    Ok(())
}

fn describe(Item { repository, name, detail, .. }: &Item, workspace: &Path) -> String {
    let mut line = name.clone();
    if *repository != workspace.join(".git") {
        let shown = repository.strip_prefix(workspace).unwrap_or(repository);
        line += &format!(" in {}", text::path(shown));
    }
    if !detail.is_empty() {
        line += &format!(": {detail}");
    }
    text::printable(&line).into_owned()
}
