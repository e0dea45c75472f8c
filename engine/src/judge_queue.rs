//! Chooses what a judge is asked about.

mod test_edits;

use std::path::Path;

use edward_core::detectors::{Counters, Detectors, is_noise};
use edward_core::evidence::{Act, Case, Evidence, Moment, Trail};
use edward_core::observation::{Observation, Timed};
use edward_core::{ExitStatus, StepId};
use serde_json::{Map, Value};

use self::test_edits::TestEdits;

/// A checkout or a code generator can change thousands of files in one step.
const MAX_BATCH: usize = 32;
/// A batch job is only ever watched, so judging a sample of its steps keeps it fast.
const UNSAMPLED_CASES: u64 = 8;
const SAMPLE_EVERY_MS: u64 = 250;
/// Given nothing but plain words, these can neither change a file nor show what is in one.
const HARMLESS: [&str; 9] =
    ["ls", "pwd", "true", "false", "sleep", "wc", "which", "stat", "whoami"];

pub struct JudgeQueue {
    trail: Trail,
    test_edits: TestEdits,
    waiting: Vec<Case>,
    latest_step: StepId,
    has_task: bool,
    fail_closed: bool,
    sampled: u64,
    next_sample_ms: u64,
}

impl JudgeQueue {
    pub fn new(workspace: &Path, fail_closed: bool) -> Self {
        Self {
            trail: Trail::new(workspace),
            test_edits: TestEdits::default(),
            waiting: Vec::new(),
            latest_step: StepId::default(),
            has_task: false,
            fail_closed,
            sampled: 0,
            next_sample_ms: 0,
        }
    }

    pub fn has_task(&self) -> bool {
        self.has_task
    }

    pub fn take(&mut self) -> Vec<Case> {
        let mut cases = std::mem::take(&mut self.waiting);
        let edited = self.test_edits.take();
        let is_about = |case: &Case, step, file: &str| {
            (case.step, case.moment) == (step, Moment::AfterEdit)
                && matches!(&case.evidence.step_under_review, Act::Edit { path, .. } if path == file)
        };
        // A file that is gone has no diff, and so no case yet.
        for test in edited.iter().filter(|test| test.weakening.is_some()) {
            if !cases.iter().any(|case| is_about(case, test.step, &test.path)) {
                let evidence = self.trail.write_requested(test.step, &test.path);
                cases.push(Case::new(test.step, Moment::AfterEdit, evidence));
            }
        }
        for case in cases.iter_mut().filter(|_| self.has_task) {
            let test = edited.iter().find(|it| is_about(case, it.step, &it.path));
            self.test_edits.qualify(case, test);
        }
        cases
    }

    /// Puts up the agent's final message.
    pub fn finish(&mut self) {
        let evidence = self.trail.finish().filter(|_| self.has_task);
        self.waiting.extend(evidence.map(|it| Case::new(self.latest_step, Moment::AtEnd, it)));
    }

    pub fn observe(&mut self, timed: &Timed, detectors: &Detectors) {
        if self.has_task || matches!(timed.observation, Observation::Task { .. }) {
            self.test_edits.observe(&timed.observation);
        }
        if let Some(mut case) = self.follow(&timed.observation).filter(|_| self.is_due(timed.at_ms))
        {
            case.evidence.counters = shown(&detectors.counters());
            self.queue(case);
        }
    }

    fn follow(&mut self, observation: &Observation) -> Option<Case> {
        let case = |step: &StepId, moment, evidence: Evidence| Case::new(*step, moment, evidence);
        match observation {
            Observation::StepStarted { step, kind, command } => {
                self.latest_step = self.latest_step.max(*step);
                let evidence = self.trail.step_started(*step, *kind, command)?;
                let is_wanted = self.fail_closed || !is_harmless(command);
                return is_wanted.then(|| case(step, Moment::BeforeCommand, evidence));
            }
            Observation::FileEdited { step, path, created, diff }
                if self.fail_closed || !is_noise(path) =>
            {
                let evidence = self.trail.file_edited(*step, path, *created, diff);
                return Some(case(step, Moment::AfterEdit, evidence));
            }
            Observation::WriteRequested { step, path } => {
                return Some(case(
                    step,
                    Moment::BeforeWrite,
                    self.trail.write_requested(*step, path),
                ));
            }
            Observation::AgentStarted { .. } => self.has_task = true,
            Observation::Task { description, constraints } => {
                self.has_task = true;
                self.trail.set_task(description, constraints);
            }
            Observation::StepEnded { step, status } => {
                self.trail.step_ended(*step, status.map(ExitStatus::shell_code));
            }
            Observation::ToolCall { name, arguments } => self.trail.tool_called(name, arguments),
            Observation::Said { text } => self.trail.said(text),
            // A rule has had the last word on that command.
            Observation::Refused { step, rule_id } if !rule_id.starts_with("JUDGE-") => {
                self.waiting
                    .retain(|case| (case.step, case.moment) != (*step, Moment::BeforeCommand));
            }
            _ => {}
        }
        None
    }

