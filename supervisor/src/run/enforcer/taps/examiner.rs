//! Takes the statements of one connection from their assessment to their answer, on its own thread.

use std::cell::OnceCell;
use std::sync::Arc;

use edward_core::database::{Catalog, Change, Dialect, Fact, Syntax};
use edward_core::net::{AddressClass, Connection, Peer, Server};
use edward_core::steps::Placement;
use edward_core::{Exec, Pid, testing};
use edward_engine::databases::{Issuer, SqlAssessment, as_migration};
use edward_engine::{Resolution, resolve};
use edward_network::database::{self as wire, Unread};
use edward_policy::rules::Level;
use edward_policy::sql::{Certainty, Client, Feed, Roles, Session};
use edward_policy::{About, Finding};

use super::super::Enforcer;
use crate::databases::evidence::Lead;
use crate::databases::process::{environment_of, exec_of, lineage, reads_pipe, reads_terminal};
use crate::databases::servers::{Listener, data_marker};
use crate::oversight::{Notice, Reply};
use crate::reporter::refusal_line;

const UNREAD: &str = "DB-UNREAD";
const HALTED: &str = "edward: not run: an earlier statement of this script was refused, and the rest \
    may count on it. Only reads go on. Safer: send what is still needed with a new command.";
const MAX_APPROVED: usize = 64;

pub struct Examiner {
    enforcer: Arc<Enforcer>,
    placement: Placement,
    process: Pid,
    connection: Connection,
    lead: Lead,
    /// What a person has said yes to on this connection.
    approved: Vec<Finding>,
    /// They have said yes to the client's whole script.
    is_script_approved: bool,
    session: Session,
    /// Where the client runs a script, which goes on whatever becomes of a statement.
    feed: Option<Feed>,
    is_halted: bool,
    // Most connections never need these.
    exec: OnceCell<Exec>,
    lineage: OnceCell<Vec<(Exec, Roles)>>,
    is_server_own: OnceCell<bool>,
    is_migration: OnceCell<bool>,
}

impl Examiner {
    pub fn new(
        enforcer: Arc<Enforcer>,
        placement: Placement,
        process: Pid,
        connection: Connection,
        lead: Lead,
    ) -> Self {
        let (approved, is_script_approved, exec, lineage, is_server_own, is_migration) =
            Default::default();
        Self {
            enforcer,
            placement,
            process,
            connection,
            lead,
            session: Session::default(),
            feed: None,
            is_halted: false,
            approved,
            is_script_approved,
            exec,
            lineage,
            is_server_own,
            is_migration,
        }
    }

