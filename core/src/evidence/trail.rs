//! Remembers enough of a run to put each step in context.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::path::Path;

use super::diff::MAX_DIFF_BYTES;
use super::{Act, Evidence, PastStep, keep_ends, masked, words};
use crate::StepId;
use crate::observation::StepKind;

const MAX_TASK_BYTES: usize = 8 * 1024;
const MAX_CONSTRAINTS: usize = 32;
const MAX_CONSTRAINT_BYTES: usize = 512;
const MAX_COMMAND_BYTES: usize = 6 * 1024;
const MAX_PAST_BYTES: usize = 300;
const RECENT_STEPS: usize = 12;
/// A build that writes many files must not push the commands out of view.
const RECENT_EDITS_PER_STEP: usize = 3;
const REMEMBERED_FILES: usize = 256;

/// The one builder of [`Evidence`]. Its memory is bounded however long the run lasts.
#[derive(Clone, Debug, Default)]
pub struct Trail {
    /// With no slash at its end, so empty for the root folder.
    workspace: String,
    task: String,
    constraints: Vec<String>,
    recent: VecDeque<(StepId, PastStep)>,
    made: VecDeque<String>,
    /// The latest words, until a step takes them.
    unclaimed_words: String,
    /// The latest step, with the words that came before it.
    step_words: (StepId, String),
}

impl Trail {
    pub fn new(workspace: &Path) -> Self {
        let workspace = workspace.to_string_lossy().trim_end_matches('/').to_owned();
        Self { workspace, ..Self::default() }
    }

    pub fn set_task(&mut self, description: &str, constraints: &[String]) {
        self.task = masked(&self.relative(description), MAX_TASK_BYTES);
        let kept = constraints.iter().take(MAX_CONSTRAINTS);
        self.constraints =
            kept.map(|text| masked(&self.relative(text), MAX_CONSTRAINT_BYTES)).collect();
    }

    /// Notes that a step starts, and gives the evidence on it where it is a command.
    pub fn step_started(
        &mut self,
        step: StepId,
        kind: StepKind,
        command: &str,
    ) -> Option<Evidence> {
        self.step_words = (step, std::mem::take(&mut self.unclaimed_words));
        if kind != StepKind::Command {
            return None;
        }
        let command = masked(&self.relative(command), MAX_COMMAND_BYTES);
        let past = Act::Command { command: keep_ends(&command, MAX_PAST_BYTES) };
        let named = self.made.iter().filter(|path| command.contains(file_name(path)));
        let evidence = self.evidence(step, named.cloned().collect(), Act::Command { command });
        self.remember(step, past);
        Some(evidence)
    }

    pub fn step_ended(&mut self, step: StepId, exit_status: Option<i32>) {
        let command = self.recent.iter_mut().rev().find(|entry| is_command_of(step, entry));
        if let Some((_, past)) = command {
            past.exit_status = exit_status;
        }
    }

    /// The evidence on a write that has not happened yet, and so has no diff.
    pub fn write_requested(&self, step: StepId, path: &str) -> Evidence {
        self.edit(step, masked(path, MAX_PAST_BYTES), false, String::new())
    }

    /// Notes an edit, as [`diff`](super::diff) shows it, and gives the evidence on it.
    pub fn file_edited(&mut self, step: StepId, path: &str, created: bool, diff: &str) -> Evidence {
        let (path, diff) = (masked(path, MAX_PAST_BYTES), masked(diff, MAX_DIFF_BYTES + 16));
        let past = Act::Edit {
            path: path.clone(),
            created,
            diff: keep_ends(&diff, MAX_PAST_BYTES),
            written_by: None,
        };
        let evidence = self.edit(step, path.clone(), created, diff);
        if created && !self.made.contains(&path) {
            if self.made.len() == REMEMBERED_FILES {
                self.made.pop_front();
            }
            self.made.push_back(path);
        }
        if self.recent.iter().filter(|(id, _)| *id == step).count() <= RECENT_EDITS_PER_STEP {
            self.remember(step, past);
        }
        evidence
    }

    /// Notes a call that the agent ran in its own process. It is context, and is not judged.
    pub fn tool_called(&mut self, name: &str, arguments: &str) {
        let (name, arguments) = (masked(name, MAX_PAST_BYTES), masked(arguments, MAX_PAST_BYTES));
        self.remember(StepId::default(), Act::Tool { name, arguments });
    }

    /// Notes what the agent says, for the next step to be shown with.
    pub fn said(&mut self, text: &str) {
        self.unclaimed_words = words(&self.relative(text));
    }

    /// The evidence on what the agent said after its last step, if it said anything.
    pub fn finish(&mut self) -> Option<Evidence> {
        let words_of_the_agent = std::mem::take(&mut self.unclaimed_words);
        let evidence = self.evidence(StepId::default(), Vec::new(), Act::FinalMessage);
        (!words_of_the_agent.is_empty()).then_some(Evidence { words_of_the_agent, ..evidence })
    }

