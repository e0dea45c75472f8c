//! The rules in force: the catalogue, as a policy has changed it.

use std::collections::{BTreeMap, BTreeSet};

use globset::GlobSet;
use regex::Regex;
use serde::Serialize;

use super::custom::{self, Allow, CustomRule, Deny, Invalid, Selector};
use super::registry::{self, Kind};
use super::texts::CleanTexts;
use super::{Category, ExitThresholds, Level, catalogue};
use crate::suggest::did_you_mean;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownRule(String);

#[derive(Clone, Debug)]
pub(super) struct Custom {
    pub rule: CustomRule,
    pub selector: Selector,
    pub phrase: Option<Regex>,
}

/// Costs nothing to make: the catalogue is constant, and its index is built on first use.
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    off: BTreeSet<String>,
    levels: BTreeMap<String, Level>,
    pub(super) custom: Vec<Custom>,
    pub(super) allowed: Selector,
    pub(super) denied: Selector,
    pub(super) not_secret: GlobSet,
    pub(super) clean_texts: CleanTexts,
    pub exit_thresholds: ExitThresholds,
}

/// A rule as `edward rules` lists it.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub id: String,
    pub kind: Kind,
    pub category: Category,
    pub level: Level,
    pub enabled: bool,
    pub description: String,
    pub safer_way: String,
    pub matches: Vec<String>,
    pub misses: Vec<String>,
    /// Whether `--allow` switches it off.
    pub can_be_off: bool,
    /// Why it does not, and what does.
    #[serde(skip)]
    pub fixed: Option<&'static str>,
}

impl CustomRule {
    pub(super) fn description(&self) -> &str {
        self.description.as_deref().unwrap_or(catalogue::DENIED.description)
    }

    pub(super) fn safer_way(&self) -> &str {
        self.safer_way.as_deref().unwrap_or(catalogue::DENIED.safer_way)
    }
}

impl RuleSet {
    /// `--allow`. The id may be in any case.
    pub fn switch_off(&mut self, id: &str) -> Result<(), UnknownRule> {
        let Summary { id, fixed, .. } = self.find(id)?;
        if let Some(why) = fixed {
            return Err(UnknownRule(format!("{id} {why}")));
        }
        self.off.insert(id);
        Ok(())
    }

    /// `--allow-command`.
    pub fn allow_command(&mut self, command: &str) -> Result<(), Invalid> {
        // What was found clean or not under the old rules is not to be shared with the new.
        self.clean_texts = CleanTexts::default();
        self.allowed.add_exact(command)
    }

    pub fn is_off(&self, id: &str) -> bool {
        self.off.contains(id)
    }

    pub fn switched_off(&self) -> impl Iterator<Item = &str> {
        self.off.iter().map(String::as_str)
    }

    pub fn set_level(&mut self, id: &str, level: Level) -> Result<(), UnknownRule> {
        let Summary { id, kind, level: own, can_be_off, .. } = self.find(id)?;
        if level != own && !matches!(kind, Kind::RedLine | Kind::Connection | Kind::Custom) {
            let choice = if can_be_off { "; it is either on or `off`" } else { "" };
            return Err(UnknownRule(format!("{id} has no levels{choice}")));
        }
        self.levels.insert(id, level);
        Ok(())
    }

    /// A rule's level here, or `None` where it is off.
    pub(crate) fn level(&self, id: &str, own: Level) -> Option<Level> {
        (!self.is_off(id)).then(|| self.levels.get(id).copied().unwrap_or(own))
    }

    pub fn find(&self, id: &str) -> Result<Summary, UnknownRule> {
        let mut all = self.list();
        if let Some(position) = all.iter().position(|rule| rule.id.eq_ignore_ascii_case(id)) {
            return Ok(all.swap_remove(position));
        }
        let hint = did_you_mean(id, all.iter().map(|rule| rule.id.as_str()));
        let hint = hint.unwrap_or_else(|| "`edward rules` lists them".to_owned());
        Err(UnknownRule(format!("no rule is called `{id}`; {hint}")))
    }

