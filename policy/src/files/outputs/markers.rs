//! The files by which tools mark a folder as their own.

use std::path::{Path, PathBuf};

use edward_core::host::Host;
use edward_core::{FileFacts, FileKind};

use super::{MAX_LISTED_FOLDER_BYTES, PROJECT_FILES, is_named, is_source};

const CACHE_TAG: &str = "CACHEDIR.TAG";
const CACHE_SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";
const VIRTUAL_ENVIRONMENT: &str = "pyvenv.cfg";
const MARKERS: &[&str] = &[
    VIRTUAL_ENVIRONMENT,
    CACHE_TAG,
    "CMakeCache.txt",
    "meson-private/coredata.dat",
    "conda-meta/history",
    // Sphinx's pages, and its parsed sources.
    ".buildinfo",
    "environment.pickle",
    // Cargo, for a target folder that it did not make itself.
    ".rustc_info.json",
    // coverage.py and istanbul.
    "coverage_html.js",
    "block-navigation.js",
];
/// All that Python's tools put at the top of a virtual environment.
const ENVIRONMENT_PARTS: &[&str] = &[
    "bin",
    "lib",
    "lib64",
    "include",
    "share",
    "etc",
    "man",
    "local",
    ".gitignore",
    ".lock",
    CACHE_TAG,
    VIRTUAL_ENVIRONMENT,
];

/// `is_found` tells whether a file was there, under that name, at launch.
pub fn is_marked(
    folder: &Path,
    is_found: impl Fn(&Path, FileFacts) -> bool,
    host: &dyn Host,
) -> bool {
    let marker = MARKERS.iter().find_map(|&name| {
        let path = folder.join(name);
        let facts = host.facts(&path).filter(|it| it.kind == FileKind::File)?;
        let is_signed =
            || host.read(&path, CACHE_SIGNATURE.len() as u64).or(Vec::new()) == CACHE_SIGNATURE;
        (is_found(&path, facts) && (name != CACHE_TAG || is_signed())).then_some((name, facts))
    });
    let Some((name, marker)) = marker else { return false };
    if host.facts(folder).is_none_or(|facts| facts.size > MAX_LISTED_FOLDER_BYTES) {
        return name == CACHE_TAG;
    }
    // `cmake .` and `python -m venv .` mark a folder of sources.
    let is_users = |(path, facts): &(PathBuf, FileFacts)| match name {
        VIRTUAL_ENVIRONMENT => !is_named(path, ENVIRONMENT_PARTS),
        _ => {
            is_named(path, PROJECT_FILES)
                || is_named(path, &[".git"])
                || (is_source(path) && facts.id.born_ns <= marker.id.born_ns)
        }
    };
    !host.list(folder).or(Vec::new()).iter().any(is_users)
}
