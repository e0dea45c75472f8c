//! Another process's write is kept, though a burst of new files is watched less closely.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use edward_ledger::undo::Point;

use crate::support::{Agent, World, undo};

fn fill(agent: &Agent, folders: usize) {
    agent.recorder.set_burst(true);
    for folder in 0..folders {
        agent.mkdir(&folder.to_string());
        let _ = ["a", "b"].map(|name| agent.write(&format!("{folder}/{name}"), "run"));
    }
}

/// Gives the file back, still open.
fn write_from_outside(world: &World, path: &str) -> File {
    let mut file = File::options().append(true).open(world.path(path)).unwrap();
    file.write_all(b" theirs").unwrap();
    file
}

#[track_caller]
fn assert_only_kept(world: &World, agent: Agent, path: &str) {
    undo(&agent.finish(), Point::BeforeRun);
    let files: Vec<_> =
        world.snapshot().into_keys().filter(|it| world.path(it).is_file()).collect();
    assert_eq!((files, world.read(path)), (vec![PathBuf::from(path)], "run theirs".into()));
}

#[test]
fn a_write_during_the_burst_shows_by_its_close() {
    let world = World::new();
    let agent = world.start();
    fill(&agent, 2);
    drop(write_from_outside(&world, "1/a"));
    assert_only_kept(&world, agent, "1/a");
}

#[test]
fn a_write_with_no_close_shows_once_the_burst_has_left_the_folder() {
    type End = fn(&Agent);
    let endings: [(usize, End); 4] = [
        (20, |_| {}),
        (2, |agent| agent.recorder.set_burst(false)),
        (2, |agent| _ = agent.append("1/b", "more")),
        (2, |agent| agent.rename("1", "moved")),
    ];
    for (folders, end) in endings {
        let world = World::new();
        let agent = world.start();
        fill(&agent, folders);
        end(&agent);
        let _still_open = write_from_outside(&world, "0/a");
        assert_only_kept(&world, agent, "0/a");
    }
}
