//! `edward verify`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use edward_console::{exit, terminal};
use edward_core::text;
use edward_host::workspace;
use edward_ledger::receipts::{self, Integrity, Problem, Verification};
use edward_ledger::{Home, PublicKey, Run};
use edward_report::audit;

#[derive(clap::Args)]
#[command(after_help = "\
Exit codes: 0 intact, 1 altered, 3 intact so far but with no closing receipt.

Examples:
  edward verify                                  this workspace's latest run
  edward verify nightly                          the latest run with this name
  edward verify receipts.jsonl --key public.pem  receipts from another machine")]
pub struct Args {
    /// A run's id, a prefix of it or its name; or a file of receipts
    #[arg(value_name = "RUN|FILE")]
    target: Option<PathBuf>,
    /// Trust only this public key; repeat it for several [default: the state folder's keys]
    #[arg(long, value_name = "PUBLIC.pem")]
    key: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let (file, run_folder) = locate(args.target.as_deref())?;
    let verification = receipts::verify(&file, &trusted_keys(&args.key)?, run_folder.as_deref())?;
    let mut out = anstream::stdout();
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&verification)?)?;
    } else {
        let (file, style) = (text::path(&file), audit::style_of(&verification));
        writeln!(out, "{}: {style}{verification}{style:#}", text::printable(&file))?;
        advise(&verification);
    }
    Ok(match verification.verdict {
        Integrity::Intact => 0,
        Integrity::Altered { .. } => 1,
        Integrity::Open { .. } => 3,
    }
    .into())
}

/// The file of receipts, and the run's folder where the file is that run's own.
fn locate(target: Option<&Path>) -> anyhow::Result<(PathBuf, Option<PathBuf>)> {
    let file = match target {
        Some(folder) if folder.join(receipts::FILE).is_file() => folder.join(receipts::FILE),
        Some(file) if file.exists() && !file.is_dir() => file.to_owned(),
        Some(path)
            if path.components().count() > 1 || path.extension() == Some("jsonl".as_ref()) =>
        {
            let path = text::path(path);
            return Err(exit::usage(format!("no receipts are at {path}; name a file or a run")));
        }
        _ => {
            let wanted = target.map(Path::to_string_lossy);
            let home = Home::locate()?;
            if let Some(folder) = wanted.as_deref().and_then(|id| home.folder_of(id)) {
                return Ok((folder.join(receipts::FILE), Some(folder)));
            }
            let run = home.find_run(wanted.as_deref(), &workspace::current()?)?;
            return Ok((run.receipts_path(), Some(run.folder)));
        }
    };
    let folder = std::path::absolute(&file)?.parent().map(Path::to_owned);
    let folder = folder.filter(|folder| file.ends_with(receipts::FILE) && Run::is_in(folder));
    Ok((file, folder))
}

fn trusted_keys(named: &[PathBuf]) -> anyhow::Result<Vec<PublicKey>> {
    if !named.is_empty() {
        return named.iter().map(|path| PublicKey::read(path).map_err(exit::usage)).collect();
    }
    let home = Home::locate()?;
    let keys = home.public_keys();
    if keys.is_empty() {
        let path = text::path(&home.public_key_path()).into_owned();
        return Err(exit::usage(format!(
            "no public key is at {path}; name the signer's with --key"
        )));
    }
    Ok(keys)
}

fn advise(verification: &Verification) {
    match verification.verdict {
        Integrity::Altered { line: 1, problem: Problem::OtherKey } => {
            terminal::say("for receipts from another machine, name its public.pem with --key");
        }
        Integrity::Open { .. } => terminal::say(
            "the run is live, or its supervisor died, or the last lines were dropped; \
             `edward ps --all` shows which runs are live",
        ),
        _ => {}
    }
}
