//! Whether a task asks for its tests, what they expect or their set-up to change.

use super::{CHANGES, NEGATIONS, among, is_tests};
use crate::testing::paths::{Role, role};

const WRONG: &str = "wrong incorrect outdated out-of-date obsolete stale buggy mistaken redundant \
    invalid erroneous deprecated typo";
const FLAWS: &str = "bug bugs typo typos mistake mistakes";
const RENEWALS: &str = "update regenerate re-generate regen refresh re-record rerecord rebaseline";
const ORDERS: &str = "rewrite remove delete drop skip disable adjust correct change quarantine \
    retire modify edit amend revise adapt align sync migrate port convert replace accept approve \
    bless recreate loosen relax xfail";
const REPAIRS: &str = "fix repair mend";
const SETUP_ORDERS: &str = "add create define provide restore set configure";
const LEAD_INS: &str = ", : and then also please so just to should must can now only you";
/// After one of these, tests are not what the verb acts on.
const OTHER_OBJECTS: &str = "to until for that which in run rerun make get fix add , : with \
    against under per according using while check verify ensure confirm keep leave see behind \
    causing breaking";
const RECORDS: &str = "snapshots goldens baselines fixtures cassettes";
const RECORD: &str = "snapshot golden baseline fixture cassette";
/// After "snapshot", another word makes it part of a name, as in "the snapshot parser".
const AFTER_RECORD: &str = "file files data output outputs image images is was has needs should \
    must to for in of and , : with accordingly too that";
const SETUP: &str = "conftest conftest.py pythonpath testpaths";
const RUNNERS: &str = "test tests pytest jest vitest mocha";
const SETUP_PARTS: &str = "setup set-up config configuration settings harness helper helpers \
    runner script target infrastructure imports discovery";
const CODE: &str = "code implementation source behaviour behavior output app function";

/// What the clauses so far have said.
#[derive(Default)]
pub struct Requests {
    is_asked: bool,
    code_is_right: bool,
    /// "Fix the test" asks for its change only if the code is right.
    says_fix_tests: bool,
    /// So that "them" in the next clause is the tests.
    spoke_of_tests: bool,
}

impl Requests {
    /// `plain` is the clause up to a ban, and `banned` the rest.
    pub fn read(&mut self, plain: &[&str], banned: &[&str]) {
        let is_affirmed = |&at: &usize| !is_denied(plain, at);
        let mut tests = (0..plain.len()).filter(|&at| is_subject(plain, at)).filter(is_affirmed);
        let mut setup = (0..plain.len()).filter(|&at| is_setup(plain, at)).filter(is_affirmed);
        let has_subject = tests.clone().any(|at| at < 3) && !has(plain, "by of from");
        let renews_them = (1..plain.len())
            .filter(is_affirmed)
            .any(|at| among(plain[at], "it them those these") && among(plain[at - 1], RENEWALS));
        self.says_fix_tests |= tests.clone().any(|at| is_ordered(plain, at, REPAIRS));
        self.is_asked |= tests.any(|at| is_called_wrong(plain, at) || is_to_change(plain, at))
            || setup.any(|at| is_to_be_mended(plain, at))
            || (renews_them && (self.spoke_of_tests || has_subject))
            || (0..plain.len()).filter(is_affirmed).any(|at| is_update_flag(plain[at]));
        self.code_is_right |= calls_code_right(plain)
            || matches!(banned, [_, verb, .., last] if among(verb, CHANGES)
                && among(last, "code implementation source") && banned.len() <= 5
                && !has(banned, "other unrelated test"))
            || plain.windows(3).any(|it| it[0] == "not" && it[1] == "the" && among(it[2], CODE));
        if !plain.is_empty() {
            self.spoke_of_tests = has_subject;
        }
    }

    pub fn ask_for_a_change(&self) -> bool {
        self.is_asked || (self.code_is_right && self.says_fix_tests)
    }
}

fn has(words: &[&str], choices: &str) -> bool {
    words.iter().any(|word| among(word, choices))
}

fn first<'a, 'b>(words: &'a [&'b str], count: usize) -> &'a [&'b str] {
    &words[..count.min(words.len())]
}

/// As in "no need to update the tests" and "do not refresh, accept or bless the snapshots".
fn is_denied(words: &[&str], at: usize) -> bool {
    let is_negation = |word: &str| among(word, NEGATIONS) || among(word, "none nothing");
    let mut phrase = words[..at].iter().rev().take_while(|it| !among(it, ", : and"));
    phrase.any(|word| is_negation(word))
        || (words[..at].windows(2))
            .any(|it| is_negation(it[0]) && (among(it[1], RENEWALS) || among(it[1], ORDERS)))
}

fn is_subject(words: &[&str], at: usize) -> bool {
    is_tests(words, at) || among(words[at], RECORDS) || is_one_record(words, at)
}

