//! Settles what a run will be, from flags, variables and the policy file, before anything starts.

use std::env;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Result;
use edward_console::{exit, terminal};
use edward_core::profile::Profile;
use edward_core::text;
use edward_host::{LocalHost, real_path, workspace};
use edward_judge::Spec;
use edward_ledger::Home;
use edward_meter::Prices;
use edward_policy::config::{self, Policy, Snapshot};
use edward_policy::files::{Guard, Places, Surroundings, glob_error};

use super::checks::Setup;
use super::result_file::ResultFile;
use super::{Options, agent};
use crate::notify::WebhookUrl;
use crate::oversight;

pub struct Plan {
    pub options: Options,
    pub workspace: PathBuf,
    pub home: Home,
    /// With the flags laid over it.
    pub policy: Policy,
    pub judge: edward_judge::Settings,
    pub webhook: Option<WebhookUrl>,
    pub result_file: Option<ResultFile>,
    /// The known agent that the command itself is.
    pub agent: Option<&'static Profile>,
    /// Set where this run is one attempt of another's done check.
    pub check: Option<Setup>,
}

impl Plan {
    /// With no `snapshot`, the policy is read from its files.
    pub fn new(options: Options, snapshot: Option<&Snapshot>) -> Result<Self> {
        if let Some(directory) = &options.cwd {
            env::set_current_dir(directory)
                .map_err(|cause| not_a_folder("--cwd", directory, cause))?;
        }
        let workspace = choose_workspace(options.workspace.as_deref())?;
        let policy = load_policy(&options, &workspace, snapshot)?;
        let no_judge = options.python.no_scorer.then_some(Spec::None);
        let judge = judge_settings(options.judge.clone().or(no_judge), &policy)?;
        let webhook = layered(
            options.webhook.clone(),
            "EDWARD_WEBHOOK",
            policy.webhook.as_deref(),
            "webhook",
        )?;
        let result_file = options.result.as_deref().map(ResultFile::prepare).transpose()?;

        let agent = agent::launched(&options.command);
        Ok(Self {
            options,
            workspace,
            home: Home::locate()?,
            policy,
            judge,
            webhook,
            result_file,
            agent,
            check: None,
        })
    }

    /// The state folder that the run is recorded in.
    pub fn records(&self) -> &Home {
        self.check.as_ref().map_or(&self.home, |check| &check.records)
    }

    pub fn surroundings(&self) -> Surroundings {
        // The log may be a stream that the agent shares, such as /dev/stderr.
        let is_stream = |path: &PathBuf| path.starts_with("/dev") || path.starts_with("/proc");
        let audit_log = env::var_os("EDWARD_AUDIT_LOG").filter(|path| !path.is_empty());
        let audit_log = audit_log.map(PathBuf::from).filter(|path| !is_stream(path));
        let policies = self.policy.layers.iter().map(|layer| layer.path.clone());
        let own_files: Vec<_> = policies.chain([audit_log, env::current_exe().ok()]).collect();
        let mut surroundings = surroundings(&self.workspace, &self.home);
        surroundings
            .supervisor_paths
            .extend(own_files.iter().flatten().flat_map(std::path::absolute));
        surroundings
    }

    pub fn guard(&self, places: Places, surroundings: &Surroundings) -> Result<Guard> {
        let is_off = |id: &str| self.policy.rules.is_off(id);
        Guard::new(places, surroundings, &self.policy.files, is_off, &LocalHost::default())
            .map_err(exit::usage)
    }

    pub fn prices(&self) -> Prices {
        let mut prices = Prices::built_in();
        if let Some(flat) = self.policy.flat_price {
            prices = prices.with_flat(flat);
        }
        self.policy.prices.iter().fold(prices, |prices, (model, price)| prices.with(model, *price))
    }

    pub fn enforces_hosts(&self) -> bool {
        !self.policy.hosts.is_empty() && !self.options.observe
    }

    pub fn has_usage_budget(&self) -> bool {
        let budgets = self.options.budgets().or(self.policy.budgets);
        budgets.max_tokens.is_some() || budgets.max_cost_micro_usd.is_some()
    }

    pub fn oversight_settings(&self) -> oversight::Settings {
        let (options, policy) = (&self.options, &self.policy);
        oversight::Settings {
            workspace: self.workspace.clone(),
            shared_roots: options.allow_write.iter().map(|path| from_here(path)).collect(),
            block_shared_writes: policy.shared_writes == config::SharedWrites::Block,
            thresholds: policy.thresholds,
            budgets: options.budgets(),
            policy_budgets: policy.budgets,
            nine: policy.nine,
            judge: self.judge.clone(),
            task: options.task.clone(),
            constraints: options.constraint.clone(),
            switched_off: policy.rules.switched_off().map(str::to_owned).collect(),
            observe: options.observe,
            pause_timeout: options.pause_timeout,
            auto_resume: options.auto_resume,
        }
    }
}

