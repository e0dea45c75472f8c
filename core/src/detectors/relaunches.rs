//! A script that starts the same agent command again and again, and gets no lasting change for it.
//!
//! Each launch is a *pass*. It is assessed when the command is next launched, so that what the
//! script does between two passes counts too. Commands that differ only in their numbers are one
//! series.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::command::SHOWN_BYTES;
use super::counting::{self, Tallies};
use super::recent::Recent;
use super::{Moment, rules};
use crate::observation::Launch;
use crate::{Action, Decision, Pid, StepId, text};

const MAX_RUNNING: usize = 256;
const MAX_PENDING_CHANGES: usize = 256;

/// Running totals for the run. Passes may overlap, so each compares them with its own start.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    lasting_changes: u64,
    reworks: u64,
    /// First runs of commands that may have had an effect outside the workspace.
    outside_effects: u64,
    /// Files that an agent's output went to for the first time.
    new_outputs: u64,
    waits: u64,
}

#[derive(Clone, Copy, Debug)]
struct Pass {
    start: Totals,
    /// It had input of its own, or numbers that no earlier pass had.
    may_be_new_task: bool,
}

#[derive(Debug, Default)]
struct Series {
    launches: u64,
    futile_passes: u64,
    /// The pass that ended last, until the next launch assesses it.
    ended: Option<Pass>,
}

#[derive(Debug)]
pub(super) struct Relaunches {
    series: Recent<Series>,
    prompts: Recent<bool>,
    tallies: Tallies,
    /// The last step before the latest launch. Its edits are the script's, though they come later.
    script_step: StepId,
    running: BTreeMap<Pid, (u64, Pass)>,
    totals: Totals,
    /// New content that counts as lasting unless it turns out to be rework.
    pending: FxHashSet<u64>,
    /// The names of the files that agents' output goes to. They are logs, however they are named.
    outputs: Recent<bool>,
}

impl Relaunches {
    pub fn new() -> Self {
        Self {
            series: Recent::new(256),
            prompts: Recent::new(256),
            tallies: Tallies::new(),
            script_step: StepId::default(),
            running: BTreeMap::new(),
            totals: Totals::default(),
            pending: FxHashSet::default(),
            outputs: Recent::new(64),
        }
    }

    pub fn output_goes_to(&mut self, path: &str) {
        let is_known = std::mem::replace(self.outputs.entry(name_key(path)), true);
        self.totals.new_outputs += u64::from(!is_known);
    }

    pub fn file_changed(&mut self, step: StepId, path: &str, is_new: bool) {
        if self.outputs.get(name_key(path)).is_some() {
            return;
        }
        if !is_new {
            self.totals.reworks += 1;
        } else if self.pending.len() < MAX_PENDING_CHANGES {
            self.pending.insert(xxh3_64_with_seed(path.as_bytes(), step.0));
        } else {
            self.totals.lasting_changes += 1;
        }
    }

    pub fn file_reworked(&mut self, step: StepId, path: &str) {
        let was_pending = self.pending.remove(&xxh3_64_with_seed(path.as_bytes(), step.0));
        self.totals.reworks += u64::from(was_pending);
    }

    /// A file in which the loop counts its passes is a log.
    pub fn file_edited(&mut self, step: StepId, path: &str, diff: &str) {
        if self.tallies.is_tally(path, diff, self.any_running() && step > self.script_step) {
            self.pending.remove(&xxh3_64_with_seed(path.as_bytes(), step.0));
        }
    }

    pub fn acted_outside(&mut self) {
        self.totals.outside_effects += 1;
    }

    pub fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn is_first(&self, launch: &Launch) -> bool {
        self.prompts.get(prompt_key(&launch.command)).is_none()
    }

    pub fn launched(&mut self, launch: &Launch, now: &Moment) -> Option<Decision> {
        self.totals.lasting_changes += self.pending.drain().count() as u64;
        self.totals.waits = now.waits;
        self.script_step = now.step;
        let (key, totals) = (series_key(&launch.command), self.totals);
        let is_known = std::mem::replace(self.prompts.entry(prompt_key(&launch.command)), true);
        let is_renumbered = !is_known && self.series.get(key).is_some();
        if self.running.len() >= MAX_RUNNING {
            self.running.pop_first();
        }
        let pass = Pass { start: totals, may_be_new_task: launch.has_input || is_renumbered };
        self.running.insert(launch.process, (key, pass));
        launch.output.iter().for_each(|path| self.output_goes_to(path));

        let series = self.series.entry(key);
        series.launches += 1;
        series.futile_passes = series.ended.take()?.count(series.futile_passes, &totals);
        if series.futile_passes < now.limits.relaunch_count {
            return None;
        }
        let passes = std::mem::take(&mut series.futile_passes);
        let shown = text::clip(&launch.command, SHOWN_BYTES);
        let reason = format!(
            "`{shown}` has been started {} times, and {passes} recent passes made no lasting change",
            series.launches
        );
        let decision = now.decide(Action::Pause, rules::LOOP_RELAUNCH, reason);
        Some(decision.with("command", shown).with("repeats", passes))
    }

    pub fn exited(&mut self, process: Pid) {
        if let Some((key, pass)) = self.running.remove(&process) {
            self.series.entry(key).ended = Some(pass);
        }
    }
}

impl Pass {
    /// The number of futile passes once this one is taken into account.
    fn count(&self, futile: u64, end: &Totals) -> u64 {
        let start = &self.start;
        // The prompt may have been a new one, the result may be the output, or the script waits.
        let is_excused =
            self.may_be_new_task || end.new_outputs > start.new_outputs || end.waits > start.waits;
        if end.lasting_changes > start.lasting_changes {
            0
        } else if end.outside_effects > start.outside_effects {
            // This is weaker evidence than a change, so it makes up for one pass only.
            futile.saturating_sub(1)
        } else {
            futile + u64::from(end.reworks > start.reworks || !is_excused)
        }
    }
}

/// A fresh session id does not make another command.
fn without_session_id(command: &str) -> String {
    let mut is_id = false;
    let words = command.split(' ').filter(|word| {
        let follows_option = std::mem::replace(&mut is_id, *word == "--session-id");
        !follows_option && !word.starts_with("--session-id=")
    });
    words.collect::<Vec<_>>().join(" ")
}

fn series_key(command: &str) -> u64 {
    xxh3_64(counting::shape(&without_session_id(command)).as_bytes())
}

/// The number of a try does not make another prompt.
fn prompt_key(command: &str) -> u64 {
    let command = without_session_id(command);
    let words = counting::with_counters(&command).filter(|(_, is_counter)| !is_counter);
    words.fold(0, |key, (word, _)| xxh3_64_with_seed(word.as_bytes(), key))
}

fn name_key(path: &str) -> u64 {
    xxh3_64(path.rsplit('/').next().unwrap_or(path).as_bytes())
}
