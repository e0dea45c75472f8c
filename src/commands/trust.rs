//! `edward trust`.

use std::process::ExitCode;

use edward_console::{exit, terminal};
use edward_core::text;
use edward_host::workspace;
use edward_ledger::Home;
use edward_policy::config::{self, FILE_NAMES, Trust};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward init --from nightly && edward trust
  edward trust --revoke")]
pub struct Args {
    /// Take the trust back, so that the file may only tighten again
    #[arg(long)]
    revoke: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let process = edward_core::Pid(std::process::id() as i32);
    if edward_interceptor::is_nested() || edward_interceptor::is_supervised(process) {
        return Err(exit::usage(
            "a process under edward cannot change what is trusted; a person must, from outside",
        ));
    }
    let (workspace, home) = (workspace::current()?, Home::locate()?);
    if args.revoke {
        terminal::say(match home.revoke_trust(&workspace)? {
            true => "this workspace's policy file may only tighten again",
            false => "this workspace's policy file was not trusted",
        });
        return Ok(ExitCode::SUCCESS);
    }
    // The hash is of the very bytes whose allowances are shown.
    let policy = config::load_own(&workspace).map_err(exit::usage)?;
    let Some(file) = policy.layers.iter().find(|layer| layer.trust == Trust::Found) else {
        let (name, workspace) = (FILE_NAMES[0], text::path(&workspace));
        return Err(exit::usage(format!("{workspace} has no {name}; `edward init` writes one")));
    };
    home.trust(&workspace, &file.hash)?;
    terminal::say(&format!("trusted {}, until its content changes", file.name));
    for setting in policy.settings.iter().filter(|it| it.ignored && it.source == file.name) {
        terminal::say(&format!("now in force: {}: {}", setting.key, setting.value));
    }
    Ok(ExitCode::SUCCESS)
}
