//! Evidence that a folder is a tool's output, whatever it is called.

mod declared;
mod markers;
mod products;
mod scripts;
mod tools;

use std::path::Path;

use edward_core::FileKind;
use edward_core::host::Host;

pub use self::declared::{Declared, is_configuration};
pub use self::markers::is_marked;
pub use self::tools::Work;
use super::names::matches_any;

const PROJECT_FILES: &[&str] = &[
    "CMakeLists.txt",
    "meson.build",
    "configure.ac",
    "pyproject.toml",
    "setup.py",
    "requirements.txt",
    "Cargo.toml",
    "go.mod",
    "tsconfig.json",
];
/// What people write, and no site or bundle is made of.
const SOURCES: &[&str] = &[
    "*.c", "*.cc", "*.cpp", "*.go", "*.rs", "*.py", "*.ipynb", "*.java", "*.rb", "*.ts", "*.mts",
    "*.tsx", "*.vue", "*.svelte", "*.md", "*.rst",
];
const BUILT_ALIKE: &[&str] = &["*.d.ts", "*.d.mts", "README*", "LICENSE*", "CHANGELOG*"];
const SOURCE_FOLDERS: &[&str] = &["src", "source", "sources", "test", "tests", ".git"];
/// A folder whose own entry is larger than this holds thousands of names.
const MAX_LISTED_FOLDER_BYTES: u64 = 256 << 10;

fn is_named(path: &Path, patterns: &[&str]) -> bool {
    path.file_name().is_some_and(|name| matches_any(patterns, name))
}

fn is_source(file: &Path) -> bool {
    is_named(file, SOURCES) && !is_named(file, BUILT_ALIKE)
}

/// Whether a folder that is named as an output holds sources, down to `depth` folders below it.
fn is_source_folder(folder: &Path, depth: usize, host: &dyn Host) -> bool {
    is_named(folder, SOURCE_FOLDERS) || holds_sources(folder, depth, host)
}

fn holds_sources(folder: &Path, depth: usize, host: &dyn Host) -> bool {
    host.list(folder).or(Vec::new()).iter().any(|(path, facts)| match facts.kind {
        FileKind::Directory => {
            depth > 0
                && facts.size <= MAX_LISTED_FOLDER_BYTES
                && holds_sources(path, depth - 1, host)
        }
        _ => is_source(path) || is_named(path, PROJECT_FILES),
    })
}
