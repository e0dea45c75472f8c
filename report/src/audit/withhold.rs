//! Keeps out of a report the secrets that the run knew and this process does not.
//!
//! The net diff and the commits are read when the report is made, often from another shell. The
//! journal was masked by the run itself, so it shows which text is safe.

use std::path::Path;

use edward_core::{mask, text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Audit, Step};
use crate::diff::Excerpt;

const GAP: &str = " …";

pub fn what_only_the_run_knew(audit: &mut Audit, workspace: &Path) {
    let start = audit.decisions.first().and_then(|it| it.receipt.state.get("secret_variables"));
    let names = start.and_then(|names| names.as_array()).into_iter().flatten();
    let mut names = names.filter_map(|name| name.as_str());
    if let Some(name) = names.find(|name| std::env::var_os(name).is_none_or(|it| it.is_empty())) {
        keep_journalled_lines(&mut audit.changes.files, &audit.steps, name);
    } else {
        // A variable may have another value now, and older runs name none.
        drop_files_masked_then(&mut audit.changes.files, &audit.steps, workspace);
    }

    let commands = audit.steps.iter().map(|step| &step.command);
    let commands: Vec<_> = commands.filter(|command| command.contains("commit")).collect();
    if commands.iter().any(|command| command.contains(mask::MASK)) {
        for commit in &mut audit.overview.git.commits {
            let subject = commit.subject.trim_end_matches('…');
            if !commands.iter().any(|command| command.contains(subject)) {
                commit.subject = mask::MASK.to_owned();
            }
        }
    }
}

fn keep_journalled_lines(files: &mut [Excerpt], steps: &[Step], variable: &str) {
    let diffs = steps.iter().flat_map(|step| &step.files).filter_map(|file| file.diff.as_ref());
    let safe: FxHashSet<_> = diffs.flat_map(|diff| diff.lines()).map(content).collect();
    for file in files {
        let mut hidden = 0;
        for line in &mut file.lines {
            if !line.starts_with(['@', '\\']) && !safe.contains(&content(line)) {
                hidden += usize::from(!line.starts_with(' '));
                *line = GAP.to_owned();
            }
        }
        file.lines.dedup_by(|line, previous| line == GAP && previous == GAP);
        if hidden > 0 {
            let lines = text::count(hidden, "line");
            file.notes
                .push(format!("{lines} hidden, since ${variable} is not set here to be masked"));
        }
    }
}

fn drop_files_masked_then(files: &mut [Excerpt], steps: &[Step], workspace: &Path) {
    let mut masked: FxHashMap<_, Vec<String>> = FxHashMap::default();
    for file in steps.iter().flat_map(|step| &step.files) {
        let lines = file.diff.iter().flat_map(|diff| diff.lines());
        for line in lines.filter(|line| line.contains(mask::MASK)) {
            masked.entry(workspace.join(&file.path)).or_default().push(content(line));
        }
    }
    for file in files.iter_mut().filter(|file| !file.lines.is_empty()) {
        let Some(masked) = masked.get(&file.absolute) else { continue };
        let shown: FxHashSet<_> = file.lines.iter().map(|line| content(line)).collect();
        if !masked.iter().all(|line| shown.contains(line)) {
            (file.lines, file.lines_left_out) = (Vec::new(), 0);
            file.notes.push("it may hold a secret, so it is not shown".to_owned());
        }
    }
}

/// A line of a diff without its sign.
fn content(line: &str) -> String {
    text::printable(&line.get(1..).unwrap_or_default().trim().replace('\t', " ")).into_owned()
}
