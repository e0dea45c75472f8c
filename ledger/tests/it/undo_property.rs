//! Random calls, some failing and some repeated, are undone to every step and in any order.
//!
//! `EDWARD_TEST_SEEDS=FIRST..END` tries other seeds.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::{StepId, WriteMode};
use edward_ledger::undo::{Options, Point};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::{Call, World, undo, undo_with};

/// Hard links that reach into uncovered places.
const HARD_SEEDS: [u64; 3] = [348, 759, 774];
const NAMES: [&[u8]; 4] = [b"a", b"b", b"c \\x41\n", b"\xff\xfe"];

fn place(rng: &mut TestRng, world: &World, uncovered: bool) -> PathBuf {
    let name = Path::new(OsStr::from_bytes(NAMES[rng.random_range(0..NAMES.len())]));
    let mut existing: Vec<PathBuf> = world.snapshot().into_keys().collect();
    existing.push(name.to_owned());
    let near = existing.swap_remove(rng.random_range(0..existing.len()));
    match rng.random_range(0..12) {
        0 if uncovered => Path::new("scratch").join(name),
        1 if uncovered => Path::new("scratch").join(near),
        2 if uncovered => Path::new("node_modules").join(near),
        3..=5 => near.join(name),
        6 => near.with_file_name(name),
        _ => near,
    }
}

fn call(rng: &mut TestRng, world: &World, uncovered: bool) -> Call {
    let (path, other) = (place(rng, world, uncovered), place(rng, world, uncovered));
    let text = format!("{:08x}", rng.random::<u32>())[..rng.random_range(0..8)].to_owned();
    match rng.random_range(0..18) {
        0 | 1 => Call::Write(path, WriteMode::Truncate(0), text),
        2 => Call::Write(path, WriteMode::Truncate(rng.random_range(0..9)), String::new()),
        3 => Call::Write(path, WriteMode::InPlace, text),
        4 | 5 => Call::Write(path, WriteMode::Append, text),
        6..=8 => Call::Mkdir(path),
        9 => Call::Symlink(path, format!("../{text}")),
        10 => Call::Link(path, other),
        11 | 12 => Call::Remove(path),
        13..=15 => Call::Rename(path, other),
        16 => Call::Exchange(path, other),
        _ => Call::Chmod(path, [0o755, 0o700, 0o555, 0o750][rng.random_range(0..4)]),
    }
}

fn check(seed: u64) {
    let mut bytes = [0; 32];
    bytes[..8].copy_from_slice(&seed.to_le_bytes());
    let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &bytes);
    // /dev/shm is another file system, from which no hard link reaches the workspace.
    let world = if seed.is_multiple_of(4) {
        World::with_state_in("/dev/shm".as_ref())
    } else {
        World::new()
    };
    std::fs::create_dir(world.path("node_modules")).unwrap();
    let owner = world.start();
    for _ in 0..40 {
        let _ = owner.call(&call(rng, &world, false));
    }
    owner.die();

    let (mut agent, mut states, mut calls) = (world.start(), Vec::new(), Vec::new());
    for step in 1..=4 {
        states.push((Point::BeforeStep(StepId(step)), world.snapshot()));
        agent.step = StepId(step);
        // The step is in the log even if its other calls all come to nothing.
        agent.fails = true;
        agent.mkdir("start of a step");
        for _ in 0..rng.random_range(1..25) {
            (agent.attempts, agent.fails) = (rng.random_range(1..3), rng.random_range(0..6) == 0);
            let call = call(rng, &world, seed.is_multiple_of(3));
            let _ = agent.call(&call);
            calls.push(format!("{step} fails={} {call:?}", agent.fails));
        }
    }
    let run = if seed.is_multiple_of(5) { agent.die() } else { agent.finish() };
    states.extend([(Point::BeforeRun, states[0].1.clone()), (Point::BeforeUndo, world.snapshot())]);

    for _ in 0..5 {
        let (to, expected) = &states[rng.random_range(0..states.len())];
        let before = world.snapshot();
        let planned = undo_with(&run, Options { to: *to, dry_run: true, force: false });
        assert_eq!(world.snapshot(), before, "seed {seed}: a dry run changed files");
        let report = undo(&run, *to);
        let story = format!("seed {seed}, {to:?}: {report:#?}\n{}", calls.join("\n"));
        assert_eq!(world.snapshot(), *expected, "{story}");
        assert_eq!(report.changes, planned.changes, "{story}");
        assert!(report.kept.is_empty(), "{story}");
    }
}

#[test]
fn undo_restores_every_step() {
    let seeds = std::env::var("EDWARD_TEST_SEEDS").unwrap_or_else(|_| "0..60".into());
    let (first, end) = seeds.split_once("..").expect("EDWARD_TEST_SEEDS is FIRST..END");
    (first.parse().unwrap()..end.parse().unwrap()).chain(HARD_SEEDS).for_each(check);
}
