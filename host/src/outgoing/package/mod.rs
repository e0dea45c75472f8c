//! The files that a publish would upload, and the secrets in them.

mod cargo;
mod npm;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::FileKind;
use edward_core::outgoing::{Holder, Members, Package};
use gix::glob::pattern::Case;
use gix::glob::{Pattern, wildmatch};
use globset::Glob;

use super::archive::MAX_FILE_BYTES;
use super::search::{File, Search};
use crate::{files, real_path};

const MAX_ENTRIES: usize = 200_000;
const MAX_MANIFEST_BYTES: u64 = 4 << 20;

pub fn search(search: &mut Search<'_>, package: &Package) {
    let (top, paths) = match package {
        Package::Files(paths) => (None, paths.iter().flat_map(|path| uploaded(path)).collect()),
        Package::Npm(folder, members) => (Some(folder), npm::files(&real_path(folder), members)),
        Package::Crate(folder, members) => {
            (Some(folder), cargo::files(&real_path(folder), members))
        }
    };
    if paths.len() >= MAX_ENTRIES {
        search.skip(format!("it has more than {MAX_ENTRIES} files"));
    }
    let top = top.map(|folder| real_path(folder));
    let around = top.as_deref().or_else(|| paths.first()?.parent());
    around.and_then(|folder| gix::discover(folder).ok()).inspect(|git| search.add_baseline(git));
    for path in &paths {
        let Some((_, length)) = files::open(path) else { continue };
        let content = (length <= MAX_FILE_BYTES).then(|| files::read(path, length)).flatten();
        let start = top.as_deref().or(path.parent());
        let name = start.and_then(|start| path.strip_prefix(start).ok()).unwrap_or(path);
        search.file(File { holder: &Holder::New, name, path: Some(real_path(path)), content });
    }
}

fn uploaded(path: &Path) -> Vec<PathBuf> {
    let inside = |folder: &Path| files::list(folder).into_iter().map(|(path, _)| path);
    if path.is_dir() {
        return inside(path).collect();
    }
    let glob = path.file_name().and_then(|name| Glob::new(name.to_str()?).ok());
    match path.parent().zip(glob).filter(|_| !path.exists()) {
        Some((folder, glob)) => {
            let glob = glob.compile_matcher();
            inside(folder).filter(|it| it.file_name().is_some_and(|it| glob.is_match(it))).collect()
        }
        None => vec![path.to_owned()],
    }
}

/// The files and symlinks below `top` that `takes` wants, in the folders that it wants. A folder
/// is asked about before what it holds.
fn walk(top: &Path, mut takes: impl FnMut(&Path, FileKind) -> bool) -> Vec<PathBuf> {
    let (mut ahead, mut found) = (vec![top.to_owned()], Vec::new());
    while let Some(folder) = ahead.pop().filter(|_| found.len() < MAX_ENTRIES) {
        for (path, facts) in files::list(&folder) {
            if !path.ends_with(".git") && takes(&path, facts.kind) {
                if facts.kind == FileKind::Directory { &mut ahead } else { &mut found }.push(path);
            }
        }
    }
    found.sort_unstable();
    found
}

/// The folders below `root` that hold a `manifest`, and that `members` names.
fn members_of(
    root: &Path,
    manifest: &str,
    members: &Members,
    name_of: impl Fn(&Path) -> Option<String>,
) -> Vec<PathBuf> {
    let manifests = walk(root, |path, kind| match kind {
        FileKind::Directory => !path.ends_with("node_modules") && !path.ends_with("target"),
        _ => path.ends_with(manifest),
    });
    let is_chosen = |folder: &PathBuf| {
        let (Some(name), Members::Named(wanted)) = (name_of(folder), members) else {
            return name_of(folder).is_some();
        };
        wanted.iter().any(|wanted| {
            let glob = Glob::new(wanted.trim_matches(['.', '^'])).map(|it| it.compile_matcher());
            folder.starts_with(real_path(&root.join(wanted)))
                || glob.is_ok_and(|glob| glob.is_match(&name))
        })
    };
    manifests.iter().filter_map(|path| Some(path.parent()?.to_owned())).filter(is_chosen).collect()
}

fn read_text(path: &Path) -> Option<String> {
    Some(edward_core::text::decode(&files::read(path, MAX_MANIFEST_BYTES)?).into_owned())
}

/// Patterns in the form of `.gitignore`, each with the folder that it starts at.
#[derive(Default)]
struct Patterns(Vec<(PathBuf, Pattern)>);

impl Patterns {
    fn add(&mut self, folder: &Path, lines: &str) {
        let patterns = gix::ignore::parse(lines.as_bytes(), false);
        self.0.extend(patterns.map(|(pattern, ..)| (folder.to_owned(), pattern)));
    }

    /// What the last pattern that matches says: `false` if it is negated.
    fn verdict(&self, path: &Path, is_folder: bool) -> Option<bool> {
        let matching = self.0.iter().rfind(|(folder, pattern)| {
            edward_core::path::inside(path, folder).is_some_and(|name| {
                let name = name.as_os_str().as_bytes();
                let last = name.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
                let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
                pattern.matches_repo_relative_path(
                    name.into(),
                    last,
                    Some(is_folder),
                    Case::Sensitive,
                    mode,
                )
            })
        });
        matching.map(|(_, pattern)| !pattern.is_negative())
    }
}
