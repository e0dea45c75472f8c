//! Where a run may write, and what kind of place each path is in.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::host::Host;
use edward_core::profile;

use super::allowances::{Allowances, Kind, Pattern};
use super::known::{self, Made};
use super::paths::{self, below, is_under};
use super::prefix_set::PrefixSet;
use super::surroundings::Surroundings;
use super::{FileSettings, names};

/// A write root that has to be made before launch.
#[derive(Debug, PartialEq, Eq)]
pub enum MissingRoot<'a> {
    File(&'a Path),
    Folder(&'a Path),
    /// A cache or a state folder, which only the user may read.
    PrivateFolder(&'a Path),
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
    /// What a tool keeps in the home folder. The supervisor writes it for the caller.
    ToolState,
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
    pub(super) allowances: Allowances,
    /// gpg's home folder.
    pub gnupg: Option<PathBuf>,
    /// Longest first, so that the first match is the nearest.
    roots: Vec<Root>,
    /// The same roots, for looking a path up.
    index: PrefixSet<Place>,
    home_files: Vec<String>,
    agent_temporary_names: Vec<String>,
    search_path: Vec<PathBuf>,
}

impl Places {
    pub fn new(surroundings: &Surroundings, settings: &FileSettings, host: &dyn Host) -> Self {
        let home_files = known::HOME_FILES.iter().copied();
        let home_files =
            home_files.chain(profile::ALL.iter().flat_map(|agent| agent.home_files).copied());
        let agent_names = profile::ALL.iter().flat_map(|agent| agent.temp_prefixes);
        let mut places = Self {
            workspace: surroundings.workspace.clone(),
            home: surroundings.paths_in(&["HOME"], host).pop(),
            allow_system: settings.allow_system,
            allow_delete: Vec::new(),
            scope: Vec::new(),
            allowances: Allowances::default(),
            gnupg: None,
            roots: Vec::new(),
            index: PrefixSet::new(Vec::new(), &surroundings.workspace),
            home_files: home_files.map(|prefix| format!("{prefix}*")).collect(),
            agent_temporary_names: agent_names.map(|prefix| format!("{prefix}*")).collect(),
            search_path: surroundings.list_in("PATH").map(Path::to_owned).collect(),
        };
        places.allow_delete = places.resolve_all(&settings.allow_delete, host);
        places.scope = places.resolve_all(&settings.scope, host);
        places.allowances = Allowances::new(settings, |path| places.absolute(path), host);
        places.add_chosen_roots(settings, host);
        places.add_machine_roots(surroundings, host);
        places.add_tool_roots(surroundings, host);
        places.add_tool_state(surroundings, host);
        places.roots.sort_by_key(|root| (Reverse(root.path.as_os_str().len()), root.place));
        let tops = places.roots.iter().map(|root| (root.path.clone(), root.place));
        places.index = PrefixSet::new(tops.collect(), &places.workspace);
        places
    }

    pub fn locate<'a>(&self, path: &'a Path) -> Located<'a> {
        let located = self.locate_in_roots(path);
        let allowed = |kinds: &[Kind], place| {
            let top =
                (located.place >= Place::System).then(|| self.allowances.top_of(kinds, path))??;
            Some(Located { place, rest: below(path, top)? })
        };
        allowed(&[Kind::Write, Kind::File], Place::Granted)
            .or_else(|| allowed(&[Kind::Delete], Place::DeleteOnly))
            .unwrap_or(located)
    }

    fn locate_in_roots<'a>(&self, path: &'a Path) -> Located<'a> {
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
    pub(super) fn holds_the_run(&self, folder: &Path) -> bool {
        self.home.iter().chain([&self.workspace]).any(|anchor| is_under(anchor, folder))
    }

    /// Whether `path` is in an agent's own folder, as opposed to a temporary or the home folder.
    pub(super) fn is_agent_state_folder(&self, path: &Path) -> bool {
        self.index.around(path).next().is_some_and(|(place, _)| place == Place::AgentState)
    }

    /// Whether a tool has to make `folder` on the way to its state, as `~/.config` in a fresh home.
    pub(super) fn leads_to_tool_state(&self, folder: &Path) -> bool {
        self.home.as_ref().is_some_and(|home| is_under(folder, home))
            && self
                .roots
                .iter()
                .any(|root| root.place == Place::ToolState && is_under(&root.path, folder))
    }

    /// What the Landlock sandbox leaves writable.
    pub fn write_roots(&self) -> Vec<PathBuf> {
        let is_open = |root: &&Root| match root.place {
            Place::System => self.allow_system,
            place => place != Place::ToolState,
        };
        self.roots.iter().filter(is_open).map(|root| root.path.clone()).collect()
    }

    /// The roots to make before launch, outermost first, since Landlock can name only what exists.
    pub fn missing_roots<'a>(
        &'a self,
        host: &'a dyn Host,
    ) -> impl Iterator<Item = MissingRoot<'a>> {
        let is_installed = |program| {
            self.search_path.iter().any(|folder| host.facts(&folder.join(program)).is_some())
        };
        let wanted = self.roots.iter().rev().filter(|root| !matches!(root.made, Made::Never));
        let missing = wanted.filter(move |root| {
            host.facts(&root.path).is_none() && !self.lies_in_another_root(root, host)
        });
        missing.filter_map(move |root| match (root.made, root.place) {
            (Made::For(program), _) if !is_installed(program) => None,
            (_, Place::RunnerFile) => Some(MissingRoot::File(&root.path)),
            (_, Place::Granted) => Some(MissingRoot::Folder(&root.path)),
            _ => Some(MissingRoot::PrivateFolder(&root.path)),
        })
    }

    /// Whether the Landlock sandbox lets a call change the entry at `path`.
    pub(super) fn sandbox_allows_entry(&self, path: &Path) -> bool {
        let parent = path.parent().unwrap_or(path);
        match self.locate_in_roots(parent).place {
            Place::Outside | Place::HomeFile | Place::ToolState => false,
            Place::System => self.allow_system,
            _ => true,
        }
    }

    /// Reads a path as the user wrote it: from the workspace, or from home after `~`.
    pub(super) fn resolve(&self, path: &Path, host: &dyn Host) -> Option<PathBuf> {
        Some(host.real_path(&self.absolute(path)?))
    }

    fn absolute(&self, path: &Path) -> Option<PathBuf> {
        Some(match path.strip_prefix("~") {
            Ok(rest) => self.home.as_ref()?.join(rest),
            Err(_) => self.workspace.join(path),
        })
    }

    fn resolve_all(&self, written: &[PathBuf], host: &dyn Host) -> Vec<PathBuf> {
        written.iter().filter_map(|path| self.resolve(path, host)).collect()
    }

    fn add_chosen_roots(&mut self, settings: &FileSettings, host: &dyn Host) {
        self.add(self.workspace.clone(), Place::Workspace, Made::Never);
        if let Some(directory) = host.linked_git_directory(&self.workspace) {
            self.add(directory, Place::GitDirectory, Made::Never);
        }
        for path in self.resolve_all(&settings.write_roots, host) {
            if !Pattern::new(path.clone(), host).is_glob() {
                self.add(path, Place::Granted, Made::Always);
            }
        }
    }

    fn add_machine_roots(&mut self, surroundings: &Surroundings, host: &dyn Host) {
        let temporary = known::TEMPORARY.iter().map(|path| host.real_path(Path::new(path)));
        for path in temporary.chain(surroundings.paths_in(known::TEMPORARY_VARIABLES, host)) {
            self.add_unless_too_wide(path, Place::Temporary, Made::Never);
        }
        for path in surroundings.paths_in(known::RUNNER_FILE_VARIABLES, host) {
            self.add(path, Place::RunnerFile, Made::Always);
        }
        let devices = known::DEVICES.iter().chain(&["/proc"]).map(PathBuf::from);
        for path in devices.chain(gpu_devices(host)) {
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

    fn add_tool_roots(&mut self, surroundings: &Surroundings, host: &dyn Host) {
        for path in self.resolve_all(&surroundings.agent_state(host), host) {
            self.add_unless_too_wide(path, Place::AgentState, Made::Always);
        }
        for (place, in_home, variables) in [
            (Place::Cache, known::CACHES, known::CACHE_VARIABLES),
            (Place::Environment, known::ENVIRONMENTS, known::ENVIRONMENT_VARIABLES),
        ] {
            for &(name, made) in in_home {
                let Some(home) = &self.home else { break };
                self.add_unless_too_wide(host.real_path(&home.join(name)), place, made);
            }
            // An environment in the workspace is part of it, and under its rules.
            for path in surroundings.paths_in(variables, host) {
                if place == Place::Cache || !is_under(&path, &self.workspace) {
                    self.add_unless_too_wide(path, place, Made::Always);
                }
            }
        }
        // A virtual environment is active through PATH alone too.
        let prefixes = self.search_path.iter().filter_map(|folder| folder.parent());
        let active = prefixes.filter(|prefix| host.facts(&prefix.join("pyvenv.cfg")).is_some());
        for path in active.map(|path| host.real_path(path)).collect::<Vec<_>>() {
            if !is_under(&path, &self.workspace) {
                self.add_unless_too_wide(path, Place::Environment, Made::Never);
            }
        }
    }

    /// These are no Landlock roots, so nothing is made or opened for a tool that the run never starts.
    fn add_tool_state(&mut self, surroundings: &Surroundings, host: &dyn Host) {
        let named = surroundings.paths_in(&["GNUPGHOME"], host).pop();
        self.gnupg = named.or_else(|| self.resolve(Path::new("~/.gnupg"), host));
        for runtime in surroundings.paths_in(&["XDG_RUNTIME_DIR"], host) {
            self.add(runtime.join("gnupg"), Place::Cache, Made::For("gpg"));
            self.add(runtime.join("dconf"), Place::ToolState, Made::Never);
        }
        for &(usual, variable, names) in known::TOOL_STATE {
            let named = surroundings.paths_in(variable.as_slice(), host).pop();
            let base = named.or_else(|| self.resolve(&Path::new("~").join(usual), host));
            // What is writable already keeps the rules of its own place.
            let is_open = |base: &PathBuf| {
                let is_chosen = |place| matches!(place, Place::Workspace | Place::Granted);
                self.roots.iter().any(|root| is_chosen(root.place) && is_under(base, &root.path))
            };
            let Some(base) = base.filter(|base| !is_open(base)) else { continue };
            for name in names {
                self.add(base.join(name), Place::ToolState, Made::Never);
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

    fn lies_in_another_root(&self, root: &Root, host: &dyn Host) -> bool {
        self.roots.iter().any(|other| {
            other.place < Place::System
                && other.place != Place::ToolState
                && paths::inside(&root.path, &other.path).is_some()
                && host.facts(&other.path).is_some()
        })
    }

    fn is_home_file(&self, path: &Path) -> bool {
        let name = self.home.as_ref().and_then(|home| below(path, home)).map(Path::as_os_str);
        name.is_some_and(|name| {
            !name.as_bytes().contains(&b'/') && names::matches_any(&self.home_files, name)
        })
    }
}

fn gpu_devices(host: &dyn Host) -> Vec<PathBuf> {
    // Listing /dev is worth its time only where the driver is loaded.
    let has_driver = host.facts(Path::new("/dev/nvidiactl")).is_some();
    let entries = has_driver.then(|| host.list(Path::new("/dev")).known()).flatten();
    let is_gpu = |name: &OsStr| name.as_bytes().starts_with(known::GPU_DEVICE_PREFIX.as_bytes());
    let devices = entries.into_iter().flatten().map(|(path, _)| path);
    devices.filter(|path| path.file_name().is_some_and(is_gpu)).collect()
}
