//! What a run did and why edward acted, gathered from its ledger and written in several forms.

mod changes;
mod gather;
pub mod github;
pub mod html;
mod opening;
pub mod plain;
mod plot;
mod withhold;

use std::collections::BTreeMap;

use anstyle::Style;
use edward_console::terminal::{BAD, CAUTION, GOOD};
use edward_core::net::Contact;
use edward_core::observation::{StepKind, Usage};
use edward_core::{Action, StepId, nine, text};
use edward_ledger::receipts::{Integrity, Verification};
use edward_ledger::{Liveness, Receipt};
use serde::Serialize;

use self::changes::Changes;
use crate::hosts::Host;
use crate::overview::{Concern, Kind, Overview};
use crate::units::{clock, dollars, duration, thousands};

/// This is also the form of `edward audit --json`.
#[derive(Serialize)]
pub struct Audit {
    pub version: u32,
    pub run: About,
    #[serde(flatten)]
    pub overview: Overview,
    pub changes: Changes,
    pub totals: Totals,
    pub nine: nine::Summary,
    /// Every receipt, from the opening one on.
    pub decisions: Vec<Decided>,
    pub steps: Vec<Step>,
    /// The connections, by host and port.
    pub hosts: Vec<Host>,
    /// One for each step, program and peer.
    pub connections: Vec<Contact>,
    /// Lines of the journal or the receipts that could not be read.
    pub unreadable_lines: u64,
    #[serde(skip)]
    pub course: Vec<Moment>,
}

#[derive(Serialize)]
pub struct About {
    pub id: String,
    pub name: Option<String>,
    pub status: Liveness,
    pub command: String,
    pub workspace: String,
    pub head: Option<String>,
    pub agent: Option<String>,
    pub task: Option<String>,
    pub started: jiff::Timestamp,
    pub duration_ms: u64,
}

#[derive(Default, Serialize)]
pub struct Totals {
    pub steps: usize,
    pub failed_steps: usize,
    pub files_changed: usize,
    pub tokens: u64,
    pub usage: Usage,
    /// By action.
    pub decisions: BTreeMap<Action, usize>,
}

#[derive(Serialize)]
pub struct Decided {
    #[serde(flatten)]
    pub receipt: Receipt,
    pub at_ms: u64,
    /// False from the first altered line on.
    pub verified: bool,
}

#[derive(Serialize)]
pub struct Step {
    pub step: StepId,
    pub kind: StepKind,
    pub command: String,
    pub started_ms: u64,
    pub ended_ms: Option<u64>,
    /// As a shell would give it: 128 and the number for a signal.
    pub exit_code: Option<i32>,
    pub files: Vec<ChangedFile>,
    /// The replies that led to this step; for the last step, those after it too.
    pub tokens: u64,
    pub cost_micro_usd: Option<u64>,
    /// Tools that the agent ran in its own process before this step.
    pub tool_calls: Vec<String>,
    pub progress: bool,
    pub state: Option<nine::State>,
    pub distance: Option<u8>,
}

#[derive(Serialize)]
pub struct ChangedFile {
    pub path: String,
    pub change: FileChange,
    pub diff: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileChange {
    Created,
    Written,
    Removed,
}

/// The running totals at one time.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub at_ms: u64,
    pub tokens: u64,
    pub progress: u64,
}

impl Audit {
    /// The decisions between the opening and the closing receipt, and the undos after it.
    pub fn interventions(&self) -> impl Iterator<Item = &Decided> {
        let decisions = self.decisions.iter();
        decisions.filter(|it| !matches!(it.receipt.action, Action::Start | Action::End))
    }

    fn receipt(&self, action: Action) -> Option<&Receipt> {
        self.decisions.iter().map(|it| &it.receipt).find(|receipt| receipt.action == action)
    }

