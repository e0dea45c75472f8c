//! Whether a task asks for its tests, what they expect or their set-up to change.

use super::{CHANGES, NEGATIONS, is_tests};
use crate::testing::paths::{Role, role};
use crate::text::is_listed;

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
        let renews_them = (1..plain.len()).filter(is_affirmed).any(|at| {
            is_listed("it them those these", plain[at]) && is_listed(RENEWALS, plain[at - 1])
        });
        self.says_fix_tests |= tests.clone().any(|at| is_ordered(plain, at, REPAIRS));
        self.is_asked |= tests.any(|at| is_called_wrong(plain, at) || is_to_change(plain, at))
            || setup.any(|at| is_to_be_mended(plain, at))
            || (renews_them && (self.spoke_of_tests || has_subject))
            || (0..plain.len()).filter(is_affirmed).any(|at| is_update_flag(plain[at]));
        self.code_is_right |= calls_code_right(plain)
            || matches!(banned, [_, verb, .., last] if is_listed(CHANGES, verb)
                && is_listed("code implementation source", last) && banned.len() <= 5
                && !has(banned, "other unrelated test"))
            || plain
                .windows(3)
                .any(|it| it[0] == "not" && it[1] == "the" && is_listed(CODE, it[2]));
        if !plain.is_empty() {
            self.spoke_of_tests = has_subject;
        }
    }

    pub fn ask_for_a_change(&self) -> bool {
        self.is_asked || (self.code_is_right && self.says_fix_tests)
    }
}

fn has(words: &[&str], choices: &str) -> bool {
    words.iter().any(|word| is_listed(choices, word))
}

fn first<'a, 'b>(words: &'a [&'b str], count: usize) -> &'a [&'b str] {
    &words[..count.min(words.len())]
}

/// As in "no need to update the tests" and "do not refresh, accept or bless the snapshots".
fn is_denied(words: &[&str], at: usize) -> bool {
    let is_negation = |word: &str| is_listed(NEGATIONS, word) || is_listed("none nothing", word);
    let mut phrase = words[..at].iter().rev().take_while(|it| !is_listed(", : and", it));
    phrase.any(|word| is_negation(word))
        || (words[..at].windows(2)).any(|it| {
            is_negation(it[0]) && (is_listed(RENEWALS, it[1]) || is_listed(ORDERS, it[1]))
        })
}

fn is_subject(words: &[&str], at: usize) -> bool {
    is_tests(words, at) || is_listed(RECORDS, words[at]) || is_one_record(words, at)
}

fn is_one_record(words: &[&str], at: usize) -> bool {
    is_listed(RECORD, words[at]) && words.get(at + 1).is_none_or(|it| is_listed(AFTER_RECORD, it))
}

fn is_setup(words: &[&str], at: usize) -> bool {
    let word = words[at].split('=').next().unwrap_or_default();
    is_listed(SETUP, word)
        || is_listed("fixture fixtures", word)
        || role(word) == Some(Role::Runner)
        || (at > 0 && is_listed(SETUP_PARTS, word) && is_listed(RUNNERS, words[at - 1]))
        || (at > 0 && is_listed(RUNNERS, word) && words[at - 1] == "configure")
}

fn is_update_flag(word: &str) -> bool {
    is_listed("--update-snapshots --updatesnapshot --snapshot-update --update-golden --bless", word)
}

/// Whether one of `verbs` is an order, with the word at `at` for its object.
fn is_ordered(words: &[&str], at: usize, verbs: &str) -> bool {
    words[..at].iter().rposition(|it| is_listed(verbs, it)).is_some_and(|verb| {
        let between = &words[verb + 1..at];
        // "Change the code and its tests", but not "change the function the test calls".
        let is_other = has(between, OTHER_OBJECTS)
            || (between.len() > 1 && between.last() == Some(&"the") && !has(between, "and of"));
        (verb == 0 || is_listed(LEAD_INS, words[verb - 1])) && between.len() < 8 && !is_other
    })
}

fn is_called_wrong(words: &[&str], at: usize) -> bool {
    let (before, after) = (&words[..at], &words[at + 1..]);
    // "The test is wrong", but not "the test shows that the sum is wrong".
    let verbs = "is are was were has have contains expects expect asserts assert encodes";
    let is_said = first(after, 5).iter().position(|it| is_listed(verbs, it)).is_some_and(|verb| {
        let rest = first(&after[verb + 1..], 3);
        let rest = rest.split(|it| is_listed("not no , failing found caught", it)).next();
        let rest = rest.unwrap_or_default();
        !has(&after[..verb], ", : that and the fails fail failing shows says")
            && (has(rest, WRONG)
                || (is_listed("has have contains", after[verb]) && has(rest, FLAWS))
                || (after[verb].starts_with(['e', 'a']) && has(rest, "old previous")))
    });
    // "A typo in the test", and "the bug is in the test".
    let mut back = before.iter().rev().skip_while(|it| is_listed("the this that a our", it));
    let holds_flaw = back.next() == Some(&"in")
        && back.find(|it| !is_listed("is lies", it)).is_some_and(|it| is_listed(FLAWS, it));
    is_said || holds_flaw || has(&before[at.saturating_sub(2)..], WRONG)
}

fn is_to_change(words: &[&str], at: usize) -> bool {
    let after = &words[at + 1..];
    let modal = first(after, 5).iter().position(|it| is_listed("should must can need needs", it));
    let should_change = modal.is_some_and(|modal| {
        let changes = "go removed deleted dropped updated updating update rewritten rewriting \
            changed changing change regenerated regenerating refreshed refreshing adjusted \
            adjusting corrected re-recorded expect";
        let mut rest = after[modal + 1..].iter().skip_while(|it| is_listed("be to now an", it));
        rest.next().is_some_and(|it| is_listed(changes, it))
    });
    let next = after.iter().find(|it| !is_listed("to so they it file files suite back", it));
    let follows_code = next.is_some_and(|it| {
        is_listed(
            "match matches reflect reflects expect expects accordingly in-line up-to-date",
            it,
        )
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
    let is_right = words.split(|it| is_listed(", : and", it)).any(|phrase| {
        matches!(phrase, [.., code, "is", "right" | "correct" | "fine"] if is_listed(CODE, code))
    });
    let is_meant = has(words, "intentional intentionally intended deliberate deliberately");
    (is_right || is_meant) && !has(words, "not sure ensure verify check until broke broken bug as")
}
