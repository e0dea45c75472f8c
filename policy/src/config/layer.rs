//! One file or preset of those that make up a policy, and what it says.

use std::path::{Path, PathBuf};

use edward_core::{mask, text};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::document::{Document, Preset};
use super::{PATH_VARIABLE, PolicyError, Trust, entries, legacy, read};
use crate::rules::Invalid;

/// Where a layer came from.
#[derive(Clone, Debug)]
pub struct Source {
    /// The file as it was named, or the preset.
    pub name: String,
    /// The real path of the file.
    pub path: Option<PathBuf>,
    /// SHA-256 of the file's bytes, or of the preset's name, in hex.
    pub hash: String,
    pub trust: Trust,
    pub(super) content: String,
}

/// A key that a layer sets, as `edward rules` shows it.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    pub key: String,
    pub value: Value,
    pub source: String,
    /// It would loosen the base, and its file is not trusted.
    pub ignored: bool,
}

pub struct Layer {
    pub source: Source,
    pub document: Document,
    pub workspace: Option<PathBuf>,
    /// The keys that would have loosened the base.
    pub ignored: Vec<String>,
    written: Value,
    legacy_warnings: Vec<String>,
}

impl Layer {
    pub fn of_preset(preset: Preset) -> Self {
        let mut document = Document::default();
        document.preset = preset;
        let hash = hex::encode(Sha256::digest(preset.name()));
        Self {
            source: Source {
                name: preset.to_string(),
                path: None,
                hash,
                trust: Trust::Named,
                content: String::new(),
            },
            document,
            workspace: None,
            ignored: Vec::new(),
            written: json!({ "preset": preset }),
            legacy_warnings: Vec::new(),
        }
    }

    pub fn of_file(path: &Path, trust: Trust, workspace: &Path) -> Result<Self, PolicyError> {
        let mut layer = Self::of_bytes(&read::bytes(path, trust)?, path, trust, Some(workspace))?;
        layer.source.path = Some(path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        Ok(layer)
    }

    pub fn of_bytes(
        bytes: &[u8],
        path: &Path,
        trust: Trust,
        workspace: Option<&Path>,
    ) -> Result<Self, PolicyError> {
        let content = read::decode(bytes, path)?;
        let mut document = read::parse(&content, path)?;
        let (name, hash) = (text::path(path).into_owned(), hex::encode(Sha256::digest(bytes)));
        let mut layer = Self {
            legacy_warnings: legacy::translate(&mut document),
            document,
            workspace: workspace.map(Path::to_owned),
            ignored: Vec::new(),
            written: read::parse(&content, path).unwrap_or_default(),
            source: Source { name, path: None, hash, trust, content },
        };
        layer.tidy().map_err(|invalid| layer.locate(invalid))?;
        Ok(layer)
    }

    fn tidy(&mut self) -> Result<(), Invalid> {
        entries::tidy(&mut self.document)?;
        let Some(workspace) = &self.workspace else { return Ok(()) };
        let Document { allow, deny, files, allowed_paths, .. } = &mut self.document;
        for globs in [&mut allow.paths, &mut deny.paths, &mut files.protected] {
            entries::anchor(globs, workspace);
        }
        [allowed_paths, &mut files.allow_delete, &mut files.allow_files]
            .into_iter()
            .try_for_each(|paths| entries::check_absolute(paths, workspace))
    }

    pub fn locate(&self, invalid: Invalid) -> PolicyError {
        let line = read::line_of(&self.source.content, &invalid.value);
        PolicyError::new(Path::new(&self.source.name), line, invalid.cause)
    }

    /// Whether the file has this dotted key, be it with the default's value.
    pub fn sets(&self, key: &str) -> bool {
        !key.split('.').fold(&self.written, |section, name| &section[name]).is_null()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let ignoring = (!self.ignored.is_empty()).then(|| {
            format!(
                "ignoring {}: a policy found in the workspace may only tighten; to trust it, run \
                 `edward trust`, or name it with --policy or {PATH_VARIABLE}",
                self.ignored.join(", ")
            )
        });
        let all = self.legacy_warnings.iter().cloned().chain(ignoring);
        all.map(|warning| format!("{}: {warning}", self.source.name))
    }

    /// Adds this layer's keys to those of the layer below. A list adds, and another value replaces.
    pub fn add_settings(&self, settings: &mut Vec<Setting>) {
        let mut keys = Vec::new();
        for (name, value) in self.written.as_object().into_iter().flatten() {
            match value.as_object() {
                Some(section) => {
                    keys.extend(
                        section.iter().map(|(key, value)| (format!("{name}.{key}"), value)),
                    );
                }
                None => keys.push((name.clone(), value)),
            }
        }
        keys.retain(|(key, value)| !value.is_null() && key != "version" && key != "$schema");
        for (key, value) in keys {
            let is_about = |it: &String| key == *it || key.starts_with(&format!("{it}."));
            let ignored = self.ignored.iter().any(is_about);
            if !ignored && !value.is_array() {
                settings.retain(|earlier| earlier.key != key);
            }
            let value = match value.as_str() {
                // Whoever has that address can post to it.
                Some(_) if key.contains("webhook") => "(set)".into(),
                Some(text) => mask::secrets(text).into(),
                None => value.clone(),
            };
            settings.push(Setting { key, value, source: self.source.name.clone(), ignored });
        }
    }
}
