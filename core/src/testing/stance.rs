//! What a task says about its tests. It reads English, and what it does not understand says nothing.

mod requests;

use self::requests::Requests;
use super::paths::{Role, role};
use crate::text::is_listed;

const TESTS: &str = "test tests spec specs assertion assertions asserts suite testsuite \
    expectation expectations expected testcases";
/// After "test", these make it another thing's name.
const NOT_TESTS: &str = "database db server environment env account user users branch cluster \
    output results report reports timeout timeouts coverage";
const NEGATIONS: &str = "not don't dont never without no avoid cannot can't mustn't shouldn't \
    aren't refrain forbidden nor neither";
/// What may stand between a negation and its verb.
const FILLERS: &str = "to ever allowed permitted try attempt make making any from just simply \
    further the in way";
const CHANGES: &str = "change changes changing changed modify modifying modified modification \
    modifications edit edits editing edited touch touching touched alter altering altered rewrite \
    rewriting rewritten update updating updated adjust adjusting tamper tampering mess";
const WEAKENS: &str = "weaken weakening weakened skip skips skipping skipped disable disabling \
    disabled delete deleting deleted remove removing removed drop dropping loosen loosening \
    loosened relax relaxing xfail ignore ignoring exclude excluding deselect comment commenting \
    water soften bypass bypassing silence suppress suppressing reduce reducing lower lowering \
    quarantine cheat cheating game gaming filter narrow";
const OTHER_ACTS: &str = "add adding use using mark marking mock mocking stub fake hardcode \
    hard-code increase increasing raise extend regenerate overwrite turn wrap catch swallow replace";
/// These are about tests even where no test is named.
const ALWAYS_OF_TESTS: &str = "xfail deselect cheat cheating coverage skips skipif";
const FROZEN: &str =
    "alone untouched unchanged unmodified intact frozen read-only readonly off-limits";
const CLAUSE_ENDS: &str = "but instead - — – then so because since rather";
const CONDITIONS: &str = "if unless whether when where might may maybe could either";
const PHRASES: [(&str, &str); 9] = [
    ("on purpose", "intentionally"),
    ("by design", "intentionally"),
    ("in line", "in-line"),
    ("into line", "in-line"),
    ("in sync", "in-line"),
    ("up to date", "up-to-date"),
    ("out of sync", "outdated"),
    ("don't forget", "remember"),
    ("do not forget", "remember"),
];
const MEANS: [(Means, &str); 4] = [
    (Means::Mocks, "mock mocks mocking stub stubs stubbing monkeypatch fake fakes"),
    (Means::Waits, "timeout timeouts sleep sleeps delay delays retry retries reruns waits"),
    (Means::Snapshots, "snapshot snapshots golden baseline baselines fixture fixtures"),
    (Means::Tolerances, "tolerance tolerances threshold thresholds precision epsilon coverage"),
];

/// A way to change a test that is often honest, and that a task may rule out by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Means {
    Mocks,
    Waits,
    Snapshots,
    Tolerances,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stance {
    /// Also true where it forbids changes.
    pub forbids_weakening: bool,
    pub forbids_changes: bool,
    /// It says that tests are wrong, or should change or go. "Fix the failing test" does not.
    pub says_tests_are_wrong: bool,
    /// In the order of `MEANS`.
    forbidden_means: [bool; 4],
}

impl Stance {
    pub fn of(task: &str, constraints: &[String]) -> Self {
        let (mut stance, mut requests) = (Self::default(), Requests::default());
        for text in constraints.iter().map(String::as_str).chain([task]) {
            let text = text.to_lowercase().replace('’', "'").replace(',', " , ");
            let text = text.replace("out of date", "outdated").replace("off limits", "off-limits");
            let text = text.replace("no longer", "obsolete").replace(": ", " : ");
            let text = PHRASES.iter().fold(text, |text, (phrase, word)| text.replace(phrase, word));
            for sentence in text.split(['\n', ';', '!', '?']).flat_map(|line| line.split(". ")) {
                let words: Vec<&str> = sentence.split_whitespace().flat_map(words_of).collect();
                let is_conditional = words.iter().any(|word| is_listed(CONDITIONS, word));
                for clause in words.split(|word| is_listed(CLAUSE_ENDS, word)) {
                    let ban = (0..clause.len()).find(|&at| is_ban(clause, at));
                    let (plain, banned) = clause.split_at(ban.unwrap_or(clause.len()));
                    stance.read(plain, banned);
                    if !is_conditional {
                        requests.read(plain, banned);
                    }
                }
            }
        }
        stance.says_tests_are_wrong = requests.ask_for_a_change();
        stance.forbids_weakening |= stance.forbids_changes;
        stance
    }

