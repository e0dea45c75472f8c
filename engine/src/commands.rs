//! Calls that start a program. The rules read its words, and the file system has the last word.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use edward_core::host::Answer::{self, Known, Unknown};
use edward_core::host::Host;
use edward_core::{Exec, Pid, path, text};
use edward_policy::files::{Caller, Guard, Loss, Overwrites, Push};
use edward_policy::rules::{Downloads, Effect, Hit, Level};
use edward_policy::sql::Client;
use edward_policy::{About, Finding, Grant};

use crate::databases::Issuer;
use crate::scripts::Following;
use crate::secrets::Sender;
use crate::{Assessment, Attempt, Engine, Sandbox};

pub const NESTED_SANDBOX: &str = "FLOOR-NESTED-SANDBOX";
const UNREADABLE: &str = "PROC-UNREADABLE";
/// The red line for `rm -r`. With it off, the rules on effects leave that `rm` alone too.
const RECURSIVE_RM: &str = "RL-DELETE-RF";
const HARD_RESET: &str = "RL-GIT-RESET-HARD";
const WITH_LEASE: &str =
    "this job made the branch, so use --force-with-lease, which fails if somebody has pushed since";
const MAX_NAMED_OPERANDS: usize = 8;

/// An exec whose hits the file system has yet to confirm or clear.
pub struct Unweighed<'a> {
    caller: Caller,
    exec: &'a Exec,
    hits: Vec<Hit>,
    downloads: Option<Downloads>,
    following: Following,
    sender: Option<Sender>,
    client: Option<Client>,
    push: Option<Push>,
    is_worktree_command: bool,
}

