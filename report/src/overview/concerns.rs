//! Why a run needs a person, and what that person types next.

use edward_core::done::Conclusion;
use edward_core::observation::Observation;
use edward_core::{StepId, text};
use edward_ledger::receipts::Outcome;
use edward_ledger::{Receipt, Run};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::decisions::Decisions;
use super::{Losses, Overview, brief};

const MAX_COMMAND_BYTES: usize = 120;

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Paused,
    Lost,
    Altered,
    Damaged,
    Stopped,
    Bought,
    Failed,
    Refused,
    Unsaved,
    Emptied,
    Dropped,
    Review,
}

#[derive(Clone, Serialize)]
pub struct Concern {
    pub kind: Kind,
    pub reason: String,
    /// Commands to choose from.
    pub next: Vec<String>,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Lost => "lost",
            Self::Altered => "altered",
            Self::Damaged => "damaged",
            Self::Stopped => "stopped",
            Self::Bought => "bought",
            Self::Review => "review",
            Self::Failed => "failed",
            Self::Refused => "refused",
            Self::Unsaved => "unsaved",
            Self::Emptied => "emptied",
            Self::Dropped => "dropped",
        }
    }

    /// Each a subcommand, and what follows the run's id.
    fn next(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Paused => &[("resume", ""), ("cancel", "")],
            Self::Altered | Self::Damaged => &[("verify", "")],
            Self::Lost | Self::Stopped | Self::Failed | Self::Refused => &[("audit", "")],
            Self::Bought | Self::Review => &[("diff", "")],
            Self::Unsaved => &[("diff", " --stat")],
            Self::Emptied | Self::Dropped => &[("undo", " --dry-run")],
        }
    }
}

impl Concern {
    pub fn new(kind: Kind, run_id: &str, reason: String) -> Self {
        let id = text::shell_word(run_id.as_ref());
        let next = kind.next().iter().map(|(verb, flags)| format!("edward {verb} {id}{flags}"));
        Self { kind, reason, next: next.collect() }
    }
}

pub(super) fn of(
    run: &Run,
    overview: &Overview,
    decisions: &Decisions,
    unreadable: Option<&edward_ledger::Error>,
) -> Vec<Concern> {
    let mut reasons = Vec::from_iter(of_outcome(run, overview, decisions));
    let of_checks = of_checks(overview, decisions);
    // They say better why the run failed.
    if of_checks.iter().any(|(kind, _)| *kind != Kind::Review) {
        reasons.retain(|(kind, _)| *kind != Kind::Failed);
    }
    reasons.extend(of_checks);
    if overview.is_altered() {
        reasons.retain(|(kind, _)| *kind != Kind::Damaged);
        reasons.push((Kind::Altered, format!("its receipts are {}", overview.verification)));
    } else {
        reasons.extend(unreadable.map(|error| (Kind::Damaged, error.to_string())));
    }
    if let Some(first) = overview.refusals.listed.first() {
        let count = match &overview.refusals {
            refusals if refusals.count > 1 => format!("{}, the first: ", refusals.counted()),
            refusals if !refusals.enforced => "only observed: ".to_owned(),
            _ => String::new(),
        };
        reasons.push((Kind::Refused, format!("{count}{} [{}]", first.reason, first.rule_id)));
    }
    let Losses { unsaved, emptied, .. } = &overview.losses;
    if !unsaved.is_empty() {
        reasons.push((Kind::Unsaved, format!("undo cannot restore {}", Losses::named(unsaved))));
    }
    // Undo takes only a run that is over, and a live one may yet fill what it has emptied.
    if overview.is_over() && !overview.undone {
        if !emptied.is_empty() {
            reasons.push((Kind::Emptied, format!("it emptied {}", Losses::named(emptied))));
        }
        if let Some(first) = overview.git.dropped.first() {
            let count = overview.git.dropped.iter().map(|it| it.count).sum();
            let (count, id, what) = (text::count(count, "commit"), first.id(), first.describe());
            reasons.push((Kind::Dropped, format!("{count} left every reference: {id} {what}")));
        }
    }
    reasons.sort_by_key(|(kind, _)| *kind);
    reasons.into_iter().map(|(kind, reason)| Concern::new(kind, &run.id, reason)).collect()
}

fn of_checks(overview: &Overview, decisions: &Decisions) -> Vec<(Kind, String)> {
    let checks = decisions.ending.iter().flat_map(|ending| ending.done_checks());
    let reasons = checks.filter_map(|check| {
        let kind = match check.verdict {
            Conclusion::NotDone => Kind::Failed,
            Conclusion::NotRun if overview.outcome == Outcome::Failed => Kind::Failed,
            Conclusion::Bought if check.required || !overview.undone => Kind::Bought,
            Conclusion::ChangedTogether | Conclusion::Unproved if !overview.undone => Kind::Review,
            _ => return None,
        };
        Some((kind, brief(&check.reason)))
    });
    reasons.collect()
}

fn of_outcome(run: &Run, overview: &Overview, decisions: &Decisions) -> Option<(Kind, String)> {
    let why =
        |it: &Receipt| format!("{} [{}]", brief(&it.reason).trim_end_matches('.'), it.rule_id);
    Some(match overview.outcome {
        Outcome::Running | Outcome::Finished | Outcome::Cancelled => return None,
        Outcome::Paused => (Kind::Paused, why(decisions.pause.as_ref()?)),
        Outcome::Lost => (Kind::Lost, "its supervisor died, so its work may be half done".into()),
        Outcome::Damaged => (Kind::Damaged, "its closing receipt cannot be read".into()),
        Outcome::Stopped => {
            (Kind::Stopped, decisions.cause_of_end().map_or_else(|| decisions.how_it_ended(), why))
        }
        Outcome::Failed => {
            let step = last_failure(run)
                .map(|(step, command)| format!("; step {step} was the last to fail: {command}"));
            (Kind::Failed, decisions.how_it_ended() + &step.unwrap_or_default())
        }
    })
}

fn last_failure(run: &Run) -> Option<(StepId, String)> {
    let (mut open, mut last) = (FxHashMap::default(), None);
    for timed in run.journal().ok()?.flatten() {
        match timed.observation {
            Observation::StepStarted { step, command, .. } if !command.is_empty() => {
                open.insert(step, command);
            }
            Observation::StepEnded { step, status } => {
                let has_failed = status.is_some_and(|status| status.shell_code() != 0);
                last = open.remove_entry(&step).filter(|_| has_failed).or(last);
            }
            _ => {}
        }
    }
    last.map(|(step, command)| (step, text::clip(&brief(&command), MAX_COMMAND_BYTES).into_owned()))
}