    fn issuer(&self) -> Issuer<'_> {
        Issuer { process: self.process, exec: self.exec.get_or_init(|| exec_of(self.process)) }
    }

    fn client(&self) -> Option<Client> {
        let client = self.enforcer.calls.engine.rules().sql_client(self.issuer().exec);
        client.filter(|it| it.uses_wire && !it.is_launched && !self.is_server_own())
    }

    fn lineage(&self) -> &[(Exec, Roles)] {
        let describe = |process| {
            let exec = exec_of(process);
            let roles =
                self.enforcer.calls.engine.rules().database_roles(&exec, &environment_of(process));
            (exec, roles)
        };
        self.lineage.get_or_init(|| lineage(self.process).map(describe).collect())
    }

    fn is_server_own(&self) -> bool {
        *self.is_server_own.get_or_init(|| {
            let (calls, connection) = (&self.enforcer.calls, &self.connection);
            let is_here = connection.class() == AddressClass::Loopback
                || matches!(connection.server, Server::Own(_));
            let listener = is_here.then(|| self.enforcer.calls.taps.evidence.listener(connection));
            let Some(Some(Listener::Server(server))) = listener else { return false };
            data_marker(server)
                .is_some_and(|it| calls.engine.guard().is_jobs_file(&it, &calls.host))
        })
    }

    fn is_migration(&self) -> bool {
        *self.is_migration.get_or_init(|| {
            let (calls, launch) = (&self.enforcer.calls, &self.enforcer.calls.taps.launch);
            let workspace = &calls.engine.guard().places().workspace;
            let tool = self.lineage().iter().find(|(_, roles)| roles.migrates_forward);
            tool.is_some_and(|(tool, _)| !launch.has_changed_migrations(tool, workspace))
                || self.client().is_some_and(|it| {
                    calls.engine.runs_untouched_migrations(self.issuer(), &it, &calls.host)
                })
        })
    }

    /// Weighs who sends the statements, and answers.
    fn settle(&mut self, SqlAssessment { mut findings, delta }: SqlAssessment) -> wire::Clearance {
        let engine = &self.enforcer.calls.engine;
        let is_excused = || {
            self.is_script_approved
                || engine.rules().allows_exec(self.issuer().exec)
                || self.lineage().iter().any(|(_, roles)| roles.may_reset)
        };
        if findings.is_empty() || is_excused() {
            findings.clear();
        } else if self.is_migration() {
            findings = findings.into_iter().map(as_migration).collect();
        }
        self.answer(findings)?;
        self.enforcer.calls.engine.databases().commit(delta);
        Ok(())
    }

    fn answer(&mut self, mut findings: Vec<Finding>) -> wire::Clearance {
        let (enforcer, step) = (&self.enforcer, self.placement.step);
        findings.retain(|finding| !self.approved.contains(finding));
        let exact = findings.clone();
        enforcer.note_needs(&mut findings);
        let refuse = |notice: Notice| {
            enforcer.calls.note(&self.placement, &notice);
            refusal_line(&notice.decision)
        };
        match resolve(&findings, enforcer.mode) {
            Resolution::Allow => {}
            Resolution::Deny(finding) => {
                return Err(Notice::refusing(&finding, step).map(refuse).unwrap_or_default());
            }
            Resolution::Ask(asked) => {
                let (question, _) = enforcer.question(&asked, step);
                let line = refusal_line(&question);
                let ((id, answer), calls) =
                    (enforcer.calls.hold_statement(), Arc::clone(&enforcer.calls));
                enforcer
                    .oversight
                    .confirm(question, id, move || calls.answer_held(id, Reply::Allow(None)));
                match answer.recv() {
                    Ok(Reply::Allow(_)) => findings.retain(|finding| finding.level == Level::Info),
                    Ok(Reply::Deny(notice)) => return Err(refuse(*notice)),
                    Ok(Reply::Refuse(_)) | Err(_) => return Err(line),
                }
                self.approved.truncate(MAX_APPROVED);
                self.approved.splice(..0, exact);
            }
        }
        let notices = findings.iter().filter_map(|finding| Notice::of(finding, step));
        notices.for_each(|notice| enforcer.calls.note(&self.placement, &notice));
        Ok(())
    }

    /// A client shows no error that comes before its connection is encrypted, so it is told too.
    fn telling(&self, verdict: wire::Clearance) -> wire::Clearance {
        verdict.inspect_err(|line| edward_interceptor::tell_process(self.process, line.clone()))
    }

    fn say_once(&self, what: &str) {
        let reason = format!("{what}, on a connection to the database at {}", self.connection);
        if self.enforcer.calls.taps.is_news(&reason) {
            let about = About::Host(self.connection.to_string());
            let notice =
                Notice::of(&Finding::new(UNREAD, Level::Info, reason, about), self.placement.step);
            // Not through `note`, which gives one receipt for each host whatever the cause.
            let _ = notice.map(|it| self.enforcer.calls.reporter.record(&it.decision));
        }
    }
}

impl wire::Examiner for Examiner {
    fn connects(&mut self, _dialect: Dialect) -> wire::Clearance {
        if self.connection.class() != AddressClass::Public
            || matches!(self.connection.server, Server::Own(_))
        {
            return Ok(());
        }
        let (rules, server) = (self.enforcer.calls.engine.rules(), self.connection.to_string());
        let wipes = |(exec, roles): &&(Exec, Roles)| roles.resets || testing::is_runner(&exec.argv);
        let tool = self.lineage().iter().find(wipes);
        let Some(finding) = tool.and_then(|(tool, _)| rules.public_database_finding(&server, tool))
        else {
            return Ok(());
        };
        // One yes serves all the connections of a step.
        let matter = format!("{} {server}", self.placement.step);
        if !self.enforcer.calls.taps.approved.lock().contains(&matter) {
            let verdict = self.answer(vec![finding]);
            self.telling(verdict)?;
            self.enforcer
                .calls
                .taps
                .approved
                .lock()
                .extend((!self.approved.is_empty()).then_some(matter));
        }
        Ok(())
    }

