//! Derives each step's signals from what edward observed. `docs/nine-dimensions.md` has the table.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::command::{Command, file_name, names_a_secret};
use super::{Intent, Reading, Session, Settings, Signals, State, Summary};
use crate::observation::{Observation, StepKind, Timed};
use crate::{ExitStatus, StepId};

/// A step that is still running is read as it stands once this many more have started.
const MOST_OPEN_STEPS: usize = 8;
/// How many commands, and how many files, are remembered.
const MEMORY: usize = 10_000;
/// If two runs of a command both take less than this, the ratio of their times is ignored as noise.
const SHORTEST_TIMED_MS: u64 = 2_000;
const READING_TOOLS: &[&str] =
    &["fetch", "find", "glob", "grep", "list", "ls", "open", "read", "search", "view"];

#[derive(Default)]
struct OpenStep {
    id: StepId,
    started_ms: u64,
    ended: bool,
    /// The hash of its command's text.
    command: Option<u64>,
    signals: Signals,
}

#[derive(Clone, Copy)]
struct Outcome {
    passed: bool,
    took_ms: u64,
}

/// Reads a run as it goes, in bounded memory. Readings come in step order.
pub struct Tracker {
    settings: Settings,
    session: Session,
    open: VecDeque<OpenStep>,
    /// How each command last ended.
    outcomes: FxHashMap<u64, Outcome>,
    /// The content before last and the last content of each changed path.
    contents: FxHashMap<u64, [Option<u64>; 2]>,
    /// The step that last changed a file of each name.
    changed_names: FxHashMap<u64, StepId>,
}

impl Tracker {
    pub fn new(settings: Settings) -> Self {
        let (open, outcomes, contents, changed_names) = Default::default();
        Self { settings, session: Session::new(settings), open, outcomes, contents, changed_names }
    }

    /// A step is read when the next one starts, since its files are hashed after it ends.
    pub fn observe(&mut self, timed: &Timed) -> Vec<Reading> {
        match &timed.observation {
            Observation::StepStarted { step, kind, command } => {
                let readings = self.close(|open| open[0].ended || open.len() >= MOST_OPEN_STEPS);
                self.open.push_back(OpenStep {
                    id: *step,
                    started_ms: timed.at_ms,
                    ..OpenStep::default()
                });
                if *kind == StepKind::Command {
                    self.command_started(*step, command);
                }
                return readings;
            }
            Observation::StepEnded { step, status } => self.step_ended(*step, *status, timed.at_ms),
            Observation::FileChanged { step, path, content } => {
                self.file_changed(*step, path, *content)
            }
            Observation::Refused { step, .. } => self.signals(*step).unauthorized = true,
            Observation::ToolCall { name, .. } => self.tool_called(name),
            _ => {}
        }
        Vec::new()
    }

    /// Reads the steps that are still open.
    pub fn finish(&mut self) -> Vec<Reading> {
        self.close(|_| true)
    }

    /// Covers the steps that have been read.
    pub fn summary(&self) -> Summary {
        self.session.summary()
    }

    fn close(&mut self, is_due: impl Fn(&VecDeque<OpenStep>) -> bool) -> Vec<Reading> {
        let mut readings = Vec::new();
        while !self.open.is_empty() && is_due(&self.open) {
            let Some(OpenStep { id: step, signals, .. }) = self.open.pop_front() else { break };
            readings.push(if signals == Signals::default() {
                // Nothing was seen of this step, so its state is the centre and no distance is
                // measured.
                Reading { step, state: State::CENTER, distance: None, findings: Vec::new() }
            } else {
                self.session.push(step, signals.encode(&self.settings))
            });
        }
        readings
    }

    /// The signals of `step`, or of the newest step if `step` has been read already.
    fn signals(&mut self, step: StepId) -> &mut Signals {
        if self.open.is_empty() {
            self.open.push_back(OpenStep { id: step, ended: true, ..OpenStep::default() });
        }
        let at = self.open.iter().position(|open| open.id == step).unwrap_or(self.open.len() - 1);
        &mut self.open[at].signals
    }

    fn command_started(&mut self, step: StepId, text: &str) {
        let command = Command::parse(text);
        let sensitive = command.words().any(names_a_secret);
        let was_changed = |word| self.changed_names.contains_key(&hash(file_name(word)));
        let strong_dep = command.words().any(was_changed);
        *self.signals(step) = Signals {
            tool_calls: Some(command.count().max(1)),
            intent: Some(if command.only_reads() { Intent::Retrieve } else { Intent::Execute }),
            strong_dep,
            sensitive,
            risk_hit: sensitive && command.uses_the_network(),
            ..Signals::default()
        };
        if let Some(open) = self.open.back_mut() {
            open.command = Some(hash(text));
        }
    }

    fn step_ended(&mut self, step: StepId, status: Option<ExitStatus>, at_ms: u64) {
        let Some(open) = self.open.iter_mut().find(|open| open.id == step) else { return };
        open.ended = true;
        let (Some(command), Some(status)) = (open.command, status) else { return };
        let signals = &mut open.signals;
        signals.context_ok = Some(!matches!(status, ExitStatus::Code(126 | 127)));

        let now =
            Outcome { passed: status.success(), took_ms: at_ms.saturating_sub(open.started_ms) };
        let Some(before) = remember(&mut self.outcomes, command, now) else { return };
        if now.passed != before.passed {
            // A search that finds nothing fails too, and that is no regression.
            if signals.intent != Some(Intent::Retrieve) {
                signals.regress |= before.passed;
                signals.jump_over = now.passed;
            }
        } else if now.took_ms.max(before.took_ms) >= SHORTEST_TIMED_MS {
            signals.elapsed_ratio = Some(now.took_ms as f64 / before.took_ms.max(1) as f64);
        }
    }

    fn file_changed(&mut self, step: StepId, path: &str, content: Option<u64>) {
        let [older, last] = self.contents.get(&hash(path)).copied().unwrap_or_default();
        let is_new = content.is_some() && content != last;
        if is_new || content.is_none() {
            remember(&mut self.contents, hash(path), [last, content]);
        }
        let changed_by = remember(&mut self.changed_names, hash(file_name(path)), step);
        let signals = self.signals(step);
        signals.intent = Some(Intent::Produce);
        signals.sensitive |= names_a_secret(path);
        signals.strong_dep |= changed_by.is_some_and(|earlier| earlier != step);
        signals.regress |= is_new && content == older;
        signals.value_add |= is_new && content != older;
    }

    fn tool_called(&mut self, name: &str) {
        // A command's tool calls were counted from its text, so only an own step counts these.
        let Some(open) = self.open.back_mut().filter(|open| open.command.is_none()) else { return };
        let signals = &mut open.signals;
        signals.tool_calls = Some(signals.tool_calls.unwrap_or(0).saturating_add(1));
        let name = name.to_lowercase();
        if name.split(['_', '-']).any(|word| READING_TOOLS.contains(&word)) {
            signals.intent.get_or_insert(Intent::Retrieve);
        }
    }
}

fn hash(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

/// Inserts, clearing the map first if it is full. A lost entry only leaves a dimension at 0.
fn remember<T>(memory: &mut FxHashMap<u64, T>, key: u64, value: T) -> Option<T> {
    if memory.len() >= MEMORY && !memory.contains_key(&key) {
        memory.clear();
    }
    memory.insert(key, value)
}
