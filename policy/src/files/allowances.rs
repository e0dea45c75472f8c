//! Allowances that Landlock cannot express: globs, single files, and what a person approves
//! while the run goes on. Where they lie outside the roots, the supervisor makes the calls.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};

use edward_core::host::Host;
use edward_core::{FileKind, StepId};
use globset::{GlobBuilder, GlobMatcher};

use super::boundaries::Access;
use super::catalogue::{
    CREDENTIALS, FileRule, GIT_DIRECTORY, GIT_HOOK, SCHEDULER, SECRET_FILE, STARTUP,
};
use super::classifier::Subject;
use super::paths::{self, below, is_under};
use super::{FileSettings, names};
use crate::Grant;

/// The names that tools give a file which they are about to rename into place.
pub const SCRATCH_NAMES: &[&str] = &["sed*", "*tmp*", "*temp*", ".goutputstream-*"];
/// The rules that an allowed file is free of. Those of the policy and of edward itself still hold.
pub const LIFTED: &[&FileRule] =
    &[&CREDENTIALS, &STARTUP, &SCHEDULER, &GIT_HOOK, &GIT_DIRECTORY, &SECRET_FILE];
const MAX_APPROVED: usize = 4_096;

/// A path, or a glob of paths, with all that lies below.
#[derive(Clone, Debug)]
pub struct Pattern {
    path: PathBuf,
    /// The folder at which the glob starts, and the glob.
    glob: Option<(PathBuf, GlobMatcher)>,
}

fn has_wildcard(path: &Path) -> bool {
    path.as_os_str().as_bytes().iter().any(|byte| b"*?[{".contains(byte))
}

fn compile(glob: &Path) -> Result<GlobMatcher, globset::Error> {
    let glob = GlobBuilder::new(&glob.to_string_lossy()).literal_separator(true).build()?;
    Ok(glob.compile_matcher())
}

/// Why an entry of a list of paths cannot be used. With no `*`, a bad glob is only an odd name.
pub fn glob_error(path: &Path) -> Option<String> {
    let text = path.to_string_lossy();
    let (_, after) = text.split_once('*')?;
    let cause = match compile(path) {
        Err(error) => error.kind().to_string(),
        Ok(_) if after.split('/').any(|part| part == "..") => "`..` follows a wildcard".to_owned(),
        Ok(_) => return None,
    };
    Some(format!("`{text}` is not a glob: {cause}"))
}

impl Pattern {
    /// The part of `path` that exists is never a glob, so `app/[id]` names that folder.
    pub fn new(path: PathBuf, host: &dyn Host) -> Self {
        let is_plain = |top: &&Path| !has_wildcard(top) || host.facts(top).is_some();
        let base = path.ancestors().find(is_plain).filter(|base| *base != path);
        let glob = base.and_then(|it| Some((it.to_owned(), compile(below(&path, it)?).ok()?)));
        Self { path, glob }
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// The folder or file in which every match lies.
    pub fn base(&self) -> &Path {
        self.glob.as_ref().map_or(&self.path, |(base, _)| base)
    }

    /// The outermost match that `path` is, or lies in.
    pub fn top_of<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        if let Some(rest) = below(path, &self.path) {
            return path.ancestors().nth(rest.iter().count());
        }
        let (base, glob) = self.glob.as_ref()?;
        let mut tops = paths::descend(path, below(path, base)?).map(|(_, top)| top);
        tops.find(|top| below(top, base).is_some_and(|rest| glob.is_match(rest)))
    }

    /// Whether `path` is the lock, journal or temporary name of a file that this names.
    fn is_saved_through(&self, path: &Path) -> bool {
        let Some(name) = path.file_name().filter(|_| path.parent() == self.path.parent()) else {
            return false;
        };
        let names_it = |stem: &[u8]| {
            let is_name = !matches!(stem, b"" | b"." | b"..");
            is_name && self.top_of(&path.with_file_name(OsStr::from_bytes(stem))).is_some()
        };
        names::matches_any(SCRATCH_NAMES, name) || stems(name).any(names_it)
    }
}

/// What `name` could be a side file of: `a.db` for `a.db-wal`, `a.db.lock` or `.a.db.swp`.
pub fn stems(name: &OsStr) -> impl Iterator<Item = &[u8]> {
    let name = name.as_bytes();
    let ends = (1..name.len()).rev().filter(move |&at| b".-~".contains(&name[at]));
    ends.flat_map(move |at| [Some(&name[..at]), name[..at].strip_prefix(b".")]).flatten()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Write,
    Delete,
    Scope,
    /// Any change, whichever rule on sensitive files guards it.
    File,
}

