//! Another process's write is kept, however closely the run's own work surrounds it.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use edward_ledger::undo::Point;

use crate::support::{Agent, World, undo};

fn append(world: &World, path: &str, text: &str) -> File {
    let mut file = File::options().create(true).append(true).open(world.path(path)).unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

/// An append by the run, which keeps the file open.
fn hold(world: &World, agent: &mut Agent, path: &str) -> File {
    agent.fails = true;
    let _ = agent.append(path, "");
    agent.fails = false;
    append(world, path, "run")
}

fn is_watched(world: &World, agent: &Agent, path: &str) -> bool {
    let inotify = agent.recorder.inotify().unwrap().as_raw_fd();
    let inode = format!(" ino:{:x} ", world.path(path).metadata().unwrap().ino());
    fs::read_to_string(format!("/proc/self/fdinfo/{inotify}")).unwrap().contains(&inode)
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
fn assert_only_kept(world: &World, agent: Agent, path: &str, content: &str) {
    undo(&agent.finish(), Point::BeforeRun);
    let files: Vec<_> =
        world.snapshot().into_keys().filter(|it| world.path(it).is_file()).collect();
    assert_eq!((files, world.read(path)), (vec![PathBuf::from(path)], content.into()));
}

#[test]
fn a_write_with_no_close_shows_among_many_new_files() {
    let world = World::new();
    let agent = world.start();
    agent.mkdir("new");
    (0..100).for_each(|number| _ = agent.write(&format!("new/{number}"), "run"));
    let _still_open = append(&world, "new/50", " theirs");
    assert_only_kept(&world, agent, "new/50", "run theirs");
}

/// A process that another test is starting may have the file open a little longer.
#[track_caller]
fn wait_for_foreign_write(agent: &Agent) {
    let log = agent.run.folder.join("changes.jsonl");
    wait_until(|| fs::read_to_string(&log).unwrap().contains("\"foreign\""));
}

#[test]
fn a_close_just_before_the_runs_own_shows() {
    for is_found in [true, false] {
        for (opens, still_open) in [(1, 1), (2, 1), (2, 2)] {
            let world = World::new();
            if is_found {
                world.write("a", "");
            }
            let mut agent = world.start();
            let mut held: Vec<_> = (0..opens).map(|_| hold(&world, &mut agent, "a")).collect();
            wait_until(|| is_watched(&world, &agent, "a"));
            held.truncate(still_open);
            drop(append(&world, "a", " theirs"));
            drop(held);
            wait_for_foreign_write(&agent);
            assert_only_kept(&world, agent, "a", &format!("{} theirs", "run".repeat(opens)));
        }
    }
}

#[test]
fn a_write_shows_though_the_run_renames_the_open_file() {
    for written in ["a", "b"] {
        let world = World::new();
        let mut agent = world.start();
        let held = hold(&world, &mut agent, "a");
        for name in ["a", "b"] {
            if name == "b" {
                agent.rename("a", "b");
            }
            if name == written {
                drop(append(&world, name, " theirs"));
            }
        }
        drop(held);
        wait_for_foreign_write(&agent);
        assert_only_kept(&world, agent, "b", "run theirs");
    }
}

#[test]
fn a_file_that_the_run_alone_held_open_is_undone_and_keeps_no_watch() {
    let world = World::new();
    world.write("found", "old");
    let before = world.snapshot();
    let mut agent = world.start();
    for path in ["found", "new"] {
        let held = [hold(&world, &mut agent, path), hold(&world, &mut agent, path)];
        wait_until(|| is_watched(&world, &agent, path));
        let moved = format!("{path}.moved");
        agent.rename(path, &moved);
        drop(held);
        wait_until(|| !is_watched(&world, &agent, &moved));
    }
    undo(&agent.finish(), Point::BeforeRun);
    assert_eq!(world.snapshot(), before);
}
