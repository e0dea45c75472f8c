//! The secrets that a run found, and the search for all of them at once.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt};

use aho_corasick::AhoCorasick;
use edward_core::mask::Secret;
use gix::ObjectId;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::secrets::{self, FoundFile};

const MAX_VALUES: usize = 10_000;
const MAX_REMEMBERED_TREES: usize = 16;

/// A position in [`Known::values`].
pub type ValueId = usize;

pub struct Value {
    pub name: String,
    /// The secret file, or `None` for the environment.
    pub source: Option<PathBuf>,
}

pub struct Known {
    pub(super) values: Vec<Value>,
    pub(super) files: Vec<FoundFile>,
    spellings: Option<AhoCorasick>,
    /// For each spelling, its value.
    spelled: Vec<ValueId>,
    in_trees: Mutex<FxHashMap<ObjectId, Arc<FxHashSet<ValueId>>>>,
}

impl fmt::Debug for Known {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Known").finish_non_exhaustive()
    }
}

impl Known {
    /// Waits for the search of the workspace.
    pub fn gather() -> Self {
        let files = secrets::all_found();
        let variables: Vec<_> = env::vars_os().collect();
        let variables = variables.iter().filter_map(|(name, it)| name.to_str().zip(it.to_str()));
        // Such a key is the name of a setting.
        let variables = variables.filter(|(name, _)| !name.starts_with("GIT_CONFIG_KEY_"));
        let in_files =
            files.iter().flat_map(|file| file.secrets.iter().map(|it| (it, Some(&file.path))));
        let in_environment = Secret::among(variables);
        let all = in_files.chain(in_environment.iter().map(|secret| (secret, None)));

        let (mut values, mut spellings, mut spelled) = (Vec::new(), Vec::new(), Vec::new());
        for (secret, source) in all.filter(|(it, _)| it.is_distinctive()).take(MAX_VALUES) {
            spellings.extend(secret.spellings());
            spelled.resize(spellings.len(), values.len());
            values.push(Value { name: secret.name.clone(), source: source.cloned() });
        }
        let spellings = AhoCorasick::new(&spellings).ok().filter(|_| !values.is_empty());
        Self { values, files, spellings, spelled, in_trees: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.files.is_empty()
    }

    /// In order, each once.
    pub(super) fn values_in(&self, content: &[u8]) -> Vec<ValueId> {
        let Some(spellings) = self.spellings.as_ref().filter(|it| it.is_match(content)) else {
            return Vec::new();
        };
        let found = spellings.find_overlapping_iter(content).map(|it| self.spelled[it.pattern()]);
        found.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// The values in a tree, which `search` finds the first time.
    pub(super) fn in_tree(
        &self,
        tree: ObjectId,
        search: impl FnOnce() -> FxHashSet<ValueId>,
    ) -> Arc<FxHashSet<ValueId>> {
        let mut in_trees = self.in_trees.lock();
        if in_trees.len() > MAX_REMEMBERED_TREES {
            in_trees.clear();
        }
        Arc::clone(in_trees.entry(tree).or_insert_with(|| search().into()))
    }
}
