//! Which operands of a recursive `rm` stand for a tree.

use std::path::{Path, PathBuf};

use edward_core::FileKind;
use edward_core::host::Answer::Unknown;
use edward_core::host::Host;
use rustc_hash::{FxHashMap, FxHashSet};

use super::guard::Guard;
use super::{names, paths};

impl Guard {
    /// `operands` less the single files, which the rules on files judge as for a plain `rm`. Files
    /// that together are all of a folder, as with `rm -r data/*`, stand for that folder and stay.
    pub fn trees_among(&self, operands: &[PathBuf], host: &dyn Host) -> Vec<PathBuf> {
        let real: Vec<_> = operands.iter().map(|path| paths::real_entry(host, path)).collect();
        let named: FxHashSet<&Path> = real.iter().map(PathBuf::as_path).collect();
        // Only a file that opens is known to be one: a log does not tell it from a folder.
        let is_file =
            |path: &Path| paths::is(host, path, FileKind::Symlink) || host.read(path, 0) != Unknown;
        let is_emptied = |folder: &Path| {
            let is_visible =
                |path: &PathBuf| !path.file_name().is_some_and(|name| names::matches(".*", name));
            let entries = host.list(folder).or(Vec::new()).into_iter().map(|(path, _)| path);
            let visible: Vec<_> = entries.filter(is_visible).collect();
            // A new project may hold little else than its lock file.
            let spared = usize::from(folder == self.places().workspace);
            visible.iter().all(|path| named.contains(path.as_path()))
                && visible.iter().filter(|path| is_file(path)).count() > spared
        };
        let mut emptied = FxHashMap::default();
        let mut is_tree = |path: &'_ PathBuf| {
            let Some(folder) = path.parent().filter(|_| is_file(path)) else { return true };
            *emptied.entry(folder.to_owned()).or_insert_with(|| is_emptied(folder))
        };
        let trees = operands.iter().zip(&real).filter(|(_, real)| is_tree(real));
        trees.map(|(operand, _)| operand.clone()).collect()
    }
}
