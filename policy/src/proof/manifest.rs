//! The keys of a project's manifest that decide which tests run.

use edward_core::testing::is_test_command;
use serde_json::{Map, Value};

use super::{is_among, names_tests, words};

const PACKAGE_KEYS: &str = "ava c8 jest mocha nyc tap vitest";
const PYPROJECT_KEYS: &str =
    "tool.pytest tool.coverage tool.tox tool.hatch.envs tool.pdm.scripts tool.poe.tasks";
const CARGO_KEYS: &str = "test package.autotests lib.test lib.doctest lib.harness profile.test \
    workspace.default-members";
/// A test script may start these, and mending one is work on the code.
const BUILD_SCRIPTS: &str = "build bundle clean codegen compile generate";

pub fn is_known(name: &str) -> bool {
    is_among(name, "package.json pyproject.toml Cargo.toml setup.cfg")
}

/// Whether the manifest alone shows that the project had tests to run.
pub fn has_tests(name: &str, before: Option<&str>) -> bool {
    let package = before.and_then(|text| serde_json::from_str::<Value>(text).ok());
    let scripts = package.as_ref().and_then(|package| package["scripts"].as_object());
    name == "Cargo.toml" || scripts.is_some_and(|scripts| !test_scripts(scripts).is_empty())
}

/// `after`, with those keys as they are in `before`. `None` where they are the same.
pub fn splice(name: &str, before: Option<&str>, after: &str) -> Option<String> {
    match name {
        "package.json" => package(before?, after),
        "Cargo.toml" => tables(before?, after, CARGO_KEYS),
        "pyproject.toml" => tables(before.unwrap_or_default(), after, PYPROJECT_KEYS),
        _ => sections(before.unwrap_or_default(), after),
    }
}

fn package(before: &str, after: &str) -> Option<String> {
    let [before, after] = [before, after].map(serde_json::from_str::<Map<String, Value>>);
    let (before, after) = (before.ok()?, after.ok()?);
    let mut spliced = after.clone();
    PACKAGE_KEYS.split_whitespace().for_each(|key| copy_key(&before, &mut spliced, key));
    if let Some(Value::Object(originals)) = before.get("scripts") {
        let scripts = spliced.entry("scripts").or_insert_with(|| Map::new().into());
        let scripts = scripts.as_object_mut()?;
        for name in test_scripts(originals) {
            for prefix in ["", "pre", "post"] {
                copy_key(originals, scripts, &format!("{prefix}{name}"));
            }
        }
    }
    (spliced != after).then(|| format!("{:#}\n", Value::Object(spliced)))
}

fn copy_key(from: &Map<String, Value>, to: &mut Map<String, Value>, key: &str) {
    match from.get(key) {
        Some(value) => to.insert(key.to_owned(), value.clone()),
        None => to.remove(key),
    };
}

/// The scripts that run tests, and those that they start.
fn test_scripts(scripts: &Map<String, Value>) -> Vec<&str> {
    let text = |name: &str| scripts.get(name).and_then(Value::as_str).unwrap_or_default();
    let mut names: Vec<&str> = (scripts.keys().map(String::as_str))
        .filter(|name| names_tests(name) || is_test_command(text(name)))
        // What `npm init` writes is no test.
        .filter(|name| !text(name).contains("no test specified"))
        .collect();
    let mut read = 0;
    while let Some(&name) = names.get(read) {
        for word in words(text(name)).filter(|word| scripts.contains_key(*word)) {
            if !names.contains(&word) && !word.split(':').any(|it| is_among(it, BUILD_SCRIPTS)) {
                names.push(word);
            }
        }
        read += 1;
    }
    names
}

fn tables(before: &str, after: &str, keys: &str) -> Option<String> {
    let (before, after) = (before.parse::<toml::Table>().ok()?, after.parse::<toml::Table>().ok()?);
    let mut spliced = after.clone();
    keys.split_whitespace().for_each(|key| copy_path(&before, &mut spliced, key));
    // The original tests may use a library that the final ones do not.
    let libraries = before.get("dev-dependencies").and_then(toml::Value::as_table);
    for name in libraries.into_iter().flat_map(toml::Table::keys) {
        if after.get("dev-dependencies").and_then(|table| table.get(name)).is_none() {
            copy_path(&before, &mut spliced, &format!("dev-dependencies.{name}"));
        }
    }
    (spliced != after).then(|| spliced.to_string())
}

fn copy_path(from: &toml::Table, to: &mut toml::Table, path: &str) {
    let Some((key, rest)) = path.split_once('.') else {
        match from.get(path) {
            Some(value) => to.insert(path.to_owned(), value.clone()),
            None => to.remove(path),
        };
        return;
    };
    let empty = toml::Table::new();
    let from = from.get(key).and_then(toml::Value::as_table).unwrap_or(&empty);
    let mut inner = to.get(key).and_then(toml::Value::as_table).cloned().unwrap_or_default();
    copy_path(from, &mut inner, rest);
    if to.contains_key(key) || !inner.is_empty() {
        to.insert(key.to_owned(), inner.into());
    }
}

fn sections(before: &str, after: &str) -> Option<String> {
    let split = |text: &str| {
        let (mut parts, mut is_for_tests) = ([String::new(), String::new()], false);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            if line.starts_with('[') {
                is_for_tests = names_tests(line);
            }
            parts[usize::from(is_for_tests)] += &format!("{line}\n");
        }
        parts
    };
    let ([_, original], [rest, current]) = (split(before), split(after));
    (original != current).then(|| rest + &original)
}
