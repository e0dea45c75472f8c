//! What a file's name alone says about it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustc_hash::FxHashSet;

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

/// As [`matches_any`], for a long list that is mostly plain names.
#[derive(Default)]
pub struct Patterns {
    plain: FxHashSet<OsString>,
    starred: Vec<String>,
}

impl Patterns {
    pub fn new(patterns: &[String]) -> Self {
        let (starred, plain): (Vec<_>, Vec<_>) =
            patterns.iter().cloned().partition(|pattern| pattern.contains('*'));
        Self { plain: plain.into_iter().map(OsString::from).collect(), starred }
    }

    pub fn matches(&self, name: &OsStr) -> bool {
        self.plain.contains(name) || matches_any(&self.starred, name)
    }
}

fn is_named(path: &Path, patterns: &[&str]) -> bool {
    path.file_name().is_some_and(|name| matches_any(patterns, name))
}

/// An environment file with real values, as opposed to a template for one.
pub fn is_env_file(path: &Path) -> bool {
    const TEMPLATES: &[&str] = &[
        "*example*",
        "*sample*",
        "*template*",
        "*.tmpl",
        "*.tpl",
        "*.dist",
        "*.defaults",
        "*.schema",
        "*.d.ts",
    ];
    is_named(path, &[".env", ".env.*", ".env-*", ".env_*", ".envrc", "*.env"])
        && !is_named(path, TEMPLATES)
}

/// A private key or key store by its name alone.
pub fn is_key_file(path: &Path) -> bool {
    const KEYS: &[&str] = &[
        "id_rsa*",
        "id_dsa*",
        "id_ecdsa*",
        "id_ed25519*",
        "*.key",
        "*.p12",
        "*.pfx",
        "*.jks",
        "*.keystore",
        "*.ppk",
        "*.p8",
    ];
    is_named(path, KEYS)
        && !is_named(path, &["*.pub", "pub.key", "public.key", "*.pub.key", "*public.key"])
}

/// A name that both private keys and public certificates go by.
pub fn may_be_key_file(path: &Path) -> bool {
    is_named(path, &["*.pem"])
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
    use super::*;

    #[test]
    fn secrets_are_told_from_templates_and_public_files() {
        let is_secret = |name: &str| is_env_file(Path::new(name)) || is_key_file(Path::new(name));
        for name in [".env", "app/.env.local", ".envrc", "prod.env", "id_ed25519", "tls/server.key"]
        {
            assert!(is_secret(name), "{name}");
        }
        for name in
            [".env.example", ".env.local.sample", "id_rsa.pub", "public.key", "env.py", "a.crt"]
        {
            assert!(!is_secret(name), "{name}");
        }
    }
}
