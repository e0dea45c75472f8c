//! Statements to a database: on the wire, and in what a client is given where the wire shows nothing.

use std::cell::Cell;
use std::cmp::Reverse;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use edward_core::database::{Catalog, Change, Dialect, Fact, Kind, Name};
use edward_core::host::Host;
use edward_core::{Exec, Pid, text};
use edward_policy::Finding;
use edward_policy::rules::{Hit, Level, RuleSet};
use edward_policy::sql::{
    Certainty, Client, Origins, Reading, is_forward_migration, is_sql_rule, whole_statements,
};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Engine;

pub const MIGRATION: &str = "DB-MIGRATION";
/// Of each file, and of standard input.
const MAX_SCRIPT_BYTES: u64 = 32 << 20;
const MAX_RUNNING_CLIENTS: usize = 1024;
const MAX_FINDINGS: usize = 8;

/// How a client's standard input is read where it is a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipes {
    AsTheyAre,
    /// Their writers get a short while to finish.
    Awaited,
}

/// The questions about a database client that only a live run can answer.
pub trait LiveHost: Send + Sync {
    /// What a process will read from its standard input, and whether that is all.
    fn input_of(&self, process: Pid, max_bytes: u64, pipes: Pipes) -> Option<(Vec<u8>, bool)>;
    fn input_file_of(&self, process: Pid) -> Option<PathBuf>;
    /// The tables in a SQLite file.
    fn tables_in(&self, file: &Path) -> Option<Vec<String>>;
    /// Whether this file, or any below this folder, may have changed since the launch.
    fn has_changed(&self, path: &Path) -> bool;
}

#[derive(Default)]
pub struct Databases {
    origins: Mutex<Origins>,
    live: OnceLock<Box<dyn LiveHost>>,
    /// What will hold if each of these clients ends well.
    awaited: Mutex<FxHashMap<Pid, Vec<Fact>>>,
    /// The clients whose scripts have met a refusal. It holds on their later connections too.
    halted: Mutex<FxHashSet<Pid>>,
}

#[derive(Debug, Default)]
pub struct SqlAssessment {
    /// The gravest first.
    pub findings: Vec<Finding>,
    pub delta: Delta,
}

#[derive(Debug, Default)]
pub struct Delta {
    facts: Vec<Fact>,
    on_success: Option<(Pid, Vec<Fact>)>,
}

/// Who sends a statement.
#[derive(Clone, Copy)]
pub struct Issuer<'a> {
    pub process: Pid,
    pub exec: &'a Exec,
}

impl Databases {
    pub fn origins(&self) -> MutexGuard<'_, Origins> {
        self.origins.lock()
    }

    /// From now on the verdict on a client of PostgreSQL or MySQL is left to its connection.
    pub fn go_live(&self, host: Box<dyn LiveHost>) {
        self.live.get_or_init(|| host);
    }

    pub fn commit(&self, Delta { facts, on_success }: Delta) {
        facts.iter().for_each(|fact| self.origins().learn(fact));
        if let Some((process, facts)) = on_success.filter(|(_, facts)| !facts.is_empty()) {
            let mut awaited = self.awaited.lock();
            if awaited.len() < MAX_RUNNING_CLIENTS {
                awaited.insert(process, facts);
            }
        }
    }

    pub fn halt(&self, client: Pid) {
        let mut halted = self.halted.lock();
        if halted.len() < MAX_RUNNING_CLIENTS {
            halted.insert(client);
        }
    }

    pub fn is_halted(&self, client: Pid) -> bool {
        self.halted.lock().contains(&client)
    }

    pub fn process_exited(&self, process: Pid, has_succeeded: bool) {
        self.halted.lock().remove(&process);
        let facts = self.awaited.lock().remove(&process).filter(|_| has_succeeded);
        facts.iter().flatten().for_each(|fact| self.origins().learn(fact));
    }
}

impl Engine {
    pub fn rules(&self) -> &RuleSet {
        &self.rules
    }

    pub fn databases(&self) -> &Databases {
        &self.databases
    }

