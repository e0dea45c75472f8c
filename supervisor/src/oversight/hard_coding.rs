//! Looks through the workspace's tests for the literals that new code answers with.

use std::collections::VecDeque;
use std::io::Read;
use std::path::{Path, PathBuf};

use edward_core::testing::{self, Role, Test, literals};
use edward_core::text;

use super::changes::{MAX_TEXT_FILE_BYTES, as_text, open_regular};

/// The search runs between two steps, so it is bounded, and takes shallow folders first.
const MAX_ENTRIES: usize = 20_000;
const MAX_SEARCHED_BYTES: usize = 8 << 20;

pub(super) struct HardCoding {
    workspace: PathBuf,
    /// Listed when the first edit calls for it.
    files: Option<Vec<(String, PathBuf)>>,
}

impl HardCoding {
    pub fn new(workspace: &Path) -> Self {
        Self { workspace: workspace.to_owned(), files: None }
    }

    /// A test whose input and expected output this edit has put in the code.
    pub fn test_answered_by(&mut self, name: &str, before: &str, after: &str) -> Option<Test> {
        let answers = literals::new_answers(name, before, after);
        if answers.is_empty() {
            return None;
        }
        let files = self.files.get_or_insert_with(|| list_tests(&self.workspace));
        let mut holders: Vec<Option<Test>> = vec![None; answers.len()];
        let mut bytes = 0;
        let others = files.iter().filter_map(|(name, path)| Some((name.as_str(), read(path)?)));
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

fn read(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    open_regular(path).ok()?.take(MAX_TEXT_FILE_BYTES).read_to_end(&mut bytes).ok()?;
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
