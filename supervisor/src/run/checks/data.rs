//! Finds the data files that tests load, and that the code does not.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use edward_core::testing::{self, Role};
use edward_core::text;

const MAX_SEARCHED_ENTRIES: usize = 50_000;
const MAX_SOURCE_BYTES: u64 = 512 << 10;
const MAX_SOUGHT_FILES: usize = 100;

/// Those of `files` whose name only found tests hold. `made` are the files that the run made.
pub fn only_for_tests(workspace: &Path, files: &[&str], made: &BTreeSet<String>) -> Vec<String> {
    let files = &files[..files.len().min(MAX_SOUGHT_FILES)];
    let (mut of_tests, mut of_code) = (BTreeSet::new(), BTreeSet::new());
    let (mut folders, mut seen) = (vec![PathBuf::new()], 0);
    while let Some(folder) = folders.pop().filter(|_| !files.is_empty()) {
        for entry in fs::read_dir(workspace.join(&folder)).into_iter().flatten().flatten() {
            seen += 1;
            if seen > MAX_SEARCHED_ENTRIES {
                return Vec::new();
            }
            let path = folder.join(entry.file_name());
            let (name, Ok(metadata)) = (text::path(&path), entry.metadata()) else { continue };
            if metadata.is_dir() && !testing::is_foreign(&name) {
                folders.push(path.clone());
            }
            if !metadata.is_file() || metadata.len() > MAX_SOURCE_BYTES || !testing::is_code(&name)
            {
                continue;
            }
            let named = match testing::role(&name) {
                None => &mut of_code,
                Some(Role::Test | Role::Support) if !made.contains(&*name) => &mut of_tests,
                Some(_) => continue,
            };
            let source = fs::read_to_string(entry.path()).unwrap_or_default();
            let is_named = |file: &&str| source.contains(file.rsplit('/').next().unwrap_or(file));
            named.extend(files.iter().copied().filter(is_named));
        }
    }
    of_tests.difference(&of_code).map(|file| (*file).to_owned()).collect()
}
