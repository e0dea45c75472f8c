//! The files that cargo packs, by the rules in its manual for `include` and `exclude`.

use std::path::{Path, PathBuf};

use edward_core::FileKind;
use edward_core::outgoing::Members;
use toml::{Table, Value};

use super::{Patterns, members_of, read_text, walk};
use crate::git::is_work_tree;
use crate::repository::Repository;

const MANIFEST: &str = "Cargo.toml";

pub fn files(folder: &Path, members: &Members) -> Vec<PathBuf> {
    let Some(nearest) = folder.ancestors().find(|it| it.join(MANIFEST).is_file()) else {
        return Vec::new();
    };
    let root = nearest.ancestors().find(|it| manifest(it).contains_key("workspace"));
    let root = root.unwrap_or(nearest);
    let published_name = |folder: &Path| {
        let is_published = setting(folder, root, "publish") != Some(false.into());
        Some(setting(folder, root, "name")?.as_str()?.to_owned()).filter(|_| is_published)
    };
    let packages = match members {
        Members::Nearest if manifest(nearest).contains_key("package") => vec![nearest.to_owned()],
        _ => members_of(root, MANIFEST, members, published_name),
    };
    packages.iter().flat_map(|package| packed(package, root)).collect()
}

fn manifest(folder: &Path) -> Table {
    read_text(&folder.join(MANIFEST)).and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// A key of `[package]`, which may be inherited from the workspace.
fn setting(package: &Path, root: &Path, key: &str) -> Option<Value> {
    let own = manifest(package).get("package")?.get(key)?.clone();
    match own.get("workspace") {
        Some(_) => manifest(root).get("workspace")?.get("package")?.get(key).cloned(),
        None => Some(own),
    }
}

fn packed(package: &Path, root: &Path) -> Vec<PathBuf> {
    let patterns = |key| {
        let (mut patterns, list) = (Patterns::default(), setting(package, root, key)?);
        list.as_array()?.iter().filter_map(Value::as_str).for_each(|it| patterns.add(package, it));
        Some(patterns).filter(|patterns| !patterns.0.is_empty())
    };
    let (include, exclude) = (patterns("include"), patterns("exclude").unwrap_or_default());
    let work_tree = package.ancestors().find(|folder| is_work_tree(folder));
    let mut git =
        work_tree.and_then(Repository::open).filter(|git| git.tracks(&package.join(MANIFEST)));
    walk(package, |path, kind| {
        let is_folder = kind == FileKind::Directory;
        if is_folder && (path == package.join("target") || path.join(MANIFEST).exists()) {
            return false;
        }
        if let Some(include) = &include {
            let mut around = path.ancestors().take_while(|folder| *folder != package);
            return is_folder
                || path.ends_with(MANIFEST)
                || around.find_map(|it| include.verdict(it, it != path)) == Some(true);
        }
        let is_left_out = match &mut git {
            Some(git) => !git.tracks(path) && git.ignores(path, is_folder),
            None => path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b".")),
        };
        !is_left_out && exclude.verdict(path, is_folder) != Some(true)
    })
}
