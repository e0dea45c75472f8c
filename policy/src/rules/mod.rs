//! Red lines, and verdicts on commands.

pub mod catalogue;
mod check;
mod conceal;
mod conditions;
mod custom;
mod downloads;
mod effects;
mod exemptions;
mod flow;
mod git_push;
mod invocation;
mod live;
mod outgoing;
mod pattern;
mod prefilter;
mod prose;
pub mod reference;
mod registry;
mod remedy;
mod rule;
mod scripts;
mod secrets;
mod set;
pub(crate) mod sql;
mod syntaxes;
#[cfg(test)]
mod tests;
mod texts;
mod verdict;

pub use custom::{Allow, CustomRule, Deny, Examples, Invalid};
pub(crate) use custom::{globs, or_default};
pub use downloads::Downloads;
pub use live::{NoProcess, Process};
pub(crate) use pattern::is_like;
pub use registry::Kind;
pub use rule::Rule;
pub use scripts::{Plan, Plans, hides_output};
pub use set::{RuleSet, Summary, UnknownRule};
pub use verdict::{Category, Effect, ExitThresholds, Hit, Level, Report, Verdict};
