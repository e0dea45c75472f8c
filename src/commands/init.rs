//! `edward init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Context;
use edward_console::{exit, terminal};
use edward_core::text;
use edward_host::workspace;
use edward_ledger::Home;
use edward_policy::config::FILE_NAMES;

use crate::policy_template::{self, Needs};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward init
  edward run --observe --name demo -- ./nightly.sh
  edward init --from demo      Propose what that run needed")]
pub struct Args {
    /// Propose the write roots and allowances that this run needed
    #[arg(long, value_name = "RUN", num_args = 0..=1)]
    from: Option<Option<String>>,
    /// Replace the policy file if there is one
    #[arg(long)]
    force: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let workspace = workspace::current()?;
    let needs = match &args.from {
        Some(wanted) => Needs::of(&Home::locate()?.find_run(wanted.as_deref(), &workspace)?)?,
        None => Needs::default(),
    };
    let policy = policy_template::policy(&workspace, &needs);
    let path = workspace.join(FILE_NAMES[0]);
    let mut present = FILE_NAMES
        .iter()
        .map(|name| workspace.join(name))
        .filter(|path| path.symlink_metadata().is_ok());
    let in_the_way = present.find(|present| !args.force || *present != path);
    if args.from.is_some() {
        std::io::stdout().write_all(policy.as_bytes())?;
    }
    match in_the_way.as_deref().map(text::path) {
        Some(kept) if args.from.is_some() => {
            terminal::say(&format!("{kept} is kept; copy what you want into it"))
        }
        Some(kept) => {
            return Err(exit::usage(format!(
                "{kept} exists already; edit it, or pass --force to replace it"
            )));
        }
        None => {
            replace(&path, &policy)
                .with_context(|| format!("cannot write {}", text::path(&path)))?;
            terminal::say(&format!("wrote {}", text::path(&path)));
        }
    }
    terminal::say(if needs.is_empty() {
        "next: edward run -- YOUR-AGENT"
    } else {
        "read each allowance before you keep it; they count only with --policy edward-rules.yaml"
    });
    Ok(ExitCode::SUCCESS)
}

/// Never writes through a symlink that came with the checkout.
fn replace(path: &std::path::Path, content: &str) -> std::io::Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => File::create_new(path)?.write_all(content.as_bytes()),
    }
}
