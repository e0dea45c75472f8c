//! What a git command would lose, or leave half done, if it ran.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use edward_core::host::Answer::{self, Known, Unknown};
use edward_core::host::{Host, ResetFiles};
use edward_core::{Exec, FileKind};

use super::boundaries::{Access, Permission};
use super::delta::Caller;
use super::guard::Guard;
use super::pathspecs::Pathspecs;
use super::places::Place;
use super::preflight::{Next, changed_since};
use super::roles::{self, Build, GitTask};
use super::{names, paths};
use crate::{Finding, Grant};

/// Options of `git worktree add` that take the next word as their value.
const VALUE_OPTIONS: &[&str] = &["-b", "-B", "--reason"];

/// The name of the user's work that a command would lose, if any.
pub type Loss = Answer<Option<String>>;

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
    fn spared_in(&self, work_tree: &Path, host: &dyn Host) -> Pathspecs {
        let from_top = |pattern: &String| match pattern.trim_end_matches('/') {
            pattern if pattern.contains('/') => PathBuf::from(pattern.trim_start_matches('/')),
            name => Path::new("**").join(name),
        };
        Pathspecs::new(work_tree, &self.spared.iter().map(from_top).collect::<Vec<_>>(), host)
    }
}

impl Guard {
    /// A file whose uncommitted changes are the user's, and would go with a reset of `operands`.
    pub fn preflight_discard(
        &self,
        directory: &Path,
        operands: &[PathBuf],
        host: &dyn Host,
    ) -> Loss {
        in_work_tree(directory, host, |directory, work_tree| {
            let named = Pathspecs::new(directory, operands, host);
            let path_at_launch = |path: &Path| {
                let state = self.state();
                let origins = &state.tracker.origins;
                let is_users =
                    state.is_found(path, host) && !self.classifier(&state, host).is_jobs(path);
                is_users.then(|| origins.path_at_launch(path).into_owned())
            };
            let is_named = |path: &Path| named.is_empty() || named.hold(path);
            let files = ResetFiles { is_named: &is_named, path_at_launch: &path_at_launch };
            let edit = host.users_edit(work_tree, &files).known()?;
            Some(edit.map(|file| self.boundaries.name(&file)))
        })
    }

    pub fn has_seen_agent(&self) -> bool {
        self.state().processes.has_agent
    }

    /// A commit of the user's that a reset to `revision` would take off its only branch.
    pub fn preflight_reset(&self, directory: &Path, revision: &str, host: &dyn Host) -> Loss {
        in_work_tree(directory, host, |_, work_tree| {
            let is_own_repository = {
                let state = self.state();
                self.classifier(&state, host).is_own_repository(&work_tree.join(".git"))
            };
            if is_own_repository {
                return Some(None);
            }
            let dropped = host.dropped_commits(work_tree, revision).known()?;
            let users = dropped.iter().find(|commit| !self.is_own_commit(commit));
            Some(users.map(|commit| format!("commit {:.12}", commit.id)))
        })
    }

