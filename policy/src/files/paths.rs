//! Small operations on real, absolute paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::FileKind;
use edward_core::host::Host;
pub use edward_core::path::{ancestors, below, inside, is_under, name, split};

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

/// As [`Host::real_path`], but a symlink at the end stays, as it does for `rm`.
pub fn real_entry(host: &dyn Host, path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    let is_followed = bytes.ends_with(b"/") || bytes.ends_with(b"/.");
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !is_followed => host.real_path(parent).join(name),
        _ => host.real_path(path),
    }
}

pub fn is(host: &dyn Host, path: &Path, kind: FileKind) -> bool {
    host.facts(path).is_some_and(|facts| facts.kind == kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descending_starts_below_the_top() {
        let steps: Vec<_> = descend(Path::new("/w/a/b"), Path::new("a/b")).collect();
        assert_eq!(steps, [("a".as_ref(), "/w/a".as_ref()), ("b".as_ref(), "/w/a/b".as_ref())]);
        assert_eq!(descend(Path::new("/w"), Path::new("")).count(), 0);
    }
}
