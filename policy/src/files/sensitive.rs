//! Files that stay untouched even inside the write roots.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use edward_core::FileId;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::catalogue::{
    CREDENTIALS, FileRule, GIT_HOOK, PROTECTED, SECRET_FILE, STARTUP, SUPERVISOR,
};
use super::paths::{self, below, is_under};
use super::places::{Place, Places, Surroundings};
use super::tops::Tops;
use super::{git, known, names};

/// Bounds the search for other names of a sensitive file.
const MAX_SEARCHED_FILES: usize = 5_000;
const KEY_HEADER_BYTES: u64 = 64 << 10;

#[derive(Debug)]
pub struct Sensitive {
    /// Files and folders, each under its own name and, for a symlink, its target's.
    places: Tops<&'static FileRule>,
    protected: GlobSet,
    workspace: PathBuf,
    ssh_folder: Option<PathBuf>,
    hard_linked: OnceLock<Vec<(FileId, &'static FileRule)>>,
}

impl Sensitive {
    pub fn new(
        surroundings: &Surroundings,
        places: &Places,
        protected: &[String],
    ) -> Result<Self, globset::Error> {
        Ok(Self {
            protected: compile(protected, places)?,
            places: Tops::new(list(surroundings, places), &places.workspace),
            workspace: places.workspace.clone(),
            ssh_folder: places.resolve(Path::new("~/.ssh")),
            hard_linked: OnceLock::new(),
        })
    }

    /// The rule that guards `path` by where it is.
    pub fn at(&self, path: &Path, place: Place) -> Option<&'static FileRule> {
        let mut guarding = self.places.around(path).map(|(rule, _)| rule);
        // Cloud tools keep their caches beside their credentials.
        let listed = guarding.find(|rule| place != Place::Cache || !is_own_cache(path, rule));
        let is_protected = || !self.protected.is_empty() && self.protected.is_match(path);
        listed.or_else(|| is_protected().then_some(&PROTECTED))
    }

    /// The rule that guards something which renaming the folder `from` to `to` would carry away
    /// or bring into place.
    pub fn carried(&self, from: &Path, to: &Path) -> Option<&'static FileRule> {
        self.places.all().iter().find_map(|(path, rule)| {
            let rest = below(path, from).or_else(|| below(path, to))?;
            from.join(rest).exists().then_some(*rule)
        })
    }

    /// The rule that guards this file under another name that it had at launch.
    pub fn under_another_name(&self, file: FileId) -> Option<&'static FileRule> {
        let hard_linked = self.hard_linked.get_or_init(|| self.find_hard_linked());
        hard_linked.iter().find(|(id, _)| *id == file).map(|&(_, rule)| rule)
    }

    pub fn any_under(&self, folder: &Path) -> bool {
        !self.protected.is_empty()
            || self.places.all().iter().any(|(path, _)| is_under(path, folder))
    }

    pub fn is_ssh_folder(&self, path: &Path) -> bool {
        self.ssh_folder.as_deref() == Some(path)
    }

    pub fn is_known_hosts(&self, path: &Path) -> bool {
        let name = self.ssh_folder.as_ref().and_then(|ssh| below(path, ssh));
        name.is_some_and(|name| name.as_os_str() == "known_hosts")
    }

    fn find_hard_linked(&self) -> Vec<(FileId, &'static FileRule)> {
        let entries = |folder: &Path| {
            let listing = fs::read_dir(folder).into_iter().flatten().flatten();
            listing.map(|entry| entry.path()).take(MAX_SEARCHED_FILES).collect::<Vec<_>>()
        };
        let mut candidates = self.places.all().to_vec();
        candidates.push((self.workspace.join(".git/hooks"), &GIT_HOOK));
        for (folder, rule) in candidates.clone() {
            candidates.extend(entries(&folder).into_iter().map(|path| (path, rule)));
        }
        let secrets = entries(&self.workspace).into_iter().filter(|path| is_secret_file(path));
        candidates.extend(secrets.map(|path| (path, &SECRET_FILE)));
        let identify = |(path, rule): (PathBuf, _)| Some((paths::facts(&path)?.id, rule));
        candidates.into_iter().filter_map(identify).collect()
    }
}

fn list(surroundings: &Surroundings, places: &Places) -> Vec<(PathBuf, &'static FileRule)> {
    let mut listed = Vec::new();
    for path in &surroundings.supervisor_paths {
        listed.extend(with_target(paths::real_entry(path)).map(|it| (it, &SUPERVISOR)));
    }
    for path in surroundings.paths_in(known::CREDENTIAL_VARIABLES) {
        if !is_under(&places.workspace, &path) && !path.starts_with("/dev") {
            listed.push((path, &CREDENTIALS));
        }
    }
    for folder in surroundings.paths_in(&["ZDOTDIR"]) {
        listed.extend(known::ZSH_STARTUP.iter().map(|name| (folder.join(name), &STARTUP)));
    }
    listed.extend(git::hooks_elsewhere(&places.workspace).map(|it| (it, &GIT_HOOK)));
    for &(rule, names) in known::SENSITIVE {
        for name in names.iter().map(Path::new) {
            match &places.home {
                _ if name.is_absolute() => listed.push((name.to_owned(), rule)),
                Some(home) => listed.extend(with_target(home.join(name)).map(|it| (it, rule))),
                None => {}
            }
        }
    }
    listed
}

/// `path`, after its target where a dotfile manager has made it a symlink.
fn with_target(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    let real = paths::real(&path);
    let differs = real.as_os_str() != path.as_os_str() && !real.starts_with("/dev");
    differs.then_some(real).into_iter().chain([path])
}

/// An `.env` file or a private key, as opposed to a template or a certificate.
pub fn is_secret_file(path: &Path) -> bool {
    names::is_env_file(path)
        || names::is_key_file(path)
        || (names::may_be_key_file(path) && !holds_only_public_blocks(path))
}

fn holds_only_public_blocks(path: &Path) -> bool {
    let mut head = Vec::new();
    let read = |file: File| file.take(KEY_HEADER_BYTES).read_to_end(&mut head);
    let was_read = path.is_file() && File::open(path).and_then(read).is_ok();
    let text = String::from_utf8_lossy(&head);
    let is_named_key = path.file_name().is_some_and(|name| names::matches("*key*", name));
    let is_public = text.contains("-----BEGIN ") || !is_named_key;
    was_read && is_public && !text.contains("PRIVATE KEY")
}

fn is_own_cache(path: &Path, rule: &FileRule) -> bool {
    let is_in = |name: &str| path.ancestors().any(|folder| folder.ends_with(name));
    *rule == CREDENTIALS && known::CACHES.iter().any(|(name, _)| name.contains('/') && is_in(name))
}

/// As in `.gitignore`: a pattern without a slash matches at any depth, and a folder's content too.
fn compile(patterns: &[String], places: &Places) -> Result<GlobSet, globset::Error> {
    let escaped = |folder: &Path| globset::escape(folder.to_string_lossy().trim_end_matches('/'));
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.trim_end_matches('/').trim_start_matches("./");
        let absolute = match (pattern.strip_prefix("~/"), &places.home) {
            (Some(rest), Some(home)) => format!("{}/{rest}", escaped(home)),
            _ if pattern.starts_with('/') => pattern.to_owned(),
            _ if pattern.contains('/') => format!("{}/{pattern}", escaped(&places.workspace)),
            _ => format!("{}/**/{pattern}", escaped(&places.workspace)),
        };
        for glob in [format!("{absolute}/**"), absolute] {
            set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
        }
    }
    set.build()
}
