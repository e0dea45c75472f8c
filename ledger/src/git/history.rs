//! What the logs of a run and of its undos say about each repository.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::key::{Key, Kind};
use super::log::{Change, Record, VERSION, Value};
use super::objects::{self, Roots};
use super::repository::{Repository, ids_in};
use super::saved::Saved;
use crate::Result;
use crate::lines::Records;
use crate::run::unescape_path;
use crate::undo::Point;

#[derive(Default)]
pub struct History {
    /// Each path that its git directory has had, oldest first.
    places: Vec<PathBuf>,
    pub tracks: BTreeMap<Key, Track>,
}

/// The changes to one key, oldest first.
#[derive(Default)]
pub struct Track {
    pub run: Vec<Change>,
    pub undos: Vec<Change>,
    pub seen: Option<Value>,
}

impl History {
    pub fn read_all(run_folder: &Path) -> Result<BTreeMap<usize, Self>> {
        let mut all: BTreeMap<usize, Self> = BTreeMap::new();
        for file in [super::FILE, super::UNDO_FILE] {
            for record in Records::<Record>::after_header(&run_folder.join(file), VERSION)? {
                match record? {
                    Record::Directory { repository, directory } => {
                        all.entry(repository).or_default().places.push(unescape_path(&directory));
                    }
                    Record::Change { repository, key, change } => {
                        let track = all.entry(repository).or_default().track(key);
                        track.settle(&change.from);
                        if file == super::FILE { &mut track.run } else { &mut track.undos }
                            .push(change);
                    }
                    Record::Seen { repository, key, is } => {
                        all.entry(repository).or_default().track(key).seen = Some(is);
                    }
                    Record::Making { .. } | Record::Made(_) => {}
                    Record::Left { repository, key, is } => {
                        all.entry(repository).or_default().track(key).settle(&is);
                    }
                }
            }
        }
        all.retain(|_, history| !history.places.is_empty());
        Ok(all)
    }

    fn track(&mut self, key: Key) -> &mut Track {
        self.tracks.entry(key).or_default()
    }

    /// Where the repository is now, or where it was found if it is gone.
    pub fn directory(&self) -> &Path {
        self.places.iter().rfind(|place| Repository::exists(place)).unwrap_or(&self.places[0])
    }

    /// Saves the objects behind each value that the run replaced.
    pub fn preserve(
        &self,
        repository: &Repository,
        number: usize,
        saved: &Saved,
    ) -> io::Result<()> {
        let (mut roots, mut successors) = (Roots::default(), Vec::new());
        let hash = repository.format().hash;
        for (key, track) in self.tracks.iter().filter(|(key, _)| key.matters()) {
            for change in track.run.iter().filter(|change| change.from != change.to) {
                if let Ok(Some(content)) = saved.content(repository, key, &change.from) {
                    roots.add(&Roots::of(key, &content.bytes, hash));
                }
            }
            if key.kind() == Kind::Reference {
                successors.extend(ids_in(&repository.bytes(key), hash));
            }
            roots.staged.sort_unstable();
            roots.staged.dedup();
        }
        objects::preserve(repository, number, saved, roots, &successors)
    }
}

impl Track {
    /// Fills in what the last write left, now that it is known.
    pub fn settle(&mut self, value: &Value) {
        if let Some(last) = self.run.last_mut().filter(|last| last.to == Value::Unknown) {
            last.to = value.clone();
        }
    }

    /// The run's changes that going back to `point` takes back.
    pub fn since(&self, point: Point) -> &[Change] {
        let is_taken_back = |change: &Change| match point {
            Point::BeforeRun => true,
            Point::BeforeStep(step) => change.step >= step,
            Point::BeforeUndo => false,
        };
        let first = self.run.iter().position(|it| it.from != it.to && is_taken_back(it));
        &self.run[first.unwrap_or(self.run.len())..]
    }

    pub fn has_had(&self, value: &Value) -> bool {
        self.run.iter().chain(&self.undos).any(|it| it.from == *value || it.to == *value)
    }
}
