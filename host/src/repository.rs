//! What git knows of a file.
//!
//! Repositories are read in this process. Running `git` would let a repository's configuration
//! start programs outside the sandbox.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{SystemTime, UNIX_EPOCH};

use edward_core::host::{DroppedCommit, ResetFiles};
use edward_core::path::below;
use gix::ObjectId;
use gix::bstr::BStr;
use gix::index::entry::{Mode, Stat};
use gix::objs::Kind;

use crate::files;

const MAX_DROPPED_COMMITS: usize = 10_000;

/// What tells the job's edits from the user's.
#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub launch_commit: Option<&'a str>,
    /// What a file held before the run first changed it.
    pub original: &'a dyn Fn(&Path) -> Option<(File, u64)>,
    /// Whether an earlier run of the job left the file edited, with this content.
    pub was_left: &'a dyn Fn(&Path, ObjectId) -> bool,
}

pub struct Repository {
    work_tree: PathBuf,
    repository: gix::Repository,
    index: gix::worktree::Index,
    ignore_rules: Option<gix::worktree::Stack>,
}

impl Repository {
    pub fn open(work_tree: &Path) -> Option<Self> {
        let opened = gix::open(work_tree).and_then(|repository| {
            let index = repository.index_or_empty()?;
            Ok(Self { work_tree: work_tree.to_owned(), repository, index, ignore_rules: None })
        });
        opened.inspect_err(|error| tracing::debug!("cannot read {work_tree:?}: {error}")).ok()
    }

    /// Whether `path` is tracked, or is a folder that holds something tracked.
    pub fn tracks(&self, path: &Path) -> bool {
        self.relative(path).is_some_and(|relative| {
            relative.is_empty()
                || self.index.entry_range(relative).is_some()
                || self.index.path_is_directory(relative)
        })
    }

    pub fn ignores(&mut self, path: &Path, is_folder: bool) -> bool {
        let Some(relative) = below(path, &self.work_tree) else { return false };
        if self.ignore_rules.is_none() {
            let rules = self.repository.excludes(&self.index, None, Default::default());
            self.ignore_rules = rules.ok().map(|rules| rules.detach());
        }
        let mode = if is_folder { Mode::DIR } else { Mode::FILE };
        self.ignore_rules.as_mut().is_some_and(|rules| {
            let entry = rules.at_path(relative, Some(mode), &self.repository.objects);
            entry.is_ok_and(|entry| entry.is_excluded())
        })
    }

    /// Whether git could give back what the file now holds.
    pub fn has_content_of(&self, path: &Path) -> bool {
        self.content_id(path).is_some_and(|id| self.repository.has_object(id))
    }

    pub fn is_in_head(&self, path: &Path) -> bool {
        self.head().is_some_and(|head| self.is_in_commit(path, &head))
    }

    pub fn head(&self) -> Option<String> {
        Some(self.repository.head_id().ok()?.to_string())
    }

    pub fn is_as_in(&self, path: &Path, commit: &str) -> Option<bool> {
        Some(self.id_in_commit(path, commit)? == self.content_id(path)?)
    }

    pub fn is_in_commit(&self, path: &Path, commit: &str) -> bool {
        self.id_in_commit(path, commit).is_some()
    }

    /// The content of a tracked file that differs from HEAD's, if only the job has edited it.
    pub fn jobs_edit(&self, path: &Path, past: Past<'_>) -> Option<ObjectId> {
        self.index.entry_by_path(self.relative(path)?)?;
        let head = self.head()?;
        let (now, in_head) = (self.content_id(path)?, self.id_in_commit(path, &head));
        let was_clean = || {
            let before = self.hash((past.original)(path)?)?;
            let at_launch = || self.id_in_commit(path, past.launch_commit?);
            Some([in_head, at_launch()].contains(&Some(before)) || (past.was_left)(path, before))
        };
        (in_head != Some(now) && ((past.was_left)(path, now) || was_clean()?)).then_some(now)
    }

    fn id_in_commit(&self, path: &Path, commit: &str) -> Option<ObjectId> {
        let tree = self.repository.find_tree(self.tree_of(commit)?).ok()?;
        Some(tree.lookup_entry_by_path(below(path, &self.work_tree)?).ok()??.object_id())
    }

