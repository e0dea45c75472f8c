//! The files that npm packs, by the rules in its manual for `package.json`.

use std::path::{Path, PathBuf};

use edward_core::FileKind;
use edward_core::outgoing::Members;
use globset::{GlobBuilder, GlobMatcher};
use serde_json::Value;

use super::{Patterns, members_of, read_text, walk};

const MANIFEST: &str = "package.json";
const NEVER_PACKED: &str = ".npmrc\n.npmignore\n.gitignore\n/node_modules\n/package-lock.json\n\
    /yarn.lock\n/pnpm-lock.yaml\n/bun.lockb";
/// What npm leaves out unless the package asks for it.
const LEFT_OUT: &str = ".svn\n.hg\nCVS\nnpm-debug.log\n.*.swp\n.DS_Store\n._*\n*.orig";
const ALWAYS_PACKED: &[&str] = &["readme", "license", "licence", "copying"];

pub fn files(folder: &Path, members: &Members) -> Vec<PathBuf> {
    let Some(nearest) = folder.ancestors().find(|it| it.join(MANIFEST).is_file()) else {
        return Vec::new();
    };
    let is_root = |folder: &&Path| {
        manifest(folder).get("workspaces").is_some() || folder.join("pnpm-workspace.yaml").exists()
    };
    let root = nearest.ancestors().find(is_root).unwrap_or(nearest);
    let published_name = |folder: &Path| {
        let manifest = manifest(folder);
        let is_member = folder != root || !is_root(&root);
        Some(manifest["name"].as_str()?.to_owned())
            .filter(|_| is_member && manifest["private"] != true)
    };
    let packages = match members {
        Members::Nearest => vec![nearest.to_owned()],
        _ => members_of(root, MANIFEST, members, published_name),
    };
    packages.iter().flat_map(|package| packed(package, root)).collect()
}

fn manifest(folder: &Path) -> Value {
    let text = read_text(&folder.join(MANIFEST));
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

fn packed(package: &Path, root: &Path) -> Vec<PathBuf> {
    let manifest = manifest(package);
    let listed: Option<Vec<_>> = (manifest["files"].as_array())
        .map(|entries| entries.iter().filter_map(|it| compile(it.as_str()?)).collect());
    let (mut never, mut ignored) = (Patterns::default(), Patterns::default());
    never.add(package, NEVER_PACKED);
    ignored.add(package, LEFT_OUT);
    let read_ignores = |ignored: &mut Patterns, folder: &Path| {
        let text = [".npmignore", ".gitignore"].iter().find_map(|it| read_text(&folder.join(it)));
        ignored.add(folder, &text.unwrap_or_default());
    };
    // A list of files outranks the ignore files at the top, but not those below.
    if listed.is_none() {
        let around: Vec<_> = package.ancestors().take_while(|it| it.starts_with(root)).collect();
        around.into_iter().rev().for_each(|folder| read_ignores(&mut ignored, folder));
    }
    let mut files = walk(package, |path, kind| {
        let is_folder = kind == FileKind::Directory;
        let name = path.strip_prefix(package).unwrap_or(path);
        if never.verdict(path, is_folder) == Some(true) || kind == FileKind::Symlink {
            return false;
        }
        let is_ignored = ignored.verdict(path, is_folder) == Some(true);
        if is_folder {
            read_ignores(&mut ignored, path);
            return !is_ignored;
        }
        let stem = name.to_string_lossy().to_lowercase();
        let is_listed = |listed: &Vec<(GlobMatcher, bool)>| {
            let last =
                listed.iter().rfind(|(glob, _)| name.ancestors().any(|it| glob.is_match(it)));
            last.is_some_and(|(_, is_wanted)| *is_wanted)
        };
        (name.iter().count() == 1 && ALWAYS_PACKED.contains(&stem.split('.').next().unwrap_or("")))
            || (!is_ignored && listed.as_ref().is_none_or(is_listed))
    });
    let programs = manifest["bin"].as_object().into_iter().flat_map(|bin| bin.values());
    let entries = ["main", "browser", "bin"].map(|key| &manifest[key]).into_iter().chain(programs);
    let required = entries.filter_map(Value::as_str).chain([MANIFEST]);
    files.extend(required.map(|name| package.join(name).components().collect::<PathBuf>()));
    files.sort_unstable();
    files.dedup();
    files
}

/// An entry of `files`, and whether it adds or takes away.
fn compile(entry: &str) -> Option<(GlobMatcher, bool)> {
    let (entry, is_wanted) = entry.strip_prefix('!').map_or((entry, true), |rest| (rest, false));
    let is_anywhere = !is_wanted && !entry.trim_end_matches('/').contains('/');
    let entry = entry.trim_start_matches("./").trim_matches('/');
    let glob = if is_anywhere { format!("**/{entry}") } else { entry.to_owned() };
    let glob = GlobBuilder::new(&glob).literal_separator(true).build().ok()?;
    Some((glob.compile_matcher(), is_wanted))
}
