//! Gives each refusal its grant, for the hint or for a question to a person.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::{Decision, FileKind, Operation, Pid, StepId};
use edward_policy::files::{Refusal, catalogue};
use edward_policy::rules::Level;
use edward_policy::{About, Finding, Grant};

use super::Enforcer;
use crate::oversight::Pending;

const MAX_NAMED_PATHS: usize = 256;

impl Enforcer {
    /// Replaces each remedy with one that is enough for the calls that the refusal hides.
    pub(super) fn choose_remedies(&self, pending: &Pending, findings: &mut [Finding]) {
        let (calls, attempt) = (&*self.calls, pending.attempt());
        let refuses =
            |it: &&mut Finding| it.level > Level::Info && it.about != About::OptionalCache;
        for finding in findings.iter_mut().filter(refuses) {
            // The rest of a tree meets the same refusal, file by file.
            let target = attempt.operation.target().map(|target| target.path.as_path());
            if let (About::Removal(first), Some(path)) = (&finding.about, target)
                && first != path
                && let Some(grant) = calls.reporter.need_that_covers(&Grant::Delete(path.into()))
            {
                finding.remedy = Some(grant);
                continue;
            }
            let named = named_paths(attempt.caller.process);
            let (caller, bounds, host) = (attempt.caller, &self.bounds, &calls.host);
            let refusal = Refusal { caller, named: &named, bounds, host };
            finding.remedy = calls.engine.remedy(finding, attempt, refusal);
        }
    }

    /// Adds the findings' grants to the run's needs, and words them for later nights too.
    pub(super) fn note_needs(&self, findings: &mut [Finding]) {
        let refuses =
            |it: &&mut Finding| it.level > Level::Info && it.about != About::OptionalCache;
        for remedy in findings.iter_mut().filter(refuses).filter_map(|it| it.remedy.as_mut()) {
            self.calls.reporter.need(remedy, &self.bounds);
            *remedy = self.bounds.lasting(remedy);
        }
    }

    /// One question that shows every finding, since a yes lets the whole call through, and the
    /// paths that a yes opens up.
    pub(super) fn question(&self, findings: &[Finding], step: StepId) -> (Decision, Option<Grant>) {
        let mut question = findings[0].decision(step);
        for more in &findings[1..] {
            question.reason =
                format!("{}; also {} [{}]", question.reason, more.reason, more.rule_id);
        }
        let rule_ids: Vec<_> = findings.iter().map(|finding| finding.rule_id.as_str()).collect();
        question = question.with("rule_ids", rule_ids);
        if let Some(flags) = question.allow_with.clone() {
            question = question.with("allow_with", flags);
        }
        let approvable = findings.iter().filter(|finding| finding.is_approvable());
        let grants: Vec<_> = approvable.filter_map(|finding| finding.remedy.clone()).collect();
        if grants.is_empty() {
            return (question, None);
        }
        let grant = Grant::all(grants);
        // Calls that wait for the same thing put the same question, and so share its answer.
        let mut open = self.open_questions.lock();
        let is_same = |(other, asked): &&(Decision, Grant)| {
            other.step == step
                && (*asked == grant
                    || matches!(findings[0].about, About::Removal(_))
                        && other.state.get("path") == question.state.get("path"))
        };
        if let Some((question, grant)) = open.iter().find(is_same) {
            return (question.clone(), Some(grant.clone()));
        }
        let (calls, guard) = (&*self.calls, self.calls.engine.guard());
        let size =
            |path: PathBuf| calls.recorder.open_original(&path).map(|(_, size)| (path, size));
        let gone: Vec<_> = guard.to_put_back(step).into_iter().filter_map(size).collect();
        if let Some(stake) = guard.stake(&grant, &gone, &calls.host) {
            question.reason.push_str(&format!("; at stake: {stake}"));
        }
        question.reason.push_str(&format!("; a yes means {grant}"));
        question = question.with("grant", grant.to_string());
        open.truncate(MAX_NAMED_PATHS);
        open.insert(0, (question.clone(), grant.clone()));
        (question, Some(grant))
    }

    pub(super) fn approve(&self, grant: &Grant, step: StepId) {
        let mut open = self.open_questions.lock();
        if let Some(at) = open.iter().position(|(it, asked)| it.step == step && asked == grant) {
            open.remove(at);
            self.calls.engine.guard().approve(grant, step, &self.calls.host);
            self.calls.engine.hosts().approve(grant);
        }
    }

    /// Whether the call would change what `edward trust` has recorded, which not even a run that
    /// is only observed may do.
    pub(super) fn touches_trust(&self, pending: &Pending, findings: &[Finding]) -> bool {
        let is_near = |path: &Path| {
            path.starts_with(&self.trust_folder) || self.trust_folder.starts_with(path)
        };
        let is_guarded = findings.iter().any(|it| it.rule_id == catalogue::SUPERVISOR.id);
        let mut ends = super::ends(&pending.event.operation);
        ends.any(|end| {
            end.path.starts_with(&self.trust_folder) || (is_guarded && is_near(&end.path))
        })
    }
}

/// Whether edward could make the call itself, where Landlock would refuse it after a yes.
pub(super) fn can_be_made(operation: &Operation) -> bool {
    match operation {
        Operation::Create { kind, .. } => {
            matches!(kind, FileKind::File | FileKind::Directory | FileKind::Symlink)
        }
        Operation::Write { target, .. } => target.is(FileKind::File),
        Operation::Link { from, .. } => from.facts.is_some_and(|facts| facts.links > 0),
        _ => true,
    }
}

/// What the words of a process's command line would mean as paths, those within a script too.
fn named_paths(process: Pid) -> Vec<PathBuf> {
    let line = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
    let Ok(directory) = fs::read_link(format!("/proc/{process}/cwd")) else { return Vec::new() };
    // rsync works from within its destination.
    if line.split(|&byte| byte == 0).next().is_some_and(|program| program.ends_with(b"rsync")) {
        return vec![directory];
    }
    let words = line.split(|byte| b"\0'\"=".contains(byte)).skip(1).filter(|it| !it.is_empty());
    let path = |word| directory.join(OsStr::from_bytes(word)).components().collect();
    words.take(MAX_NAMED_PATHS).map(path).collect()
}
