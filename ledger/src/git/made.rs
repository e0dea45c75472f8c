//! A `.git` that the run made in a folder that it found. Undo moves it out whole, or not at all.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use edward_core::{FileFacts, StepId, text};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::claims::Claims;
use super::key::Key;
use super::log::{Log, Record, VERSION};
use super::repository::{Repository, files_below};
use super::saved::{Reading, Saved, link_or_copy};
use super::undo::{Item, Outcome};
use crate::lines::Records;
use crate::run::unescape_path;
use crate::undo::{Options, Point};
use crate::{Liveness, Result, Run};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Made {
    directory: String,
    step: StepId,
    /// Of its state as the run left it. Empty where edward was killed before it saw that.
    digest: String,
    /// Inode and birth time, since undo may move a found repository to the same path. `None`
    /// while an undo has it in the run's folder.
    identity: Option<(u64, u64)>,
}

/// Each `.git` that the run, or one step of it, made in a folder that it found.
pub fn made(run: &Run, step: Option<StepId>) -> Result<Vec<PathBuf>> {
    let made =
        Made::read_all(run)?.into_iter().filter(|it| step.is_none_or(|step| it.step == step));
    Ok(made.map(|it| unescape_path(&it.directory)).collect())
}

impl Made {
    /// `None` where the run has removed it again.
    pub fn new(directory: &Path, step: StepId) -> Option<Self> {
        let (identity, digest) = (Some(identity(directory)?), digest(directory).ok()?);
        Some(Self { directory: text::path(directory).into_owned(), step, digest, identity })
    }

    pub fn read_all(run: &Run) -> Result<Vec<Self>> {
        let mut all = BTreeMap::new();
        for file in [super::FILE, super::UNDO_FILE] {
            for record in Records::<Record>::after_header(&run.folder.join(file), VERSION)? {
                let made = match record? {
                    Record::Made(made) => made,
                    Record::Making { directory, step } if run.liveness == Liveness::Lost => {
                        let Some(found) = identity(&unescape_path(&directory)) else { continue };
                        Self { directory, step, digest: String::new(), identity: Some(found) }
                    }
                    _ => continue,
                };
                all.insert(made.directory.clone(), made);
            }
        }
        Ok(all.into_values().collect())
    }

    /// For one that stays: so do the files that it tracks.
    pub fn claim_files(&self, claims: &mut Claims) {
        if !self.digest.is_empty() {
            let repository = Repository::at(&unescape_path(&self.directory));
            claims.add_tracked(&repository, &Key::new("HEAD"), &[]);
        }
    }

    /// What undo is to do with it, if anything.
    pub fn plan(&self, options: Options) -> Option<Item> {
        let directory = unescape_path(&self.directory);
        let is_wanted = match options.to {
            Point::BeforeRun => false,
            Point::BeforeStep(step) => self.step < step,
            Point::BeforeUndo => true,
        };
        let is_unchanged = || digest(&directory).is_ok_and(|now| now == self.digest);
        let (outcome, detail) = match self.identity {
            None if is_wanted => (Outcome::Restored, "put back"),
            Some(_) if is_wanted || self.identity != identity(&directory) => return None,
            Some(_) if options.force || is_unchanged() => (Outcome::Restored, "removed"),
            Some(_) if self.digest.is_empty() => (
                Outcome::Kept,
                "the run made it, but edward was killed and cannot tell later work from the run's",
            ),
            Some(_) => (Outcome::Kept, "the run made it, but something else has changed it"),
            None => return None,
        };
        let (name, detail) = ("repository".to_owned(), detail.to_owned());
        Some(Item { outcome, repository: directory, name, detail })
    }

    pub fn apply(&self, number: usize, saved: &Saved, log: &mut Log) -> io::Result<()> {
        let (directory, slot) = (unescape_path(&self.directory), saved.made_repository(number));
        let mut note = |identity| {
            log.write(&Record::Made(Self { identity, ..self.clone() })).map_err(io::Error::other)
        };
        if self.identity.is_none() {
            if directory.symlink_metadata().is_ok() {
                return Err(io::Error::other("another one is there now"));
            }
            move_tree(&slot, &directory, || note(identity(&directory)))
        } else if self.identity == identity(&directory) {
            crate::private::folder().recursive(true).create(slot.with_file_name(""))?;
            move_tree(&directory, &slot, || note(None))
        } else {
            // The undo of files has dealt with it.
            Ok(())
        }
    }
}

fn identity(directory: &Path) -> Option<(u64, u64)> {
    let id = FileFacts::from(&directory.symlink_metadata().ok()?).id;
    Some((id.inode, id.born_ns))
}

fn digest(directory: &Path) -> io::Result<String> {
    let (repository, mut context) = (Repository::at(directory), Context::new(&SHA256));
    let mut keys = repository.references()?;
    keys.extend(repository.heads().into_iter().chain([Key::stashes()]));
    let files = files_below(directory, Path::new("")).into_iter().map(|path| Key::from_path(&path));
    keys.extend(files.filter(|key| {
        key.is_state() && key.matters() || ["hooks", "modules"].contains(&key.top())
    }));
    for key in keys {
        let line = serde_json::to_vec(&(&key, Reading::of(&repository, &key)?.value))?;
        context.update(&line);
    }
    Ok(hex::encode(context.finish()))
}

/// Calls `arrived` once `to` is whole.
fn move_tree(from: &Path, to: &Path, arrived: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let copy = |file: &PathBuf| link_or_copy(&from.join(file), &to.join(file));
            ["objects", "refs"].iter().try_for_each(|name| fs::create_dir_all(to.join(name)))?;
            let copied = files_below(from, Path::new("")).iter().try_for_each(copy);
            copied.inspect_err(|_| drop(fs::remove_dir_all(to)))?;
            arrived().and_then(|()| fs::remove_dir_all(from))
        }
        moved => moved.and_then(|()| arrived()),
    }
}