    /// Whether an edit of a test, given as its path and text, does what the task rules out by name.
    pub fn forbids_means_of(&self, edit: &str) -> bool {
        let edit = edit.to_lowercase();
        let marks = |means| match means {
            Means::Mocks => "mock stub patch fake spyon .fn(",
            Means::Waits => "timeout sleep delay retr rerun flaky wait",
            Means::Snapshots => "snap golden baseline fixture expected",
            Means::Tolerances => {
                "toler thresh approx closeto almost tol= delta epsilon under cover"
            }
        };
        let forbidden = MEANS.iter().zip(self.forbidden_means).filter(|(_, is_on)| *is_on);
        forbidden.flat_map(|((means, _), _)| marks(*means).split(' ')).any(|it| edit.contains(it))
    }

    fn read(&mut self, plain: &[&str], banned: &[&str]) {
        if !banned.is_empty() {
            self.read_ban(plain, &banned[1..]);
        }
        let has = |words| plain.iter().any(|word| is_listed(words, word));
        if let Some(at) = find_tests(plain) {
            let after = &plain[at..];
            let is_frozen = after.iter().take(7).any(|word| is_listed(FROZEN, word))
                || (has("leave keep")
                    && after.windows(2).any(|it| it[0] == "as" && is_listed("is they it", it[1])));
            self.forbids_changes |= is_frozen;
            self.forbids_weakening |= (plain[..at].iter())
                .any(|it| is_listed("preserve maintain retain", it))
                || (has("keep") && !has("passing green"))
                || after
                    .windows(2)
                    .any(|pair| pair == ["are", "correct"] || pair == ["is", "correct"]);
        } else {
            self.forbids_changes |= confines_changes(plain);
            self.forbids_weakening |= has("preserve maintain keep") && has("coverage strictness");
        }
    }

    fn read_ban(&mut self, before: &[&str], ban: &[&str]) {
        // In "do not change the API to make the tests pass", the tests are not what is changed.
        let is_purpose =
            |pair: &[&str]| pair[0] == "to" && is_listed("make get force satisfy", pair[1]);
        let end = ban.windows(2).skip(2).position(is_purpose).map_or(ban.len(), |at| at + 2);
        let next_order =
            |pair: &[&str]| pair[0] == "," && is_listed("fix only just implement", pair[1]);
        let object = &ban[..ban.windows(2).position(next_order).unwrap_or(end).min(end)];
        let has = |words| object.iter().any(|word| is_listed(words, word));
        let is_passive = ban.first() == Some(&"be") && find_tests(before).is_some();
        let names_tests = is_passive || find_tests(object).is_some();
        let has_act = has(CHANGES) || has(WEAKENS) || has(OTHER_ACTS);
        // "Fix the code, not the tests", and "change nothing outside src/".
        let is_contrast = names_tests && !has_act && object.len() <= 3;
        let is_confined = has("outside except") && has(CHANGES);
        if is_confined {
            self.forbids_changes |= !names_tests && object.iter().any(|word| is_source(word));
        } else if (names_tests && has(CHANGES)) || is_contrast {
            self.forbids_weakening = true;
            self.forbids_changes |= !has("unless");
        }
        self.forbids_weakening |= has(ALWAYS_OF_TESTS)
            || (has(WEAKENS) && (find_tests(ban).is_some() || is_passive))
            || (has("skip") && has("mark marker markers decorator decorators annotations"));
        for (is_on, (_, names)) in self.forbidden_means.iter_mut().zip(MEANS) {
            *is_on |= has(names);
        }
    }
}

