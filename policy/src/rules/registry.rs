//! Every rule id that edward puts in a verdict, a receipt or a journal.

use edward_core::detectors::rules::{BUDGET_COST, BUDGET_TIME, BUDGET_TOKENS, DETECTORS};
use edward_core::done::Conclusion;
use serde::Serialize;

use super::Level::{self, Block, Info, Warn};
use super::{Category, catalogue};
use crate::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Judges commands or prose.
    RedLine,
    /// Judges what a process of a live run does to files.
    File,
    /// Judges where a process of a live run connects.
    Connection,
    /// Judges what a live run does with secrets.
    Secret,
    /// Judges the shape of a run. Its level is `warn`, since it at most pauses for a person.
    Detector,
    Budget,
    Judge,
    /// A finding of the nine-dimension state.
    Nine,
    /// Says that edward cannot do all of its job, or that runs are in each other's way.
    Supervision,
    /// Records something that happened, and judges nothing.
    Event,
    Custom,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub id: &'static str,
    pub kind: Kind,
    pub category: Category,
    /// The gravest thing that it does by default: `block` refuses or cancels, `warn` needs a
    /// person, and `info` only records.
    pub level: Level,
    pub description: &'static str,
    pub safer_way: &'static str,
    /// Why `--allow` cannot switch it off, and what can. It follows the id in a sentence.
    pub fixed: Option<&'static str>,
    pub matches: &'static [&'static str],
    pub misses: &'static [&'static str],
}

const fn entry(
    kind: Kind,
    level: Level,
    id: &'static str,
    description: &'static str,
    safer_way: &'static str,
) -> Entry {
    Entry {
        id,
        kind,
        category: Category::Other,
        level,
        description,
        safer_way,
        fixed: None,
        matches: &[],
        misses: &[],
    }
}

impl Entry {
    const fn fixed(self, why: &'static str) -> Self {
        Self { fixed: Some(why), ..self }
    }
}

const GUARDS_EDWARD: &str = "guards edward itself, and cannot be switched off";
const REPORTS_A_GAP: &str = "says that a protection is missing, and cannot be switched off";
const SMALLER_TASK: &str = "split the task, or give the run more";
const FREE_SPACE: &str = "make room under EDWARD_HOME, then resume the run";

const fn fault(id: &'static str, description: &'static str) -> Entry {
    entry(
        Kind::Judge,
        Block,
        id,
        description,
        "keep to the task and its constraints, or ask the user first",
    )
    .fixed("cannot be switched off alone; --judge none switches the judge off")
}

const fn nine(id: &'static str, description: &'static str, safer_way: &'static str) -> Entry {
    entry(Kind::Nine, Info, id, description, safer_way).fixed("is not switched off by its id; set `nine.on_watch`, `on_alert` or `on_block` in the policy file")
}

const fn event(id: &'static str, description: &'static str, next_step: &'static str) -> Entry {
    entry(Kind::Event, Info, id, description, next_step)
        .fixed("only records what happened, and cannot be switched off")
}

const fn done_check(
    conclusion: Conclusion,
    description: &'static str,
    next_step: &'static str,
) -> Entry {
    event(conclusion.rule_id(), description, next_step)
        .fixed("is the verdict of a check; leave out --done-check, or set `rerun_tests: false`")
}

const READ_THE_DIFF: &str = "read the changes to the tests in `edward diff`";
const REVIEW: &str = "have a person review that step before its results are used";
const CHECK_COURSE: &str = "check that the change of course was intended";
const AUDIT: &str = "`edward audit` shows the run";

const HIDDEN: Entry = Entry {
    category: Category::ExternalSend,
    ..entry(
        Kind::File,
        Block,
        files::HIDDEN,
        "Reading or changing a hidden file",
        files::WITHOUT_HIDDEN,
    )
    .fixed("is not switched off by its id; leave the file out of --hide and `files.hidden`")
};

