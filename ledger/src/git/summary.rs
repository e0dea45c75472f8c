//! What a run did to references, for people.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use edward_core::{StepId, text};
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::history::History;
use super::key::{Key, Kind};
use super::log::{Change, Value};
use super::objects::Objects;
use super::repository::{Repository, ids_in};
use super::saved::Saved;
use crate::undo::Point;
use crate::{Result, Run};

const SHORT_ID: usize = 12;
const MAX_DROPPED: usize = 100;
const MAX_LISTED_COMMITS: usize = 100;

/// A reference that a run made, moved or deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Moved {
    /// The git directory.
    pub repository: PathBuf,
    pub name: String,
    /// An object id, or the name of another reference. `None` where it did not exist.
    pub from: Option<String>,
    pub to: Option<String>,
}

impl fmt::Display for Moved {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let change = describe(self.from.as_deref(), self.to.as_deref());
        write!(formatter, "{}: {change}", text::printable(&self.name))
    }
}

/// Commits that a reference reached before the run, and that none reaches after it.
#[derive(Clone, Debug, Serialize)]
pub struct Dropped {
    /// The git directory, escaped.
    pub repository: String,
    /// What reached them.
    pub reference: String,
    /// Of the newest commit.
    pub subject: String,
    pub count: usize,
    /// The newest of them, newest first.
    pub commits: Vec<String>,
}

impl fmt::Display for Dropped {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reference, subject, count, commits, .. } = self;
        write!(formatter, "{} \"{subject}\"", commits.first().map_or("", |id| short(id)))?;
        if *count > 1 {
            write!(formatter, " and {} more", count - 1)?;
        }
        write!(formatter, " (was {reference})")
    }
}

/// The references that the run changed, or that it changed in one step.
pub fn moved(run: &Run, step: Option<StepId>) -> Result<Vec<Moved>> {
    let mut moved = Vec::new();
    for history in History::read_all(&run.folder)?.into_values() {
        let tracks = history.tracks.iter();
        for (key, track) in tracks.filter(|(key, _)| is_named_reference(key)) {
            let is_wanted = |it: &&Change| it.from != it.to && step.is_none_or(|n| it.step == n);
            let changes: Vec<_> = track.run.iter().filter(is_wanted).collect();
            if let (Some(first), Some(last)) = (changes.first(), changes.last())
                && first.from != last.to
            {
                let (from, to) = (target(&first.from), target(&last.to));
                let (repository, name) = (history.directory().to_owned(), key.as_str().to_owned());
                moved.push(Moved { repository, name, from, to });
            }
        }
    }
    Ok(moved)
}

pub(super) fn is_named_reference(key: &Key) -> bool {
    matches!(key.kind(), Kind::Head | Kind::Reference)
}

pub(super) fn target(value: &Value) -> Option<String> {
    let Value::Reference(text) = value else { return None };
    Some(text.strip_prefix("ref: ").unwrap_or(text).to_owned())
}

pub(super) fn describe(from: Option<&str>, to: Option<&str>) -> String {
    let [from, to] = [from, to].map(|it| text::printable(it.map_or("none", short)).into_owned());
    format!("{from} -> {to}")
}

pub(super) fn short(target: &str) -> &str {
    let is_id = target.bytes().all(|byte| byte.is_ascii_hexdigit());
    target.get(..SHORT_ID).filter(|_| is_id).unwrap_or(target)
}

pub(super) fn dropped(
    history: &History,
    repository: &Repository,
    number: usize,
    saved: &Saved,
) -> Vec<Dropped> {
    let (hash, mut former) = (repository.format().hash, Vec::new());
    for (key, track) in &history.tracks {
        let is_stashes = key.kind() == Kind::Stashes;
        if (is_stashes || is_named_reference(key) && key.as_str() != "refs/stash")
            && let Some(first) = track.since(Point::BeforeRun).first()
            && let Ok(Some(content)) = saved.content(repository, key, &first.from)
        {
            let ids = ids_in(&content.bytes, hash).into_iter().rev().enumerate();
            former.extend(ids.map(|(place, id)| match is_stashes {
                true => (format!("stash@{{{place}}}"), key, id),
                false => (key.as_str().to_owned(), key, id),
            }));
        }
    }
    let open = || Objects::open(repository, &saved.mirror(number), false).ok();
    let Some(mut objects) = (!former.is_empty()).then(open).flatten() else { return Vec::new() };
    let ids: Vec<_> = former.iter().map(|(.., id)| *id).collect();
    // Most references only move forward, which shows without reading all the others.
    let keys: BTreeSet<_> = former.iter().map(|(_, key, _)| *key).collect();
    let successors = keys.iter().flat_map(|key| ids_in(&repository.bytes(key), hash));
    if objects.only_from(&ids, &Vec::from_iter(successors)).is_empty() {
        return Vec::new();
    }
    let Ok(tips) = repository.tips() else { return Vec::new() };
    let mut unnamed: FxHashSet<_> = objects.only_from(&ids, &tips).into_iter().collect();

    let dropped = former.into_iter().filter_map(|(reference, _, id)| {
        let newest = objects.peel(id).filter(|newest| unnamed.remove(newest))?;
        let (mut commits, mut next) = (vec![newest], 0);
        while let Some(&commit) = commits.get(next) {
            commits.extend(objects.parents(commit).into_iter().filter(|it| unnamed.remove(it)));
            next += 1;
        }
        Some(Dropped {
            repository: text::path(&repository.directory).into_owned(),
            reference,
            subject: objects.subject(newest),
            count: commits.len(),
            commits: commits.iter().take(MAX_LISTED_COMMITS).map(ToString::to_string).collect(),
        })
    });
    dropped.take(MAX_DROPPED).collect()
}
