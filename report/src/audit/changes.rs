//! A run's net change to files, for its report.

use std::path::Path;

use edward_core::{mask, path, text};
use edward_ledger::changes::{ChangedFile, Net};
use edward_ledger::{Home, Run};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::diff::{Excerpt, Patch};

const MAX_FILES: usize = 200;
const GONE: &str = "removed since by something else";

#[derive(Default, Serialize)]
pub struct Changes {
    pub files: Vec<Excerpt>,
    pub files_left_out: usize,
    /// Why the files are only named.
    pub unavailable: Option<String>,
}

impl Changes {
    /// `logged` is what the change log names, which holds whatever has become of the files.
    pub fn of(home: &Home, run: &Run, logged: &[ChangedFile], is_altered: bool) -> Self {
        let workspace = &run.info.workspace;
        let diff = if is_altered {
            // An edited log could name any file on this machine.
            Err("the run's record was altered".to_owned())
        } else if !workspace.is_dir() {
            Err("the workspace is gone".to_owned())
        } else {
            home.diff(run, None).map_err(|error| error.to_string())
        };
        let mut changes = Self::default();
        let diff = match diff {
            Ok(diff) => diff,
            Err(why) => {
                changes.unavailable = Some(why).filter(|_| !logged.is_empty());
                changes.name(logged.iter(), workspace, None);
                return changes;
            }
        };

        let patch = Patch::new(workspace, &diff.files, run.fingerprints().as_ref());
        let (files, count) = patch.excerpts(MAX_FILES);
        (changes.files_left_out, changes.files) = (count - files.len(), files);
        let shared: FxHashSet<_> = diff.changed_since.iter().collect();
        let nets: FxHashMap<_, _> = logged.iter().map(|file| (&file.path, file.change)).collect();
        for file in &mut changes.files {
            if file.change == "removed" && nets.get(&file.absolute) == Some(&Net::Modified) {
                let (absolute, path) = (file.absolute.clone(), file.path.clone());
                let notes = vec![GONE.to_owned()];
                *file = Excerpt { absolute, path, change: "changed", notes, ..Excerpt::default() };
            } else if shared.contains(&file.absolute) {
                file.notes.push("something else has changed it too, and that is included".into());
            }
        }
        let shown: FxHashSet<_> = diff.files.iter().map(|file| &file.path).collect();
        let gone = logged.iter().filter(|file| {
            file.change == Net::Created
                && !shown.contains(&file.path)
                && file.path.symlink_metadata().is_err()
        });
        changes.name(gone, workspace, Some(GONE));
        changes
    }

    fn name<'a>(
        &mut self,
        mut files: impl Iterator<Item = &'a ChangedFile>,
        workspace: &Path,
        note: Option<&str>,
    ) {
        let room = MAX_FILES - self.files.len();
        self.files.extend(files.by_ref().take(room).map(|file| {
            let short = text::path(path::inside(&file.path, workspace).unwrap_or(&file.path));
            Excerpt {
                absolute: file.path.clone(),
                path: mask::secrets(&short).into_owned(),
                change: match file.change {
                    Net::Created => "made",
                    Net::Modified => "changed",
                    Net::Removed => "removed",
                },
                notes: Vec::from_iter(note.map(str::to_owned)),
                ..Excerpt::default()
            }
        }));
        self.files_left_out += files.count();
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }
}

/// `+3 -1`, and the notes.
pub fn describe(file: &Excerpt) -> String {
    let counts = format!("+{} -{}", file.insertions, file.deletions);
    let counts = (file.insertions + file.deletions > 0).then_some(&counts);
    counts.into_iter().chain(&file.notes).map(String::as_str).collect::<Vec<_>>().join("; ")
}
