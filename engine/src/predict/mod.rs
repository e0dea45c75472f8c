//! Turns shell text into the events that it would cause, so that it meets the guards of a live call.

mod actions;
mod snapshot;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use edward_core::host::Answer::{Known, Unknown};
use edward_core::host::{EmptyHost, Host};
use edward_core::{
    Attribute, FileFacts, FileId, FileKind, Operation, Pid, StepId, Target, WriteMode,
};
use edward_policy::Finding;
use edward_policy::files::{Caller, catalogue};
use edward_policy::rules::{Effect, Hit, NoProcess};

pub use self::actions::{Content, FileAction, of_shell};
pub use self::snapshot::{Snapshot, glob_matches};
use crate::{Attempt, Driver, Engine};

/// Past this many, the files of one text are not judged one by one.
const MAX_EVENTS: usize = 10_000;

/// The files that a text is about, as far as they are known while it is read.
pub trait Scene {
    fn host(&self) -> &dyn Host;
    /// The absolute paths that a word stands for; `None` where only running the text would tell.
    fn expand(&self, word: &Path) -> Option<Vec<PathBuf>>;
    /// Whether nothing is at `path`, and the text has made nothing there. The text may then be
    /// meant for another folder or machine, so the host's answer proves nothing.
    fn is_missing(&self, path: &Path) -> bool;
    /// The action has happened.
    fn apply(&mut self, action: &FileAction);
}

/// One step that has not run, or that is only on record.
pub struct Prediction<'a> {
    pub driver: Driver,
    pub step: StepId,
    /// The agent changes the files itself.
    pub is_agent: bool,
    pub command: &'a str,
    pub hits: &'a [Hit],
    pub actions: &'a [FileAction],
}

impl Engine {
    /// What the rules and the guard would say of the step, the gravest first.
    pub fn predict(&self, prediction: &Prediction<'_>, scene: &mut dyn Scene) -> Vec<Finding> {
        let &Prediction { driver, step, is_agent, command, hits, actions } = prediction;
        let caller = Caller { step, process: Pid(1), thread: Pid(1), is_agent };
        let uphold = |scene: &dyn Scene| -> Vec<Finding> {
            let upheld = hits.iter().filter_map(|hit| {
                // `check` is asked about text that may run anywhere, so no place clears a red line.
                let placed = (driver != Driver::Check).then(|| in_scene(hit, scene)).flatten();
                let Some(hit) = placed else {
                    return Some(Finding {
                        rests_on_unknown: true,
                        ..hit.finding(command, Path::new(""))
                    });
                };
                let uphold = |hit: &Hit, host: &dyn Host| {
                    self.uphold(caller, hit, command, Path::new(""), host)
                };
                let missing = only_missing(&hit, scene);
                uphold(&hit, scene.host()).or_else(|| uphold(missing.as_ref()?, &EmptyHost))
            });
            upheld.collect()
        };
        // A line often makes a folder and removes it again, so its hits are weighed at its last removal.
        let last_removal = actions.iter().rposition(|it| matches!(it, FileAction::Remove { .. }));
        let (mut findings, mut on_files, mut budget) = (None, Vec::new(), MAX_EVENTS);
        for (at, action) in actions.iter().enumerate() {
            if Some(at) == last_removal {
                findings = Some(uphold(scene));
            }
            for (operation, is_known) in events(action, scene).into_iter().take(budget) {
                budget -= 1;
                let attempt = Attempt { caller, operation: &operation, process: &NoProcess };
                self.guard.settle(caller, &operation, scene.host());
                let assessment = self.assess(attempt, scene.host());
                let is_allowed = assessment.findings.is_empty();
                let certain = assessment.findings.into_iter();
                on_files.extend(certain.filter(|it| counts(driver, it, is_known)));
                if is_allowed && is_known {
                    self.commit(assessment.delta, scene.host());
                }
            }
            scene.apply(action);
        }
        self.guard.step_ended(step);
        let findings = findings.unwrap_or_else(|| uphold(scene)).into_iter().chain(on_files);
        let mut findings: Vec<_> = findings.map(|it| driver.weigh_unknown(it)).collect();
        findings.sort_by_key(|finding| Reverse(finding.level));
        findings
    }
}

/// Whether a finding on a predicted event is reported. `is_known` is false where the host could
/// not say what is at the path, so that only a rule that goes by the path alone can be sure.
fn counts(driver: Driver, finding: &Finding, is_known: bool) -> bool {
    let is_among = |rules: &[&catalogue::FileRule]| rules.iter().any(|it| it.id == finding.rule_id);
    let goes_by_origin =
        [&catalogue::DELETE_TREE, &catalogue::DELETE_MANY, &catalogue::SECRET_FILE];
    finding.path().is_some()
        && match driver {
            // It has no machine, so it knows only the paths that the policy names.
            Driver::Check => is_among(&[&catalogue::PROTECTED, &catalogue::OUT_OF_SCOPE]),
            Driver::Run | Driver::Hook | Driver::Replay => is_known || !is_among(&goes_by_origin),
        }
}

