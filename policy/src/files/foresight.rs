//! What a command would lose if it ran, told from the file system before it starts.
//!
//! These walk whole trees, so they belong on a worker. The guard is locked for one entry at a time.

use std::fs;
use std::path::{Path, PathBuf};

use edward_core::{FileFacts, FileKind};

use super::boundaries::{Access, Passage};
use super::catalogue::DELETE_TREE;
use super::git::{self, Repository};
use super::guard::Guard;
use super::paths;
use super::pathspecs::Pathspecs;
use super::roles::{Build, Role};
use super::ruling::{Caller, Refusal};
use super::sensitive::is_secret_file;
use super::worth::{Appraiser, Subject};

/// What `git clean` is asked to remove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clean {
    pub ignored: bool,
    pub not_ignored: bool,
    pub directories: bool,
    /// The patterns of `--exclude`.
    pub spared: Vec<String>,
}

impl Clean {
    fn spared_in(&self, work_tree: &Path) -> Pathspecs {
        let from_top = |pattern: &String| match pattern.trim_end_matches('/') {
            pattern if pattern.contains('/') => PathBuf::from(pattern.trim_start_matches('/')),
            name => Path::new("**").join(name),
        };
        Pathspecs::new(work_tree, &self.spared.iter().map(from_top).collect::<Vec<_>>())
    }
}

/// The workspace as the run found it.
pub trait AtLaunch {
    /// The commit that HEAD was on.
    fn head(&self) -> Option<&str>;
    /// What a found file held before the run first changed it.
    fn original(&self, path: &Path) -> Option<Vec<u8>>;
}

enum Next<T> {
    Descend,
    Skip,
    Stop(T),
}

impl Guard {
    /// Why `rm -r` of `operand` must not start, if it must not.
    pub fn foresee_removal(&self, caller: Caller, operand: &Path) -> Option<Refusal> {
        let top = paths::real_entry(operand);
        let build = self.state().processes.get(&caller.process).map_or(Build::None, |it| it.build);
        let (mut found_folder, mut build_outputs) = (None, false);
        let boundaries = &self.boundaries;
        let stopped = self.walk(&top, caller.is_agent, |appraiser, subject, facts| {
            let path = subject.path;
            if let Passage::Refused(refusal) =
                boundaries.check(appraiser, subject, Access::Remove, Role::Ordinary)
            {
                return Next::Stop(Err(refusal));
            }
            if subject.is_disposable {
                let hides_something = appraiser.tracker.origins.holds_moved_files(path)
                    || boundaries.sensitive.any_under(path);
                return if hides_something { Next::Descend } else { Next::Skip };
            }
            if subject.is_own || boundaries.may_delete(path) {
                return Next::Descend;
            }
            if appraiser.is_build_output(path, facts, build) {
                build_outputs = true;
            } else if subject.is_folder {
                found_folder.get_or_insert_with(|| path.to_owned());
            } else if !appraiser.is_spare(path, facts, build) {
                return Next::Stop(Ok(path.to_owned()));
            }
            Next::Descend
        });
        let found = match stopped {
            Some(Err(refusal)) => return Some(refusal),
            Some(Ok(file)) => file,
            None => found_folder.filter(|_| !build_outputs && build == Build::None)?,
        };
        let attempt = match (boundaries.name(&top), boundaries.name(&found)) {
            (top, found) if top == found => format!("removing {top}, which this run did not make"),
            (top, found) => format!("removing {top}, where this run did not make {found}"),
        };
        Some(Refusal::new(&DELETE_TREE, &top, attempt).lifted_by("--allow-delete", &top))
    }

    /// A file whose uncommitted changes are the user's, and would go with a reset of `operands`.
    pub fn foresee_discard(
        &self,
        directory: &Path,
        operands: &[PathBuf],
        at_launch: &dyn AtLaunch,
    ) -> Option<String> {
        let directory = paths::real(directory);
        let unreadable = || Some(self.boundaries.name(&directory));
        let Some(repository) = Repository::around(&directory) else {
            return directory.ancestors().any(git::is_work_tree).then(unreadable).flatten();
        };
        let named = Pathspecs::new(&directory, operands);
        let changed = repository.uncommitted(|path| named.is_empty() || named.hold(path));
        let Some(changed) = changed else { return unreadable() };
        // After `git mv` or on an orphan branch, HEAD lacks what the first commit still has.
        let is_only_restaged = |path: &Path| {
            let first_path = self.state().appraiser.tracker.origins.path_at_launch(path);
            !repository.is_in_commit(path, None)
                && repository.is_in_commit(&first_path, at_launch.head())
                && path.is_file()
                && fs::read(path).is_ok_and(|content| {
                    repository.is_committed(&first_path, &content, at_launch.head())
                })
        };
        let was_clean = |path: &Path| {
            at_launch.original(path).is_some_and(|content| {
                [None, at_launch.head()]
                    .iter()
                    .any(|&commit| repository.is_committed(path, &content, commit))
            })
        };
        let is_lost =
            |path: &Path| self.is_found(path) && !was_clean(path) && !is_only_restaged(path);
        let users = changed.iter().find(|path| is_lost(path))?;
        Some(self.boundaries.name(users))
    }

