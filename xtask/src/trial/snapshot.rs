//! The files that a night leaves, and how they differ from those of bare runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::project::output;

const WORKSPACE: &str = "home/ci/app";
const EDWARD_STATE: &str = "./home/ci/.local/state/edward";

#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot(BTreeMap<PathBuf, Entry>);

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The type and the permissions, as `ls -l` shows them.
    mode: String,
    /// A file's digest, or a link's target.
    content: String,
}

impl Entry {
    /// edward makes the cache and state folders that a fresh home lacks, as private ones.
    fn is_folder_outside(&self, path: &Path) -> bool {
        self.mode.starts_with('d') && !path.starts_with(WORKSPACE)
    }
}

/// A socket lasts as long as its daemon, and ccache files its counters by process id.
fn is_process_state(path: &Path, entry: &Entry) -> bool {
    entry.mode.starts_with('s') || path.starts_with("home/ci/.cache/ccache")
}

/// Such as `.git/objects/3f`, which holds no more than the first digits of a name.
fn is_fan_out(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    name.len() == 2 && name.iter().all(u8::is_ascii_hexdigit)
}

impl Snapshot {
    pub fn of(disk: &Path) -> Result<Self> {
        let find = |action: &[&str]| {
            let mut find = Command::new("find");
            find.args([".", "-path", EDWARD_STATE, "-prune", "-o"]);
            output(find.args(action).current_dir(disk))
        };
        let digests = find(&["-type", "f", "-exec", "md5sum", "--zero", "{}", "+"])?;
        let digests = digests.split('\0').filter_map(|line| line.split_once("  ./"));
        let digests: BTreeMap<_, _> = digests.map(|(digest, path)| (path, digest)).collect();
        let listing = find(&["-printf", r"%P\0%M\0%l\0"])?;
        let fields: Vec<_> = listing.split('\0').collect();
        let entries = fields.as_chunks().0.iter().map(|&[path, mode, target]| {
            let content = digests.get(path).copied().unwrap_or(target);
            (path.into(), Entry { mode: mode.into(), content: content.into() })
        });
        Ok(Self(entries.collect()))
    }

    /// Any query can change these bytes, edward's reads of the catalog too. The jobs export their rows.
    fn is_postgres_storage(&self, path: &Path) -> bool {
        path.extension().is_none_or(|extension| extension != "conf")
            && path.ancestors().skip(1).any(|it| self.0.contains_key(&it.join("PG_VERSION")))
    }

    /// Where this departs from what all the bare runs agree on.
    pub fn differences(&self, bare: &[&Self]) -> Vec<String> {
        let in_all = |path: &Path| bare.iter().all(|run| run.0.contains_key(path));
        // The nearest folder above a path that every bare run has.
        let anchor = |path: &Path| {
            path.ancestors().find(|it| in_all(it) && !is_fan_out(it)).map(Path::to_owned)
        };
        let paths = bare.iter().flat_map(|run| run.0.keys());
        let has_random_names: BTreeSet<_> =
            paths.filter(|path| !in_all(path)).filter_map(|path| anchor(path)).collect();

        let mut differences = Vec::new();
        for (path, expected) in bare[0].0.iter().filter(|(path, _)| in_all(path)) {
            let agree_on = |field: fn(&Entry) -> &String| {
                bare.iter().all(|run| field(&run.0[path]) == field(expected))
            };
            let what = match self.0.get(path) {
                _ if is_process_state(path, expected) => continue,
                None => "missing",
                Some(entry) if entry.is_folder_outside(path) => continue,
                Some(entry) if entry.mode != expected.mode && agree_on(|it| &it.mode) => "mode of",
                Some(_) if self.is_postgres_storage(path) => continue,
                Some(entry) if entry.content != expected.content && agree_on(|it| &it.content) => {
                    "content of"
                }
                Some(_) => continue,
            };
            differences.push(format!("{what} /{}", path.display()));
        }
        for (path, entry) in self.0.iter().filter(|(path, _)| !in_all(path)) {
            let is_random = anchor(path).is_some_and(|it| has_random_names.contains(&it));
            if !is_random && !entry.is_folder_outside(path) && !is_process_state(path, entry) {
                differences.push(format!("extra /{}", path.display()));
            }
        }
        differences
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn with(files: &[(&str, &str)]) -> Snapshot {
        let disk = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = disk.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Snapshot::of(disk.path()).unwrap()
    }

    #[test]
    fn only_what_differs_between_bare_runs_is_let_off() {
        let first = with(&[("out/a", "1"), ("out/log", "at 1"), ("tmp/x1/f", "")]);
        let second = with(&[("out/a", "1"), ("out/log", "at 2"), ("tmp/x2/f", "")]);
        let differences = |files| with(files).differences(&[&first, &second]);
        assert_eq!(differences(&[("out/a", "1"), ("out/log", "at 3"), ("tmp/x3/f", "")]), [""; 0]);
        assert_eq!(
            differences(&[("out/a", "2"), ("out/old", ""), ("tmp/x3/f", "")]),
            ["content of /out/a", "missing /out/log", "extra /out/old"]
        );
    }
}