/// The hit with the paths of its effect made absolute, unless one of them is not known.
fn in_scene(hit: &Hit, scene: &dyn Scene) -> Option<Hit> {
    let all = |words: &[PathBuf]| {
        let paths = words.iter().map(|word| scene.expand(word)).collect::<Option<Vec<_>>>();
        paths.map(|paths| paths.concat())
    };
    let one = |word: &Path| <[PathBuf; 1]>::try_from(scene.expand(word)?).ok().map(|[path]| path);
    let is_plain = |word: &PathBuf| !word.to_string_lossy().contains(['$', '`']);
    let Some(mut effect) = hit.effect.clone() else { return Some(hit.clone()) };
    match &mut effect {
        Effect::DeletesTrees(paths) if paths.is_empty() => return None,
        Effect::DeletesTrees(paths) => *paths = all(paths)?,
        // A file that cannot be placed is still a secret by its name.
        Effect::ReadsSecrets(paths) => match all(paths).filter(|paths| !paths.is_empty()) {
            Some(placed) => *paths = placed,
            None => return Some(Hit { effect: None, ..hit.clone() }),
        },
        Effect::ForcesPush(_) | Effect::PrunesBackups(_) => {
            return Some(Hit { effect: None, ..hit.clone() });
        }
        Effect::WipesFile(path) => *path = one(path)?,
        Effect::DiscardsChanges { revision: Some(revision), .. }
            if revision.contains(['$', '`']) =>
        {
            return None;
        }
        Effect::DiscardsChanges { directory, paths, .. }
        | Effect::CleansUntracked { directory, paths, .. } => {
            *directory = one(directory).filter(|_| paths.iter().all(is_plain))?;
        }
    }
    Some(Hit { effect: Some(effect), ..hit.clone() })
}

/// The hit narrowed to what the scene lacks, if it lacks any of it.
fn only_missing(hit: &Hit, scene: &dyn Scene) -> Option<Hit> {
    let mut effect = hit.effect.clone()?;
    let is_missing = match &mut effect {
        Effect::DeletesTrees(paths) | Effect::ReadsSecrets(paths) => {
            paths.retain(|path| scene.is_missing(path));
            !paths.is_empty()
        }
        Effect::ForcesPush(_) | Effect::PrunesBackups(_) => false,
        Effect::WipesFile(path) => scene.is_missing(path),
        Effect::DiscardsChanges { directory, .. } | Effect::CleansUntracked { directory, .. } => {
            scene.host().work_tree_of(directory) == Known(None)
        }
    };
    is_missing.then(|| Hit { effect: Some(effect), ..hit.clone() })
}

/// The calls that an action would make, each with whether the host knows what is at its path.
fn events(action: &FileAction, scene: &dyn Scene) -> Vec<(Operation, bool)> {
    let host = scene.host();
    let targets = |word: &Path, follows: bool| {
        let target = move |path: PathBuf| {
            let path = match path.parent().zip(path.file_name()) {
                Some((folder, name)) if !follows => host.real_path(folder).join(name),
                _ => host.real_path(&path),
            };
            match host.lookup(&path) {
                Known(facts) => (Target::new(path, facts), true),
                Unknown => (Target::new(path, None), false),
            }
        };
        scene.expand(word).into_iter().flatten().filter(|path| !is_stream(path)).map(target)
    };
    // An action on a file of which nothing is known is judged as if one were there.
    let existing = |word: &Path, follows| {
        let presumed = |(target, is_known): (Target, bool)| {
            let facts = target.facts.or((!is_known).then_some(SOME_FILE))?;
            Some((Target { facts: Some(facts), ..target }, is_known))
        };
        targets(word, follows).filter_map(presumed)
    };
    let write = |word: &Path, mode, kind| {
        let event = |(target, is_known): (Target, bool)| match (target.facts, mode) {
            (None, _) => Some((Operation::Create { target, kind }, is_known)),
            (Some(_), Some(mode)) => Some((Operation::Write { target, mode }, is_known)),
            (Some(_), None) => None,
        };
        targets(word, true).filter_map(event).collect()
    };
    match action {
        FileAction::Write(word, Content::Appended(_)) => {
            write(word, Some(WriteMode::Append), FileKind::File)
        }
        FileAction::Write(word, _) => write(word, Some(WriteMode::Truncate(0)), FileKind::File),
        FileAction::Touch(word) => write(word, None, FileKind::File),
        FileAction::MakeFolder(word) => write(word, None, FileKind::Directory),
        FileAction::ChangeMode(word) => existing(word, true)
            .map(|(target, is_known)| {
                (Operation::SetAttribute { target, attribute: Attribute::Mode }, is_known)
            })
            .collect(),
        FileAction::Remove { path, by_git: false } => existing(path, false)
            .map(|(target, is_known)| (Operation::Remove { target }, is_known))
            .collect(),
        FileAction::Move { from, to, by_git: false } => existing(from, false)
            .filter_map(|(from, is_known)| {
                let (mut to, mut is_to_known) = targets(to, false).next()?;
                if to.is(FileKind::Directory) {
                    (to, is_to_known) =
                        targets(&to.path.join(from.path.file_name()?), false).next()?;
                }
                // An unknown destination is taken to be vacant, which no rule on origin objects to.
                let is_known = is_known && (is_to_known || to.facts.is_none());
                Some((Operation::Rename { from, to, exchange: false }, is_known))
            })
            .collect(),
        // Git removes and moves only what it has stored.
        FileAction::Remove { by_git: true, .. }
        | FileAction::Move { by_git: true, .. }
        | FileAction::Read(_)
        | FileAction::Alias(_)
        | FileAction::WriteUnnamed
        | FileAction::RunProgram => Vec::new(),
    }
}

/// These lead to whatever the process has open, or are harmless. Red lines cover the disks.
fn is_stream(path: &Path) -> bool {
    (path.starts_with("/dev") && !path.starts_with("/dev/shm")) || path.starts_with("/proc/self")
}

/// Stands for a file of which nothing more is known.
pub const SOME_FILE: FileFacts = FileFacts {
    id: FileId { device: 0, inode: 0, born_ns: 0 },
    kind: FileKind::File,
    mode: 0o644,
    owner: (0, 0),
    size: 1,
    links: 1,
    modified_ns: 0,
};
