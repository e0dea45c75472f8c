//! Small operations on real, absolute paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use edward_core::FileFacts;
pub use edward_core::path::{below, inside, is_under};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

pub fn is_empty(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

/// Each name in the part of `path` that `rest` covers, with the path that ends in that name.
pub fn descend<'a>(path: &'a Path, rest: &Path) -> impl Iterator<Item = (&'a OsStr, &'a Path)> {
    let bytes = path.as_os_str().as_bytes();
    let mut end = bytes.len() - rest.as_os_str().len();
    bytes[end..].split(|&byte| byte == b'/').filter_map(move |name| {
        let so_far = Path::new(OsStr::from_bytes(&bytes[..end + name.len()]));
        end += name.len() + 1;
        (!name.is_empty()).then_some((OsStr::from_bytes(name), so_far))
    })
}

/// Resolves symlinks as far as the path exists.
pub fn real(path: &Path) -> PathBuf {
    if let Some(resolved) = already_real(path).or_else(|| path.canonicalize().ok()) {
        return resolved;
    }
    let Some(parent) = path.parent() else { return path.to_owned() };
    let mut resolved = real(parent);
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

/// As [`real`], but a symlink at the end stays, as it does for `rm`.
pub fn real_entry(path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    let is_followed = bytes.ends_with(b"/") || bytes.ends_with(b"/.");
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !is_followed => real(parent).join(name),
        _ => real(path),
    }
}

pub fn facts(path: &Path) -> Option<FileFacts> {
    path.symlink_metadata().ok().as_ref().map(FileFacts::from)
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
            assert_eq!(real(&top.join(written)).as_os_str(), top.join(expected), "{written}");
        }
    }

    #[test]
    fn descending_starts_below_the_top() {
        let steps: Vec<_> = descend(Path::new("/w/a/b"), Path::new("a/b")).collect();
        assert_eq!(steps, [("a".as_ref(), "/w/a".as_ref()), ("b".as_ref(), "/w/a/b".as_ref())]);
        assert_eq!(descend(Path::new("/w"), Path::new("")).count(), 0);
    }
}
