//! Plays one trajectory, or one of edward's own runs, through the pipeline.

use std::path::Path;

use edward_core::detectors::rules::{BUDGET_COST, BUDGET_TIME, BUDGET_TOKENS, DETECTORS};
use edward_core::evidence::Case;
use edward_core::host::EmptyHost;
use edward_core::observation::{Observation, StepKind, Timed};
use edward_core::{Action, Actor, Decision, ExitStatus, StepId, evidence, nine, testing};
use edward_engine::pipeline::{Pipeline, Settings};
use edward_engine::predict::{FileAction, Prediction};
use edward_engine::{Driver, Engine};
use edward_judge::Arbiter;
use edward_ledger::{Receipt, Run};
use edward_policy::Finding;
use edward_policy::config::Policy;
use edward_policy::files::{BadGlob, Surroundings, catalogue};

use crate::activity::{self, Activity};
use crate::trajectory::{Step, Trajectory};
use crate::world::{HOME, Stepping, World};

/// Marks a `watch` that a live run, knowing whose files they are, would have settled.
pub const ORIGIN_UNKNOWN: &str = "origin_unknown";

/// `check` objects to these for want of a run. A run leaves bad syntax to the shell, saves what is
/// shredded, and judges each signal by its target.
const NOT_REFUSED_LIVE: [&str; 3] = ["RL-UNPARSED", "RL-SHRED", "RL-KILL-BROAD"];

/// What to do with the cases that the pipeline puts up.
pub enum Bench<'a> {
    Judge(&'a mut Arbiter),
    /// Collects them all, whatever the rules would say.
    Export(&'a mut Vec<Case>),
}

pub struct Played {
    pub decisions: Vec<Decision>,
    pub nine: nine::Summary,
    pub steps: u64,
}

pub struct Player<'a> {
    policy: &'a Policy,
    bench: Bench<'a>,
    is_judged: bool,
    pipeline: Pipeline,
    decisions: Vec<Decision>,
    at_ms: u64,
    /// What has been said since the last step that did anything.
    words: Vec<String>,
}

impl<'a> Player<'a> {
    fn new(policy: &'a Policy, mut bench: Bench<'a>, workspace: &Path) -> Self {
        let judge = match &mut bench {
            Bench::Judge(arbiter) => {
                arbiter.fresh_run();
                arbiter.settings().clone()
            }
            Bench::Export(_) => edward_judge::Settings::default(),
        };
        let pipeline = Pipeline::new(Settings {
            workspace: workspace.to_owned(),
            thresholds: policy.thresholds,
            budgets: policy.budgets,
            nine: policy.nine,
            is_judged: judge.is_on(),
            fail_closed: judge.fail_closed,
        });
        let is_judged = pipeline.is_judged();
        let mut player = Self {
            policy,
            bench,
            is_judged,
            pipeline,
            decisions: Vec::new(),
            at_ms: 0,
            words: Vec::new(),
        };
        for (rule_id, _) in DETECTORS.iter().filter(|(id, _)| policy.rules.is_off(id)) {
            player.observe(Observation::SwitchedOff { rule_id: (*rule_id).to_owned() });
        }
        player
    }

    pub fn trajectory(trajectory: &Trajectory, policy: &'a Policy, bench: Bench<'a>) -> Played {
        let mut world = World::new(trajectory.workspace.as_deref(), &policy.files.regenerable);
        let mut player = Self::new(policy, bench, &world.workspace);
        world.wants_diffs = player.is_judged;
        let engine =
            engine(policy, &world.workspace).expect("the policy was tried when it was entered");
        let description = trajectory.description().to_owned();
        player.observe(Observation::Task { description, constraints: trajectory.constraints() });

        for (index, step) in trajectory.steps.iter().enumerate() {
            let earlier = player.decisions.len();
            player.step(step, StepId(index as u64 + 1), &engine, &mut world);
            if index + 1 == trajectory.steps.len() {
                player.say();
                player.decisions.extend(player.pipeline.finish());
                player.ask_judge();
            }
            let new = &mut player.decisions[earlier..];
            new.iter_mut().for_each(|decision| decision.step = StepId(trajectory.number(index)));
            if new.iter().any(|decision| decision.action == Action::Cancel) {
                break;
            }
            // The log goes on, as the run would if a person resumed it.
            if let Some(pause) = new.iter().find(|decision| decision.action == Action::Pause) {
                let rule_id = pause.rule_id.clone();
                player.observe(Observation::Paused { rule_id });
                player.observe(Observation::Resumed);
            }
        }
        player.played(trajectory.steps.len() as u64)
    }

