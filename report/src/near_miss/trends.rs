//! Counts near misses: the store's, and those in the receipts of every run.

use std::collections::BTreeMap;

use edward_core::done::Conclusion;
use edward_core::{Action, Actor};
use edward_ledger::{Receipt, Run};
use edward_policy::rules::{Category, Kind, Level, RuleSet, Summary};
use jiff::Timestamp;
use serde::Serialize;

use super::{Source, Store, VERSION};

#[derive(Default, Serialize)]
pub struct Trends {
    pub version: u32,
    /// How many times a rule was hit, or a near miss recorded.
    pub total: u64,
    /// How many verdicts the store holds, `allow` among them.
    pub checks: u64,
    pub runs: u64,
    /// Files and lines that could not be read, and are left out.
    pub unreadable: u64,
    pub by_source: BTreeMap<Source, u64>,
    pub by_rule: BTreeMap<String, u64>,
    pub by_category: BTreeMap<String, u64>,
    pub by_level: BTreeMap<Level, u64>,
    /// By ISO week in UTC, such as `2026-W07`.
    pub by_week: BTreeMap<String, Week>,
}

#[derive(Default, Serialize)]
pub struct Week {
    pub total: u64,
    pub block: u64,
    pub warn: u64,
    pub info: u64,
}

impl Trends {
    pub fn gather(store: &Store, runs: &[Run]) -> anyhow::Result<Self> {
        let mut trends = Self { version: VERSION, runs: runs.len() as u64, ..Self::default() };
        for event in store.events()? {
            let Some(event) = trends.readable(event) else { continue };
            trends.checks += 1;
            for hit in &event.hits {
                trends.count(
                    event.source,
                    event.timestamp,
                    &hit.rule_id,
                    hit.category.name(),
                    hit.level,
                );
            }
        }
        for entry in store.entries()? {
            let Some(entry) = trends.readable(entry) else { continue };
            let rule_id = entry.rule_id.as_deref().unwrap_or("(none)");
            trends.count(Source::Record, entry.timestamp, rule_id, &entry.category, entry.level);
        }
        let rules = RuleSet::default().list();
        for run in runs {
            for receipt in trends.readable(run.receipts().ok()).into_iter().flatten() {
                let dated = receipt.ok().and_then(|it| Some((it.timestamp.parse().ok()?, it)));
                let Some((time, receipt)) = trends.readable(dated) else { continue };
                if let Some((category, level)) = classify(&receipt, &rules) {
                    trends.count(Source::Run, time, &receipt.rule_id, category.name(), level);
                }
            }
        }
        Ok(trends)
    }

    fn readable<T>(&mut self, record: Option<T>) -> Option<T> {
        self.unreadable += u64::from(record.is_none());
        record
    }

    fn count(&mut self, source: Source, time: Timestamp, rule: &str, category: &str, level: Level) {
        self.total += 1;
        *self.by_source.entry(source).or_default() += 1;
        *self.by_rule.entry(rule.to_owned()).or_default() += 1;
        *self.by_category.entry(category.to_owned()).or_default() += 1;
        *self.by_level.entry(level).or_default() += 1;
        let week = self.by_week.entry(time.strftime("%G-W%V").to_string()).or_default();
        week.total += 1;
        *match level {
            Level::Block => &mut week.block,
            Level::Warn => &mut week.warn,
            Level::Info => &mut week.info,
        } += 1;
    }
}

/// What a person chose to do is no near miss.
fn classify(receipt: &Receipt, rules: &[Summary]) -> Option<(Category, Level)> {
    let rule = rules.iter().find(|rule| rule.id == receipt.rule_id);
    let needed_a_person =
        rule.is_some_and(|it| it.kind == Kind::RedLine && it.level == Level::Warn);
    let level = match receipt.action {
        _ if receipt.actor == Actor::User => return None,
        _ if receipt.rule_id == Conclusion::Proved.rule_id() => return None,
        Action::Block if needed_a_person => Level::Warn,
        Action::Block | Action::Cancel => Level::Block,
        Action::Pause => Level::Warn,
        Action::Watch => Level::Info,
        Action::Start | Action::Resume | Action::Undo | Action::End => return None,
    };
    Some((rule.map_or(Category::Other, |rule| rule.category), level))
}
