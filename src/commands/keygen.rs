//! `edward keygen`.

use std::io::Write;
use std::process::ExitCode;

use edward_console::terminal;
use edward_core::text;
use edward_ledger::{Home, SIGNING_KEY_VARIABLE, SigningKey};

#[derive(clap::Args)]
#[command(after_help = "\
The first run makes a key by itself. Old receipts still verify after a rotation.

Examples:
  edward keygen                    make a key, or replace the current one
  edward keygen --print > ci.pem   a key for EDWARD_SIGNING_KEY, with its public half")]
pub struct Args {
    /// Print a new private key and its public half, and store nothing
    #[arg(long)]
    print: bool,
    /// Replace the current key, as is the default
    #[arg(long, conflicts_with = "print")]
    rotate: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = anstream::stdout();
    if args.print {
        let key = SigningKey::generate();
        write!(out, "{}{}", key.to_pem(), key.public().to_pem())?;
        return Ok(ExitCode::SUCCESS);
    }
    let home = Home::locate()?;
    let (new, old) = home.rotate_key()?;
    writeln!(out, "Made key {}.", new.id())?;
    for (half, path) in [("private", home.key_path()), ("public ", home.public_key_path())] {
        writeln!(out, "  {half}  {}", text::printable(&text::path(&path)))?;
    }
    if let Some(old) = old {
        writeln!(out, "Retired key {}. The receipts that it signed still verify.", old.id())?;
    }
    if std::env::var_os(SIGNING_KEY_VARIABLE).is_some_and(|pem| !pem.is_empty()) {
        terminal::warn(&format!("runs use the key in {SIGNING_KEY_VARIABLE} until you unset it"));
    }
    Ok(ExitCode::SUCCESS)
}
