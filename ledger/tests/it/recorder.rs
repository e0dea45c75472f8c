//! What the recorder saves, what it costs, and what it gives back during a run.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};

use edward_core::backup::{BackupClass, SavePlan};
use edward_core::{FileFacts, Operation, StepId, Target, WriteMode};
use edward_ledger::changes::Net;
use edward_ledger::undo::Point;
use edward_ledger::{Error, Limits, Recorded, Run};

use crate::support::{Call, World, undo};

fn saved_files(run: &Run) -> usize {
    fs::read_dir(run.folder.join("saved")).map_or(0, Iterator::count)
}

fn found(world: &World, path: &str) -> Target {
    let facts = FileFacts::from(&world.path(path).symlink_metadata().unwrap());
    Target::new(world.path(path), Some(facts))
}

#[test]
fn only_an_overwrite_or_a_second_name_takes_a_copy() {
    let world = World::new();
    for name in ["removed", "appended", "overwritten", "linked"] {
        world.write(name, "content");
    }
    fs::hard_link(world.path("linked"), world.path("twin")).unwrap();
    let agent = world.start();
    let write = |path, mode| Operation::Write { target: found(&world, path), mode };
    for (operation, expected, files) in [
        (write("appended", WriteMode::Append), Recorded::Done, 0),
        (write("overwritten", WriteMode::InPlace), Recorded::NeedsCopy, 0),
        (Operation::Remove { target: found(&world, "linked") }, Recorded::NeedsCopy, 0),
        (Operation::Remove { target: found(&world, "removed") }, Recorded::Done, 1),
    ] {
        let recorded =
            agent.recorder.try_record(StepId(1), &operation, SavePlan::of(BackupClass::Found));
        assert_eq!(
            (recorded.unwrap(), saved_files(&agent.run)),
            (expected, files),
            "{operation:?}"
        );
    }
}

#[test]
fn a_file_is_copied_once_a_step() {
    let world = World::new();
    world.write("file", "first");
    let mut agent = world.start();
    for step in 1..=2 {
        agent.step = StepId(step);
        for text in ["second", "third"] {
            let _ = agent.write("file", &format!("{text} of {step}"));
        }
        assert_eq!(saved_files(&agent.run) as u64, step);
    }
    let before = agent.recorder.before(StepId(2), &world.path("file"), 100);
    assert_eq!(before.unwrap(), b"third of 1");
    assert_eq!(agent.recorder.before(StepId(2), &world.path("file"), 3), None);
}

#[test]
fn a_sparse_file_is_saved_and_restored_with_its_holes() {
    let world = World::new();
    let file = fs::File::create(world.path("sparse")).unwrap();
    file.set_len(3 << 20).unwrap();
    for offset in [1 << 20, 2 << 20] {
        file.write_all_at(b"data", offset).unwrap();
    }
    let (before, agent) = (world.read("sparse"), world.start());
    let _ = agent.write("sparse", "short");
    undo(&agent.finish(), Point::BeforeRun);
    assert!(world.read("sparse") == before);
    assert!(file.metadata().unwrap().blocks() * 512 < 1 << 20);
}

#[test]
fn the_original_is_found_through_appends_and_renames() {
    let world = World::new();
    world.write("folder/file", "first");
    world.write("untouched", "first");
    let agent = world.start();
    let original = |path| {
        let (file, length) = agent.recorder.open_original(&world.path(path))?;
        Some(std::io::read_to_string(file).unwrap().into_bytes()[..length as usize].to_vec())
    };
    let _ = agent.append("folder/file", " and more");
    assert_eq!(original("folder/file").unwrap(), b"first");
    agent.rename("folder", "other");
    let _ = (agent.write("other/file", "x"), agent.write("made", "x"), agent.remove("made"));
    assert_eq!(original("folder/file").unwrap(), b"first");
    let (file, length) = agent.recorder.open_original(&world.path("folder/file")).unwrap();
    assert_eq!((std::io::read_to_string(file).unwrap().as_str(), length), ("first and more", 5));
    assert_eq!([original("untouched"), original("made")], [None, None]);
}

#[test]
fn a_file_saved_by_a_failed_unlink_gets_its_one_name_back() {
    let world = World::new();
    world.write("file", "first");
    let mut agent = world.start();
    agent.fails = true;
    let _ = agent.remove("file");
    let run = agent.finish();
    assert_eq!(world.path("file").metadata().unwrap().nlink(), 1);
    world.write("file", "the user's later edit");
    assert_eq!(undo(&run, Point::BeforeRun).changes, []);
}

#[test]
fn limits_are_told_only_for_found_files() {
    let world = World::new();
    let names = ["small", "second", "third"];
    names.iter().for_each(|name| world.write(name, name));
    world.write("large", &"x".repeat(101));
    let agent = world.start_with(Limits { file_bytes: 100, run_bytes: 8192, ..Limits::default() });
    assert_eq!(agent.write("large", "y"), Recorded::TooLarge);
    assert_eq!(
        names.map(|name| agent.write(name, "new")),
        [Recorded::Done, Recorded::Done, Recorded::TooLarge]
    );
    assert_eq!([agent.write("own", "x"), agent.remove("own")], [Recorded::Done; 2]);
    let report = undo(&agent.finish(), Point::BeforeRun);
    assert_eq!(report.not_saved, [world.path("large"), world.path("third")]);
    assert_eq!(names.map(|name| world.read(name)), ["small", "second", "new"]);
}

