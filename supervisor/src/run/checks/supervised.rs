//! The helper that supervises one attempt, as a run of its own with the options of the real one.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, mem};

use anyhow::{Context, Result};
use edward_core::backup::SavePlan;
use edward_core::{Operation, text};
use edward_interceptor::Launch;
use edward_judge::Spec;
use edward_ledger::memory::Memory;
use edward_ledger::{Home, Run};
use edward_meter::ProxyChoice;
use nix::sys::signal::Signal;

use super::job::Job;
use crate::run::Options;
use crate::run::enforcer::ends;
use crate::run::launch::secret_variables;
use crate::run::plan::Plan;

/// How a run that is an attempt of a check differs from any other.
#[derive(Clone)]
pub struct Setup {
    /// Where it is recorded, so that it is no run for `undo` or `ps` to take.
    pub records: Home,
    checked: Run,
    copy: PathBuf,
    environment: Option<Vec<OsString>>,
    off_limits: Vec<PathBuf>,
}

pub fn supervise(mut job: Job, options: Options) -> Result<u8> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    // With no terminal, a check that asks a question fails instead of waiting.
    nix::unistd::setsid()?;
    let options = Options {
        command: mem::take(&mut job.command.argv),
        workspace: Some(job.workspace.into()),
        cwd: None,
        max_time: Some(job.command.limit),
        pause_timeout: Some(Duration::ZERO),
        auto_resume: None,
        ask: false,
        task: None,
        constraint: Vec::new(),
        judge: Some(Spec::None),
        proxy: Some(ProxyChoice::Off),
        result: None,
        fail_on_block: false,
        done_check: Vec::new(),
        ..options
    };
    let mut plan = Plan::new(options, Some(&job.policy))?;
    let folder = job.command.folder;
    env::set_current_dir(&folder)
        .with_context(|| format!("cannot enter {}", text::path(folder.as_ref())))?;
    plan.home = Home::at(job.home);
    plan.webhook = None;
    // Beside a copy at another path, the real files are still there.
    plan.policy.files.hidden.extend(job.hidden.into_iter().map(Into::into));
    plan.judge.fail_closed = false;
    plan.policy.done_checks.clear();
    plan.policy.rerun_tests = false;
    // Nothing in the copy can be lost.
    plan.policy.files.scope.clear();
    plan.policy.files.allow_delete.push(plan.workspace.clone());

    let checked = Run::open(job.run_folder.as_ref())?;
    let records = Home::of_checks(&checked);
    records.make_folder(records.path())?;
    Memory::of(&plan.home, &checked).seed(&Memory::of(&records, &checked))?;
    let off_limits = job.off_limits.into_iter().map(Into::into).collect();
    plan.check = Some(Setup {
        records,
        checked,
        copy: plan.workspace.clone(),
        environment: job.command.environment,
        off_limits,
    });
    crate::run::carry_out(plan)
}

impl Setup {
    /// What the agent and earlier attempts made outside the workspace is the job's, and may go.
    pub fn memory(&self, attempt: &Run) -> Memory {
        let sequence = self.checked.sequence + attempt.sequence;
        Memory::of(&self.records, &Run { sequence, ..self.checked.clone() })
    }

    /// Gives the agent's test command the environment that it had. The write roots still come from
    /// edward's own, which the agent did not choose.
    pub fn adapt(&self, launch: &mut Launch) {
        let Some(environment) = &self.environment else { return };
        launch.env_remove.extend(env::vars_os().map(|(name, _)| name));
        for entry in environment.iter().map(|entry| entry.as_bytes()) {
            let Some(at) = entry.iter().position(|&byte| byte == b'=') else { continue };
            let [name, value] = [&entry[..at], &entry[at + 1..]].map(OsStr::from_bytes);
            launch.env_set.retain(|(earlier, _)| earlier != name);
            if !secret_variables().any(|secret| secret == name) {
                launch.env_set.push((name.into(), value.into()));
            }
        }
    }

    /// Nothing in the copy is saved, since all of it is thrown away.
    pub fn trim(&self, plan: &mut SavePlan, operation: &Operation) {
        if ends(operation).all(|end| end.path.starts_with(&self.copy)) {
            *plan = SavePlan::default();
        }
    }

    /// The line to refuse a call with if it would change the real workspace, under `--observe` too.
    pub fn refusal(&self, operation: &Operation) -> Option<String> {
        let moves = matches!(operation, Operation::Rename { .. } | Operation::Remove { .. });
        let target = ends(operation).find(|target| {
            let is_touched = |top: &PathBuf| {
                target.path.starts_with(top) || (moves && top.starts_with(&target.path))
            };
            self.off_limits.iter().any(is_touched)
        })?;
        let path = text::printable(&text::path(&target.path)).into_owned();
        Some(format!("edward: refused: a done check runs in a copy, and cannot change {path}"))
    }
}
