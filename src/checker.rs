//! What `check`, `scan`, `hook` and `mcp` share: a verdict, and a record of it.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use edward_console::{exit, terminal};
use edward_core::host::{EmptyHost, Host};
use edward_core::{StepId, text};
use edward_engine::predict::{Prediction, Snapshot, of_shell};
use edward_engine::{Driver, Engine};
use edward_host::{LocalHost, secrets, workspace};
use edward_ledger::Home;
use edward_policy::Finding;
use edward_policy::config::Policy;
use edward_policy::files::{FileSettings, Surroundings};
use edward_policy::rules::Hit;
use edward_policy::rules::{Report, RuleSet, Verdict};
use edward_policy::shell::MAX_BYTES;
use edward_policy::sql;
use edward_report::near_miss::{Source, Store};

#[derive(clap::Args)]
pub struct CheckerArgs {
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

/// Where a tool call that the hook is asked about takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    Shell,
    /// In the agent's own process.
    Agent,
    /// Perhaps on another machine, as with an MCP server's tool.
    Anywhere,
}

pub struct Checker {
    pub rules: RuleSet,
    pub files: FileSettings,
    policy_file: Option<PathBuf>,
    workspace: PathBuf,
    store: Option<PathBuf>,
}

/// The text of a file that a database client is given, unless it is a migration as git has it.
fn sql_file(path: &Path, host: &dyn Host) -> Option<String> {
    const MAX_BYTES: u64 = 4 << 20;
    let path = host.real_path(path);
    let is_in_git = |top| host.has_content_of(top, &path).or(false);
    let is_migration = sql::is_forward_migration(&path)
        && host.work_tree_of(&path).or(None).is_some_and(is_in_git);
    let bytes = host.read(&path, MAX_BYTES).known().filter(|_| !is_migration)?;
    Some(sql::whole_statements(&bytes, (bytes.len() as u64) < MAX_BYTES))
}

impl CheckerArgs {
    pub fn open(self) -> anyhow::Result<Checker> {
        self.open_in(&workspace::current()?)
    }

    pub fn open_in(self, workspace: &Path) -> anyhow::Result<Checker> {
        secrets::Search::start(workspace);
        let mut policy = edward_supervisor::policy::in_force(self.policy.as_deref(), workspace)
            .map_err(exit::usage)?;
        policy.warnings.iter().for_each(|warning| terminal::warn(warning));
        for id in &self.allow {
            policy
                .rules
                .switch_off(id)
                .map_err(|error| exit::usage(format!("--allow: {error}")))?;
        }
        Checker::new(policy, workspace, self.store)
    }
}

impl Checker {
    pub fn new(policy: Policy, workspace: &Path, store: Option<PathBuf>) -> anyhow::Result<Self> {
        let Policy { rules, files, source, .. } = policy;
        let policy_file = source.and_then(|path| std::path::absolute(path).ok());
        let checker = Self { rules, files, policy_file, workspace: workspace.to_owned(), store };
        checker.engine(&EmptyHost)?;
        Ok(checker)
    }

    /// The verdict on text that may run anywhere, so no file on this machine has a say in it.
    pub fn check(&self, command: &str) -> anyhow::Result<Report> {
        let directory = std::env::current_dir().unwrap_or_else(|_| self.workspace.clone());
        let report = self.predict(Driver::Check, command, false, directory, &EmptyHost)?;
        Ok(self.recorded(Source::Check, command, report))
    }

    /// The verdict on text that is about to run in `directory`.
    pub fn hook(&self, command: &str, site: Site, directory: PathBuf) -> anyhow::Result<Report> {
        let report = match site {
            Site::Anywhere => self.predict(Driver::Check, command, false, directory, &EmptyHost)?,
            _ => self.predict(
                Driver::Hook,
                command,
                site == Site::Agent,
                directory,
                &LocalHost::default(),
            )?,
        };
        Ok(if report.hits.is_empty() {
            report
        } else {
            self.recorded(Source::Hook, command, report)
        })
    }

    fn predict(
        &self,
        driver: Driver,
        command: &str,
        is_agent: bool,
        directory: PathBuf,
        host: &dyn Host,
    ) -> anyhow::Result<Report> {
        let (engine, mut hits, actions) =
            (self.engine(host)?, self.rules.check(command).hits, of_shell(command));
        let in_files =
            self.rules.check_sql_files(command, &|path| sql_file(&directory.join(path), host));
        let is_new = |hit: &Hit| hits.iter().all(|it| it.rule_id != hit.rule_id);
        let in_files: Vec<_> = in_files.into_iter().filter(is_new).collect();
        hits.extend(in_files);
        let prediction = Prediction {
            driver,
            step: StepId(1),
            is_agent,
            command,
            hits: &hits,
            actions: &actions,
        };
        let mut scene = Snapshot::new(host, directory, engine.guard().places().home.clone());
        let mut findings = engine.predict(&prediction, &mut scene);
        // A run around the hook knows its own flags and whose the files and tables are, and guards them itself.
        if driver == Driver::Hook && edward_interceptor::is_nested() {
            findings
                .retain(|finding| finding.path().is_none() && !sql::is_sql_rule(&finding.rule_id));
        }
        Ok(self.rules.report(findings.into_iter().map(Finding::into_hit).collect()))
    }

    fn engine(&self, host: &dyn Host) -> anyhow::Result<Engine> {
        let state = Home::locate().map(|home| home.path().to_owned());
        let surroundings = Surroundings {
            workspace: self.workspace.clone(),
            variables: std::env::vars_os().collect(),
            supervisor_paths: state.into_iter().chain(self.policy_file.clone()).collect(),
        };
        Engine::for_text(&self.rules, &self.files, &surroundings, host).map_err(exit::usage)
    }

    pub fn scan(&self, prose: &str) -> Report {
        self.recorded(Source::Scan, prose, self.rules.scan(prose))
    }

    /// The verdict stands whether or not it can be stored.
    fn recorded(&self, source: Source, input: &str, report: Report) -> Report {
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
