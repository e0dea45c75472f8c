//! The found files that a run left without their content, which a person should look at.

use std::path::Path;

use edward_core::{mask, path, text};
use edward_ledger::changes::{ChangedFile, Net};
use serde::Serialize;

const NAMED: usize = 5;

#[derive(Default, Serialize)]
pub struct Losses {
    pub emptied: Vec<String>,
    pub removed: Vec<String>,
    /// Changed or removed with no copy, so undo cannot bring them back.
    pub unsaved: Vec<String>,
}

impl Losses {
    pub fn among(files: &[ChangedFile], workspace: &Path) -> Self {
        let name = |file: &ChangedFile| {
            let short = path::inside(&file.path, workspace).unwrap_or(&file.path);
            mask::secrets(&text::path(short)).into_owned()
        };
        let names = |test: fn(&&ChangedFile) -> bool| files.iter().filter(test).map(name).collect();
        Self {
            emptied: names(|file| file.emptied),
            removed: names(|file| file.change == Net::Removed),
            unsaved: names(|file| file.unsaved),
        }
    }

    /// A row of the summary for each kind that occurred.
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, String)> {
        let kinds =
            [("Not saved", &self.unsaved), ("Emptied", &self.emptied), ("Removed", &self.removed)];
        let kinds = kinds.into_iter().filter(|(_, names)| !names.is_empty());
        kinds.map(|(kind, names)| (kind, Self::named(names)))
    }

    /// How many, and the first few.
    pub fn named(names: &[String]) -> String {
        let more = if names.len() > NAMED { ", …" } else { "" };
        let first = names[..names.len().min(NAMED)].join(", ");
        format!("{}: {first}{more}", text::count(names.len(), "found file"))
    }
}
