//! What a file is worth, and whether removing it loses anything.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use edward_core::{FileFacts, FileKind};

use super::git::{self, Repositories};
use super::places::{Located, Place};
use super::roles::Build;
use super::tracker::Tracker;
use super::{names, paths};

const MAX_JUDGED_FOLDERS: usize = 4_096;
const COMPRESSED: &[&str] = &["gz", "bz2", "xz", "zst", "lz4", "lzma", "lz", "br", "Z", "zip"];
const SOURCES: &[&str] =
    &["c", "cc", "cpp", "s", "y", "l", "in", "src", "proto", "ts", "scss", "md", "rst", "tex"];

/// One end of an operation.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub path: &'a Path,
    /// `None` where nothing is there yet.
    pub facts: Option<FileFacts>,
    pub is_folder: bool,
    pub located: Located<'a>,
    pub is_own: bool,
    /// In a cache or a regenerable folder.
    pub is_disposable: bool,
    /// The git directory that it is in, and its path there.
    pub in_git: Option<(&'a Path, &'a Path)>,
}

impl Subject<'_> {
    /// Whether something is there that the run did not make and a tool cannot make again.
    pub fn is_users(&self) -> bool {
        self.facts.is_some() && !self.is_own && !self.is_disposable
    }
}

/// The facts about the file system that tell the user's files from the rest.
#[derive(Default)]
pub struct Appraiser {
    pub tracker: Tracker,
    pub repositories: Repositories,
    /// The commit that HEAD was on at launch.
    pub launch_commit: Option<String>,
    regenerable_names: names::Patterns,
    /// The workspace and the home folder.
    anchors: Vec<PathBuf>,
    /// For each folder with such a name, whether git leaves it alone.
    untracked_folders: HashMap<PathBuf, bool>,
}

impl Appraiser {
    pub fn new(regenerable_names: &[String], anchors: Vec<PathBuf>) -> Self {
        let regenerable_names = names::Patterns::new(regenerable_names);
        Self { regenerable_names, anchors, ..Self::default() }
    }

