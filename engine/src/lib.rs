//! The one decision function, which a run, a replay, the hook and `check` all call.
//!
//! ```text
//! Engine::assess(attempt, host) -> Assessment     changes nothing
//! resolve(findings, mode)       -> Resolution     allow, ask or deny
//! Engine::commit(delta, host)                     only for a call that goes ahead
//! ```
//!
//! Nothing here does I/O or reads a clock. Facts about the machine come from a [`Host`].

mod commands;
mod connections;
pub mod databases;
mod judge_queue;
pub mod pipeline;
pub mod predict;
mod remedies;
mod resolve;
mod scripts;
mod secrets;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use edward_core::Operation;
use edward_core::backup::SavePlan;
use edward_core::host::Host;
use edward_core::job::PushedTip;
use edward_policy::Finding;
use edward_policy::files::{self, BadGlob, Caller, FileSettings, Guard, Places, Surroundings};
use edward_policy::network::HostGuard;
use edward_policy::rules::{Downloads, Plan, Plans, Process, RuleSet};
use parking_lot::Mutex;

pub use self::commands::NESTED_SANDBOX;
pub use self::resolve::{Driver, Mode, Resolution, resolve};

/// Past this, the oldest pushes of the run are forgotten.
const MAX_PUSHED: usize = 1_000;

/// One call that a process is about to make.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub caller: Caller,
    pub operation: &'a Operation,
    pub process: &'a dyn Process,
}

#[derive(Debug)]
pub struct Assessment {
    /// The gravest first.
    pub findings: Vec<Finding>,
    pub save: SavePlan,
    /// The Landlock sandbox would refuse the call, so the supervisor has to make it.
    pub is_beyond_sandbox: bool,
    pub delta: Delta,
}

/// What the engine has to remember if the call goes ahead.
#[derive(Debug)]
pub struct Delta {
    files: files::Delta,
    databases: databases::Delta,
    downloads: Option<Downloads>,
    plan: Option<(u64, Plan)>,
    sender: Option<Box<secrets::Sender>>,
    pushed: Vec<PushedTip>,
}

/// Whether Landlock bounds the calls that no rule can see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sandbox {
    On,
    Off,
    /// Off only because the run is observed, and would be on if it were enforced.
    Observed,
}

/// The rules of one run, and what they remember of it.
pub struct Engine {
    rules: RuleSet,
    guard: Guard,
    hosts: HostGuard,
    sandbox: Sandbox,
    databases: databases::Databases,
    downloads: Mutex<Downloads>,
    plans: Mutex<Plans>,
    /// The publishes that are under way.
    publishers: Mutex<Vec<secrets::Sender>>,
    hidden: Option<Arc<files::Hidden>>,
    pushed: Mutex<Vec<PushedTip>>,
}

impl Engine {
    pub fn new(rules: RuleSet, guard: Guard, sandbox: Sandbox) -> Self {
        Self {
            rules,
            guard,
            hosts: HostGuard::default(),
            sandbox,
            databases: Default::default(),
            downloads: Mutex::default(),
            plans: Mutex::default(),
            publishers: Mutex::default(),
            hidden: None,
            pushed: Mutex::default(),
        }
    }

    /// For text that is judged without a run.
    pub fn for_text(
        rules: &RuleSet,
        files: &FileSettings,
        surroundings: &Surroundings,
        host: &dyn Host,
    ) -> Result<Self, BadGlob> {
        let places = Places::new(surroundings, files, host);
        let guard = Guard::new(places, surroundings, files, |id| rules.is_off(id), host)?;
        Ok(Self::new(rules.clone(), guard, Sandbox::Off))
    }

    /// For what happens around the calls: processes, steps, halts and put-backs.
    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    /// What the run has pushed to the job's own branches, oldest first.
    pub fn pushed(&self) -> Vec<PushedTip> {
        self.pushed.lock().clone()
    }

    /// May walk whole trees.
    pub fn assess(&self, attempt: Attempt<'_>, host: &dyn Host) -> Assessment {
        self.assess_or_defer(attempt, host).unwrap_or_else(|exec| self.preflight(*exec, host))
    }

    /// As [`Self::assess`], unless that would take a walk, which the receiving thread must not wait for.
    pub fn assess_quickly(&self, attempt: Attempt<'_>, host: &dyn Host) -> Option<Assessment> {
        self.uploader(attempt).is_none().then(|| self.assess_or_defer(attempt, host).ok())?
    }

    pub fn commit(&self, delta: Delta, host: &dyn Host) {
        if let Some((id, plan)) = delta.plan {
            self.plans.lock().insert(id, plan);
        }
        if !delta.pushed.is_empty() {
            let mut pushed = self.pushed.lock();
            pushed.extend(delta.pushed);
            let surplus = pushed.len().saturating_sub(MAX_PUSHED);
            pushed.drain(..surplus);
        }
        delta.sender.into_iter().for_each(|sender| self.remember_publisher(*sender));
        self.guard.commit(delta.files, host);
        self.databases.commit(delta.databases);
        if let Some(downloads) = delta.downloads {
            *self.downloads.lock() = downloads;
        }
    }

    fn assess_or_defer<'a>(
        &self,
        attempt: Attempt<'a>,
        host: &dyn Host,
    ) -> Result<Assessment, Box<commands::Unweighed<'a>>> {
        let Attempt { caller, operation, .. } = attempt;
        let only = |finding| Assessment::of(vec![finding], files::Delta::none(caller), None);
        if let Some(hidden) = &self.hidden
            && let Some(finding) = self.guard.assess_hidden(hidden, operation, host)
        {
            return Ok(only(finding));
        }
        Ok(match operation {
            Operation::Exec(exec) => return self.assess_exec(attempt, exec, host),
            Operation::Connect(connection) => self.assess_connection(attempt, connection, host),
            Operation::ReachOutside { process, is_supervisor } => {
                only(Guard::reach_outside(*process, *is_supervisor))
            }
            Operation::Unreadable => only(self.unreadable(caller.process)),
            Operation::Create { .. }
            | Operation::Read { .. }
            | Operation::Write { .. }
            | Operation::Remove { .. }
            | Operation::Rename { .. }
            | Operation::Link { .. }
            | Operation::SetAttribute { .. } => {
                let files::Assessment { finding, save, is_beyond_sandbox, delta } =
                    self.guard.assess(caller, operation, host);
                let mut findings: Vec<_> = finding.into_iter().collect();
                findings.extend(self.search_upload(attempt, host));
                findings.sort_by_key(|finding| std::cmp::Reverse(finding.level));
                Assessment { save, is_beyond_sandbox, ..Assessment::of(findings, delta, None) }
            }
        })
    }
}

impl Assessment {
    fn of(findings: Vec<Finding>, files: files::Delta, downloads: Option<Downloads>) -> Self {
        let delta = Delta {
            files,
            databases: Default::default(),
            downloads,
            plan: None,
            sender: None,
            pushed: Vec::new(),
        };
        Self { findings, save: SavePlan::default(), is_beyond_sandbox: false, delta }
    }
}
