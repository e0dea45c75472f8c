//! What a command would lose if it ran, told from the file system before it starts.
//!
//! These walk whole trees, so they belong on a worker. The guard is locked for one entry at a time.

use std::path::{Path, PathBuf};

use edward_core::host::Answer::{self, Known, Unknown};
use edward_core::host::Host;
use edward_core::{FileFacts, FileKind, Pid, secret_file};

use super::boundaries::{Access, Permission, is_shared_settings};
use super::catalogue::DELETE_TREE;
use super::classifier::{Classifier, Subject};
use super::delta::Caller;
use super::guard::Guard;
use super::paths;
use super::roles::Process;
use super::sensitive::is_secret_file;
use crate::{Finding, Grant};

pub(super) enum Next<T> {
    Descend,
    Skip,
    /// Gives this, and descends if the walk goes on.
    Yield(T),
}

/// What to add to the name of a found file, where it would be the job's but for a change.
pub(super) fn changed_since(file: &Path, host: &dyn Host) -> &'static str {
    match host.was_left_by_job(file) {
        true => ", which somebody has changed or committed since this job left it",
        false => "",
    }
}

impl Guard {
    /// Why `rm -r` of `operand` must not start, if it must not.
    pub fn preflight_removal(
        &self,
        caller: Caller,
        operand: &Path,
        host: &dyn Host,
    ) -> Answer<Option<Finding>> {
        let (top, boundaries) = (paths::real_entry(host, operand), &self.boundaries);
        if host.lookup(&top) == Unknown {
            let state = self.state();
            let subject = self.classifier(&state, host).subject(&top, None, true, caller.is_agent);
            let may_go = subject.is_disposable || boundaries.may_delete(&top);
            return if may_go { Known(None) } else { Unknown };
        }
        self.survey(host);
        let build = self.state().processes.get(caller.process).build;
        let mut stops = self.walk(&top, caller.is_agent, host, |classifier, subject, facts| {
            let path = subject.path;
            if let Permission::Refused(finding) =
                boundaries.check(classifier, subject, Access::Remove, Process::default())
            {
                return Next::Yield(Err(*finding));
            }
            if subject.is_disposable {
                let hides_something = classifier.state.tracker.origins.holds_moved_files(path)
                    || boundaries.sensitive.any_under(path);
                return if hides_something { Next::Descend } else { Next::Skip };
            }
            // A folder is worth what it holds.
            let may_go = subject.is_own
                || subject.inherited.is_some()
                || subject.is_requested
                || boundaries.may_delete(path)
                || (subject.is_folder && host.list(path) != Unknown)
                || classifier.is_spare(path, facts, build);
            if may_go { Next::Descend } else { Next::Yield(Ok(path.to_owned())) }
        });
        let found = match stops.next() {
            Some(Err(finding)) => return Known(Some(finding)),
            Some(Ok(file)) => Some(file),
            None => None,
        };
        Known(found.map(|found| {
            let attempt = match (boundaries.name(&top), boundaries.name(&found)) {
                (top, name) if host.was_left_by_job(&found) && top == name => {
                    format!("removing {top}{}", changed_since(&found, host))
                }
                (top, name) if host.was_left_by_job(&found) => {
                    format!("removing {top} with {name}{}", changed_since(&found, host))
                }
                (top, found) if top == found => {
                    format!("removing {top}, which this run did not make")
                }
                (top, found) => format!("removing {top}, where this run did not make {found}"),
            };
            let remedy = Some(Grant::Delete(top.clone()));
            Finding { remedy, ..DELETE_TREE.finding(&top, attempt) }
        }))
    }

    /// Whether reading `path` could show a secret that the job did not write itself.
    pub fn is_found_secret(&self, path: &Path, host: &dyn Host) -> bool {
        self.is_found_secret_unless_tracked(path, host)
            && !is_shared_settings(&host.real_path(path), host)
    }

    /// For a caller that weighs by itself what git tracks.
    pub fn is_found_secret_unless_tracked(&self, path: &Path, host: &dyn Host) -> bool {
        let real = host.real_path(path);
        let is_certificate = secret_file::is_secret_name(&real) && !is_secret_file(&real, host);
        self.is_found_file(&real, host).or(true)
            && !is_certificate
            && !self.classifier(&self.state(), host).is_jobs(&real)
    }

    pub fn descends_from(&self, process: Pid, ancestor: Pid) -> bool {
        self.state().processes.lineage(process).any(|it| it == ancestor)
    }

    /// Whether `path` leads to something that the run did not make.
    pub fn is_found_file(&self, path: &Path, host: &dyn Host) -> Answer<bool> {
        let real = host.real_path(path);
        match host.lookup(&real) {
            Known(_) => Known(self.state().is_found(&real, host)),
            Unknown => Unknown,
        }
    }

    /// Visits `top` and what lies below it, following no symlink.
    pub(super) fn walk<T>(
        &self,
        top: impl Into<PathBuf>,
        by_agent: bool,
        host: &dyn Host,
        mut visit: impl FnMut(Classifier<'_>, &Subject<'_>, FileFacts) -> Next<T>,
    ) -> impl Iterator<Item = T> {
        let top = top.into();
        let mut pending = Vec::from_iter(host.facts(&top).map(|facts| (top, facts)));
        let mut unlisted: Option<PathBuf> = None;
        std::iter::from_fn(move || {
            loop {
                pending.extend(
                    unlisted.take().into_iter().flat_map(|it| host.list(&it).or(Vec::new())),
                );
                let (path, facts) = pending.pop()?;
                let is_folder = facts.kind == FileKind::Directory;
                let next = {
                    let state = self.state();
                    let classifier = self.classifier(&state, host);
                    let subject = classifier.subject(&path, Some(facts), is_folder, by_agent);
                    visit(classifier, &subject, facts)
                };
                unlisted = (is_folder && !matches!(next, Next::Skip)).then_some(path);
                if let Next::Yield(item) = next {
                    return Some(item);
                }
            }
        })
    }
}