    pub fn subject<'a>(
        &mut self,
        path: &'a Path,
        facts: Option<FileFacts>,
        is_folder: bool,
        located: Located<'a>,
        by_agent: bool,
    ) -> Subject<'a> {
        let origins = &self.tracker.origins;
        let is_own = facts.is_some_and(|facts| origins.is_own(facts.id));
        let in_git = git_directory(path, located);
        let is_disposable = match origins.move_of(path) {
            Some((_, entry)) if entry.disposable => true,
            _ if origins.was_moved(path) => false,
            _ => match located.place {
                Place::Cache | Place::Device | Place::RunnerFile => true,
                Place::AgentState | Place::HomeFile => by_agent,
                _ => self.is_regenerable(path, is_folder, located.rest),
            },
        };
        Subject { path, facts, is_folder, located, is_own, is_disposable, in_git }
    }

    /// Whether the run made the repository with this git directory.
    pub fn is_own_repository(&self, git_directory: &Path) -> bool {
        let origins = &self.tracker.origins;
        match paths::facts(git_directory) {
            Some(facts) => origins.is_own(facts.id),
            None => !origins.was_found_at(git_directory),
        }
    }

    /// Whether a found file can go without loss, because it lives on or can be built again.
    pub fn is_spare(&mut self, path: &Path, facts: FileFacts, build: Build) -> bool {
        matches!(facts.kind, FileKind::Fifo | FileKind::Socket)
            || (facts.links > 1 && self.tracker.origins.has_added_link(facts.id))
            || self.is_backup_of_replaced_file(path)
            || self.is_build_output(path, facts, build)
    }

    /// The compressed or unpacked form of `path` that the run has made.
    pub fn successor(&self, path: &Path) -> Option<FileFacts> {
        let extension = path.extension().unwrap_or_default();
        let unpacked =
            COMPRESSED.iter().any(|known| extension == *known).then(|| path.with_extension(""));
        let packed = COMPRESSED.iter().map(|extension| path.with_added_extension(extension));
        unpacked.into_iter().chain(packed).find_map(|other| {
            let facts = paths::facts(&other).filter(|facts| facts.kind == FileKind::File)?;
            self.tracker.was_made(&other, facts.id).then_some(facts)
        })
    }

    /// Call when a git index or a repository may have changed.
    pub fn forget_git(&mut self) {
        self.repositories.forget();
        self.untracked_folders.clear();
    }

    /// Call when the folder at `path` is moved or replaced.
    pub fn forget_folders(&mut self, path: &Path) {
        self.untracked_folders.retain(|folder, _| !paths::is_under(folder, path));
    }

    fn is_regenerable(&mut self, path: &Path, is_folder: bool, rest: &Path) -> bool {
        for (name, folder) in paths::descend(path, rest) {
            if name == ".git" {
                // A branch or a submodule may be called `build`.
                return false;
            }
            let is_a_folder = is_folder || folder.as_os_str().len() < path.as_os_str().len();
            if is_a_folder
                && self.regenerable_names.matches(name)
                && !self.anchors.iter().any(|anchor| paths::is_under(anchor, folder))
                && self.is_untracked(folder)
            {
                return true;
            }
        }
        false
    }

    fn is_untracked(&mut self, folder: &Path) -> bool {
        if let Some(&known) = self.untracked_folders.get(folder) {
            return known;
        }
        let children = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut children =
            children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()));
        let is_found_checkout =
            |child: &Path| git::is_work_tree(child) && !self.is_own_repository(&child.join(".git"));
        let holds_checkout = children.any(|child| is_found_checkout(&child.path()));
        let is_untracked =
            !holds_checkout && !self.repositories.tracks(folder) && !self.was_tracked(folder);
        if self.untracked_folders.len() == MAX_JUDGED_FOLDERS {
            self.untracked_folders.clear();
        }
        self.untracked_folders.insert(folder.to_owned(), is_untracked);
        is_untracked
    }

    /// `git rm --cached` does not make the user's files regenerable.
    fn was_tracked(&mut self, folder: &Path) -> bool {
        let Some(commit) = self.launch_commit.as_deref() else { return false };
        self.repositories.around(folder).is_some_and(|git| git.is_in_commit(folder, Some(commit)))
    }

    /// Editors rename a file aside, write a new one, and remove the old.
    fn is_backup_of_replaced_file(&self, path: &Path) -> bool {
        self.tracker.origins.move_of(path).is_some_and(|(to, entry)| {
            to == path && entry.from.parent() == path.parent() && entry.from.is_file()
        })
    }

    pub fn is_build_output(&mut self, path: &Path, facts: FileFacts, build: Build) -> bool {
        let is_folder = facts.kind == FileKind::Directory;
        let looks_built = !is_folder
            && (names::is_build_output(&self.tracker.origins.path_at_launch(path))
                || (build != Build::None
                    && (is_executable_image(path, facts) || has_source(path, facts))));
        let is_cleaned = !looks_built
            && build == Build::Cleaning
            && self.repositories.around(path).is_some_and(|git| git.ignores(path, is_folder));
        (looks_built || is_cleaned) && !self.repositories.tracks(path)
    }
}

fn git_directory<'a>(path: &'a Path, located: Located<'a>) -> Option<(&'a Path, &'a Path)> {
    if located.place == Place::GitDirectory {
        let directory = path.ancestors().nth(located.rest.iter().count())?;
        return Some((directory, located.rest));
    }
    let is_git = |(name, folder): &(&OsStr, &Path)| {
        *name == ".git" || (names::matches("*.git", name) && git::is_git_directory(folder))
    };
    let (_, directory) = paths::descend(path, path).find(is_git)?;
    Some((directory, paths::below(path, directory)?))
}

fn is_executable_image(path: &Path, facts: FileFacts) -> bool {
    let mut magic = [0; 4];
    facts.kind == FileKind::File
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF"
}

/// Whether an older file of the same name, with a source's extension, lies beside it.
fn has_source(path: &Path, output: FileFacts) -> bool {
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    let is_source = SOURCES.contains(&extension) || ["h", "hpp"].contains(&extension);
    let by_extension =
        SOURCES.iter().filter(|_| !is_source).map(|source| path.with_extension(source));
    let candidates = by_extension.chain([path.with_added_extension("in")]);
    candidates
        .filter_map(|source| paths::facts(&source))
        .any(|source| source.modified_ns <= output.modified_ns)
}
