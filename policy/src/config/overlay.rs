//! Lays the workspace's file over the base. Unless it is trusted, it may only tighten.

use std::path::{Component, Path, PathBuf};

use edward_core::detectors::{Thresholds, Triggers};

use super::document::Document;
use super::layer::Layer;
use super::{Policy, Trust};
use crate::files::FileSettings;
use crate::rules::{Allow, Deny, Invalid};

struct Overlay<'a> {
    layer: &'a Layer,
    may_loosen: bool,
    ignored: Vec<String>,
}

/// Changes `base`, which makes the policy `below`, and names the keys that were left out.
pub fn lay(layer: &Layer, base: &mut Document, below: &Policy) -> Result<Vec<String>, Invalid> {
    // A mistake is reported even in a key that is about to be ignored.
    let mut alone = layer.document.clone();
    let is_its_own =
        |id: &str| layer.document.rules.iter().any(|it| it.id.eq_ignore_ascii_case(id));
    alone.rules.extend(base.rules.iter().filter(|rule| !is_its_own(&rule.id)).cloned());
    Policy::from_document(alone)?;

    let may_loosen = layer.source.trust != Trust::Found;
    let mut overlay = Overlay { layer, may_loosen, ignored: Vec::new() };
    overlay.thresholds(base, below);
    overlay.rules(base, below);
    overlay.values(base);
    overlay.services(base, below);
    overlay.files(base);
    overlay.network(base);
    overlay.checks(base);
    Ok(overlay.ignored)
}

