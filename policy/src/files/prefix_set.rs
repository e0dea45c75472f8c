//! Lists of folders and files, to find those that a path lies under.

use std::path::{Path, PathBuf};

use super::paths::{below, is_under};

/// Real paths in a fixed order, each with a value.
#[derive(Debug)]
pub struct PrefixSet<T> {
    all: Vec<(PathBuf, T)>,
    workspace: PathBuf,
    /// Most calls are about the workspace, and few entries lie in or around it.
    near_workspace: Vec<(PathBuf, T)>,
}

impl<T: Copy> PrefixSet<T> {
    pub fn new(all: Vec<(PathBuf, T)>, workspace: &Path) -> Self {
        let is_near = |top: &Path| is_under(top, workspace) || is_under(workspace, top);
        let near_workspace = all.iter().filter(|(top, _)| is_near(top)).cloned().collect();
        Self { all, workspace: workspace.to_owned(), near_workspace }
    }

    pub fn all(&self) -> &[(PathBuf, T)] {
        &self.all
    }

    /// The value of each entry that holds `path`, with the part of the path below that entry.
    pub fn around<'a>(&self, path: &'a Path) -> impl Iterator<Item = (T, &'a Path)> {
        let tops = if is_under(path, &self.workspace) { &self.near_workspace } else { &self.all };
        tops.iter().filter_map(move |(top, value)| Some((*value, below(path, top)?)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn path() -> impl Strategy<Value = PathBuf> {
        let names = prop::collection::vec(prop::sample::select(&["a", "ab", "b"][..]), 0..4);
        names.prop_map(|names| ["/"].into_iter().chain(names).collect())
    }

    proptest! {
        #[test]
        fn the_short_list_misses_nothing(
            tops in prop::collection::vec(path(), 0..12),
            workspace in path(),
            path in path(),
        ) {
            let holding = (0..tops.len()).filter(|&index| path.starts_with(&tops[index]));
            let expected: Vec<_> = holding.collect();
            let tops = PrefixSet::new(tops.into_iter().zip(0..).collect(), &workspace);
            let found: Vec<usize> = tops.around(&path).map(|(index, _)| index).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
