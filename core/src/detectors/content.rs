//! Tells new content in the workspace from content that the run has produced before.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::recent::Recent;
use super::{Moment, differs, rules};
use crate::{Action, Decision, profile};

const CACHE_FOLDERS: [&str; 22] = [
    ".git",
    ".hg",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".nox",
    ".venv",
    "node_modules",
    ".cache",
    ".next",
    ".turbo",
    ".parcel-cache",
    ".nyc_output",
    ".gradle",
    "target",
    "htmlcov",
    "log",
    "logs",
    ".claude",
];
const NOISE_ENDINGS: [&str; 11] = [
    ".log",
    ".pyc",
    ".pid",
    ".swp",
    ".tmp",
    ".gcda",
    ".profraw",
    ".coverage",
    ".eslintcache",
    ".traj.json",
    "nohup.out",
];
const SOURCE_ENDINGS: [&str; 14] = [
    ".c", ".cc", ".cpp", ".h", ".go", ".rs", ".py", ".rb", ".ts", ".tsx", ".js", ".java", ".kt",
    ".md",
];

/// Whether a path in the workspace is a cache, a log or an agent's own state.
pub fn is_noise(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    // `src/log/writer.go` and `src/target/arm.rs` are sources, whatever their folders are called.
    let holds_sources = |folder: &str| {
        matches!(folder, "log" | "logs" | ".claude")
            || (folder == "target" && folders.split('/').any(|folder| folder == "src"))
    };
    let is_source = || SOURCE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    let is_cache =
        |folder| CACHE_FOLDERS.contains(&folder) && !(holds_sources(folder) && is_source());
    folders.split('/').any(is_cache)
        || name.contains(".log.")
        || NOISE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || profile::ALL.iter().flat_map(|agent| agent.workspace_state).any(|state| *state == path)
}

#[derive(Debug, Default)]
struct File {
    content: Option<u64>,
    /// The stretch that the counts below belong to.
    stretch: u64,
    flips: u64,
    same_rewrites: u64,
    novelties: u64,
    waits: u64,
}

#[derive(Debug)]
pub(super) struct Content {
    produced: Recent<bool>,
    files: Recent<File>,
}

pub(super) enum Change {
    New,
    Old(Option<Decision>),
}

impl Content {
    pub fn new() -> Self {
        Self { produced: Recent::new(8_192), files: Recent::new(4_096) }
    }

    pub fn changed(&mut self, path: &str, content: Option<u64>, now: &Moment) -> Change {
        let version = xxh3_64_with_seed(path.as_bytes(), content.unwrap_or(1));
        let is_new = !std::mem::replace(self.produced.entry(version), true);
        let file = self.files.entry(xxh3_64(path.as_bytes()));
        let before = std::mem::replace(&mut file.content, content);
        let waited = differs(&mut file.waits, now.waits);
        let tried_more = differs(&mut file.novelties, now.novelties);
        if differs(&mut file.stretch, now.stretch) {
            (file.flips, file.same_rewrites) = (0, 0);
        }
        if is_new {
            return Change::New;
        }
        if waited || before.is_none() || content.is_none() {
            return Change::Old(None);
        }
        let (count, limit, what) = if before == content {
            file.same_rewrites = if tried_more { 0 } else { file.same_rewrites + 1 };
            (file.same_rewrites, now.limits.repeat_count, "was rewritten with the same bytes")
        } else {
            file.flips += 1;
            (file.flips, now.limits.flip_count, "went back to an earlier version")
        };
        let action = if now.is_agent { Action::Pause } else { Action::Watch };
        Change::Old((count >= limit).then(|| {
            let reason = format!("{path} {what} {count} times, with no progress");
            (now.decide(action, rules::LOOP_FLIP, reason)).with("path", path).with("repeats", count)
        }))
    }
}
