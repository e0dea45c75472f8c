//! Saved build outputs and downloads expire by themselves. Nothing else does.
//!
//! A run that saved some leaves a note with their size in one folder, so that a later run finds
//! what is due without opening every run.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::changes::store;
use crate::{Run, gc, private, undo};

/// An empty file that tells undo why these saved files are missing.
pub const EXPIRED: &str = "outputs-expired";
const NOTES: &str = "expiring";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// `bytes` counts this run's outputs with those of all later runs.
fn is_due(age: Duration, bytes: u64) -> bool {
    age >= 7 * DAY || (age >= DAY && bytes > 4 << 30) || bytes > 20 << 30
}

/// Notes this run's outputs, and removes those of earlier runs that are due. What fails here is
/// left for the next run, or for `edward gc`.
pub fn after_run(run_folder: &Path) {
    let Some((runs, id)) = run_folder.parent().zip(run_folder.file_name()) else { return };
    let (files, bytes) = gc::measure(&outputs(run_folder));
    remove_due(run_folder, bytes);
    if files > 0 {
        let notes = runs.with_file_name(NOTES);
        let _ = private::folder().create(&notes);
        let _ = fs::write(notes.join(id), bytes.to_string());
    }
}

/// Removes the outputs of other runs that are due once this one holds `total` bytes of them.
pub fn remove_due(run_folder: &Path, mut total: u64) {
    let Some(runs) = run_folder.parent() else { return };
    let notes = runs.with_file_name(NOTES);
    let earlier = fs::read_dir(&notes).into_iter().flatten().flatten().filter_map(|note| {
        let age = note.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        let bytes = fs::read_to_string(note.path()).ok()?.parse::<u64>().unwrap_or(0);
        Some((age, note.file_name(), bytes))
    });
    let mut earlier: Vec<_> = earlier.collect();
    earlier.sort();
    for (age, id, bytes) in earlier {
        let folder = runs.join(&id);
        let with_these = total.saturating_add(bytes);
        if !outputs(&folder).exists() || is_due(age, with_these) && expire(&folder).is_some() {
            let _ = fs::remove_file(notes.join(id));
        } else {
            total = with_these;
        }
    }
}

fn outputs(run_folder: &Path) -> PathBuf {
    run_folder.join(store::FOLDER).join(store::OUTPUTS)
}

fn expire(run_folder: &Path) -> Option<()> {
    let _lock = undo::lock(&Run::open(run_folder).ok()?).ok()?;
    private::file().append(true).create(true).open(run_folder.join(EXPIRED)).ok()?;
    fs::remove_dir_all(outputs(run_folder)).ok()
}

#[cfg(test)]
mod tests {
    use super::{DAY, is_due};

    #[test]
    fn outputs_go_sooner_the_more_there_are() {
        for (days, gibibytes, due) in
            [(6, 4, false), (7, 0, true), (1, 5, true), (0, 20, false), (0, 21, true)]
        {
            assert_eq!(is_due(days * DAY, gibibytes << 30), due, "{days} days, {gibibytes} GiB");
        }
    }
}
