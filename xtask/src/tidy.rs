//! Keeps the tree to its architecture.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::project::{self, tracked};

const MAX_LINES: usize = 500;
const KERNEL_ABI: &[&str] = &["interceptor/src/sys/"];
/// What each crate may use beside `core`. One that is not listed is an adapter, and uses no other.
const GRAPH: &[(&str, &str)] = &[
    ("supervisor", "console engine host http interceptor judge ledger meter network policy"),
    ("replay", "console engine judge ledger policy"),
    ("report", "console host ledger policy"),
    ("engine", "policy"),
    ("judge", "http"),
    ("meter", "http"),
];
/// The crates in which no two top-level modules may lead to each other.
const LAYERED: &[&str] = &["engine/src/", "interceptor/src/", "supervisor/src/"];
const ANSWERS_CALLS: &str = "supervisor/src/oversight/calls.rs";
const ANSWERS: &[&str] = &["call.allow", "call.refuse", "call.perform"];
const PURE: &[&str] = &["core/src/", "engine/src/", "policy/src/"];
/// It finds and reads the policy file.
const READS_POLICY: &str = "policy/src/config/";
const IO_AND_CLOCKS: &[&str] = &[
    "std::fs",
    "fs::",
    "File::",
    "rustix::",
    ".exists()",
    ".is_file()",
    ".is_dir()",
    ".canonicalize()",
    "metadata()",
    "path::absolute",
    "std::env",
    "std::net",
    "std::process",
    "std::thread",
    "::now(",
];

/// Pairs of a module and one that it uses.
type Imports = BTreeSet<(String, String)>;

pub fn execute() -> Result<()> {
    let (mut faults, mut imports) = (layering()?, Imports::new());
    for path in tracked(&["*.rs", "*.md"])? {
        let text = fs::read_to_string(project::root().join(&path))?;
        let found = if path.ends_with(".rs") {
            imports.extend(imports_of(&path, &text));
            in_source(&path, &text)
        } else {
            broken_links(&path, &text)
        };
        faults.extend(found.into_iter().map(|fault| format!("{path}: {fault}")));
    }
    faults
        .extend(circular(imports).iter().map(|(from, to)| format!("{from} uses {to} in a circle")));
    if !faults.is_empty() {
        bail!("the tree is not tidy:\n{}", faults.join("\n"));
    }
    println!("tidy");
    Ok(())
}

