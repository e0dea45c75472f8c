//! Whether the sandbox can hide the signing key from the agent.
//!
//! Landlock hides a file by allowing everything beside it and beside each folder above it. That
//! is a snapshot: what appears in those folders later cannot be read either.

use std::env;
use std::path::PathBuf;

use edward_core::profile::Profile;
use edward_ledger::{Home, SIGNING_KEY_VARIABLE};
use edward_policy::files::Places;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyHiding {
    Possible,
    /// The key came in a variable, which the agent does not inherit.
    NotOnDisk,
    InWriteRoot,
    /// An agent may be started that saves files directly in the home folder.
    UnderHome,
    /// A job may remove a linked work tree that it was granted, and make it again.
    BesideWorkTree,
}

impl KeyHiding {
    pub fn judge(home: &Home, places: &Places, agent: Option<&Profile>) -> Self {
        let key = home.key_folder();
        let may_save_in_home = agent.is_none_or(|agent| !agent.home_files.is_empty());
        let is_work_tree_beside = |root: &PathBuf| {
            root.parent().is_some_and(|parent| key.starts_with(parent))
                && *root != places.workspace
                && root.join(".git").is_file()
        };
        if env::var_os(SIGNING_KEY_VARIABLE).is_some_and(|key| !key.is_empty()) {
            Self::NotOnDisk
        } else if places.write_roots().iter().any(|root| key.starts_with(root)) {
            Self::InWriteRoot
        } else if may_save_in_home && places.home.as_ref().is_some_and(|home| key.starts_with(home))
        {
            Self::UnderHome
        } else if places.write_roots().iter().any(is_work_tree_beside) {
            Self::BesideWorkTree
        } else {
            Self::Possible
        }
    }

    /// Why the agent can read the key, where it can.
    pub fn obstacle(self) -> Option<&'static str> {
        match self {
            Self::Possible | Self::NotOnDisk => None,
            Self::InWriteRoot => Some("the state folder is inside a write root"),
            Self::BesideWorkTree => {
                Some("hiding it would also hide a work tree that is made again")
            }
            Self::UnderHome => {
                Some("hiding it would also hide what an agent saves in the home folder")
            }
        }
    }
}