impl Engine {
    pub(crate) fn assess_exec<'a>(
        &self,
        attempt: Attempt<'_>,
        exec: &'a Exec,
        host: &dyn Host,
    ) -> Result<Assessment, Box<Unweighed<'a>>> {
        let Attempt { caller, process, .. } = attempt;
        let (mut hits, plan) =
            self.rules.read_exec(exec, &self.guard.places().workspace, process, host);
        let following = self.follow_script(caller, exec, plan, &mut hits, host);
        let (hit, downloads) =
            self.rules.check_download(exec, &self.downloads.lock(), process, host);
        hits.extend(hit);
        if !hits.is_empty() && self.guard.is_after_work_is_kept(caller, exec, host) {
            hits.retain(|hit| matches!(hit.effect, None | Some(Effect::ForcesPush(_))));
        }
        let sender = self.sender(attempt, exec, host);
        let (client, push) = (self.sql_client(exec), self.rules.push_of(exec));
        let is_worktree_command = Guard::is_worktree_command(exec);
        let needs_walk = sender.is_some()
            || hits.iter().any(|hit| hit.effect.is_some())
            || is_worktree_command
            || client.is_some()
            || push.is_some();
        let unweighed = Unweighed {
            caller,
            exec,
            hits,
            downloads,
            following,
            sender,
            client,
            push,
            is_worktree_command,
        };
        if needs_walk { Err(Box::new(unweighed)) } else { Ok(self.preflight(unweighed, host)) }
    }

    pub(crate) fn preflight(&self, unweighed: Unweighed<'_>, host: &dyn Host) -> Assessment {
        let Unweighed { caller, exec, mut hits, downloads, following, sender, .. } = unweighed;
        let issuer = Issuer { process: caller.process, exec };
        let sql =
            unweighed.client.map(|client| self.assess_client(issuer, client, &mut hits, host));
        let sql = sql.unwrap_or_default();
        let command = || following.command.clone().unwrap_or_else(|| text::shell_join(&exec.argv));
        let upheld =
            hits.iter().filter_map(|hit| self.uphold(caller, hit, &command(), &exec.cwd, host));
        let mut findings: Vec<_> = upheld.chain(sql.findings).collect();
        if unweighed.is_worktree_command {
            findings.extend(self.guard.preflight_worktree(caller, exec, host));
        }
        // An `rm -r` that goes ahead with a finding was approved, or is only observed or watched.
        let is_excused = || {
            !findings.is_empty() || self.rules.is_off(RECURSIVE_RM) || self.rules.allows_exec(exec)
        };
        let delta = self.guard.exec_delta(caller, exec, is_excused, host);
        findings.extend(sender.as_ref().and_then(|sender| self.search(sender, host)));
        if self.sandbox == Sandbox::On && path::name(&exec.program) == "bwrap" {
            let reason =
                "bubblewrap cannot start under Landlock; if the agent needs it, pass --floor off";
            findings.push(Finding::new(
                NESTED_SANDBOX,
                Level::Info,
                reason,
                About::File(exec.program.clone()),
            ));
        }
        findings.sort_by_key(|finding| Reverse(finding.level));
        let mut assessment = Assessment::of(findings, delta.running(following.script), downloads);
        assessment.delta.sender = sender.map(Box::new);
        assessment.delta.databases = sql.delta;
        assessment.delta.plan = following.script.map(|script| script.plan).zip(following.plan);
        if let Some(push) = unweighed.push {
            assessment.delta.pushed = self.guard.pushed_tips(caller, &push, &self.pushed(), host);
        }
        assessment
    }

    /// `None` where the command would lose nothing.
    pub(crate) fn uphold(
        &self,
        caller: Caller,
        hit: &Hit,
        command: &str,
        cwd: &Path,
        host: &dyn Host,
    ) -> Option<Finding> {
        let (guard, finding) = (&self.guard, hit.finding(command, cwd));
        let stands_if = |is_at_stake: Answer<bool>| match is_at_stake {
            Known(true) => Some(finding.clone()),
            Known(false) => None,
            Unknown => Some(Finding { rests_on_unknown: true, ..finding.clone() }),
        };
        let loses = |loss: Loss| match loss {
            Known(name) => name.map(|name| {
                let what = hit.reason.trim_end_matches('.');
                let reason = format!("{what}: it would lose the user's work in {name}");
                Finding { reason, ..finding.clone() }
            }),
            Unknown => stands_if(Unknown),
        };
        match &hit.effect {
            None => Some(finding),
            Some(Effect::DeletesTrees(operands)) if hit.rule_id == RECURSIVE_RM => {
                self.uphold_removal(caller, &guard.trees_among(operands, host), finding, host)
            }
            Some(Effect::DeletesTrees(operands)) => {
                self.uphold_removal(caller, operands, finding, host)
            }
            Some(Effect::DiscardsChanges { directory, paths, revision }) => {
                let reset_to = revision.as_deref().filter(|_| hit.rule_id == HARD_RESET);
                loses(guard.preflight_discard(directory, paths, host))
                    .or_else(|| loses(guard.preflight_reset(directory, reset_to?, host)))
            }
            Some(Effect::CleansUntracked { directory, paths, clean }) => {
                loses(guard.preflight_clean(directory, paths, clean, host))
            }
            Some(Effect::ForcesPush(push)) => {
                match guard.preflight_push(push, &self.pushed(), host) {
                    Overwrites::OwnWork => None,
                    Overwrites::Unknown => {
                        Some(Finding { safer_way: WITH_LEASE.into(), ..finding })
                    }
                    Overwrites::OthersWork => Some(finding),
                }
            }
            Some(Effect::PrunesBackups(paths)) => {
                stands_if(Known(!guard.are_own_backups(paths, host)))
            }
            Some(Effect::ReadsSecrets(paths)) => {
                stands_if(Known(paths.iter().any(|path| guard.is_found_secret(path, host))))
            }
            Some(Effect::WipesFile(path)) => stands_if(guard.is_found_file(path, host)),
        }
    }

    fn uphold_removal(
        &self,
        caller: Caller,
        operands: &[PathBuf],
        finding: Finding,
        host: &dyn Host,
    ) -> Option<Finding> {
        let mut is_any_unknown = false;
        let refused = operands.iter().filter_map(|path| {
            let answer = self.guard.preflight_removal(caller, path, host);
            is_any_unknown |= answer == Unknown;
            answer.or(None)
        });
        let refused: Vec<_> = refused.take(MAX_NAMED_OPERANDS).collect();
        let Some(first) = refused.first() else {
            return is_any_unknown.then_some(Finding { rests_on_unknown: true, ..finding });
        };
        let remedies = refused.iter().map(|it| it.remedy.clone()).collect::<Option<Vec<_>>>();
        Some(Finding { reason: first.reason.clone(), remedy: remedies.map(Grant::all), ..finding })
    }

    pub(crate) fn unreadable(&self, process: Pid) -> Finding {
        let (level, outcome, safer_way) = match self.sandbox {
            Sandbox::On | Sandbox::Observed => {
                (Level::Info, "so no rule sees its calls, and only the floor bounds them", "")
            }
            Sandbox::Off => (
                Level::Block,
                "and there is no floor to bound its calls",
                "start this program outside the run",
            ),
        };
        let reason = format!("process {process} cannot be inspected, {outcome}");
        let finding = Finding::new(UNREADABLE, level, reason, About::Process(process));
        Finding { safer_way: safer_way.to_owned(), ..finding }
    }
}
