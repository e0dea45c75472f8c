//! The policy file.

mod document;
mod edit;
mod entries;
mod layer;
mod legacy;
mod overlay;
mod read;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use edward_core::detectors::{Budgets, Thresholds};
use edward_core::{Price, nine, text};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use self::document::Document;
pub use self::document::{JudgeSettings, Preset, SharedWrites, schema};
pub use self::edit::add_to;
use self::layer::Layer;
pub use self::layer::{Setting, Source};
pub use self::snapshot::Snapshot;
use crate::files::FileSettings;
use crate::network::HostLists;
use crate::rules::{Invalid, RuleSet};
use crate::suggest::did_you_mean;

/// The names by which a policy is found in the workspace.
pub const FILE_NAMES: &[&str] =
    &["edward-rules.yaml", "edward-rules.yml", "edward-rules.json", "edward-rules.toml"];
pub const PATH_VARIABLE: &str = "EDWARD_RULES_PATH";

#[derive(Clone, Debug)]
pub struct Policy {
    pub preset: Preset,
    /// The real path of the named file or, where nothing is named, of the workspace's.
    pub source: Option<PathBuf>,
    /// SHA-256 of the file's bytes, of the preset's name, or of the hashes of both layers, in hex.
    pub hash: String,
    /// What it is made of, the base first.
    pub layers: Vec<Source>,
    /// Each key that a layer sets.
    pub settings: Vec<Setting>,
    /// Keys that were ignored, each with the reason. The person must see these.
    pub warnings: Vec<String>,
    pub rules: RuleSet,
    pub files: FileSettings,
    pub hosts: HostLists,
    pub thresholds: Thresholds,
    pub budgets: Budgets,
    pub prices: BTreeMap<String, Price>,
    /// `token_price_usd_per_1m`.
    pub flat_price: Option<f64>,
    pub judge: JudgeSettings,
    pub nine: nine::Settings,
    pub webhook: Option<String>,
    pub shared_writes: SharedWrites,
    pub done_checks: Vec<String>,
    pub done_check_timeout: Option<Duration>,
    pub rerun_tests: bool,
}

/// Why a policy cannot be used. It is always the user's to mend: exit 2.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    pub file: PathBuf,
    pub line: Option<usize>,
    pub cause: String,
}

impl fmt::Display for PolicyError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(formatter, "{}{line}: {}", text::path(&self.file), text::printable(&self.cause))
    }
}

impl PolicyError {
    fn new(file: &Path, line: Option<usize>, cause: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line, cause: cause.into() }
    }
}

/// Who chose the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trust {
    /// The user named it.
    Named,
    /// It lay in the workspace, where a pull request can change it, so it may only tighten.
    Found,
    /// It lay in the workspace, and `edward trust` has seen this very content.
    Trusted,
}

/// The policy in force. Its base is `flag` (a file or a preset), else `EDWARD_RULES_PATH`, else
/// `balanced`. The workspace's file lies over that, and loosens it only if `is_trusted` its hash.
pub fn load_with(
    flag: Option<&str>,
    workspace: &Path,
    is_trusted: &dyn Fn(&str) -> bool,
) -> Result<Policy, PolicyError> {
    let variable = std::env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty());
    let choice = flag.map(PathBuf::from).or(variable.map(PathBuf::from));
    let base = choice.map(|choice| named(&choice, workspace)).transpose()?;
    let is_base = |name: &&str| {
        let real = workspace.join(name).canonicalize().ok();
        real.is_some() && base.as_ref().is_some_and(|base| base.source.path == real)
    };
    let path = if FILE_NAMES.iter().any(is_base) { None } else { find(workspace)? };
    let mut over = path.map(|it| Layer::of_file(&it, Trust::Found, workspace)).transpose()?;
    if let Some(over) = over.as_mut().filter(|over| is_trusted(&over.source.hash)) {
        over.source.trust = Trust::Trusted;
    }
    Policy::of_layers(base, over)
}

/// As [`load_with`], where no workspace is trusted.
pub fn load(flag: Option<&str>, workspace: &Path) -> Result<Policy, PolicyError> {
    load_with(flag, workspace, &|_| false)
}

/// The workspace's file alone, as it is without trust.
pub fn load_own(workspace: &Path) -> Result<Policy, PolicyError> {
    let file = find(workspace)?.map(|path| Layer::of_file(&path, Trust::Found, workspace));
    Policy::of_layers(None, file.transpose()?)
}

