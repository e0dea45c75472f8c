//! Tells which repository a path is in, and whether undo covers that repository.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::StepId;
use edward_core::path::{ancestors, below, is_under};
use rustc_hash::{FxHashMap, FxHashSet};

use super::key::Key;
use super::repository::{Content, Repository};

/// Past this many, what is known of repositories that undo does not cover is forgotten.
const MAX_UNCOVERED: usize = 16_384;

/// The shared git directory of the work tree around `folder`, and the key of that tree's HEAD.
pub fn repository_around(folder: &Path) -> Option<(PathBuf, Key)> {
    let follow = |file: &Path, prefix: &str| {
        let text = Content::read(file).ok()??.bytes;
        let target = OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii());
        file.with_file_name(target).canonicalize().ok()
    };
    let marker = folder.ancestors().map(|at| at.join(".git")).find(|at| at.exists())?;
    let own = follow(&marker, "gitdir:").or_else(|| marker.canonicalize().ok())?;
    let shared = follow(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
    let head = Key::from_path(&own.strip_prefix(&shared).ok()?.join("HEAD"));
    Some((shared, head))
}

pub struct Locator {
    workspace: PathBuf,
    pub granted: Vec<PathBuf>,
    /// The workspace's git directory, which may have any name. It is looked up at first need.
    own: Option<Option<PathBuf>>,
    /// Each repository's number, under every path that it has had.
    found: FxHashMap<OsString, usize>,
    count: usize,
    moved_away: FxHashSet<PathBuf>,
    uncovered: FxHashSet<PathBuf>,
    /// The folder that the run made last.
    last_made: PathBuf,
    /// Each `.git` that the run made in a folder that it may have found, with the step.
    pub made: BTreeMap<PathBuf, StepId>,
}

impl Locator {
    pub fn new(workspace: &Path) -> Self {
        let (granted, found, moved_away, uncovered, last_made, made) = Default::default();
        let workspace = workspace.to_owned();
        Self {
            workspace,
            granted,
            own: None,
            found,
            count: 0,
            moved_away,
            uncovered,
            last_made,
            made,
        }
    }

    /// The number and the git directory of the covered repository that holds `path`.
    pub fn locate<'a>(&mut self, path: &'a Path) -> Option<(usize, &'a Path)> {
        let outer = self.outer_directory(path)?;
        // A submodule's git directory lies in its parent's, under a name of any depth.
        let inner = ancestors(path).skip(1).take_while(|it| it.as_os_str() != outer.as_os_str());
        let mut inner = inner.filter(|folder| {
            let rest = below(folder, outer).map_or(&[][..], |rest| rest.as_os_str().as_bytes());
            rest.split(|&byte| byte == b'/').any(|name| name == b"modules")
        });
        let is_repository = |folder: &Path| {
            self.found.contains_key(folder.as_os_str())
                || self.uncovered.contains(folder)
                || Repository::exists(folder)
        };
        let directory = inner.find(|folder| is_repository(folder)).unwrap_or(outer);
        if let Some(&number) = self.found.get(directory.as_os_str()) {
            return Some((number, directory));
        }
        if self.uncovered.contains(directory) || !Repository::exists(directory) {
            return None;
        }
        if !self.is_covered(directory) {
            self.leave_out(directory);
            return None;
        }
        self.found.insert(directory.into(), self.count);
        self.count += 1;
        Some((self.count - 1, directory))
    }

    fn outer_directory<'a>(&mut self, path: &'a Path) -> Option<&'a Path> {
        let bytes = path.as_os_str().as_bytes();
        if let Some(own) = self.own().filter(|own| is_under(path, own)) {
            let length = Some(own.as_os_str().len()).filter(|&length| length < bytes.len())?;
            return Some(Path::new(OsStr::from_bytes(&bytes[..length])));
        }
        bytes.array_windows().find(|part| *part == b".git/")?;
        let folders = ancestors(path).skip(1);
        let mut named: Vec<_> =
            folders.filter(|folder| folder.as_os_str().as_bytes().ends_with(b".git")).collect();
        // A work tree may be called `NAME.git` too.
        while named.len() > 1 && named.last().is_some_and(|folder| !folder.ends_with(".git")) {
            named.pop();
        }
        named.pop()
    }

    fn own(&mut self) -> Option<&Path> {
        let find = || repository_around(&self.workspace).map(|(directory, _)| directory);
        self.own.get_or_insert_with(find).as_deref()
    }

    /// Package managers and agents keep repositories of their own, in caches and hidden folders.
    fn is_covered(&mut self, directory: &Path) -> bool {
        if self.own().is_some_and(|own| directory.starts_with(own)) {
            return true;
        }

        let mut above = directory.ancestors().skip(1);
        self.is_in_scope(directory)
            || !above.any(|folder| {
                folder.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."))
                    || folder.join("CACHEDIR.TAG").exists()
            })
    }

    fn is_in_scope(&self, path: &Path) -> bool {
        self.granted.iter().chain([&self.workspace]).any(|top| path.starts_with(top))
    }

    fn leave_out(&mut self, directory: &Path) {
        if self.uncovered.len() >= MAX_UNCOVERED {
            self.uncovered.clear();
        }
        self.uncovered.insert(directory.to_owned());
    }

    /// A repository that the run makes goes with the rest of what it made.
    pub fn folder_made(&mut self, folder: &Path, step: StepId) {
        if folder.ends_with(".git")
            && folder.parent() != Some(&self.last_made)
            && !self.found.contains_key(folder.as_os_str())
            && self.is_in_scope(folder)
            && self.made.len() < MAX_UNCOVERED
        {
            self.made.insert(folder.to_owned(), step);
        }
        folder.clone_into(&mut self.last_made);
        let Some(directory) = folder.parent().filter(|_| folder.ends_with("objects")) else {
            return;
        };
        if self.moved_away.remove(directory) {
            self.found.remove(directory.as_os_str());
        }
        if !self.found.contains_key(directory.as_os_str()) && self.outer_directory(folder).is_some()
        {
            self.leave_out(directory);
        }
    }

    /// The repositories that this rename moves, each with its new directory.
    pub fn folder_moved(&mut self, from: &Path, to: &Path) -> Vec<(usize, PathBuf)> {
        let follow = |directory: &Path| {
            let rest = directory.strip_prefix(from).ok()?;
            Some(to.iter().chain(rest).collect::<PathBuf>())
        };
        let uncovered: Vec<_> = self.uncovered.iter().filter_map(|it| follow(it)).collect();
        uncovered.iter().for_each(|directory| self.leave_out(directory));
        let found = self.found.iter();
        let moved: Vec<(_, PathBuf, _)> = found
            .filter_map(|(old, &number)| Some((number, old.into(), follow(old.as_ref())?)))
            .collect();
        let moved = moved.into_iter().map(|(number, old, new)| {
            self.moved_away.insert(old);
            self.found.insert(new.clone().into(), number);
            (number, new)
        });
        moved.collect()
    }
}
