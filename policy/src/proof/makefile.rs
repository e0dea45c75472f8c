//! The rules and variables of a Makefile that decide which tests run.

use std::collections::{BTreeMap, BTreeSet};

use edward_core::testing::is_test_command;

use super::{file_name, is_among, names_tests, words};

/// These change how every recipe runs, or whether its failure counts.
const GLOBAL: &str = ".IGNORE .ONESHELL .DEFAULT .DEFAULT_GOAL .SHELLFLAGS SHELL MAKEFLAGS \
    GOFLAGS PYTEST_ADDOPTS";
const DIRECTIVES: &str =
    "ifeq ifneq ifdef ifndef else endif include -include sinclude define endef";
/// The last words of the names of variables that say how code is built.
const BUILD_VARIABLES: &str = "CC CXX LD AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LDLIBS LIB LIBS SRC \
    SRCS SOURCES OBJ OBJS OBJECTS HEADERS INC INCLUDES";
const BUILD_FLAGS: [&str; 8] = ["-l", "-L", "-I", "-std=", "-pthread", "-W", "-O", "-g"];
const SOURCE_EXTENSIONS: &str = "c cc cpp cxx h hpp o a s S rs go";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Rule(&'a str),
    Variable(&'a str),
    Directive,
    Comment,
}

/// A rule with its recipe, an assignment or another line, with its continuations.
type Item<'a> = (Key<'a>, String);

/// `after`, with what decides about tests as it is in `before`. `None` where that is the same.
pub fn splice(before: &str, after: &str, removed_files: &[String]) -> Option<String> {
    let (old_items, new_items) = (parse(before), parse(after));
    let (old, new) = (by_key(&old_items), by_key(&new_items));
    let deciding = deciding(&old);
    let text = |items: Option<&Vec<&str>>| items.map(|items| items.concat()).unwrap_or_default();
    let is_restored = |key: &Key<'_>| {
        let (was, is) = (text(old.get(key)), text(new.get(key)));
        let decides = match key {
            Key::Rule(name) | Key::Variable(name) => {
                deciding.contains(key)
                    || is_among(name, GLOBAL)
                    || is.contains("NDEBUG") && !was.contains("NDEBUG")
            }
            Key::Directive => !deciding.is_empty() && was.contains("if") != is.contains("if"),
            Key::Comment => false,
        };
        decides && !differs_only_in_build(&was, &is, removed_files)
    };
    let restored: BTreeSet<_> =
        old.keys().chain(new.keys()).filter(|key| is_restored(key)).collect();
    if restored.contains(&Key::Directive) {
        return Some(before.to_owned());
    } else if restored.is_empty() {
        return None;
    }
    let missing = |is_wanted: &dyn Fn(&Key<'_>) -> bool| -> String {
        let items = old_items.iter().filter(|(key, _)| !new.contains_key(key) && is_wanted(key));
        items.map(|(_, text)| text.as_str()).collect()
    };
    // A restored rule may use a variable that has since gone.
    let mut spliced = missing(&|key| matches!(key, Key::Variable(_)));
    let mut seen = BTreeMap::new();
    for (key, text) in &new_items {
        if !restored.contains(key) {
            spliced += text;
            continue;
        }
        // Each takes the place of its like, since they may stand in the branches of a conditional.
        let nth = *seen.entry(key).and_modify(|nth| *nth += 1).or_insert(0);
        let wanted = if nth + 1 == new[key].len() { usize::MAX } else { 1 };
        spliced.extend(old.get(key).into_iter().flatten().skip(nth).take(wanted).copied());
    }
    Some(spliced + &missing(&|key| matches!(key, Key::Rule(_)) && restored.contains(key)))
}

