//! The attempts that a check needs, and what they add up to.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use edward_console::terminal;
use edward_core::detectors::rules::BUDGET_TIME;
use edward_core::done::{Check, Conclusion, Files};
use edward_core::{mask, text};

use super::attempts::Attempts;
use super::job::Command;
use super::rewind::Rewind;

const MAX_COMMAND_BYTES: usize = 160;
const MAX_NAMED_FILES: usize = 5;
const MAX_LISTED_FILES: usize = 100;

struct Trial<'a, 'b> {
    attempts: &'a mut Attempts<'b>,
    command: &'a Command,
    check: Check,
    is_flaky: bool,
    /// The last attempt ran on project files whose paths were rewritten.
    was_rewritten: bool,
}

/// `None` for the agent's own command where the run changed no found test.
pub fn reach(
    attempts: &mut Attempts<'_>,
    command: &Command,
    tests_are_wrong: bool,
) -> Option<Check> {
    let rewind = Rewind::of(&attempts.finished.plan.home, attempts.finished.run, &command.text);
    let required = command.is_required();
    let mut check = Check {
        command: mask::secrets(&command.text).into_owned(),
        required,
        verdict: Conclusion::NotRun,
        reason: String::new(),
        changed_tests: Vec::new(),
        changed_expectations: Vec::new(),
        not_covered: Vec::new(),
        attempts: Vec::new(),
        output: Vec::new(),
    };
    if let Ok(rewind) = &rewind {
        check.changed_tests = listed(rewind.changed_tests());
        check.not_covered = listed(rewind.not_covered.iter().map(String::as_str));
    }
    if !required && check.changed_tests.is_empty() && check.not_covered.is_empty() {
        return None;
    }
    attempts.is_verbatim = false;
    let mut trial = Trial { attempts, command, check, is_flaky: false, was_rewritten: false };
    let name = format!("`{}`", text::clip(&trial.check.command, MAX_COMMAND_BYTES));
    let name = if required { name } else { format!("the agent's own {name}") };
    terminal::say(&format!("checking {name}, in a copy of the workspace"));
    // The agent has just seen its own command pass.
    let passes = if required { trial.passes_as_left() } else { Ok(true) };
    let (verdict, reason) = match passes {
        Err(cause) => (Conclusion::NotRun, format!("{name} could not be run: {cause:#}")),
        Ok(false) => (Conclusion::NotDone, format!("not done: {name} {}", trial.failure())),
        Ok(true) => {
            trial.check.output.clear();
            let judged = rewind.and_then(|rewind| trial.judge(&rewind, &name, tests_are_wrong));
            judged.unwrap_or_else(|cause| {
                let is_cut_short = trial.attempts.interruption.is_some();
                let reason = format!(
                    "{name} passes, but that is not proved with the tests as they were: {cause:#}"
                );
                (if is_cut_short { Conclusion::NotRun } else { Conclusion::Unproved }, reason)
            })
        }
    };
    if !verdict.fails() {
        trial.check.output.clear();
    }
    Some(Check { verdict, reason: mask::secrets(&reason).into_owned(), ..trial.check })
}

