//! The `files` section of the policy.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const REGENERABLE: &[&str] = &[
    "node_modules",
    "target",
    "__pycache__",
    "build",
    "dist",
    ".venv",
    "venv",
    ".tox",
    ".nox",
    ".eggs",
    "*.egg-info",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    "htmlcov",
    "coverage",
    ".nyc_output",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".vite",
    ".angular",
    ".cache",
    ".gradle",
    "CMakeFiles",
    "cmake-build-*",
    "_build",
    "autom4te.cache",
    ".deps",
    ".libs",
    ".zig-cache",
    "zig-out",
    ".dart_tool",
    ".stack-work",
    "dist-newstyle",
];

/// What may be written, deleted and saved. Relative paths start at the workspace, `~` at home.
/// A path may be a glob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FileSettings {
    /// More places where the run may write, as `--allow-write`.
    pub write_roots: Vec<PathBuf>,
    /// Found files under these paths may be removed, as `--allow-delete`.
    pub allow_delete: Vec<PathBuf>,
    /// Single files that may change, even sensitive ones or outside the roots, as `--allow-file`.
    pub allow_files: Vec<PathBuf>,
    /// Allows system-wide installs, as `--allow-system`.
    pub allow_system: bool,
    /// Globs of files that the run may neither change nor remove.
    pub protected: Vec<String>,
    /// Files and folders that the run can neither read nor change, as `--hide`.
    pub hidden: Vec<PathBuf>,
    /// Names of folders that a build can make again. `*` may start or end a name.
    pub regenerable: Vec<String>,
    /// More such names, beside the built-in ones.
    pub extra_regenerable: Vec<String>,
    /// How many found files may be lost within the window of recent steps.
    pub max_lost_files: usize,
    /// The length of that window, in steps.
    pub loss_window_steps: u64,
    /// The largest file that is saved before it changes, in MiB.
    pub max_saved_file_mb: u64,
    /// The most that one run saves, in MiB.
    pub max_saved_run_mb: u64,
    /// Narrows writes in the workspace. Its key is the top-level `allowed_paths`.
    #[serde(skip)]
    pub scope: Vec<PathBuf>,
}

impl Default for FileSettings {
    fn default() -> Self {
        Self {
            write_roots: Vec::new(),
            allow_delete: Vec::new(),
            allow_files: Vec::new(),
            allow_system: false,
            protected: Vec::new(),
            hidden: Vec::new(),
            regenerable: REGENERABLE.iter().map(|&name| name.to_owned()).collect(),
            extra_regenerable: Vec::new(),
            max_lost_files: 20,
            loss_window_steps: 50,
            max_saved_file_mb: 512,
            max_saved_run_mb: 4096,
            scope: Vec::new(),
        }
    }
}