    /// The user's commit that a reset to `revision` would take off its only branch.
    pub fn foresee_dropped_commit(
        directory: &Path,
        revision: &str,
        at_launch: &dyn AtLaunch,
    ) -> Option<String> {
        let (repository, commit) =
            (Repository::around(&paths::real(directory))?, at_launch.head()?);
        repository.would_orphan(commit, revision).then(|| format!("commit {commit:.12}"))
    }

    /// A file of the user's that `git clean` would remove.
    pub fn foresee_clean(
        &self,
        directory: &Path,
        operands: &[PathBuf],
        clean: &Clean,
    ) -> Option<String> {
        let directory = paths::real(directory);
        let Some(mut repository) = Repository::around(&directory) else {
            return directory
                .ancestors()
                .any(git::is_work_tree)
                .then(|| self.boundaries.name(&directory));
        };
        let enters_untracked = clean.directories || !operands.is_empty();
        let everything = [PathBuf::from(".")];
        let named =
            Pathspecs::new(&directory, if operands.is_empty() { &everything } else { operands });
        let spared = clean.spared_in(&repository.work_tree);
        let users = named.tops().find_map(|top| {
            self.walk(top, false, |appraiser, subject, facts| {
                let path = subject.path;
                let is_tracked = repository.tracks(path);
                let is_left = subject.in_git.is_some()
                    || (!is_tracked
                        && !clean.ignored
                        && repository.ignores(path, subject.is_folder))
                    || (subject.is_disposable
                        && !appraiser.tracker.origins.holds_moved_files(path));
                if is_left {
                    return Next::Skip;
                }
                if subject.is_folder {
                    let is_nested =
                        path != repository.work_tree && is_tracked && git::is_work_tree(path);
                    let is_entered = !is_nested && (is_tracked || enters_untracked || path == top);
                    return if is_entered { Next::Descend } else { Next::Skip };
                }
                let is_lost = !is_tracked
                    && named.hold(path)
                    && !spared.hold(path)
                    && (clean.not_ignored || repository.ignores(path, false))
                    && subject.is_users()
                    && !self.boundaries.may_delete(path)
                    && !appraiser.is_spare(path, facts, Build::None);
                if is_lost { Next::Stop(path.to_owned()) } else { Next::Skip }
            })
        })?;
        Some(self.boundaries.name(&users))
    }

    /// Whether reading `path` could show a secret that the run did not write itself.
    pub fn is_found_secret(&self, path: &Path) -> bool {
        let real = paths::real(path);
        let is_certificate = super::names::may_be_key_file(&real) && !is_secret_file(&real);
        self.is_found(&real) && !is_certificate
    }

    /// Whether `path` leads to something that the run did not make.
    pub fn is_found_file(&self, path: &Path) -> bool {
        self.is_found(&paths::real(path))
    }

    fn is_found(&self, path: &Path) -> bool {
        let tracker = &mut self.state().appraiser.tracker;
        tracker.settle(None, None);
        paths::facts(path).is_some_and(|facts| !tracker.origins.is_own(facts.id))
    }

    /// Visits `top` and what lies below it, following no symlink.
    fn walk<T>(
        &self,
        top: &Path,
        by_agent: bool,
        mut visit: impl FnMut(&mut Appraiser, &Subject<'_>, FileFacts) -> Next<T>,
    ) -> Option<T> {
        let mut pending = vec![(top.to_owned(), paths::facts(top)?)];
        while let Some((path, facts)) = pending.pop() {
            let is_folder = facts.kind == FileKind::Directory;
            let located = self.boundaries.places.locate(&path);
            let next = {
                let appraiser = &mut self.state().appraiser;
                if !appraiser.tracker.origins.is_own(facts.id) {
                    appraiser.tracker.settle(None, None);
                }
                let subject = appraiser.subject(&path, Some(facts), is_folder, located, by_agent);
                visit(appraiser, &subject, facts)
            };
            match next {
                Next::Stop(result) => return Some(result),
                Next::Descend if is_folder => {
                    let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                    // An entry is looked up in its open folder, not from the root again.
                    pending.extend(entries.filter_map(|entry| {
                        Some((entry.path(), FileFacts::from(&entry.metadata().ok()?)))
                    }));
                }
                Next::Descend | Next::Skip => {}
            }
        }
        None
    }
}
