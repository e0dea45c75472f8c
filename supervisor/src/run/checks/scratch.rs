//! The private temporary folder that holds an attempt's copy.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result};

const PREFIX: &str = "edward-check-";
/// A folder is made a moment before it is locked.
const TIME_TO_LOCK: Duration = Duration::from_secs(10);

pub struct Scratch {
    pub path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Lies outside `copied`, and by choice where `bytes` fit.
    pub fn make(copied: &[PathBuf], bytes: u64) -> Result<Self> {
        let parents = [env::temp_dir(), "/var/tmp".into(), "/tmp".into()];
        let mut parents: Vec<_> = parents.iter().flat_map(|it| it.canonicalize()).collect();
        parents.retain(|parent| !copied.iter().any(|folder| parent.starts_with(folder)));
        parents.sort_by_key(|parent| !has_room(parent, bytes));
        let make = |parent: &PathBuf| {
            sweep(parent);
            let mut builder = tempfile::Builder::new();
            let builder = builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700));
            let path = builder.tempdir_in(parent).ok()?.keep();
            let lock = File::open(&path).ok().filter(|folder| folder.lock().is_ok())?;
            Some(Self { path, _lock: lock })
        };
        let advice = "no folder for a copy of the workspace; set TMPDIR to one outside it";
        parents.iter().find_map(make).context(advice)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path);
    }
}

/// Leaves the check as much again, up to a gibibyte.
pub fn has_room(folder: &Path, bytes: u64) -> bool {
    let needed = bytes.saturating_add(bytes.min(1 << 30));
    rustix::fs::statvfs(folder)
        .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) > needed)
}

/// Removes the copies whose copiers were killed.
fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_old_and_own = |folder: fs::Metadata| {
            let age = folder.modified().ok().and_then(|time| time.elapsed().ok());
            folder.is_dir()
                && folder.uid() == rustix::process::geteuid().as_raw()
                && age > Some(TIME_TO_LOCK)
        };
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(is_old_and_own)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = remove_tree(&entry.path());
        }
    }
}

/// Removes whatever is at `top`, read-only folders included, and follows no symlink.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    match top.symlink_metadata() {
        Err(_) => return Ok(()),
        Ok(metadata) if !metadata.is_dir() => return fs::remove_file(top),
        Ok(_) if fs::remove_dir_all(top).is_ok() => return Ok(()),
        Ok(_) => {}
    }
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        let entries = fs::read_dir(folder)?.flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
    fs::remove_dir_all(top)
}