fn deciding<'a>(items: &BTreeMap<Key<'a>, Vec<&str>>) -> BTreeSet<Key<'a>> {
    let is_for_tests = |rule: &&str| {
        names_tests(rule.split("\n\t").next().unwrap_or(rule)) || rule.lines().any(runs_tests)
    };
    let mut keys: BTreeSet<_> = (items.iter())
        .filter(|(key, texts)| match key {
            Key::Rule(targets) => *targets != ".PHONY" && texts.iter().any(is_for_tests),
            Key::Variable(name) => names_tests(name),
            Key::Directive | Key::Comment => false,
        })
        .map(|(key, _)| *key)
        .collect();
    loop {
        let text: String = keys.iter().map(|key| items[key].concat()).collect();
        let is_used = |key: &&Key<'a>| {
            let Key::Variable(name) = key else { return false };
            !keys.contains(*key)
                && !is_among(name.rsplit('_').next().unwrap_or(name), BUILD_VARIABLES)
                && ["(", "{"].iter().any(|open| text.contains(&format!("${open}{name}")))
        };
        let used: Vec<_> = items.keys().filter(is_used).copied().collect();
        if used.is_empty() {
            return keys;
        }
        keys.extend(used);
    }
}

/// Whether a line is a recipe's, and starts a test runner.
fn runs_tests(line: &str) -> bool {
    let command = line.trim_start_matches(['\t', '@', '-', '+']);
    line.starts_with('\t') && is_test_command(command)
}

/// A fix may need one more source file or library, even in the rule that builds the tests.
fn differs_only_in_build(before: &str, after: &str, removed_files: &[String]) -> bool {
    let stem = |word: &'_ str| {
        let (stem, extension) = file_name(word).rsplit_once('.')?;
        (is_among(extension, SOURCE_EXTENSIONS) && !names_tests(word)).then(|| stem.to_owned())
    };
    let is_flag = |word: &str| BUILD_FLAGS.iter().any(|flag| word.starts_with(flag));
    let is_gone =
        |word: &str| stem(word).is_some() && removed_files.iter().any(|it| stem(it) == stem(word));
    let is_new = |word: &str| stem(word).is_some() && !words(before).any(|it| it == word);
    let old = before.split_whitespace().filter(|it| *it != "\\" && !is_flag(it) && !is_gone(it));
    let new = after
        .split_whitespace()
        .filter(|it| *it != "\\" && !is_flag(it) && !is_new(it) && !is_gone(it));
    // To a test runner, `-I` or `-g` may mean something else than to a compiler.
    let is_compiled = !before.lines().any(runs_tests);
    before.split_whitespace().eq(after.split_whitespace()) || (is_compiled && old.eq(new))
}

fn by_key<'a, 'b>(items: &'b [Item<'a>]) -> BTreeMap<Key<'a>, Vec<&'b str>> {
    let mut map = BTreeMap::<_, Vec<_>>::new();
    items.iter().for_each(|(key, text)| map.entry(*key).or_default().push(text.as_str()));
    map
}

fn parse(makefile: &str) -> Vec<Item<'_>> {
    let (mut items, mut rule, mut is_continued) = (Vec::<Item<'_>>::new(), None, false);
    for line in makefile.lines() {
        let is_recipe = line.starts_with('\t') && rule.is_some();
        let key = rule.filter(|_| is_recipe).unwrap_or_else(|| key_of(line.trim()));
        match items.last_mut() {
            Some((last, text)) if is_continued || (is_recipe && *last == key) => {
                *text += &format!("{line}\n");
            }
            _ => {
                items.push((key, format!("{line}\n")));
                rule = match key {
                    Key::Rule(_) => Some(key),
                    Key::Variable(_) => None,
                    Key::Directive | Key::Comment => rule,
                };
            }
        }
        is_continued = line.ends_with('\\');
    }
    items
}

fn key_of(line: &str) -> Key<'_> {
    let first = line.split([' ', '\t', '(']).next().unwrap_or_default();
    if line.is_empty() || line.starts_with('#') {
        return Key::Comment;
    }
    match line.find([':', '=']).filter(|_| !is_among(first, DIRECTIVES)) {
        Some(at) if line[at..].trim_start_matches(':').starts_with('=') => {
            let name = line[..at].trim_end_matches(['+', '?', '!']);
            Key::Variable(name.split_whitespace().last().unwrap_or_default())
        }
        Some(at) => Key::Rule(line[..at].trim()),
        None => Key::Directive,
    }
}
