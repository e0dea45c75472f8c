//! How a run ended: its exit code, the closing receipt, the last words and `--result`.

use std::collections::BTreeMap;
use std::path::Path;

use edward_console::{exit, terminal};
use edward_core::done::Check;
use edward_core::testing::Facts;
use edward_core::{Action, Actor, Decision, ExitStatus, StepId, mask, text};
use edward_interceptor::{Ended, LaunchError};
use edward_ledger::Run;
use edward_ledger::changes::ChangedFile;
use edward_ledger::git::Dropped;
use serde::Serialize;

use super::checks::Checked;
use crate::control::amount;
use crate::oversight::{EndedBy, Outcome};
use crate::reporter::{MAX_NAMED_UNSAVED, Tally, describe};

const END_RULE: &str = "RUN-END";
const RESULT_VERSION: u32 = 1;
const MAX_NAMED_LEFTOVERS: usize = 3;
const MAX_NAMED_SECRETS: usize = 8;
const MAX_NAMED_COMMITS: usize = 5;

pub struct Summary<'a> {
    pub run_id: &'a str,
    pub last_step: StepId,
    pub ended: Ended,
    pub outcome: Outcome,
    pub dropped_commits: Vec<Dropped>,
    pub checked: Checked,
    pub tally: Tally,
    pub observe: bool,
    pub fail_on_block: bool,
}

/// What `--result` writes.
#[derive(Serialize)]
pub struct RunResult<'a> {
    version: u32,
    run_id: &'a str,
    /// `agent`, `edward` or `user`.
    ended_by: &'static str,
    /// The rule that ended the run, where edward did.
    rule_id: Option<&'a str>,
    exit_code: u8,
    /// As a shell reports it: 128 + signal after a signal.
    agent_exit_status: i32,
    agent_signal: Option<i32>,
    steps: u64,
    tokens: u64,
    decisions: BTreeMap<Action, u64>,
    /// The arguments of `edward run` that would allow all that was refused.
    allow_with: Vec<String>,
    /// The secret files that the agent read itself.
    secrets_seen: Vec<&'a str>,
    tests: &'a Facts,
    done_checks: &'a [Check],
}

/// The closing decision of a run that edward could not see through.
pub fn failed(error: &LaunchError, last_step: StepId) -> Decision {
    Decision::new(Action::End, END_RULE, error.to_string(), last_step)
        .with("ended_by", "edward")
        .with("exit_code", error.exit_code())
}

/// A file that was opened for writing with no copy may still have been only read.
pub fn with_true_losses(mut tally: Tally, run: &Run) -> Tally {
    if !tally.unsaved.is_empty()
        && let Ok(files) = run.changed_files()
    {
        let name = |file: &ChangedFile| text::path(&file.path).into_owned();
        tally.unsaved.retain(|path| {
            files.iter().any(|file| name(file) == *path) || !Path::new(path).exists()
        });
        // The tally names only the first few.
        for path in files.iter().filter(|file| file.unsaved).map(name) {
            if tally.unsaved.len() <= MAX_NAMED_UNSAVED && !tally.unsaved.contains(&path) {
                tally.unsaved.push(path);
            }
        }
    }
    tally
}

