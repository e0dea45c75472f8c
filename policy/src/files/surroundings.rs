//! What the guard needs to know of a run before it starts.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::host::Host;
use edward_core::{FileKind, profile};

use super::paths;

/// How a path in the home folder starts, and the variable that moves it.
const XDG_BASES: [(&str, &str); 3] = [
    (".config/", "XDG_CONFIG_HOME"),
    (".local/share/", "XDG_DATA_HOME"),
    (".local/state/", "XDG_STATE_HOME"),
];

#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// A real path.
    pub workspace: PathBuf,
    pub variables: HashMap<OsString, OsString>,
    /// edward's own state, program and policy file.
    pub supervisor_paths: Vec<PathBuf>,
}

impl Surroundings {
    /// The real paths that these variables name.
    pub(super) fn paths_in(&self, variables: &[&str], host: &dyn Host) -> Vec<PathBuf> {
        let listed = variables.iter().flat_map(|name| self.list_in(name));
        listed.filter(|path| path.is_absolute()).map(|path| host.real_path(path)).collect()
    }

    pub(super) fn list_in(&self, variable: &str) -> impl Iterator<Item = &Path> {
        let values = self.variables.get(OsStr::new(variable)).into_iter();
        let entries = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b':'));
        entries.map(|entry| Path::new(OsStr::from_bytes(entry)))
    }

    /// The state folders and files of every known agent, since a script may start one later. `~`
    /// stands for the home folder.
    pub(super) fn agent_state(&self, host: &dyn Host) -> Vec<PathBuf> {
        let named = |variable: &&str| {
            let path = Path::new(self.variables.get(OsStr::new(variable))?);
            path.is_absolute().then_some(path)
        };
        let mut state = Vec::new();
        for agent in &profile::ALL {
            for path in agent.state_paths {
                let homes = agent.home_variables.iter().filter_map(named).chain([Path::new("~")]);
                state.extend(homes.map(|home| home.join(path)));
                state.extend(XDG_BASES.iter().find_map(|(start, variable)| {
                    Some(named(variable)?.join(path.strip_prefix(start)?))
                }));
            }
            let is_file = |path: &&Path| paths::is(host, &host.real_path(path), FileKind::File);
            let files = agent.file_variables.iter().filter_map(named).filter(is_file);
            state.extend(
                agent.state_variables.iter().filter_map(named).chain(files).map(Into::into),
            );
        }
        state
    }
}