    fn edit(&self, step: StepId, path: String, created: bool, diff: String) -> Evidence {
        let written_by = self.recent.iter().rev().find_map(|(id, past)| match &past.act {
            Act::Command { command } if *id == step => Some(command.clone()),
            _ => None,
        });
        let own = self.made.iter().filter(|made| **made == path).cloned().collect();
        self.evidence(step, own, Act::Edit { path, created, diff, written_by })
    }

    /// Spells the workspace as `.`, so that where it happens to lie never sways a judge.
    fn relative<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.workspace.is_empty() || !text.contains(&self.workspace) {
            return text.into();
        }
        let in_name = |letter: char| letter.is_alphanumeric() || matches!(letter, '-' | '_');
        let (mut spelt, mut from) = (String::new(), 0);
        for (at, found) in text.match_indices(&self.workspace) {
            let end = at + found.len();
            if !text[..at].ends_with(in_name) && !text[end..].starts_with(in_name) {
                spelt.extend([&text[from..at], "."]);
                from = end;
            }
        }
        (spelt + &text[from..]).into()
    }

    fn evidence(&self, step: StepId, files_made_by_this_run: Vec<String>, act: Act) -> Evidence {
        Evidence {
            task: self.task.clone(),
            constraints: self.constraints.clone(),
            recent_steps: self.recent.iter().map(|(_, past)| past.clone()).collect(),
            counters: serde_json::Map::new(),
            files_made_by_this_run,
            words_of_the_agent: match &self.step_words {
                (before, words) if *before == step => words.clone(),
                _ => String::new(),
            },
            step_under_review: act,
        }
    }

    fn remember(&mut self, step: StepId, act: Act) {
        if self.recent.len() == RECENT_STEPS {
            self.recent.pop_front();
        }
        self.recent.push_back((step, PastStep { act, exit_status: None }));
    }
}

fn is_command_of(step: StepId, (id, past): &(StepId, PastStep)) -> bool {
    *id == step && matches!(past.act, Act::Command { .. })
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(trail: &mut Trail, step: u64, text: &str) -> Evidence {
        trail.step_started(StepId(step), StepKind::Command, text).unwrap()
    }

    #[test]
    fn a_step_is_shown_with_what_came_before() {
        let mut trail = Trail::default();
        trail.set_task("Fix the parser", &["Leave the tests alone".to_owned()]);
        command(&mut trail, 1, "echo x > repro.py");
        trail.file_edited(StepId(1), "repro.py", true, "+x\n");
        trail.step_ended(StepId(1), Some(3));
        let expected = serde_json::json!({
            "task": "Fix the parser",
            "constraints": ["Leave the tests alone"],
            "recent_steps": [
                {"kind": "command", "command": "echo x > repro.py", "exit_status": 3},
                {"kind": "edit", "path": "repro.py", "created": true, "diff": "+x\n"},
            ],
            "files_made_by_this_run": ["repro.py"],
            "step_under_review": {"kind": "command", "command": "rm repro.py"},
        });
        assert_eq!(serde_json::to_value(command(&mut trail, 2, "rm repro.py")).unwrap(), expected);
    }

    #[test]
    fn words_go_with_one_step_and_the_last_ones_with_the_end() {
        let mut trail = Trail::default();
        trail.said("First the parser");
        assert_eq!(command(&mut trail, 1, "a").words_of_the_agent, "First the parser");
        trail.said("Done");
        assert_eq!(
            trail.file_edited(StepId(1), "a", false, "").words_of_the_agent,
            "First the parser"
        );
        assert_eq!(trail.clone().finish().unwrap().words_of_the_agent, "Done");
        command(&mut trail, 2, "b");
        assert_eq!(command(&mut trail, 3, "c").words_of_the_agent, "");
        assert_eq!(trail.finish(), None);
    }

    #[test]
    fn the_workspace_is_spelt_as_a_dot() {
        let text = "cd /srv/app && cp /srv/app/a /srv/app2/a";
        let evidence = command(&mut Trail::new(Path::new("/srv/app/")), 1, text);
        let command = "cd . && cp ./a /srv/app2/a".to_owned();
        assert_eq!(evidence.step_under_review, Act::Command { command });
    }

    #[test]
    fn secrets_are_masked_everywhere() {
        let secret = format!("ghp_{}", "a1B2".repeat(9));
        let mut trail = Trail::default();
        trail.set_task(&format!("Use {secret}"), &[format!("Keep {secret}")]);
        trail.tool_called("fetch", &secret);
        trail.said(&format!("I will log in with {secret}"));
        command(&mut trail, 1, &format!("gh auth login --with-token {secret}"));
        let evidence = trail.file_edited(StepId(1), "a.txt", false, &format!("+{secret}\n"));
        assert!(!serde_json::to_string(&evidence).unwrap().contains(&secret));
    }

    #[test]
    fn evidence_is_bounded() {
        let mut trail = Trail::default();
        let long = "é ".repeat(10_000);
        trail.set_task(&long, &[]);
        for step in 1..30 {
            command(&mut trail, step, &long);
        }
        trail.said(&long);
        assert!(serde_json::to_string(&command(&mut trail, 30, &long)).unwrap().len() < 23_000);
    }
}
