//! The policy as this machine sees it: what is trusted here, and which folders are shared.

use std::env;
use std::path::Path;

use edward_host::real_path;
use edward_ledger::Home;
use edward_policy::Bounds;
use edward_policy::config::{self, Policy, PolicyError};

/// The named policy with the workspace's file over it, which may loosen it if it is trusted.
pub fn in_force(flag: Option<&str>, workspace: &Path) -> Result<Policy, PolicyError> {
    let is_trusted = |hash: &str| Home::locate().is_ok_and(|home| home.trusts(workspace, hash));
    config::load_with(flag, workspace, &is_trusted)
}

/// The folders that no hint names.
pub fn bounds(workspace: &Path) -> Bounds {
    let folder =
        |name| Some(real_path(Path::new(&env::var_os(name)?))).filter(|it| it.is_absolute());
    let temporary: Vec<_> = ["TMPDIR", "RUNNER_TEMP"].into_iter().filter_map(folder).collect();
    Bounds::new(workspace, folder("HOME").as_deref(), &temporary)
}
