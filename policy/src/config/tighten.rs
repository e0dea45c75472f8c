//! What a policy file may not do when nobody named it.

use std::mem::take;

use edward_core::detectors::Thresholds;

use super::document::{Document, Preset};
use crate::rules::{ExitThresholds, RuleSet};

/// Takes back whatever is looser than the default or reaches the network, and names those keys.
pub fn drop_widening(document: &mut Document) -> Vec<String> {
    let judge = &mut document.judge;
    let (wanted, default) = (document.exit_thresholds, ExitThresholds::default());
    document.exit_thresholds = ExitThresholds {
        confirm: wanted.confirm.min(default.confirm),
        block: wanted.block.min(default.block),
    };
    let is_aggressive = document.preset == Preset::Aggressive;
    if is_aggressive {
        document.preset = Preset::default();
    }
    let widened = [
        ("preset", is_aggressive),
        ("allow.rules", !take(&mut document.allow.rules).is_empty()),
        ("allow.commands", !take(&mut document.allow.commands).is_empty()),
        ("allow.regexes", !take(&mut document.allow.regexes).is_empty()),
        ("allow.paths", !take(&mut document.allow.paths).is_empty()),
        ("exit_thresholds", wanted != document.exit_thresholds),
        // A low price would empty the user's --max-cost of its meaning.
        ("prices", !take(&mut document.prices).is_empty()),
        ("token_price_usd_per_1m", document.token_price_usd_per_1m.take().is_some()),
        ("webhook", document.webhook.take().is_some_and(|url| !url.is_empty())),
        ("judge.backend", judge.backend.take().is_some_and(|backend| backend != "local")),
        // Each of these can keep the judge from answering, and it then fails open.
        ("judge.timeout", !judge.fail_closed && judge.timeout.take().is_some()),
        ("judge.require_gpu", !judge.fail_closed && take(&mut judge.require_gpu)),
    ];
    let widened = widened.into_iter().filter(|(_, widens)| *widens);
    let mut keys: Vec<String> = widened.map(|(key, _)| key.to_owned()).collect();

    let built_in = RuleSet::default();
    document.levels.retain(|id, new| {
        let lowers = built_in.find(id).is_ok_and(|rule| new.level() < Some(rule.level));
        keys.extend(lowers.then(|| format!("levels.{id}")));
        !lowers
    });
    let sections = [
        ("files", document.files.drop_widening()),
        ("triggers", document.triggers.drop_widening(&Thresholds::default())),
        ("nine", document.nine.drop_widening()),
    ];
    for (section, dropped) in sections {
        keys.extend(dropped.iter().map(|key| format!("{section}.{key}")));
    }
    keys
}