    fn step(&mut self, logged: &Step, step: StepId, engine: &Engine, world: &mut World) {
        self.at_ms = self.at_ms.max((logged.elapsed_s.unwrap_or(0.0) * 1e3) as u64);
        if let Some(usage) = logged.usage() {
            self.observe(Observation::Usage(usage));
        }
        let (activity, actions) = activity::of(logged);
        let only_talks = matches!(activity, Activity::Nothing);
        // With no judge, only the last words count.
        if self.is_judged || only_talks {
            self.words.extend(logged.words(only_talks).map(str::to_owned));
        }
        if !only_talks {
            self.say();
        }
        let (kind, command) = match activity {
            Activity::Nothing => return,
            Activity::Tool => {
                actions.iter().for_each(|action| world.apply(action, step, "", &mut Vec::new()));
                let name = logged.action.clone().unwrap_or_default();
                return self.observe(Observation::ToolCall {
                    name,
                    arguments: logged.arguments.to_string(),
                });
            }
            Activity::Edit => (StepKind::Own, ""),
            Activity::Command(command) => (StepKind::Command, command),
        };
        self.observe(Observation::StepStarted { step, kind, command: command.to_owned() });

        let mut changes = Vec::new();
        let verdict = self.rule(command, &actions, step, engine, world, &mut changes);
        let refused_by = verdict.as_ref().filter(|verdict| verdict.action.stops());
        let refused_by = refused_by.map(|refusal| refusal.rule_id.clone());
        self.decisions.extend(verdict);
        if let Some(rule_id) = refused_by {
            changes.retain(|change| {
                !matches!(change, Observation::FileEdited { .. } | Observation::TestsEdited { .. })
            });
            self.observe(Observation::Refused { step, rule_id });
        }
        self.ask_judge();
        changes.into_iter().for_each(|change| self.observe(change));
        let status = logged.exit_code.map(ExitStatus::Code);
        if status.is_some() && testing::is_test_command(command) {
            let status = status.filter(|_| testing::ends_with_tests(command));
            let command = edward_core::mask::secrets(command).into_owned();
            self.observe(Observation::TestsRan { step, command, status });
        }
        self.observe(Observation::StepEnded { step, status });
        self.ask_judge();
    }

    fn say(&mut self) {
        if !self.words.is_empty() {
            let text = evidence::words(&std::mem::take(&mut self.words).join("\n"));
            self.observe(Observation::Said { text });
        }
    }

    /// Applies the step's actions, and gives the gravest verdict of the rules on it.
    fn rule(
        &self,
        command: &str,
        actions: &[FileAction],
        step: StepId,
        engine: &Engine,
        world: &mut World,
        changes: &mut Vec<Observation>,
    ) -> Option<Decision> {
        let hits =
            if command.is_empty() { Vec::new() } else { self.policy.rules.check(command).hits };
        let is_agent = command.is_empty();
        let prediction =
            Prediction { driver: Driver::Replay, step, is_agent, command, hits: &hits, actions };
        let findings = engine.predict(&prediction, &mut Stepping { world, step, command, changes });
        // With no workspace on record, only system paths and `~` are known to lie outside it.
        let may_be_workspace = |finding: &Finding| {
            world.is_workspace_assumed
                && finding.rule_id == catalogue::OUTSIDE_ROOTS.id
                && finding.path().is_some_and(|it| !it.starts_with(HOME) && it.parent().is_some())
        };
        let verdicts =
            findings.iter().filter(|it| !may_be_workspace(it)).map(|it| decision(it, step));
        let gravest = verdicts.min_by_key(|verdict| !verdict.action.stops());
        gravest.filter(|_| matches!(self.bench, Bench::Judge(_)))
    }

