//! Saves and restores git's own state: references, reflogs, indexes, configuration and operations
//! under way.
//!
//! A repository is taken as a map from [keys](key::Key) to values, whichever way git stores them.
//! Packing references, refreshing an index or collecting garbage so changes no value. The recorder
//! logs each value that the run changes, and undo compares that log with the repository.
//!
//! Nothing here starts git, since a repository's configuration can name programs to run.

mod claims;
mod commits;
mod committers;
mod history;
mod index;
mod key;
mod locator;
mod log;
mod made;
mod objects;
mod plan;
mod recorder;
mod reftable;
mod repository;
mod saved;
mod summary;
mod undo;

use std::path::Path;

pub(crate) use self::claims::Claims;
pub use self::commits::{Added, Commit, added};
pub use self::committers::committers;
pub use self::made::made;
pub use self::recorder::Recorder;
pub use self::reftable::references as reftable_references;
use self::repository::Repository;
pub use self::summary::{Dropped, Moved, moved};
pub(crate) use self::undo::Undo;
pub use self::undo::{Item, Outcome, Report};

/// The run's log. A run that changes no repository has none.
pub const FILE: &str = "git.jsonl";
const UNDO_FILE: &str = "git-undo.jsonl";
/// Holds the saved files and objects.
pub const FOLDER: &str = "git";

/// The commit that the work tree around `workspace` is on.
pub(crate) fn head_commit(workspace: &Path) -> Option<String> {
    let (directory, head) = locator::repository_around(workspace)?;
    Some(Repository::at(&directory).resolve(&head)?.to_string())
}
