//! A run's net change: the tree as it was before, against the tree as the run left it.
//!
//! Both start as the disk, with the later runs in the workspace and every undo read backwards.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use edward_core::{FileFacts, FileKind, StepId, text};
use rustc_hash::FxHashSet;

use super::Point;
use super::disk::Disk;
use super::history::{self, History};
use super::rewind::rewind;
use super::tree::{Content, NodeId, ROOT, Stored, Tree};
use crate::changes::record::Record;
use crate::changes::store;
use crate::error::Doing;
use crate::{Home, Result, Run};

/// A regular file or a symlink, as it was at one moment.
#[derive(Clone, Debug)]
pub struct Version {
    pub kind: FileKind,
    pub mode: u32,
    pub size: u64,
    source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Source {
    Disk(PathBuf),
    Store(Stored),
    Bytes(Vec<u8>),
    Lost,
}

#[derive(Clone, Debug)]
pub struct Difference {
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

#[derive(Debug, Default)]
pub struct Diff {
    /// In order of their paths.
    pub files: Vec<Difference>,
    /// Something else has written to these, so `after` holds that change as well as the run's.
    pub changed_since: Vec<PathBuf>,
}

impl Version {
    /// The file's bytes, or where the symlink points.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open()?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &self.source {
            Source::Store(saved) if !saved.is_intact().unwrap_or(!saved.in_doubt) => {
                return Err(io::Error::other("its saved copy is damaged"));
            }
            Source::Disk(path) | Source::Store(Stored { path, .. }) => {
                Box::new(store::open_to_read(path)?.take(self.size))
            }
            Source::Bytes(bytes) => Box::new(&bytes[..]),
            Source::Lost => return Err(io::Error::other("no copy of it was kept")),
        })
    }

    /// Two versions that give the same are one file, perhaps under two names.
    pub fn bytes_at(&self) -> Option<(&Path, u64)> {
        match &self.source {
            Source::Disk(path) | Source::Store(Stored { path, .. }) => Some((path, self.size)),
            Source::Bytes(_) | Source::Lost => None,
        }
    }

    /// False where either cannot be read.
    pub fn has_bytes_of(&self, other: &Self) -> bool {
        let hash = |version: &Self| {
            let (path, size) = version.bytes_at()?;
            store::hash(&store::open_to_read(path).ok()?, size).ok()
        };
        (self.kind, self.size) == (other.kind, other.size)
            && (self.source == other.source && self.source != Source::Lost
                || hash(self).is_some_and(|own| hash(other) == Some(own)))
    }
}

impl Home {
    /// What `run`, or one step of it, changed in all that undo covers.
    pub fn diff(&self, run: &Run, step: Option<StepId>) -> Result<Diff> {
        let (from, to) = match step {
            Some(step) => {
                (Point::BeforeStep(step), Point::BeforeStep(StepId(step.0.saturating_add(1))))
            }
            None => (Point::BeforeRun, Point::BeforeUndo),
        };
        let (from, to) = (History::read(run, from)?, History::read(run, to)?);
        step.iter().try_for_each(|&step| history::check_step_exists(run, step, from.last_step))?;
        let tree = || Disk::new(None).map(Tree::new).doing("examine", "/".as_ref());
        let mut trees = [tree()?, tree()?];
        let runs = self.runs()?;
        let later = runs.iter().skip_while(|other| other.id != run.id).skip(1);
        let later: Vec<_> = later.filter(|it| it.info.workspace == run.info.workspace).collect();
        for later in later.into_iter().rev() {
            let history = History::read(later, Point::BeforeRun)?;
            trees.iter_mut().for_each(|tree| rewind(tree, &history, false));
        }
        rewind(&mut trees[0], &from, false);
        rewind(&mut trees[1], &to, false);

        let uncovered = from.records.iter().filter_map(|record| match record {
            Record::Uncovered(path) => Some(path),
            Record::Rename(rename) if rename.to_uncovered => Some(&rename.to),
            _ => None,
        });
        let uncovered = uncovered.map(|path| path.path(&from.workspace)).collect();
        Ok(Comparison { trees, uncovered, history: &from }.run())
    }
}

