//! What a person can order over the control socket.

use edward_core::detectors::{Budgets, Counters};
use edward_core::observation::Observation;
use edward_core::{Action, Actor, Decision, StepId};

use super::{EndedBy, RunState, State, USER_PAUSE};
use crate::control::{Order, Raise, Request};

const USER_RESUME: &str = "USER-RESUME";
const USER_CANCEL: &str = "USER-CANCEL";

impl RunState {
    /// Carries out a person's order. Either answer is a sentence for them.
    pub fn obey(
        &mut self,
        request: &Request,
        step: StepId,
        counters: &Counters,
    ) -> Result<String, String> {
        self.stop_if_pausing();
        let by = &request.by;
        let order = |action: Action, rule_id| {
            Decision::new(
                action,
                rule_id,
                format!("user {} asked for a {}", by.user, action.name()),
                step,
            )
            .by(Actor::User)
            .with("user", by.user.as_str())
            .with("uid", by.uid)
            .with("pid", by.pid.0)
        };
        match (request.order, &self.state) {
            (Order::Cancel, State::Over(_)) => Ok("it is ending already".to_owned()),
            (_, State::Over(_)) => Err("it is ending".to_owned()),
            _ if self.is_tree_gone => Err("it has ended".to_owned()),
            (Order::Pause, State::Paused(..)) => Ok("it was paused already".to_owned()),
            (Order::Pause, _) => {
                let decision = order(Action::Pause, USER_PAUSE);
                self.observations.push_back(Observation::Paused { rule_id: USER_PAUSE.to_owned() });
                self.stop(decision);
                Ok("paused".to_owned())
            }
            (Order::Resume { deny, raise }, State::Paused(..)) => {
                let budgets = raised(raise, counters)?;
                let mut decision = order(Action::Resume, USER_RESUME);
                if budgets != Budgets::default() {
                    let limits = serde_json::to_value(budgets).unwrap_or_default();
                    decision = decision.with("budgets", limits);
                }
                self.resume(decision, deny, budgets)?;
                Ok("resumed".to_owned())
            }
            (Order::Resume { .. }, _) => Err("it is not paused".to_owned()),
            (Order::Cancel, _) => {
                let decision = order(Action::Cancel, USER_CANCEL);
                self.record(&decision);
                self.end(EndedBy::Cancelled(decision));
                Ok("cancelled".to_owned())
            }
        }
    }
}

/// A limit that is spent already would stop the run again at once.
fn raised(raise: Raise, counters: &Counters) -> Result<Budgets, String> {
    let Raise { max_tokens, max_cost_micro_usd, max_time_ms } = raise;
    for (flag, limit, used) in [
        ("--max-tokens", max_tokens, counters.usage.tokens()),
        ("--max-cost", max_cost_micro_usd, counters.usage.cost_micro_usd.unwrap_or(0)),
        ("--max-time", max_time_ms, counters.elapsed_ms),
    ] {
        if limit.is_some_and(|limit| limit <= used) {
            return Err(format!(
                "it has used that much already; {flag} is a limit for the whole run"
            ));
        }
    }
    Ok(Budgets { max_tokens, max_cost_micro_usd, max_time_ms })
}