    /// Those that the rest of the report does not spell out, less the advice to read this report.
    pub fn concerns(&self) -> Vec<Concern> {
        let mut concerns = self.overview.attention.clone();
        concerns.retain(|concern| concern.kind != Kind::Refused);
        for concern in &mut concerns {
            concern.next.retain(|command| !command.starts_with("edward audit "));
        }
        let summary = &self.overview.summary;
        concerns.retain(|concern| !summary.contains(&concern.reason));
        concerns
    }

    /// What the opening receipt says that the kernel could not give.
    pub fn gaps(&self) -> Vec<&str> {
        let protection = self.receipt(Action::Start).and_then(|it| it.state.get("protection"));
        let gaps = protection.and_then(|it| it["gaps"].as_array()).into_iter().flatten();
        gaps.filter_map(|gap| gap["lost"].as_str()).collect()
    }

    /// The summary, as rows of a name and a value.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let Self { run, totals, .. } = self;
        let decisions = totals.decisions.iter().map(|(action, n)| format!("{n} {}", action.name()));
        let decisions = decisions.collect::<Vec<_>>().join(", ");
        let unreadable = text::count(self.unreadable_lines as usize, "line");
        let rows = [
            ("Command", Some(run.command.clone())),
            ("Task", run.task.clone()),
            ("Workspace", Some(run.workspace.clone())),
            ("HEAD", run.head.clone()),
            ("Started", Some(format!("{}, for {}", self.started(), duration(run.duration_ms)))),
            ("Receipts", Some(self.overview.verification.to_string())),
            ("Unreadable", (self.unreadable_lines > 0).then_some(unreadable)),
            ("Steps", Some(format!("{}, of which {} failed", totals.steps, totals.failed_steps))),
            ("Files", Some(format!("{} changed", totals.files_changed))),
            ("Tokens", Some(self.spending())),
            ("Decisions", Some(if decisions.is_empty() { "none".into() } else { decisions })),
        ];
        let rows = rows.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let rows = rows.chain(self.done_checks()).chain(self.overview.losses.facts());
        let rows = rows.chain(self.gaps().into_iter().map(|gap| ("Gap", gap.to_owned())));
        rows.chain([("States", format!("{}. {}", self.nine.verdict.name(), self.nine.action))])
            .collect()
    }

    /// Each verdict, with the lines to review and the end of the output that it rests on.
    fn done_checks(&self) -> Vec<(&'static str, String)> {
        let ending = self.receipt(Action::End).cloned().map(edward_ledger::receipts::Ending);
        let rows = ending.iter().flat_map(|it| it.done_checks()).flat_map(|check| {
            let review = check.changed_expectations.into_iter().map(|line| ("Review", line));
            let output = check.output.into_iter().map(|line| ("Output", line));
            [("Done check", check.reason)].into_iter().chain(review).chain(output)
        });
        rows.map(|(name, value)| (name, crate::overview::brief(&value))).collect()
    }

    fn started(&self) -> String {
        self.run.started.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
    }

    fn spending(&self) -> String {
        match (self.totals.tokens, self.totals.usage.cost_micro_usd) {
            (0, _) => "none measured".to_owned(),
            (tokens, None) => format!("{}, at no known price", thousands(tokens)),
            (tokens, Some(cost)) => format!("{}, costing {}", thousands(tokens), dollars(cost)),
        }
    }
}

impl Decided {
    /// `block`, or `would block` under `--observe`.
    pub fn label(&self) -> String {
        let Receipt { action, enforced, .. } = self.receipt;
        let would = if action.stops() && !enforced { "would " } else { "" };
        format!("{would}{}", action.name())
    }
}

impl Step {
    pub fn failed(&self) -> bool {
        self.exit_code.is_some_and(|code| code != 0)
    }

    pub fn title(&self) -> &str {
        if self.command.is_empty() { "(the program's own work)" } else { &self.command }
    }
}

impl FileChange {
    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Written => "written",
            Self::Removed => "removed",
        }
    }
}

pub fn style_of(verification: &Verification) -> Style {
    match verification.verdict {
        Integrity::Intact => GOOD,
        Integrity::Open { .. } => CAUTION,
        Integrity::Altered { .. } => BAD,
    }
}
