//! Many processes, processes that keep forking, and many runs.

use std::fs;
use std::time::Duration;

use super::{count, faults};
use crate::programs::{Live, tree};
use crate::support::cases::COMMIT;
use crate::support::{Scratch, wait_until};

#[test]
fn a_crowd_of_processes_loses_no_event_and_leaks_no_descriptor() {
    let (scratch, size) = (Scratch::new(), count(200, 1_000));
    scratch.shell("mkfifo ../tmp/go");
    // The size of the table bounds the highest descriptor, and needs no right to list them.
    let crowds = format!("for n in 1 2 3 4 5; do {} crowd {size}; done", faults());
    let mut live = Live::run(&scratch, &[], &format!("{crowds}; echo done; read x < ../tmp/go"));
    live.wait_for("done");
    let status = scratch.read(format!("/proc/{}/status", live.child.id()));
    let table = status.lines().find_map(|line| line.strip_prefix("FDSize:")).unwrap();
    let table: usize = table.trim().parse().unwrap();
    assert!(table <= (size + 128).next_power_of_two(), "room for {table} descriptors");
    fs::write(scratch.tmp.join("go"), "\n").unwrap();
    assert_eq!(live.finish().exits(0).stdout, "0 failed\n".repeat(5) + "done\n");

    assert_eq!(fs::read_dir(&scratch.workspace).unwrap().count(), size);
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(fs::read_dir(&scratch.workspace).unwrap().count(), 0);
}

#[test]
fn with_few_descriptors_a_crowd_still_runs() {
    let scratch = Scratch::new();
    let edward = crate::support::EDWARD;
    let outcome = scratch.shell(&format!("ulimit -n 128; {edward} run -- {} crowd 300", faults()));
    assert_eq!(outcome.stdout, "0 failed\n", "{outcome:#?}");
}

fn ticks(scratch: &Scratch) -> u64 {
    fs::metadata(scratch.path("ticks")).map_or(0, |file| file.len())
}

/// Pauses and resumes an agent that keeps adding to "ticks", which must not grow during a pause.
fn assert_pauses_hold(scratch: &Scratch, pauses: usize) {
    let mut stood_at = 0;
    for _ in 0..pauses {
        wait_until("the loop goes on", || ticks(scratch) > stood_at + 8);
        scratch.edward(&["pause"]).exits(0);
        stood_at = ticks(scratch);
        std::thread::sleep(Duration::from_millis(100));
        assert_eq!(ticks(scratch), stood_at, "{:?}", tree(scratch));
        scratch.edward(&["resume"]).exits(0);
    }
}

#[test]
fn a_pause_holds_against_a_fork_loop() {
    let scratch = Scratch::new();
    let live = Live::run(&scratch, &[], &format!("{} relay 4", faults()));
    assert_pauses_hold(&scratch, count(5, 60));
    // Only until now: a cancel refuses the held call of a process born too late for its SIGTERM.
    assert_eq!(live.stdout(), "");
    scratch.edward(&["cancel"]).exits(0);
    live.finish().exits(76);
    assert_eq!(tree(&scratch), []);
}

#[test]
fn a_pause_waits_for_a_fork_that_is_under_way() {
    let scratch = Scratch::new();
    let live = Live::run(&scratch, &[], &format!("{} brood", faults()));
    wait_until("it forks", || ticks(&scratch) > 0);
    // A reader of this file holds the lock on the process's memory, so its fork sleeps in state D.
    let memory = format!("/proc/{}/smaps", scratch.read("pid"));
    let readers = [memory.clone(), memory]
        .map(|memory| std::thread::spawn(move || while fs::read(&memory).is_ok() {}));
    assert_pauses_hold(&scratch, count(10, 100));
    scratch.edward(&["cancel"]).exits(0);
    live.finish().exits(76);
    readers.into_iter().for_each(|reader| reader.join().unwrap());
}

#[test]
fn a_pause_stops_every_thread_while_one_waits_for_a_held_call() {
    let scratch = Scratch::new();
    scratch.shell(&format!("echo old > file; {COMMIT}; echo new > file"));
    let script = format!("exec {} spawn git reset --hard", faults());
    let live = Live::run(&scratch, &["--ask"], &script);
    wait_until("it asks", || scratch.edward(&["ps", "--json"]).json()[0]["status"] == "paused");
    let ticks = scratch.read("ticks");
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!(scratch.read("ticks"), ticks);
    scratch.edward(&["resume"]).exits(0);
    live.finish().exits(0);
    assert_eq!(scratch.read("file"), "old\n");
}

#[test]
fn runs_side_by_side_keep_to_themselves() {
    let (scratch, runs) = (Scratch::new(), count(6, 20));
    scratch.write("kept/file", "kept");
    let start = |run| {
        let script = format!(
            "mkdir {run}; rm -r kept; echo ready {run}.; until [ -e go ]; do sleep 0.1; done; : > {run}/done"
        );
        Live::run(&scratch, &["--name", &format!("run-{run}")], &script)
    };
    let mut lives: Vec<_> = (0..runs).map(start).collect();
    lives.iter_mut().enumerate().for_each(|(run, live)| live.wait_for(&format!("ready {run}.")));
    scratch.edward(&["pause", "run-0"]).exits(0);
    scratch.write("go", "");
    lives.drain(1..).for_each(|live| drop(live.finish().exits(0)));
    assert!(!scratch.exists("0/done"));
    scratch.edward(&["resume", "run-0"]).exits(0);
    lives.remove(0).finish().exits(0);

    for run in 0..runs {
        assert!(scratch.exists(format!("{run}/done")));
        scratch.edward(&["verify", &format!("run-{run}")]).exits(0);
    }
    assert_eq!(scratch.read("kept/file"), "kept");
}
