//! What supervision costs, against the same work run bare and under a supervisor that reads nothing.

mod contender;
mod measure;
mod report;
mod server;
mod site;
mod sources;
mod steal;
mod tools;
mod workload;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};

use self::contender::Contender;
use self::measure::Rounds;
use self::report::Row;
use self::site::{Case, Site, User};
use self::steal::Ticks;
use self::tools::Tools;
use self::workload::Workload;
use crate::project;
use crate::suite::is_root;

const LARGE: u32 = 10;

/// Measure the cost of supervision, and print a Markdown table
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo xtask bench --short
  cargo xtask bench --workload clone,unpack --user root --scale 1 --baseline old/edward
  cargo xtask bench --scale 10 --rounds 3
  cargo xtask bench --micro")]
pub struct Args {
    /// Default: all
    #[arg(long, short, value_delimiter = ',')]
    workload: Vec<Workload>,
    /// Default: unread, edward, and sandlock and nono where they are on PATH. Bare always runs
    #[arg(long, short, value_delimiter = ',')]
    contender: Vec<Contender>,
    /// Default: an ordinary user, and root too where root runs this
    #[arg(long, short, value_delimiter = ',')]
    user: Vec<User>,
    /// Multiples of each workload's size. Default: 1, and 10 for the first user's execs, C build,
    /// clone, unpack and uv install
    #[arg(long, value_delimiter = ',', value_parser = value_parser!(u32).range(1..=1000))]
    scale: Vec<u32>,
    /// The time for a row's rounds. It has at least 2 at the plain size, and 1 at a larger one
    #[arg(long, default_value_t = 10)]
    seconds: u32,
    /// Exactly this many rounds instead
    #[arg(long, short, conflicts_with = "seconds", value_parser = value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Only the work that has an aim for its time, at the plain size, as one user, with no peer
    #[arg(long, conflicts_with_all = ["workload", "scale", "contender"])]
    short: bool,
    /// Measure this edward instead of building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Measure another edward beside it
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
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

impl Args {
    fn fill_in_defaults(&mut self) {
        if self.workload.is_empty() {
            self.workload = Workload::value_variants().to_vec();
        }
        if self.user.is_empty() {
            self.user =
                [User::Ordinary].into_iter().chain(is_root().then_some(User::Root)).collect();
        }
        if self.short {
            self.workload.retain(|it| it.aim().is_some() && *it != Workload::Memory);
            self.user.truncate(1);
            (self.scale, self.contender) = (vec![1], vec![Contender::Unread, Contender::Edward]);
        }
    }

    fn cases(&self) -> Vec<Case> {
        let is_wanted = |case: &Case| {
            let is_first_user = case.user == self.user[0];
            match case.scale {
                1 => is_first_user || case.workload != Workload::Memory,
                _ if self.scale.is_empty() => is_first_user && case.workload.may_scale_badly(),
                _ => case.workload.scales(),
            }
        };
        let mut cases = Vec::new();
        for &scale in if self.scale.is_empty() { &[1, LARGE][..] } else { &self.scale } {
            for &workload in &self.workload {
                let of_each_user = self.user.iter().map(|&user| Case { workload, scale, user });
                cases.extend(of_each_user.filter(is_wanted));
            }
        }
        cases
    }

    fn rounds(&self, case: Case) -> Rounds {
        let exactly = if case.workload == Workload::Memory { Some(1) } else { self.rounds };
        match exactly {
            Some(least) => Rounds { least, time: Duration::ZERO },
            None => Rounds {
                least: if case.scale == 1 { 2 } else { 1 },
                time: Duration::from_secs(self.seconds.into()),
            },
        }
    }
}

pub fn execute(mut args: Args) -> Result<()> {
    if let Some(names) = &args.micro {
        let mut cargo = project::cargo();
        cargo.args(["bench", "--locked"]);
        let names = if names.is_empty() { &["*".to_owned()][..] } else { names };
        return project::run(cargo.args(names.iter().flat_map(|name| ["--bench", name])));
    }
    args.fill_in_defaults();
    ensure!(is_root() || !args.user.contains(&User::Root), "only root can measure as root");
    let scratch = args.scratch.clone().unwrap_or_else(std::env::temp_dir);
    let scratch = scratch.canonicalize().with_context(|| format!("no {}", scratch.display()))?;
    let contenders = contender::choose(&args.contender, args.baseline.is_some());
    let tools = Tools::new(&scratch, &args.workload)?;
    contender::install(&contenders, args.binary.as_deref(), args.baseline.as_deref(), &tools)?;

    let mut out = std::io::stdout();
    writeln!(out, "{}\n\n{}", report::machine(), report::heading(&contenders))?;
    let mut rows = Vec::new();
    for case in args.cases() {
        let failed = || format!("cannot measure: {}", case.workload.title(case.scale));
        let site = Site::new(&scratch, &tools, case).with_context(failed)?;
        let start = Ticks::now();
        let results =
            measure::compare(&site, &contenders, args.rounds(case)).with_context(failed)?;
        let row = Row { case, results, stolen: Ticks::now().share_stolen_since(start) };
        writeln!(out, "{row}")?;
        rows.push(row);
    }
    writeln!(out, "\n{}", report::notes(&rows).trim_end())?;
    if let Some(path) = &args.json {
        let json = format!("{:#}\n", report::json(&rows));
        std::fs::write(path, json).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut failures = rows.iter().flat_map(Row::failures);
    ensure!(failures.all(|(contender, _)| contender.is_peer()), "some of the work failed");
    Ok(())
}
