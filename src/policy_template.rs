//! The policy file that `edward init` writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use edward_core::net::Role;
use edward_core::observation::Observation;
use edward_core::{Action, secret_file, text};
use edward_ledger::Run;
use edward_ledger::changes::Net;
use edward_policy::config::{self, PolicyError};
use edward_policy::network::allowed_host;
use edward_policy::{Grant, Needs};
use serde_json::Value;

const OPENING: &str = "\
# edward's policy for this project. Every key is optional; `edward rules` lists the rules.
# Found in the workspace, this file can only tighten. Keys that loosen count
# after `edward trust`, for as long as the file stays the same.
version: 1

# conservative intervenes soonest, aggressive latest.
# preset: balanced

# Budgets for the whole process tree.
# token_budget: 5000000
# cost_budget_usd: 10
# time_budget: 2h
";

/// Files that usually deserve protection, suggested where the project has them.
const WORTH_PROTECTING: &[&str] =
    &[".github/workflows", ".gitlab-ci.yml", "CODEOWNERS", "migrations", "LICENSE"];
/// A file that marks a kind of project, and the command that releases it.
const RELEASE_COMMANDS: &[(&str, &str)] = &[
    ("Cargo.toml", "cargo release"),
    ("package.json", "npm version"),
    ("pyproject.toml", "twine upload"),
    ("pom.xml", "mvn deploy"),
    ("Makefile", "make deploy"),
];

/// More paths than this in one folder are proposed as that folder.
const MAX_SIBLINGS: usize = 2;

const MAX_NAMED_PATHS: usize = 3;

pub struct Proposal {
    pub grants: Vec<Grant>,
    /// A sentence for each grant that opens a whole folder, and for a list of hosts.
    pub cautions: Vec<String>,
}

/// What the runs were refused or would have been, and what the next night will be refused.
pub fn needs(runs: &[Run], workspace: &Path) -> edward_ledger::Result<Proposal> {
    let mut needs = Needs::new(edward_supervisor::policy::bounds(workspace));
    for run in runs {
        let mut grants = Vec::new();
        for receipt in run.receipts()? {
            let receipt = receipt?;
            let words = match (receipt.action, receipt.state.get("allow_with")) {
                (Action::Block, Some(Value::String(flags))) => shlex::split(flags),
                (Action::End, Some(words)) => serde_json::from_value(words.clone()).ok(),
                _ => None,
            };
            // The closing receipt has them all, unless the run was lost or is an old one.
            if receipt.action == Action::End
                && words.as_ref().is_some_and(|it: &Vec<String>| !it.is_empty())
            {
                grants.clear();
            }
            grants.extend(Grant::from_arguments(words.unwrap_or_default()));
        }
        // A secret file is free to make, and guarded once it is there.
        let made = run.changed_files()?.into_iter().filter(|file| file.change == Net::Created);
        let secrets = made.map(|file| file.path).filter(|path| secret_file::is_secret_name(path));
        grants.extend(secrets.map(Grant::File));
        grants.extend(hosts_of(run)?);
        for grant in grants {
            let in_workspace =
                grant.path().and_then(|it| it.strip_prefix(&run.info.workspace).ok());
            needs.add(&in_workspace.map_or(grant.clone(), |rest| grant.at(workspace.join(rest))));
        }
    }
    let grants = needs.condensed(MAX_SIBLINGS);
    let mut cautions: Vec<_> =
        grants.iter().filter_map(|grant| caution(grant, &needs, workspace)).collect();
    if grants.iter().any(|grant| matches!(grant, Grant::Host(_))) {
        cautions.push("with network.allow, a run reaches no other host; remove that key to leave the network open".to_owned());
    }
    Ok(Proposal { grants, cautions })
}

