//! The files that `--hide` names. They cannot be read, and so that no copy of one is ever saved,
//! shown or given another name, they cannot be changed either.

use std::path::{Path, PathBuf};

use edward_core::hiding::Hiding;
use edward_core::host::Host;
use edward_core::{FileFacts, FileId, FileKind, Operation, Target};
use rustc_hash::FxHashSet;

use super::allowances::Pattern;
use super::guard::Guard;
use super::paths::{self, below};
use super::places::Places;
use crate::rules::Level;
use crate::{About, Finding};

pub const HIDDEN: &str = "FS-HIDDEN";
pub const WITHOUT_HIDDEN: &str = "do without it, or tell the user what you need from it";
const MAX_SEARCHED_ENTRIES: usize = 1_000_000;

#[derive(Debug, Default)]
pub struct Hidden {
    patterns: Vec<Pattern>,
    /// Folders of edward's own, which hold what earlier runs saved.
    state: Vec<PathBuf>,
    /// The outermost matches at launch.
    tops: Vec<PathBuf>,
    /// The files in those, which stay hidden under any name.
    files: FxHashSet<FileId>,
    has_program: bool,
    searched: usize,
}

impl Hidden {
    /// Makes the paths as they were written absolute. A glob with no slash matches at any depth.
    pub fn entries(written: &[PathBuf], places: &Places, host: &dyn Host) -> Vec<PathBuf> {
        let mut entries = Vec::new();
        for path in written {
            let Some(real) = places.resolve(path, host) else { continue };
            let is_glob = Pattern::new(real.clone(), host).is_glob();
            entries.push(match is_glob && path.iter().count() == 1 {
                true => places.workspace.join("**").join(path),
                false => real,
            });
            // A symlink may be pointed at a new file while the run goes on.
            let link = path.parent().zip(path.file_name()).filter(|_| !is_glob && path != "~");
            entries.extend(link.and_then(|(up, name)| Some(places.resolve(up, host)?.join(name))));
        }
        entries.dedup();
        entries
    }

    pub fn new(entries: Vec<PathBuf>, state: Vec<PathBuf>, host: &dyn Host) -> Self {
        let mut hidden = Self { state, ..Self::default() };
        entries.into_iter().for_each(|entry| hidden.add(entry, host));
        hidden
    }

    pub fn tops(&self) -> &[PathBuf] {
        &self.tops
    }

    /// False where there were too many files to know each by its inode.
    pub fn is_complete(&self) -> bool {
        self.searched < MAX_SEARCHED_ENTRIES
    }

    fn add(&mut self, path: PathBuf, host: &dyn Host) {
        let is_unbounded = path.to_string_lossy().contains("**");
        let (depth, pattern) = (path.iter().count(), Pattern::new(path, host));
        let base = pattern.base();
        let mut ahead = Vec::from_iter(host.facts(base).map(|facts| (base.to_owned(), facts)));
        while let Some((path, facts)) = ahead.pop().filter(|_| self.is_complete()) {
            self.searched += 1;
            let top = pattern.top_of(&path);
            if facts.kind != FileKind::Directory {
                top.inspect(|top| self.add_file(&path, facts, *top == path, host));
            } else if top.is_some() || is_unbounded || path.iter().count() < depth {
                ahead.extend(host.list(&path).or(Vec::new()));
            }
            if top == Some(&path) {
                self.tops.push(path);
            }
        }
        self.patterns.push(pattern);
    }

    /// A symlink hides its target, but a folder's link to a public program does not.
    fn add_file(&mut self, path: &Path, facts: FileFacts, is_named: bool, host: &dyn Host) {
        let target = (facts.kind == FileKind::Symlink).then(|| host.facts(&host.real_path(path)));
        let is_hidden =
            |it: &FileFacts| it.kind == FileKind::File && (is_named || it.mode & 0o001 == 0);
        for facts in [facts].into_iter().chain(target.flatten().filter(is_hidden)) {
            self.has_program |= facts.kind == FileKind::File && facts.mode & 0o111 != 0;
            self.files.insert(facts.id);
        }
    }

    fn names(&self, path: &Path) -> bool {
        self.patterns.iter().any(|pattern| pattern.top_of(path).is_some())
    }

    /// Whether renaming the folder `from` would take something hidden out from under its name.
    fn is_carried(&self, from: &Path, to: &Path) -> bool {
        let mut within = self.tops.iter().filter_map(|top| below(top, from));
        within.any(|rest| !self.names(&to.join(rest))) || (self.names(from) && !self.names(to))
    }
}

impl Hiding for Hidden {
    fn hides(&self, target: &Target) -> bool {
        let Some(facts) = target.facts.filter(|it| it.kind != FileKind::Directory) else {
            return false;
        };
        // A disk holds the hidden files too.
        facts.kind == FileKind::BlockDevice
            || self.files.contains(&facts.id)
            || self.state.iter().any(|folder| paths::is_under(&target.path, folder))
            || [&target.path].into_iter().chain(&target.via_symlink).any(|path| self.names(path))
    }

    fn hides_a_program(&self) -> bool {
        self.has_program
    }
}

impl Guard {
    /// The finding on a call that reads, runs or changes a hidden file.
    pub fn assess_hidden(
        &self,
        hidden: &Hidden,
        operation: &Operation,
        host: &dyn Host,
    ) -> Option<Finding> {
        let is_kept = |target: &&Target| {
            target.facts.filter(|facts| facts.kind != FileKind::Directory).is_some_and(|facts| {
                hidden.files.contains(&facts.id)
                    || (hidden.names(&target.path) && self.state().is_found(&target.path, host))
            })
        };
        let (verb, path) = match operation {
            Operation::Read { target } => ("reading", &target.path),
            Operation::Exec(exec) => {
                let program = Target::new(exec.program.clone(), host.facts(&exec.program));
                hidden.hides(&program).then_some(("running", &exec.program))?
            }
            Operation::Rename { from, to, exchange } => {
                let is_carried = |from: &Target, to: &Target| {
                    from.is(FileKind::Directory) && hidden.is_carried(&from.path, &to.path)
                };
                match [from, to].into_iter().find(is_kept) {
                    Some(end) if end == to => ("replacing", &to.path),
                    Some(_) => ("moving", &from.path),
                    None if is_carried(from, to) => ("moving what is in", &from.path),
                    None if *exchange && is_carried(to, from) => ("moving what is in", &to.path),
                    None => return None,
                }
            }
            Operation::Link { from, .. } => ("linking to", &Some(from).filter(is_kept)?.path),
            _ => ("changing", &operation.target().filter(is_kept)?.path),
        };
        let reason =
            format!("{verb} {}, which is hidden from this run", self.boundaries.name(path));
        let finding = Finding::new(HIDDEN, Level::Block, reason, About::File(path.clone()));
        Some(Finding { safer_way: WITHOUT_HIDDEN.to_owned(), ..finding })
    }
}
