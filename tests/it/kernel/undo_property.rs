//! Random file calls are made bare in one workspace and under `edward run` in its twin. The two
//! must agree, and `edward undo` must then give the twin as it was before each step.
//!
//! `EDWARD_TEST_SEEDS=FIRST..END` tries other seeds.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::text::shell_join;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::tree::{differences, snapshot};
use crate::support::{EDWARD, Outcome, Scratch};

const NAMES: [&[u8]; 5] = [b"a", b"b.txt", b".hidden", b"c \\x41\n", b"\xff\xfe"];
const CALLS: [&str; 20] = [
    "write", "write", "patch", "append", "append", "cut", "truncate", "chmod", "mkdir", "mkdir",
    "mkdir", "mkfifo", "symlink", "link", "remove", "remove", "rename", "rename", "rename",
    "exchange",
];

fn name(rng: &mut TestRng) -> &'static Path {
    Path::new(OsStr::from_bytes(NAMES[rng.random_range(0..NAMES.len())]))
}

fn place(rng: &mut TestRng, known: &mut Vec<PathBuf>) -> PathBuf {
    let near = known[rng.random_range(0..known.len())].clone();
    let place = match rng.random_range(0..6) {
        0 => near.join(name(rng)),
        1 => near.with_file_name(name(rng)),
        _ => near,
    };
    known.push(place.clone());
    place
}

/// The words of one command. No path and no symlink holds `..`, so all stays in the workspace.
fn command(rng: &mut TestRng, program: &Path, workspace: &Path) -> Vec<OsString> {
    let mut known: Vec<PathBuf> = snapshot(workspace).into_keys().collect();
    known.push(name(rng).to_owned());
    let mut words = vec![program.into()];
    for _ in 0..rng.random_range(1..30) {
        let call = CALLS[rng.random_range(0..CALLS.len())];
        let other = match call {
            "link" | "rename" | "exchange" => place(rng, &mut known).into(),
            "symlink" => name(rng).into(),
            "chmod" => ["755", "700", "555", "750"][rng.random_range(0..4)].into(),
            _ => rng.random_range(0..300).to_string().into(),
        };
        words.extend([call.into(), place(rng, &mut known).into(), other]);
    }
    words
}

fn check(seed: u64, program: &Path) {
    let mut bytes = [0; 32];
    bytes[..8].copy_from_slice(&seed.to_le_bytes());
    let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &bytes);
    let (bare, twin) = (Scratch::new(), Scratch::new());
    let execute = |scratch: &Scratch, words: &[OsString]| {
        Outcome::of(scratch.command(&words[0]).args(&words[1..])).exits(0).stdout
    };
    for _ in 0..5 {
        let words = command(rng, program, &bare.workspace);
        assert_eq!(execute(&bare, &words), execute(&twin, &words));
    }

    let (mut states, mut output, mut script) = (Vec::new(), String::new(), String::new());
    for _ in 0..4 {
        states.push(snapshot(&bare.workspace));
        let words = command(rng, program, &bare.workspace);
        output += &execute(&bare, &words);
        script += &format!("{}\n", shell_join(&words));
    }
    // bash reads the quoting of bytes that are not UTF-8.
    let run = ["run", "--allow-delete", ".", "--judge", "none", "--", "bash", "-c"];
    let outcome = Outcome::of(twin.command(EDWARD).args(run).arg(format!("{script}exit")));
    let story = format!("seed {seed}:\n{script}\n{}", outcome.stderr);
    assert_eq!(outcome.exits(0).stdout, output, "{story}");
    assert_eq!(
        differences(&snapshot(&bare.workspace), &snapshot(&twin.workspace)),
        [""; 0].map(PathBuf::from),
        "{story}"
    );

    let step = rng.random_range(1..=states.len());
    let end = snapshot(&bare.workspace);
    for (args, expected) in [
        (vec!["undo", "--step", &step.to_string()], &states[step - 1]),
        (vec!["undo"], &states[0]),
        (vec!["undo", "--redo"], &end),
    ] {
        let undone = twin.edward(&args);
        let differing = differences(expected, &snapshot(&twin.workspace));
        assert!(
            differing.is_empty() && undone.code == Some(0),
            "{args:?}: {differing:?}\n{undone:#?}\n{story}"
        );
    }
    twin.edward(&["verify"]).exits(0);
    for scratch in [bare, twin] {
        scratch.shell("chmod -R u+rwx .");
    }
}

#[test]
fn undo_restores_the_tree_before_the_run_and_before_a_step() {
    let tools = Scratch::new();
    tools.write("calls.c", include_str!("../../programs/file_calls.c"));
    tools.shell("cc -o calls calls.c");
    let seeds = std::env::var("EDWARD_TEST_SEEDS").unwrap_or_else(|_| "0..16".into());
    let (first, end) = seeds.split_once("..").expect("EDWARD_TEST_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        check(seed, &tools.path("calls"));
    }
}