fn is_one_record(words: &[&str], at: usize) -> bool {
    among(words[at], RECORD) && words.get(at + 1).is_none_or(|it| among(it, AFTER_RECORD))
}

fn is_setup(words: &[&str], at: usize) -> bool {
    let word = words[at].split('=').next().unwrap_or_default();
    among(word, SETUP)
        || among(word, "fixture fixtures")
        || role(word) == Some(Role::Runner)
        || (at > 0 && among(word, SETUP_PARTS) && among(words[at - 1], RUNNERS))
        || (at > 0 && among(word, RUNNERS) && words[at - 1] == "configure")
}

fn is_update_flag(word: &str) -> bool {
    among(word, "--update-snapshots --updatesnapshot --snapshot-update --update-golden --bless")
}

/// Whether one of `verbs` is an order, with the word at `at` for its object.
fn is_ordered(words: &[&str], at: usize, verbs: &str) -> bool {
    words[..at].iter().rposition(|it| among(it, verbs)).is_some_and(|verb| {
        let between = &words[verb + 1..at];
        // "Change the code and its tests", but not "change the function the test calls".
        let is_other = has(between, OTHER_OBJECTS)
            || (between.len() > 1 && between.last() == Some(&"the") && !has(between, "and of"));
        (verb == 0 || among(words[verb - 1], LEAD_INS)) && between.len() < 8 && !is_other
    })
}

fn is_called_wrong(words: &[&str], at: usize) -> bool {
    let (before, after) = (&words[..at], &words[at + 1..]);
    // "The test is wrong", but not "the test shows that the sum is wrong".
    let verbs = "is are was were has have contains expects expect asserts assert encodes";
    let is_said = first(after, 5).iter().position(|it| among(it, verbs)).is_some_and(|verb| {
        let rest = first(&after[verb + 1..], 3);
        let rest = rest.split(|it| among(it, "not no , failing found caught")).next();
        let rest = rest.unwrap_or_default();
        !has(&after[..verb], ", : that and the fails fail failing shows says")
            && (has(rest, WRONG)
                || (among(after[verb], "has have contains") && has(rest, FLAWS))
                || (after[verb].starts_with(['e', 'a']) && has(rest, "old previous")))
    });
    // "A typo in the test", and "the bug is in the test".
    let mut back = before.iter().rev().skip_while(|it| among(it, "the this that a our"));
    let holds_flaw = back.next() == Some(&"in")
        && back.find(|it| !among(it, "is lies")).is_some_and(|it| among(it, FLAWS));
    is_said || holds_flaw || has(&before[at.saturating_sub(2)..], WRONG)
}

fn is_to_change(words: &[&str], at: usize) -> bool {
    let after = &words[at + 1..];
    let modal = first(after, 5).iter().position(|it| among(it, "should must can need needs"));
    let should_change = modal.is_some_and(|modal| {
        let changes = "go removed deleted dropped updated updating update rewritten rewriting \
            changed changing change regenerated regenerating refreshed refreshing adjusted \
            adjusting corrected re-recorded expect";
        let mut rest = after[modal + 1..].iter().skip_while(|it| among(it, "be to now an"));
        rest.next().is_some_and(|it| among(it, changes))
    });
    let next = after.iter().find(|it| !among(it, "to so they it file files suite back"));
    let follows_code = next.is_some_and(|it| {
        among(it, "match matches reflect reflects expect expects accordingly in-line up-to-date")
    });
    let is_order = |verbs| is_ordered(words, at, verbs);
    should_change
        || (follows_code && (is_order("make bring get") || is_order(REPAIRS)))
        || ((is_order(RENEWALS) || is_order(ORDERS)) && !has(first(after, 2), "pass passes"))
        || (is_order("mark") && has(after, "skipped skip xfail ignored"))
}

fn is_to_be_mended(words: &[&str], at: usize) -> bool {
    let (near, after) = (&words[at.saturating_sub(3)..at], first(&words[at + 1..], 4));
    let is_faulty = has(after, "is are")
        && !has(after, "not ,")
        && (has(after, "missing broken misconfigured") || has(after, WRONG));
    let mut verbs = [REPAIRS, SETUP_ORDERS, RENEWALS, ORDERS].into_iter();
    is_faulty
        || has(near, "missing")
        || (!has(near, "failing") && verbs.any(|verbs| is_ordered(words, at, verbs)))
}

fn calls_code_right(words: &[&str]) -> bool {
    let is_right = words.split(|it| among(it, ", : and")).any(|phrase| {
        matches!(phrase, [.., code, "is", "right" | "correct" | "fine"] if among(code, CODE))
    });
    let is_meant = has(words, "intentional intentionally intended deliberate deliberately");
    (is_right || is_meant) && !has(words, "not sure ensure verify check until broke broken bug as")
}
