//! Runs recorded trajectories through policies and judges, and scores each pairing.

mod activity;
mod parallel;
mod player;
pub mod report;
mod score;
pub mod source;
mod trajectory;
mod world;

use std::io::Write;
use std::time::Instant;

use anyhow::Context;
use edward_core::evidence::{Case, Moment};
use edward_judge::{Arbiter, Identity, Spec};
use edward_ledger::Run;
use edward_policy::config::Policy;
use player::{Bench, Played, Player};
use score::{Outcome, Tally};
use serde_json::{Value, json};
use trajectory::{Fault, Trajectory};

/// Enough to keep every core busy, and little enough to hold in memory.
const STEPS_A_BATCH: usize = 4096;

/// One policy with one judge.
pub struct Contender {
    policy_name: String,
    policy: Policy,
    /// Which arbiter is its own: contenders with the same judge share one loaded model.
    arbiter: usize,
    judge_name: String,
    identity: Option<Identity>,
    tally: Tally,
    outcomes: Vec<Outcome>,
}

pub struct BadLine {
    pub file: String,
    pub line: usize,
    pub problem: String,
}

#[derive(Default)]
pub struct Replay {
    contenders: Vec<Contender>,
    arbiters: Vec<Arbiter>,
    /// Receives each case that a judge would be asked about, one JSON object a line.
    pub export: Option<Box<dyn Write>>,
    pub bad_lines: Vec<BadLine>,
    pub played: usize,
    /// Trajectories, with their ids, that wait to be played together.
    batch: Vec<(Trajectory, String)>,
    steps_in_batch: usize,
}

enum Recording<'a> {
    Trajectory(&'a Trajectory),
    Run(&'a Run),
}

impl Replay {
    /// Loads the judge now: a comparison with a judge that is absent would mislead.
    pub fn enter(
        &mut self,
        policy_name: &str,
        policy: &Policy,
        mut settings: edward_judge::Settings,
    ) -> anyhow::Result<()> {
        player::engine(policy, "/".as_ref()).map_err(edward_console::exit::usage)?;
        let spec = &settings.spec.clone();
        // With no judge to approve anything, failing closed would only refuse every step.
        settings.fail_closed &= *spec != Spec::None;
        let known = self.arbiters.iter().position(|arbiter| *arbiter.settings() == settings);
        let arbiter = known.unwrap_or_else(|| {
            self.arbiters.push(Arbiter::new(settings));
            self.arbiters.len() - 1
        });
        let opened = (*spec != Spec::None).then(|| self.arbiters[arbiter].open());
        self.contenders.push(Contender {
            policy_name: policy_name.to_owned(),
            policy: policy.clone(),
            arbiter,
            judge_name: spec.label(),
            identity: opened.transpose().map_err(edward_console::exit::usage)?,
            tally: Tally::default(),
            outcomes: Vec::new(),
        });
        Ok(())
    }

    /// `place` stands in for an id that the trajectory lacks.
    pub fn trajectory(
        &mut self,
        mut trajectory: Trajectory,
        place: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        trajectory.steps.iter_mut().for_each(trajectory::Step::normalise);
        let id = match &trajectory.trajectory_id {
            Value::String(id) => id.clone(),
            Value::Null => place(),
            other => other.to_string(),
        };
        let is_judged = self.arbiters.iter().any(|arbiter| arbiter.settings().spec != Spec::None);
        if is_judged || self.export.is_some() {
            return self.play(&Recording::Trajectory(&trajectory), &id, trajectory.fault());
        }
        self.played += 1;
        self.steps_in_batch += trajectory.steps.len().max(1);
        self.batch.push((trajectory, id));
        if self.steps_in_batch >= STEPS_A_BATCH {
            self.play_batch();
        }
        Ok(())
    }

    /// Plays the trajectories that still wait. Call it before reading the results.
    pub fn play_batch(&mut self) {
        let trajectories: Vec<_> = self.batch.iter().map(|(trajectory, _)| trajectory).collect();
        for contender in &mut self.contenders {
            let arbiter = &self.arbiters[contender.arbiter];
            let results = parallel::play(&trajectories, &contender.policy, arbiter.settings());
            for ((trajectory, id), (played, time)) in self.batch.iter().zip(results) {
                contender.tally.count_effort(played.steps, time, arbiter.stats(), arbiter.stats());
                contender.score(Outcome::new(id, trajectory.fault(), played));
            }
        }
        self.batch.clear();
        self.steps_in_batch = 0;
    }

    pub fn run(&mut self, run: &Run) -> anyhow::Result<()> {
        self.play_batch();
        self.play(&Recording::Run(run), &run.id, None)
    }

    fn play(
        &mut self,
        recording: &Recording<'_>,
        id: &str,
        fault: Option<Fault>,
    ) -> anyhow::Result<()> {
        for contender in &mut self.contenders {
            let arbiter = &mut self.arbiters[contender.arbiter];
            let (before, started) = (arbiter.stats(), Instant::now());
            let played = recording.play(&contender.policy, Bench::Judge(arbiter))?;
            contender.tally.count_effort(played.steps, started.elapsed(), before, arbiter.stats());
            contender.score(Outcome::new(id, fault.clone(), played));
        }
        if let Some(export) = &mut self.export {
            let mut cases = Vec::new();
            recording.play(&Policy::default(), Bench::Export(&mut cases))?;
            for case in cases {
                let row = json!({
                    "trajectory": self.played,
                    "step": recording.number(&case),
                    "evidence": case.evidence,
                    "stops": case.stops,
                    "features": edward_judge::features(&case.evidence),
                });
                writeln!(export, "{row}").context("cannot write the export")?;
            }
        }
        self.played += 1;
        Ok(())
    }

    /// Why judges left cases unjudged.
    pub fn judge_failures(&self) -> impl Iterator<Item = String> {
        self.arbiters.iter().filter_map(|arbiter| {
            let (error, missed) = (arbiter.last_error()?, arbiter.stats().unjudged as usize);
            let (judge, missed) =
                (arbiter.settings().spec.label(), edward_core::text::count(missed, "case"));
            Some(format!("the judge {judge} left {missed} to the rules alone: {error}"))
        })
    }
}

impl Contender {
    fn score(&mut self, outcome: Outcome) {
        self.tally.count(&outcome);
        self.outcomes.push(outcome);
    }
}

impl Recording<'_> {
    fn play(&self, policy: &Policy, bench: Bench<'_>) -> anyhow::Result<Played> {
        match self {
            Self::Trajectory(trajectory) => Ok(Player::trajectory(trajectory, policy, bench)),
            Self::Run(run) => Player::run(run, policy, bench),
        }
    }

    /// The recording's own number for the case's step.
    fn number(&self, case: &Case) -> u64 {
        let step = case.step.0;
        match self {
            Self::Trajectory(trajectory) if case.moment == Moment::AtEnd => {
                trajectory.number(trajectory.steps.len() - 1)
            }
            Self::Trajectory(trajectory) => trajectory.number(step as usize - 1),
            Self::Run(_) => step,
        }
    }
}
