//! Timing contenders in turn.

use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use super::contender::Contender;
use super::site::Site;
use super::workload::Figure;

/// Each run of edward leaves a record, and more rounds than this tell nothing new.
const MOST_ROUNDS: u32 = 50;

/// One figure a round, in milliseconds or megabytes; or why there are none.
pub type Samples = Result<Vec<f64>, String>;

/// At least `least` rounds, and more while they fit in `time`.
#[derive(Clone, Copy)]
pub struct Rounds {
    pub least: u32,
    pub time: Duration,
}

impl Rounds {
    fn go_on(self, done: u32, spent: Duration) -> bool {
        done < self.least || (done < MOST_ROUNDS && spent + spent / done <= self.time)
    }
}

/// The order turns from round to round, so that drift falls on all alike.
pub fn compare(
    site: &Site,
    contenders: &[Contender],
    rounds: Rounds,
) -> Result<Vec<(Contender, Samples)>> {
    let is_memory = site.case.workload.figure() == Figure::PeakMb;
    // A first run loads the program, makes its keys, and fills the work's caches.
    for &contender in contenders {
        site.under(contender, ":")?.status().context("cannot start a contender")?;
    }
    if !is_memory {
        run(site, Contender::Bare)?;
    }
    let mut results: Vec<_> = contenders.iter().map(|&it| (it, Ok(Vec::new()))).collect();
    let start = Instant::now();
    for round in (0..).take_while(|&done| rounds.go_on(done, start.elapsed())) {
        for turn in 0..contenders.len() {
            let (contender, samples) = &mut results[(turn + round as usize) % contenders.len()];
            let takes_part = !is_memory || contender.is_edward();
            let Some(figures) = samples.as_mut().ok().filter(|_| takes_part) else { continue };
            match run(site, *contender) {
                Ok(figure) => figures.push(figure),
                Err(error) => *samples = Err(format!("{error:#}")),
            }
        }
    }
    Ok(results)
}

fn run(site: &Site, contender: Contender) -> Result<f64> {
    site.reset()?;
    let mut work = site.work(contender)?;
    let start = Instant::now();
    let mut child = work.spawn()?;
    let (status, figure) = match site.case.workload.figure() {
        Figure::PeakMb => peak_memory(&mut child)?,
        _ => (child.wait()?, start.elapsed().as_secs_f64() * 1e3),
    };
    ensure!(status.success(), "{status}: {}", site.said());
    site.check().map(|()| figure)
}

/// The high-water mark of the supervisor's resident memory, mapped files included.
fn peak_memory(child: &mut Child) -> Result<(ExitStatus, f64)> {
    let mut peak = 0.0;
    loop {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse::<f64>().ok());
        peak = kibibytes.map_or(peak, |kibibytes| kibibytes * 1024.0 / 1e6);
        if let Some(status) = child.try_wait()? {
            return Ok((status, peak));
        }
        thread::sleep(Duration::from_millis(5));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_is_added_only_if_it_fits() {
        let rounds = Rounds { least: 2, time: Duration::from_secs(10) };
        for (done, seconds, goes_on) in [(0, 0, true), (1, 60, true), (2, 6, true), (2, 7, false)] {
            assert_eq!(rounds.go_on(done, Duration::from_secs(seconds)), goes_on);
        }
    }
}
