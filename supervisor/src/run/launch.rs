//! What the interceptor is asked to start, and the opening receipt that records it.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use edward_console::{exit, terminal};
use edward_core::{Action, Actor, Decision, StepId, text};
use edward_host::LocalHost;
use edward_interceptor::{FloorChoice, Launch, LaunchError, Protection};
use edward_ledger::SIGNING_KEY_VARIABLE;
use edward_meter::Proxy;
use edward_policy::files::{MissingRoot, Places};
use edward_policy::network::HostPattern;
use serde_json::{Value, json};

use super::agent;
use super::key_hiding::KeyHiding;
use super::plan::Plan;
use crate::notify;

pub fn describe(plan: &Plan, places: &Places, hiding: KeyHiding, proxy: Option<&Proxy>) -> Launch {
    let options = &plan.options;

    let floor = match options.floor {
        _ if options.observe => FloorChoice::Off,
        FloorChoice::Auto if agent::brings_own_sandbox(&options.command) => {
            terminal::warn(
                "the floor is off, because the agent's own sandbox cannot start under Landlock; the rules still apply",
            );
            FloorChoice::Off
        }
        chosen => chosen,
    };
    if floor != FloorChoice::Off {
        make_missing_roots(places);
    }
    Launch {
        argv: options.command.clone(),
        env_set: proxy.map(Proxy::variables).unwrap_or_default(),
        env_remove: secret_variables().map(OsString::from).collect(),
        backend: options.backend,
        floor,
        write_roots: places.write_roots(),
        socket_folders: places.gnupg.iter().cloned().collect(),
        hide: (hiding == KeyHiding::Possible).then(|| plan.home.key_folder()).into_iter().collect(),
        hiding: None,
        observe: options.observe,
        pins_addresses: plan.enforces_hosts(),
    }
}

fn make_missing_roots(places: &Places) {
    for root in places.missing_roots(&LocalHost::default()) {
        let made = match root {
            MissingRoot::File(path) => File::create_new(path).map(drop),
            MissingRoot::Folder(path) => fs::create_dir_all(path),
            MissingRoot::PrivateFolder(path) => {
                DirBuilder::new().recursive(true).mode(0o700).create(path)
            }
        };
        if let Err(error) = made {
            tracing::debug!("cannot make {root:?}: {error}");
        }
    }
}

pub fn secret_variables() -> impl Iterator<Item = &'static str> {
    let others = edward_judge::SECRET_VARIABLES.iter().chain(notify::SECRET_VARIABLES);
    others.copied().chain([SIGNING_KEY_VARIABLE])
}

pub fn opening_decision(plan: &Plan, protection: &Protection, hiding: KeyHiding) -> Decision {
    let (policy, files) = (&plan.policy, &plan.policy.files);
    let paths = |paths: &[std::path::PathBuf]| {
        paths.iter().map(|path| text::path(path).into_owned()).collect::<Value>()
    };
    let hosts = |list: &[HostPattern]| list.iter().map(HostPattern::to_string).collect::<Value>();
    let hides_files = !files.hidden.is_empty() && !plan.options.observe;
    let command = text::shell_join(&plan.options.command);
    let source = policy.source.as_deref().and_then(|path| std::path::absolute(path).ok());
    let mut decision =
        Decision::new(Action::Start, "RUN-START", "the run starts", StepId(0)).by(Actor::User);
    if let Value::Object(state) = json!({
        "command": command,
        "workspace": text::path(&plan.workspace),
        "edward_version": env!("CARGO_PKG_VERSION"),
        "policy": source.as_deref().map_or(policy.preset.name().into(), text::path),
        "policy_hash": policy.hash,
        "rules_off": policy.rules.switched_off().collect::<Vec<_>>(),
        "allow_write": paths(&files.write_roots),
        "allow_delete": paths(&files.allow_delete),
        "allow_files": paths(&files.allow_files),
        "hidden": paths(&files.hidden),
        "allow_commands": plan.options.allow_command,
        "allow_hosts": hosts(&policy.hosts.allow),
        "deny_hosts": hosts(&policy.hosts.deny),
        "policy_layers": policy.layers.iter().map(|layer| {
            json!({ "source": layer.name, "hash": layer.hash, "may_loosen": layer.trust != edward_policy::config::Trust::Found })
        }).collect::<Value>(),
        "done_checks": policy.done_checks.iter().chain(&plan.options.done_check).collect::<Vec<_>>(),
        "allow_system": files.allow_system,
        "scope": paths(&files.scope),
        "observe": plan.options.observe,
        "judge": plan.judge.spec.label(),
        // As text, since a receipt holds no fractions.
        "nine": json!(policy.nine).to_string(),
        "protection": protection,
        "key_hidden": protection.hidden || hiding == KeyHiding::NotOnDisk || hides_files,
        "key_readable_because": hiding.obstacle().filter(|_| !hides_files),
    }) {
        decision.state = state;
    }
    decision
}

/// Inside another run there is no second listener to be had, and the outer run sees every call.
pub fn hand_over(command: &[OsString]) -> anyhow::Error {
    terminal::insist(&LaunchError::Nested.to_string());
    let mut program = Command::new(&command[0]);
    for name in secret_variables() {
        program.env_remove(name);
    }
    let cause = program.args(&command[1..]).exec();
    failure(match cause.kind() {
        std::io::ErrorKind::NotFound => LaunchError::NotFound(command[0].clone()),
        _ => LaunchError::NotExecutable(command[0].clone(), cause),
    })
}

pub fn failure(error: LaunchError) -> anyhow::Error {
    exit::with_code(error.exit_code(), error)
}
