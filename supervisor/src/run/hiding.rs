//! Sets up what `--hide` and `files.hidden` name, and says what that cannot hold.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use edward_console::terminal;
use edward_core::host::Host;
use edward_core::text;
use edward_host::{LocalHost, real_path};
use edward_policy::files::{Hidden, Places};

use super::plan::Plan;

const MAX_ASKED_OF_GIT: usize = 64;

/// A flag's path starts at the current directory, but a bare glob matches all over the workspace.
pub fn from_flag(path: &Path) -> PathBuf {
    let is_bare_glob = path.iter().count() == 1 && has_wildcard(path) && !path.exists();
    match std::path::absolute(path) {
        Ok(absolute) if !is_bare_glob && !path.starts_with("~") => absolute,
        _ => path.to_owned(),
    }
}

/// The absolute paths and globs that the run hides.
pub fn entries(plan: &Plan) -> Vec<PathBuf> {
    let (files, host) = (&plan.policy.files, LocalHost::default());
    if files.hidden.is_empty() {
        return Vec::new();
    }
    Hidden::entries(&files.hidden, &Places::new(&plan.surroundings(), files, &host), &host)
}

pub fn hidden(plan: &Plan) -> Option<Arc<Hidden>> {
    let entries = Some(entries(plan)).filter(|entries| !entries.is_empty())?;
    // Earlier runs saved files that are now hidden, and opens that edward makes pass Landlock by.
    let state = [plan.home.path().join("runs"), plan.home.key_folder()].map(|it| real_path(&it));
    let hidden = Hidden::new(entries, state.into(), &LocalHost::default());
    if plan.check.is_none() {
        warn_of_gaps(plan, &hidden);
    }
    Some(Arc::new(hidden))
}

fn warn_of_gaps(plan: &Plan, hidden: &Hidden) {
    let host = LocalHost::default();
    let is_missing =
        |path: &&PathBuf| !has_wildcard(path) && !path.starts_with("~") && !path.exists();
    for path in plan.options.hide.iter().filter(is_missing) {
        terminal::warn(&format!("--hide {}: nothing is there yet", text::path(path)));
    }
    let is_tracked = |path: &&PathBuf| {
        let Some(top) = host.work_tree_of(path).or(None) else { return false };
        let tracks = |path: &Path| host.tracks(top, path).or(false);
        // The top of a work tree counts as tracked even where nothing in it is.
        match top == path.as_path() {
            true => host.list(top).or(Vec::new()).iter().any(|(entry, _)| tracks(entry)),
            false => tracks(path),
        }
    };
    if let Some(path) = hidden.tops().iter().take(MAX_ASKED_OF_GIT).find(is_tracked) {
        terminal::warn(&format!(
            "{} is hidden, but git tracks it, and `git show` can still give what was committed",
            text::path(path)
        ));
    }
    if !hidden.is_complete() {
        terminal::warn("there are too many files to search, so some are hidden only by their path");
    }
}

fn has_wildcard(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '[', '{'])
}