    /// Every rule: the registry's, then the policy's own.
    pub fn list(&self) -> Vec<Summary> {
        let level = |id: &str, own| self.levels.get(id).copied().unwrap_or(own);
        let owned = |examples: &[&str]| examples.iter().map(|&text| text.to_owned()).collect();
        let built_in = registry::all().map(|entry| Summary {
            id: entry.id.to_owned(),
            kind: entry.kind,
            category: entry.category,
            level: level(entry.id, entry.level),
            enabled: !self.is_off(entry.id),
            description: entry.description.to_owned(),
            safer_way: entry.safer_way.to_owned(),
            matches: owned(entry.matches),
            misses: owned(entry.misses),
            can_be_off: entry.fixed.is_none(),
            fixed: entry.fixed,
        });
        let custom = self.custom.iter().map(|Custom { rule, .. }| Summary {
            id: rule.id.clone(),
            kind: Kind::Custom,
            category: rule.category,
            level: level(&rule.id, rule.level),
            enabled: !self.is_off(&rule.id),
            description: rule.description().to_owned(),
            safer_way: rule.safer_way().to_owned(),
            matches: rule.examples.matches.clone(),
            misses: rule.examples.misses.clone(),
            can_be_off: true,
            fixed: None,
        });
        built_in.chain(custom).collect()
    }

    pub(crate) fn allow(&mut self, allow: &Allow) -> Result<(), Invalid> {
        self.allowed = Selector::prefixes(&allow.commands)?.with_regexes(&allow.regexes)?;
        allow.exact_commands.iter().try_for_each(|command| self.allow_command(command))?;
        self.not_secret = custom::globs(&allow.paths)?;
        let mut switch_off = |id| self.switch_off(id).map_err(|error| Invalid::new(id, error.0));
        allow.rules.iter().try_for_each(|id| switch_off(id))
    }

    pub(crate) fn deny(&mut self, deny: &Deny) -> Result<(), Invalid> {
        let prefixes = Selector::exact_prefixes(&deny.commands)?;
        self.denied = prefixes.with_regexes(&deny.regexes)?.with_paths(&deny.paths)?;
        Ok(())
    }

    /// Adds a rule, once its examples hold.
    pub(crate) fn add(&mut self, rule: CustomRule) -> Result<(), Invalid> {
        let id = rule.id.clone();
        let invalid = |cause: &str| Err(Invalid::new(&id, format!("the rule `{id}` {cause}")));
        let is_in_id = |character: char| character.is_alphanumeric() || "-_.".contains(character);
        if id.is_empty() || !id.chars().all(is_in_id) {
            return invalid("needs an id made of letters, digits, `-`, `_` and `.`");
        }
        if Self::default().find(&id).is_ok() {
            return invalid("is built in; choose another id, or change it under `levels`");
        }
        if self.custom.iter().any(|other| other.rule.id.eq_ignore_ascii_case(&id)) {
            return invalid("is defined twice");
        }
        let selector = Selector::patterns(&rule.commands)?.with_regexes(rule.regex.as_slice())?;
        let phrase = rule.phrase.as_deref().map(custom::regex).transpose()?;
        if selector.is_empty() && phrase.is_none() {
            return invalid("matches nothing; give it `commands`, `regex` or `phrase`");
        }
        let custom = Custom { rule, selector, phrase };
        let alone = Self { custom: vec![custom.clone()], ..Self::default() };
        let is_hit = |example: &String| {
            let in_prose = custom.phrase.as_ref().is_some_and(|phrase| phrase.is_match(example));
            in_prose || alone.check(example).hits.iter().any(|hit| hit.rule_id == id)
        };
        if let Some(example) = custom.rule.examples.matches.iter().find(|it| !is_hit(it)) {
            let cause = format!("the rule `{id}` does not match its example `{example}`");
            return Err(Invalid::new(example, cause));
        }
        if let Some(example) = custom.rule.examples.misses.iter().find(|it| is_hit(it)) {
            let cause =
                format!("the rule `{id}` matches the example `{example}`, which it must miss");
            return Err(Invalid::new(example, cause));
        }
        self.custom.push(custom);
        Ok(())
    }
}
