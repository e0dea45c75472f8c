//! Comparisons of real, absolute paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What is left of `path` below `top`: empty for `top` itself.
///
/// Compares bytes, which is right for real paths and many times faster than by component.
#[inline]
pub fn below<'a>(path: &'a Path, top: &Path) -> Option<&'a Path> {
    let top = top.as_os_str().as_bytes();
    let (start, rest) = path.as_os_str().as_bytes().split_at_checked(top.len())?;
    // A path is compared with long lists of folders, so the cheap tests come before the full
    // comparison.
    let rest = match rest {
        _ if rest.is_empty() || top == b"/" => rest,
        [b'/', rest @ ..] => rest,
        _ => return None,
    };
    (start.last() == top.last() && start == top).then(|| Path::new(OsStr::from_bytes(rest)))
}

/// As [`below`], but `None` for `top` itself.
#[inline]
pub fn inside<'a>(path: &'a Path, top: &Path) -> Option<&'a Path> {
    below(path, top).filter(|rest| !rest.as_os_str().is_empty())
}

#[inline]
pub fn is_under(path: &Path, top: &Path) -> bool {
    below(path, top).is_some()
}

/// The folder around `path`, and its name there. `None` for the root.
#[inline]
pub fn split(path: &Path) -> Option<(&Path, &OsStr)> {
    let bytes = path.as_os_str().as_bytes();
    let slash = bytes.iter().rposition(|&byte| byte == b'/').filter(|_| bytes.len() > 1)?;
    let folder = OsStr::from_bytes(&bytes[..slash.max(1)]);
    Some((Path::new(folder), OsStr::from_bytes(&bytes[slash + 1..])))
}

/// The last name in `path`. Empty for the root.
#[inline]
pub fn name(path: &Path) -> &OsStr {
    OsStr::from_bytes(
        path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or(b""),
    )
}

/// As [`Path::ancestors`], by bytes.
pub fn ancestors(path: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(path), |path| split(path).map(|(folder, _)| folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_make_a_prefix() {
        let rest = |path, top| below(Path::new(path), Path::new(top)).and_then(Path::to_str);
        assert_eq!(rest("/w/a/b", "/w"), Some("a/b"));
        assert_eq!(rest("/w", "/w"), Some(""));
        assert_eq!(rest("/w/a", "/"), Some("w/a"));
        assert_eq!(rest("/work", "/w"), None);
        assert_eq!(rest("/aw/b", "/bw"), None);
        assert_eq!(rest("/w", "/w/a"), None);
    }

    #[test]
    fn a_real_path_has_the_same_ancestors_by_bytes() {
        for path in ["/", "/w", "/w/a.b/c"].map(Path::new) {
            assert!(ancestors(path).eq(path.ancestors()));
            assert_eq!(split(path), path.parent().zip(path.file_name()));
            assert_eq!(name(path), path.file_name().unwrap_or_default());
        }
    }
}
