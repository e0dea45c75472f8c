//! Tells the user's files from the run's own, and from what a tool can make again.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use edward_core::host::Host;
use edward_core::job::Provenance;
use edward_core::{FileFacts, FileKind};
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::guard::State;
use super::outputs::{self, Declared};
use super::places::{Located, Place, Places};
use super::roles::Build;
use super::{names, paths};

const MAX_JUDGED_FOLDERS: usize = 4_096;
const MAX_COVERED: usize = 200_000;
const COMPRESSED: &[&str] = &["gz", "bz2", "xz", "zst", "lz4", "lzma", "lz", "br", "Z", "zip"];
const GENERATED: &[&str] = &["go", "py", "pyi", "rs", "ts", "js", "java", "cc", "h"];
const HEADER_BYTES: u64 = 512;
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
    /// An earlier run of the job left it, so removing it is no loss. It is still saved.
    pub inherited: Option<Provenance>,
    /// The user's task asks for it to be removed.
    pub is_requested: bool,
    /// In a cache or a regenerable folder, so removing it is no loss. It may still be saved.
    pub is_disposable: bool,
    /// Known only where it is disposable.
    pub folder: Folder,
    /// The git directory that it is in, and its path there.
    pub in_git: Option<(&'a Path, &'a Path)>,
}

impl Subject<'_> {
    /// Whether something is there that the job did not make and a tool cannot make again.
    pub fn is_users(&self) -> bool {
        self.facts.is_some() && !self.is_own && self.inherited.is_none() && !self.is_disposable
    }
}

/// What holds for all below a folder, in a cache or a regenerable tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Folder {
    /// A tool has marked it, or a folder above it, as its own.
    pub is_marked: bool,
    /// It is, or lies in, a work tree that the run found.
    pub is_checkout: bool,
}

/// Its keys are real paths as bytes, which hash many times faster than a `Path` does.
#[derive(Debug, Default)]
pub struct FolderMemo {
    /// For each folder with a regenerable name, whether git leaves it alone.
    untracked: FxHashMap<OsString, bool>,
    judged: FxHashMap<OsString, Folder>,
    /// Never forgotten, since a deletion may take a checkout's `.git` before its files.
    checkouts: FxHashSet<OsString>,
    /// Never forgotten either, since a deletion may take the marker first.
    marked: FxHashSet<OsString>,
    unmarked: FxHashSet<OsString>,
    /// The last folder of the workspace with no sign of a build on the way to it, and whether the
    /// project's configuration had been read by then. The next call is mostly about the same one.
    ordinary: (OsString, bool),
}

impl FolderMemo {
    pub fn forget(&mut self, folder: &Path) {
        self.untracked.remove(folder.as_os_str());
        self.judged.remove(folder.as_os_str());
    }

    pub fn forget_under(&mut self, top: &Path) {
        self.untracked.retain(|folder, _| !paths::is_under(folder.as_ref(), top));
        self.judged.retain(|folder, _| !paths::is_under(folder.as_ref(), top));
    }
}

/// Paths, in places that undo otherwise ignores, from which something was saved.
#[derive(Debug, Default)]
pub struct Covered(FxHashSet<u64>);

impl Covered {
    pub fn add(&mut self, path: &Path) {
        if self.0.len() < MAX_COVERED {
            self.0.insert(xxh3_64(path.as_os_str().as_bytes()));
        }
    }

    /// Whether `path` is one of them, or lies in one.
    pub fn holds(&self, path: &Path) -> bool {
        let is_covered = |path: &Path| self.0.contains(&xxh3_64(path.as_os_str().as_bytes()));
        !self.0.is_empty() && paths::ancestors(path).any(is_covered)
    }
}

/// A view of what the guard remembers, with the host to ask about the rest.
#[derive(Clone, Copy)]
pub struct Classifier<'a> {
    pub places: &'a Places,
    pub regenerable_names: &'a names::Patterns,
    pub declared: &'a OnceLock<Declared>,
    pub state: &'a State,
    pub host: &'a dyn Host,
}