#[test]
fn own_files_are_saved_up_to_a_number_in_each_step() {
    let world = World::new();
    let mut agent = world.start_with(Limits { own_files_per_step: 2, ..Limits::default() });
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| assert_eq!(agent.write(name, name), Recorded::Done));
    for (step, names) in [(2, &names[..3]), (3, &names[3..])] {
        agent.step = StepId(step);
        names.iter().for_each(|name| assert_eq!(agent.remove(name), Recorded::Done));
    }
    let run = agent.finish();
    assert_eq!(undo(&run, Point::BeforeStep(StepId(2))).not_saved, [world.path("c")]);
    assert_eq!(world.snapshot().len(), 4);
    assert!(undo(&run, Point::BeforeRun).not_saved.is_empty() && world.snapshot().is_empty());
}

#[test]
fn a_new_folder_that_becomes_regenerable_is_covered_only_if_it_holds_found_files() {
    for (holds_found, saved) in [(false, 0), (true, 2)] {
        let world = World::new();
        world.write("found", "x");
        let (before, agent) = (world.snapshot(), world.start());
        agent.mkdir("staging");
        if holds_found {
            agent.rename("found", "staging/file");
        } else {
            let _ = agent.write("staging/file", "x");
        }
        agent.rename("staging", "node_modules");
        let _ = agent.remove("node_modules/file");
        assert_eq!(saved_files(&agent.run), saved);
        undo(&agent.finish(), Point::BeforeRun);
        assert_eq!(world.snapshot(), before);
    }
}

#[test]
fn what_a_step_removed_is_put_back_once() {
    for state in [std::env::temp_dir(), "/dev/shm".into()] {
        let world = World::with_state_in(&state);
        for name in ["data/deep/file", "data/replaced", "earlier", "unwanted"] {
            world.write(name, name);
        }
        std::os::unix::fs::symlink("deep", world.path("data/link")).unwrap();
        let (before, mut agent) = (world.snapshot(), world.start());
        let _ = agent.remove("earlier");
        agent.step = StepId(2);
        let _ = agent.call(&Call::Chmod("data/deep".into(), 0o750));
        for name in ["data/deep/file", "data/deep", "data/link", "data/replaced", "unwanted"] {
            let _ = agent.remove(name);
        }
        let _ = agent.write("data/replaced", "new");

        let put_back = || agent.recorder.put_back(StepId(2), &|path| !path.ends_with("unwanted"));
        assert_eq!(
            put_back().restored,
            ["data/deep", "data/deep/file", "data/link"].map(|it| world.path(it))
        );
        assert!(put_back().restored.is_empty());
        assert_eq!(
            [world.read("data/link/file"), world.read("data/replaced")],
            ["data/deep/file", "new"]
        );
        assert_eq!(world.path("data/deep").metadata().unwrap().mode() & 0o777, 0o750);
        undo(&agent.finish(), Point::BeforeRun);
        assert_eq!(world.snapshot(), before);
    }
}

#[test]
fn nothing_found_is_recorded_once_the_state_folder_is_gone() {
    let world = World::new();
    world.write("file", "x");
    let agent = world.start();
    fs::remove_dir_all(world.home.path()).unwrap();
    let operation = Operation::Write { target: found(&world, "file"), mode: WriteMode::Append };
    let result = agent.recorder.try_record(StepId(1), &operation, SavePlan::of(BackupClass::Found));
    assert!(matches!(result, Err(Error::Gone(_))), "{result:?}");
    assert!(!world.home.path().exists());
}

#[test]
fn the_net_change_leaves_out_what_came_and_went() {
    let world = World::new();
    for name in ["edited", "emptied", "folder/inside", "moved", "opened", "removed"] {
        world.write(name, name);
    }
    let agent = world.start();
    agent.mkdir("new");
    for (name, text) in [("edited", "x"), ("emptied", ""), ("new/made", "x"), ("brief", "x")] {
        let _ = agent.write(name, text);
    }
    let _ = agent.call(&Call::Write("opened".into(), WriteMode::InPlace, String::new()));
    let _ = (agent.remove("brief"), agent.remove("removed"));
    let _ = (agent.remove("folder/inside"), agent.remove("folder"));
    agent.rename("moved", "new/moved");
    agent.rename("new", "newer");
    let changed = agent.finish().changed_files().unwrap().into_iter();
    let expected = [
        ("edited", Net::Modified, false),
        ("emptied", Net::Modified, true),
        ("folder/inside", Net::Removed, false),
        ("moved", Net::Removed, false),
        ("newer/made", Net::Created, false),
        ("newer/moved", Net::Created, false),
        ("removed", Net::Removed, false),
    ];
    assert_eq!(
        changed.map(|file| (file.path, file.change, file.emptied)).collect::<Vec<_>>(),
        expected.map(|(name, change, emptied)| (world.path(name), change, emptied))
    );
}

#[test]
fn files_that_went_with_their_folder_are_no_change_and_one_beside_them_is() {
    let world = World::new();
    let agent = world.start();
    for folder in ["gone", "stays"] {
        agent.mkdir(folder);
        let _ = ["a", "b", "c"].map(|name| agent.write(&format!("{folder}/{name}"), "run"));
    }
    let _ = ["gone/a", "gone/b", "gone/c", "gone", "stays/a", "stays/b"].map(|it| agent.remove(it));
    let changed = agent.finish().changed_files().unwrap();
    let changed: Vec<_> = changed.into_iter().map(|it| (it.path, it.change)).collect();
    assert_eq!(changed, [(world.path("stays/c"), Net::Created)]);
}
