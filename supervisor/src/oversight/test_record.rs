//! Keeps what the end of a run has to say about its tests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use edward_core::observation::Observation;
use edward_core::testing::{
    self, Change, Facts, LastRun, Stance, Test, TestChange, TestEdit, TestRuns,
};
use edward_core::{ExitStatus, mask, text};
use edward_ledger::Recorder;

use super::changes::{Touch, as_text, open_regular};

/// For each of the test files that the run found, and those that it made.
const MAX_FILES: usize = 2048;
const MAX_LATER_FILES: usize = 64;
/// A larger file that was written counts as changed.
const MAX_COMPARED_BYTES: u64 = 4 << 20;
const MAX_COMMAND_BYTES: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Tests {
    /// A known agent ran, or a task was stated.
    pub has_task: bool,
    pub stance: Stance,
    pub runs: TestRuns,
    pub facts: Facts,
}

type Files = BTreeMap<String, PathBuf>;

#[derive(Default)]
pub(super) struct TestRecord {
    pub tests: Tests,
    found: Files,
    made: Files,
    /// What was touched since the last test command ended.
    later: Files,
}

impl TestRecord {
    pub fn observe(&mut self, observation: &Observation) {
        match observation {
            Observation::AgentStarted { .. } => self.tests.has_task = true,
            Observation::Task { description, constraints } => {
                self.tests.has_task = true;
                self.tests.stance = Stance::of(description, constraints);
            }
            Observation::TestsRan { step, command, status } => {
                self.later.clear();
                self.tests.facts.last_run = Some(LastRun {
                    step: *step,
                    command: text::clip(command, MAX_COMMAND_BYTES).into_owned(),
                    passed: status.map(ExitStatus::success),
                    exit_code: status.map(ExitStatus::shell_code),
                    edited_after: Vec::new(),
                });
            }
            _ => {}
        }
    }

    pub fn touched(&mut self, touch: Touch<'_>, name: &str) {
        let note = |files: &mut Files, limit| {
            if files.len() < limit && !files.contains_key(name) {
                files.insert(name.to_owned(), touch.path.to_owned());
            }
        };
        if self.tests.facts.last_run.is_some() {
            note(&mut self.later, MAX_LATER_FILES);
        }
        // A whole folder of tests can be renamed away.
        let is_folder = matches!(name.rsplit('/').next(), Some("test" | "tests"));
        if is_folder || testing::may_hold_tests(name) {
            let is_found = touch.existed && !self.made.contains_key(name);
            if is_found {
                note(&mut self.found, MAX_FILES);
            } else if !self.found.contains_key(name) {
                note(&mut self.made, MAX_FILES);
            }
        }
    }

    /// Compares the tests as the run left them with the saved originals.
    pub fn finish(&mut self, recorder: &Recorder) -> Tests {
        let Self { mut tests, found, made, later } = std::mem::take(self);
        let shown = |name: &str| mask::secrets(name).into_owned();
        if let Some(last) = &mut tests.facts.last_run {
            // A scratch file that the run has removed again is no edit.
            let lasts = |path| is_there(path) || recorder.open_original(path).is_some();
            let edited = later.iter().filter(|(_, path)| lasts(path));
            last.edited_after = edited.map(|(name, _)| shown(name)).collect();
        }
        let edits =
            found.iter().filter_map(|(name, path)| Some((name, net_edit(name, path, recorder)?)));
        let edits: Vec<_> = edits.collect();
        let mut moved: BTreeSet<_> =
            edits.iter().flat_map(|(_, edit)| edit.added.clone()).collect();
        if edits.iter().flat_map(|(_, edit)| &edit.changes).any(|it| it.change == Change::Removed) {
            let new_file = |(name, path): (&String, &PathBuf)| {
                TestEdit::of(
                    name,
                    None,
                    Some(&as_text(read(open_regular(path).ok()?, u64::MAX).ok()?)?),
                )
            };
            moved.extend(made.iter().filter_map(new_file).flat_map(|edit| edit.added));
        }
        for (path, edit) in edits {
            for TestChange { name, change, .. } in edit.changes {
                if change != Change::Removed || !name.as_ref().is_some_and(|it| moved.contains(it))
                {
                    tests.facts.list(change, Test { path: shown(path), name });
                }
            }
        }
        tests
    }
}

fn net_edit(name: &str, path: &Path, recorder: &Recorder) -> Option<TestEdit> {
    let whole = |change| {
        let changes = vec![TestChange::of_file(change)];
        (!name.ends_with(".rs") || testing::role(name).is_some())
            .then_some(TestEdit { changes, ..TestEdit::default() })
    };
    let (file, length) = recorder.open_original(path)?;
    let before = read(file, length);
    if !is_there(path) {
        let text = before.ok().and_then(as_text);
        return text
            .map_or_else(|| whole(Change::Removed), |it| TestEdit::of(name, Some(&it), None));
    }
    match (before, open_regular(path).and_then(|file| read(file, u64::MAX))) {
        (Ok(before), Ok(after)) if before == after => None,
        (before, after) => match [before, after].map(|bytes| bytes.ok().and_then(as_text)) {
            [Some(before), Some(after)] => TestEdit::of(name, Some(&before), Some(&after)),
            _ if path.is_dir() => None,
            _ => whole(Change::Changed),
        },
    }
}

fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn read(file: File, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = file.take(length.min(MAX_COMPARED_BYTES + 1)).read_to_end(&mut bytes)?;
    if read as u64 > MAX_COMPARED_BYTES {
        Err(io::ErrorKind::FileTooLarge.into())
    } else {
        Ok(bytes)
    }
}
