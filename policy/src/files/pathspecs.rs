//! The files that git's path arguments stand for.

use std::path::{Path, PathBuf};

use edward_core::host::Host;
use globset::{Glob, GlobMatcher};

use super::paths;

pub struct Pathspecs {
    /// Where each starts, and what narrows it from there.
    specs: Vec<(PathBuf, Option<GlobMatcher>)>,
}

impl Pathspecs {
    /// A glob that cannot be read stands for all of the folder that it starts in.
    pub fn new(directory: &Path, written: &[PathBuf], host: &dyn Host) -> Self {
        let is_plain = |name: &&std::ffi::OsStr| !name.to_string_lossy().contains(['*', '?', '[']);
        let read = |spec: &PathBuf| {
            let plain: PathBuf = spec.iter().take_while(is_plain).collect();
            let rest = spec.strip_prefix(&plain).ok().filter(|rest| !paths::is_empty(rest));
            match rest {
                Some(rest) => {
                    let glob = Glob::new(&rest.to_string_lossy()).ok();
                    (
                        host.real_path(&directory.join(plain)),
                        glob.map(|glob| glob.compile_matcher()),
                    )
                }
                None => (paths::real_entry(host, &directory.join(spec)), None),
            }
        };
        Self { specs: written.iter().map(read).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.specs.is_empty()
    }

    pub fn tops(&self) -> impl Iterator<Item = &Path> {
        self.specs.iter().map(|(top, _)| top.as_path())
    }

    /// Whether one of them names `path`, or a folder around it.
    pub fn hold(&self, path: &Path) -> bool {
        self.specs.iter().any(|(top, glob)| {
            paths::below(path, top).is_some_and(|rest| {
                glob.as_ref().is_none_or(|glob| rest.ancestors().any(|part| glob.is_match(part)))
            })
        })
    }
}
