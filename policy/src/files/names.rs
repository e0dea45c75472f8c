//! What a file's name alone says about it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::paths;
use crate::rules::is_like;

/// Matches a name against a pattern that may start or end with `*`.
#[inline]
pub fn matches(pattern: &str, name: &OsStr) -> bool {
    let (pattern, name) = (pattern.as_bytes(), name.as_bytes());
    match pattern {
        [b'*', middle @ .., b'*'] => {
            middle.is_empty() || name.windows(middle.len()).any(|part| part == middle)
        }
        // Most patterns differ from a name in the first byte, which spares comparing the rest.
        [first, ..] if *first != b'*' && name.first() != Some(first) => false,
        [b'*', end @ ..] => name.ends_with(end),
        [start @ .., b'*'] => name.starts_with(start),
        _ => name == pattern,
    }
}

pub fn matches_any<S: AsRef<str>>(patterns: &[S], name: &OsStr) -> bool {
    patterns.iter().any(|pattern| matches(pattern.as_ref(), name))
}

/// A long list that is mostly plain names, each with a value. The others may have a `*` anywhere.
pub struct Patterns<T = ()> {
    plain: FxHashMap<OsString, T>,
    /// With a `*` at one end.
    starred: Vec<(String, T)>,
    /// The bytes at their other ends, by which most names are seen to match none of them.
    firsts: ByteSet,
    lasts: ByteSet,
    globs: Vec<(String, T)>,
}

impl Patterns {
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        patterns.into_iter().map(|pattern| (pattern, ())).collect()
    }

    pub fn matches(&self, name: &OsStr) -> bool {
        self.get(name).is_some()
    }
}

impl<T> Patterns<T> {
    /// A plain name comes before any pattern.
    pub fn get(&self, name: &OsStr) -> Option<&T> {
        let bytes = name.as_bytes();
        let may_be_starred = self.firsts.holds(bytes.first()) || self.lasts.holds(bytes.last());
        let starred = if may_be_starred { &self.starred[..] } else { &[] };
        self.plain.get(name).or_else(|| {
            let is_like = |(glob, _): &&(String, T)| is_like(glob, &name.to_string_lossy());
            let found = starred.iter().find(|(pattern, _)| matches(pattern, name));
            found.or_else(|| self.globs.iter().find(is_like)).map(|(_, value)| value)
        })
    }
}

impl<S: AsRef<str>, T> FromIterator<(S, T)> for Patterns<T> {
    fn from_iter<I: IntoIterator<Item = (S, T)>>(entries: I) -> Self {
        let (plain, starred, firsts, lasts, globs) = Default::default();
        let mut this = Self { plain, starred, firsts, lasts, globs };
        for (pattern, value) in entries {
            let pattern = pattern.as_ref();
            match (pattern.matches('*').count(), pattern.as_bytes()) {
                (0, _) => drop(this.plain.insert(pattern.into(), value)),
                (1, [b'*', .., last]) => {
                    this.lasts.insert(*last);
                    this.starred.push((pattern.into(), value));
                }
                (1, [first, .., b'*']) => {
                    this.firsts.insert(*first);
                    this.starred.push((pattern.into(), value));
                }
                _ => this.globs.push((pattern.into(), value)),
            }
        }
        this
    }
}

#[derive(Default)]
struct ByteSet([u64; 4]);

impl ByteSet {
    fn insert(&mut self, byte: u8) {
        self.0[usize::from(byte >> 6)] |= 1 << (byte & 63);
    }

    fn holds(&self, byte: Option<&u8>) -> bool {
        byte.is_some_and(|byte| self.0[usize::from(byte >> 6)] & 1 << (byte & 63) != 0)
    }
}

#[inline]
fn is_named(path: &Path, patterns: &[&str]) -> bool {
    matches_any(patterns, paths::name(path))
}

/// Files by which a tool marks a folder as its own.
pub const MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

pub fn is_marker(path: &Path) -> bool {
    is_named(path, MARKERS)
}

/// Names that only a tool gives a folder, so they are a marker by themselves.
pub fn is_tools_folder(name: &OsStr) -> bool {
    name == "node_modules" || name == "__pycache__"
}

/// What SQLite and DuckDB keep beside a database while it is open.
pub fn is_database_side_file(path: &Path) -> bool {
    is_named(path, &["*-journal", "*-wal", "*-shm", "*.wal"])
}

/// What tools call a stored login in their cache. Such a name is too common to refuse anything by.
pub fn is_login(path: &Path) -> bool {
    const LOGINS: &[&str] = &[
        "token",
        "tokens",
        "*_token",
        "*_tokens",
        "*-token",
        "*.token",
        "token.json",
        "tokens.json",
        "*token_cache*",
        "credentials",
        "credentials.json",
        "auth.json",
    ];
    is_named(path, LOGINS)
}

/// What compilers, editors and test runners leave beside the sources.
pub fn is_build_output(path: &Path) -> bool {
    const OUTPUTS: &[&str] = &[
        "*.o",
        "*.a",
        "*.so",
        "*.lo",
        "*.la",
        "*.ko",
        "*.d",
        "*.gch",
        "*.pch",
        "*.gcda",
        "*.gcno",
        "*.profraw",
        "*.pyc",
        "*.pyo",
        "*.class",
        "*.rlib",
        "*.rmeta",
        "*.beam",
        "*.hi",
        "*.elc",
        "*.cmi",
        "*.cmo",
        "*.cmx",
        "*.tsbuildinfo",
        "*.js.map",
        "*.aux",
        "*.toc",
        ".coverage",
        ".coverage.*",
        ".eslintcache",
        ".DS_Store",
        "a.out",
    ];
    is_named(path, OUTPUTS)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_list_matches_what_any_of_its_patterns_does(
            patterns in prop::collection::vec("[abé*]{0,4}", 0..5),
            name in "[abé]{0,4}",
        ) {
            let expected = patterns.iter().any(|pattern| is_like(pattern, &name));
            prop_assert_eq!(Patterns::new(&patterns).matches(name.as_ref()), expected);
        }
    }
}
