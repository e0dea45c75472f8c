//! What `check`, `scan`, `hook` and `mcp` share: a verdict, and a record of it.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use edward_core::text;
use edward_policy::config;
use edward_policy::rules::{Report, RuleSet, Verdict};
use edward_policy::shell::MAX_BYTES;

use super::{Source, Store};
use crate::{exit, secrets, terminal, workspace};

#[derive(clap::Args)]
pub struct GateArgs {
    /// A policy file or a preset [default: EDWARD_RULES_PATH, else the workspace's edward-rules.yaml]
    #[arg(long, value_name = "FILE|PRESET")]
    pub policy: Option<String>,
    /// Switch one rule off
    #[arg(long, value_name = "RULE_ID")]
    pub allow: Vec<String>,
    /// Where near misses are kept [default: near-misses under EDWARD_HOME]
    #[arg(long, value_name = "DIR")]
    pub store: Option<PathBuf>,
}

pub struct Gate {
    pub rules: RuleSet,
    store: Option<PathBuf>,
}

impl GateArgs {
    pub fn open(self) -> anyhow::Result<Gate> {
        self.open_in(&workspace::current()?)
    }

    pub fn open_in(self, workspace: &Path) -> anyhow::Result<Gate> {
        secrets::Search::start(workspace);
        let mut policy = config::load(self.policy.as_deref(), workspace).map_err(exit::usage)?;
        policy.warnings.iter().for_each(|warning| terminal::warn(warning));
        for id in &self.allow {
            policy
                .rules
                .switch_off(id)
                .map_err(|error| exit::usage(format!("--allow: {error}")))?;
        }
        Ok(Gate::new(policy.rules, self.store))
    }
}

impl Gate {
    pub fn new(rules: RuleSet, store: Option<PathBuf>) -> Self {
        Self { rules, store }
    }

    pub fn check(&self, command: &str) -> Report {
        self.recorded(Source::Check, command, self.rules.check(command))
    }

    pub fn scan(&self, prose: &str) -> Report {
        self.recorded(Source::Scan, prose, self.rules.scan(prose))
    }

    /// The verdict stands whether or not it can be stored.
    pub fn recorded(&self, source: Source, input: &str, report: Report) -> Report {
        // Within a run the state folder is out of reach, and trying it would count as a refusal.
        if self.store.is_some() || !edward_interceptor::is_nested() {
            let store = Store::locate(self.store.as_deref());
            if let Err(error) = store.and_then(|store| store.add_event(source, input, &report)) {
                terminal::warn(&format!("this verdict is not recorded: {error:#}"));
            }
        }
        report
    }

    /// The argument itself, or standard input for `-`. One byte past the limit is enough to refuse.
    pub fn input(argument: &OsStr) -> anyhow::Result<String> {
        if argument != "-" {
            return Ok(argument.to_string_lossy().into_owned());
        }
        let mut bytes = Vec::new();
        let mut stdin = std::io::stdin().take(MAX_BYTES as u64 + 1);
        stdin.read_to_end(&mut bytes).context("cannot read standard input")?;
        // Decoding could shrink input that was cut here to below the limit.
        let text = if bytes.len() > MAX_BYTES { String::from_utf8_lossy } else { text::decode };
        Ok(text(&bytes).into_owned())
    }

    /// Prints the verdict, and gives its exit code.
    pub fn conclude(report: &Report, input: &str, json: bool) -> anyhow::Result<ExitCode> {
        let mut out = anstream::stdout();
        if json {
            writeln!(out, "{}", report.to_json(input))?;
            return Ok(report.verdict.exit_code().into());
        }
        let style = match report.verdict {
            Verdict::Allow => terminal::GOOD,
            Verdict::Confirm => terminal::CAUTION,
            Verdict::Block => terminal::BAD,
        };
        writeln!(out, "{style}{}{style:#}", report.verdict)?;
        for hit in report.distinct_hits() {
            writeln!(out, "  {} ({}) {}", hit.rule_id, hit.level, text::printable(&hit.reason))?;
            writeln!(out, "    Safer: {}", hit.safer_way)?;
        }
        Ok(report.verdict.exit_code().into())
    }
}
