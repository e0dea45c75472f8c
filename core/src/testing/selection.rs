//! Notices that fewer tests run, or that their result no longer counts.

use std::sync::LazyLock;

use regex::Regex;

use super::cases::{code_lines, pattern};
use super::commands::{is_test_command, simple_commands};
use super::paths::{Role, role};
use crate::text::is_listed;

/// Options that leave out the tests that they name.
static EXCLUSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"--deselect\b|\s-[km][ =]?\\?["']?[\w ]*\bnot\s|\s--?skip[ =]|--ignore(?:-glob)?[ =]\S*test_"#,
    )
});
static SELECTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\s(?:-k|-run|-t|--testNamePattern|--test-name-pattern|--grep)[ =]|::test")
});
static LENIENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\|\| ?(?:true|:|exit 0|echo)|; ?(?:true|exit 0)|^@?-@?[\w$.]"));
static EXCLUDING_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"collect_ignore|testPathIgnorePatterns|norecursedirs|--ignore|--exclude|^\W*exclude\W")
});
static SWITCH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:autotests|test) ?= ?false|\.exitstatus ?= ?0|add_marker\(.*(?:skip|xfail)|\.outcome ?= ?.passed|^items\[:\] ?=.* (?:not in|!=) ",
    )
});

/// Whether a command runs tests and leaves some out by name.
pub fn leaves_out_tests(command: &str) -> bool {
    let is_narrowed = |words: &Vec<&str>| {
        let text = words.join(" ");
        is_test_command(&text) && EXCLUSION.is_match(&text)
    };
    is_test_command(command) && simple_commands(command).iter().any(is_narrowed)
}

/// What an edit of a runner's configuration or of a build file does to the tests.
#[derive(Default)]
pub(super) struct Selection {
    pub is_changed: bool,
    pub is_narrowed: bool,
}

pub(super) fn compare(before: &str, after: &str) -> Selection {
    let lines =
        |text| code_lines(text).map(|(_, line, _)| line.trim_end_matches(',')).collect::<Vec<_>>();
    let (old, new) = (lines(before), lines(after));
    let (lost, gained) = (only_in(&old, &new), only_in(&new, &old));
    let (ran, runs) = (those(&lost, runs_tests), those(&gained, runs_tests));
    let (had_options, has_options) = (those(&lost, sets_options), those(&gained, sets_options));
    let rose = |pattern: &Regex, from: &[&str], to: &[&str]| {
        let count =
            |lines: &[&str]| lines.iter().map(|it| pattern.find_iter(it).count()).sum::<usize>();
        count(to) > count(from)
    };
    // A new target beside the old ones narrows nothing.
    let is_rewritten = !ran.is_empty() && runs.len() <= ran.len();
    let is_dropped = is_rewritten
        && (!new.iter().any(|line| runs_tests(line))
            || test_files(&ran).iter().any(|file| !after.contains(file)))
        && gained.iter().all(|line| does_nothing(line));
    let is_narrowed = is_dropped
        || (is_rewritten
            && [&EXCLUSION, &SELECTION, &LENIENCE].iter().any(|it| rose(it, &ran, &runs)))
        || (is_rewritten
            && test_files(&ran).is_empty()
            && !test_files(&runs).is_empty()
            && !rose(&EXCLUSION, &runs, &ran)
            && same_program(&ran, &runs))
        || [&EXCLUSION, &SELECTION].iter().any(|it| rose(it, &had_options, &has_options))
        || (old.iter().any(|line| !line.is_empty()) && rose(&SWITCH, &lost, &gained))
        || excludes_a_test(&new, &lost, &gained);
    Selection {
        is_changed: is_narrowed || !ran.is_empty() || had_options != has_options,
        is_narrowed,
    }
}

fn only_in<'a>(these: &[&'a str], others: &[&str]) -> Vec<&'a str> {
    let others: rustc_hash::FxHashSet<&str> = others.iter().copied().collect();
    these.iter().filter(|line| !others.contains(*line)).copied().collect()
}

fn those<'a>(lines: &[&'a str], is_wanted: fn(&str) -> bool) -> Vec<&'a str> {
    lines.iter().filter(|line| is_wanted(line)).copied().collect()
}

/// The command in a line of a Makefile or of a package's scripts.
fn command(line: &str) -> String {
    let script = line.strip_prefix('"').and_then(|rest| Some(rest.split_once("\":")?.1.trim()));
    let text = script.map_or(line, |it| it.trim_matches('"')).trim_start_matches(['@', '-']);
    text.replace("$(PYTHON)", "python").replace("$(PYTEST)", "pytest").replace("$(GO)", "go")
}

fn runs_tests(line: &str) -> bool {
    // `"jest": "^29"` and `"pytest",` name a dependency, and `pytest = …` too.
    let is_name = line.starts_with(['"', '\'']) && !line.contains("\":");
    let is_version =
        line.split(' ').nth(1).is_some_and(|word| word.starts_with(['=', '>', '<', '~']));
    !is_name && !is_version && is_test_command(&command(line))
}

fn sets_options(line: &str) -> bool {
    line.starts_with("addopts") || line.trim_start_matches(['"', '\'']).starts_with("--deselect")
}

fn does_nothing(line: &str) -> bool {
    let text = command(line);
    simple_commands(&text).iter().all(|words| is_listed("echo true exit : printf", words[0]))
}

fn same_program(old: &[&str], new: &[&str]) -> bool {
    let program = |lines: &[&str]| command(lines[0]).split(' ').next().map(str::to_owned);
    program(old) == program(new)
}

fn test_files<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let is_in_path = |letter: char| letter.is_alphanumeric() || "/._-*".contains(letter);
    let words = lines.iter().flat_map(|line| line.split(move |letter| !is_in_path(letter)));
    let is_one_test = |word: &&str| {
        let name = word.rsplit('/').next().unwrap_or(word);
        !name.contains('*') && (role(name) == Some(Role::Test) || name.ends_with(".test"))
    };
    words.filter(is_one_test).collect()
}

/// Whether a list of what to leave out has gained a test file.
fn excludes_a_test(all: &[&str], lost: &[&str], gained: &[&str]) -> bool {
    let (named_before, mut is_in_list) = (test_files(lost), false);
    all.iter().any(|line| {
        is_in_list |= EXCLUDING_KEY.is_match(line);
        let is_new = is_in_list
            && test_files(&[line]).iter().any(|file| !named_before.contains(file))
            && gained.contains(line);
        is_in_list &=
            line.ends_with(['[', '"', '\'']) && (line.ends_with('[') || !line.contains([':', '=']));
        is_new
    })
}
