//! The rules in force: the catalogue, as a policy has changed it.

use std::collections::{BTreeMap, BTreeSet};

use edward_core::engine::rules::DETECTORS;
use globset::GlobSet;
use regex::Regex;
use serde::Serialize;

use super::custom::{self, Allow, CustomRule, Deny, Invalid, Selector};
use super::live::{CleanTexts, RunDownloads};
use super::{Category, ExitThresholds, Level, catalogue};
use crate::files;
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
    pub(super) downloads: RunDownloads,
    pub exit_thresholds: ExitThresholds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Judges commands or prose.
    RedLine,
    /// Judges what a process of a live run does to files.
    File,
    /// Judges the shape of a run. Its level is `warn`, since it at most pauses for a person.
    Detector,
    Custom,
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
    /// `--allow`. The id may be that of a red line, a custom rule or a rule on files, in any case.
    pub fn switch_off(&mut self, id: &str) -> Result<(), UnknownRule> {
        let id = self.find(id)?.id;
        if files::RULES.iter().any(|rule| rule.id == id && !rule.can_be_off) {
            return Err(UnknownRule(format!(
                "{id} guards edward itself, and cannot be switched off"
            )));
        }
        self.off.insert(id);
        Ok(())
    }

    pub fn is_off(&self, id: &str) -> bool {
        self.off.contains(id)
    }

    pub fn switched_off(&self) -> impl Iterator<Item = &str> {
        self.off.iter().map(String::as_str)
    }

    pub fn set_level(&mut self, id: &str, level: Level) -> Result<(), UnknownRule> {
        let Summary { id, kind, level: own, .. } = self.find(id)?;
        if level != own && matches!(kind, Kind::File | Kind::Detector) {
            return Err(UnknownRule(format!("{id} has no levels; it is either on or `off`")));
        }
        self.levels.insert(id, level);
        Ok(())
    }

    /// A rule's level here, or `None` where it is off.
    pub(super) fn level(&self, id: &str, own: Level) -> Option<Level> {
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

    /// Every rule: the red lines, the rules on files, the detectors, then the policy's own.
    pub fn list(&self) -> Vec<Summary> {
        let summary = |id: &str, category, level, description: &str, safer_way: &str| Summary {
            id: id.to_owned(),
            kind: Kind::RedLine,
            category,
            level: self.levels.get(id).copied().unwrap_or(level),
            enabled: !self.is_off(id),
            description: description.to_owned(),
            safer_way: safer_way.to_owned(),
            matches: Vec::new(),
            misses: Vec::new(),
        };
        let owned = |examples: &[&str]| examples.iter().map(|&text| text.to_owned()).collect();
        let built_in = catalogue::all().map(|rule| Summary {
            matches: owned(rule.matches),
            misses: owned(rule.misses),
            ..summary(rule.id, rule.category, rule.level, rule.description, rule.safer_way)
        });
        let on_files = files::RULES.iter().map(|rule| Summary {
            kind: Kind::File,
            ..summary(
                rule.id,
                Category::Destructive,
                Level::Block,
                rule.description,
                rule.safer_way,
            )
        });
        let custom = self.custom.iter().map(|Custom { rule, .. }| Summary {
            kind: Kind::Custom,
            matches: rule.examples.matches.clone(),
            misses: rule.examples.misses.clone(),
            ..summary(&rule.id, rule.category, rule.level, rule.description(), rule.safer_way())
        });
        let detectors = DETECTORS.iter().map(|(id, description)| Summary {
            kind: Kind::Detector,
            ..summary(id, Category::Other, Level::Warn, description, "")
        });
        built_in.chain(on_files).chain(detectors).chain(custom).collect()
    }

    pub(crate) fn allow(&mut self, allow: &Allow) -> Result<(), Invalid> {
        self.allowed = Selector::prefixes(&allow.commands)?.with_regexes(&allow.regexes)?;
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
