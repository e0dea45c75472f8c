//! How long `edward pause` takes to stop a tree of 100 processes, from the command's start to its
//! return: `cargo bench --bench pause`.

#[allow(dead_code, reason = "the benchmark uses a part of the tests' support")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::fs;
use std::time::{Duration, Instant};

use support::{EDWARD, Scratch, wait_until};

const PROCESSES: usize = 100;
const ROUNDS: usize = 21;
const TARGET: Duration = Duration::from_millis(50);

fn main() {
    let flat = format!("for i in $(seq {PROCESSES}); do sleep 600 & echo $! >> pids; done; wait");
    let deep = format!(
        "nest() {{ if [ $1 = 0 ]; then exec sleep 600; fi; nest $(($1 - 1)) & echo $! >> pids; wait; }}
        nest {PROCESSES}"
    );
    for (shape, script) in [("side by side", flat), ("each a child of the last", deep)] {
        let times = measure(&script);
        let (median, worst) = (times[ROUNDS / 2], times[ROUNDS - 1]);
        println!(
            "{PROCESSES} processes, {shape}: median {median:.1?}, worst {worst:.1?} (target: under {TARGET:?})"
        );
    }
}

fn measure(script: &str) -> Vec<Duration> {
    let scratch = Scratch::new();
    scratch.write("pids", "");
    let mut edward = scratch.command(EDWARD);
    edward.env("EDWARD_VERBOSITY", "silent").args(["run", "--", "sh", "-c", script]);
    let mut run = edward.spawn().expect("edward starts");
    wait_until("the tree has grown", || scratch.read("pids").lines().count() == PROCESSES);
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        scratch.edward(&["pause"]).exits(0);
        times.push(start.elapsed());
        assert_eq!(scratch.read("pids").lines().filter(|pid| is_stopped(pid)).count(), PROCESSES);
        scratch.edward(&["resume"]).exits(0);
    }
    scratch.edward(&["cancel"]).exits(0);
    run.wait().expect("the run ends");
    times.sort();
    times
}

fn is_stopped(pid: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.contains(") T ") || stat.contains(") t ")
}