    /// Judges changes against what their server has said of the names in them.
    pub fn assess_statements(
        &self,
        issuer: Issuer<'_>,
        changes: &[Change],
        catalog: &Catalog,
        certainty: Certainty,
    ) -> SqlAssessment {
        let outcome = self.databases.origins().assess(changes, catalog, certainty);
        let mut findings = Vec::<Finding>::new();
        for finding in
            outcome.losses.iter().filter_map(|it| self.rules.sql_finding(it, issuer.exec))
        {
            if findings.len() < MAX_FINDINGS
                || findings.iter().all(|it| it.rule_id != finding.rule_id)
            {
                findings.push(finding);
            }
        }
        findings.sort_by_key(|finding| Reverse(finding.level));
        SqlAssessment { findings, delta: Delta { facts: outcome.facts, on_success: None } }
    }

    /// What a client is going to do.
    fn read_client(
        &self,
        issuer: Issuer<'_>,
        client: &Client,
        pipes: Pipes,
        host: &dyn Host,
    ) -> Reading {
        let read_file = |path: &Path| {
            host.read(&issuer.exec.cwd.join(path), MAX_SCRIPT_BYTES).known().map(|bytes| {
                let is_whole = (bytes.len() as u64) < MAX_SCRIPT_BYTES;
                whole_statements(&bytes, is_whole)
            })
        };
        let is_cut = Cell::new(false);
        let input = || {
            let live = self.databases.live.get()?;
            let (bytes, is_whole) = live.input_of(issuer.process, MAX_SCRIPT_BYTES, pipes)?;
            is_cut.set(!is_whole);
            Some(whole_statements(&bytes, is_whole))
        };
        let reading = client.read(&read_file, &input);
        Reading { refills: reading.refills || is_cut.get(), ..reading }
    }

    /// What has to be weighed before a client sends its first statement, since refusing one
    /// statement of a script leaves the others to run without it.
    pub fn script_of(&self, issuer: Issuer<'_>, client: &Client, host: &dyn Host) -> Vec<Change> {
        let Reading { mut changes, has_branches, refills, .. } =
            self.read_client(issuer, client, Pipes::AsTheyAre, host);
        // Each database that it goes on to is a new connection, where only these mean the same.
        if changes.contains(&Change::Reconnects) {
            changes.retain(|it| it.names().next().is_some_and(|name| name.kind == Kind::Database));
        }
        // Whoever writes to a pipe may be waiting to see how each statement goes.
        let is_piped = client.reads_input()
            && self.databases.live.get().and_then(|it| it.input_file_of(issuer.process)).is_none();
        let destroys = changes.iter().any(Change::may_destroy);
        if destroys && !has_branches && (refills || !is_piped) { changes } else { Vec::new() }
    }

    /// Judges all that a client is given, for a server that cannot be asked whose its tables are.
    pub fn assess_unread(
        &self,
        issuer: Issuer<'_>,
        client: &Client,
        server: &str,
        database: Option<&str>,
        host: &dyn Host,
    ) -> SqlAssessment {
        let reading = self.read_client(issuer, client, Pipes::Awaited, host);
        let catalog = Catalog::presumed(&reading.changes, client.dialect, server, database);
        let mut verdict = self.assess_reading(issuer, &reading, &catalog);
        if reading.stops_on_error && reading.is_straight() {
            let facts = catalog.presumed_facts(&reading.changes, |_| false);
            verdict.delta.on_success = Some((issuer.process, facts));
        }
        verdict
    }

    fn assess_reading(
        &self,
        issuer: Issuer<'_>,
        reading: &Reading,
        catalog: &Catalog,
    ) -> SqlAssessment {
        let is_proof = reading.stops_on_error && reading.is_straight();
        let certainty = if is_proof { Certainty::StopsOnError } else { Certainty::Now };
        self.assess_statements(issuer, &reading.changes, catalog, certainty)
    }

    /// Whether the exec may start a client whose files have to be read first.
    pub(crate) fn sql_client(&self, exec: &Exec) -> Option<Client> {
        self.databases.live.get().and_then(|_| self.rules.sql_client(exec))
    }

