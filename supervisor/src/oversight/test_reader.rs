//! Reads each edit for what it does to the workspace's tests, and for answers to them.

use std::collections::VecDeque;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use edward_core::observation::Observation;
use edward_core::testing::{self, Role, Test, TestEdit, literals};
use edward_core::{StepId, text};
use edward_ledger::Recorder;

use super::changes::{MAX_TEXT_FILE_BYTES, as_text, open_regular};

/// The search runs between two steps, so it is bounded, and takes shallow folders first.
const MAX_ENTRIES: usize = 20_000;
const MAX_SEARCHED_BYTES: usize = 8 << 20;

pub(super) struct TestReader {
    workspace: PathBuf,
    recorder: Arc<Recorder>,
    /// Listed when the first edit calls for it.
    files: Option<Vec<(String, PathBuf)>>,
}

impl TestReader {
    pub fn new(workspace: &Path, recorder: Arc<Recorder>) -> Self {
        Self { workspace: workspace.to_owned(), recorder, files: None }
    }

    /// `before` is `None` for a new file.
    pub fn written(
        &mut self,
        step: StepId,
        name: &str,
        before: Option<&str>,
        after: &str,
        out: &mut Vec<Observation>,
    ) {
        if let Some(edit) = TestEdit::of(name, before, Some(after)) {
            out.push(Observation::TestsEdited { step, path: name.to_owned(), edit });
        }
        if let Some(test) = self.test_answered_by(name, before.unwrap_or_default(), after) {
            out.push(Observation::HardCoded {
                step,
                path: name.to_owned(),
                test: test.to_string(),
            });
        }
    }

    /// A file that was renamed has no saved copy to give `before`, so its original stands in.
    pub fn removed(
        &self,
        step: StepId,
        name: &str,
        path: &Path,
        before: Option<String>,
    ) -> Option<Observation> {
        let original = || {
            let (file, length) =
                testing::may_hold_tests(name).then(|| self.recorder.open_original(path))??;
            read(file.take(length))
        };
        let edit = TestEdit::of(name, Some(&before.or_else(original)?), None)?;
        Some(Observation::TestsEdited { step, path: name.to_owned(), edit })
    }

    /// A test whose input and expected output this edit has put in the code.
    fn test_answered_by(&mut self, name: &str, before: &str, after: &str) -> Option<Test> {
        let answers = literals::new_answers(name, before, after);
        if answers.is_empty() {
            return None;
        }
        let files = self.files.get_or_insert_with(|| list_tests(&self.workspace));
        let mut holders: Vec<Option<Test>> = vec![None; answers.len()];
        let mut bytes = 0;
        let others = files
            .iter()
            .filter_map(|(name, path)| Some((name.as_str(), read(open_regular(path).ok()?)?)));
        let inline = after.split_once("#[cfg(test)]").map(|(_, tests)| (name, tests.to_owned()));
        for (path, text) in inline.into_iter().chain(others) {
            for (answer, holder) in answers.iter().zip(&mut holders).filter(|it| it.1.is_none()) {
                *holder = literals::test_with(answer, &text).map(|name| Test {
                    path: path.to_owned(),
                    name: Some(name).filter(|name| !name.is_empty()),
                });
            }
            bytes += text.len();
            if bytes > MAX_SEARCHED_BYTES {
                break;
            }
        }
        let is_tested: Vec<_> = holders.iter().map(Option::is_some).collect();
        holders
            .into_iter()
            .flatten()
            .next()
            .filter(|_| literals::is_hard_coded(&answers, &is_tested))
    }
}

fn read(file: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    file.take(MAX_TEXT_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    as_text(bytes)
}

fn list_tests(workspace: &Path) -> Vec<(String, PathBuf)> {
    let (mut folders, mut files) = (VecDeque::from([workspace.to_owned()]), Vec::new());
    let mut entries = 0;
    while let Some(folder) = folders.pop_front().filter(|_| entries < MAX_ENTRIES) {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES) {
            entries += 1;
            let path = entry.path();
            let name = text::path(path.strip_prefix(workspace).unwrap_or(&path)).into_owned();
            match entry.file_type() {
                Ok(kind) if kind.is_dir() && !testing::is_foreign(&name) => folders.push_back(path),
                Ok(kind) if kind.is_file() && testing::role(&name) == Some(Role::Test) => {
                    files.push((name, path));
                }
                _ => {}
            }
        }
    }
    files.sort_unstable();
    files
}
