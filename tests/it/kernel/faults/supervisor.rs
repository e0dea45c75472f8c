//! The supervisor is killed or attacked.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{count, faults, is_stress};
use crate::programs::{Live, tree};
use crate::support::tree::{differences, snapshot};
use crate::support::{Scratch, wait_until};

/// Changes files without end. A daemon and the shell itself keep trying what is refused.
const BUSY: &str = "setsid sh -c 'while :; do true > .env; done' 2> /dev/null &
    echo ready; i=0
    while i=$((i + 1)); do
        echo $i >> appended; echo $i > rewritten; echo $i > draft; mv draft replaced
        mkdir new$i; rm -f removed; true > .env
    done";

#[test]
fn killed_at_a_random_moment_it_takes_the_tree_along_and_the_ledger_holds() {
    let mut slowest = Duration::ZERO;
    for round in 0..count(8, 200) {
        let scratch = Scratch::new();
        scratch.shell(
            "for name in appended rewritten replaced removed .env; do echo $name > $name; done",
        );
        let before = snapshot(&scratch.workspace);
        let mut live = Live::run(&scratch, &[], BUSY);
        // Every fourth kill falls into the start-up.
        let longest = if round % 4 == 3 { 20_000 } else { 100_000 };
        if round % 4 != 3 {
            live.wait_for("ready");
        }
        let delay = Duration::from_micros(RandomState::new().hash_one(round) % longest);
        std::thread::sleep(delay);
        if round % 2 == 0 {
            live.signal_group(Signal::KILL)
        } else {
            live.signal(Signal::KILL)
        }
        let killed = Instant::now();
        wait_until("the tree is gone", || tree(&scratch).is_empty());
        slowest = slowest.max(killed.elapsed());

        let has_run = live.finish().stdout.contains("ready");
        assert_eq!(scratch.read(".env"), ".env\n", "after {delay:?}");
        if has_run {
            scratch.edward(&["verify"]).exits(3);
            scratch.edward(&["undo"]).exits(0);
        }
        let changed = differences(&before, &snapshot(&scratch.workspace));
        assert!(changed.is_empty(), "after {delay:?}, undo left {changed:?}");
        scratch.run(&[], "true").exits(0);
    }
    println!("the tree outlived the supervisor by at most {slowest:?}");
    assert!(!is_stress() || slowest < Duration::from_secs(1));
}

#[test]
fn the_agent_cannot_signal_trace_or_limit_it() {
    for floor in ["auto", "off"] {
        let scratch = Scratch::new();
        let find = "read -r _ _ _ edward _ < /proc/$PPID/stat";
        let script = format!("{find}; {0} reach $edward; {0} reach $PPID", faults());
        let outcome = scratch.run(&["--floor", floor], &script).exits(0).says("PROC-OUTSIDE-RUN");
        assert_eq!(outcome.stdout.matches(" EPERM\n").count(), 16, "{floor}: {outcome:#?}");
        scratch.edward(&["verify"]).exits(0);
    }
}

#[test]
fn an_agent_that_stops_itself_does_not_stop_it() {
    let scratch = Scratch::new();
    let mut command = scratch.command("setsid");
    command.args([
        "-w",
        crate::support::EDWARD,
        "run",
        "--max-time",
        "1s",
        "--",
        "sh",
        "-c",
        "kill -STOP 0",
    ]);
    Live::start(&scratch, &mut command).finish().exits(76);
}