struct Comparison<'a> {
    /// Before and after.
    trees: [Tree; 2],
    uncovered: FxHashSet<PathBuf>,
    history: &'a History,
}

impl Comparison<'_> {
    fn run(mut self) -> Diff {
        let mut diff = Diff::default();
        let mut waiting = vec![(PathBuf::from("/"), [Some(ROOT); 2])];
        while let Some((path, nodes)) = waiting.pop() {
            let folders = [0, 1].map(|at| nodes[at].filter(|&it| self.trees[at].is_folder(it)));
            for name in self.names(folders).into_iter().rev().filter(|name| name != ".git") {
                let children = [0, 1].map(|at| self.trees[at].child(folders[at]?, &name));
                let path = path.join(name);
                if !self.uncovered.contains(&path) || self.was_found(children[0], &path) {
                    waiting.push((path, children));
                }
            }
            let [before, after] = [0, 1].map(|at| version(&self.trees[at], nodes[at]?));
            let is_same = match (&before, &after) {
                (Some(old), Some(new)) => {
                    old.mode == new.mode && (self.is_untouched(nodes) || old.has_bytes_of(new))
                }
                (old, new) => old.is_none() && new.is_none(),
            };
            if !is_same {
                let inode = nodes[1].map(|node| self.trees[1].inode(node));
                let entry =
                    inode.filter(|it| it.content == Content::OnDisk).and_then(|it| it.entry);
                let entry = entry.map(|entry| &self.trees[1].disk.entries[entry]);
                if entry.is_some_and(|entry| self.history.changed_since(entry)) {
                    diff.changed_since.push(path.clone());
                }
                diff.files.push(Difference { path, before, after });
            }
        }
        diff
    }

    /// Whether something was in the workspace here, before an uncovered thing took its name.
    fn was_found(&self, before: Option<NodeId>, path: &Path) -> bool {
        path.starts_with(&self.history.workspace)
            && before.is_some_and(|node| !self.trees[0].nodes[node].uncovered)
    }

    /// True too of a file that only a later run changed, and did not save.
    fn is_untouched(&self, nodes: [Option<NodeId>; 2]) -> bool {
        let [before, after] = [0, 1].map(|at| nodes[at].map(|node| self.trees[at].inode(node)));
        before.zip(after).is_some_and(|(before, after)| {
            // Not every record has the owner.
            let then = FileFacts { owner: after.facts.owner, ..before.facts };
            before.content == Content::Lost && then == after.facts
        })
    }

    /// The names that may differ in two folders: all of them, unless these are one folder.
    fn names(&mut self, folders: [Option<NodeId>; 2]) -> BTreeSet<OsString> {
        let on_disk = [0, 1].map(|at| {
            let tree = &self.trees[at];
            Some(tree.disk.entries[tree.nodes[folders[at]?].entry?].path.clone())
        });
        let mut names = BTreeSet::new();
        for (tree, folder) in self.trees.iter_mut().zip(folders) {
            let Some(folder) = folder else { continue };
            if on_disk[0] != on_disk[1] {
                tree.load_folder(folder);
            }
            names.extend(tree.nodes[folder].children.keys().cloned());
        }
        names
    }
}

fn version(tree: &Tree, node: NodeId) -> Option<Version> {
    let inode = tree.inode(node);
    let (kind, mode, size) = (inode.facts.kind, inode.facts.mode, inode.facts.size);
    let on_disk = inode.entry.map(|entry| tree.disk.entries[entry].path.clone());
    let source = match (&inode.content, kind, on_disk) {
        (Content::Symlink(target), FileKind::Symlink, _) => Source::Bytes(text::unescape(target)),
        (Content::OnDisk, FileKind::Symlink, Some(path)) => fs::read_link(path)
            .map_or(Source::Lost, |target| Source::Bytes(target.into_os_string().into_vec())),
        (_, FileKind::File, _) if size == 0 => Source::Bytes(Vec::new()),
        (Content::Stored(saved), FileKind::File, _) => Source::Store(saved.clone()),
        (Content::OnDisk, FileKind::File, Some(path)) => Source::Disk(path),
        (_, FileKind::File | FileKind::Symlink, _) => Source::Lost,
        _ => return None,
    };
    Some(Version { kind, mode, size, source })
}
