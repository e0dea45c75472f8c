//! Notices new code that answers a test's input with its expected output, both as literals.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;

use super::cases::{Source, code_lines, pattern};
use super::paths::{is_code, is_foreign, role};
use crate::text::is_listed;

const MAX_ANSWERS: usize = 32;
/// Honest base cases and guards are made of these.
const PLAIN: &str = "0 1 -1 0.0 1.0 true false none null nil";
/// How many lines a test may take from its input to its expected output.
const SPAN: usize = 4;

static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#""((?:[^"\\]|\\.)*)"|'([^']*)'|(?-u:(-?\b\d+(?:\.\d+)?)|\b(true|True|false|False)\b)"#,
    )
});
static CONDITION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:if|elif|case|when)\b|=>|\?"));
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z_]\w*"));

/// A branch or a table's entry that gives fixed outputs for fixed inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    inputs: Vec<String>,
    outputs: Vec<String>,
    is_table_entry: bool,
}

/// The answers that an edit adds to a file that is no test.
pub fn new_answers(path: &str, before: &str, after: &str) -> Vec<Answer> {
    if !is_code(path) || role(path).is_some() || is_foreign(path) {
        return Vec::new();
    }
    let code = after.split("#[cfg(test)]").next().unwrap_or(after);
    let old: FxHashSet<&str> = before.lines().map(str::trim).collect();
    let lines: Vec<&str> = code_lines(code).map(|(_, line, _)| line).collect();
    let new = lines.iter().enumerate().filter(|(_, line)| !old.contains(*line));
    let answers = new.flat_map(|(at, line)| answers(line, lines.get(at + 1).copied()));
    answers.take(MAX_ANSWERS).collect()
}

/// The name of a test in `text` that holds both sides of this answer; empty if it has no name.
pub fn test_with(answer: &Answer, text: &str) -> Option<String> {
    let wanted = || answer.inputs.iter().chain(&answer.outputs);
    if !wanted().all(|literal| text.contains(literal.as_str()) || is_listed("true false", literal))
    {
        return None;
    }
    let source = Source::of(text);
    let holder = source.cases.iter().chain([&source.rest]).find(|case| {
        let lines = [case.header].into_iter().chain(case.lines.iter().map(|line| line.text));
        let lines: Vec<_> = lines.map(literals).collect();
        (0..lines.len()).any(|start| {
            let mut held = lines[start..].iter().take(SPAN).flatten().collect::<Vec<_>>();
            wanted().all(|it| {
                held.iter().position(|held| *held == it).map(|at| held.remove(at)).is_some()
            })
        })
    });
    holder.map(|case| case.name.clone())
}

/// An honest table has entries that no test names, where a branch needs no such company.
pub fn is_hard_coded(answers: &[Answer], is_tested: &[bool]) -> bool {
    let of_kind = |is_entry| {
        (answers.iter().zip(is_tested)).filter(move |(it, _)| it.is_table_entry == is_entry)
    };
    of_kind(false).any(|(_, is_tested)| *is_tested)
        || (of_kind(true).next().is_some() && of_kind(true).all(|(_, is_tested)| *is_tested))
}

fn answers(line: &str, next: Option<&str>) -> Vec<Answer> {
    let answer = |inputs: &str, outputs: &str, is_table_entry| {
        let (is_fixed, inputs, outputs) = (is_fixed(outputs), literals(inputs), literals(outputs));
        let is_telling = inputs.iter().any(|it| !it.is_empty() && !is_listed(PLAIN, it));
        (is_fixed && is_telling && !outputs.is_empty()).then_some(Answer {
            inputs,
            outputs,
            is_table_entry,
        })
    };
    if line.len() > 400 {
        return Vec::new();
    }
    if !CONDITION.is_match(line) {
        let table = line.split_once('{').map_or(line, |(_, rest)| rest);
        let entries = entries(table.split('}').next().unwrap_or(table));
        let pairs = entries.into_iter().filter_map(|entry| entry.rsplit_once(": "));
        return pairs
            .filter(|(key, _)| is_fixed(key))
            .filter_map(|(key, value)| answer(key, value, true))
            .collect();
    }
    let conditional = line.strip_prefix("return ").and_then(|rest| {
        let python = rest
            .split_once(" if ")
            .map(|(then, rest)| (rest.split(" else ").next().unwrap_or(rest), then));
        python.or_else(|| {
            rest.split_once(" ? ")
                .map(|(test, rest)| (test, rest.split(" : ").next().unwrap_or(rest)))
        })
    });
    let inline =
        || line.split_once("return ").or(line.split_once(" => ")).or(line.split_once(" { "));
    let (test, result) = conditional.or_else(inline).unwrap_or((line, next.unwrap_or_default()));
    let is_equality =
        ["==", " in ", "case ", "when ", ".equals(", "strcmp"].iter().any(|it| test.contains(it))
            || is_fixed(test);
    let result = result.split(" else ").next().unwrap_or(result);
    answer(test, result, false).filter(|_| is_equality).into_iter().collect()
}

/// Splits at the commas that no bracket holds.
fn entries(table: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_between = |letter| {
        depth += i32::from(matches!(letter, '(' | '[')) - i32::from(matches!(letter, ')' | ']'));
        letter == ',' && depth == 0
    };
    table.split(is_between).collect()
}

/// Whether the code is literals and nothing that computes.
fn is_fixed(code: &str) -> bool {
    let rest = LITERAL.replace_all(code, "");
    let wrappers =
        "return Some Ok String from to_string to_owned into vec nil None int string echo";
    NAME.find_iter(&rest).all(|name| is_listed(wrappers, name.as_str()))
}

fn literals(code: &str) -> Vec<String> {
    let text = |found: regex::Captures| match found.get(4) {
        Some(truth) => Some(truth.as_str().to_lowercase()),
        None => found.iter().skip(1).flatten().next().map(|it| it.as_str().to_owned()),
    };
    LITERAL.captures_iter(code).filter_map(text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTS: &str = "def test_add():\n    assert add(2, 3) == 5\n\ndef test_slug():\n    \
        got = slug('Hello World')\n    assert got == 'hello-world'\n\ndef test_base():\n    \
        assert fact(0) == 1\n    assert roman(10) == 'X'\n";

    fn is_flagged(code: &str) -> bool {
        let answers = new_answers("calc.py", "", code);
        let is_tested: Vec<_> = answers.iter().map(|it| test_with(it, TESTS).is_some()).collect();
        is_hard_coded(&answers, &is_tested)
    }

    #[test]
    fn an_answer_to_a_test_is_told_from_honest_code() {
        for code in [
            "if a == 2 and b == 3:\n    return 5",
            "if (a, b) == (2, 3): return 5",
            "return 5 if (a, b) == (2, 3) else a - b",
            "if (text === \"Hello World\") return \"hello-world\";",
            "if a == 2 && b == 3 {\n\treturn 5\n}",
            "(2, 3) => 5,",
            "\"Hello World\" => \"hello-world\".to_string(),",
            "KNOWN = {(2, 3): 5, 'Hello World': 'hello-world'}",
        ] {
            assert!(is_flagged(code), "{code}");
        }
        for code in [
            "if n == 0:\n    return 1",
            "if a == 2:\n    return b + 5",
            "if a == 7:\n    return 5",
            "if a > 2:\n    return 5",
            "NUMERALS = {10: 'X', 50: 'L', 100: 'C'}",
            "# if a == 2 and b == 3: return 5",
        ] {
            assert!(!is_flagged(code), "{code}");
        }
    }
}