#[derive(Debug)]
struct Allowance {
    kind: Kind,
    pattern: Pattern,
    /// It ends with this step.
    step: Option<StepId>,
}

#[derive(Debug, Default)]
pub struct Allowances {
    all: RwLock<Vec<Allowance>>,
    /// Most runs have none, and their calls take no lock.
    has_any: AtomicBool,
}

impl Allowances {
    /// `absolute` reads a path as the user wrote it.
    pub fn new(
        settings: &FileSettings,
        absolute: impl Fn(&Path) -> Option<PathBuf>,
        host: &dyn Host,
    ) -> Self {
        let allowances = Self::default();
        let patterns = |written: &[PathBuf]| -> Vec<Pattern> {
            let paths = written.iter().filter_map(|path| absolute(path));
            paths.map(|path| Pattern::new(host.real_path(&path), host)).collect()
        };
        for (kind, list) in [
            (Kind::Write, &settings.write_roots),
            (Kind::Delete, &settings.allow_delete),
            (Kind::Scope, &settings.scope),
        ] {
            let globs = patterns(list).into_iter().filter(Pattern::is_glob);
            globs.for_each(|glob| allowances.add(kind, glob, None));
        }
        for path in settings.allow_files.iter().filter_map(|path| absolute(path)) {
            allowances.add_file(&path, host);
        }
        allowances
    }

    /// A deletion is approved until its step ends, and a write until the run does.
    pub fn approve(&self, grant: &Grant, step: StepId, host: &dyn Host) {
        let pattern = |path: &PathBuf| Pattern::new(path.clone(), host);
        for grant in grant.parts() {
            match grant {
                Grant::Delete(path) => self.add(Kind::Delete, pattern(path), Some(step)),
                Grant::Write(path) => self.add(Kind::Write, pattern(path), None),
                Grant::File(path) => self.add_file(path, host),
                _ => {}
            }
        }
    }

    pub fn step_ended(&self, step: StepId) {
        if self.has_any.load(Ordering::Acquire) {
            let mut all = self.all.write().unwrap_or_else(PoisonError::into_inner);
            all.retain(|it| it.step != Some(step));
        }
    }

    /// The outermost path around `path` that an allowance of one of these kinds names.
    pub fn top_of<'p>(&self, kinds: &[Kind], path: &'p Path) -> Option<&'p Path> {
        self.find(kinds, |pattern| pattern.top_of(path))
    }

    /// Whether one names this very path, and not only a folder around it.
    pub fn names(&self, kind: Kind, path: &Path) -> bool {
        self.find(&[kind], |pattern| pattern.top_of(path).filter(|top| *top == path)).is_some()
    }

    /// Whether it is an allowed file, or what saving one takes: a side file or a missing folder.
    pub fn allows_file(&self, subject: &Subject<'_>, access: Access) -> bool {
        let path = subject.path;
        let is_needed = |pattern: &Pattern| {
            !subject.is_folder
                && (subject.facts.is_none() || subject.is_own || names::is_database_side_file(path))
                && pattern.is_saved_through(path)
        };
        let is_on_the_way = |pattern: &Pattern| {
            access == Access::Create(FileKind::Directory) && is_under(pattern.base(), path)
        };
        let allows = |it: &Pattern| it.top_of(path).is_some() || is_needed(it) || is_on_the_way(it);
        self.find(&[Kind::File], |it| allows(it).then_some(())).is_some()
            || self.find(&[Kind::Write], |it| is_on_the_way(it).then_some(())).is_some()
    }

    fn find<T>(&self, kinds: &[Kind], test: impl Fn(&Pattern) -> Option<T>) -> Option<T> {
        if !self.has_any.load(Ordering::Acquire) {
            return None;
        }
        let all = self.all.read().unwrap_or_else(PoisonError::into_inner);
        all.iter().filter(|it| kinds.contains(&it.kind)).find_map(|it| test(&it.pattern))
    }

    /// A dotfile is often a symlink, and is then written under either name.
    fn add_file(&self, path: &Path, host: &dyn Host) {
        let mut names = vec![paths::real_entry(host, path), host.real_path(path)];
        names.dedup();
        names.into_iter().for_each(|path| self.add(Kind::File, Pattern::new(path, host), None));
    }

    fn add(&self, kind: Kind, pattern: Pattern, step: Option<StepId>) {
        let mut all = self.all.write().unwrap_or_else(PoisonError::into_inner);
        if step.is_none() || all.len() < MAX_APPROVED {
            all.push(Allowance { kind, pattern, step });
        }
        self.has_any.store(true, Ordering::Release);
    }
}
