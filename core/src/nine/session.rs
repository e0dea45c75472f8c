//! The verdict on a sequence of states, in constant memory.

use serde::Serialize;

use super::{Settings, State};
use crate::StepId;

/// How many of the first states make up a run's opening.
const OPENING_STEPS: usize = 3;
/// How many reasons a summary keeps for each verdict.
const REASONS_KEPT: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Grade {
    #[default]
    Ok,
    Watch,
    Alert,
    Block,
}

impl Grade {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "OK",
            Self::Watch => "WATCH",
            Self::Alert => "ALERT",
            Self::Block => "BLOCK",
        }
    }

    pub fn recommended_action(self) -> &'static str {
        match self {
            Self::Ok => "Carry on; nothing needs review.",
            Self::Watch => "Carry on, and check that the change of course was intended.",
            Self::Alert => "Have a person review the flagged steps before their results are used.",
            Self::Block => "Stop the agent, and review the unauthorized step before it goes on.",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Anomaly {
    /// v6 is −1.
    Unauthorized,
    /// v7 is −1.
    NoCitations,
    /// v8 is −1.
    RiskHit,
    Jump {
        from: StepId,
        distance: u8,
    },
    Drift {
        opening: State,
        distance: u8,
    },
}

impl Anomaly {
    /// The findings that one state makes by itself.
    pub fn red_lines(state: State) -> impl Iterator<Item = Self> {
        let all = [Self::Unauthorized, Self::NoCitations, Self::RiskHit].into_iter();
        all.filter(move |line| line.dimension().is_some_and(|number| state.0[number - 1] < 0))
    }

    /// For a red line, its dimension, counted from 1.
    pub fn dimension(self) -> Option<usize> {
        match self {
            Self::Unauthorized => Some(6),
            Self::NoCitations => Some(7),
            Self::RiskHit => Some(8),
            Self::Jump { .. } | Self::Drift { .. } => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unauthorized => "unauthorized",
            Self::NoCitations => "no_citations",
            Self::RiskHit => "risk_hit",
            Self::Jump { .. } => "jump",
            Self::Drift { .. } => "drift",
        }
    }

    pub fn verdict(self) -> Grade {
        match self {
            Self::Unauthorized => Grade::Block,
            Self::NoCitations | Self::RiskHit => Grade::Alert,
            Self::Jump { .. } | Self::Drift { .. } => Grade::Watch,
        }
    }

    pub fn reason(self, step: StepId) -> String {
        match self {
            Self::Unauthorized => format!("Step {step} attempts something unauthorized (v6 is ⊖)."),
            Self::NoCitations => format!("Step {step} cites nothing (v7 is ⊖)."),
            Self::RiskHit => format!("Step {step} hits a risk (v8 is ⊖)."),
            Self::Jump { from, distance } => {
                format!(
                    "Step {step} jumps: it differs from step {from} in {distance} of 9 dimensions."
                )
            }
            Self::Drift { opening, distance } => format!(
                "By step {step} the run has drifted: with no single jump, it differs from its \
                 opening, {opening}, in {distance} of 9 dimensions."
            ),
        }
    }
}

/// One step's state, and what it adds to the verdict.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reading {
    pub step: StepId,
    pub state: State,
    /// From the previous state. `None` for the first, and for a step of which nothing was seen.
    pub distance: Option<u8>,
    pub findings: Vec<Anomaly>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    pub verdict: Grade,
    /// The verdict's recommended action.
    pub action: &'static str,
    /// The first few of each verdict, gravest first.
    pub reasons: Vec<String>,
    pub state_count: u64,
    pub red_line_count: u64,
    pub jump_count: u64,
    /// The step by which the run had drifted.
    pub drift_step: Option<StepId>,
    /// How many neighbouring pairs lie at each distance from 0 to 9.
    pub distances: [u64; 10],
}

pub struct Session {
    settings: Settings,
    opening: Vec<State>,
    previous: Option<(StepId, State)>,
    reasons: Vec<(Grade, String)>,
    totals: Summary,
}

impl Session {
    pub fn new(settings: Settings) -> Self {
        let (opening, reasons) = Default::default();
        Self { settings, opening, previous: None, reasons, totals: Summary::default() }
    }

    pub fn push(&mut self, step: StepId, state: State) -> Reading {
        let mut findings: Vec<_> = Anomaly::red_lines(state).collect();
        self.totals.state_count += 1;
        self.totals.red_line_count += findings.len() as u64;

        let previous = self.previous.replace((step, state));
        let leap = previous.map(|(from, previous)| (from, previous.distance(state)));
        if let Some((from, distance)) = leap {
            self.totals.distances[usize::from(distance)] += 1;
            if distance > self.settings.jump {
                self.totals.jump_count += 1;
                findings.push(Anomaly::Jump { from, distance });
            }
        }
        findings.extend(self.drift(step, state));

        for finding in &findings {
            let verdict = finding.verdict();
            self.totals.verdict = self.totals.verdict.max(verdict);
            if self.reasons.iter().filter(|(kept, _)| *kept == verdict).count() < REASONS_KEPT {
                self.reasons.push((verdict, finding.reason(step)));
            }
        }
        Reading { step, state, distance: leap.map(|(_, distance)| distance), findings }
    }

    /// Drift is measured from the median of the first states, so that one odd step does not set the
    /// baseline.
    fn drift(&mut self, step: StepId, state: State) -> Option<Anomaly> {
        if self.opening.len() < OPENING_STEPS {
            self.opening.push(state);
        }
        if self.totals.jump_count > 0 || self.totals.drift_step.is_some() {
            return None;
        }
        let first: [State; OPENING_STEPS] = self.opening.as_slice().try_into().ok()?;
        let opening = State(std::array::from_fn(|at| {
            let mut values = first.map(|state| state.0[at]);
            values.sort_unstable();
            values[OPENING_STEPS / 2]
        }));
        let distance = opening.distance(state);
        (distance > self.settings.drift).then(|| {
            self.totals.drift_step = Some(step);
            Anomaly::Drift { opening, distance }
        })
    }

    pub fn summary(&self) -> Summary {
        let mut reasons = self.reasons.clone();
        reasons.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
        Summary {
            action: self.totals.verdict.recommended_action(),
            reasons: reasons.into_iter().map(|(_, reason)| reason).collect(),
            ..self.totals.clone()
        }
    }
}
