//! The policy file.

mod document;
mod entries;
mod legacy;
mod read;
#[cfg(test)]
mod tests;
mod tighten;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use edward_core::detectors::{Budgets, Thresholds};
use edward_core::{Price, nine, text};
use sha2::{Digest, Sha256};

use self::document::Document;
pub use self::document::{JudgeSettings, Preset, SharedWrites, schema};
use crate::files::FileSettings;
use crate::rules::{Invalid, RuleSet};
use crate::suggest::did_you_mean;

/// The names by which a policy is found in the workspace.
pub const FILE_NAMES: &[&str] =
    &["edward-rules.yaml", "edward-rules.yml", "edward-rules.json", "edward-rules.toml"];
pub const PATH_VARIABLE: &str = "EDWARD_RULES_PATH";

#[derive(Clone, Debug)]
pub struct Policy {
    pub preset: Preset,
    /// The real path of the file, where there is one.
    pub source: Option<PathBuf>,
    /// SHA-256 of the file's bytes, or of the preset's name, in hex.
    pub hash: String,
    /// Keys that were ignored, each with the reason. The person must see these.
    pub warnings: Vec<String>,
    pub rules: RuleSet,
    pub files: FileSettings,
    pub thresholds: Thresholds,
    pub budgets: Budgets,
    pub prices: BTreeMap<String, Price>,
    /// `token_price_usd_per_1m`.
    pub flat_price: Option<f64>,
    pub judge: JudgeSettings,
    pub nine: nine::Settings,
    pub webhook: Option<String>,
    pub shared_writes: SharedWrites,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The user named it.
    Named,
    /// It lay in the workspace, where a pull request can change it, so it may only tighten.
    Found,
}

/// The policy in force: `flag` (a file or a preset), else `EDWARD_RULES_PATH`, else the
/// workspace's file, else `balanced`.
pub fn load(flag: Option<&str>, workspace: &Path) -> Result<Policy, PolicyError> {
    let variable = std::env::var_os(PATH_VARIABLE).filter(|path| !path.is_empty());
    match flag.map(PathBuf::from).or(variable.map(PathBuf::from)) {
        Some(choice) => load_named(&choice, workspace),
        None => load_found(workspace),
    }
}

fn load_named(choice: &Path, workspace: &Path) -> Result<Policy, PolicyError> {
    let name = choice.to_string_lossy();
    if let Some(preset) = Preset::ALL.into_iter().find(|preset| preset.name() == name) {
        return Ok(Policy::preset(preset));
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
    Policy::from_file(choice, Trust::Named, workspace)
}

fn load_found(workspace: &Path) -> Result<Policy, PolicyError> {
    let paths = FILE_NAMES.iter().map(|name| workspace.join(name));
    match &paths.filter(|path| path.symlink_metadata().is_ok()).collect::<Vec<_>>()[..] {
        [] => Ok(Policy::preset(Preset::default())),
        [path] => Policy::from_file(path, Trust::Found, workspace),
        [first, second, ..] => {
            let cause = format!("{} is here too; keep one, or use --policy", text::path(second));
            Err(PolicyError::new(first, None, cause))
        }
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
            warnings: Vec::new(),
            rules: RuleSet::default(),
            files: FileSettings::default(),
            thresholds: preset.thresholds(),
            budgets: Budgets::default(),
            prices: BTreeMap::new(),
            flat_price: None,
            judge: JudgeSettings::default(),
            nine: nine::Settings::default(),
            webhook: None,
            shared_writes: SharedWrites::default(),
        }
    }

    fn from_file(path: &Path, trust: Trust, workspace: &Path) -> Result<Self, PolicyError> {
        let mut policy = Self::read(&read::bytes(path, trust)?, path, trust, Some(workspace))?;
        policy.source = Some(path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        Ok(policy)
    }

    /// `path` tells the format, and names the file in messages.
    pub fn from_bytes(bytes: &[u8], path: &Path, trust: Trust) -> Result<Self, PolicyError> {
        Self::read(bytes, path, trust, None)
    }

    fn read(
        bytes: &[u8],
        path: &Path,
        trust: Trust,
        workspace: Option<&Path>,
    ) -> Result<Self, PolicyError> {
        let content = read::decode(bytes, path)?;
        let mut document = read::parse(&content, path)?;
        let mut warnings = legacy::translate(&mut document);
        let locate = |invalid: Invalid| {
            PolicyError::new(path, read::line_of(&content, &invalid.value), invalid.cause)
        };
        entries::tidy(&mut document).map_err(locate)?;
        if let Some(workspace) = workspace {
            let Document { allow, deny, files, allowed_paths, .. } = &mut document;
            for globs in [&mut allow.paths, &mut deny.paths, &mut files.protected] {
                entries::anchor(globs, workspace);
            }
            for paths in [allowed_paths, &mut files.allow_delete] {
                entries::check_absolute(paths, workspace).map_err(locate)?;
            }
        }
        // A mistake is reported even in a key that is about to be ignored.
        let mut policy = Self::from_document(document.clone()).map_err(locate)?;
        if trust == Trust::Found {
            let ignored = tighten::drop_widening(&mut document);
            if !ignored.is_empty() {
                warnings.push(format!(
                    "ignoring {}: a policy found in the workspace may only tighten the default; \
                     to trust it, name it with --policy or {PATH_VARIABLE}",
                    ignored.join(", ")
                ));
                policy = Self::from_document(document).map_err(locate)?;
            }
        }
        let file = text::path(path);
        policy.warnings = warnings.iter().map(|warning| format!("{file}: {warning}")).collect();
        policy.hash = hex::encode(Sha256::digest(bytes));
        Ok(policy)
    }

    fn from_document(document: Document) -> Result<Self, Invalid> {
        document.validate()?;
        let base = Self::preset(document.preset);
        let mut files = document.files.clone();
        files.scope.clone_from(&document.allowed_paths);
        files.protected.extend(document.deny.paths.iter().cloned());
        Ok(Self {
            rules: document.rule_set()?,
            files,
            thresholds: base.thresholds.with(&document.triggers),
            budgets: document.budgets(),
            prices: document.prices,
            flat_price: document.token_price_usd_per_1m,
            judge: document.judge,
            nine: document.nine,
            webhook: document.webhook.filter(|url| !url.is_empty()),
            shared_writes: document.shared_writes,
            ..base
        })
    }
}