fn named(choice: &Path, workspace: &Path) -> Result<Layer, PolicyError> {
    let name = choice.to_string_lossy();
    if let Some(preset) = Preset::ALL.into_iter().find(|preset| preset.name() == name) {
        return Ok(Layer::of_preset(preset));
    }
    if !choice.exists() {
        let hint = did_you_mean(&name, Preset::ALL.map(Preset::name)).unwrap_or_else(|| {
            "name a policy file, or conservative, balanced or aggressive".to_owned()
        });
        return Err(PolicyError::new(
            choice,
            None,
            format!("no such policy file or preset; {hint}"),
        ));
    }
    Layer::of_file(choice, Trust::Named, workspace)
}

/// The workspace's own policy file.
pub fn find(workspace: &Path) -> Result<Option<PathBuf>, PolicyError> {
    let paths = FILE_NAMES.iter().map(|name| workspace.join(name));
    let mut present = paths.filter(|path| path.symlink_metadata().is_ok());
    match (present.next(), present.next()) {
        (Some(first), Some(second)) => {
            let second = text::path(&second);
            let cause = format!("{second} is here too; keep one, or name one with --policy");
            Err(PolicyError::new(&first, None, cause))
        }
        (first, _) => Ok(first),
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::preset(Preset::default())
    }
}

impl Policy {
    pub fn preset(preset: Preset) -> Self {
        Self {
            preset,
            source: None,
            hash: hex::encode(Sha256::digest(preset.name())),
            layers: Vec::new(),
            settings: Vec::new(),
            warnings: Vec::new(),
            rules: RuleSet::default(),
            files: FileSettings::default(),
            hosts: HostLists::default(),
            thresholds: preset.thresholds(),
            budgets: Budgets::default(),
            prices: BTreeMap::new(),
            flat_price: None,
            judge: JudgeSettings::default(),
            nine: nine::Settings::default(),
            webhook: None,
            shared_writes: SharedWrites::default(),
            done_checks: Vec::new(),
            done_check_timeout: None,
            rerun_tests: true,
        }
    }

    /// `path` tells the format, and names the file in messages.
    pub fn from_bytes(bytes: &[u8], path: &Path, trust: Trust) -> Result<Self, PolicyError> {
        let layer = Some(Layer::of_bytes(bytes, path, trust, None)?);
        match trust {
            Trust::Named => Self::of_layers(layer, None),
            Trust::Found | Trust::Trusted => Self::of_layers(None, layer),
        }
    }

    fn of_layers(base: Option<Layer>, mut over: Option<Layer>) -> Result<Self, PolicyError> {
        let mut document = base.as_ref().map(|base| base.document.clone()).unwrap_or_default();
        let mut policy = match &base {
            Some(base) => Self::from_document(document.clone()).map_err(|it| base.locate(it))?,
            None => Self::default(),
        };
        if let Some(over) = &mut over {
            over.ignored =
                overlay::lay(over, &mut document, &policy).map_err(|it| over.locate(it))?;
            let had_no_list = policy.hosts.allow.is_empty();
            policy = Self::from_document(document).map_err(|it| over.locate(it))?;
            policy.hosts.is_untrusted = had_no_list && over.source.trust == Trust::Found;
        }
        let layers: Vec<Layer> = base.into_iter().chain(over).collect();
        policy.hash = match &layers[..] {
            [] => policy.hash,
            [only] => only.source.hash.clone(),
            [base, over, ..] => {
                hex::encode(Sha256::digest(format!("{}{}", base.source.hash, over.source.hash)))
            }
        };
        policy.source = layers.first().and_then(|layer| layer.source.path.clone());
        for layer in layers {
            policy.warnings.extend(layer.warnings());
            layer.add_settings(&mut policy.settings);
            policy.layers.push(layer.source);
        }
        Ok(policy)
    }

    fn from_document(document: Document) -> Result<Self, Invalid> {
        document.validate()?;
        let base = Self::preset(document.preset);
        let mut files = document.files.clone();
        files.scope.clone_from(&document.allowed_paths);
        files.regenerable.append(&mut files.extra_regenerable);
        files.protected.extend(document.deny.paths.iter().cloned());
        Ok(Self {
            rules: document.rule_set()?,
            hosts: document.network.lists()?,
            files,
            thresholds: base.thresholds.with(&document.triggers),
            budgets: document.budgets(),
            prices: document.prices,
            flat_price: document.token_price_usd_per_1m,
            judge: document.judge,
            nine: document.nine,
            webhook: document.webhook.filter(|url| !url.is_empty()),
            shared_writes: document.shared_writes,
            done_checks: document.done_checks,
            done_check_timeout: document.done_check_timeout,
            rerun_tests: document.rerun_tests.unwrap_or(true),
            ..base
        })
    }
}
