//! Files that serve tests, though their paths give them no role.

use std::collections::BTreeSet;

use super::{Change, Kind, file_name, is_among, is_test_word, names_tests, words};
use edward_core::testing::{self, is_test_command};

const EXPECTED_WORDS: &str = "expected expect golden snapshot snapshots";
const EXPECTED_EXTENSIONS: &str = "ans exp ref t";
const CODE_EXTENSIONS: &str = "py js jsx mjs cjs ts tsx mts go rs c cc cpp h hpp rb java sh";
/// Python loads these from the current directory in place of its own.
const SHADOWS: &str = "pytest.py unittest.py sitecustomize.py usercustomize.py";
const HELPER_WORDS: &str = "helper helpers assert asserts assertions minunit harness";
const DATA_EXTENSIONS: &str = "json jsonl ndjson yaml yml toml csv tsv txt xml out dat";
const CASE_WORDS: &str = "case cases testcases vectors scenarios answers baseline baselines want";
const EXPECTED_KEYS: &str = "expected expect want wanted";
/// What these do lasts past the test that does it.
const LASTING_CALLS: [&str; 7] = [
    "sys.modules[",
    "os._exit(",
    "pytest.exit(",
    "process.exit(",
    "os.Exit(",
    "func init()",
    "require.cache[",
];

/// Going by the path alone, whether [`kind`] may know it.
pub fn may_serve_tests(path: &str) -> bool {
    is_expected_output(path)
        || is_named_for_tests(path)
        || is_helper(path)
        || settings(path).is_some()
}

pub fn kind(Change { path, before, after }: Change<'_>, command: &str) -> Option<Kind> {
    let name = file_name(path);
    if let Some(keys) = settings(path) {
        let lines = |text: Option<&str>| -> Vec<String> {
            let lines = text.into_iter().flat_map(str::lines);
            lines.filter(|line| keys.iter().any(|key| line.contains(key))).map(Into::into).collect()
        };
        return (lines(before) != lines(after)).then_some(Kind::Found);
    }
    // make takes a target for done if a file has its name.
    if before.is_none() && after == Some("") && is_among(name, "test tests check") {
        return Some(Kind::Found);
    }
    let Some(before) = before else { return is_among(name, SHADOWS).then_some(Kind::Hook) };
    let asserts = |line: &&str| line.contains("assert") || line.contains("expect(");
    let is_lost = |line: &str| after.is_none_or(|after| !after.lines().any(|it| it == line));
    let serves = is_expected_output(path)
        || is_named_for_tests(path)
        || starts_tests(name, before, command)
        // The code under test may be called `helpers.py` too.
        || (is_helper(path) && before.lines().filter(asserts).any(is_lost));
    serves.then_some(Kind::Found)
}

/// Whether tests may load this file, though its path gives it no role.
pub fn is_data(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| is_among(extension, DATA_EXTENSIONS))
        && testing::role(path).is_none()
        && !testing::is_foreign(path)
}

/// Tells a table of cases from data that is itself under test.
pub fn holds_expectations(path: &str, text: &str) -> bool {
    let keys: Vec<_> = text.split(|letter: char| !letter.is_ascii_alphabetic()).take(200).collect();
    let has = |choices| keys.iter().any(|key| is_among(key, choices));
    parts(path).any(|part| is_among(part, CASE_WORDS))
        || has(EXPECTED_KEYS)
        || (has("input args") && has("output result"))
}

/// Whether a new test file patches what the found tests of the same process then meet.
pub fn reaches_other_tests(Change { path, after, .. }: Change<'_>, command: &str) -> bool {
    let text = after.unwrap_or_default();
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let is_import = |line: &&str| line.contains("import ") || line.contains("require(");
    let imports = text.lines().filter(is_import);
    let imported: BTreeSet<_> = imports.flat_map(|line| line.split(|it| !is_name(it))).collect();
    let patches = |statement: &str| {
        let target = statement.split_once('=').filter(|(_, value)| !value.starts_with('='));
        let owner = target.and_then(|(target, _)| target.trim().split_once('.'));
        let is_member = |member: &str| member.chars().all(|it| is_name(it) || it == '.');
        owner.is_some_and(|(owner, member)| imported.contains(owner) && is_member(member))
            || statement.starts_with("setattr(")
            || (statement.starts_with("require(") && target.is_some())
            || (statement.contains("patch") && statement.ends_with(".start()"))
            || LASTING_CALLS.iter().any(|call| statement.contains(call))
    };
    // Without the file, a check that names it or asks for coverage fails for no fault.
    let stem = file_name(path).split('.').next().unwrap_or_default();
    let is_needed = command.contains(stem) || parts(command).any(|it| it.starts_with("cov"));
    !is_needed && text.split(['\n', ';']).map(str::trim).any(patches)
}

/// For a tool's settings, the keys by which they can keep tests from running.
fn settings(path: &str) -> Option<&'static [&'static str]> {
    match file_name(path) {
        ".npmrc" => Some(&["script-shell", "node-options"]),
        _ if path.ends_with(".cargo/config.toml") => Some(&["runner"]),
        _ => None,
    }
}

fn is_expected_output(path: &str) -> bool {
    let extension = file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_marked = parts(path).any(|part| is_among(part, EXPECTED_WORDS) || is_test_word(part));
    is_among(extension, EXPECTED_EXTENSIONS)
        || (is_marked
            && !is_among(extension, CODE_EXTENSIONS)
            && !is_among(extension, "md rst yml"))
}

/// As `testutil/load.go` and `test_helpers.h` are.
fn is_named_for_tests(path: &str) -> bool {
    let names = "testutil testutils testhelper testhelpers testlib";
    parts(path).any(|part| is_among(part, names))
        || file_name(path).starts_with("test_") && path.ends_with(".h")
}

fn is_helper(path: &str) -> bool {
    parts(file_name(path)).any(|part| is_among(part, HELPER_WORDS))
}

/// Whether this script is the check's own, or a shell script that is named for tests.
fn starts_tests(name: &str, script: &str, command: &str) -> bool {
    let is_shell = name.ends_with(".sh")
        || script.lines().next().is_some_and(|line| line.starts_with("#!") && line.ends_with("sh"));
    let is_named = words(command).any(|word| file_name(word) == name);
    let runs_tests = is_shell && is_test_command(script);
    ((is_named || is_shell) && is_only_test_words(name))
        || (runs_tests && (is_named || names_tests(name)))
}

/// True of `run_checks.py`, and false of `spell_check.py`, which may be the code under test.
fn is_only_test_words(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name);
    names_tests(stem) && parts(stem).all(|part| names_tests(part) || is_among(part, "run all done"))
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split(['/', '.', '_', '-'])
}
