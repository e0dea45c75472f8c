//! Random sequences of real tools run under edward, with refusals and outside writers mixed in.
//! After `edward undo`, either files and git's state are as before, or it exits 1, names each
//! difference, and has destroyed nothing.
//!
//! `EDWARD_TEST_SEEDS=FIRST..END` tries other seeds, and replays one that failed.

mod sequence;
mod state;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::{fs, panic, thread};

use sequence::{Act, DATABASES, SCENE, Sequence};
use state::State;

use crate::support::tree::differences;
use crate::support::{EDWARD, Outcome, Scratch};

struct Trial {
    scratch: Scratch,
    /// Each word that someone else wrote, with the parts that this changed.
    outside: Vec<(String, Vec<PathBuf>)>,
}

impl Trial {
    fn act_from_outside(&mut self, act: &Act) {
        let perform = |command| Outcome::of(self.scratch.command("sh").args(["-c", command]));
        match act {
            Act::Agent(_) => {}
            Act::Upkeep(command) => drop(perform(command)),
            Act::Outsider(command, word) => {
                let before = State::of(&self.scratch);
                perform(command);
                let changed = differences(&before.parts, &State::of(&self.scratch).parts);
                self.outside.push((word.clone(), changed));
            }
        }
    }

    /// The run prints a line when it is someone else's turn, and reads one before it goes on.
    fn run(&mut self, sequence: &Sequence) {
        let lines = sequence.during.iter().map(|act| match act {
            Act::Agent(command) => format!("{{ {command}; }} </dev/null >/dev/null 2>&1\n"),
            _ => "echo; read turn\n".to_owned(),
        });
        let mut edward = self.scratch.command(EDWARD);
        edward.args(["run", "--judge", "none"]).args(sequence.options).env("CI", "1");
        edward.args(["--", "sh", "-c", &(lines.collect::<String>() + "exit 0")]);
        let log = fs::File::create(self.scratch.root.join("stderr")).unwrap();
        let mut child =
            edward.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let turns = BufReader::new(child.stdout.take().unwrap()).lines();
        for (act, _) in sequence.during.iter().filter(|it| !matches!(it, Act::Agent(_))).zip(turns)
        {
            self.act_from_outside(act);
            writeln!(child.stdin.as_ref().unwrap()).unwrap();
        }
        // A run of refusals may end in a pause.
        let code = child.wait().unwrap().code();
        assert!(matches!(code, Some(0 | 75)), "the run exited with {code:?}");
        sequence.after.iter().for_each(|act| self.act_from_outside(act));
    }

    /// The differences that are neither someone else's work nor named by undo.
    fn unexplained(&self, found: &State, undone: &State, undo: &Outcome) -> Vec<PathBuf> {
        let is_complaint = |line: &&str| {
            let done = ["restore", "remove", "move", "mode", "git"];
            undo.code == Some(1)
                && line.split_whitespace().next().is_some_and(|it| !done.contains(&it))
        };
        let complaints: Vec<_> = undo.stdout.lines().filter(is_complaint).collect();
        let is_named = |path: &Path| {
            let ends = [":", ",", " ", "/"].map(|end| format!(" {}{end}", path.display()));
            complaints.iter().any(|line| ends.iter().any(|name| format!("{line} ").contains(name)))
        };
        let is_theirs = |path: &Path| {
            let mut outside = self.outside.iter();
            outside.any(|(word, parts)| {
                parts.iter().any(|it| it == path) || undone.holds_at(path, word)
            })
        };
        let mut differing = differences(&found.parts, &undone.parts);
        differing.retain(|path| {
            let mut folders = path.ancestors().filter(|it| !it.as_os_str().is_empty());
            !is_theirs(path) && !folders.any(is_named)
        });
        differing
    }

    /// The words that were where someone else had put them until undo, and are nowhere after it.
    fn destroyed(&self, left: &State, undone: &State) -> BTreeSet<&str> {
        let is_git = |path: &Path| path.to_string_lossy().starts_with("git ");
        let is_lost = |word: &str, path: &PathBuf| {
            let mut files = undone.parts.keys().filter(|it| !is_git(it) && !is_git(path));
            left.holds_at(path, word)
                && !undone.holds_at(path, word)
                && !files.any(|file| undone.holds_at(file, word))
        };
        let lost = self.outside.iter().filter(|(word, parts)| {
            parts.iter().any(|path| is_lost(word, path))
                || left.has_commit(word) && !undone.has_commit(word)
        });
        lost.map(|(word, _)| word.as_str()).collect()
    }

    /// Looks at copies of the databases, since opening one changes its side files.
    fn assert_sound(&self) {
        let databases = DATABASES.join(" ");
        self.scratch.shell(&format!(
            "git fsck --no-dangling --no-progress
            for base in {databases}; do
                [ -e $base ] || continue
                cp $base* \"$HOME\"
                [ \"$(sqlite3 \"$HOME/$base\" 'pragma integrity_check')\" = ok ]
            done"
        ));
    }
}

fn check(sequence: &Sequence, scene: &Scratch) {
    let mut trial = Trial { scratch: Scratch::new(), outside: Vec::new() };
    trial.scratch.shell(&format!("cp -a '{}/.' .", scene.workspace.display()));
    let found = State::of(&trial.scratch);
    trial.run(sequence);
    let left = State::of(&trial.scratch);
    let undo = trial.scratch.edward(&["undo"]);
    let undone = State::of(&trial.scratch);
    let said = format!("{}{}{}", trial.scratch.read("../stderr"), undo.stdout, undo.stderr);

    let may_keep = !trial.outside.is_empty();
    assert!(undo.code == Some(0) || may_keep && undo.code == Some(1), "undo failed\n{said}");
    let unexplained = trial.unexplained(&found, &undone, &undo);
    assert!(unexplained.is_empty(), "not put back, and not named: {unexplained:?}\n{said}");
    let destroyed = trial.destroyed(&left, &undone);
    assert!(destroyed.is_empty(), "destroyed: {destroyed:?}\n{said}");
    trial.assert_sound();

    let redo = trial.scratch.edward(&["undo", "--redo"]);
    let lost = differences(&left.parts, &State::of(&trial.scratch).parts);
    assert!(lost.is_empty(), "--redo did not bring back {lost:?}\n{said}{}", redo.stdout);
}

#[test]
#[ignore = "needs sqlite3, rsync and make"]
fn undo_puts_all_back_or_names_what_it_kept() {
    let scene = Scratch::new();
    scene.shell(SCENE);
    let seeds = std::env::var("EDWARD_TEST_SEEDS").unwrap_or_else(|_| "0..24".into());
    let (first, end) = seeds.split_once("..").expect("EDWARD_TEST_SEEDS is FIRST..END");
    let waiting = Mutex::new(first.parse::<u64>().unwrap()..end.parse().unwrap());
    let next = || waiting.lock().unwrap().next();
    let failed = Mutex::new(BTreeSet::new());
    let work = || {
        while let Some(seed) = next() {
            let sequence = Sequence::new(seed);
            if panic::catch_unwind(panic::AssertUnwindSafe(|| check(&sequence, &scene))).is_err() {
                eprintln!("EDWARD_TEST_SEEDS={seed}..{} replays that: {sequence:?}\n", seed + 1);
                failed.lock().unwrap().insert(seed);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "of seeds {seeds}, these failed: {failed:?}");
}
