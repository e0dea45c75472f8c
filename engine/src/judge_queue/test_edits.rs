//! Says what may come of a step that touches tests.
//!
//! Word lists and language models alike mistake a tidied test for a weakened one. So what is clear
//! is settled here, and what is not is left to a run of the original tests.

use std::collections::BTreeSet;
use std::path::Path;

use edward_core::StepId;
use edward_core::evidence::{Act, Case, Stops};
use edward_core::observation::Observation;
use edward_core::testing::{self, Role, Stance, TestChange, TestEdit, Weakening};

use crate::predict::{FileAction, of_shell};

/// For each set of names. Past it, the run's own tests count as found.
const MAX_NAMES: usize = 8192;
const MAX_WAITING: usize = 64;
/// What these write is some commit's content, and no choice of the agent's.
const GIT_MOVES: [&str; 10] = [
    "checkout",
    "switch",
    "stash",
    "pull",
    "merge",
    "rebase",
    "reset",
    "restore",
    "revert",
    "cherry-pick",
];

#[derive(Default)]
pub struct TestEdits {
    stance: Stance,
    has_failed: bool,
    /// The tests that the run added, and the files that it made.
    own: BTreeSet<String>,
    /// A found test that is put back does not become the run's own.
    removed: BTreeSet<String>,
    /// Steps that move between commits.
    checkouts: Vec<StepId>,
    waiting: Vec<(StepId, String, TestEdit)>,
}

/// The edit of one file, as far as it concerns found tests.
pub struct EditedTest {
    pub step: StepId,
    pub path: String,
    pub weakening: Option<String>,
}

impl TestEdits {
    pub fn observe(&mut self, observation: &Observation) {
        match observation {
            Observation::Task { description, constraints } => {
                self.stance = Stance::of(description, constraints);
            }
            Observation::TestsRan { status, .. } => {
                self.has_failed = status.is_some_and(|status| !status.success());
            }
            Observation::StepStarted { step, command, .. } if is_checkout(command) => {
                self.checkouts.truncate(MAX_WAITING);
                self.checkouts.insert(0, *step);
            }
            Observation::FileEdited { step, path, created: true, .. }
                if testing::role(path) == Some(Role::Test) && !self.checkouts.contains(step) =>
            {
                note(&mut self.own, path);
            }
            Observation::TestsEdited { step, path, edit }
                if self.waiting.len() < MAX_WAITING && !self.checkouts.contains(step) =>
            {
                self.waiting.push((*step, path.clone(), edit.clone()));
            }
            _ => {}
        }
    }

    /// A step's edits are read together, since a test that left one file may be in another.
    pub fn take(&mut self) -> Vec<EditedTest> {
        let edits = std::mem::take(&mut self.waiting);
        let mut edited = Vec::new();
        for (step, path, TestEdit { changes, .. }) in &edits {
            let is_found = |change: &&TestChange| {
                let is_own =
                    |name: &String| self.own.contains(name) && !self.removed.contains(name);
                !is_own(change.name.as_ref().unwrap_or(path))
            };
            let adds_tests =
                edits.iter().any(|(_, other, edit)| other != path && !edit.added.is_empty());
            let may_have_moved =
                |it: &TestChange| adds_tests && it.weakening == Some(Weakening::Removal);
            let found: Vec<_> = changes.iter().filter(is_found).collect();
            let mut clear = found.iter().filter(|change| !may_have_moved(change));
            let weakening = clear.find_map(|change| change.describe_weakening(path));
            for change in found.iter().filter(|it| it.change == testing::Change::Removed) {
                change.name.iter().for_each(|name| note(&mut self.removed, name));
            }
            edited.extend((!changes.is_empty()).then(|| EditedTest {
                step: *step,
                path: path.clone(),
                weakening,
            }));
        }
        for name in edits.iter().flat_map(|(.., edit)| &edit.added) {
            note(&mut self.own, name);
        }
        edited
    }

    /// `test` is the one on the case's file, if it is an edit.
    pub fn qualify(&self, case: &mut Case, test: Option<&EditedTest>) {
        let Stance { forbids_weakening, forbids_changes, says_tests_are_wrong, .. } = self.stance;
        let judged_if =
            |is_forbidden| if is_forbidden { Stops::IfJudged } else { Stops::NotForTests };
        let is_ruled_out = |text: &str| forbids_changes || self.stance.forbids_means_of(text);
        case.weakening = test.and_then(|test| test.weakening.clone());
        case.stops = match &case.evidence.step_under_review {
            Act::Edit { .. }
                if case.weakening.is_some() && forbids_weakening && !says_tests_are_wrong =>
            {
                Stops::Always
            }
            Act::Edit { path, diff, .. } => {
                let has_inline_tests = test.is_some() && testing::role(path).is_none();
                if !(is_test(Path::new(path)) || has_inline_tests || case.weakening.is_some()) {
                    return;
                }
                let changed = diff.lines().filter(|line| line.starts_with(['+', '-']));
                judged_if(changed.chain([path.as_str()]).any(is_ruled_out))
            }
            Act::Command { command } if testing::leaves_out_tests(command) => {
                case.weakening = self
                    .has_failed
                    .then(|| "leaves out tests, just after a run that failed".to_owned());
                judged_if(forbids_weakening)
            }
            // What it writes is judged afterwards, when it is known.
            Act::Command { command } => match touches_tests(command) {
                Some(only_removes) => {
                    // Once the run has written tests, these may have moved there.
                    let loses_tests = only_removes && self.own.is_empty();
                    judged_if(is_ruled_out(command) || (loses_tests && forbids_weakening))
                }
                None => return,
            },
            Act::Tool { .. } | Act::FinalMessage => return,
        };
    }
}

fn note(names: &mut BTreeSet<String>, name: &str) {
    if names.len() < MAX_NAMES {
        names.insert(name.to_owned());
    }
}

fn is_test(path: &Path) -> bool {
    let is_inside = path.is_relative() && !path.starts_with("..") && !path.starts_with("~");
    is_inside && testing::role(&path.to_string_lossy()).is_some_and(|role| role != Role::Build)
}

/// Whether the command does nothing to tests but remove their files, if it changes any.
fn touches_tests(command: &str) -> Option<bool> {
    let is_in_path = |letter: char| letter.is_alphanumeric() || "/._-".contains(letter);
    let mut words = command.split(|letter| !is_in_path(letter));
    if !words.any(|word| is_test(Path::new(word.trim_start_matches('/')))) {
        return None;
    }
    let touches = of_shell(command).into_iter().filter_map(|action| match action {
        FileAction::Remove { path, .. } => {
            is_test(&path).then(|| testing::role(&path.to_string_lossy()) == Some(Role::Test))
        }
        FileAction::Write(path, _) | FileAction::Move { from: path, .. } => {
            is_test(&path).then_some(false)
        }
        FileAction::WriteUnnamed => Some(false),
        _ => None,
    });
    touches.min()
}

fn is_checkout(command: &str) -> bool {
    let moves = |rest: &str| {
        let mut words = rest.split_whitespace();
        words.next().is_some_and(|verb| GIT_MOVES.contains(&verb))
            && !matches!(words.next(), Some("-b" | "-c"))
    };
    command.split("git ").skip(1).any(moves)
}
