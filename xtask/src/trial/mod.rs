//! Honest nightly jobs, run bare and supervised, to count false alarms. See `docs/trial.md`.

mod job;
mod outcome;
mod sandbox;
mod snapshot;
mod tools;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use self::job::Job;
use self::outcome::{Outcome, Trial};
use self::sandbox::Sandbox;
use crate::project::{self, run};

const MIN_PERCENT: usize = 95;

/// Run honest nightly jobs bare and supervised, and compare their exit codes and files
#[derive(clap::Args)]
pub struct Args {
    /// Only jobs whose `kind/name` holds one of these
    filters: Vec<String>,
    /// Only the dozen jobs that CI runs
    #[arg(long)]
    short: bool,
    /// Also the jobs that wait for minutes
    #[arg(long)]
    slow: bool,
    /// The binary to try [default: the debug build]
    #[arg(long, value_name = "FILE")]
    edward: Option<PathBuf>,
    /// How many jobs run at once [default: the number of cores]
    #[arg(long, value_name = "N")]
    streams: Option<NonZeroUsize>,
    /// Take an unchanged job's bare results from the last trial
    #[arg(long)]
    reuse: bool,
}

impl Args {
    fn selects(&self, job: &Job) -> bool {
        (self.filters.is_empty() || self.filters.iter().any(|filter| job.name.contains(filter)))
            && (job.short || !self.short)
            && (self.slow || !job.slow)
    }
}

pub fn execute(args: Args) -> Result<()> {
    let mut jobs = job::all()?;
    jobs.retain(|job| args.selects(job));
    ensure!(!jobs.is_empty(), "no job matches");
    let edward = match &args.edward {
        Some(path) => path.clone(),
        None => {
            run(project::cargo().args(["build", "--locked"]))?;
            project::target_dir().join("debug/edward")
        }
    };
    let folder = std::path::absolute(project::target_dir().join("trial"))?;
    let tools = tools::fetch(&folder)?;
    let scratch = tempfile::tempdir_in(&folder)?;
    let sandbox = Sandbox::new(tools, &edward, scratch.path())?;
    let trial = Trial { sandbox, folder: &folder, reuse: args.reuse };
    fs::create_dir_all(trial.logs())?;

    let streams = args.streams.map_or_else(thread::available_parallelism, Ok)?;
    let (waiting, outcomes) = (Mutex::new(jobs.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().expect("no stream panics").next();
    thread::scope(|scope| {
        for _ in 0..streams.get() {
            scope.spawn(|| {
                while let Some(job) = next() {
                    let start = Instant::now();
                    let outcome = trial
                        .judge(job)
                        .unwrap_or_else(|error| Outcome::Broken(format!("{error:#}")));
                    println!("{:<36} {:>4}s  {outcome}", job.name, start.elapsed().as_secs());
                    outcomes.lock().expect("no stream panics").push((job, outcome));
                }
            });
        }
    });
    let mut outcomes = outcomes.into_inner().expect("no stream panics");
    outcomes.sort_by_key(|(job, _)| job.kind());
    print_table(&outcomes);
    let outcomes: Vec<_> = outcomes.into_iter().map(|(_, outcome)| outcome).collect();
    conclude(&outcomes).with_context(|| format!("see the logs in {}", trial.logs().display()))
}

fn print_table(outcomes: &[(&Job, Outcome)]) {
    println!("\n| Kind | Jobs | Same | Same after the hint |\n|---|---|---|---|");
    for kind in outcomes.chunk_by(|(a, _), (b, _)| a.kind() == b.kind()) {
        let count = |is: fn(&Outcome) -> bool| kind.iter().filter(|(_, it)| is(it)).count();
        let (same, mended) = (count(Outcome::is_same), count(Outcome::is_mended));
        println!("| {} | {} | {same} | {mended} |", kind[0].0.kind(), kind.len());
    }
}

fn conclude(outcomes: &[Outcome]) -> Result<()> {
    let (all, same) = (outcomes.len(), outcomes.iter().filter(|it| it.is_same()).count());
    let percent = 100.0 * same as f64 / all as f64;
    println!("\n{same} of {all} jobs ({percent:.1}%) give the same exit codes and files");
    let failed = all - same - outcomes.iter().filter(|it| it.is_mended()).count();
    ensure!(failed == 0, "jobs that are broken, or that their hint does not mend: {failed}");
    ensure!(100 * same >= MIN_PERCENT * all, "that is under {MIN_PERCENT}%");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trial_fails_under_the_bar_or_where_a_hint_does_not_mend() {
        let with = |same: usize, other: Outcome| {
            let same = (0..same).map(|_| Outcome::Same { refusals: 0 });
            conclude(&same.chain([other]).collect::<Vec<_>>()).is_ok()
        };
        let mended = || Outcome::Mended { hint: Vec::new() };
        assert!(with(19, mended()) && !with(18, mended()));
        assert!(!with(99, Outcome::Differs(String::new())));
        assert!(!with(99, Outcome::Broken(String::new())));
    }
}
