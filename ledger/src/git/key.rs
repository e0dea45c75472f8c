//! Names for the parts of a repository.

use std::path::{Path, PathBuf};

use edward_core::text;
use serde::{Deserialize, Serialize};

use crate::run::unescape_path;

/// What marks a merge, rebase, cherry-pick, revert or bisection as under way.
const OPERATIONS: &[&str] = &[
    "MERGE_HEAD",
    "MERGE_AUTOSTASH",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_START",
    "BISECT_LOG",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];
const SETTINGS: &[&str] = &[
    "config",
    "config.worktree",
    "info",
    "objects",
    "shallow",
    "description",
    "gitdir",
    "commondir",
    "locked",
];
/// The references outside `refs/` whose names do not end in `HEAD`.
const ROOT_REFERENCES: &[&str] =
    &["AUTO_MERGE", "MERGE_AUTOSTASH", "BISECT_EXPECTED_REV", "NOTES_MERGE_REF"];
/// Stores of content, other repositories, what the undo of files covers, and what only a running
/// git uses.
const NOT_STATE: &[&str] =
    &["objects", "lfs", "annex", "modules", "hooks", "reftable", "packed-refs", "gc.pid", "gc.log"];
const TEMPORARY_STARTS: &[&str] =
    &["tmp_", ".tmp", "index.", "next-index", "sharedindex", "shallow_", "fsmonitor"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Head,
    Reference,
    Index,
    /// The reflog of `refs/stash`, which is the list of stashes.
    Stashes,
    Reflog,
    Operation,
    Setting,
    /// What holds no work, such as `ORIG_HEAD` or `COMMIT_EDITMSG`.
    Leftover,
}

/// The path, escaped, that something has or would have as a loose file in the git directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(String);

impl Key {
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    pub fn from_path(path: &Path) -> Self {
        Self(text::path(path).into_owned())
    }

    pub fn stashes() -> Self {
        Self::new("logs/refs/stash")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn path(&self) -> PathBuf {
        unescape_path(&self.0)
    }

    /// `worktrees/NAME/` or nothing, and the rest.
    pub fn split(&self) -> (&str, &str) {
        let name = self.0.strip_prefix("worktrees/").and_then(|rest| rest.find('/'));
        self.0.split_at(name.map_or(0, |length| "worktrees/".len() + length + 1))
    }

    pub fn local(&self) -> &str {
        self.split().1
    }

    /// The key of this name in the same work tree.
    pub fn sibling(&self, name: &str) -> Self {
        Self(format!("{}{name}", self.split().0))
    }

    pub fn top(&self) -> &str {
        self.local().split('/').next().unwrap_or_default()
    }

    pub fn kind(&self) -> Kind {
        match (self.local(), self.top()) {
            _ if self.is_lock() => Kind::Leftover,
            ("HEAD", _) => Kind::Head,
            ("index", _) => Kind::Index,
            ("logs/refs/stash", _) => Kind::Stashes,
            (_, "logs") => Kind::Reflog,
            (_, "refs") => Kind::Reference,
            (_, top) if OPERATIONS.contains(&top) => Kind::Operation,
            (_, top) if SETTINGS.contains(&top) => Kind::Setting,
            _ => Kind::Leftover,
        }
    }

    pub fn is_lock(&self) -> bool {
        self.0.ends_with(".lock")
    }

    pub fn is_state(&self) -> bool {
        let (local, top) = (self.local(), self.top());
        let is_temporary = self.is_lock()
            || TEMPORARY_STARTS.iter().any(|start| top.starts_with(start))
            || ["packed-refs.new", "info/refs", "logs/refs/.tmp"]
                .iter()
                .any(|start| local.starts_with(start));
        local == "objects/info/alternates" || !(is_temporary || NOT_STATE.contains(&top))
    }

    /// Whether git reads it through its reference back end.
    pub fn is_reference(&self) -> bool {
        let local = self.local();
        let is_root = local.ends_with("HEAD") && local == self.top();
        !self.is_lock()
            && (self.top() == "refs"
                || ROOT_REFERENCES.contains(&local)
                || is_root && !["FETCH_HEAD", "MERGE_HEAD"].contains(&local))
    }

    pub fn is_reflog(&self) -> bool {
        matches!(self.kind(), Kind::Reflog | Kind::Stashes)
    }

    /// Whether a person would miss it. The rest goes back unnamed, and only where it can.
    pub fn matters(&self) -> bool {
        !matches!(self.kind(), Kind::Reflog | Kind::Leftover)
    }

    /// Whether it is part of what one work tree has checked out, rather than shared by all.
    pub fn is_of_checkout(&self) -> bool {
        let is_shared = matches!(self.kind(), Kind::Reference | Kind::Setting)
            || self.local().starts_with("logs/refs/");
        !self.split().0.is_empty() || !is_shared
    }

    pub fn reflog(&self) -> Self {
        self.sibling(&format!("logs/{}", self.local()))
    }

    /// The reference that this is the reflog of.
    pub fn logged(&self) -> Option<Self> {
        Some(self.sibling(self.local().strip_prefix("logs/")?))
    }

    /// What a person calls it. The files of one thing share a name.
    pub fn title(&self) -> String {
        let (work_tree, local) = self.split();
        let name = match self.top() {
            _ if self.kind() == Kind::Stashes || local == "refs/stash" => "stashes",
            "rebase-merge" | "rebase-apply" => "rebase under way",
            "MERGE_HEAD" | "MERGE_AUTOSTASH" => "merge under way",
            "CHERRY_PICK_HEAD" | "REVERT_HEAD" | "sequencer" => "cherry-pick or revert under way",
            "BISECT_START" | "BISECT_LOG" => "bisection under way",
            "gitdir" | "commondir" => return work_tree.trim_end_matches('/').to_owned(),
            _ => local,
        };
        format!("{work_tree}{name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_apart_by_where_they_lie() {
        for (name, kind) in [
            ("HEAD", Some(Kind::Head)),
            ("worktrees/a/HEAD", Some(Kind::Head)),
            ("refs/remotes/origin/HEAD", Some(Kind::Reference)),
            ("refs/heads/tmp_index.new", Some(Kind::Reference)),
            ("logs/refs/stash", Some(Kind::Stashes)),
            ("worktrees/a/rebase-merge/done", Some(Kind::Operation)),
            ("objects/info/alternates", Some(Kind::Setting)),
            ("ORIG_HEAD", Some(Kind::Leftover)),
            ("refs/heads/main.lock", None),
            ("index.stash.42", None),
            ("packed-refs.new", None),
            ("objects/ab/cdef", None),
            ("worktrees/a/reftable/tables.list", None),
        ] {
            let key = Key::new(name);
            assert_eq!(key.is_state().then(|| key.kind()), kind, "{name}");
        }
    }
}
