//! What supervision costs, as ratios to the same work run bare.

mod contender;
mod measure;
mod report;
mod steal;
mod workload;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::contender::{Binaries, Contender};
use self::measure::Site;
use self::report::Row;
use self::steal::Ticks;
use self::workload::Workload;
use crate::project;

/// Measure the cost of supervision
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo xtask bench --short
  cargo xtask bench --workload unpack,git --contender notify,no-policy --rounds 9 --scale 1
  cargo xtask bench --micro")]
pub struct Args {
    /// Default: all
    #[arg(long, short, value_delimiter = ',')]
    workload: Vec<Workload>,
    /// Default: all that are installed. Bare always runs
    #[arg(long, short, value_delimiter = ',')]
    contender: Vec<Contender>,
    /// Timed runs of each pair, after one to warm up. A larger scale takes at most 3
    #[arg(long, short, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Multiples of each workload's size
    #[arg(long, value_delimiter = ',', default_value = "1,10", value_parser = clap::value_parser!(u32).range(1..))]
    scale: Vec<u32>,
    /// Three rounds on the notify back end, at the plain size
    #[arg(long, conflicts_with_all = ["rounds", "scale", "contender"])]
    short: bool,
    /// Measure this edward instead of building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Where to work. Default: the temporary folder
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Also write every sample as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Run the benchmarks in benches/ instead, or those named
    #[arg(long, value_name = "NAME", num_args = 0.., value_delimiter = ',')]
    micro: Option<Vec<String>>,
}

pub fn execute(mut args: Args) -> Result<()> {
    if let Some(names) = &args.micro {
        let mut cargo = project::cargo();
        cargo.args(["bench", "--locked"]);
        let names = if names.is_empty() { &["*".to_owned()][..] } else { names };
        return project::run(cargo.args(names.iter().flat_map(|name| ["--bench", name])));
    }
    if args.short {
        (args.rounds, args.scale, args.contender) = (3, vec![1], vec![Contender::Notify]);
    }
    let contenders = contender::choose(&args.contender)?;
    let binaries = Binaries::get(args.binary.as_deref(), &contenders)?;
    let workloads =
        if args.workload.is_empty() { Workload::value_variants() } else { &args.workload };

    let mut out = std::io::stdout();
    writeln!(out, "{}\n\n{}", report::machine(), report::heading(&contenders))?;
    let mut rows = Vec::new();
    for &scale in &args.scale {
        for &workload in workloads.iter().filter(|workload| scale == 1 || workload.scales()) {
            let site = Site::new(args.scratch.as_deref(), workload, scale)?;
            let rounds = workload.rounds(if scale == 1 { args.rounds } else { args.rounds.min(3) });
            let start = Ticks::now();
            let results = site.compare(&contenders, &binaries, rounds)?;
            let row =
                Row { workload, scale, results, stolen: Ticks::now().share_stolen_since(start) };
            writeln!(out, "{row}")?;
            rows.push(row);
        }
    }
    writeln!(out, "\n{}", report::notes(&rows))?;
    if let Some(path) = &args.json {
        let json = format!("{:#}\n", report::json(&rows));
        std::fs::write(path, json).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