impl Overlay<'_> {
    /// Whether a key counts.
    fn admits(&mut self, key: &str, loosens: bool) -> bool {
        if loosens && !self.may_loosen && !self.ignored.iter().any(|it| it == key) {
            self.ignored.push(key.to_owned());
        }
        !loosens || self.may_loosen
    }

    /// Adds to a list of what is allowed.
    fn allowances<T: Clone + PartialEq>(&mut self, key: &str, base: &mut Vec<T>, more: &[T]) {
        let new: Vec<T> = more.iter().filter(|it| !base.contains(it)).cloned().collect();
        if self.admits(key, !new.is_empty()) {
            base.extend(new);
        }
    }

    fn thresholds(&mut self, base: &mut Document, below: &Policy) {
        let over = &self.layer.document;
        let (mut thresholds, mut triggers) = (below.thresholds, over.triggers);
        let has_preset = self.layer.sets("preset") || over.preset != Document::default().preset;
        if has_preset && self.admits("preset", over.preset > base.preset) {
            base.preset = over.preset;
            let mut of_preset = as_triggers(over.preset.thresholds());
            if !self.may_loosen {
                of_preset.drop_widening(&below.thresholds);
            }
            thresholds = thresholds.with(&of_preset);
        }
        if !self.may_loosen {
            let later = triggers.drop_widening(&below.thresholds);
            self.ignored.extend(later.iter().map(|key| format!("triggers.{key}")));
        }
        base.triggers = as_triggers(thresholds.with(&triggers));
    }

    fn rules(&mut self, base: &mut Document, below: &Policy) {
        let over = &self.layer.document;
        let Allow { rules, commands, exact_commands, regexes, paths } = &over.allow;
        self.allowances("allow.rules", &mut base.allow.rules, rules);
        self.allowances("allow.commands", &mut base.allow.commands, commands);
        self.allowances("allow.exact_commands", &mut base.allow.exact_commands, exact_commands);
        self.allowances("allow.regexes", &mut base.allow.regexes, regexes);
        self.allowances("allow.paths", &mut base.allow.paths, paths);
        let Deny { commands, regexes, paths } = over.deny.clone();
        base.deny.commands.extend(commands);
        base.deny.regexes.extend(regexes);
        base.deny.paths.extend(paths);

        for rule in &over.rules {
            match base.rules.iter_mut().find(|it| it.id.eq_ignore_ascii_case(&rule.id)) {
                Some(same) => {
                    if self.admits("rules", same != rule) {
                        same.clone_from(rule);
                    }
                }
                None => base.rules.push(rule.clone()),
            }
        }
        for (id, new) in &over.levels {
            let rule = below.rules.find(id).ok().filter(|rule| rule.enabled);
            if self.admits(&format!("levels.{id}"), new.level() < rule.map(|rule| rule.level)) {
                let is_same = |other: &String| other.eq_ignore_ascii_case(id);
                if !(self.may_loosen && over.allow.rules.iter().any(is_same)) {
                    base.allow.rules.retain(|other| !is_same(other));
                }
                base.levels.retain(|other, _| !is_same(other));
                base.levels.insert(id.clone(), *new);
            }
        }
    }

    /// The keys that hold one value, each with the direction in which it loosens.
    fn values(&mut self, base: &mut Document) {
        let (over, default) = (&self.layer.document, Document::default());
        macro_rules! lay {
            ($looser:tt: $($($field:ident).+),+) => {$(
                let key = [$(stringify!($field)),+].join(".");
                if (self.layer.sets(&key) || over.$($field).+ != default.$($field).+)
                    && self.admits(&key, over.$($field).+ $looser base.$($field).+)
                {
                    base.$($field).+ = over.$($field).+;
                }
            )+};
        }
        lay!(>: exit_thresholds.confirm, exit_thresholds.block);
        lay!(>: files.max_lost_files, files.max_saved_file_mb, files.max_saved_run_mb);
        lay!(<: files.loss_window_steps, shared_writes);
        lay!(>: nine.tool_hi, nine.evi_hi, nine.high_conf, nine.t_slow, nine.cite_hi);
        lay!(>: nine.jump, nine.drift);
        lay!(<: nine.evi_lo, nine.t_fast, nine.on_watch, nine.on_alert, nine.on_block);
        for (key, wanted, current, loose) in [
            ("files.allow_system", over.files.allow_system, &mut base.files.allow_system, true),
            ("judge.fail_closed", over.judge.fail_closed, &mut base.judge.fail_closed, false),
        ] {
            let is_set = self.layer.sets(key) || wanted;
            if is_set && wanted != *current && self.admits(key, wanted == loose) {
                *current = wanted;
            }
        }
    }

    /// Budgets, prices, and what edward itself talks to.
    fn services(&mut self, base: &mut Document, below: &Policy) {
        let over = &self.layer.document;
        macro_rules! budget {
            ($($key:ident as $limit:ident),+) => {$(
                let limits = [over.budgets(), below.budgets].map(|it| it.$limit.unwrap_or(u64::MAX));
                if over.$key.is_some() && self.admits(stringify!($key), limits[0] > limits[1]) {
                    base.$key = over.$key;
                }
            )+};
        }
        budget!(token_budget as max_tokens, cost_budget_usd as max_cost_micro_usd);
        budget!(time_budget as max_time_ms);
        // A low price would empty the user's --max-cost of its meaning.
        if self.admits("prices", !over.prices.is_empty()) {
            base.prices.extend(over.prices.clone());
        }
        let flat_price = over.token_price_usd_per_1m;
        if flat_price.is_some() && self.admits("token_price_usd_per_1m", true) {
            base.token_price_usd_per_1m = flat_price;
        }
        let webhook = over.webhook.clone().filter(|url| !url.is_empty());
        if webhook.is_some() && self.admits("webhook", webhook != base.webhook) {
            base.webhook = webhook;
        }
        let (wanted, judge) = (&over.judge, &mut base.judge);
        let current = judge.backend.as_deref().unwrap_or("local");
        if let Some(backend) = wanted.backend.as_ref().filter(|backend| *backend != current)
            && self.admits("judge.backend", (current, backend.as_str()) != ("none", "local"))
        {
            judge.backend = Some(backend.clone());
        }
        // Each of these can keep the judge from answering, and it then fails open.
        if wanted.timeout.is_some() && self.admits("judge.timeout", !judge.fail_closed) {
            judge.timeout = wanted.timeout;
        }
        judge.require_gpu |=
            wanted.require_gpu && self.admits("judge.require_gpu", !judge.fail_closed);
    }

    fn checks(&mut self, base: &mut Document) {
        let over = &self.layer.document;
        base.done_checks.extend(over.done_checks.iter().cloned());
        let limit = over.done_check_timeout;
        let is_longer = base.done_check_timeout.is_some() && limit > base.done_check_timeout;
        if limit.is_some() && self.admits("done_check_timeout", is_longer) {
            base.done_check_timeout = limit;
        }
        if let Some(reruns) = over.rerun_tests
            && self.admits("rerun_tests", !reruns && base.rerun_tests != Some(false))
        {
            base.rerun_tests = Some(reruns);
        }
    }

    /// A first list of hosts tightens, and more entries loosen.
    fn network(&mut self, base: &mut Document) {
        let (wanted, network) = (&self.layer.document.network, &mut base.network);
        network.deny.extend(wanted.deny.iter().cloned());
        match network.allow.is_empty() {
            true => network.allow.clone_from(&wanted.allow),
            false => self.allowances("network.allow", &mut network.allow, &wanted.allow),
        }
    }

    fn files(&mut self, base: &mut Document) {
        let over = &self.layer.document;
        let (wanted, files) = (&over.files, &mut base.files);
        self.allowances("files.write_roots", &mut files.write_roots, &wanted.write_roots);
        self.allowances("files.allow_delete", &mut files.allow_delete, &wanted.allow_delete);
        self.allowances("files.allow_files", &mut files.allow_files, &wanted.allow_files);
        files.protected.extend(wanted.protected.iter().cloned());
        files.hidden.extend(wanted.hidden.iter().cloned());

        files.regenerable.append(&mut files.extra_regenerable);
        let names = &wanted.regenerable;
        if self.layer.sets("files.regenerable") || *names != FileSettings::default().regenerable {
            self.allowances("files.regenerable", &mut files.regenerable, names);
            files
                .regenerable
                .retain(|it| names.contains(it) || wanted.extra_regenerable.contains(it));
        }
        self.allowances(
            "files.extra_regenerable",
            &mut files.regenerable,
            &wanted.extra_regenerable,
        );

        let (outer, inner) = (&base.allowed_paths, &over.allowed_paths);
        if outer.is_empty() || (self.may_loosen && !inner.is_empty()) {
            base.allowed_paths = inner.clone();
        } else if !inner.is_empty() {
            let workspace = self.layer.workspace.as_deref().unwrap_or(Path::new("/"));
            let mut common = within(inner, outer, workspace);
            self.admits("allowed_paths", common.len() < inner.len());
            common.extend(within(outer, inner, workspace));
            // An empty list would mean the whole workspace.
            if !common.is_empty() {
                base.allowed_paths = common;
            }
        }
    }
}

/// Those of `paths` that lie in one of `tops`, wherever their symlinks lead.
fn within(paths: &[PathBuf], tops: &[PathBuf], workspace: &Path) -> Vec<PathBuf> {
    let real = |path: &PathBuf| {
        let path = workspace.join(path);
        let resolve =
            |top: &Path| Some(top.canonicalize().ok()?.join(path.strip_prefix(top).ok()?));
        let real = path.ancestors().find_map(resolve)?;
        // What is left unresolved could lead anywhere.
        let is_open = real.components().any(|part| part == Component::ParentDir)
            || real.ancestors().any(Path::is_symlink);
        (!is_open).then_some(real)
    };
    let tops: Vec<PathBuf> = tops.iter().filter_map(real).collect();
    let is_within = |path: PathBuf| tops.iter().any(|top| path.starts_with(top));
    paths.iter().filter(|path| real(path).is_some_and(is_within)).cloned().collect()
}

/// The two types have the same keys.
fn as_triggers(thresholds: Thresholds) -> Triggers {
    serde_json::to_value(thresholds).and_then(serde_json::from_value).unwrap_or_default()
}
