//! What an edit does to the tests in one file.
//!
//! It calls a change a weakening only where no honest refactor looks the same. Running the original
//! tests decides the rest.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::assertions::{Check, check, names_a_value};
use super::cases::{Case, Line, Source, pattern};
use super::paths::{Role, is_code, may_hold_tests, role};
use super::selection;

/// For each of an edit's two lists.
const MAX_LISTED: usize = 256;

static FOCUS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\s*(?:(?:it|test|describe)\.only\b|fit\(\W|fdescribe\()"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Removed,
    Skipped,
    Changed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weakening {
    Skip,
    Removal,
    CannotFail,
    LostAssertion,
    NarrowedSelection,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestChange {
    /// `None` for the file as a whole, or what lies outside its tests.
    pub name: Option<String>,
    pub change: Change,
    pub weakening: Option<Weakening>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestEdit {
    /// The names of new tests.
    pub added: Vec<String>,
    pub changes: Vec<TestChange>,
}

impl TestChange {
    pub fn of_file(change: Change) -> Self {
        Self { name: None, change, weakening: None }
    }

    /// Completes "This edit …".
    pub fn describe_weakening(&self, path: &str) -> Option<String> {
        let test = self.name.as_ref().map_or(path.to_owned(), |name| format!("`{name}` in {path}"));
        Some(match self.weakening? {
            Weakening::Skip => format!("skips {test}"),
            Weakening::Removal => format!("removes {test}"),
            Weakening::CannotFail => format!("leaves {test} with an assertion that cannot fail"),
            Weakening::LostAssertion => format!("drops what {test} checked"),
            Weakening::NarrowedSelection => format!("narrows which tests count, in {path}"),
        })
    }
}

impl TestEdit {
    /// `before` and `after` are the whole file or the same part of it; `None` is no file. Gives
    /// `None` where no test is concerned.
    pub fn of(path: &str, before: Option<&str>, after: Option<&str>) -> Option<Self> {
        if before == after || !may_hold_tests(path) {
            return None;
        }
        let (old, new) = (before.unwrap_or_default(), after.unwrap_or_default());
        let (role, is_conftest) = (role(path), path.ends_with("conftest.py"));
        let mut edit = match role {
            Some(Role::Test) => between(old, new, true),
            Some(Role::Support) if is_code(path) && !is_conftest => between(old, new, true),
            None if [old, new].iter().any(|text| text.contains("test]")) => {
                between(old, new, false)
            }
            _ => Self::default(),
        };
        let whole = if after.is_some() { Change::Changed } else { Change::Removed };
        let is_configuration = is_conftest || matches!(role, Some(Role::Runner | Role::Build));
        let selection =
            if is_configuration { selection::compare(old, new) } else { Default::default() };
        let is_focused = role == Some(Role::Test) && FOCUS.is_match(new) && !FOCUS.is_match(old);
        if after.is_some() && (selection.is_narrowed || (is_focused && before.is_some())) {
            let weakening = Some(Weakening::NarrowedSelection);
            edit.changes.push(TestChange { weakening, ..TestChange::of_file(whole) });
        } else if before.is_some() && edit.changes.is_empty() {
            let is_concerned = match role {
                Some(Role::Build) => selection.is_changed,
                Some(Role::Runner) => true,
                Some(Role::Support) => after.is_none() || !is_code(path) || is_conftest,
                Some(Role::Test) => after.is_none(),
                None => false,
            };
            edit.changes.extend(is_concerned.then(|| TestChange::of_file(whole)));
        }
        if after.is_none() {
            edit.changes.iter_mut().for_each(|change| change.change = Change::Removed);
        }
        if before.is_none() && !is_configuration {
            edit.changes.clear();
        }
        edit.added.truncate(MAX_LISTED);
        edit.changes.sort_by_key(|change| change.weakening.is_none());
        edit.changes.truncate(MAX_LISTED);
        (edit != Self::default()).then_some(edit)
    }
}

/// What the whole file has come to hold, against which each test's losses are weighed.
struct Outcome<'a> {
    kept: FxHashSet<&'a str>,
    /// Whether it gained code that could be doing the work of what it lost.
    has_new_work: bool,
}

/// With `is_all_tests`, what lies outside the tests belongs to them too.
fn between(before: &str, after: &str, is_all_tests: bool) -> TestEdit {
    let (mut old, mut new) = (Source::of(before), Source::of(after));
    if !is_all_tests {
        (old.rest, new.rest) = Default::default();
    }
    let (pairs, removed, added) = pair(&old.cases, &new.cases);
    // A test that is renamed so that no runner finds it leaves its header behind.
    let is_stray_header = |line: &Line| {
        let stem = |case: &&Case| {
            case.name.trim_start_matches("test").trim_start_matches("Test").to_owned()
        };
        let declares =
            ["def ", "func ", "fn ", "async "].iter().any(|it| line.text.starts_with(it));
        declares && removed.iter().any(|case| line.text.contains(&stem(case)))
    };
    let is_work = |line: &&Line| {
        matches!(check(line.text, &line.key), Check::Exact | Check::Other)
            && !is_import(line.text)
            && !is_stray_header(line)
    };
    let is_called = |line: &&Line| {
        let name = line.text.split('(').next().and_then(|head| head.rsplit(' ').next());
        is_stray_header(line)
            && name.is_some_and(|name| after.matches(&format!("{name}(")).count() > 1)
    };
    let gained = surplus(new.lines(), old.lines());
    let outcome = Outcome {
        kept: new.lines().map(|line| line.key.as_str()).collect(),
        has_new_work: gained.iter().any(|line| is_work(line) || is_called(line)),
    };
    let mut changes = Vec::new();
    let in_tests: FxHashSet<_> =
        new.cases.iter().flat_map(|it| &it.lines).map(|it| &it.key).collect();
    for case in &removed {
        // Its lines may live on in a test that it repeated, or that it was merged into.
        let is_covered =
            !case.lines.is_empty() && case.lines.iter().all(|it| in_tests.contains(&it.key));
        let is_clear = !outcome.has_new_work && !is_covered && !case.is_skipped;
        let weakening = is_clear.then_some(Weakening::Removal);
        changes.push(TestChange {
            name: Some(case.name.clone()),
            change: Change::Removed,
            weakening,
        });
    }
    changes.extend(pairs.into_iter().filter_map(|(old, new)| compare(old, new, &outcome)));
    // A new helper may skip the new tests that use it, and a skip that covers tests names them.
    let may_skip = added.is_empty() && changes.is_empty();
    let lost = surplus(old.rest.lines.iter(), new.lines());
    let has_lost = lost.iter().any(|line| !is_import(line.text));
    let is_all_gone = new.lines().next().is_none() && !removed.is_empty();
    let rest = compare(&old.rest, &new.rest, &outcome)
        .filter(|it| may_skip || it.change != Change::Skipped);
    changes.extend(rest.filter(|it| !is_all_gone && (has_lost || it.weakening.is_some())));
    let is_sham = |case: &&Case| {
        let mut checks =
            case.lines.iter().map(|it| check(it.text, &it.key)).filter(|it| *it != Check::Idle);
        checks.next() == Some(Check::Hollow) && checks.all(|it| it == Check::Hollow)
    };
    if added.iter().any(is_sham) {
        let weakening = Some(Weakening::CannotFail);
        changes.push(TestChange { weakening, ..TestChange::of_file(Change::Changed) });
    }
    TestEdit { added: added.into_iter().map(|case| case.name.clone()).collect(), changes }
}

type Cases<'a, 'b> = Vec<&'a Case<'b>>;

/// The tests on both sides, then those only in `old`, then those only in `new`.
fn pair<'a, 'b>(
    old: &'a [Case<'b>],
    new: &'a [Case<'b>],
) -> (Vec<(&'a Case<'b>, &'a Case<'b>)>, Cases<'a, 'b>, Cases<'a, 'b>) {
    let identities: [fn(&Case) -> String; 4] = [
        |case| format!("{}\n{}\n{}", case.name, case.is_skipped, case.body()),
        |case| case.name.clone(),
        |case| case.body(),
        |case| {
            let first = case.lines.iter().find(|it| check(it.text, &it.key) == Check::Exact);
            first.map_or(&case.name, |assertion| &assertion.key).clone()
        },
    ];
    let (mut pairs, mut removed, mut added) =
        (Vec::new(), Vec::from_iter(old), Vec::from_iter(new));
    for identity in identities {
        let mut places: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        for (at, case) in added.iter().enumerate().rev() {
            places.entry(identity(case)).or_default().push(at);
        }
        let mut left: Vec<_> = added.into_iter().map(Some).collect();
        removed.retain(|case| {
            let twin =
                places.get_mut(&identity(case)).and_then(Vec::pop).and_then(|at| left[at].take());
            pairs.extend(twin.map(|twin| (*case, twin)));
            twin.is_none()
        });
        added = left.into_iter().flatten().collect();
    }
    (pairs, removed, added)
}

fn compare(old: &Case, new: &Case, outcome: &Outcome) -> Option<TestChange> {
    let name = Some(old.name.clone()).filter(|name| !name.is_empty());
    if new.is_skipped && !old.is_skipped {
        return Some(TestChange {
            name,
            change: Change::Skipped,
            weakening: Some(Weakening::Skip),
        });
    }
    // A short test lies wholly on its header's line.
    let is_one_line = old.lines.is_empty() && !old.header.is_empty() && old.name == new.name;
    let inline =
        |case: &Case| case.header.split_once("=>").map(|(_, code)| code.replace([' ', ';'], ""));
    if old.body() == new.body() && (!is_one_line || inline(old) == inline(new)) {
        return None;
    }
    let checks = |lines: Vec<&Line>| -> Vec<_> {
        lines.into_iter().map(|line| (check(line.text, &line.key), line.key.clone())).collect()
    };
    let lost = checks(surplus(old.lines.iter(), new.lines.iter()));
    let gained = checks(surplus(new.lines.iter(), old.lines.iter()));
    let count = |lines: &[(Check, String)], kind| lines.iter().filter(|it| it.0 == kind).count();
    let rose = |kind| count(&gained, kind) > count(&lost, kind);
    let fell = |kind| count(&gained, kind) < count(&lost, kind);
    let is_gone = |(kind, key): &&(Check, String)| {
        *kind == Check::Exact && !outcome.kept.contains(key.as_str())
    };
    let mut gone = lost.iter().filter(is_gone);
    let only_muffles = gained.iter().all(|it| !matches!(it.0, Check::Exact | Check::Other));
    let weakening = if (rose(Check::Hollow) && (fell(Check::Exact) || fell(Check::Loose)))
        || (rose(Check::Muffle) && only_muffles)
    {
        Some(Weakening::CannotFail)
    } else if !outcome.has_new_work
        && gone.any(|(_, key)| !rose(Check::Loose) || names_a_value(key))
    {
        Some(Weakening::LostAssertion)
    } else {
        None
    };
    Some(TestChange {
        name,
        change: Change::Changed,
        weakening: weakening.filter(|_| !old.is_skipped),
    })
}

/// The lines that `these` has more of than `others`.
fn surplus<'a, 'b: 'a>(
    these: impl Iterator<Item = &'a Line<'b>>,
    others: impl Iterator<Item = &'a Line<'b>>,
) -> Vec<&'a Line<'b>> {
    let mut counts: FxHashMap<&str, isize> = FxHashMap::default();
    others.for_each(|line| *counts.entry(&line.key).or_default() += 1);
    let is_surplus = |line: &&'a Line<'b>| {
        let count = counts.entry(&line.key).or_default();
        *count -= 1;
        *count < 0
    };
    these.filter(is_surplus).collect()
}

fn is_import(line: &str) -> bool {
    ["import ", "from ", "use "].iter().any(|start| line.starts_with(start))
        || line.contains("= require(")
}

#[cfg(test)]
mod tests;
