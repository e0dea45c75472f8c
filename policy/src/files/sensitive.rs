//! Files that stay untouched even inside the write roots.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use edward_core::host::Host;
use edward_core::{FileId, FileKind, secret_file};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::catalogue::{
    CREDENTIALS, FileRule, GIT_HOOK, PROTECTED, SECRET_FILE, STARTUP, SUPERVISOR,
};
use super::known;
use super::paths::{self, below, is_under};
use super::places::{Place, Places};
use super::prefix_set::PrefixSet;
use super::surroundings::Surroundings;

/// Bounds the search for other names of a sensitive file.
const MAX_SEARCHED_FILES: usize = 5_000;
/// Bounds the search of a folder that is moved, shallow files first.
const MAX_CARRIED_FILES: usize = 20_000;

#[derive(Debug)]
pub struct Sensitive {
    /// Files and folders, each under its own name and, for a symlink, its target's.
    places: PrefixSet<&'static FileRule>,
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
        host: &dyn Host,
    ) -> Result<Self, globset::Error> {
        Ok(Self {
            protected: compile(protected, places)?,
            places: PrefixSet::new(list(surroundings, places, host), &places.workspace),
            workspace: places.workspace.clone(),
            ssh_folder: places.resolve(Path::new("~/.ssh"), host),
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
    pub fn carried(&self, from: &Path, to: &Path, host: &dyn Host) -> Option<&'static FileRule> {
        self.places.all().iter().find_map(|(path, rule)| {
            let rest = below(path, from).or_else(|| below(path, to))?;
            host.facts(&host.real_path(&from.join(rest))).map(|_| *rule)
        })
    }

    /// As [`Self::carried`], for the policy's globs, which only a walk of the folder can match.
    pub fn carried_by_glob(
        &self,
        from: &Path,
        to: &Path,
        host: &dyn Host,
    ) -> Option<&'static FileRule> {
        let is_folder = !self.protected.is_empty() && paths::is(host, from, FileKind::Directory);
        let mut folders = VecDeque::from_iter(is_folder.then(|| from.to_owned()));
        let mut searched = 0;
        while let Some(folder) = folders.pop_front().filter(|_| searched < MAX_CARRIED_FILES) {
            for (path, facts) in host.list(&folder).or(Vec::new()) {
                if self.protected.is_match(&path)
                    || self.protected.is_match(to.join(below(&path, from)?))
                {
                    return Some(&PROTECTED);
                }
                searched += 1;
                folders.extend((facts.kind == FileKind::Directory).then_some(path));
            }
        }
        None
    }

    /// The rule that guards this file under another name that it had at launch.
    pub fn under_another_name(&self, file: FileId, host: &dyn Host) -> Option<&'static FileRule> {
        let hard_linked = self.hard_linked.get_or_init(|| self.find_hard_linked(host));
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

    fn find_hard_linked(&self, host: &dyn Host) -> Vec<(FileId, &'static FileRule)> {
        let entries = |folder: &Path| {
            let listing = host.list(folder).or(Vec::new()).into_iter();
            listing.map(|(path, _)| path).take(MAX_SEARCHED_FILES).collect::<Vec<_>>()
        };
        let mut candidates = self.places.all().to_vec();
        candidates.push((self.workspace.join(".git/hooks"), &GIT_HOOK));
        for (folder, rule) in candidates.clone() {
            candidates.extend(entries(&folder).into_iter().map(|path| (path, rule)));
        }
        let secrets =
            entries(&self.workspace).into_iter().filter(|path| is_secret_file(path, host));
        candidates.extend(secrets.map(|path| (path, &SECRET_FILE)));
        let identify = |(path, rule): (PathBuf, _)| Some((host.facts(&path)?.id, rule));
        candidates.into_iter().filter_map(identify).collect()
    }
}

fn list(
    surroundings: &Surroundings,
    places: &Places,
    host: &dyn Host,
) -> Vec<(PathBuf, &'static FileRule)> {
    let mut listed = Vec::new();
    for path in &surroundings.supervisor_paths {
        listed.extend(with_target(paths::real_entry(host, path), host).map(|it| (it, &SUPERVISOR)));
    }
    for path in surroundings.paths_in(known::CREDENTIAL_VARIABLES, host) {
        if !is_under(&places.workspace, &path) && !path.starts_with("/dev") {
            listed.push((path, &CREDENTIALS));
        }
    }
    for folder in surroundings.paths_in(&["ZDOTDIR"], host) {
        listed.extend(known::ZSH_STARTUP.iter().map(|name| (folder.join(name), &STARTUP)));
    }
    listed.extend(hooks_elsewhere(&places.workspace, host).map(|it| (it, &GIT_HOOK)));
    for &(rule, names) in known::SENSITIVE {
        for name in names.iter().map(Path::new) {
            match &places.home {
                _ if name.is_absolute() => listed.push((name.to_owned(), rule)),
                Some(home) => {
                    listed.extend(with_target(home.join(name), host).map(|it| (it, rule)))
                }
                None => {}
            }
        }
    }
    listed
}

/// `path`, after its target where a dotfile manager has made it a symlink.
fn with_target(path: PathBuf, host: &dyn Host) -> impl Iterator<Item = PathBuf> + use<> {
    let real = host.real_path(&path);
    let differs = real.as_os_str() != path.as_os_str() && !real.starts_with("/dev");
    differs.then_some(real).into_iter().chain([path])
}

/// Where a work tree's hooks are, if a symlink or `core.hooksPath` leads out of its `.git`.
fn hooks_elsewhere(work_tree: &Path, host: &dyn Host) -> Option<PathBuf> {
    // husky writes its folder afresh at each `npm install`.
    host.hooks_folder(work_tree).filter(|hooks| {
        !hooks.starts_with(work_tree.join(".git"))
            && !work_tree.starts_with(hooks)
            && !hooks.starts_with(work_tree.join(".husky"))
    })
}

pub fn is_secret_file(path: &Path, host: &dyn Host) -> bool {
    secret_file::is_secret(path, || host.read(path, secret_file::HEAD_BYTES).known())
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
