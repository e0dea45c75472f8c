//! Copies a folder with its modes and times, so that build caches in it stay fresh.

use std::fs::{self, File, FileTimes, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use edward_core::hiding::Hiding;
use edward_core::{Target, text};

/// What one more entry costs a copy, in bytes of content that take as long.
const BYTES_AN_ENTRY: u64 = 16 << 10;

pub struct Copier<'a> {
    /// edward's state folder, which may lie in the workspace. Its copy stays empty.
    pub left_out: &'a Path,
    /// A copy of a hidden file would be another file, and so not hidden.
    pub hidden: &'a dyn Hiding,
    pub is_over: &'a AtomicBool,
}

impl Copier<'_> {
    /// The cost of a copy, in bytes. It stops counting past `limit`.
    pub fn measure(&self, top: &Path, limit: u64) -> u64 {
        let (mut bytes, mut folders) = (0, vec![top.to_owned()]);
        while let Some(folder) = folders.pop().filter(|_| bytes <= limit) {
            for (path, metadata) in self.entries(&folder) {
                bytes += BYTES_AN_ENTRY + metadata.len();
                folders.extend(metadata.is_dir().then_some(path));
            }
        }
        bytes
    }

    /// `to` exists and is empty. Sockets, devices and what cannot be read are left out.
    pub fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        let mut folders = vec![(from.to_owned(), to.to_owned(), from.metadata()?)];
        let mut filled = 0;
        while let Some((from, to, _)) = folders.get(filled).cloned() {
            for (source, metadata) in self.entries(&from) {
                ensure!(!self.is_over.load(Ordering::Relaxed), "the run has ended");
                if self.hidden.hides(&Target::new(source.clone(), Some((&metadata).into()))) {
                    continue;
                }
                let target = to.join(source.file_name().unwrap_or_default());
                let copied = copy_entry(&source, &target, &metadata);
                copied.with_context(|| format!("cannot copy {}", text::path(&source)))?;
                folders.extend(metadata.is_dir().then_some((source, target, metadata)));
            }
            filled += 1;
        }
        for (_, folder, metadata) in folders.iter().rev() {
            copy_attributes(metadata, folder)?;
        }
        Ok(())
    }

    fn entries(&self, folder: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
        let entries = (folder != self.left_out).then(|| fs::read_dir(folder).ok()).flatten();
        let entries = entries.into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)))
    }
}

fn copy_entry(source: &Path, target: &Path, metadata: &Metadata) -> io::Result<()> {
    if metadata.is_dir() {
        fs::create_dir(target)
    } else if metadata.is_symlink() {
        symlink(fs::read_link(source)?, target)
    } else if metadata.is_file() {
        match fs::copy(source, target).map_err(|error| (error.kind(), error)) {
            Ok(_) => copy_attributes(metadata, target),
            Err((ErrorKind::PermissionDenied | ErrorKind::NotFound, _)) => Ok(()),
            Err((_, error)) => Err(error),
        }
    } else {
        Ok(())
    }
}

pub fn copy_attributes(metadata: &Metadata, target: &Path) -> io::Result<()> {
    // Only root can give a file away, and only root needs to.
    let _ = lchown(target, Some(metadata.uid()), Some(metadata.gid()));
    if let Ok(file) = File::open(target) {
        file.set_times(FileTimes::new().set_modified(metadata.modified()?))?;
    }
    fs::set_permissions(target, metadata.permissions())
}
