//! Where a run may write, and what kind of place each path is in.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::known::{self, Made};
use super::paths::{self, below, is_under};
use super::tops::Tops;
use super::{FileSettings, git, names};

/// What the guard needs to know of a run before it starts.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// A real path.
    pub workspace: PathBuf,
    pub variables: HashMap<OsString, OsString>,
    /// edward's own state, program and policy file.
    pub supervisor_paths: Vec<PathBuf>,
    /// Known agents' state folders and files; `~` stands for the home folder.
    pub agent_state: Vec<PathBuf>,
    /// Prefixes of the names that known agents save directly in the home folder.
    pub agent_home_files: Vec<String>,
    /// Prefixes of the names that known agents use in a temporary folder.
    pub agent_temporary_names: Vec<String>,
}

impl Surroundings {
    /// The real paths that these variables name.
    pub(super) fn paths_in(&self, variables: &[&str]) -> Vec<PathBuf> {
        let values = variables.iter().filter_map(|name| self.variables.get(OsStr::new(name)));
        let listed = values.flat_map(env::split_paths).filter(|path| path.is_absolute());
        listed.map(|path| paths::real(&path)).collect()
    }

    fn search_path(&self) -> Vec<PathBuf> {
        let value = self.variables.get(OsStr::new("PATH"));
        value.map(|value| env::split_paths(value).collect()).unwrap_or_default()
    }
}

/// Where two kinds name one folder, the earlier wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Workspace,
    /// The git directory of a linked work tree or a submodule.
    GitDirectory,
    /// Named by `--allow-write`.
    Granted,
    Temporary,
    AgentState,
    Cache,
    Environment,
    RunnerFile,
    Device,
    /// A file directly in the home folder that the supervisor writes for the caller.
    HomeFile,
    System,
    /// Named by `--allow-delete`, and writable for nothing else.
    DeleteOnly,
    Outside,
}

#[derive(Clone, Copy, Debug)]
pub struct Located<'a> {
    pub place: Place,
    /// The part of the path below its root.
    pub rest: &'a Path,
}

#[derive(Debug)]
struct Root {
    path: PathBuf,
    place: Place,
    made: Made,
}

#[derive(Debug)]
pub struct Places {
    pub workspace: PathBuf,
    pub home: Option<PathBuf>,
    pub(super) allow_system: bool,
    pub(super) allow_delete: Vec<PathBuf>,
    pub(super) scope: Vec<PathBuf>,
    /// Longest first, so that the first match is the nearest.
    roots: Vec<Root>,
    /// The same roots, for looking a path up.
    index: Tops<Place>,
    home_files: Vec<String>,
    agent_temporary_names: Vec<String>,
    search_path: Vec<PathBuf>,
}

impl Places {
    pub fn new(surroundings: &Surroundings, settings: &FileSettings) -> Self {
        let home_files = known::HOME_FILES.iter().copied();
        let home_files = home_files.chain(surroundings.agent_home_files.iter().map(String::as_str));
        let agent_names = surroundings.agent_temporary_names.iter();
        let mut places = Self {
            workspace: surroundings.workspace.clone(),
            home: surroundings.paths_in(&["HOME"]).pop(),
            allow_system: settings.allow_system,
            allow_delete: Vec::new(),
            scope: Vec::new(),
            roots: Vec::new(),
            index: Tops::new(Vec::new(), &surroundings.workspace),
            home_files: home_files.map(|prefix| format!("{prefix}*")).collect(),
            agent_temporary_names: agent_names.map(|prefix| format!("{prefix}*")).collect(),
            search_path: surroundings.search_path(),
        };
        places.allow_delete = places.resolve_all(&settings.allow_delete);
        places.scope = places.resolve_all(&settings.scope);
        places.add_chosen_roots(settings);
        places.add_machine_roots(surroundings);
        places.add_tool_roots(surroundings);
        places.roots.sort_by_key(|root| (Reverse(root.path.as_os_str().len()), root.place));
        let tops = places.roots.iter().map(|root| (root.path.clone(), root.place));
        places.index = Tops::new(tops.collect(), &places.workspace);
        places
    }