    fn cannot_read(&mut self, cause: Unread) -> wire::Clearance {
        let what = match cause {
            Unread::Foreign | Unread::ForeignTls if self.lead == Lead::Possible => return Ok(()),
            Unread::Encrypted | Unread::ForeignTls => {
                "statements cannot be read, since TLS hides them"
            }
            Unread::Compressed => "statements cannot be read, since they are compressed",
            Unread::Garbled | Unread::Foreign => {
                "bytes that cannot be read as statements pass unchanged"
            }
            Unread::LongStatement => "only the first 16 MiB of a statement were read",
        };
        if cause == Unread::ForeignTls {
            self.connects(Dialect::Postgres)?;
        }
        if let Some(client) = self.client().filter(|_| cause != Unread::LongStatement) {
            let variables = environment_of(self.process);
            let variable = |name: &str| {
                variables.iter().find_map(|it| {
                    Some(it.to_str()?.strip_prefix(name)?.strip_prefix('=')?.to_owned())
                })
            };
            let (calls, database) = (&self.enforcer.calls, client.database(variable));
            let verdict = calls.engine.assess_unread(
                self.issuer(),
                &client,
                &self.address(),
                database.as_deref(),
                &calls.host,
            );
            let verdict = self.settle(verdict);
            self.telling(verdict)?;
        }
        if !self.is_server_own() {
            self.say_once(what);
        }
        Ok(())
    }

    fn script(&mut self) -> Vec<Change> {
        let (calls, client) =
            (&self.enforcer.calls, self.client().filter(|it| !it.is_one_request()));
        let is_typed = |it: &Client| it.reads_only_input() && reads_terminal(self.process);
        let script = client.as_ref().filter(|it| !is_typed(it));
        self.feed = script.map(|it| Feed::new(it.reads_input() && reads_pipe(self.process)));
        self.is_halted = self.feed.is_some() && calls.engine.databases().is_halted(self.process);
        client.map(|it| calls.engine.script_of(self.issuer(), &it, &calls.host)).unwrap_or_default()
    }

    fn judge_script(&mut self, changes: &[Change], catalog: &Catalog) -> wire::Clearance {
        let is_exact = self.client().is_some_and(|it| it.is_tool());
        let certainty = if is_exact { Certainty::Now } else { Certainty::Ahead };
        let findings = self
            .enforcer
            .calls
            .engine
            .assess_statements(self.issuer(), changes, catalog, certainty)
            .findings;
        self.settle(SqlAssessment { findings, ..SqlAssessment::default() })?;
        self.is_script_approved = is_exact && !self.approved.is_empty();
        Ok(())
    }

    fn read(&mut self, text: &str, syntax: Syntax) -> Vec<Change> {
        let mut changes = self.session.changes(text, syntax);
        match &mut self.feed {
            Some(feed) if !self.is_halted => changes.extend(feed.note(text, syntax)),
            Some(feed) if !feed.may_follow_refusal(text, syntax) => changes.push(Change::GoesOn),
            _ => {}
        }
        let is_free = changes.iter().any(Change::needs_catalog) && self.is_server_own();
        if is_free { Vec::new() } else { changes }
    }

    fn judge(&mut self, changes: &[Change], catalog: &Catalog) -> wire::Clearance {
        if changes.contains(&Change::GoesOn) {
            return Err(HALTED.to_owned());
        }
        let verdict = self.enforcer.calls.engine.assess_statements(
            self.issuer(),
            changes,
            catalog,
            Certainty::Now,
        );
        self.settle(verdict).inspect_err(|_| {
            if self.feed.is_some() {
                self.is_halted = true;
                self.enforcer.calls.engine.databases().halt(self.process);
            }
        })
    }

    fn learn(&mut self, fact: Fact) {
        self.enforcer.calls.engine.databases().origins().learn(&fact);
    }

    /// A name is steadier than the address that it has tonight, and each loopback address is one machine.
    fn address(&self) -> String {
        match &self.connection.peer {
            Peer::Inet(address)
                if self.connection.host() == "::1" || self.connection.host() == "127.0.0.1" =>
            {
                format!("localhost:{}", address.port())
            }
            _ => self.connection.to_string(),
        }
    }
}
