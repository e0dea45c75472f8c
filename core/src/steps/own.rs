//! The step that an agent or the launched program takes itself.

use std::path::{Path, PathBuf};

use crate::observation::{Observation, StepKind};
use crate::profile::Profile;
use crate::{FileId, FileKind, Operation, Pid, StepId, Target, WriteMode};

#[derive(Debug)]
pub(super) struct OwnStep {
    pub step: StepId,
    opened_by: Pid,
    /// A child's step is announced late, once it is known whether the child execs.
    announced: bool,
    edit: Edit,
}

/// How far an agent's native edit has come. Each edit is a tool call, and so a step.
#[derive(Debug)]
enum Edit {
    None,
    Opened(PathBuf),
    /// A temporary file was to be renamed onto `path`.
    Renamed {
        temporary: Option<FileId>,
        path: PathBuf,
    },
}

impl OwnStep {
    pub fn new(step: StepId, opened_by: Pid) -> Self {
        Self { step, opened_by, announced: false, edit: Edit::None }
    }

    pub fn was_opened_by(&self, process: Pid) -> bool {
        self.opened_by == process
    }

    pub fn may_become_command_of(&self, process: Pid) -> bool {
        self.was_opened_by(process) && !self.announced
    }

    pub fn announce(&mut self, out: &mut Vec<Observation>) {
        if !std::mem::replace(&mut self.announced, true) {
            let (step, kind) = (self.step, StepKind::Own);
            out.push(Observation::StepStarted { step, kind, command: String::new() });
        }
    }

    pub fn is_another_edit(&self, operation: &Operation) -> bool {
        match (&self.edit, operation) {
            (Edit::Opened(path), Operation::Write { target, mode: WriteMode::Truncate(1..) }) => {
                *path != target.path
            }
            (Edit::None, _) => false,
            (_, Operation::Write { target, .. } | Operation::Create { target, .. }) => {
                !self.is_fallback(target)
            }
            _ => false,
        }
    }

    /// Where its rename fails, Claude Code tries to write the file in place. The rename has failed
    /// if the file at the path is not the temporary one.
    fn is_fallback(&self, target: &Target) -> bool {
        matches!(&self.edit, Edit::Renamed { temporary, path }
            if *path == target.path && *temporary != target.facts.map(|facts| facts.id))
    }

    pub fn note_edit(&mut self, operation: &Operation) {
        match operation {
            Operation::Write { target, .. }
            | Operation::Create { target, kind: FileKind::File }
                if !self.is_fallback(target) =>
            {
                self.edit = Edit::Opened(target.path.clone());
            }
            Operation::Rename { from, to, .. } => {
                let temporary = from.facts.map(|facts| facts.id);
                self.edit = Edit::Renamed { temporary, path: to.path.clone() };
            }
            _ => {}
        }
    }
}

/// Whether an operation is too minor to start a step: a write to a pipe, a terminal, or an agent's
/// own state or compile cache.
pub(super) fn is_incidental(
    operation: &Operation,
    profile: Option<&Profile>,
    launch_directory: Option<&Path>,
) -> bool {
    let target: &Target = match operation {
        Operation::Create { target, .. }
        | Operation::Write { target, .. }
        | Operation::Remove { target }
        | Operation::SetAttribute { target, .. }
        | Operation::Rename { to: target, .. }
        | Operation::Link { to: target, .. } => target,
        Operation::Exec(_) | Operation::ReachOutside { .. } => return false,
        // An agent's requests to its model lie between its steps, and every shell asks local daemons.
        Operation::Connect(connection) => {
            return profile.is_some() || connection.port().is_none() || !connection.leaves_run();
        }
        Operation::Read { .. } | Operation::Unreadable => return true,
    };
    let is_stream =
        [FileKind::CharDevice, FileKind::Fifo, FileKind::Socket].map(|kind| target.is(kind));
    if is_stream.contains(&true) || target.path.starts_with("/proc") {
        return true;
    }
    profile.is_some_and(|profile| {
        match launch_directory.and_then(|directory| target.path.strip_prefix(directory).ok()) {
            Some(inside) => profile.workspace_state.iter().any(|state| inside.starts_with(state)),
            None => {
                profile.keeps(&target.path)
                    || target.path.iter().any(|name| name == "node-compile-cache")
            }
        }
    })
}
