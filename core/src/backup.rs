//! What is saved before a call goes ahead.

/// How a file is treated for undo.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BackupClass {
    /// The run did not make it, so it is always saved.
    Found,
    /// A found file in a build folder that no tool has marked, or in a download cache. It is saved
    /// as `Found` is, but its copy may expire.
    Output,
    /// The run made it, or is making it, so it is saved within a limit for each step.
    Own,
    /// Scratch, git's own, or in a folder that a tool marks as its own.
    #[default]
    Unsaved,
}

impl BackupClass {
    /// Whether the run did not make the file.
    pub fn is_found(self) -> bool {
        matches!(self, Self::Found | Self::Output)
    }
}

/// The class of each end of an operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SavePlan {
    /// The file acted on; for a rename or a link, its new name.
    pub target: BackupClass,
    /// The old name of a rename or a link.
    pub source: BackupClass,
}

impl SavePlan {
    pub fn of(class: BackupClass) -> Self {
        Self { target: class, source: class }
    }
}
