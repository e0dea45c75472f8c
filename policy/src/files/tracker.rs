//! Keeps origins true to the file system.
//!
//! An event is only an attempt, so each one waits here until a look at the disk confirms it.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use edward_core::host::Host;
use edward_core::origin::{Move, Origins};
use edward_core::path::split;
use edward_core::{FileFacts, FileId, FileKind, Pid, Target};

use super::delta::Caller;
use super::footprint::{Footprint, Maker};

/// Attempts that never succeed pile up only in a process that keeps starting threads.
const MAX_ATTEMPTS: usize = 1024;
const MAX_RECENT: usize = 64;
const MAX_BACKLOG: usize = 256;

#[derive(Debug)]
pub enum Outcome {
    Made,
    /// The run's own file is opened. If it is removed first, the same call makes a new one.
    Reopened(FileId),
    /// A found file gains a name.
    Linked(FileId),
    Removed(FileFacts),
    Renamed {
        from: PathBuf,
        file: FileId,
        /// `None` for the run's own file.
        found: Option<Move>,
        replaced: Option<FileFacts>,
        is_exchange: bool,
    },
}

#[derive(Debug)]
struct Attempt {
    process: Pid,
    thread: Pid,
    maker: Maker,
    path: PathBuf,
    outcome: Outcome,
}

/// The backlog at one moment.
pub struct Backlog {
    confirmed: u64,
    pub paths: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Tracker {
    pub origins: Origins,
    pub footprint: Footprint,
    attempts: Vec<Attempt>,
    /// Removals of the run's own files that are over, but that nobody has looked at. No verdict on
    /// another removal depends on them, and their folder is often seen to be empty soon after.
    unconfirmed: Vec<Attempt>,
    /// Creations that are over, but that nobody has looked at. They count as those under way do.
    backlog: Vec<Attempt>,
    /// How many creations have left the backlog.
    confirmed: u64,
    /// The last files made where a found one had been, which count as found themselves.
    recently_made: VecDeque<PathBuf>,
}

impl Tracker {
    pub fn expect(&mut self, caller: Caller, maker: Maker, path: PathBuf, outcome: Outcome) {
        let Caller { process, thread, .. } = caller;
        self.footprint.changes += 1;
        if let Outcome::Reopened(file) = outcome {
            self.footprint.written(file, maker);
        }
        if matches!(outcome, Outcome::Made) && self.origins.was_found_at(&path) {
            self.recently_made.truncate(MAX_RECENT - 1);
            self.recently_made.push_front(path.clone());
        }
        if self.attempts.len() == MAX_ATTEMPTS {
            self.attempts.remove(0);
        }
        self.attempts.push(Attempt { process, thread, maker, path, outcome });
    }

    /// Whether the run made the file that is at `path`, perhaps by a call that is not settled yet.
    pub fn is_own(&self, path: &Path, file: FileId) -> bool {
        let makes_it = |it: &Attempt| match it.outcome {
            Outcome::Made => it.path.as_os_str() == path.as_os_str(),
            Outcome::Reopened(old) => it.path == path && is_successor(file, old),
            _ => false,
        };
        self.origins.is_own(file)
            || (self.attempts.iter().chain(&self.backlog).any(makes_it)
                && !self.origins.was_found_at(path))
    }

    /// Whether the run wrote this file, even if it counts as found.
    pub fn was_made(&self, path: &Path, file: FileId) -> bool {
        self.origins.is_own(file) || self.recently_made.iter().any(|recent| recent == path)
    }

    /// Applies each attempt that has taken effect, and forgets those of `thread`, whose call is
    /// over. `seen` is a file whose facts are fresh, which saves looking again.
    pub fn settle(&mut self, thread: Option<Pid>, seen: Option<&Target>, host: &dyn Host) {
        self.confirm_removals(host);
        self.confirm_backlog(host);
        self.settle_where(|attempt| Some(attempt.thread) == thread, seen, host);
    }

    /// As [`Self::settle`], where the thread's new call makes `target`. What the thread has made
    /// joins the backlog.
    pub fn settle_in_burst(&mut self, thread: Pid, target: &Target, host: &dyn Host) {
        self.confirm_removals(host);
        if self.backlog.len() >= MAX_BACKLOG {
            self.confirm_backlog(host);
        }
        let can_wait =
            |it: &mut Attempt| it.thread == thread && matches!(it.outcome, Outcome::Made);
        self.backlog.extend(self.attempts.extract_if(.., can_wait));
        self.settle_where(|attempt| attempt.thread == thread, Some(target), host);
    }

    pub fn backlog(&self) -> Backlog {
        let paths = self.backlog.iter().map(|attempt| attempt.path.clone()).collect();
        Backlog { confirmed: self.confirmed, paths }
    }

    /// Takes what was at each path of an earlier backlog. That is out of date if the backlog has
    /// been emptied since, as it is before any call but a creation.
    pub fn confirm(&mut self, earlier: &Backlog, found: Vec<Option<FileFacts>>) {
        if earlier.confirmed == self.confirmed {
            self.confirmed += found.len() as u64;
            for (attempt, now) in self.backlog.drain(..found.len()).zip(found) {
                conclude(&mut self.origins, &mut self.footprint, &attempt, now);
            }
        }
    }

