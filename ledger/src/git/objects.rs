//! Walks and copies objects between a repository and what is saved of it.

use std::collections::BinaryHeap;
use std::io;
use std::path::Path;

use edward_core::text;
use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::objs::{Exists, Find, Kind, TreeRefIter, Write};
use rustc_hash::{FxHashMap, FxHashSet};

use super::index;
use super::key::{self, Key};
use super::repository::{Format, Repository, ids_in};
use super::saved::{Reading, Saved};
use crate::private;

/// How far a commit's date may be before its parent's without misleading a walk.
const CLOCK_SKEW_SECONDS: i64 = 24 * 60 * 60;
const MAX_SUBJECT_BYTES: usize = 60;

/// What a value needs git to have.
#[derive(Clone, Default)]
pub struct Roots {
    /// Each with all that it leads to.
    pub tips: Vec<ObjectId>,
    /// An index names each blob and tree that it needs.
    pub staged: Vec<ObjectId>,
}

impl Roots {
    pub fn of(key: &Key, content: &[u8], hash: gix::hash::Kind) -> Self {
        match key.kind() {
            key::Kind::Index => {
                Self { staged: index::object_ids(content, hash).unwrap_or_default(), tips: vec![] }
            }
            key::Kind::Setting => Self::default(),
            // A patch or a message may name any id at all.
            key::Kind::Leftover if !key.is_reference() => Self::default(),
            key::Kind::Operation if !names_commits(key) => Self::default(),
            _ => Self { tips: ids_in(content, hash), ..Self::default() },
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.tips.extend(&other.tips);
        self.staged.extend(&other.staged);
    }
}

fn names_commits(key: &Key) -> bool {
    let ends = ["_HEAD", "AUTOSTASH", "/orig-head", "/onto", "/autostash", "/head", "-todo"];
    ends.iter().any(|end| key.as_str().ends_with(end))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copying {
    ToSaved,
    ToRepository,
    /// Only finds out whether `ToRepository` would find everything.
    Nowhere,
}

struct Commit {
    time: i64,
    parents: Vec<ObjectId>,
    is_hidden: bool,
    is_queued: bool,
}

pub struct Objects {
    live: gix::odb::Handle,
    saved: Option<gix::odb::Handle>,
    format: Format,
    /// The commits whose parents the repository is not meant to have.
    pub shallow: Vec<ObjectId>,
    buffer: Vec<u8>,
    scratch: Vec<u8>,
}

impl Objects {
    pub fn open(repository: &Repository, mirror: &Path, make_mirror: bool) -> io::Result<Self> {
        let format = repository.format();
        let open = |directory: &Path| gix::odb::at(directory.join("objects"), format.hash);
        if make_mirror {
            private::folder().recursive(true).create(mirror.join("objects"))?;
        }
        let shallow = ids_in(&repository.bytes(&Key::new("shallow")), format.hash);
        let (live, saved) = (open(&repository.directory)?, open(mirror).ok());
        Ok(Self { live, saved, format, shallow, buffer: Vec::new(), scratch: Vec::new() })
    }

    /// Leaves the object's content in `buffer`.
    fn find(&mut self, id: ObjectId) -> Option<Kind> {
        let mut stores = std::iter::once(&self.live).chain(&self.saved);
        stores.find_map(|store| {
            let data = store.try_find(&id, &mut self.scratch).ok()??;
            data.data.clone_into(&mut self.buffer);
            Some(data.kind)
        })
    }

    /// The values of this header in the commit or tag that was found last.
    fn headers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let headers = self.buffer.lines().take_while(|line| !line.is_empty());
        headers.filter_map(move |line| line.strip_prefix(name.as_bytes())?.strip_prefix(b" "))
    }

    fn linked(&self, header: &str) -> Vec<ObjectId> {
        self.headers(header).filter_map(|hex| ObjectId::from_hex(hex).ok()).collect()
    }

    pub fn subject(&mut self, id: ObjectId) -> String {
        let message = self.find(id).and_then(|_| self.buffer.split_once_str("\n\n"));
        let line = message.and_then(|(_, message)| message.lines().next()).unwrap_or_default();
        text::clip(&edward_core::mask::secrets(&line.to_str_lossy()), MAX_SUBJECT_BYTES).to_string()
    }

    /// Follows tags to a commit.
    pub fn peel(&mut self, mut id: ObjectId) -> Option<ObjectId> {
        loop {
            match self.find(id)? {
                Kind::Commit => return Some(id),
                Kind::Tag => id = *self.linked("object").first()?,
                _ => return None,
            }
        }
    }

    pub fn parents(&mut self, id: ObjectId) -> Vec<ObjectId> {
        self.commit(id).parents
    }

    /// When it was committed, in seconds since 1970.
    pub fn time(&mut self, id: ObjectId) -> i64 {
        self.commit(id).time
    }

    fn commit(&mut self, id: ObjectId) -> Commit {
        let mut commit =
            Commit { time: 0, parents: Vec::new(), is_hidden: false, is_queued: false };
        if self.find(id) == Some(Kind::Commit) {
            let time =
                self.headers("committer").next().and_then(|line| line.rsplit_str(" ").nth(1));
            commit.time = time.and_then(|time| time.to_str().ok()?.parse().ok()).unwrap_or(0);
            if !self.shallow.contains(&id) {
                commit.parents = self.linked("parent");
            }
        }
        commit
    }

    /// The commits that `tips` reach and `hidden` do not, newest first. One that is missing counts.
    pub fn only_from(&mut self, tips: &[ObjectId], hidden: &[ObjectId]) -> Vec<ObjectId> {
        let mut commits: FxHashMap<ObjectId, Commit> = FxHashMap::default();
        let mut reached: Vec<_> =
            tips.iter().filter_map(|&id| self.peel(id)).map(|id| (id, false)).collect();
        if !reached.is_empty() {
            reached.extend(hidden.iter().filter_map(|&id| Some((self.peel(id)?, true))));
        }
        let (mut queue, mut shown) = (BinaryHeap::new(), Vec::new());
        // The commits that no hidden one has reached so far, oldest first.
        let mut open = std::collections::BTreeSet::new();
        loop {
            for (id, is_hidden) in reached.drain(..) {
                let is_new = !commits.contains_key(&id);
                let commit = commits.entry(id).or_insert_with(|| self.commit(id));
                if !is_new && (commit.is_hidden || !is_hidden) {
                    continue;
                }
                commit.is_hidden = is_hidden;
                if is_hidden {
                    open.remove(&(commit.time, id));
                } else {
                    open.insert((commit.time, id));
                    shown.push(id);
                }
                if !std::mem::replace(&mut commit.is_queued, true) {
                    queue.push((commit.time, id));
                }
            }
            let (Some((time, id)), Some(&(oldest, _))) = (queue.pop(), open.first()) else { break };
            if time < oldest.saturating_sub(CLOCK_SKEW_SECONDS) {
                break;
            }
            if let Some(commit) = commits.get_mut(&id) {
                commit.is_queued = false;
                reached.extend(commit.parents.iter().map(|&parent| (parent, commit.is_hidden)));
            }
        }
        shown.retain(|id| !commits[id].is_hidden);
        shown
    }

    /// Copies what `roots` need and the other side lacks. What `hidden` reach is taken to be safe.
    pub fn copy(&mut self, roots: &Roots, hidden: &[ObjectId], way: Copying) -> io::Result<()> {
        let commits = self.only_from(&roots.tips, hidden);
        let mut seen = FxHashSet::default();
        if way == Copying::ToSaved && !commits.is_empty() {
            // Most of a commit's tree is also in that of a commit that stays.
            self.walk(hidden.iter().take(1).copied().collect(), &mut seen, Copying::Nowhere).ok();
        }
        let tips = roots.tips.iter().copied().filter(|&id| self.peel(id) != Some(id)).collect();
        // Saving takes what it can, so one missing object does not end it.
        let copied = [self.walk(commits, &mut seen, way), self.walk(tips, &mut seen, way)];
        let staged = roots.staged.iter().map(|&id| self.copy_one(id, way));
        staged.chain(copied).fold(Ok(()), Result::and)
    }

    /// Goes through tags and trees, but not to a commit's parents or a tag's commit.
    fn walk(
        &mut self,
        mut waiting: Vec<ObjectId>,
        seen: &mut FxHashSet<ObjectId>,
        way: Copying,
    ) -> io::Result<()> {
        let mut outcome = Ok(());
        while let Some(id) = waiting.pop() {
            if !seen.insert(id) {
                continue;
            }
            let mut leaves = vec![id];
            match self.find(id) {
                Some(Kind::Commit) => waiting.extend(self.linked("tree")),
                Some(Kind::Tag) if self.headers("type").any(|kind| kind == b"commit") => {
                    leaves.extend(self.linked("object"));
                }
                Some(Kind::Tag) => waiting.extend(self.linked("object")),
                Some(Kind::Tree) => {
                    for entry in TreeRefIter::from_bytes(&self.buffer, self.format.hash).flatten() {
                        let id = entry.oid.to_owned();
                        if entry.mode.is_tree() {
                            waiting.push(id);
                        } else if !entry.mode.is_commit() && seen.insert(id) {
                            leaves.push(id);
                        }
                    }
                }
                Some(Kind::Blob) => {}
                None if self.format.is_partial => outcome = outcome.and(Err(missing(id))),
                None => {}
            }
            outcome =
                leaves.into_iter().map(|id| self.copy_one(id, way)).fold(outcome, Result::and);
        }
        outcome
    }

    fn copy_one(&mut self, id: ObjectId, way: Copying) -> io::Result<()> {
        let is_saved = || self.saved.as_ref().is_some_and(|saved| saved.exists(&id));
        let is_done = match way {
            Copying::ToSaved => is_saved(),
            Copying::ToRepository => self.live.exists(&id),
            Copying::Nowhere => self.live.exists(&id) || is_saved(),
        };
        if is_done || id.is_null() {
            return Ok(());
        }
        let Some(kind) = self.find(id) else {
            let is_expected = self.format.is_partial || id.is_empty_tree();
            return if is_expected { Ok(()) } else { Err(missing(id)) };
        };
        let to = if way == Copying::ToSaved { self.saved.as_ref() } else { Some(&self.live) };
        let written = to.map(|to| to.write_buf(kind, &self.buffer)).transpose().map_err(failure)?;
        if written == Some(id) { Ok(()) } else { Err(missing(id)) }
    }
}

fn missing(id: ObjectId) -> io::Error {
    let message = format!("object {id} is gone from the repository, and has no whole saved copy");
    io::Error::new(io::ErrorKind::NotFound, message)
}

fn failure(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(error.to_string())
}

/// Saves what `roots` need, so that a later `git gc` cannot take it. `successors` are the commits
/// that have taken their place.
pub fn preserve(
    repository: &Repository,
    number: usize,
    saved: &Saved,
    mut roots: Roots,
    successors: &[ObjectId],
) -> io::Result<()> {
    let (hash, index) = (repository.format().hash, Key::new("index"));
    if !roots.staged.is_empty() {
        let now = Reading::of(repository, &index)?.bytes();
        let staged = Roots::of(&index, &now, hash).staged;
        let staged: FxHashSet<_> = staged.into_iter().collect();
        roots.staged.retain(|id| !staged.contains(id));
    }
    if roots.tips.is_empty() && roots.staged.is_empty() {
        return Ok(());
    }
    let mut objects = Objects::open(repository, &saved.mirror(number), true)?;
    // Where history was only added to, the few objects of the old index are all that is at risk.
    let is_rewritten = !objects.only_from(&roots.tips, successors).is_empty();
    if is_rewritten && saved.link_all_objects(number, &repository.directory).is_ok() {
        return Ok(());
    }
    let mut stays = Vec::from_iter(repository.resolve(&Key::new("HEAD")));
    stays.extend(successors);
    objects.copy(&roots, &stays, Copying::ToSaved)
}
