//! Budgets, and the bleed detector: tokens spent with no action or no progress.

use super::stall::in_words;
use super::{Budgets, Moment, rules};
use crate::observation::Usage;
use crate::{Action, Decision};

/// A bleed takes at least this many replies, since a single one may read the whole context
/// uncached, after a compaction or when the cache has expired.
const LEAST_REPLIES: u64 = 5;
const LEAST_REPLIES_WITHOUT_ACTION: u64 = 4;
/// From this many replies with no action, cached tokens count too.
const MANY_REPLIES_WITHOUT_ACTION: u64 = 12;

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    replies: u64,
    tokens: u64,
    uncached: u64,
}

impl Tally {
    fn add(&mut self, tokens: u64, uncached: u64) {
        self.replies += 1;
        self.tokens = self.tokens.saturating_add(tokens);
        self.uncached = self.uncached.saturating_add(uncached);
    }
}

#[derive(Debug, Default)]
pub(super) struct Bleed {
    since_progress: Tally,
    since_action: Tally,
    /// What `since_progress` was at the last action.
    at_action: Tally,
    has_cache: bool,
}

impl Bleed {
    pub fn acted(&mut self) {
        (self.since_action, self.at_action) = (Tally::default(), self.since_progress);
    }

    /// The replies since the last action led to a poll, so they do not count.
    pub fn polled(&mut self) {
        self.since_progress = self.at_action;
    }

    pub fn restart(&mut self) {
        self.since_progress = Tally::default();
        self.acted();
    }

    pub fn spent(&mut self, usage: &Usage, now: &Moment) -> Option<Decision> {
        // No action is expected of these, and they are recorded late and several at a time.
        if usage.is_side_call {
            return None;
        }
        let limits = now.limits;
        let (tokens, uncached) = (usage.tokens(), usage.tokens() - usage.cached_input);
        self.since_action.add(tokens, uncached);
        // A server that reports no cache bills the whole context in every reply, so only a quarter
        // of its tokens are taken as new.
        self.has_cache |= usage.cached_input > 0;
        let fresh = if self.has_cache { uncached } else { (tokens / 4).max(usage.output) };
        self.since_progress.add(tokens, fresh.min(limits.bleed_tokens.div_ceil(LEAST_REPLIES)));

        let (still, stuck) = (self.since_action, self.since_progress);
        let counted = match still.replies {
            ..LEAST_REPLIES_WITHOUT_ACTION => 0,
            MANY_REPLIES_WITHOUT_ACTION.. => still.tokens,
            _ => still.uncached,
        };
        let (tally, lacking) = if counted >= limits.no_action_tokens {
            (still, "action")
        } else if stuck.uncached >= limits.bleed_tokens || stuck.replies >= limits.bleed_turns {
            (stuck, "progress")
        } else {
            return None;
        };
        let Tally { replies, tokens, .. } = tally;
        let reason = format!("{tokens} tokens went by in {replies} replies, with no {lacking}");
        let decision = now.decide(Action::Pause, rules::BUDGET_BLEED, reason);
        Some(decision.with("bled_tokens", tokens).with("replies", replies))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Within,
    Warned,
    Spent,
}

#[derive(Debug)]
pub(super) struct Budget {
    rule_id: &'static str,
    flag: &'static str,
    when_spent: Action,
    show: fn(u64) -> String,
    /// The limit as it was given, which is also what a plain resume adds.
    allowance: Option<u64>,
    limit: Option<u64>,
    stage: Stage,
}

impl Budget {
    fn new(
        rule_id: &'static str,
        flag: &'static str,
        when_spent: Action,
        show: fn(u64) -> String,
    ) -> Self {
        Self { rule_id, flag, when_spent, show, allowance: None, limit: None, stage: Stage::Within }
    }

    fn set(&mut self, limit: Option<u64>) {
        if limit.is_some() {
            (self.allowance, self.limit, self.stage) = (limit, limit, Stage::Within);
        }
    }

    pub fn renew(&mut self, used: u64) {
        if self.stage == Stage::Spent {
            self.limit = self.allowance.map(|allowance| used.saturating_add(allowance));
            self.stage = Stage::Within;
        }
    }

    pub fn check(&mut self, used: u64, now: &Moment) -> Option<Decision> {
        let limit = self.limit?;
        let (stage, action, verb) = if used >= limit && used > 0 {
            (Stage::Spent, self.when_spent, "spent")
        } else if used > 0 && used as f64 >= limit as f64 * now.limits.budget_pct {
            (Stage::Warned, Action::Watch, "nearly spent")
        } else {
            return None;
        };
        if stage <= self.stage {
            return None;
        }
        self.stage = stage;
        let (used_text, limit_text) = ((self.show)(used), (self.show)(limit));
        let reason = format!("the budget of {limit_text} is {verb}: {used_text} so far");
        let decision = now.decide(action, self.rule_id, reason).allow_with(self.flag);
        Some(decision.with("used", used).with("limit", limit))
    }
}

#[derive(Debug)]
pub(super) struct Allowances {
    pub tokens: Budget,
    pub cost: Budget,
    pub time: Budget,
}

impl Allowances {
    pub fn new(budgets: Budgets) -> Self {
        let tokens = |count| format!("{count} tokens");
        let time = |ms| in_words(ms).to_string();
        let mut this = Self {
            tokens: Budget::new(rules::BUDGET_TOKENS, "--max-tokens N", Action::Pause, tokens),
            cost: Budget::new(rules::BUDGET_COST, "--max-cost USD", Action::Pause, dollars),
            time: Budget::new(rules::BUDGET_TIME, "--max-time DURATION", Action::Cancel, time),
        };
        this.set(budgets);
        this
    }

    pub fn set(&mut self, budgets: Budgets) {
        self.tokens.set(budgets.max_tokens);
        self.cost.set(budgets.max_cost_micro_usd);
        self.time.set(budgets.max_time_ms);
    }

    pub fn in_force(&self) -> Budgets {
        Budgets {
            max_tokens: self.tokens.limit,
            max_cost_micro_usd: self.cost.limit,
            max_time_ms: self.time.limit,
        }
    }
}

fn dollars(micro_usd: u64) -> String {
    let decimals = if micro_usd.is_multiple_of(10_000) || micro_usd > 1_000_000 { 2 } else { 4 };
    format!("${:.decimals$}", micro_usd as f64 / 1e6)
}
