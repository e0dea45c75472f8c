//! From findings to one answer.

use edward_policy::Finding;
use edward_policy::rules::Level;

/// What a run does about a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Enforce,
    /// A person decides on a `confirm` rule, a deletion or a write.
    Ask,
    /// Everything goes ahead, and is only recorded.
    Observe,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolution {
    Allow,
    /// All that the person has to be shown, since a yes covers nothing else.
    Ask(Vec<Finding>),
    Deny(Finding),
}

pub fn resolve(findings: &[Finding], mode: Mode) -> Resolution {
    let at = |level| findings.iter().filter(move |finding| finding.level == level);
    let standing = || at(Level::Block).chain(at(Level::Warn));
    let is_final =
        |it: &&Finding| mode == Mode::Enforce || (it.level == Level::Block && !it.is_approvable());
    match standing().find(is_final) {
        _ if mode == Mode::Observe || standing().next().is_none() => Resolution::Allow,
        Some(finding) => Resolution::Deny(finding.clone()),
        None => Resolution::Ask(standing().cloned().collect()),
    }
}

/// Who calls the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Run,
    Hook,
    /// `check` and `mcp`.
    Check,
    Replay,
}

impl Driver {
    /// What this driver makes of a finding that rests on something that its host does not know.
    pub fn weigh_unknown(self, finding: Finding) -> Finding {
        match self {
            _ if !finding.rests_on_unknown => finding,
            // They are asked before the act, so they fail closed.
            Self::Run | Self::Hook | Self::Check => finding,
            // It counts only what is certain, so that its figures are a lower bound.
            Self::Replay => Finding {
                level: Level::Info,
                reason: format!("the log does not tell whose files these are: {}", finding.reason),
                ..finding
            },
        }
    }
}
