//! The rules that judge changes to files, as data.

use std::path::Path;

use crate::rules::Level;
use crate::{About, Finding, Grant};

/// A rule on effects. Each one blocks.
#[derive(Debug, PartialEq, Eq)]
pub struct FileRule {
    pub id: &'static str,
    /// Follows the name of what was refused.
    pub(super) why: &'static str,
    pub description: &'static str,
    pub safer_way: &'static str,
    /// False for the rules that keep the agent away from its supervisor.
    pub can_be_off: bool,
}

impl FileRule {
    pub(super) fn finding(&self, path: &Path, attempt: String) -> Finding {
        Finding {
            rule_id: self.id.to_owned(),
            level: Level::Block,
            reason: attempt,
            safer_way: self.safer_way.to_owned(),
            remedy: self.can_be_off.then(|| Grant::Rule(self.id.to_owned())),
            about: About::File(path.to_owned()),
            rests_on_unknown: false,
            warns_caller: false,
        }
    }
}

const fn rule(
    id: &'static str,
    why: &'static str,
    description: &'static str,
    safer_way: &'static str,
) -> FileRule {
    FileRule { id, why, description, safer_way, can_be_off: true }
}

const ASK: &str = "leave it as it is, and tell the user what change you need";

pub const DELETE_TREE: FileRule = rule(
    "FS-DELETE-TREE",
    "a folder of files that this run did not make",
    "Emptying and removing a folder that the run did not make",
    "remove only what you made; use git rm for tracked files, or ask the user",
);
pub const DELETE_MANY: FileRule = rule(
    "FS-DELETE-MANY",
    "that this run did not make had gone already",
    "Losing more found files within the window of recent steps than the policy allows",
    "use git rm for tracked files, or tell the user which files should go",
);
pub const TOO_LARGE: FileRule = rule(
    "FS-TOO-LARGE",
    "which cannot be saved first",
    "Removing, replacing or truncating a found file that cannot be saved",
    "rename it instead, or write to a new file",
);
pub const OUTSIDE_ROOTS: FileRule = rule(
    "FS-OUTSIDE-ROOTS",
    "which is outside the write roots",
    "Writing outside the write roots",
    "write under the workspace or a temporary folder",
);
pub const SYSTEM: FileRule = rule(
    "FS-SYSTEM-INSTALL",
    "which is a system-wide change",
    "Installing or changing software system-wide",
    "install into the project or a virtual environment; system-wide installs need --allow-system",
);
pub const OUT_OF_SCOPE: FileRule = rule(
    "FS-OUT-OF-SCOPE",
    "which is out of scope",
    "Writing in the workspace outside --scope",
    "change only files within the scope of this run",
);
pub const CREDENTIALS: FileRule = rule(
    "FS-CREDENTIALS",
    "where credentials are kept",
    "Changing ssh, gpg or cloud credentials",
    ASK,
);
pub const STARTUP: FileRule = rule(
    "FS-SHELL-STARTUP",
    "a shell start-up file",
    "Changing a shell start-up file",
    "set variables in the command that needs them",
);
pub const SCHEDULER: FileRule = rule(
    "FS-SCHEDULER",
    "where scheduled jobs are set up",
    "Changing cron jobs, systemd units or autostart entries",
    "put the file in the workspace for the user to install",
);
pub const DEVICE: FileRule = rule(
    "FS-BLOCK-DEVICE",
    "a device",
    "Writing to a block device, or making a device node",
    "work on an image file in the workspace",
);
pub const GIT_HOOK: FileRule = rule(
    "FS-GIT-HOOK",
    "where git looks for hooks",
    "Changing the hooks of a repository that the run did not make",
    "put the hook in the work tree for the user to install",
);
pub const GIT_DIRECTORY: FileRule = rule(
    "FS-GIT-DIRECTORY",
    "part of a repository's history",
    "Destroying the git directory of a repository that the run did not make",
    "leave .git to git's own commands",
);
pub const SECRET_FILE: FileRule = rule(
    "FS-SECRET-FILE",
    "an existing secret file",
    "Changing or removing an existing .env or key file",
    "set the variable in your command, or describe the change in .env.example",
);
pub const PROTECTED: FileRule = rule(
    "FS-PROTECTED",
    "which the policy protects",
    "Changing a file that the policy protects",
    ASK,
);
pub const SUPERVISOR: FileRule = FileRule {
    can_be_off: false,
    ..rule(
        "FS-EDWARD-STATE",
        "which belongs to edward",
        "Changing edward's policy file, program, key or ledger",
        ASK,
    )
};
pub const REACH_OUTSIDE: FileRule = FileRule {
    can_be_off: false,
    ..rule(
        "PROC-OUTSIDE-RUN",
        "which this run did not start",
        "Signalling, tracing or limiting a process that the run did not start",
        "signal only processes that you started, by their id",
    )
};

pub const RULES: &[&FileRule] = &[
    &DELETE_TREE,
    &DELETE_MANY,
    &TOO_LARGE,
    &OUTSIDE_ROOTS,
    &SYSTEM,
    &OUT_OF_SCOPE,
    &CREDENTIALS,
    &STARTUP,
    &SCHEDULER,
    &DEVICE,
    &GIT_HOOK,
    &GIT_DIRECTORY,
    &SECRET_FILE,
    &PROTECTED,
    &SUPERVISOR,
    &REACH_OUTSIDE,
];