impl Classifier<'_> {
    pub fn subject<'p>(
        &self,
        path: &'p Path,
        facts: Option<FileFacts>,
        is_folder: bool,
        by_agent: bool,
    ) -> Subject<'p> {
        let (tracker, located) = (&self.state.tracker, self.places.locate(path));
        let is_own = facts.is_some_and(|facts| tracker.is_own(path, facts.id));
        if self.declared.get().is_none() && self.calls_for_survey(path, facts) {
            let is_found = |folder: &Path| self.state.is_found(folder, self.host);
            self.declared
                .get_or_init(|| survey(self.places, self.regenerable_names, is_found, self.host));
        }
        let innermost = paths::split(path).filter(|_| !is_folder).map_or(path, |(above, _)| above);
        let folder = match (tracker.origins.move_of(path), located.place) {
            (Some((top, moved)), _) if moved.disposable => {
                let folder = self.folder(top, innermost);
                let was_marked = moved.from.iter().any(names::is_tools_folder);
                Some(Folder { is_marked: folder.is_marked || was_marked, ..folder })
            }
            _ if tracker.origins.was_moved(path) => None,
            // A cache's marker spares nothing, since a download may not be there to be had again.
            (_, Place::Cache) => {
                let is_found = facts.is_some() && !is_own;
                let is_checkout = is_found && self.is_checkout_below(path, located, innermost);
                Some(Folder { is_marked: false, is_checkout })
            }
            (_, Place::Device | Place::RunnerFile) => Some(Folder::default()),
            (_, Place::AgentState | Place::HomeFile) => by_agent.then(Folder::default),
            _ => (self.regenerable_top(path, is_folder, located))
                .map(|top| self.folder(top, innermost)),
        };
        let requests = &self.state.requests;
        let mut subject = Subject {
            path,
            facts,
            is_folder,
            located,
            is_own,
            inherited: None,
            is_requested: !requests.is_empty()
                && requests.covers(&tracker.origins.path_at_launch(path)),
            is_disposable: folder.is_some(),
            folder: folder.unwrap_or_default(),
            in_git: self.git_directory(path, located),
        };
        let found = facts.filter(|_| !is_own && subject.is_memorable());
        subject.inherited = found.and_then(|facts| self.inheritance(path, facts));
        subject
    }

    /// The configuration is read before the run can change it, or anything that it may name.
    pub fn calls_for_survey(&self, path: &Path, facts: Option<FileFacts>) -> bool {
        paths::is_under(path, &self.places.workspace)
            && (outputs::is_configuration(path)
                || facts.is_some_and(|facts| !self.state.tracker.is_own(path, facts.id)))
    }

    /// Whether it lies in a found work tree below its root.
    pub fn is_in_checkout(&self, subject: &Subject<'_>) -> bool {
        let innermost = if subject.is_folder { Some(subject.path) } else { subject.path.parent() };
        innermost.is_some_and(|it| self.is_checkout_below(subject.path, subject.located, it))
    }

    /// Whether the run made the repository with this git directory.
    pub fn is_own_repository(&self, git_directory: &Path) -> bool {
        let tracker = &self.state.tracker;
        match self.host.facts(git_directory) {
            Some(facts) => tracker.is_own(git_directory, facts.id),
            None => !tracker.origins.was_found_at(git_directory),
        }
    }

    /// A repository that cannot be read is taken to track everything.
    pub fn is_tracked(&self, path: &Path) -> bool {
        self.work_tree_of(path).is_some_and(|work_tree| self.host.tracks(work_tree, path).or(true))
    }

    pub fn work_tree_of<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.host.work_tree_of(path).or(None)
    }

    /// Whether a found file can go without loss, because it lives on or can be built again.
    pub fn is_spare(&self, path: &Path, facts: FileFacts, build: Build) -> bool {
        matches!(facts.kind, FileKind::Fifo | FileKind::Socket)
            || (facts.links > 1 && self.state.tracker.origins.has_added_link(facts.id))
            || self.is_backup_of_replaced_file(path)
            || self.is_build_output(path, facts, build)
            || self.is_generated_source(path)
            || self.is_product(path, facts)
    }

    /// The compressed or unpacked form of `path` that the run has made.
    pub fn successor(&self, path: &Path) -> Option<FileFacts> {
        let extension = path.extension().unwrap_or_default();
        let unpacked =
            COMPRESSED.iter().any(|known| extension == *known).then(|| path.with_extension(""));
        let packed = COMPRESSED.iter().map(|extension| path.with_added_extension(extension));
        unpacked.into_iter().chain(packed).find_map(|other| {
            let facts = self.host.facts(&other).filter(|facts| facts.kind == FileKind::File)?;
            self.state.tracker.was_made(&other, facts.id).then_some(facts)
        })
    }

    pub fn is_build_output(&self, path: &Path, facts: FileFacts, build: Build) -> bool {
        let is_folder = facts.kind == FileKind::Directory;
        let looks_built = !is_folder
            && (names::is_build_output(&self.state.tracker.origins.path_at_launch(path))
                || (build != Build::None
                    && (self.is_executable_image(path, facts) || self.has_source(path, facts))));
        let is_ignored = |work_tree| self.host.ignores(work_tree, path, is_folder).or(false);
        let is_cleaned = !looks_built
            && build == Build::Cleaning
            && self.work_tree_of(path).is_some_and(is_ignored);
        (looks_built || is_cleaned) && !self.is_tracked(path)
    }

    /// The outermost folder on the way to `path` that a build can make again.
    fn regenerable_top<'p>(
        &self,
        path: &'p Path,
        is_folder: bool,
        Located { place, rest }: Located<'_>,
    ) -> Option<&'p Path> {
        let around = paths::split(path).filter(|_| place == Place::Workspace && !is_folder);
        let around = around.map(|(folder, _)| folder.as_os_str());
        let (memo, is_surveyed) = (&self.state.folders, self.declared.get().is_some());
        if let (ordinary, was_surveyed) = &memo.borrow().ordinary
            && (around, is_surveyed) == (Some(ordinary), *was_surveyed)
        {
            return None;
        }
        let takes_evidence = matches!(place, Place::Workspace | Place::Granted | Place::Temporary);
        // A branch or a submodule may be called `build`.
        let folders = paths::descend(path, rest).take_while(|(name, _)| *name != ".git");
        let looks_built = |(name, folder): &(&OsStr, &Path)| {
            (is_folder || folder.as_os_str().len() < path.as_os_str().len())
                && (self.regenerable_names.matches(name)
                    || (takes_evidence && self.is_output(folder)))
        };
        let mut candidates = folders.filter(looks_built).map(|(_, folder)| folder).peekable();
        if let (None, Some(around)) = (candidates.peek(), around) {
            let (ordinary, was_surveyed) = &mut memo.borrow_mut().ordinary;
            around.clone_into(ordinary);
            *was_surveyed = is_surveyed;
        }
        candidates.find(|folder| !self.places.holds_the_run(folder) && self.is_untracked(folder))
    }

    /// Whether a tool's marker or the project's configuration says so.
    fn is_output(&self, folder: &Path) -> bool {
        let (memo, tracker) = (&self.state.folders, &self.state.tracker);
        if self.declared.get().is_some_and(|declared| declared.names(folder))
            || memo.borrow().marked.contains(folder.as_os_str())
        {
            return true;
        }
        if memo.borrow().unmarked.contains(folder.as_os_str()) {
            return false;
        }
        let is_found = |path: &Path, facts: FileFacts| {
            !tracker.is_own(path, facts.id)
                && !tracker.origins.was_found_at(path)
                && !tracker.origins.has_added_link(facts.id)
                && tracker.origins.move_of(path).is_none()
        };
        let is_evidence =
            |path: &Path, facts| is_found(path, facts) && !self.is_planted(folder, path, facts);
        let is_marked = self.host.facts(folder).is_some_and(|facts| is_found(folder, facts))
            && outputs::is_marked(folder, is_evidence, self.host);
        let FolderMemo { marked, unmarked, .. } = &mut *memo.borrow_mut();
        let known = if is_marked { marked } else { unmarked };
        if known.len() == MAX_JUDGED_FOLDERS {
            known.clear();
        }
        known.insert(folder.into());
        is_marked
    }

    /// Whether an earlier run of the job put this marker in a folder that is not the job's.
    fn is_planted(&self, folder: &Path, marker: &Path, facts: FileFacts) -> bool {
        self.inheritance(marker, facts).is_some() && !self.is_jobs(folder)
    }

    /// Whether a generator's header marks the file, and git can give it back.
    fn is_generated_source(&self, path: &Path) -> bool {
        let is_marked = |start: Vec<u8>| {
            let start = String::from_utf8_lossy(&start).to_lowercase();
            let mut comments = start.lines().filter(|line| line.starts_with(['/', '#']));
            comments.any(|line| line.contains("generated") && line.contains("do not edit"))
        };
        let is_stored = |work_tree| self.host.has_content_of(work_tree, path).or(false);
        path.extension().is_some_and(|extension| names::matches_any(GENERATED, extension))
            && self.host.read(path, HEADER_BYTES).known().is_some_and(is_marked)
            && self.work_tree_of(path).is_some_and(is_stored)
    }

    fn is_untracked(&self, folder: &Path) -> bool {
        if let Some(&known) = self.state.folders.borrow().untracked.get(folder.as_os_str()) {
            return known;
        }
        let children = self.host.list(folder).or(Vec::new());
        let holds_checkout = (children.iter()).any(|(child, facts)| {
            facts.kind == FileKind::Directory && self.is_found_checkout(child)
        });
        // `git rm --cached` does not make the user's files regenerable.
        let was_tracked = |work_tree| self.host.tracked_at_launch(work_tree, folder).or(false);
        let is_untracked = !holds_checkout
            && !self.is_tracked(folder)
            && !self.work_tree_of(folder).is_some_and(was_tracked);
        remember(&mut self.state.folders.borrow_mut().untracked, folder, is_untracked)
    }

    fn is_checkout_below(&self, path: &Path, located: Located<'_>, innermost: &Path) -> bool {
        let top = paths::descend(path, located.rest).next();
        top.is_some_and(|(_, top)| self.folder(top, innermost).is_checkout)
    }

    /// Judges `path` by itself and by each folder above it, up to `top`.
    fn folder(&self, top: &Path, path: &Path) -> Folder {
        if !paths::is_under(path, top) {
            return Folder::default();
        }
        if let Some(&known) = self.state.folders.borrow().judged.get(path.as_os_str()) {
            return known;
        }
        let above = path.parent().map(|parent| self.folder(top, parent)).unwrap_or_default();
        let facts = self.host.facts(path);
        let is_found = facts.is_some_and(|facts| !self.state.tracker.is_own(path, facts.id));
        let is_checkout = above.is_checkout || (is_found && self.is_found_checkout(path));
        // Anybody can mark a folder, so a found one is left unsaved only if its name agrees.
        let has_regenerable_name =
            || self.places.locate(path).rest.iter().any(|it| self.regenerable_names.matches(it));
        let has_marker = |marker: &&str| {
            let marker = path.join(marker);
            let is_valid = |it: FileFacts| {
                !is_found
                    || (has_regenerable_name()
                        && !self.state.tracker.is_own(&marker, it.id)
                        && !self.is_planted(path, &marker, it))
            };
            self.host.facts(&marker).is_some_and(is_valid)
        };
        let is_marked = above.is_marked
            || path.file_name().is_some_and(names::is_tools_folder)
            || (facts.is_some() && names::MARKERS.iter().any(has_marker));
        remember(
            &mut self.state.folders.borrow_mut().judged,
            path,
            Folder { is_marked, is_checkout },
        )
    }

    fn is_found_checkout(&self, folder: &Path) -> bool {
        if self.state.folders.borrow().checkouts.contains(folder.as_os_str()) {
            return true;
        }
        let is_one =
            self.host.is_work_tree(folder) && !self.is_own_repository(&folder.join(".git"));
        let checkouts = &mut self.state.folders.borrow_mut().checkouts;
        if is_one && checkouts.len() < MAX_JUDGED_FOLDERS {
            checkouts.insert(folder.into());
        }
        is_one
    }

    /// Editors rename a file aside, write a new one, and remove the old.
    fn is_backup_of_replaced_file(&self, path: &Path) -> bool {
        self.state.tracker.origins.move_of(path).is_some_and(|(to, entry)| {
            to == path
                && entry.from.parent() == path.parent()
                && paths::is(self.host, &entry.from, FileKind::File)
        })
    }

    fn git_directory<'p>(
        &self,
        path: &'p Path,
        located: Located<'p>,
    ) -> Option<(&'p Path, &'p Path)> {
        if located.place == Place::GitDirectory {
            let directory =
                paths::ancestors(path).nth(paths::descend(path, located.rest).count())?;
            return Some((directory, located.rest));
        }
        path.as_os_str().as_bytes().array_windows().find(|part| *part == b".git")?;
        let is_bare = |folder: &Path| {
            paths::is(self.host, &folder.join("HEAD"), FileKind::File)
                && self.host.facts(&folder.join("objects")).is_some()
        };
        let is_git = |(name, folder): &(&OsStr, &Path)| {
            *name == ".git" || (names::matches("*.git", name) && is_bare(folder))
        };
        let (_, directory) = paths::descend(path, path).find(is_git)?;
        Some((directory, paths::below(path, directory)?))
    }

    fn is_executable_image(&self, path: &Path, facts: FileFacts) -> bool {
        facts.kind == FileKind::File && self.host.read(path, 4).or(Vec::new()) == b"\x7fELF"
    }

    /// Whether an older file of the same name, with a source's extension, lies beside it.
    fn has_source(&self, path: &Path, output: FileFacts) -> bool {
        let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
        let is_source = SOURCES.contains(&extension) || ["h", "hpp"].contains(&extension);
        let by_extension =
            SOURCES.iter().filter(|_| !is_source).map(|source| path.with_extension(source));
        let candidates = by_extension.chain([path.with_added_extension("in")]);
        candidates
            .filter_map(|source| self.host.facts(&source))
            .any(|source| source.modified_ns <= output.modified_ns)
    }
}

/// Leaves out the folders that the run made, since nothing in them is the project's word.
pub fn survey(
    places: &Places,
    regenerable_names: &names::Patterns,
    is_found: impl Fn(&Path) -> bool,
    host: &dyn Host,
) -> Declared {
    let is_built = |folder: &Path| {
        folder.file_name().is_some_and(|name| regenerable_names.matches(name))
            || !is_found(folder)
            || host.facts(&folder.join("pyvenv.cfg")).is_some()
    };
    Declared::survey(&places.workspace, is_built, host)
}

fn remember<T: Copy>(memo: &mut FxHashMap<OsString, T>, folder: &Path, answer: T) -> T {
    if memo.len() == MAX_JUDGED_FOLDERS {
        memo.clear();
    }
    memo.insert(folder.into(), answer);
    answer
}