    /// As [`Self::settle`], where the thread's new call removes `target`.
    pub fn settle_before_removal(&mut self, thread: Pid, target: &Target, host: &dyn Host) {
        self.confirm_backlog(host);
        let Self { origins, footprint, attempts, unconfirmed, .. } = self;
        let can_wait = |attempt: &mut Attempt| {
            matches!(attempt.outcome, Outcome::Removed(facts)
                if attempt.thread == thread && facts.id.born_ns != 0 && origins.is_own(facts.id))
        };
        unconfirmed.extend(attempts.extract_if(.., can_wait));
        // The removal of a folder that can be listed makes an event only if the folder is empty.
        if target.facts.is_some_and(|it| it.kind == FileKind::Directory && it.mode & 0o400 != 0) {
            let was_in_it = |attempt: &mut Attempt| {
                split(&attempt.path)
                    .is_some_and(|(it, _)| it.as_os_str() == target.path.as_os_str())
            };
            for attempt in unconfirmed.extract_if(.., was_in_it) {
                conclude(origins, footprint, &attempt, None);
            }
        }
        // What another call makes may reuse an inode, so the removals before it come first.
        if self.unconfirmed.len() >= MAX_ATTEMPTS
            || self.attempts.iter().any(|it| !matches!(it.outcome, Outcome::Removed(_)))
        {
            self.confirm_removals(host);
        }
        self.settle_where(|attempt| attempt.thread == thread, Some(target), host);
    }

    pub fn settle_exit(&mut self, process: Pid, host: &dyn Host) {
        self.confirm_removals(host);
        self.confirm_backlog(host);
        self.settle_where(|attempt| attempt.process == process, None, host);
    }

    fn confirm_backlog(&mut self, host: &dyn Host) {
        self.confirmed += self.backlog.len() as u64;
        for attempt in self.backlog.drain(..) {
            conclude(&mut self.origins, &mut self.footprint, &attempt, host.facts(&attempt.path));
        }
    }

    fn confirm_removals(&mut self, host: &dyn Host) {
        for attempt in self.unconfirmed.drain(..) {
            conclude(&mut self.origins, &mut self.footprint, &attempt, host.facts(&attempt.path));
        }
    }

    fn settle_where(
        &mut self,
        is_over: impl Fn(&Attempt) -> bool,
        seen: Option<&Target>,
        host: &dyn Host,
    ) {
        let Self { origins, footprint, .. } = self;
        self.attempts.retain(|attempt| {
            let now = match seen {
                Some(seen) if seen.path.as_os_str() == attempt.path.as_os_str() => seen.facts,
                _ if matches!(attempt.outcome, Outcome::Reopened(_)) && !is_over(attempt) => {
                    return true;
                }
                _ => host.facts(&attempt.path),
            };
            !conclude(origins, footprint, attempt, now) && !is_over(attempt)
        });
    }
}

/// Returns whether the attempt has taken effect, given what is at its path `now`.
fn conclude(
    origins: &mut Origins,
    footprint: &mut Footprint,
    attempt: &Attempt,
    now: Option<FileFacts>,
) -> bool {
    let has_happened = apply(origins, attempt, now);
    if has_happened {
        trace(footprint, attempt, now);
    }
    has_happened
}

fn apply(origins: &mut Origins, attempt: &Attempt, now: Option<FileFacts>) -> bool {
    let (path, now) = (attempt.path.as_path(), now.map(|facts| facts.id));
    match (&attempt.outcome, now) {
        (Outcome::Made, Some(file)) => origins.made(path, file),
        (&Outcome::Reopened(old), Some(file)) if is_successor(file, old) => {
            origins.made(path, file);
        }
        (&Outcome::Linked(file), Some(now)) if now == file => origins.linked(file),
        (Outcome::Removed(facts), now) if now != Some(facts.id) => forget(origins, path, facts),
        (Outcome::Renamed { from, file, found, replaced, .. }, Some(now)) if now == *file => {
            if let Some(replaced) = replaced {
                forget(origins, path, replaced);
            }
            origins.renamed(from, path, found.clone());
            if origins.was_found_at(path) {
                origins.disown(*file);
            }
        }
        _ => return false,
    }
    true
}

fn trace(footprint: &mut Footprint, attempt: &Attempt, now: Option<FileFacts>) {
    match (&attempt.outcome, now) {
        (Outcome::Made | Outcome::Reopened(_), Some(now)) => {
            footprint.written(now.id, attempt.maker)
        }
        (Outcome::Removed(facts), None) => {
            footprint.remove(&attempt.path);
            if facts.links <= 1 || facts.kind == FileKind::Directory {
                footprint.forget(facts.id);
            }
        }
        // After an exchange something is still there.
        (Outcome::Renamed { from, is_exchange: false, .. }, _) => footprint.remove(from),
        _ => {}
    }
}

/// A found file that was moved to the path since is older, where birth times are kept at all.
fn is_successor(file: FileId, old: FileId) -> bool {
    file != old && old.born_ns != 0 && file.born_ns >= old.born_ns
}

fn forget(origins: &mut Origins, path: &Path, facts: &FileFacts) {
    origins.unlinked(path, facts.id);
    if facts.links <= 1 || facts.kind == FileKind::Directory {
        origins.disown(facts.id);
    }
}
