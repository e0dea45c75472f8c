//! Keeps git in a copy at work on the copy, and blind to what edward put back there.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use edward_core::host::Host;
use edward_host::LocalHost;
use gix::index::entry::Flags;

/// The repository of a linked worktree or a submodule, where it lies apart from the workspace.
pub fn repository_apart(workspace: &Path) -> Option<PathBuf> {
    let repository = LocalHost::default().linked_git_directory(workspace)?;
    (!repository.starts_with(workspace) && !workspace.starts_with(&repository))
        .then_some(repository)
}

/// The parts of a bare repository that holds the workspace, which no copy can stand in for.
pub fn repository_around(workspace: &Path) -> Vec<PathBuf> {
    let repository = LocalHost::default().linked_git_directory(workspace);
    let around = repository.filter(|it| workspace.starts_with(it));
    let entries = around.into_iter().flat_map(fs::read_dir).flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| !workspace.starts_with(path)).collect()
}

/// The folder that holds the work tree's own index.
pub fn own_folder(workspace: &Path) -> Option<PathBuf> {
    let marker = workspace.join(".git");
    if !marker.is_file() {
        return marker.canonicalize().ok();
    }
    let pointer = fs::read(marker).ok()?;
    let target = OsStr::from_bytes(pointer.strip_prefix(b"gitdir:")?.trim_ascii());
    workspace.join(target).canonicalize().ok()
}

/// Marks `paths` as unchanged in a copied index, for a script that asks for a clean tree.
pub fn overlook(own_folder: &Path, paths: &[PathBuf]) -> Result<()> {
    let file = own_folder.join("index");
    // A symlink may lead to the real index.
    if paths.is_empty() || file.canonicalize()? != file {
        return Ok(());
    }
    let mut index = gix::index::File::at(file, gix::hash::Kind::Sha1, false, Default::default())?;
    let paths: BTreeSet<_> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
    for (entry, path) in index.entries_mut_with_paths() {
        if paths.contains::<[u8]>(path.as_ref()) {
            entry.flags.insert(Flags::ASSUME_VALID);
        }
    }
    Ok(index.write(Default::default(), Default::default())?)
}