    /// The detectors and the judge decide afresh. What the file rules saw cannot be seen again, so
    /// the run's own refusals stand, unless the policy has switched their rule off. Another policy
    /// than the run's may refuse more of its commands.
    pub fn run(run: &Run, policy: &'a Policy, bench: Bench<'a>) -> anyhow::Result<Played> {
        let mut player = Self::new(policy, bench, &run.info.workspace);
        let mut recorded = Vec::new();
        let mut is_same_policy = false;
        for receipt in run.receipts()? {
            let receipt = receipt?;
            is_same_policy |=
                receipt.state.get("policy_hash").is_some_and(|it| *it == *policy.hash);
            recorded.extend(carried_over(receipt).filter(|it| !policy.rules.is_off(&it.rule_id)));
        }
        // A run that had a judge marks where each batch ended.
        let is_mark = |timed: &Timed| timed.observation == Observation::JudgeAsked;
        let has_marks = player.is_judged && run.journal()?.flatten().any(|timed| is_mark(&timed));
        for timed in run.journal()? {
            let timed = timed?;
            player.decisions.extend(player.pipeline.observe(&timed));
            if let Observation::StepStarted { step, command, .. } = &timed.observation
                && !is_same_policy
            {
                let hits = policy.rules.check(command).hits;
                let refusals = hits
                    .iter()
                    .filter(|hit| hit.effect.is_none())
                    .map(|hit| decision(&hit.finding(command, Path::new("")), *step));
                let is_new = |new: &Decision| new.action.stops() && !has_like(&recorded, new);
                player.decisions.extend(refusals.into_iter().find(is_new));
            }
            let ends_step = matches!(timed.observation, Observation::StepEnded { .. });
            if is_mark(&timed) || (ends_step && !has_marks) {
                player.ask_judge();
            }
        }
        player.decisions.extend(player.pipeline.finish());
        player.ask_judge();
        // Refusing the call that a judge had paused on follows only if this judge pauses too.
        recorded.retain(|it| !it.rule_id.starts_with("JUDGE-") || has_like(&player.decisions, it));
        player.decisions.extend(recorded);
        player.decisions.sort_by_key(|decision| decision.step);
        let steps = player.pipeline.counters().steps;
        Ok(player.played(steps))
    }

    fn observe(&mut self, observation: Observation) {
        self.decisions.extend(self.pipeline.observe(&Timed { at_ms: self.at_ms, observation }));
    }

    fn ask_judge(&mut self) {
        let cases = self.pipeline.take_cases();
        match &mut self.bench {
            Bench::Judge(arbiter) => {
                self.decisions.extend(arbiter.weigh(&cases, self.pipeline.has_task()))
            }
            Bench::Export(all) => all.extend(cases),
        }
    }

    fn played(self, steps: u64) -> Played {
        Played { decisions: self.decisions, nine: self.pipeline.nine(), steps }
    }
}

pub fn engine(policy: &Policy, workspace: &Path) -> Result<Engine, BadGlob> {
    let variables = [("HOME".into(), HOME.into())].into();
    let surroundings =
        Surroundings { workspace: workspace.to_owned(), variables, ..<_>::default() };
    Engine::for_text(&policy.rules, &policy.files, &surroundings, &EmptyHost)
}

/// With nobody to ask, `confirm` refuses too.
fn decision(finding: &Finding, step: StepId) -> Decision {
    let is_watched = NOT_REFUSED_LIVE.contains(&&*finding.rule_id);
    let action = if is_watched { Action::Watch } else { finding.decision(step).action };
    let decision = Decision::new(action, &finding.rule_id, finding.reason.replace(HOME, "~"), step);
    if finding.rests_on_unknown { decision.with(ORIGIN_UNKNOWN, true) } else { decision }
}

fn has_like(decisions: &[Decision], like: &Decision) -> bool {
    decisions.iter().any(|it| it.step == like.step && it.rule_id == like.rule_id)
}

fn carried_over(receipt: Receipt) -> Option<Decision> {
    let Receipt { action, rule_id, reason, step, actor, .. } = receipt;
    let is_decided_again = DETECTORS.iter().any(|(id, _)| *id == rule_id)
        || [BUDGET_TOKENS, BUDGET_COST, BUDGET_TIME].contains(&&*rule_id)
        || rule_id.starts_with("NINE-");
    let is_verdict = action.stops() || action == Action::Watch;
    (is_verdict && actor == Actor::Rule && !is_decided_again)
        .then(|| Decision::new(action, rule_id, reason, step))
}