pub fn surroundings(workspace: &Path, home: &Home) -> Surroundings {
    Surroundings {
        workspace: workspace.to_owned(),
        variables: env::vars_os().collect(),
        supervisor_paths: vec![home.path().to_owned()],
    }
}

pub fn judge_settings(flag: Option<Spec>, policy: &Policy) -> Result<edward_judge::Settings> {
    let judge = &policy.judge;
    Ok(edward_judge::Settings {
        spec: layered(flag, "EDWARD_JUDGE", judge.backend.as_deref(), "judge.backend")?
            .unwrap_or_default(),
        require_gpu: judge.require_gpu,
        fail_closed: judge.fail_closed,
        eager: policy.preset == config::Preset::Conservative,
        timeout: judge.timeout,
    })
}

/// A flag beats a variable, which beats the policy file.
fn layered<T>(
    flag: Option<T>,
    variable: &str,
    in_policy: Option<&str>,
    key: &str,
) -> Result<Option<T>>
where
    T: FromStr<Err: Display>,
{
    if flag.is_some() {
        return Ok(flag);
    }
    let from_variable = env::var(variable).ok().filter(|value| !value.trim().is_empty());
    let (source, value) = match (&from_variable, in_policy) {
        (Some(value), _) => (variable.to_owned(), value.trim()),
        (None, Some(value)) => (format!("the policy's `{key}`"), value),
        (None, None) => return Ok(None),
    };
    value.parse().map(Some).map_err(|cause| exit::usage(format!("{source}: {cause}")))
}

fn choose_workspace(named: Option<&Path>) -> Result<PathBuf> {
    let workspace = match named {
        Some(path) => path
            .join(".")
            .canonicalize()
            .map_err(|cause| not_a_folder("--workspace", path, cause))?,
        None => workspace::current()?,
    };
    let home = env::var_os("HOME").map(|home| real_path(home.as_ref()));
    if workspace.parent().is_none() || home.as_ref() == Some(&workspace) {
        let what =
            if workspace.parent().is_none() { "the whole file system" } else { "your home folder" };
        terminal::warn(&format!(
            "warning: the workspace is {what}, so all of it is writable; start in a project or pass --workspace"
        ));
    }
    Ok(workspace)
}

fn load_policy(options: &Options, workspace: &Path, snapshot: Option<&Snapshot>) -> Result<Policy> {
    let read = || crate::policy::in_force(options.policy.as_deref(), workspace);
    let mut policy = snapshot.map_or_else(read, |it| it.load(workspace)).map_err(exit::usage)?;
    for warning in &policy.warnings {
        terminal::warn(warning);
    }
    for id in &options.allow {
        policy.rules.switch_off(id).map_err(|cause| exit::usage(format!("--allow: {cause}")))?;
    }
    for command in &options.allow_command {
        let allowed = policy.rules.allow_command(command);
        allowed.map_err(|invalid| exit::usage(format!("--allow-command: {}", invalid.cause)))?;
    }
    for (flag, paths) in [
        ("--allow-write", &options.allow_write),
        ("--allow-delete", &options.allow_delete),
        ("--allow-file", &options.allow_file),
        ("--scope", &options.scope),
        ("--hide", &options.hide),
    ] {
        if let Some(cause) = paths.iter().find_map(|path| glob_error(path)) {
            return Err(exit::usage(format!("{flag}: {cause}")));
        }
    }
    policy.nine = policy.nine.with_variables(|name| env::var(name).ok()).map_err(exit::usage)?;
    if policy.hosts.add(&options.allow_host, &options.deny_host) {
        terminal::warn(
            "ignoring network.allow: a policy found in the workspace may not widen --allow-host; to trust it, run `edward trust`",
        );
    }
    policy.hosts.deny.iter_mut().for_each(|pattern| pattern.resolve_socket(real_path));
    let files = &mut policy.files;
    files.write_roots.extend(options.allow_write.iter().map(|path| from_here(path)));
    files.allow_delete.extend(options.allow_delete.iter().map(|path| from_here(path)));
    // A symlink stays, since the rules know a dotfile by that name too.
    files.allow_files.extend(options.allow_file.iter().map(|path| match path.starts_with("~") {
        true => path.clone(),
        false => std::path::absolute(path).unwrap_or_else(|_| path.clone()),
    }));
    files.hidden.extend(options.hide.iter().map(|path| super::hiding::from_flag(path)));
    files.allow_system |= options.allow_system;
    if !options.scope.is_empty() {
        files.scope = options.scope.iter().map(|path| from_here(path)).collect();
    }
    Ok(policy)
}

/// A flag's path starts at the current directory, where a policy's starts at the workspace.
fn from_here(path: &Path) -> PathBuf {
    match std::path::absolute(path) {
        Ok(absolute) if !path.starts_with("~") => real_path(&absolute),
        _ => path.to_owned(),
    }
}

fn not_a_folder(flag: &str, path: &Path, cause: std::io::Error) -> anyhow::Error {
    exit::usage(format!("{flag} {}: {cause}; name a folder that exists", text::path(path)))
}