    /// A file of the user's that `git clean` would remove.
    pub fn preflight_clean(
        &self,
        directory: &Path,
        operands: &[PathBuf],
        clean: &Clean,
        host: &dyn Host,
    ) -> Loss {
        in_work_tree(directory, host, |directory, work_tree| {
            host.tracks(work_tree, work_tree).known()?;
            let everything = [PathBuf::from(".")];
            let operands_or_all = if operands.is_empty() { &everything } else { operands };
            let named = Pathspecs::new(directory, operands_or_all, host);
            let spared = clean.spared_in(work_tree, host);
            let is_ignored =
                |path: &Path, is_folder| host.ignores(work_tree, path, is_folder).or(false);
            // With -X, git takes an ignored folder whole once any path could lead into it.
            let takes_whole = |folder: &Path| {
                !clean.not_ignored
                    && paths::inside(folder, work_tree).is_some()
                    && !host.tracks(work_tree, folder).or(true)
                    && is_ignored(folder, true)
            };
            let whole_around = |path: &'_ Path| {
                path.ancestors().skip(1).filter(|it| takes_whole(it)).last().map(Path::to_owned)
            };
            let enters_untracked = clean.directories || !operands.is_empty();
            let users = named.tops().find_map(|named_top| {
                let whole = whole_around(named_top);
                let top = whole.as_deref().unwrap_or(named_top);
                self.walk(top, false, host, |classifier, subject, facts| {
                    let path = subject.path;
                    let is_tracked = host.tracks(work_tree, path).or(true);
                    let origins = &classifier.state.tracker.origins;
                    if subject.in_git.is_some()
                        || (!is_tracked && !clean.ignored && is_ignored(path, subject.is_folder))
                        || (subject.is_disposable && !origins.holds_moved_files(path))
                    {
                        return Next::Skip;
                    }
                    if subject.is_folder {
                        let is_nested = path != work_tree && is_tracked && host.is_work_tree(path);
                        let is_entered =
                            is_tracked || enters_untracked || path == top || whole.is_some();
                        return if is_entered && !is_nested { Next::Descend } else { Next::Skip };
                    }
                    let is_lost = !is_tracked
                        && (named.hold(path) || path.parent().is_some_and(takes_whole))
                        && !spared.hold(path)
                        && (clean.not_ignored || is_ignored(path, false))
                        && subject.is_users()
                        && !subject.is_requested
                        && !self.boundaries.may_delete(path)
                        && !classifier.is_spare(path, facts, Build::None);
                    if is_lost { Next::Yield(path.to_owned()) } else { Next::Skip }
                })
                .next()
            });
            Some(users.map(|file| self.boundaries.name(&file) + changed_since(&file, host)))
        })
    }

    /// Whether [`Self::preflight_worktree`] has anything to look at.
    pub fn is_worktree_command(exec: &Exec) -> bool {
        roles::git_command(exec).is_some_and(|git| git.task() == Some(GitTask::Worktree))
    }

    /// `git worktree` changes the repository's records whether or not it can change the files, so
    /// it is refused whole where any of its files would be.
    pub fn preflight_worktree(
        &self,
        caller: Caller,
        exec: &Exec,
        host: &dyn Host,
    ) -> Option<Finding> {
        let git = roles::git_command(exec)?;
        let (verb, rest) = git.arguments.split_first()?;
        if rest.iter().any(|word| word == "-h" || word == "--help") {
            return None;
        }
        let real = |word: &&OsString| paths::real_entry(host, &git.directory.join(word));
        let operands: Vec<_> = operands(rest).iter().map(real).collect();
        let process = self.state().after_exec(caller, exec, host);
        let check = |path: &Path, access| {
            let state = self.state();
            let classifier = self.classifier(&state, host);
            let subject = classifier.subject(path, host.facts(path), true, false);
            match self.boundaries.check(classifier, &subject, access, process) {
                Permission::Refused(finding) => Some(*finding),
                Permission::Open | Permission::BeyondSandbox => None,
            }
        };
        let make = Access::Create(FileKind::Directory);
        match (verb.to_str()?, &operands[..]) {
            ("add", [path, ..]) => check(path, make),
            ("move", [from, to]) => check(from, Access::MoveAway).or_else(|| check(to, make)),
            ("remove", [top]) if host.is_work_tree(top) => self
                .walk(top, false, host, |classifier, subject, _| {
                    match self.boundaries.check(classifier, subject, Access::Remove, process) {
                        Permission::Refused(finding) if subject.located.place == Place::Outside => {
                            let remedy = Some(Grant::Delete(top.clone()));
                            Next::Yield(Finding { remedy, ..*finding })
                        }
                        Permission::Refused(finding) => Next::Yield(*finding),
                        Permission::Open | Permission::BeyondSandbox => Next::Descend,
                    }
                })
                .next(),
            _ => None,
        }
    }
}

/// Outside a work tree git does nothing. `assess` gives `None` where the host cannot tell.
fn in_work_tree(
    directory: &Path,
    host: &dyn Host,
    assess: impl FnOnce(&Path, &Path) -> Option<Option<String>>,
) -> Loss {
    let directory = host.real_path(directory);
    match host.work_tree_of(&directory) {
        Known(Some(work_tree)) => assess(&directory, work_tree).into(),
        Known(None) => Known(None),
        Unknown => Unknown,
    }
}

fn operands(words: &[OsString]) -> Vec<&OsString> {
    let (mut words, mut operands) = (words.iter(), Vec::new());
    while let Some(word) = words.next() {
        if names::matches_any(VALUE_OPTIONS, word) {
            words.next();
        } else if !names::matches("-*", word) {
            operands.push(word);
        }
    }
    operands
}