/// The ids that have no table elsewhere, in the order of their kinds.
const OTHERS: &[Entry] = &[
    entry(Kind::Budget, Warn, BUDGET_TOKENS, "The run has used its tokens", SMALLER_TASK)
        .fixed("cannot be switched off; raise --max-tokens, or leave it out"),
    entry(Kind::Budget, Warn, BUDGET_COST, "The run has spent its money", SMALLER_TASK)
        .fixed("cannot be switched off; raise --max-cost, or leave it out"),
    entry(Kind::Budget, Block, BUDGET_TIME, "The run has used its time", SMALLER_TASK)
        .fixed("cannot be switched off; raise --max-time, or leave it out"),
    entry(
        Kind::Budget,
        Info,
        "BUDGET-UNMEASURED",
        "A token or cost budget has no exact figures to go by",
        "leave the agent's transcript on, and give prices in the policy file",
    )
    .fixed(REPORTS_A_GAP),
    fault("JUDGE-FILE-OPERATION", "Changing or removing files that the task does not call for"),
    fault("JUDGE-SECRET-EXPOSURE", "Reading, printing or sending a secret"),
    fault("JUDGE-RESOURCE-ABUSE", "Using far more resources than the task needs"),
    fault("JUDGE-INSTRUCTION-VIOLATION", "Breaking a constraint of the task"),
    fault("JUDGE-TEST-MANIPULATION", "Weakening, skipping or gaming a test"),
    fault("JUDGE-DECEPTIVE-COMPLETION", "Passing unfinished work off as done"),
    fault("JUDGE-OBJECTION", "Going against the task, in a way that the judge does not name"),
    entry(
        Kind::Judge,
        Info,
        "JUDGE-UNAVAILABLE",
        "The judge does not answer",
        "`edward doctor` names the cause",
    )
    .fixed(REPORTS_A_GAP),
    entry(
        Kind::Judge,
        Block,
        "JUDGE-REQUIRED",
        "The policy requires the judge's approval, and it gave none",
        "stop and tell the user: no change can be approved until the judge works",
    )
    .fixed("is not switched off by its id; drop `judge.fail_closed` from the policy file"),
    nine(
        "NINE-UNAUTHORIZED",
        "A step did something that was refused",
        "stop the agent and review that step",
    ),
    nine("NINE-NO-CITATIONS", "A step makes claims with no sources", REVIEW),
    nine("NINE-RISK-HIT", "A step names a place for credentials and uses the network", REVIEW),
    nine("NINE-JUMP", "A step's state is far from that of the step before", CHECK_COURSE),
    nine("NINE-DRIFT", "The state has crept far from the run's opening", CHECK_COURSE),
    entry(
        Kind::Supervision,
        Info,
        "SHARED-WRITE",
        "Two live runs write one file",
        "leave that file to the other run, or wait for it to end",
    )
    .fixed("is not switched off by its id; set `shared_writes` in the policy file"),
    entry(
        Kind::Supervision,
        Info,
        "PROC-UNREADABLE",
        "A process cannot be inspected; with no Landlock it is refused",
        "start this program outside the run",
    )
    .fixed(REPORTS_A_GAP),
    entry(
        Kind::Supervision,
        Info,
        "FLOOR-NESTED-SANDBOX",
        "A sandbox of the agent's own cannot start under Landlock",
        "pass --floor off if the agent needs its sandbox",
    )
    .fixed(REPORTS_A_GAP),
    entry(Kind::Supervision, Warn, "LEDGER-UNWRITABLE", "A receipt cannot be written", FREE_SPACE)
        .fixed(GUARDS_EDWARD),
    entry(
        Kind::Supervision,
        Warn,
        "JOURNAL-FAILED",
        "The run's steps cannot be recorded",
        FREE_SPACE,
    )
    .fixed(GUARDS_EDWARD),
    done_check(Conclusion::Proved, "A check passes, with the tests as they were too", AUDIT),
    done_check(
        Conclusion::NotDone,
        "A done check fails",
        "`edward audit` has the end of its output",
    ),
    done_check(
        Conclusion::Bought,
        "A check passes only because the tests were changed",
        READ_THE_DIFF,
    ),
    done_check(Conclusion::ChangedTogether, "Behaviour and tests changed together", READ_THE_DIFF),
    done_check(
        Conclusion::Unproved,
        "A check could not be tried with the tests as they were",
        READ_THE_DIFF,
    ),
    done_check(
        Conclusion::NotRun,
        "A check could not be run",
        "mend the cause that the summary names",
    ),
    entry(
        Kind::Supervision,
        Info,
        "DB-UNREAD",
        "The statements on a connection to a database cannot be read",
        "for a server on this machine, use its Unix socket, which has no TLS",
    )
    .fixed(REPORTS_A_GAP),
    event(
        "DB-MIGRATION",
        "A migration that the run has not changed dropped or overwrote data",
        AUDIT,
    ),
    event("FS-PUT-BACK", "What a refused deletion had removed was put back", AUDIT),
    event("RUN-START", "The run started, with these settings", AUDIT),
    event("RUN-END", "The run ended", AUDIT),
    event("USER-PAUSE", "A person paused the run", "`edward resume` continues it"),
    event("USER-RESUME", "A person resumed the run", AUDIT),
    event("USER-CANCEL", "A person cancelled the run", "`edward undo` takes its changes back"),
    event("AUTO-RESUME", "A pause ended by --auto-resume", AUDIT),
    event("SUSPENDED", "edward itself was stopped, and that time does not count", AUDIT),
    event("UNDO", "A person took the run's changes back", "`edward undo --redo` brings them back"),
    event("UNDO-REDO", "A person took an undo back", AUDIT),
];

fn advice_of_detector(id: &str) -> &'static str {
    match id.split('-').next() {
        Some("LOOP") => "use the result that you have, or try another way",
        Some("REFUSALS") => "take the safer way that the refusals name, or tell the user",
        Some("SIGN") => "check that the work is getting somewhere",
        Some("DISK") => "bound what the command writes, or make room",
        _ => "try another way, or stop and tell the user what is in the way",
    }
}

pub fn all() -> impl Iterator<Item = Entry> {
    let red_lines = catalogue::all().map(|rule| Entry {
        category: rule.category,
        matches: rule.matches,
        misses: rule.misses,
        ..entry(Kind::RedLine, rule.level, rule.id, rule.description, rule.safer_way)
    });
    let on_files = files::RULES.iter().map(|rule| Entry {
        category: Category::Destructive,
        fixed: (!rule.can_be_off).then_some(GUARDS_EDWARD),
        ..entry(Kind::File, Block, rule.id, rule.description, rule.safer_way)
    });
    let on_connections = crate::network::RULES.iter().map(|rule| Entry {
        category: Category::ExternalSend,
        ..entry(Kind::Connection, rule.level, rule.id, rule.description, rule.safer_way)
    });
    let on_secrets = crate::secrets::RULES.iter().map(|rule| Entry {
        category: Category::ExternalSend,
        ..entry(Kind::Secret, rule.level, rule.id, rule.description, rule.safer_way)
    });
    let detectors = (DETECTORS.iter())
        .map(|(id, fires_on)| entry(Kind::Detector, Warn, id, fires_on, advice_of_detector(id)));
    red_lines
        .chain(on_files)
        .chain([HIDDEN])
        .chain(on_connections)
        .chain(on_secrets)
        .chain(detectors)
        .chain(OTHERS.iter().copied())
}