/// The hosts that the run reached, since a list that left them out would refuse them.
fn hosts_of(run: &Run) -> edward_ledger::Result<BTreeSet<Grant>> {
    let contacts = run.journal()?.flatten().filter_map(|timed| match timed.observation {
        Observation::Connected(it) if it.role == Role::Host && !it.refused => Some(it),
        _ => None,
    });
    // A name that was masked is no host any more.
    let hosts = contacts.map(|it| it.endpoint()).filter(|it| allowed_host(it).is_ok());
    Ok(hosts.map(Grant::Host).collect())
}

fn caution(grant: &Grant, needs: &Needs, workspace: &Path) -> Option<String> {
    let (folder, inside): (_, Vec<_>) = (grant.path()?, needs.inside(grant).collect());
    let leave = match grant {
        // Even a single refused file is mended by a root around it.
        Grant::Write(_) if folder.is_dir() || !inside.is_empty() => "write to",
        Grant::Delete(_) if !inside.is_empty() => "remove",
        _ if !inside.is_empty() => "change",
        _ => return None,
    };
    let mut caution =
        format!("this lets a run {leave} anything in {}", portable(folder, workspace));
    if !inside.is_empty() {
        let named = inside.iter().take(MAX_NAMED_PATHS).map(|path| portable(path, workspace));
        let more = (inside.len() > MAX_NAMED_PATHS).then(|| "…".to_owned());
        caution += &format!(", in place of {}", named.chain(more).collect::<Vec<_>>().join(", "));
    }
    Some(text::printable(&caution).into_owned())
}

pub fn policy(workspace: &Path) -> String {
    let has = |name: &str| workspace.join(name).exists();
    let paths = WORTH_PROTECTING.iter().copied().filter(|name| has(name));
    let commands =
        RELEASE_COMMANDS.iter().filter(|(marker, _)| has(marker)).map(|(_, command)| *command);
    format!(
        "{OPENING}\n# What the agent may never run or change.\n# deny:\n#   commands: {}\n#   paths: {}\n",
        list(["git push"].into_iter().chain(commands)),
        list(paths.chain(["*.lock"])),
    )
}

/// The text of the policy file at `path`, with each grant under its key.
pub fn allowing(
    mut policy: String,
    path: &Path,
    grants: &[Grant],
    workspace: &Path,
) -> Result<String, PolicyError> {
    let mut lists = BTreeMap::<_, Vec<String>>::new();
    for grant in grants.iter().flat_map(Grant::parts) {
        let (key, entry) = match grant {
            Grant::Rule(id) => (("allow", "rules"), id.clone()),
            Grant::Command(command) => (("allow", "exact_commands"), command.clone()),
            Grant::Host(host) => (("network", "allow"), host.clone()),
            Grant::Write(path) => (("files", "write_roots"), portable(path, workspace)),
            Grant::Delete(path) => (("files", "allow_delete"), portable(path, workspace)),
            Grant::File(path) | Grant::Scope(path) => {
                (("files", "allow_files"), portable(path, workspace))
            }
            Grant::System | Grant::All(_) => continue,
        };
        lists.entry(key).or_default().push(text::printable(&entry).into_owned());
    }
    let system = grants.contains(&Grant::System).then(|| (("files", "allow_system"), true.into()));
    for (key, value) in lists.into_iter().map(|(key, list)| (key, list.into())).chain(system) {
        policy = config::add_to(&policy, path, key, &value)?;
    }
    config::Policy::from_bytes(policy.as_bytes(), path, config::Trust::Named)?;
    Ok(policy)
}

fn list<'a>(items: impl Iterator<Item = &'a str>) -> String {
    let quoted: Vec<_> = items.map(|item| Value::from(item).to_string()).collect();
    format!("[{}]", quoted.join(", "))
}

fn portable(path: &Path, workspace: &Path) -> String {
    let in_home = || Some(Path::new("~").join(path.strip_prefix(std::env::var_os("HOME")?).ok()?));
    let short =
        path.strip_prefix(workspace).ok().map(|rest| Path::new(".").join(rest)).or_else(in_home);
    short.as_deref().unwrap_or(path).to_string_lossy().into_owned()
}
