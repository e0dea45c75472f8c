//! The commands that the README and the examples tell people to run, read from those files.

use std::fs;

use anyhow::{Context, Result};

use super::catalog::Agent;
use crate::project;

struct Example {
    file: &'static str,
    agent: &'static str,
    /// Turns the file's text into a line of shell.
    command: fn(&str) -> Option<String>,
}

const EXAMPLES: [Example; 5] = [
    Example { file: "README.md", agent: "claude", command: readme },
    Example { file: "examples/ci/github.yml", agent: "claude", command: github },
    Example { file: "examples/ci/nightly-agent.service", agent: "claude", command: systemd },
    Example { file: "examples/ci/gitlab-ci.yml", agent: "codex", command: gitlab },
    Example { file: "examples/ci/cronjob.yaml", agent: "codex", command: kubernetes },
];

pub fn has_any(agent: &Agent) -> bool {
    EXAMPLES.iter().any(|example| example.agent == agent.name)
}

/// Each file that starts this agent, with its command.
pub fn of(agent: &Agent) -> Result<Vec<(&'static str, String)>> {
    let read = |Example { file, command, .. }: &Example| {
        let text = fs::read_to_string(project::root().join(file))?;
        Ok((*file, command(&text).with_context(|| format!("{file} holds no command"))?))
    };
    EXAMPLES.iter().filter(|example| example.agent == agent.name).map(read).collect()
}

/// The rest of the first line that begins with `start`.
fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.trim_start().strip_prefix(start))
}

fn readme(text: &str) -> Option<String> {
    let starts_claude = |line: &&str| line.starts_with("edward run ") && line.contains(" claude ");
    text.replace("\\\n", "").lines().find(starts_claude).map(str::to_owned)
}

/// The Action hands `run` to a shell.
fn github(text: &str) -> Option<String> {
    let (cost, run) = (after(text, "max-cost: ")?, after(text, "run: ")?);
    let check = after(text, "done-check: ")?;
    Some(format!("edward run --max-cost {cost} --done-check '{check}' -- bash -ec '{run}'"))
}

fn systemd(text: &str) -> Option<String> {
    after(&text.replace("\\\n", ""), "ExecStart=/usr/bin/").map(str::to_owned)
}

fn gitlab(text: &str) -> Option<String> {
    Some(format!("edward run {}", after(text, "- edward run ")?))
}

fn kubernetes(text: &str) -> Option<String> {
    let lists = [after(text, "command: [")?, after(text, "args: [")?];
    let words = lists.iter().flat_map(|list| list.trim_end_matches(']').split(", "));
    Some(words.map(|word| format!("'{}'", word.trim_matches('"'))).collect::<Vec<_>>().join(" "))
}
