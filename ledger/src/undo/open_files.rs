//! Which files other processes have open.

use std::fs;
use std::os::unix::fs::MetadataExt;

use edward_core::FileId;
use rustc_hash::FxHashSet;

/// Each by its device and inode.
pub struct OpenFiles(FxHashSet<(u64, u64)>);

impl OpenFiles {
    /// Of another user's process only the locks show, and a database in use has some.
    pub fn now() -> Self {
        let own = std::process::id();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let processes = entries.filter(|entry| {
            let pid = entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok());
            pid.is_some_and(|pid| pid != own)
        });
        let descriptors = processes.filter_map(|it| fs::read_dir(it.path().join("fd")).ok());
        let files = descriptors.flatten().flatten().filter_map(|it| it.path().metadata().ok());
        let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
        let locked = locks.split_whitespace().filter_map(locked_file);
        Self(files.map(|file| (file.dev(), file.ino())).chain(locked).collect())
    }

    pub fn contains(&self, file: FileId) -> bool {
        self.0.contains(&(file.device, file.inode))
    }
}

/// Reads `MAJOR:MINOR:INODE`, of which the first two are in hex.
fn locked_file(word: &str) -> Option<(u64, u64)> {
    let mut parts = word.splitn(3, ':');
    let mut hex = || u32::from_str_radix(parts.next()?, 16).ok();
    let device = rustix::fs::makedev(hex()?, hex()?);
    Some((device, parts.next()?.parse().ok()?))
}