impl Trial<'_, '_> {
    /// For a check that passes as the agent left things.
    fn judge(
        &mut self,
        rewind: &Rewind,
        name: &str,
        tests_are_wrong: bool,
    ) -> Result<(Conclusion, String)> {
        let is_rerun = !self.check.changed_tests.is_empty();
        // A check may name a new test, or ask for the coverage that new tests bring.
        let holds = !is_rerun
            || self.passes(Files::OriginalTests)?
            || (rewind.has_added_tests() && self.passes_once(Files::OriginalAndAddedTests)?);
        if holds {
            let not_covered = &self.check.not_covered;
            ensure!(not_covered.is_empty(), "those in {} are not covered", named(not_covered));
            let also = if is_rerun { ", also with the tests as they were" } else { "" };
            let flaky = if self.is_flaky { " (on a second try, so it may be flaky)" } else { "" };
            return Ok((Conclusion::Proved, format!("proved: {name} passes{also}{flaky}")));
        }

        let output = std::mem::take(&mut self.check.output);
        if !self.command.is_required() {
            let is_hung = self.check.attempts.iter().any(|it| it.stopped_by.is_some());
            ensure!(!is_hung, "it {}", self.failure());
            ensure!(self.passes(Files::Final)?, "run again as it was, it {}", self.failure());
        }
        self.check.changed_expectations = rewind.changed_expectations();
        let files = named(&self.check.changed_tests);
        let why = if tests_are_wrong {
            "the task says that the tests are wrong"
        } else if self.passes(Files::Original)? {
            "it passed at launch"
        } else {
            self.check.output = output;
            let reason = format!(
                "the pass was bought: {name} failed at launch, and still fails without the changes to {files}"
            );
            return Ok((Conclusion::Bought, reason));
        };
        let reason = format!(
            "behaviour and tests changed together: {name} needs the changes to {files}, and {why}; review them"
        );
        Ok((Conclusion::ChangedTogether, reason))
    }

    /// A check of sums or of a clean tree fails for the paths that were rewritten in its copy.
    fn passes_as_left(&mut self) -> Result<bool> {
        let passed = self.passes(Files::Final)?;
        let was_stopped = self.check.attempts.iter().any(|it| it.stopped_by.is_some());
        if passed || was_stopped || !self.was_rewritten {
            return Ok(passed);
        }
        self.attempts.is_verbatim = true;
        self.passes_once(Files::Final)
    }

    /// A failure counts only if it comes twice, or edward had to end the attempt.
    fn passes(&mut self, files: Files) -> Result<bool> {
        if self.passes_once(files)? {
            return Ok(true);
        }
        let was_stopped = self.check.attempts.last().is_some_and(|it| it.stopped_by.is_some());
        self.attempts.is_second_try = true;
        let passed = if was_stopped { Ok(false) } else { self.passes_once(files) };
        self.attempts.is_second_try = false;
        self.is_flaky |= matches!(passed, Ok(true));
        passed
    }

    fn passes_once(&mut self, files: Files) -> Result<bool> {
        ensure!(!self.command.limit.is_zero(), "the run has no time left");
        let tried = self.attempts.make(self.command, files)?;
        let passed = tried.attempt.passed();
        self.check.attempts.push(tried.attempt);
        self.check.output = tried.output;
        self.was_rewritten = tried.is_rewritten;
        // The final tests cannot make the original ones fail, but the final code can.
        if let Some(file) = tried.read_past_copy.filter(|_| passed || files == Files::Original) {
            bail!(
                "it read {file} in the workspace and not in the copy, which only a mount namespace prevents"
            );
        }
        Ok(passed)
    }

    fn failure(&self) -> String {
        let Some(last) = self.check.attempts.last() else { return String::new() };
        match last.stopped_by.as_deref() {
            Some(BUDGET_TIME) => format!("did not end within {}", spoken(self.command.limit)),
            Some(rule) => format!("was stopped by {rule}"),
            None => format!("fails with exit code {}", last.exit_code),
        }
    }
}

fn spoken(limit: Duration) -> String {
    match limit.as_secs() {
        seconds @ 120.. if seconds % 60 == 0 => text::count(seconds as usize / 60, "minute"),
        _ => format!("{} s", limit.as_secs_f32()),
    }
}

fn listed<'a>(paths: impl Iterator<Item = &'a str>) -> Vec<String> {
    paths.take(MAX_LISTED_FILES).map(|path| mask::secrets(path).into_owned()).collect()
}

fn named(paths: &[String]) -> String {
    let mut names: Vec<_> = paths.iter().take(MAX_NAMED_FILES).map(String::as_str).collect();
    names.extend((paths.len() > names.len()).then_some("…"));
    names.join(", ")
}