/// Each crate uses only those that `GRAPH` gives it. Tests may use more.
fn layering() -> Result<Vec<String>> {
    let metadata =
        project::output(project::cargo().args(["metadata", "--no-deps", "--format-version", "1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut faults = Vec::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let user = package["name"].as_str().unwrap_or_default();
        let used = package["dependencies"].as_array().into_iter().flatten();
        let used = used.filter(|dependency| dependency["kind"].is_null());
        let used = used.filter_map(|dependency| dependency["name"].as_str());
        let forbidden = used.filter(|used| !may_use(user, used));
        faults.extend(forbidden.map(|used| format!("{user} may not depend on {used}")));
    }
    Ok(faults)
}

fn may_use(user: &str, used: &str) -> bool {
    let (Some(user), Some(used)) = (user.strip_prefix("edward-"), used.strip_prefix("edward-"))
    else {
        return user == "edward" || !used.starts_with("edward");
    };
    let listed = GRAPH.iter().find(|(name, _)| *name == user);
    used == "core" || listed.is_some_and(|(_, uses)| uses.split(' ').any(|it| it == used))
}

fn imports_of(path: &str, text: &str) -> Imports {
    let module = |top: &str, rest: &str| {
        let name = rest.split(|letter: char| letter != '_' && !letter.is_alphanumeric()).next();
        format!("{top}{}", name.unwrap_or_default())
    };
    let Some((top, rest)) = LAYERED.iter().find_map(|top| Some((top, path.strip_prefix(top)?)))
    else {
        return Imports::new();
    };
    let pairs = text.split("crate::").skip(1).map(|used| (module(top, rest), module(top, used)));
    pairs.filter(|(from, to)| from != to).collect()
}

/// What is left once every import that leads to a dead end, or comes from nowhere, is taken away.
fn circular(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.retain(|(from, to)| {
            before.iter().any(|other| other.0 == *to) && before.iter().any(|other| other.1 == *from)
        });
        if imports == before {
            return imports;
        }
    }
}

fn in_source(path: &str, text: &str) -> Vec<String> {
    let mut faults = Vec::new();
    if text.lines().count() > MAX_LINES {
        faults.push(format!("has over {MAX_LINES} lines; split it by job"));
    }
    if ANSWERS.iter().any(|form| text.contains(form)) && is_above_interceptor(path) {
        faults.push(format!("answers a call, which only {ANSWERS_CALLS} may do"));
    }
    let is_this_check = path == file!();
    let is_unsafe = ["unsafe {", "unsafe fn", "unsafe impl"].iter().any(|form| text.contains(form));
    if is_unsafe && !is_this_check && !KERNEL_ABI.iter().any(|folder| path.starts_with(folder)) {
        faults.push("has unsafe code outside the kernel ABI module".to_owned());
    }
    let is_test = path.ends_with("/tests.rs") || path.contains("/tests/");
    if PURE.iter().any(|folder| path.starts_with(folder))
        && !is_test
        && !path.starts_with(READS_POLICY)
    {
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
        // These only describe a file that the caller has looked at.
        let product = product.replace("std::fs::Metadata", "").replace("unix::fs::MetadataExt", "");
        let used = IO_AND_CLOCKS.iter().filter(|name| product.contains(*name));
        faults.extend(
            used.map(|name| {
                format!("uses `{name}`, but this crate does no I/O and reads no clock")
            }),
        );
    }
    faults
}

fn is_above_interceptor(path: &str) -> bool {
    (path.starts_with("supervisor/") || path.starts_with("src/")) && path != ANSWERS_CALLS
}

fn broken_links(path: &str, text: &str) -> Vec<String> {
    let folder = project::root().join(Path::new(path).with_file_name(""));
    let prose = text.split('`').step_by(2);
    let links = prose.flat_map(|part| part.split("](").skip(1));
    let files = links.filter_map(|rest| rest.split([')', '#']).next());
    let broken = files.filter(|file| !file.contains("://") && !folder.join(file).exists());
    broken.map(|file| format!("links to {file}, which does not exist")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_imports_in_a_circle_are_named() {
        let files = [
            ("engine/src/top.rs", "use crate::a::A;"),
            ("engine/src/a/mod.rs", "use crate::a::inner; use crate::b::B;"),
            ("engine/src/b.rs", "crate::a::f(crate::leaf::X)"),
        ];
        let imports = |files: &[(&str, &str)]| {
            files.iter().flat_map(|(path, text)| imports_of(path, text)).collect()
        };
        let pair = |from, to| (format!("engine/src/{from}"), format!("engine/src/{to}"));
        assert_eq!(circular(imports(&files)), [pair("a", "b"), pair("b", "a")].into());
        assert!(circular(imports(&files[..2])).is_empty());
    }

    #[test]
    fn each_kind_of_fault_is_found() {
        assert!(
            may_use("edward-policy", "edward-core") && !may_use("edward-policy", "edward-ledger")
        );
        assert_eq!(in_source("core/src/a.rs", "let now = Instant::now();").len(), 1);
        assert!(
            may_use("edward-engine", "edward-policy") && !may_use("edward-engine", "edward-host")
        );
        assert_eq!(in_source("policy/src/a.rs", "path.exists()").len(), 1);
        assert_eq!(in_source("supervisor/src/a.rs", "call.allow()").len(), 1);
        assert_eq!(in_source("src/a.rs", "unsafe { libc::fork() }").len(), 1);
        assert_eq!(in_source("interceptor/src/sys/a.rs", "unsafe { libc::fork() }").len(), 0);
        assert_eq!(
            broken_links("docs/a.md", "[a](../LICENSE) [b](gone.md#top) `[c](code)`").len(),
            1
        );
    }
}
