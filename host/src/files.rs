//! Looks at files.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use edward_core::FileFacts;
use gix::bstr::ByteSlice;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

const MAX_SEARCHED_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 1 << 20;

/// Resolves symlinks as far as the path exists.
pub fn real_path(path: &Path) -> PathBuf {
    if let Some(resolved) = already_real(path).or_else(|| path.canonicalize().ok()) {
        return resolved;
    }
    let Some(parent) = path.parent() else { return path.to_owned() };
    let mut resolved = real_path(parent);
    match path.components().next_back() {
        Some(Component::ParentDir) => drop(resolved.pop()),
        Some(Component::Normal(name)) => resolved.push(name),
        _ => {}
    }
    resolved
}

/// `path`, tidied, where a single look shows that no symlink is on the way to it.
fn already_real(path: &Path) -> Option<PathBuf> {
    if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    matches!(opened, Ok(_) | Err(Errno::NOENT)).then(|| path.components().collect())
}

pub fn facts(path: &Path) -> Option<FileFacts> {
    path.symlink_metadata().ok().as_ref().map(FileFacts::from)
}

/// Each entry is looked up in its open folder, which is quicker than by its whole path.
pub fn list(folder: &Path) -> Vec<(PathBuf, FileFacts)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let describe = |entry: fs::DirEntry| Some((entry.path(), (&entry.metadata().ok()?).into()));
    entries.filter_map(describe).collect()
}

pub fn read(path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.0.take(max_bytes).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub fn holds_any(path: &Path, marks: &[String]) -> Option<bool> {
    let (mut rest, mut block) = (open(path)?.0.take(MAX_SEARCHED_BYTES), Vec::new());
    let overlap = marks.iter().map(String::len).max()?;
    while rest.by_ref().take(BLOCK_BYTES).read_to_end(&mut block).ok()? > 0 {
        if marks.iter().any(|mark| block.contains_str(mark)) {
            return Some(true);
        }
        block.drain(..block.len().saturating_sub(overlap));
    }
    Some(false)
}

/// Opens only a regular file, since opening a FIFO would wake its writer. Gives its length too.
pub fn open(path: &Path) -> Option<(File, u64)> {
    let length = path.metadata().ok().filter(fs::Metadata::is_file)?.len();
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Some((rustix::fs::open(path, flags, Mode::empty()).ok()?.into(), length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symlinks_are_resolved_as_far_as_the_path_exists() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        std::fs::create_dir_all(top.join("a/b")).unwrap();
        std::os::unix::fs::symlink("a/b", top.join("link")).unwrap();
        std::os::unix::fs::symlink("nowhere", top.join("dangling")).unwrap();
        for (written, expected) in [
            ("a//./b/", "a/b"),
            ("missing/./x/", "missing/x"),
            ("link", "a/b"),
            ("link/missing/x", "a/b/missing/x"),
            ("link/..", "a"),
            ("missing/../a", "a"),
            ("dangling/x", "dangling/x"),
        ] {
            assert_eq!(real_path(&top.join(written)).as_os_str(), top.join(expected), "{written}");
        }
    }
}