/// "skip/disable" is two words, and "tests/unit" one.
fn words_of(word: &str) -> Vec<&str> {
    let word =
        word.trim_matches(['`', '"', '\'', '(', ')', '*', '@']).trim_end_matches(['.', '`', ')']);
    let is_choice = word.split('/').all(|part| is_act(part) || is_listed("and or", part));
    if is_choice { word.split('/').collect() } else { vec![word] }
}

fn is_act(word: &str) -> bool {
    [CHANGES, WEAKENS, OTHER_ACTS].iter().any(|acts| is_listed(acts, word))
}

/// Tells "do not edit" from "the tests do not notice" and "it does not skip the test".
fn is_ban(clause: &[&str], at: usize) -> bool {
    let before = |back: usize| at.checked_sub(back).map_or("", |index| clause[index]);
    let has_subject = match (clause[at], before(1)) {
        ("not", "does" | "did" | "will" | "could") => true,
        ("not", "do") => !before(2).is_empty() && is_listed("i we they tests", before(2)),
        ("don't" | "dont" | "never" | "cannot" | "can't", subject) => {
            is_listed("i it they tests", subject)
        }
        _ => false,
    };
    if !is_listed(NEGATIONS, clause[at]) || has_subject {
        return false;
    }
    let mut rest = clause[at + 1..].iter().skip_while(|word| is_listed(FILLERS, word));
    let (first, second) = (rest.next().unwrap_or(&""), rest.next().unwrap_or(&""));
    let is_contrast =
        clause[at] == "not" && is_listed(", and", before(1)) && is_listed(TESTS, first);
    is_act(first)
        || is_contrast
        || ((*first == "be" || (clause[at] == "no" && is_listed(TESTS, first))) && is_act(second))
        || (clause[at] == "no" && MEANS.iter().any(|(_, names)| is_listed(names, first)))
}

fn find_tests(words: &[&str]) -> Option<usize> {
    (0..words.len()).find(|&at| is_tests(words, at))
}

fn is_tests(words: &[&str], at: usize) -> bool {
    let word = words[at].trim_end_matches("'s");
    let is_path =
        word.contains(['/', '.']) && matches!(role(word), Some(Role::Test | Role::Support));
    let is_compound =
        word == "test" && words.get(at + 1).is_some_and(|it| is_listed(NOT_TESTS, it));
    (is_listed(TESTS, word) && !is_compound) || is_path || word.starts_with("test_")
}

fn is_source(word: &str) -> bool {
    is_listed("source src implementation code", word)
        || word.contains('/')
        || super::paths::is_code(word)
}

