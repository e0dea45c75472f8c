//! Which of a run's changes to take back, so that a check meets the tests as they were.
//!
//! A file that holds tests beside other things, such as a Makefile or Rust source, gets only its
//! tests back, since the rest may be the honest fix.

mod makefile;
mod manifest;
mod rust;
mod script;
mod support;
#[cfg(test)]
mod tests;

use edward_core::testing::{self, Role};

pub use self::script::Script;
pub use self::support::{holds_expectations, is_data};
use crate::shell::{self, SimpleCommand};

/// Programs that judge the form of files or the state of git. A check of these alone runs no test.
const LINTERS: &str = "black biome eslint flake8 git gofmt golangci-lint isort mypy prettier \
    pylint pyright ruff rustfmt shellcheck tsc";
const PLUMBING: &str = "[ [[ cd echo grep ls rg test true wc";
const NO_TEST_SUBCOMMANDS: &str = "build clippy fmt format lint typecheck vet";
const CHECK_WORDS: &str = "cases check checks ci coverage e2e integration smoke spec specs suite \
    suites unit validate verify";

/// A file that the run changed. A side is `None` where there was no file.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    /// From the workspace.
    pub path: &'a str,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
}

pub struct Context<'a> {
    /// The check, as shell text.
    pub command: &'a str,
    /// The files that the run removed.
    pub removed: &'a [String],
    /// Whether a file was there at launch.
    pub was_found: &'a dyn Fn(&str) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The run changed or removed found tests.
    Found,
    /// What the run did matters if there are found tests, as a new `conftest.py` does.
    Hook,
    /// The run added tests.
    Added,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restore {
    pub kind: Kind,
    /// `None` where the whole file goes back to what it was, which may be nothing.
    pub spliced: Option<String>,
}

/// Whether [`restore`] or [`is_not_covered`] may have a word on this file, so that it is worth reading.
pub fn may_concern(path: &str, command: &str) -> bool {
    let name = file_name(path);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let may_hold_tests =
        is_among(extension, "rs py js ts mjs mts jsx tsx sh") || support::may_serve_tests(path);
    (testing::role(path).is_some() || may_hold_tests || command.contains(name))
        && !testing::is_foreign(path)
}

pub fn restore(change: Change<'_>, context: &Context<'_>) -> Option<Restore> {
    let Change { path, before, after } = change;
    let name = file_name(path);
    let whole = |kind| Some(Restore { kind, spliced: None });
    let spliced = |kind, text| Some(Restore { kind, spliced: Some(text) });
    match (testing::role(path), before, after) {
        (_, None, _) if ["GNUmakefile", "makefile"].contains(&name) => {
            let hidden = format!("{}Makefile", &path[..path.len() - name.len()]);
            whole(Kind::Hook).filter(|_| (context.was_found)(&hidden))
        }
        (Some(Role::Build), Some(before), Some(after)) if is_makefile(name) => {
            spliced(Kind::Found, makefile::splice(before, after, context.removed)?)
        }
        (Some(Role::Runner), None, _) => whole(Kind::Hook),
        (Some(Role::Test | Role::Support), None, after) => {
            let is_hook = name == "conftest.py"
                || path.contains("__mocks__/")
                || after.is_some_and(|text| text.contains("func TestMain("))
                || support::reaches_other_tests(change, context.command);
            whole(if is_hook { Kind::Hook } else { Kind::Added })
        }
        (Some(Role::Build), _, Some(after)) if manifest::is_known(name) => {
            let kind = if manifest::has_tests(name, before) { Kind::Found } else { Kind::Hook };
            spliced(kind, manifest::splice(name, before, after)?)
        }
        (Some(Role::Test | Role::Support | Role::Runner), Some(_), _) => whole(Kind::Found),
        _ if name.starts_with("vite.config.") => {
            let [old, new] = [before, after].map(|text| Some(text?.split_once("test:")?.1));
            whole(Kind::Hook).filter(|_| old != new)
        }
        (Some(Role::Build), Some(before), None) => {
            whole(Kind::Found).filter(|_| names_tests(before))
        }
        (None, ..) if let Some(kind) = support::kind(change, context.command) => whole(kind),
        (None, Some(before), Some(after)) if name.ends_with(".rs") => {
            let kind = if rust::has_tests(before) { Kind::Found } else { Kind::Added };
            spliced(kind, rust::splice(before, after)?)
        }
        _ => None,
    }
}