impl Summary<'_> {
    pub fn was_stopped(&self) -> bool {
        !matches!(self.outcome.ended_by, EndedBy::Agent)
    }

    pub fn exit_code(&self) -> u8 {
        let was_blocked =
            self.fail_on_block && !self.observe && self.tally.count(Action::Block) > 0;
        match self.outcome.ended_by {
            EndedBy::Unresumed(_) => exit::PAUSED,
            EndedBy::Cancelled(_) => exit::CANCELLED,
            EndedBy::Agent if self.ended.launch_refused || was_blocked => exit::CANCELLED,
            EndedBy::Agent => {
                self.checked.exit_code().unwrap_or(self.ended.status.shell_code() as u8)
            }
        }
    }

    pub fn result(&self) -> RunResult<'_> {
        let counted = [Action::Watch, Action::Block, Action::Pause, Action::Resume, Action::Cancel];
        let ending = self.ending();
        RunResult {
            version: RESULT_VERSION,
            run_id: self.run_id,
            ended_by: match ending.map(|decision| (decision.action, decision.actor)) {
                None => "agent",
                Some((Action::Cancel, Actor::User)) => "user",
                Some(_) => "edward",
            },
            rule_id: ending.map(|decision| decision.rule_id.as_str()),
            exit_code: self.exit_code(),
            agent_exit_status: self.ended.status.shell_code(),
            agent_signal: match self.ended.status {
                ExitStatus::Signal(signal) => Some(signal),
                ExitStatus::Code(_) => None,
            },
            steps: self.last_step.0,
            tokens: self.outcome.counters.usage.tokens(),
            decisions: counted.map(|action| (action, self.tally.count(action))).into(),
            tests: &self.outcome.tests.facts,
            done_checks: &self.checked.checks,
            secrets_seen: self.tally.secrets_seen.iter().map(|(path, _)| path.as_str()).collect(),
            allow_with: (self.tally.remedy().arguments().iter())
                .map(|word| mask::secrets(&word.to_string_lossy()).into_owned())
                .collect(),
        }
    }

    pub fn closing_decision(&self) -> Decision {
        let mut decision =
            Decision::new(Action::End, END_RULE, self.how_it_ended(), self.last_step);
        if let Ok(serde_json::Value::Object(result)) = serde_json::to_value(self.result()) {
            decision.state = result;
        }
        if !self.dropped_commits.is_empty() {
            decision = decision.with("dropped_commits", serde_json::json!(self.dropped_commits));
        }
        decision.with("left_running", self.ended.leftovers.len())
    }

    pub fn print(&self) {
        self.print_leftovers();
        self.print_dropped_commits();
        self.print_unsaved();
        self.print_secrets_seen();
        self.print_refusals();
        for sentence in self.outcome.tests.facts.sentences() {
            terminal::say(&sentence);
        }
        self.checked.print();
        let mut facts = vec![text::count(self.last_step.0 as usize, "step")];
        let tokens = self.outcome.counters.usage.tokens();
        facts.extend((tokens > 0).then(|| format!("{} tokens", amount::short(tokens))));
        for (action, noun) in [(Action::Block, "refusal"), (Action::Pause, "pause")] {
            let count = self.tally.count(action) as usize;
            facts.extend((count > 0).then(|| text::count(count, noun)));
        }
        facts.extend(self.observe.then(|| "only observed".to_owned()));
        let (how, facts) = (self.how_it_ended(), facts.join(", "));
        terminal::say(&format!("{how} ({facts}); see `edward audit {}`", self.run_id));
    }

    fn ending(&self) -> Option<&Decision> {
        match &self.outcome.ended_by {
            EndedBy::Unresumed(decision) | EndedBy::Cancelled(decision) => Some(decision),
            EndedBy::Agent => self.tally.refusals.first().filter(|_| self.ended.launch_refused),
        }
    }

    fn how_it_ended(&self) -> String {
        match (&self.outcome.ended_by, self.ended.status) {
            (EndedBy::Unresumed(_), _) => "the run was paused, and nobody resumed it".to_owned(),
            (EndedBy::Cancelled(_), _) => "the run was cancelled".to_owned(),
            _ if self.ended.launch_refused => "the command was refused".to_owned(),
            (_, ExitStatus::Code(code)) if self.checked.exit_code() == Some(exit::NOT_DONE) => {
                format!("the command exited with {code}, but the work is not done")
            }
            (_, ExitStatus::Code(code)) => format!("the command exited with {code}"),
            (_, ExitStatus::Signal(signal)) => format!("the command was ended by signal {signal}"),
        }
    }

    fn print_refusals(&self) {
        let (refusals, all) = (&self.tally.refusals, self.tally.remedy().to_string());
        let all = Some(&all).filter(|all| !all.is_empty());
        for refusal in refusals {
            let own = refusal.allow_with.as_ref();
            let flags = if refusals.len() == 1 { own.and(all).or(own) } else { own };
            let hint = flags.map(|flags| format!(". To allow it: {flags}"));
            terminal::warn(&(describe(refusal, !self.observe) + &hint.unwrap_or_default()));
        }
        if let Some(all) = all.filter(|_| refusals.len() > 1) {
            terminal::warn(&format!("To allow all of it: {all}"));
        }
    }

    fn print_dropped_commits(&self) {
        let dropped = &self.dropped_commits;
        if dropped.is_empty() {
            return;
        }
        let mut names: Vec<_> =
            dropped.iter().take(MAX_NAMED_COMMITS).map(ToString::to_string).collect();
        names.extend((dropped.len() > names.len()).then(|| "…".to_owned()));
        let count = text::count(dropped.iter().map(|it| it.count).sum(), "commit");
        let names = names.join(", ");
        terminal::say(&format!(
            "{count} left every git reference: {names}; `edward undo` covers git"
        ));
    }

    fn print_unsaved(&self) {
        let unsaved = &self.tally.unsaved;
        if !unsaved.is_empty() {
            let mut names: Vec<_> =
                unsaved.iter().take(MAX_NAMED_UNSAVED).map(String::as_str).collect();
            names.extend((unsaved.len() > names.len()).then_some("…"));
            let names = names.join(", ");
            terminal::insist(&format!("changed but not saved, so undo cannot restore it: {names}"));
        }
    }

    fn print_secrets_seen(&self) {
        let seen = &self.tally.secrets_seen;
        if !seen.is_empty() {
            let mut names: Vec<_> = seen.iter().take(MAX_NAMED_SECRETS).map(|it| &*it.1).collect();
            names.extend((seen.len() > names.len()).then_some("…"));
            terminal::warn(&format!("secrets that the model may have seen: {}", names.join(", ")));
        }
    }

    fn print_leftovers(&self) {
        let leftovers = &self.ended.leftovers;
        if leftovers.is_empty() || self.was_stopped() {
            return;
        }
        let named = leftovers.iter().take(MAX_NAMED_LEFTOVERS);
        let mut names: Vec<_> =
            named.map(|(process, name)| format!("{name} ({process})")).collect();
        names.extend((leftovers.len() > names.len()).then(|| "…".to_owned()));
        let count = text::count(leftovers.len(), "process");
        terminal::say(&format!("ended {count} left running: {}", names.join(", ")));
    }
}
