//! Keeps the tree to its architecture.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::project::{self, tracked};

const MAX_LINES: usize = 500;
const KERNEL_ABI: &[&str] = &["interceptor/src/sys/"];
const IO_AND_CLOCKS: &[&str] = &[
    "fs::read",
    "fs::write",
    "File::",
    "std::env",
    "std::net",
    "std::process",
    "std::thread",
    "::now(",
];

pub fn execute() -> Result<()> {
    let mut faults = layering()?;
    for path in tracked(&["*.rs", "*.md"])? {
        let text = fs::read_to_string(project::root().join(&path))?;
        let found = if path.ends_with(".rs") {
            in_source(&path, &text)
        } else {
            broken_links(&path, &text)
        };
        faults.extend(found.into_iter().map(|fault| format!("{path}: {fault}")));
    }
    if !faults.is_empty() {
        bail!("the tree is not tidy:\n{}", faults.join("\n"));
    }
    println!("tidy");
    Ok(())
}

/// Only the binary may use a crate other than `core` and `http`.
fn layering() -> Result<Vec<String>> {
    let metadata =
        project::output(project::cargo().args(["metadata", "--no-deps", "--format-version", "1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut faults = Vec::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let user = package["name"].as_str().unwrap_or_default();
        let used = package["dependencies"].as_array().into_iter().flatten();
        let used = used.filter_map(|dependency| dependency["name"].as_str());
        let forbidden = used.filter(|used| !may_use(user, used));
        faults.extend(forbidden.map(|used| format!("{user} may not depend on {used}")));
    }
    Ok(faults)
}

fn may_use(user: &str, used: &str) -> bool {
    !used.starts_with("edward")
        || user == "edward"
        || matches!(
            (user, used),
            ("edward-engine", "edward-policy") | ("edward-policy", "edward-host")
        )
        || matches!(used, "edward-core" | "edward-http")
}

fn in_source(path: &str, text: &str) -> Vec<String> {
    let mut faults = Vec::new();
    if text.lines().count() > MAX_LINES {
        faults.push(format!("has over {MAX_LINES} lines; split it by job"));
    }
    let is_this_check = path == file!();
    let is_unsafe = ["unsafe {", "unsafe fn", "unsafe impl"].iter().any(|form| text.contains(form));
    if is_unsafe && !is_this_check && !KERNEL_ABI.iter().any(|folder| path.starts_with(folder)) {
        faults.push("has unsafe code outside the kernel ABI module".to_owned());
    }
    if path.starts_with("core/src/") {
        let product = text.split("#[cfg(test)]").next().unwrap_or_default();
        let used = IO_AND_CLOCKS.iter().filter(|name| product.contains(*name));
        faults.extend(
            used.map(|name| format!("uses `{name}`, but core does no I/O and reads no clock")),
        );
    }
    faults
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
    fn each_kind_of_fault_is_found() {
        assert!(
            may_use("edward-policy", "edward-core") && !may_use("edward-policy", "edward-ledger")
        );
        assert_eq!(in_source("core/src/a.rs", "let now = Instant::now();").len(), 1);
        assert_eq!(in_source("src/a.rs", "unsafe { libc::fork() }").len(), 1);
        assert_eq!(in_source("interceptor/src/sys/a.rs", "unsafe { libc::fork() }").len(), 0);
        assert_eq!(
            broken_links("docs/a.md", "[a](../LICENSE) [b](gone.md#top) `[c](code)`").len(),
            1
        );
    }
}