    /// The verdict on an exec's SQL. It takes the place of those of `hits` that it knows better.
    pub(crate) fn assess_client(
        &self,
        issuer: Issuer<'_>,
        client: Client,
        hits: &mut Vec<Hit>,
        host: &dyn Host,
    ) -> SqlAssessment {
        let exec = issuer.exec;
        // A script of a client's name may do anything with its arguments, such as pass them to a container.
        let is_real = || {
            exec.program.ends_with("pg_wrapper")
                || host.read(&exec.program, 4).or(Vec::new()) == b"\x7fELF"
        };
        let knows_origin = client.uses_wire || client.file.is_some();
        if client.is_here && knows_origin && (client.is_launched || is_real()) {
            hits.retain(|hit| !is_sql_rule(&hit.rule_id));
            if client.uses_wire || client.is_launched {
                return SqlAssessment::default();
            }
        }
        if hits.iter().any(|hit| is_sql_rule(&hit.rule_id)) {
            return SqlAssessment::default();
        }
        let mut verdict = match client.file.as_ref().filter(|_| client.is_here) {
            Some(file) => {
                self.assess_embedded(issuer, &client, &host.real_path(&exec.cwd.join(file)), host)
            }
            None => {
                let reading = self.read_client(issuer, &client, Pipes::Awaited, host);
                let catalog = Catalog::presumed(&reading.changes, client.dialect, "", None);
                self.assess_reading(issuer, &reading, &catalog)
            }
        };
        if !verdict.findings.is_empty() && self.runs_untouched_migrations(issuer, &client, host) {
            verdict.findings = verdict.findings.into_iter().map(as_migration).collect();
        }
        verdict
    }

    fn assess_embedded(
        &self,
        issuer: Issuer<'_>,
        client: &Client,
        file: &Path,
        host: &dyn Host,
    ) -> SqlAssessment {
        // Rows that somebody else has added may be only in the log so far.
        let log = PathBuf::from([file.as_os_str(), OsStr::new("-wal")].join(OsStr::new("")));
        let is_own = [file, &log].iter().all(|it| {
            host.facts(it).is_none_or(|facts| facts.size == 0) || self.guard.is_jobs_file(it, host)
        });
        let reading = self.read_client(
            issuer,
            client,
            if is_own { Pipes::AsTheyAre } else { Pipes::Awaited },
            host,
        );
        let (server, name) =
            (text::path(file), file.file_stem().unwrap_or_default().to_string_lossy());
        let mut catalog = Catalog::presumed(&reading.changes, client.dialect, &server, Some(&name));
        let is_attached = reading.changes.contains(&Change::SetsPath);
        let needs_tables =
            !is_own && client.dialect == Dialect::Sqlite && !catalog.entries.is_empty();
        let tables = if is_own {
            Some(Vec::new())
        } else {
            self.databases.live.get().filter(|_| needs_tables).and_then(|it| it.tables_in(file))
        };
        let is_new = |name: &Name| {
            let is_in_main =
                name.schema.as_deref().map_or(!is_attached, |it| it == "main" || it == "temp");
            let lacks =
                |tables: &Vec<String>| !tables.iter().any(|it| it.eq_ignore_ascii_case(&name.name));
            name.kind == Kind::Table && is_in_main && tables.as_ref().is_some_and(lacks)
        };
        // SQLite's client fails in the end if any statement did.
        let facts = catalog.presumed_facts(&reading.changes, is_new);
        catalog.entries.retain(|entry| !is_new(&entry.name));
        let mut verdict = match is_own && reading.is_straight() && !is_attached {
            true => SqlAssessment::default(),
            false => self.assess_statements(issuer, &reading.changes, &catalog, Certainty::Now),
        };
        verdict.delta.on_success = (!is_own).then_some((issuer.process, facts));
        verdict
    }

    /// Whether all that the client is given lies among migrations that lead forward, and that the
    /// run has not changed.
    pub fn runs_untouched_migrations(
        &self,
        issuer: Issuer<'_>,
        client: &Client,
        host: &dyn Host,
    ) -> bool {
        let Some(live) = self.databases.live.get() else { return false };
        let is_untouched = |path: &Path| {
            let path = host.real_path(&issuer.exec.cwd.join(path));
            let inner = path.strip_prefix(&self.guard.places().workspace).unwrap_or(&path);
            is_forward_migration(inner)
                && path.parent().is_some_and(|folder| !live.has_changed(folder))
        };
        if client.reads_only_input() {
            return live.input_file_of(issuer.process).is_some_and(|file| is_untouched(&file));
        }
        client.is_here && client.reads_only_files() && client.files().all(is_untouched)
    }
}

/// The finding on a statement that a forward migration may make.
pub fn as_migration(finding: Finding) -> Finding {
    let what = finding.reason.split(", where this run").next().unwrap_or_default();
    let reason = format!("a migration that this run has not changed goes ahead. {what}");
    Finding::new(MIGRATION, Level::Info, reason, finding.about)
}
