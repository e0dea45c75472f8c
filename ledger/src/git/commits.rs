//! The commits that a run added to branches.

use std::path::PathBuf;

use gix::ObjectId;
use rustc_hash::FxHashSet;

use super::history::{History, Track};
use super::key::Kind;
use super::log::{Change, Value};
use super::objects::Objects;
use super::repository::Repository;
use super::saved::Saved;
use super::summary::target;
use crate::{Result, Run};

#[derive(Clone, Debug)]
pub struct Commit {
    /// The git directory.
    pub repository: PathBuf,
    pub reference: String,
    pub id: String,
    /// Empty where the repository no longer has the commit.
    pub subject: String,
}

#[derive(Clone, Debug, Default)]
pub struct Added {
    pub count: usize,
    /// The first of them, newest first on each branch.
    pub commits: Vec<Commit>,
}

/// Leaves out what the run only fetched, and lists `most` of the rest.
pub fn added(run: &Run, most: usize) -> Result<Added> {
    let (saved, mut added) = (Saved::new(&run.folder), Added::default());
    let head = run.head.as_ref().and_then(|id| ObjectId::from_hex(id.as_bytes()).ok());
    // A push to a local repository adds the same commits there.
    let mut seen = FxHashSet::default();
    for (number, history) in History::read_all(&run.folder)? {
        let mut branches = (history.tracks.iter())
            .filter(|(key, _)| key.kind() == Kind::Head || key.as_str().starts_with("refs/heads/"))
            .filter_map(|(key, track)| Some((key, track, id_of(&moves(track).next_back()?.to)?)))
            .peekable();
        let open =
            || Objects::open(&Repository::at(history.directory()), &saved.mirror(number), false);
        let Some(Ok(mut objects)) = branches.peek().is_some().then(open) else { continue };
        let found = found_tips(&history);
        for (key, track, tip) in branches {
            // A new branch brings along the history that it starts from, which is not the run's.
            let start = moves(track).next().filter(|first| id_of(&first.from).is_none());
            let start = start.and_then(|first| id_of(&first.to));
            let old_start = start.filter(|&id| objects.time(id) < run.started.as_second());
            let hidden: Vec<_> = found.iter().copied().chain(head).chain(old_start).collect();
            let mut ids = objects.only_from(&[tip], &hidden);
            if start != old_start {
                ids.retain(|&id| objects.time(id) >= run.started.as_second());
            }
            for id in ids.into_iter().filter(|&id| seen.insert(id)) {
                added.count += 1;
                if added.commits.len() < most {
                    added.commits.push(Commit {
                        repository: history.directory().to_owned(),
                        reference: key.as_str().to_owned(),
                        id: id.to_string(),
                        subject: objects.subject(id),
                    });
                }
            }
        }
    }
    Ok(added)
}

/// Where the references that the run moved had been, and what it fetched.
fn found_tips(history: &History) -> Vec<ObjectId> {
    let mut tips = Vec::new();
    for (key, track) in history.tracks.iter().filter(|(key, _)| key.kind() == Kind::Reference) {
        tips.extend(moves(track).next().and_then(|first| id_of(&first.from)));
        if key.as_str().starts_with("refs/remotes/") {
            let fetched = moves(track).take_while(|change| !change.pushed);
            tips.extend(fetched.filter_map(|change| id_of(&change.to)));
        }
    }
    tips
}

fn moves(track: &Track) -> impl DoubleEndedIterator<Item = &Change> {
    track.run.iter().filter(|change| change.from != change.to)
}

fn id_of(value: &Value) -> Option<ObjectId> {
    ObjectId::from_hex(target(value)?.as_bytes()).ok()
}