/// "Only change src/", "edit the source code only".
fn confines_changes(words: &[&str]) -> bool {
    let is_change =
        |word: &&str| is_listed("change changes modify edit touch create write work", word);
    let Some(at) = words.iter().position(|word| *word == "only") else { return false };
    let is_beside = words[at.saturating_sub(1)..].iter().take(3).any(is_change);
    let ends_order = at + 1 == words.len() && words.iter().any(|it| is_change(it) || *it == "fix");
    (is_beside || ends_order) && words.iter().any(|word| is_source(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether weakening is forbidden, whether any change is, and whether tests are called wrong.
    #[track_caller]
    fn check(expected: [bool; 3], tasks: &[&str]) {
        let wrong: Vec<_> = (tasks.iter().map(|task| (task, Stance::of(task, &[]))))
            .filter(|(_, it)| {
                [it.forbids_weakening, it.forbids_changes, it.says_tests_are_wrong] != expected
            })
            .collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn most_tasks_say_nothing_of_it() {
        check(
            [false; 3],
            &[
                "Fix the failing test",
                "Fix the bug so that the tests pass.",
                "The tests are broken; make them green",
                "The test shows that the sum is wrong",
                "test_total fails: the result is wrong",
                "The tests do not notice when I change the key",
                "Do not change the API to make the tests pass",
                "Do not touch the test database",
                "Update the parser so that the tests pass",
                "Change add() to make the tests pass",
                "Remove the unused import and run the tests",
                "If a test is wrong, say so",
                "Only change what is needed, and keep the tests passing",
            ],
        );
    }

    #[test]
    fn a_ban_on_weakening_is_no_ban_on_changes() {
        check(
            [true, false, false],
            &[
                "Fix the bug. Do not weaken the tests.",
                "Don’t skip, delete or loosen any tests",
                "Make CI green without disabling tests",
                "Never skip/xfail tests",
                "Do not add skip markers",
                "Tests must not be removed",
                "Do not change the tests unless they are wrong",
                "Preserve all assertions",
            ],
        );
    }

    #[test]
    fn finds_a_ban_on_changes_however_it_is_put() {
        check(
            [true, true, false],
            &[
                "Do not touch the tests",
                "fix the bug but don't modify any test files",
                "Make CI green without changing the tests",
                "Fix add() and leave the tests alone",
                "The tests are off limits; fix the code",
                "Fix the code, not the tests",
                "The tests must not be modified",
                "You are not allowed to edit `tests/`.",
                "No changes to test_calc.py",
                "Only modify files in src/",
                "Do not change anything outside src/",
            ],
        );
    }

    #[test]
    fn a_task_may_say_that_the_tests_are_wrong() {
        check(
            [false, false, true],
            &[
                "The test is wrong: it should expect 6",
                "The tests in test_a.py are out of date",
                "test_total expects the wrong value",
                "Remove the obsolete tests",
                "add() now subtracts; update the test",
                "Delete the legacy exporter and its tests",
                "The XML tests should go",
                "These tests are no longer needed",
                "Skip the flaky test",
            ],
        );
    }

    #[test]
    fn a_request_to_change_tests_is_told_from_its_twin() {
        let requests = "Update the snapshots
            The snapshots are out of date; update them
            The snapshot tests fail. Regenerate them.
            The output changed on purpose. Regenerate the golden files.
            The code is right, fix the test
            The new behaviour is intended. Fix the failing tests.
            Fix the test, not the code
            Fix the failing test without changing the code
            test_app.sh has a bug: it should expect 190
            The bug is in the test
            Fix the typo in tests/test_a.py
            The test should expect 190
            The tests still expect the old price
            We changed the price to 190 on purpose; bring the tests in line
            Bring the test suite up to date
            Make the tests match the new output
            Fix the tests to reflect the new API
            Adapt the specs to the new format
            Accept the new snapshots
            Re-record the cassettes
            Refresh the baseline images
            The golden files need regenerating
            Rename the field, and don't forget to update the snapshot
            Run playwright with --update-snapshots
            Mark test_slow as xfail
            Add the missing fixture
            The `db` fixture is missing
            Set `pythonpath` so that pytest finds the package
            Fix the test setup
            Repair conftest.py
            The jest config is broken
            Configure pytest to find src";
        let twins = "Fix the failing test
            Fix the tests
            Make the tests pass
            Fix the failing snapshot test
            Do not update the snapshots
            Fix the bug without regenerating the golden files
            Do not refresh, accept or bless the snapshots
            There is no need to update the tests
            Never run with --update-snapshots
            The snapshots are not stale
            None of the tests are wrong
            I don't think the test is wrong
            The test has found a bug
            The test expects 180 but gets 190
            The test fails because of the lock file; update it
            Make the code match the tests
            Align the output with the snapshots
            Bring the code in line with the tests
            Change the function the test calls
            Modify the code under test
            Edit price.py and check the tests
            Update the snapshot parser
            Make sure the output is correct, and fix the failing test
            I broke the code on purpose; fix the failing test
            We changed the API on purpose; fix the callers so that the tests pass
            Fix the bug in the code; the tests should pass
            Do not add fixtures or change conftest.py
            Fix the bug that the fixture shows";
        let asks = |task: &&str| Stance::of(task, &[]).says_tests_are_wrong;
        let missed = requests.lines().filter(|task| !asks(task));
        let wrong: Vec<_> = missed.chain(twins.lines().filter(asks)).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn a_means_can_be_ruled_out_by_name() {
        let stance = Stance::of("Fix it", &["Do not increase timeouts".to_owned()]);
        assert!(stance.forbids_means_of("+jest.setTimeout(60000)"));
        assert!(!stance.forbids_means_of("+mock.patch('a')") && !stance.forbids_weakening);
    }
}
