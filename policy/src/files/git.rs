//! What git knows of a file.
//!
//! Repositories are read in this process. Running `git` would let a repository's configuration
//! start programs outside the floor.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::bstr::BStr;
use gix::index::entry::{Mode, Stat};

use super::paths::{self, below};

const MAX_OPEN_REPOSITORIES: usize = 16;

/// The git directories of a work tree whose `.git` is a file that points elsewhere.
pub fn outside_directories(work_tree: &Path) -> Vec<PathBuf> {
    let pointer = |file: PathBuf, prefix: &str| {
        let text = fs::read(&file).ok()?;
        let target = OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii());
        file.with_file_name(target).canonicalize().ok()
    };
    let Some(own) = pointer(work_tree.join(".git"), "gitdir:") else { return Vec::new() };
    let directory = pointer(own.join("commondir"), "").unwrap_or(own);
    // The pointer is workspace content, so it opens up only what really is a git directory.
    is_git_directory(&directory).then_some(directory).into_iter().collect()
}

pub fn is_git_directory(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

/// Where a work tree's hooks are, if a symlink or `core.hooksPath` leads out of its `.git`.
///
/// The configuration is only skimmed, since start-up has no time to open the repository.
pub fn hooks_elsewhere(work_tree: &Path) -> Option<PathBuf> {
    let git = work_tree.join(".git");
    let configuration = git.join("config");
    let text = configuration.is_file().then(|| fs::read_to_string(configuration).ok())??;
    let mut settings = text.lines().rev().filter_map(|line| line.split_once('='));
    let hooks = match settings.find(|(key, _)| key.trim().eq_ignore_ascii_case("hooksPath")) {
        Some((_, folder)) => paths::real(&work_tree.join(folder.trim().trim_matches('"'))),
        None => paths::real(&work_tree.join(".git/hooks")),
    };
    // husky writes its folder afresh at each `npm install`.
    let is_apart = !hooks.starts_with(git)
        && !work_tree.starts_with(&hooks)
        && !hooks.starts_with(work_tree.join(".husky"));
    (is_apart && hooks.is_dir()).then_some(hooks)
}

pub struct Repository {
    pub work_tree: PathBuf,
    repository: gix::Repository,
    index: gix::worktree::Index,
    ignore_rules: Option<gix::worktree::Stack>,
}

impl Repository {
    /// The repository whose work tree holds `path`.
    pub fn around(path: &Path) -> Option<Self> {
        Self::open(work_tree_of(path)?)
    }

    fn open(work_tree: &Path) -> Option<Self> {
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

    /// The wanted tracked files whose content, staged or not, differs from HEAD's.
    pub fn uncommitted(&self, is_wanted: impl Fn(&Path) -> bool) -> Option<Vec<PathBuf>> {
        let head = self.repository.head_tree_id_or_empty().ok()?;
        let committed = self.repository.index_from_tree(&head).ok()?;
        let changed = self.index.entries().iter().filter_map(|entry| {
            let relative = entry.path(&self.index);
            let path = self.work_tree.join(OsStr::from_bytes(relative));
            if !is_wanted(&path) || entry.mode.is_submodule() {
                return None;
            }
            let in_head = committed.entry_by_path(relative).map(|entry| entry.id);
            let is_changed = in_head != Some(entry.id)
                || self.content_id(&path).is_some_and(|content| content != entry.id);
            is_changed.then_some(path)
        });
        Some(changed.collect())
    }

    /// Whether `content` is what `path` holds in `commit`, or in HEAD where that is `None`.
    pub fn is_committed(&self, path: &Path, content: &[u8], commit: Option<&str>) -> bool {
        self.committed(path, commit).is_some_and(|id| Some(id) == self.hash(content))
    }

    pub fn is_in_commit(&self, path: &Path, commit: Option<&str>) -> bool {
        self.committed(path, commit).is_some()
    }

    fn committed(&self, path: &Path, commit: Option<&str>) -> Option<ObjectId> {
        let commit = match commit {
            Some(hex) => self.repository.find_commit(hex.parse::<ObjectId>().ok()?).ok()?,
            None => self.repository.head_commit().ok()?,
        };
        let relative = below(path, &self.work_tree)?;
        Some(commit.tree().ok()?.lookup_entry_by_path(relative).ok()??.object_id())
    }

    /// Whether moving HEAD's branch to `revision` would leave no reference that reaches `commit`.
    pub fn would_orphan(&self, commit: &str, revision: &str) -> bool {
        let git = &self.repository;
        let orphans = || {
            let commit = commit.parse::<ObjectId>().ok()?;
            let reaches = |tip: ObjectId| {
                git.merge_base(tip, commit).is_ok_and(|base| base.is_some_and(|id| id == commit))
            };
            let destination =
                git.rev_parse_single(revision).ok()?.object().ok()?.peel_to_commit().ok()?.id;
            let (branch, references) = (git.head_name().ok()?, git.references().ok()?);
            let others = references.all().ok()?.flatten();
            let others = others
                .filter(|other| branch.as_ref().is_none_or(|name| other.name() != name.as_ref()));
            let mut tips = others.filter_map(|mut other| Some(other.peel_to_id().ok()?.detach()));
            Some(
                reaches(git.head_id().ok()?.detach())
                    && !reaches(destination)
                    && !tips.any(reaches),
            )
        };
        orphans().unwrap_or(false)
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
            return self.hash(fs::read_link(path).ok()?.as_os_str().as_bytes());
        }
        self.hash(&metadata.is_file().then(|| fs::read(path).ok())??)
    }

    fn hash(&self, content: &[u8]) -> Option<ObjectId> {
        gix::objs::compute_hash(self.repository.object_hash(), gix::objs::Kind::Blob, content).ok()
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a BStr> {
        below(path, &self.work_tree).map(|relative| relative.as_os_str().as_bytes().into())
    }
}

/// Repositories that were read since an index last changed.
#[derive(Default)]
pub struct Repositories {
    open: HashMap<PathBuf, Option<Repository>>,
}

impl Repositories {
    pub fn around(&mut self, path: &Path) -> Option<&mut Repository> {
        self.at(work_tree_of(path)?)
    }

    /// A repository that cannot be read is taken to track everything.
    pub fn tracks(&mut self, path: &Path) -> bool {
        work_tree_of(path).is_some_and(|work_tree| {
            self.at(work_tree).is_none_or(|repository| repository.tracks(path))
        })
    }

    pub fn forget(&mut self) {
        self.open.clear();
    }

    fn at(&mut self, work_tree: &Path) -> Option<&mut Repository> {
        if self.open.len() > MAX_OPEN_REPOSITORIES {
            self.forget();
        }
        let slot = self.open.entry(work_tree.to_owned());
        slot.or_insert_with(|| Repository::open(work_tree)).as_mut()
    }
}

pub fn is_work_tree(folder: &Path) -> bool {
    let marker = folder.join(".git");
    marker.metadata().is_ok_and(|metadata| {
        // Tools leave an empty `.git` to keep git out of a cache.
        if metadata.is_dir() { marker.join("HEAD").exists() } else { metadata.len() > 0 }
    })
}

fn work_tree_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| is_work_tree(folder))
}