    pub fn locate<'a>(&self, path: &'a Path) -> Located<'a> {
        let (place, rest) = self.index.around(path).next().unwrap_or((Place::Outside, path));
        let is_writable = place < Place::System;
        if place != Place::Workspace && self.is_home_file(path) {
            return Located {
                place: if is_writable { Place::AgentState } else { Place::HomeFile },
                rest,
            };
        }
        let first =
            (place == Place::Temporary).then(|| paths::descend(path, rest).next()).flatten();
        let first_name =
            first.filter(|(_, folder)| !self.holds_the_run(folder)).map(|(name, _)| name);
        let place = match first_name {
            Some(name) if names::matches_any(known::TOOL_TEMPORARY_NAMES, name) => Place::Cache,
            Some(name) if names::matches_any(&self.agent_temporary_names, name) => {
                Place::AgentState
            }
            _ => place,
        };
        Located { place, rest }
    }

    /// A folder around the workspace or the home is no cache, whatever it is called.
    fn holds_the_run(&self, folder: &Path) -> bool {
        self.anchors().any(|anchor| is_under(anchor, folder))
    }

    pub(super) fn anchors(&self) -> impl Iterator<Item = &PathBuf> {
        self.home.iter().chain([&self.workspace])
    }

    /// What the floor leaves writable.
    pub fn write_roots(&self) -> Vec<PathBuf> {
        let is_open = |root: &&Root| root.place != Place::System || self.allow_system;
        self.roots.iter().filter(is_open).map(|root| root.path.clone()).collect()
    }

    /// Makes the roots that are missing, since the floor can name only what exists.
    pub fn make_missing_roots(&self) {
        for root in self.roots.iter().rev().filter(|root| !matches!(root.made, Made::Never)) {
            if root.path.exists() || self.lies_in_another_root(root) {
                continue;
            }
            let made = match (root.made, root.place) {
                (Made::For(program), _) if !self.is_installed(program) => continue,
                (_, Place::RunnerFile) => fs::File::create_new(&root.path).map(drop),
                (_, Place::Granted) => fs::create_dir_all(&root.path),
                _ => fs::DirBuilder::new().recursive(true).mode(0o700).create(&root.path),
            };
            if let Err(error) = made {
                tracing::debug!("cannot make {}: {error}", root.path.display());
            }
        }
    }

    /// Whether the floor itself lets a call change the entry at `path`.
    pub(super) fn floor_allows_entry(&self, path: &Path) -> bool {
        let parent = path.parent().unwrap_or(path);
        match self.locate(parent).place {
            Place::Outside | Place::HomeFile => false,
            Place::System => self.allow_system,
            _ => true,
        }
    }

    /// Reads a path as the user wrote it: from the workspace, or from home after `~`.
    pub(super) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        Some(match path.strip_prefix("~") {
            Ok(rest) => paths::real(&self.home.as_ref()?.join(rest)),
            Err(_) => paths::real(&self.workspace.join(path)),
        })
    }

    fn resolve_all(&self, written: &[PathBuf]) -> Vec<PathBuf> {
        written.iter().filter_map(|path| self.resolve(path)).collect()
    }

    fn add_chosen_roots(&mut self, settings: &FileSettings) {
        self.add(self.workspace.clone(), Place::Workspace, Made::Never);
        for directory in git::outside_directories(&self.workspace) {
            self.add(directory, Place::GitDirectory, Made::Never);
        }
        for path in self.resolve_all(&settings.write_roots) {
            self.add(path, Place::Granted, Made::Always);
        }
    }

    fn add_machine_roots(&mut self, surroundings: &Surroundings) {
        let temporary = known::TEMPORARY.iter().map(|path| paths::real(Path::new(path)));
        for path in temporary.chain(surroundings.paths_in(known::TEMPORARY_VARIABLES)) {
            self.add_unless_too_wide(path, Place::Temporary, Made::Never);
        }
        for path in surroundings.paths_in(known::RUNNER_FILE_VARIABLES) {
            self.add(path, Place::RunnerFile, Made::Always);
        }
        let devices = known::DEVICES.iter().chain(&["/proc"]).map(PathBuf::from);
        for path in devices.chain(gpu_devices()) {
            self.add(path, Place::Device, Made::Never);
        }
        let system_caches = if self.allow_system { known::SYSTEM_CACHES } else { &[] };
        for path in system_caches {
            self.add_unless_too_wide(path.into(), Place::Cache, Made::Never);
        }
        // What the user has opened up stays so, whatever lies inside it.
        let system = known::SYSTEM.iter().map(|path| (PathBuf::from(path), Place::System));
        let deletable = self.allow_delete.clone().into_iter().map(|path| (path, Place::DeleteOnly));
        for (path, place) in system.chain(deletable) {
            let is_open = |root: &Root| root.place < Place::System && is_under(&path, &root.path);
            if !self.roots.iter().any(is_open) {
                self.add(path, place, Made::Never);
            }
        }
    }

    fn add_tool_roots(&mut self, surroundings: &Surroundings) {
        for path in self.resolve_all(&surroundings.agent_state) {
            self.add_unless_too_wide(path, Place::AgentState, Made::Always);
        }
        for (place, in_home, variables) in [
            (Place::Cache, known::CACHES, known::CACHE_VARIABLES),
            (Place::Environment, known::ENVIRONMENTS, known::ENVIRONMENT_VARIABLES),
        ] {
            for &(name, made) in in_home {
                let Some(home) = &self.home else { break };
                self.add_unless_too_wide(paths::real(&home.join(name)), place, made);
            }
            // An environment in the workspace is part of it, and under its rules.
            for path in surroundings.paths_in(variables) {
                if place == Place::Cache || !is_under(&path, &self.workspace) {
                    self.add_unless_too_wide(path, place, Made::Always);
                }
            }
        }
        // A virtual environment is active through PATH alone too.
        let prefixes = self.search_path.iter().filter_map(|folder| folder.parent());
        let active = prefixes.filter(|prefix| prefix.join("pyvenv.cfg").exists());
        for path in active.map(paths::real).collect::<Vec<_>>() {
            if !is_under(&path, &self.workspace) {
                self.add_unless_too_wide(path, Place::Environment, Made::Never);
            }
        }
    }

    /// A stray variable, such as `XDG_CACHE_HOME=$HOME`, must not open up the home or the system.
    fn add_unless_too_wide(&mut self, path: PathBuf, place: Place, made: Made) {
        let holds_home = self.home.as_ref().is_some_and(|home| is_under(home, &path));
        let is_system =
            ["/", "/usr", "/usr/local"].iter().any(|system| path.as_os_str() == *system);
        if is_system || (holds_home && place != Place::Temporary) {
            return;
        }
        let is_no_cache = place == Place::Cache && self.holds_the_run(&path);
        self.add(path, if is_no_cache { Place::Environment } else { place }, made);
    }

    fn add(&mut self, path: PathBuf, place: Place, made: Made) {
        self.roots.push(Root { path, place, made });
    }

    fn lies_in_another_root(&self, root: &Root) -> bool {
        self.roots.iter().any(|other| {
            other.place < Place::System
                && paths::inside(&root.path, &other.path).is_some()
                && other.path.exists()
        })
    }

    fn is_installed(&self, program: &str) -> bool {
        self.search_path.iter().any(|folder| folder.join(program).exists())
    }

    fn is_home_file(&self, path: &Path) -> bool {
        let name = self.home.as_ref().and_then(|home| below(path, home)).map(Path::as_os_str);
        name.is_some_and(|name| {
            !name.as_bytes().contains(&b'/') && names::matches_any(&self.home_files, name)
        })
    }
}

fn gpu_devices() -> Vec<PathBuf> {
    // Listing /dev is worth its time only where the driver is loaded.
    let control = Path::new("/dev/nvidiactl");
    let entries = control.exists().then(|| fs::read_dir("/dev").ok()).flatten();
    (entries.into_iter().flatten().flatten())
        .filter(|entry| {
            entry.file_name().as_bytes().starts_with(known::GPU_DEVICE_PREFIX.as_bytes())
        })
        .map(|entry| entry.path())
        .collect()
}
