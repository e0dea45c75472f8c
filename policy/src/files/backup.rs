//! Decides how each end of an operation is saved.

use std::path::Path;

use edward_core::backup::BackupClass::{self, Found, Output, Own, Unsaved};
use edward_core::{FileKind, WriteMode};

use super::boundaries::Access;
use super::classifier::{Classifier, Subject};
use super::places::Place;
use super::roles::{GitTask, Process, Role};
use super::{agent_state, names, paths, sensitive};

impl Classifier<'_> {
    pub fn backup_class(
        &self,
        subject: &Subject<'_>,
        access: Access,
        process: Process,
        by_agent: bool,
    ) -> BackupClass {
        let (path, place) = (subject.path, subject.located.place);
        let origins = &self.state.tracker.origins;
        let is_found = subject.facts.is_some() && !subject.is_own;
        let destroys = matches!(
            access,
            Access::Remove
                | Access::MoveAway
                | Access::Replace { .. }
                | Access::Write(WriteMode::Truncate(_))
        );
        // Undo can restore a file only if it knows what took its place.
        let otherwise = || if self.state.covered.holds(path) { Own } else { Unsaved };
        if self.is_left_to_git(subject, access, process) {
            return Unsaved;
        }
        let was_moved = origins.was_moved(path);
        match place {
            Place::Device | Place::RunnerFile if !was_moved => Unsaved,
            Place::AgentState | Place::HomeFile if !was_moved => {
                let is_state = self.places.is_agent_state_folder(path);
                let is_churn = || {
                    (by_agent || !destroys)
                        && agent_state::is_volatile(path, subject.located, is_state)
                };
                if is_found && !is_churn() { Found } else { otherwise() }
            }
            Place::Environment | Place::System if process.role == Role::PackageManager => {
                let is_precious = || self.is_in_checkout(subject) || self.is_secret(subject);
                if is_found && (was_moved || is_precious()) { Found } else { otherwise() }
            }
            _ if subject.is_users() => Found,
            _ if subject.inherited.is_some() && !subject.is_disposable && !destroys => Found,
            _ if is_found && (subject.folder.is_checkout || self.is_secret(subject)) => Found,
            Place::Cache if is_found && destroys => Output,
            Place::Cache => otherwise(),
            _ if subject.folder.is_marked => otherwise(),
            _ if is_found => Output,
            Place::Workspace | Place::Granted => Own,
            _ if subject.facts.is_none() && origins.was_found_at(path) => Found,
            _ => otherwise(),
        }
    }

    /// Git's state is saved as a whole, apart from the files of the change log.
    fn is_left_to_git(&self, subject: &Subject<'_>, access: Access, process: Process) -> bool {
        let Some((directory, rest)) = subject.in_git else { return false };
        let is_pointer_file = paths::is_empty(rest)
            && !subject.is_folder
            && subject.facts.is_none_or(|facts| facts.kind == FileKind::File);
        let is_hook = process.installs_hook(subject.path)
            || (process.role != Role::Git && rest.starts_with("hooks"));
        if is_pointer_file || (is_hook && !self.is_own_repository(directory)) {
            return false;
        }
        let is_found = subject.facts.is_some() && !subject.is_own;
        // `git clean` takes a nested repository whole, and never opens it.
        let is_gits_work = process.role == Role::Git
            && !(process.git == Some(GitTask::Clean) && self.is_nested_repository(directory));
        is_gits_work
            || !is_found
            || (access == Access::Remove && self.is_cloned_object(subject, directory, rest))
    }

    /// A local clone gives each object one more name, and the first stays when the clone goes.
    fn is_cloned_object(&self, subject: &Subject<'_>, directory: &Path, rest: &Path) -> bool {
        let origins = &self.state.tracker.origins;
        subject.facts.is_some_and(|facts| facts.links > 1 && origins.has_added_link(facts.id))
            && rest.starts_with("objects")
            && !origins.was_moved(subject.path)
            && self.is_own_repository(directory)
    }

    fn is_nested_repository(&self, git_directory: &Path) -> bool {
        git_directory.parent().is_some_and(|work_tree| work_tree != self.places.workspace)
    }

    fn is_secret(&self, subject: &Subject<'_>) -> bool {
        !subject.is_folder
            && (names::is_login(subject.path) || sensitive::is_secret_file(subject.path, self.host))
    }
}