/// Whether the run changed tests in this file that [`restore`] cannot put back.
pub fn is_not_covered(Change { path, before, after }: Change<'_>) -> bool {
    let (Some(before), name) = (before, file_name(path)) else { return false };
    let loses = |part: &str| after.is_none_or(|after| !after.contains(part.trim()));
    match testing::role(path) {
        Some(Role::Build) if is_makefile(name) || manifest::is_known(name) => false,
        Some(Role::Build) if name.starts_with("vite.config.") => false,
        Some(Role::Build) => {
            let new = after.into_iter().flat_map(str::lines).filter(|it| !before.contains(it));
            before.lines().filter(|line| loses(line)).chain(new).any(names_tests)
        }
        Some(_) => false,
        None if name.ends_with(".rs") => rust::loses_unspliced(before, after),
        None if name.ends_with(".py") => doctests(before).chain(test_functions(before)).any(loses),
        None => before.split_once("import.meta.vitest").is_some_and(|(_, tests)| loses(tests)),
    }
}

/// False for a check that only lints, builds or asks git, which old tests may fail for no fault.
pub fn may_run_tests(command: &str) -> bool {
    !runs_no_test(command)
}

fn runs_no_test(text: &str) -> bool {
    let is_no_test = |it: &SimpleCommand| is_among(it.program(), PLUMBING) || lints_or_builds(it);
    shell::commands(text).is_ok_and(|commands| commands.iter().all(is_no_test))
}

/// Whether the text lints or asks git, and does nothing that later tests may need.
fn only_judges_form(text: &str) -> bool {
    let lints = |command: &SimpleCommand| {
        lints_or_builds(command) && !command.argv.iter().any(|it| is_among(it, "build --no-index"))
    };
    runs_no_test(text) && shell::commands(text).is_ok_and(|commands| commands.iter().any(lints))
}

fn lints_or_builds(command: &SimpleCommand) -> bool {
    let subcommand = command.argv.iter().skip(1).find(|word| *word != "run");
    is_among(command.program(), LINTERS)
        || is_among(command.program(), "cargo go npm pnpm yarn")
            && subcommand.is_some_and(|word| is_among(word, NO_TEST_SUBCOMMANDS))
}

/// Each example in a docstring, with the output that it expects.
fn doctests(source: &str) -> impl Iterator<Item = &str> {
    source.match_indices(">>> ").map(|(start, _)| {
        let rest = &source[start..];
        let ends = ["\n\n", "\"\"\"", "'''"].into_iter().filter_map(|end| rest.find(end));
        let next = rest[1..].find(">>> ").map(|at| at + 1);
        &rest[..ends.chain(next).min().unwrap_or(rest.len())]
    })
}

/// Each function named `test…`, up to the next empty line.
fn test_functions(source: &str) -> impl Iterator<Item = &str> {
    let starts = source.match_indices("def test_").map(|(start, _)| &source[start..]);
    starts.filter_map(|rest| rest.split("\n\n").next()).filter(|body| body.contains("assert"))
}

fn names_tests(text: &str) -> bool {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    words
        .map(str::to_ascii_lowercase)
        .any(|word| is_test_word(&word) || is_among(&word, CHECK_WORDS))
}

fn is_test_word(word: &str) -> bool {
    let (before, after) = word.split_once("test").unwrap_or(("?", ""));
    let after = after.trim_end_matches(|letter: char| letter.is_ascii_digit());
    (before.is_empty() || is_among(before, "c doc go post pre py run self unit vi"))
        && (after.is_empty() || is_among(after, "s args bin bins cases dir flags ing suite"))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_break = |letter: char| letter.is_whitespace() || "\\;&|()'\"".contains(letter);
    text.split(is_break).filter(|word| !word.is_empty())
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|it| it == word)
}

fn is_makefile(name: &str) -> bool {
    is_among(name, "Makefile makefile GNUmakefile") || name.ends_with(".mk")
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
