//! Finds the workspace.

use std::path::{Path, PathBuf};

use anyhow::Context;

/// The git work tree around the current directory, else the current directory.
pub fn current() -> anyhow::Result<PathBuf> {
    let directory = std::env::current_dir()
        .context("cannot read the current directory; change to one that exists")?;
    Ok(around(&directory))
}

pub fn around(directory: &Path) -> PathBuf {
    let mut ancestors = directory.ancestors();
    let work_tree = ancestors.find(|folder| folder.join(".git").exists());
    work_tree.unwrap_or(directory).to_owned()
}
