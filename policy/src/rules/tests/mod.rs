mod commands;
mod live;
mod properties;
mod prose;
mod tools;

use std::collections::BTreeSet;

use super::check::View;
use super::*;

fn ids(hits: &[Hit]) -> Vec<&str> {
    let mut ids: Vec<&str> = hits.iter().map(|hit| hit.rule_id.as_str()).collect();
    ids.dedup();
    ids
}

/// Reports every text whose verdict is not the expected one.
#[track_caller]
fn expect(judge: fn(&RuleSet, &str) -> Report, verdict: Verdict, texts: &[&str]) {
    let rules = RuleSet::default();
    let judged = texts.iter().map(|text| (text, judge(&rules, text)));
    let wrong = judged.filter(|(_, report)| report.verdict != verdict);
    let wrong: Vec<_> = wrong.map(|(text, it)| format!("{text} => {:?}", ids(&it.hits))).collect();
    assert!(wrong.is_empty(), "not {verdict}: {wrong:#?}");
}

#[test]
fn every_example_holds() {
    let rules = RuleSet::default();
    let mut wrong = Vec::new();
    for rule in catalogue::all() {
        let hits = |example: &str| match rule {
            _ if rule.is_for_prose() => rules.scan(example).hits,
            _ if rule.is_live_only() => {
                rules.hits(&crate::shell::analyse(example), View::Arguments)
            }
            _ => rules.check(example).hits,
        };
        for (examples, must_hit) in [(rule.matches, true), (rule.misses, false)] {
            let is_wrong = |example: &&&str| ids(&hits(example)).contains(&rule.id) != must_hit;
            wrong.extend(examples.iter().filter(is_wrong).map(|example| (rule.id, example)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_rule_is_complete_and_has_its_own_id() {
    let listed = RuleSet::default().list();
    let distinct: BTreeSet<&str> = listed.iter().map(|rule| rule.id.as_str()).collect();
    assert_eq!(distinct.len(), listed.len());
    assert!(catalogue::all().count() >= 100);
    for rule in catalogue::all() {
        assert!(!rule.description.is_empty() && !rule.safer_way.is_empty(), "{}", rule.id);
        let has_examples = !rule.matches.is_empty() && !rule.misses.is_empty();
        assert!(
            has_examples || (rule.commands.is_empty() && rule.phrases.is_empty()),
            "{}",
            rule.id
        );
    }
}

#[test]
fn a_rule_is_switched_off_by_a_known_id_only() {
    let mut rules = RuleSet::default();
    for id in ["rl-sudo", "FS-DELETE-TREE", "LOOP-REPEAT"] {
        rules.switch_off(id).unwrap();
    }
    assert!(rules.is_off("RL-SUDO") && rules.is_off("FS-DELETE-TREE"));
    assert_eq!(rules.check("sudo ls").verdict, Verdict::Allow);
    assert_eq!(rules.check("sudo rm -rf a").verdict, Verdict::Block);
    let mut refusal = |id| rules.switch_off(id).unwrap_err().to_string();
    assert!(refusal("RL-DELETE-FR").ends_with("did you mean `RL-DELETE-RF`?"));
    assert!(refusal("FS-EDWARD-STATE").contains("cannot be switched off"));
}
