//! The paths that the user's task lets go.

use std::path::{Path, PathBuf};

use edward_core::host::Host;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::guard::Guard;
use super::places::{Place, Places};
use super::{paths, task};

/// A script may start an agent for each of many tasks.
const MAX_TASKS: usize = 64;

/// What one task asks for.
#[derive(Debug)]
pub struct Removals {
    named: GlobSet,
    kept: GlobSet,
}

#[derive(Debug, Default)]
pub struct Requests {
    tasks: Vec<Removals>,
    /// The names in the user's constraints, which outrank every task.
    pub forbidden: Vec<String>,
}

impl Removals {
    /// Names start at `directory`. The task opens no new place, and never the workspace as a whole.
    pub fn of(
        task: &str,
        forbidden: &[String],
        directory: &Path,
        places: &Places,
        host: &dyn Host,
    ) -> Option<Self> {
        let mut request = task::request(task);
        request.keep.extend_from_slice(forbidden);
        let resolve = |name: &String| match name.strip_prefix("~/") {
            Some(rest) => Some(paths::real_entry(host, &places.home.as_ref()?.join(rest))),
            None => Some(paths::real_entry(host, &directory.join(name))),
        };
        let may_go = |path: &PathBuf| {
            let located = places.locate(path);
            let is_everything = |name: &str| name.chars().all(|it| matches!(it, '*' | '.' | '/'));
            matches!(located.place, Place::Workspace | Place::Granted | Place::Temporary)
                && !is_everything(&located.rest.to_string_lossy())
                && !places.holds_the_run(path)
                && !path.iter().any(|name| name == ".git")
        };
        let named = request.remove.iter().filter(|it| !it.is_empty()).filter_map(resolve);
        let named: Vec<_> = named.filter(may_go).collect();
        if named.is_empty() {
            return None;
        }
        // "Keep raw" and "keep the README" may mean any depth, and any extension.
        let anywhere = request.keep.iter().filter(|name| !name.starts_with(['/', '~']));
        let anywhere = anywhere.flat_map(|name| [format!("**/{name}"), format!("**/{name}.*")]);
        let kept = request.keep.iter().filter_map(resolve).chain(anywhere.map(PathBuf::from));
        Some(Self { named: compile(named, false)?, kept: compile(kept, true)? })
    }
}

impl Requests {
    pub fn add(&mut self, removals: Removals) {
        if self.tasks.len() == MAX_TASKS {
            self.tasks.remove(0);
        }
        self.tasks.push(removals);
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn names_exactly(&self, path: &Path) -> bool {
        self.tasks.iter().any(|task| task.named.is_match(path)) && self.covers(path)
    }

    /// Whether a task asks for `path` to go, by itself or with a folder around it.
    pub fn covers(&self, path: &Path) -> bool {
        let holds = |set: &GlobSet| path.ancestors().any(|it| set.is_match(it));
        self.tasks.iter().any(|task| holds(&task.named))
            && !self.tasks.iter().any(|task| holds(&task.kept))
    }
}

impl Guard {
    /// Takes `--task` and `--constraint`. Their names start at `directory`.
    pub fn set_task(&self, task: &str, constraints: &[String], directory: &Path, host: &dyn Host) {
        let requests = &mut self.state().requests;
        // A constraint says what must not be done, so "delete data" forbids just that.
        let named = constraints.iter().map(|constraint| task::request(constraint));
        requests.forbidden = named.flat_map(|it| it.remove.into_iter().chain(it.keep)).collect();
        if let Some(removals) =
            Removals::of(task, &requests.forbidden, directory, self.places(), host)
        {
            requests.add(removals);
        }
    }
}

/// Only `*` is special.
fn compile(paths: impl IntoIterator<Item = PathBuf>, ignores_case: bool) -> Option<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for path in paths {
        let parts: Vec<_> = path.to_string_lossy().split('*').map(globset::escape).collect();
        let pattern = parts.join("*");
        let mut glob = GlobBuilder::new(&pattern);
        glob.literal_separator(true).backslash_escape(false).case_insensitive(ignores_case);
        set.add(glob.build().ok()?);
    }
    set.build().ok()
}
