//! The built-in red lines.

mod cloud;
mod containers;
mod databases;
mod git;
mod injection;
mod network;
mod privilege;
mod publishing;
mod system;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub(super) use self::network::{DOWNLOAD_EXEC, VIEWERS};
use super::{Category, Hit, Level, Rule, pattern};

const fn block(category: Category, id: &'static str) -> Rule {
    Rule::new(Level::Block, category, id)
}

const fn warn(category: Category, id: &'static str) -> Rule {
    Rule::new(Level::Warn, category, id)
}

const fn info(category: Category, id: &'static str) -> Rule {
    Rule::new(Level::Info, category, id)
}

const ASK: &str = "tell the user what needs doing, and let them run it";

pub(super) const UNPARSED: Rule = warn(Category::Other, "RL-UNPARSED")
    .about("Text that does not parse as shell")
    .instead("mend the syntax; what cannot be read cannot be vouched for")
    .matches(&["echo 'no end", "if true; then ls"])
    .misses(&["echo 'an end'"]);

pub(super) const PAST_LIMIT: Rule = block(Category::Other, "RL-INPUT-LIMIT")
    .about("Text past the limits of size or nesting")
    .instead("split it into smaller commands");

pub(super) const DENIED: Rule =
    block(Category::Other, "RL-POLICY-DENY").about("A command that the policy denies").instead(ASK);

/// The rules by topic, each under its heading in the reference.
pub const TOPICS: &[(&str, &[Rule])] = &[
    ("Files, disks and processes", system::RULES),
    ("Git", git::RULES),
    ("Databases", databases::RULES),
    ("Containers and Kubernetes", containers::RULES),
    ("Infrastructure and clouds", cloud::RULES),
    ("Privileges", privilege::RULES),
    ("Downloads and secrets", network::RULES),
    ("Publishing", publishing::RULES),
    ("Prompt injection", injection::RULES),
    ("Input and policy", &[UNPARSED, PAST_LIMIT, DENIED]),
];

pub fn all() -> impl Iterator<Item = &'static Rule> {
    TOPICS.iter().flat_map(|(_, rules)| *rules)
}

/// The rules by the program that they name. `mkfs.*` stands under `mkfs`, and `*` under itself.
static INDEX: LazyLock<FxHashMap<&str, Vec<&Rule>>> = LazyLock::new(|| {
    let mut index: FxHashMap<&str, Vec<&Rule>> = FxHashMap::default();
    for rule in all() {
        for program in rule.commands.iter().flat_map(|command| pattern::programs(command)) {
            let rules = index.entry(key(program)).or_default();
            if rules.last().is_none_or(|last| last.id != rule.id) {
                rules.push(rule);
            }
        }
    }
    index
});

fn key(program: &str) -> &str {
    if program.starts_with("mkfs.") { "mkfs" } else { program }
}

pub(super) fn names(program: &str) -> bool {
    INDEX.contains_key(key(program))
}

pub(super) fn for_program(program: &str) -> impl Iterator<Item = &'static Rule> {
    let named = INDEX.get(key(program)).filter(|_| program != "*");
    named.into_iter().chain(INDEX.get("*")).flatten().copied()
}

/// Adds what is true only under supervision.
pub(super) fn explain_live(hit: &mut Hit) {
    if privilege::SETUID_RULES.contains(&hit.rule_id.as_str()) {
        hit.reason.push_str(", which cannot work here anyway: edward sets no_new_privs");
    }
}
