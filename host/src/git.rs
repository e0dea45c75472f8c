//! Where a work tree keeps its parts. Start-up asks this, and has no time to open the repository.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::config;

use crate::files::{self, real_path};

const MAX_POINTER_BYTES: u64 = 8 << 10;
const MAX_CONFIG_BYTES: u64 = 4 << 20;

pub fn is_work_tree(folder: &Path) -> bool {
    let marker = folder.join(".git");
    marker.metadata().is_ok_and(|metadata| {
        // Tools leave an empty `.git` to keep git out of a cache.
        if metadata.is_dir() { marker.join("HEAD").exists() } else { metadata.len() > 0 }
    })
}

pub fn linked_directory(work_tree: &Path) -> Option<PathBuf> {
    let pointer = |file: PathBuf, prefix: &str| {
        let text = files::read(&file, MAX_POINTER_BYTES)?;
        let target = OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii());
        file.with_file_name(target).canonicalize().ok()
    };
    let own = pointer(work_tree.join(".git"), "gitdir:")?;
    let directory = pointer(own.join("commondir"), "").unwrap_or(own);
    // The pointer is workspace content, so it opens up only what really is a git directory.
    (directory.join("HEAD").is_file() && directory.join("objects").is_dir()).then_some(directory)
}

pub fn hooks_folder(work_tree: &Path) -> Option<PathBuf> {
    let text = files::read(&work_tree.join(".git/config"), MAX_CONFIG_BYTES)?;
    let source = config::file::Metadata::from(config::Source::Local);
    let settings = config::File::from_bytes_no_includes(&text, source, Default::default()).ok();
    let named = settings.and_then(|settings| settings.string("core.hooksPath"));
    let folder = named.as_ref().map_or(".git/hooks".as_ref(), |name| OsStr::from_bytes(name));
    Some(real_path(&work_tree.join(folder))).filter(|folder| folder.is_dir())
}
