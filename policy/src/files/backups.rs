//! Whether thinning out a backup repository could lose anything but the job's own backups.

use std::path::{Path, PathBuf};

use edward_core::FileKind;
use edward_core::host::Host;

use super::guard::Guard;
use super::paths;
use super::preflight::Next;

impl Guard {
    /// Whether some of `candidates` are repositories of restic or Borg, and the job made all that
    /// those hold. The files that the tool then removes meet the usual rules, and are saved.
    pub fn are_own_backups(&self, candidates: &[PathBuf], host: &dyn Host) -> bool {
        let is_repository = |top: &PathBuf| {
            paths::is(host, &top.join("config"), FileKind::File)
                && paths::is(host, &top.join("data"), FileKind::Directory)
        };
        let is_all_own = |top: &Path| {
            let mut found = self.walk(top, false, host, |_, subject, facts| match facts.kind {
                FileKind::Directory => Next::Descend,
                FileKind::File if subject.is_own || subject.inherited.is_some() => Next::Skip,
                _ => Next::Yield(()),
            });
            found.next().is_none()
        };
        let holds_only_own = |top: PathBuf| match top.join("snapshots") {
            // restic has a file for each backup, so it does not matter who made the repository.
            snapshots if host.facts(&snapshots).is_some() => is_all_own(&snapshots),
            _ => is_all_own(&top.join("config")) && is_all_own(&top.join("data")),
        };
        let real = candidates.iter().map(|path| host.real_path(path));
        let mut repositories = real.filter(is_repository).peekable();
        repositories.peek().is_some() && repositories.all(holds_only_own)
    }
}
