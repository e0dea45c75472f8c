//! Makes a copy work at another path, for machines that give no mount namespace.
//!
//! The copy of `/a/b` is `SCRATCH/root/a/b`, with links beside it to whatever else is in `/a`, so
//! that a relative path out of the workspace still leads where it did.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, io};

use edward_core::testing::is_foreign;

use super::copy::copy_attributes;
use super::job::Job;
use super::scratch::remove_tree;
use super::view::variable;

const MAX_REWRITTEN_BYTES: u64 = 1 << 20;
const MAX_NEIGHBOURS: usize = 2_000;
/// Files in which tools write down absolute paths.
const TOOL_EXTENSIONS: [&str; 7] = ["pth", "egg-link", "cfg", "cmake", "make", "ninja", "d"];
const TOOL_FOLDERS: [&str; 4] = ["bin", ".bin", "site-packages", "CMakeFiles"];

pub struct Relocation {
    /// The workspace, and then Cargo's build folder and the repository if those lie apart.
    pub folders: Vec<PathBuf>,
    cargo_target: Option<PathBuf>,
    root: PathBuf,
}

impl Relocation {
    pub fn new(folders: &[PathBuf], cargo_target: Option<PathBuf>, scratch: &Path) -> Self {
        Self { folders: folders.to_vec(), cargo_target, root: scratch.join("root") }
    }

    /// Where `path` is in the copy. One outside the copied folders stays as it is.
    pub fn path(&self, path: &Path) -> PathBuf {
        if self.folders.iter().any(|it| path.starts_with(it)) {
            self.mirror(path)
        } else {
            path.into()
        }
    }

