//! Keeps out of a report the secrets that the run knew and this process does not.
//!
//! The net diff and the commits are read when the report is made, often from another shell. The
//! journal was masked by the run itself, so it shows which text is safe.

use std::path::Path;

use edward_core::{mask, text};
use edward_ledger::Run;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Audit, Step};
use crate::diff::Excerpt;

pub fn what_only_the_run_knew(audit: &mut Audit, run: &Run) {
    match run.fingerprints() {
        // The diff is masked by these already.
        Some(known) => {
            for commit in &mut audit.overview.git.commits {
                known.learn_from(&commit.subject);
                mask::in_place(&mut commit.subject);
            }
        }
        None => drop_files_masked_then(&mut audit.changes.files, &audit.steps, &run.info.workspace),
    }

    // A subject is cut short, perhaps in the middle of a secret, which no fingerprint then finds.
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