    /// The first of `files` whose uncommitted changes are not all the job's own. The outer `None`
    /// is for a repository that cannot be read.
    pub fn users_edit(
        &self,
        files: &ResetFiles<'_>,
        Past { launch_commit, original, was_left }: Past<'_>,
    ) -> Option<Option<PathBuf>> {
        let git = &self.repository;
        // Each tree is read once, since a lookup for each file would be quadratic in a flat folder.
        let head = git.index_from_tree(&git.head_tree_id_or_empty().ok()?).ok()?;
        let launch_tree = launch_commit.and_then(|commit| self.tree_of(commit));
        let launch = launch_tree.and_then(|tree| git.index_from_tree(&tree).ok());
        let id_in = |commit: Option<&gix::index::File>, path: &Path| {
            Some(commit?.entry_by_path(self.relative(path)?)?.id)
        };
        let mut entries = self.index.entries().iter().filter(|entry| !entry.mode.is_submodule());
        Some(entries.find_map(|entry| {
            let path = self.work_tree.join(OsStr::from_bytes(entry.path(&self.index)));
            (files.is_named)(&path).then_some(())?;
            let (in_head, now) = (id_in(Some(&head), &path), self.content_id(&path));
            (in_head != Some(entry.id) || now.is_some_and(|id| id != entry.id)).then_some(())?;
            let first_path = (files.path_at_launch)(&path)?;
            // After `git mv` or on an orphan branch, HEAD lacks what the first commit still has.
            let is_only_restaged =
                in_head.is_none() && now.is_some() && now == id_in(launch.as_ref(), &first_path);
            let is_left = |id: Option<ObjectId>| {
                let is_staged_by_other =
                    ![in_head, now].contains(&Some(entry.id)) && !was_left(&path, entry.id);
                !is_staged_by_other && id.is_some_and(|id| was_left(&path, id))
            };
            let was_clean = || {
                let before = original(&path).and_then(|content| self.hash(content));
                is_left(before)
                    || before.is_some()
                        && [in_head, id_in(launch.as_ref(), &path)].contains(&before)
            };
            (!is_only_restaged && !is_left(now) && !was_clean()).then_some(path)
        }))
    }

    /// Nothing is dropped where git would fail, as on a revision that does not exist.
    pub fn dropped_commits(&self, revision: &str, launched: SystemTime) -> Vec<DroppedCommit> {
        let git = &self.repository;
        let dropped = || {
            let destination = git.rev_parse_single(revision).ok()?;
            let destination = destination.object().ok()?.peel_to_commit().ok()?.id;
            let (branch, references) = (git.head_name().ok()?, git.references().ok()?);
            let others = (references.all().ok()?.flatten())
                .filter(|other| branch.as_ref().is_none_or(|name| other.name() != name.as_ref()));
            let tips = others.filter_map(|mut other| Some(other.peel_to_commit().ok()?.id));
            let walk = git.rev_walk([git.head_id().ok()?]).with_hidden(tips.chain([destination]));
            let commits = walk.all().ok()?.map_while(Result::ok).take(MAX_DROPPED_COMMITS);
            Some(commits.map(|commit| describe_commit(git, commit.id, launched)).collect())
        };
        dropped().unwrap_or_default()
    }

    fn tree_of(&self, commit: &str) -> Option<ObjectId> {
        let commit = self.repository.find_commit(commit.parse::<ObjectId>().ok()?).ok()?;
        Some(commit.tree_id().ok()?.detach())
    }

    /// Trusts the index where the file is untouched, which also covers filtered content.
    fn content_id(&self, path: &Path) -> Option<ObjectId> {
        let metadata = gix::index::fs::Metadata::from_path_no_follow(path).ok()?;
        if let Some(entry) = self.index.entry_by_path(self.relative(path)?)
            && Stat::from_fs(&metadata)
                .is_ok_and(|now| entry.stat.matches(&now, Default::default()))
            && !entry.stat.is_racy(self.index.timestamp(), Default::default())
        {
            return Some(entry.id);
        }
        if metadata.is_symlink() {
            let target = fs::read_link(path).ok()?;
            let target = target.as_os_str().as_bytes();
            return self.hash((target, target.len() as u64));
        }
        self.hash(files::open(path)?)
    }

    fn hash(&self, (mut content, length): (impl Read, u64)) -> Option<ObjectId> {
        let (kind, never) = (self.repository.object_hash(), AtomicBool::new(false));
        let progress = &mut gix::progress::Discard;
        gix::objs::compute_stream_hash(kind, Kind::Blob, &mut content, length, progress, &never)
            .ok()
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a BStr> {
        below(path, &self.work_tree).map(|relative| relative.as_os_str().as_bytes().into())
    }
}

pub fn describe_commit(git: &gix::Repository, id: ObjectId, launched: SystemTime) -> DroppedCommit {
    let launched = launched.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
    let hex = id.to_string();
    let loose = git.common_dir().join("objects").join(&hex[..2]).join(&hex[2..]);
    let time = git.find_commit(id).ok().and_then(|commit| commit.time().ok());
    DroppedCommit {
        loose_file: files::facts(&loose).map(|facts| facts.id),
        is_dated_after_launch: time.is_some_and(|time| time.seconds > launched),
        id: hex,
    }
}