    fn mirror(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Rewrites each path to a copied folder in `text`.
    pub fn text(&self, text: &OsStr) -> OsString {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
        let (text, mut moved) = (text.as_bytes(), Vec::new());
        for (at, &byte) in text.iter().enumerate() {
            let starts_here = |folder: &PathBuf| {
                let rest = text[at..].strip_prefix(folder.as_os_str().as_bytes());
                rest.is_some_and(|rest| !rest.first().is_some_and(is_in_name))
            };
            if byte == b'/' && self.folders.iter().any(starts_here) {
                let word = text[..at].rsplit(|byte| !is_in_name(byte)).next().unwrap_or_default();
                // As in `-I/a/b`, where `/c/a/b` is another folder.
                if word.is_empty() || (word.len() == 2 && word[0] == b'-') {
                    moved.extend(self.root.as_os_str().as_bytes());
                }
            }
            moved.push(byte);
        }
        OsString::from_vec(moved)
    }

    /// Makes the finished copy refer to itself, and says whether that changed the project's own files.
    /// `git_folder` is the copy of the work tree's own.
    pub fn settle(&self, git_folder: Option<&Path>, is_verbatim: bool) -> io::Result<bool> {
        for above in self.folders.iter().flat_map(|folder| folder.ancestors().skip(1)) {
            for entry in fs::read_dir(above).into_iter().flatten().flatten().take(MAX_NEIGHBOURS) {
                // The way to the copy is there already.
                let _ = symlink(entry.path(), self.mirror(&entry.path()));
            }
        }
        let top = self.mirror(&self.folders[0]);
        let mut folders = vec![top.clone()];
        folders.extend(self.cargo_target.iter().map(|folder| self.mirror(folder)));
        let mut is_rewritten = false;
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let (path, metadata, name) = (entry.path(), entry.metadata()?, entry.file_name());
                let is_own =
                    path.strip_prefix(&top).is_ok_and(|it| !is_foreign(&it.to_string_lossy()));
                let may_change = !(is_own && is_verbatim);
                // In a read-only folder an entry stays as it is, and a read through it is noticed.
                let changed = if metadata.is_symlink() {
                    if may_change { self.settle_link(&path) } else { Ok(false) }
                } else if metadata.is_file() {
                    self.settle_file(&path, &metadata, may_change)
                } else if name == "__pycache__" {
                    // Bytecode holds the path of its source.
                    remove_tree(&path).map(|()| false)
                } else {
                    folders.extend((name != ".git").then_some(path));
                    Ok(false)
                };
                is_rewritten |= is_own && changed.unwrap_or(false);
            }
        }
        let marker = top.join(".git");
        if let Some(folder) = git_folder.filter(|_| marker.is_file()) {
            fs::remove_file(&marker)?;
            fs::write(marker, [b"gitdir: ", folder.as_os_str().as_bytes(), b"\n"].concat())?;
        }
        Ok(is_rewritten)
    }

    fn settle_link(&self, link: &Path) -> io::Result<bool> {
        let target = fs::read_link(link)?;
        let real =
            if target.is_absolute() { edward_host::real_path(&target) } else { target.clone() };
        let moved = [&target, &real]
            .map(|it| self.path(it))
            .into_iter()
            .find(|it| it.starts_with(&self.root));
        let Some(moved) = moved else { return Ok(false) };
        fs::remove_file(link).and_then(|()| symlink(moved, link)).map(|()| true)
    }

    fn settle_file(&self, path: &Path, metadata: &Metadata, may_change: bool) -> io::Result<bool> {
        let is_among =
            |name: Option<&OsStr>, names: &[&str]| names.iter().any(|it| name == Some(it.as_ref()));
        // In a project's own text, a path as short as `/app` may be part of a URL.
        let is_unmistakable = self.folders[0].components().count() > 2;
        let is_a_tools = is_among(path.extension(), &TOOL_EXTENSIONS)
            || is_among(path.file_name(), &["CMakeCache.txt", "Makefile"])
            || is_among(path.parent().and_then(Path::file_name), &TOOL_FOLDERS);
        let is_rust = is_among(path.extension(), &["rs"]);
        if metadata.len() > MAX_REWRITTEN_BYTES || !(is_unmistakable || is_a_tools || is_rust) {
            return Ok(false);
        }
        let content = fs::read(path)?;
        let Some(text) = str::from_utf8(&content).ok().filter(|text| !text.contains('\0')) else {
            return Ok(false);
        };
        let names_a_folder = self.folders.iter().any(|it| text.contains(&*it.to_string_lossy()));
        let moved = (may_change && names_a_folder && (is_unmistakable || is_a_tools))
            .then(|| self.text(text.as_ref()));
        // What was compiled from this holds the workspace's path, so it has to be built again.
        let is_stale = is_rust && (moved.is_some() || text.contains("env!(\"CARGO_"));
        if moved.is_none() && !is_stale {
            return Ok(false);
        }
        fs::remove_file(path)?;
        fs::write(path, moved.as_deref().map_or(&content[..], OsStr::as_bytes))?;
        match is_stale {
            true => fs::set_permissions(path, metadata.permissions())?,
            false => copy_attributes(metadata, path)?,
        }
        Ok(moved.is_some())
    }

    /// Variables that keep tools outside the workspace from reaching back into it.
    pub fn variables(&self, job: &Job) -> Vec<(&'static str, OsString)> {
        let target =
            self.cargo_target.as_ref().map(|it| ("CARGO_TARGET_DIR", self.mirror(it).into()));
        let editable = self.editable_installs(job);
        let own = variable(job, "PYTHONPATH").map(|paths| self.text(&paths));
        let paths = own.into_iter().chain(editable.iter().map(|path| self.mirror(path).into()));
        let paths = paths.collect::<Vec<_>>().join(OsStr::new(":"));
        target.into_iter().chain((!editable.is_empty()).then_some(("PYTHONPATH", paths))).collect()
    }

    /// The folders of the workspace that a Python outside it imports from.
    fn editable_installs(&self, job: &Job) -> BTreeSet<PathBuf> {
        let (workspace, search) = (&self.folders[0], variable(job, "PATH").unwrap_or_default());
        let here = Path::new(&job.command.folder);
        let named = job.command.text.split_whitespace().filter(|word| word.contains("bin/"));
        let named = named.filter_map(|word| Some(here.join(Path::new(word).parent()?)));
        let prefixes = env::split_paths(&search).chain(named).map(|folder| folder.join(".."));
        let user = variable(job, "HOME").map(|home| Path::new(&home).join(".local"));
        let list = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let is_python = |entry: &fs::DirEntry| entry.file_name().as_bytes().starts_with(b"python3");
        let prefixes: BTreeSet<_> = prefixes.chain(user).flat_map(|it| it.canonicalize()).collect();
        let outside = prefixes.iter().filter(|prefix| !prefix.starts_with(workspace));
        let pythons = outside.flat_map(|prefix| list(prefix.join("lib")).filter(is_python));
        let sites = pythons
            .flat_map(|it| ["site-packages", "dist-packages"].map(|name| it.path().join(name)));
        let mut folders = BTreeSet::new();
        for file in sites.flat_map(list) {
            let name = file.file_name().to_string_lossy().into_owned();
            let is_finder = name.contains("_editable") && name.ends_with(".py");
            if !is_finder && !name.ends_with(".pth") {
                continue;
            }
            let text = fs::read_to_string(file.path()).unwrap_or_default();
            // A finder maps each package to its own path, where a `.pth` names the folder above.
            let mapped = text.lines().filter(|line| !line.starts_with("NAMESPACES"));
            let paths = mapped.flat_map(|line| line.split(['\'', '"'])).map(Path::new);
            let paths = paths.filter_map(|path| if is_finder { path.parent() } else { Some(path) });
            folders.extend(paths.filter(|path| path.starts_with(workspace)).map(Path::to_owned));
        }
        folders
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_to_the_workspace_are_rewritten() {
        let relocation = Relocation::new(&["/a/b".into()], None, "/s".as_ref());
        for (text, expected) in [
            ("/a/b/bin:/usr/bin:/a/b", "/s/root/a/b/bin:/usr/bin:/s/root/a/b"),
            (
                "#!/a/b/python 'file:///a/b' -I/a/b",
                "#!/s/root/a/b/python 'file:///s/root/a/b' -I/s/root/a/b",
            ),
            ("/a/b2 /a/b.old /c/a/b ./a/b", "/a/b2 /a/b.old /c/a/b ./a/b"),
        ] {
            assert_eq!(relocation.text(text.as_ref()), expected);
        }
    }
}
