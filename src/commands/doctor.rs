//! `edward doctor`.

use std::io::Write;
use std::process::ExitCode;

use edward_console::exit;
use edward_console::terminal::{BAD, CAUTION, GOOD};
use edward_core::{mask, text};
use edward_judge::Spec;
use serde_json::json;

use crate::doctor::{self, Check, Status};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward doctor
  edward doctor --json | jq '.checks[] | select(.status != \"ok\")'

Exits 0 whenever a run is possible, 2 for a bad policy file, and 125 otherwise.")]
pub struct Args {
    /// The policy file or preset to check, as for `run`
    #[arg(long, value_name = "FILE|PRESET")]
    policy: Option<String>,
    /// The judge to check, as for `run`
    #[arg(long, value_name = "JUDGE")]
    judge: Option<Spec>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let features = edward_interceptor::probe();
    let checks = doctor::examine(&features, args.policy.as_deref(), args.judge);
    let failed = checks.iter().find(|check| check.status == Status::Failed);
    let mut out = anstream::stdout().lock();
    if args.json {
        let mut report = json!({"can_run": failed.is_none(), "checks": checks, "kernel": features});
        mask::value(&mut report);
        writeln!(out, "{report:#}")?;
    } else {
        let version = env!("CARGO_PKG_VERSION");
        writeln!(
            out,
            "edward {version} on Linux {}, {}\n",
            features.kernel, features.architecture
        )?;
        checks.iter().try_for_each(|check| print(&mut out, check))?;
        let gaps = checks.iter().filter(|check| check.status == Status::Gap).count();
        match (failed, gaps) {
            (Some(_), _) => writeln!(out, "\nNo run is possible until what failed is mended.")?,
            (None, 0) => writeln!(out, "\nReady.")?,
            (None, gaps) => writeln!(out, "\nReady, with {}.", text::count(gaps, "gap"))?,
        }
    }
    Ok(match failed.map(|check| check.id) {
        None => ExitCode::SUCCESS,
        Some("policy" | "judge") => exit::USAGE.into(),
        Some(_) => exit::FAILED.into(),
    })
}

fn print(out: &mut impl Write, check: &Check) -> std::io::Result<()> {
    let shown = |words: &str| text::printable(&mask::secrets(words)).into_owned();
    let (style, word) = match check.status {
        Status::Ok => (GOOD, "ok"),
        Status::Gap => (CAUTION, "gap"),
        Status::Failed => (BAD, "FAILED"),
    };
    writeln!(out, "{style}{word:<7}{style:#}{:<18}{}", check.id, shown(&check.detail))?;
    check.mend.iter().try_for_each(|mend| writeln!(out, "{:<25}mend: {}", "", shown(mend)))
}