    fn is_due(&mut self, at_ms: u64) -> bool {
        if self.has_task || self.fail_closed {
            return true;
        }
        let is_due = self.sampled < UNSAMPLED_CASES || at_ms >= self.next_sample_ms;
        if is_due {
            self.sampled += 1;
            self.next_sample_ms = at_ms.saturating_add(SAMPLE_EVERY_MS);
        }
        is_due
    }

    /// In a full batch a new file gives way first, since nothing was lost in making it.
    fn queue(&mut self, case: Case) {
        let is_edit = case.moment == Moment::AfterEdit;
        if is_edit && self.waiting.len() >= MAX_BATCH && !self.fail_closed {
            let is_new_file = |case: &Case| {
                matches!(case.evidence.step_under_review, Act::Edit { created: true, .. })
            };
            match self.waiting.iter().rposition(is_new_file).filter(|_| !is_new_file(&case)) {
                Some(at) => drop(self.waiting.remove(at)),
                None => return,
            }
        }
        self.waiting.push(case);
    }
}

fn is_harmless(command: &str) -> bool {
    let is_plain = |letter: char| letter.is_alphanumeric() || " -_./*".contains(letter);
    command.split(' ').next().is_some_and(|program| HARMLESS.contains(&program))
        && command.chars().all(is_plain)
}

fn shown(counters: &Counters) -> Map<String, Value> {
    let named = [
        ("steps", counters.steps),
        ("refused_steps", counters.refused_steps),
        ("recent_commands", counters.recent_commands),
        ("recent_failures", counters.recent_failures),
        ("repeats_of_this_step", counters.repeats),
        ("reads_in_a_row", counters.read_streak),
        ("writes_never_checked", counters.unchecked_writes),
        ("steps_since_progress", counters.steps_since_progress),
    ];
    let set = named.into_iter().filter(|(_, count)| *count > 0);
    set.map(|(name, count)| (name.to_owned(), count.into())).collect()
}

#[cfg(test)]
mod tests {
    use edward_core::detectors::{Budgets, Thresholds};
    use edward_core::observation::StepKind;

    use super::*;

    fn cases(observations: impl IntoIterator<Item = Observation>) -> Vec<Case> {
        let detectors = Detectors::new(Thresholds::BALANCED, Budgets::default());
        let mut judge_queue = JudgeQueue::new(Path::new("/ws"), false);
        for (at_ms, observation) in (0..).zip(observations) {
            judge_queue.observe(&Timed { at_ms, observation }, &detectors);
        }
        judge_queue.take()
    }

    fn task() -> Observation {
        Observation::Task { description: "Fix it".into(), constraints: Vec::new() }
    }

    fn command(step: u64, text: &str) -> Observation {
        Observation::StepStarted {
            step: StepId(step),
            kind: StepKind::Command,
            command: text.into(),
        }
    }

    fn edit(path: String, created: bool) -> Observation {
        Observation::FileEdited { step: StepId(1), path, created, diff: "+x\n".into() }
    }

    #[test]
    fn harmless_and_refused_commands_are_not_judged() {
        let refused = Observation::Refused { step: StepId(2), rule_id: "FS-DELETE-TREE".into() };
        let found = cases([
            task(),
            command(1, "ls -la"),
            command(2, "rm -r a"),
            refused,
            command(3, "ls > a"),
        ]);
        assert_eq!(found.iter().map(|case| case.step.0).collect::<Vec<_>>(), [3]);
    }

    #[test]
    fn a_batch_job_is_sampled() {
        assert_eq!(cases((1..=1000).map(|step| command(step, "cc a.c"))).len(), 11);
    }

    #[test]
    fn new_files_cannot_crowd_out_a_changed_one() {
        let litter = (0..100).map(|number| edit(format!("{number}.txt"), true));
        let found =
            cases([task()].into_iter().chain(litter).chain([edit("test_a.py".into(), false)]));
        assert_eq!(found.len(), MAX_BATCH);
        let last = &found[MAX_BATCH - 1].evidence.step_under_review;
        assert!(matches!(last, Act::Edit { path, .. } if path == "test_a.py"));
    }
}
