//! `edward init`.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use edward_console::{exit, terminal};
use edward_core::text;
use edward_host::workspace;
use edward_ledger::Home;
use edward_policy::Grant;
use edward_policy::config::{self, FILE_NAMES};

use crate::policy_template::{self, Proposal};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward init
  edward run --observe --name demo -- ./nightly.sh
  edward init --from demo      Add what that run needed
  edward init --from mon tue   The same, for several runs
  edward trust                 Let those allowances count")]
pub struct Args {
    /// Add the allowances that these runs needed to the policy file [default: the latest run]
    #[arg(long, value_name = "RUN", num_args = 0.., action = clap::ArgAction::Append)]
    from: Option<Vec<String>>,
    /// Replace the policy file if there is one
    #[arg(long)]
    force: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let workspace = workspace::current()?;
    let proposal = args.from.as_deref().map(|runs| needs_of(runs, &workspace)).transpose()?;
    let fresh = workspace.join(FILE_NAMES[0]);
    let present = config::find(&workspace).map_err(exit::usage)?;
    let present = present.filter(|path| !args.force || *path != fresh);
    let (path, before) = match (present, &proposal) {
        (None, _) => (fresh, None),
        (Some(path), Some(_)) => {
            let before = read(&path, &workspace)?;
            (path, Some(before))
        }
        (Some(path), None) => {
            let path = text::path(&path);
            return Err(exit::usage(format!(
                "{path} exists already; edit it, or pass --force to replace it"
            )));
        }
    };
    let start = before.clone().unwrap_or_else(|| policy_template::policy(&workspace));
    let wanted = proposal.as_ref().map_or(&[][..], |proposal| &proposal.grants);
    let policy =
        policy_template::allowing(start, &path, wanted, &workspace).map_err(exit::usage)?;
    let name = text::path(&path);
    if before.as_ref() == Some(&policy) {
        terminal::say(&format!("{name} has all that was needed"));
    } else {
        replace(&path, &policy).with_context(|| format!("cannot write {name}"))?;
        terminal::say(&format!("{} {name}", if before.is_some() { "added to" } else { "wrote" }));
    }
    if let Some(proposal) = &proposal {
        std::io::stdout().write_all(policy.as_bytes())?;
        proposal.cautions.iter().for_each(|caution| terminal::say(caution));
    }
    // A list of hosts tightens, so it counts at once.
    let loosens = wanted.iter().flat_map(Grant::parts).any(|it| !matches!(it, Grant::Host(_)));
    let has_ignored_keys =
        || config::load_own(&workspace).is_ok_and(|it| it.settings.iter().any(|key| key.ignored));
    terminal::say(if loosens || (!wanted.is_empty() && has_ignored_keys()) {
        "read each allowance, then run `edward trust`; until then the file may only tighten"
    } else {
        "next: edward run -- YOUR-AGENT"
    });
    Ok(ExitCode::SUCCESS)
}

fn needs_of(names: &[String], workspace: &Path) -> anyhow::Result<Proposal> {
    let home = Home::locate()?;
    let mut wanted: Vec<_> = names.iter().map(|name| Some(name.as_str())).collect();
    wanted.extend(wanted.is_empty().then_some(None));
    let runs = wanted.into_iter().map(|name| home.find_run(name, workspace));
    Ok(policy_template::needs(&runs.collect::<Result<Vec<_>, _>>()?, workspace)?)
}

/// The text of a file that loads, and that can be written back with nothing lost.
fn read(path: &Path, workspace: &Path) -> anyhow::Result<String> {
    let name = text::path(path);
    if path.is_symlink() {
        return Err(exit::usage(format!(
            "{name} is a symlink, which edward does not write through; put a copy in its place"
        )));
    }
    config::load_own(workspace).map_err(exit::usage)?;
    let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let text = text::decode(&bytes);
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(exit::usage(format!("{name} is not all UTF-8; save it as UTF-8")));
    }
    Ok(text.into_owned())
}

/// By a rename, which is whole or not at all, and follows no symlink that came with the checkout.
fn replace(path: &Path, content: &str) -> std::io::Result<()> {
    let builder = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).clone();
    let mut file = builder.tempfile_in(path.parent().unwrap_or(path))?;
    if let Some(old) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(content.as_bytes())?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
