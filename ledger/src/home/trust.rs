//! The record of `edward trust`: which content of a workspace's policy file a person has approved.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::text;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::error::{Doing, if_present};
use crate::{Error, Home, Result, private};

const VERSION: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    workspace: String,
    /// SHA-256 of the policy file's bytes, in hex.
    policy_hash: String,
}

impl Record {
    fn new(workspace: &Path, policy_hash: &str) -> Self {
        let workspace = text::path(workspace).into_owned();
        Self { version: VERSION, workspace, policy_hash: policy_hash.to_owned() }
    }
}

impl Home {
    /// Holds one record a workspace.
    pub fn trust_folder(&self) -> PathBuf {
        self.path().join("trust")
    }

    /// A record that is damaged, or of a later version, trusts nothing.
    pub fn trusts(&self, workspace: &Path, policy_hash: &str) -> bool {
        let bytes = fs::read(self.trust_path(workspace)).unwrap_or_default();
        !self.path().starts_with(workspace)
            && serde_json::from_slice(&bytes).ok() == Some(Record::new(workspace, policy_hash))
    }

    pub fn trust(&self, workspace: &Path, policy_hash: &str) -> Result<()> {
        if self.path().starts_with(workspace) {
            return Err(Error::Request(format!(
                "{} lies in the workspace, where a checkout could bring its own record of trust; \
                 set EDWARD_HOME to a folder outside it",
                text::path(self.path())
            )));
        }
        let (folder, path) = (self.trust_folder(), self.trust_path(workspace));
        self.make_folder(&folder)?;
        let lock = fs::File::open(&folder).doing("open", &folder)?;
        lock.lock().doing("lock", &folder)?;
        let json = serde_json::to_vec(&Record::new(workspace, policy_hash));
        json.map_err(std::io::Error::from)
            .and_then(|json| private::replace(&path, &json, 0o600))
            .doing("write", &path)
    }

    /// Returns whether there was a record.
    pub fn revoke_trust(&self, workspace: &Path) -> Result<bool> {
        let path = self.trust_path(workspace);
        Ok(if_present(fs::remove_file(&path)).doing("remove", &path)?.is_some())
    }

    fn trust_path(&self, workspace: &Path) -> PathBuf {
        let name = hex::encode(digest(&SHA256, workspace.as_os_str().as_bytes()));
        self.trust_folder().join(format!("{name}.json"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_trusts_only_its_workspace_and_content() {
        let folder = tempfile::tempdir().unwrap();
        let (home, workspace) = (Home::at(folder.path()), Path::new("/src/app"));
        home.make_folder(&home.trust_folder()).unwrap();
        for workspace in [workspace, Path::new("/src/other")] {
            fs::write(
                home.trust_path(workspace),
                include_str!("../../tests/fixtures/trust-v1.json"),
            )
            .unwrap();
        }
        let hash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
        assert!(home.trusts(workspace, hash));
        assert!(!home.trusts(workspace, "00") && !home.trusts(Path::new("/src/other"), hash));
    }
}
