//! The engine and the guards as tables, against a fake host and with no process.
//!
//! A script is calls of one process, parted by `;`. Its outcome is that of the last call.

mod fake_host;
mod tables;

use std::path::{Path, PathBuf};

use edward_core::host::Host;
use edward_core::{Exec, FileKind, Operation, Pid, StepId, Target, WriteMode};
use edward_policy::About;
use edward_policy::files::{Caller, FileSettings, Surroundings};
use edward_policy::rules::{NoProcess, RuleSet};

use self::fake_host::{FakeHost, WORKSPACE};
use crate::{Attempt, Engine, Mode, Resolution, resolve};

const CALLER: Caller = Caller { step: StepId(1), process: Pid(2), thread: Pid(2), is_agent: false };

struct Case {
    host: FakeHost,
    engine: Engine,
}

impl Case {
    /// In `files`, `+` marks a tracked file and `!` one with the user's uncommitted changes.
    fn new(files: &str, settings: &FileSettings) -> Self {
        let mut host = FakeHost::default();
        for word in files.split_whitespace().chain([".git/HEAD", "/usr/bin/git"]) {
            let file = path(word.trim_start_matches(['+', '!']));
            host.add(
                &file,
                if word.contains("/dev/sd") { FileKind::BlockDevice } else { FileKind::File },
            );
            host.tracked.extend(word.starts_with(['+', '!']).then(|| file.clone()));
            host.edited.extend(word.starts_with('!').then_some(file));
        }
        // The last two are stray values, which must open up neither the home nor the system.
        let variables = [("HOME", "/h"), ("XDG_CACHE_HOME", "/h"), ("TMPDIR", "/")];
        let surroundings = Surroundings {
            workspace: WORKSPACE.into(),
            variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
            supervisor_paths: vec!["/h/.local/state/edward".into()],
        };
        let engine = Engine::for_text(&RuleSet::default(), settings, &surroundings, &host).unwrap();
        Self { host, engine }
    }

    /// The refusing rule with its remedy, or the class in which the target is saved.
    fn play(&self, script: &str) -> String {
        script.split(';').map(|call| self.call(call.trim())).last().unwrap()
    }

    fn call(&self, call: &str) -> String {
        let words: Vec<_> = call.split(' ').collect();
        let target = |word: &str| Target::new(path(word), self.host.facts(&path(word)));
        let operation = match words[..] {
            ["read", file] => return self.read(file),
            ["confirm"] => {
                self.engine.guard().confirm_creations(&self.host);
                return String::new();
            }
            ["another-makes", file] => return self.another_makes(file),
            ["create" | "burst" | "failed-burst", file] => {
                Operation::Create { target: target(file), kind: FileKind::File }
            }
            ["mkdir", it] => Operation::Create { target: target(it), kind: FileKind::Directory },
            ["write", file] => Operation::Write { target: target(file), mode: WriteMode::InPlace },
            ["truncate", it] => {
                Operation::Write { target: target(it), mode: WriteMode::Truncate(0) }
            }
            ["remove", file] => Operation::Remove { target: target(file) },
            ["rename", from, to] => {
                Operation::Rename { from: target(from), to: target(to), exchange: false }
            }
            ["exec" | "failed-exec", ref argv @ ..] => Operation::Exec(Exec {
                program: Path::new("/usr/bin").join(argv[0]),
                argv: argv.iter().map(Into::into).collect(),
                cwd: WORKSPACE.into(),
            }),
            _ => panic!("no such call: {call}"),
        };
        let (engine, guard) = (&self.engine, self.engine.guard());
        match operation.target().filter(|_| words[0].ends_with("burst")) {
            Some(target) => guard.settle_in_burst(CALLER, target, &self.host),
            None => guard.settle(CALLER, &operation, &self.host),
        }
        let attempt = Attempt { caller: CALLER, operation: &operation, process: &NoProcess };
        let assessment = engine.assess(attempt, &self.host);
        assert_eq!(
            engine.assess(attempt, &self.host).findings,
            assessment.findings,
            "it changed something"
        );
        if let Resolution::Deny(finding) = resolve(&assessment.findings, Mode::Enforce) {
            match (&finding.about, operation.target()) {
                (About::OptionalCache, _) => return "declined".to_owned(),
                (About::Removal(_), Some(target)) => guard.halt(CALLER, target, &finding),
                _ => {}
            }
            let remedy = finding.remedy.map(|grant| format!(" {grant}"));
            return finding.rule_id + &remedy.unwrap_or_default();
        }
        engine.commit(assessment.delta, &self.host);
        if !words[0].starts_with("failed-") {
            self.host.perform(CALLER.process, &operation);
        }
        format!("{:?}", assessment.save.target)
    }

    fn read(&self, file: &str) -> String {
        self.host.opened.borrow_mut().push(path(file));
        String::new()
    }

    fn another_makes(&self, file: &str) -> String {
        self.host.add(&path(file), FileKind::File);
        String::new()
    }

    fn to_put_back(&self) -> String {
        let mut paths: Vec<_> = self.engine.guard().to_put_back(CALLER.step).into_iter().collect();
        paths.sort();
        let names =
            paths.iter().map(|path| path.strip_prefix(WORKSPACE).unwrap().to_str().unwrap());
        names.collect::<Vec<_>>().join(" ")
    }
}

fn path(word: &str) -> PathBuf {
    word.strip_prefix("~/")
        .map_or_else(|| Path::new(WORKSPACE).join(word), |it| Path::new("/h").join(it))
}

#[track_caller]
fn check(settings: &FileSettings, rows: &[(&str, &str, &str)]) {
    for (files, script, expected) in rows {
        let outcome = Case::new(files, settings).play(script);
        assert!(
            outcome.starts_with(expected),
            "with {files}, `{script}` gave {outcome}, not {expected}"
        );
    }
}
