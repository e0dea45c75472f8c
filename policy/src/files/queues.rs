//! Tells a job that works through a queue from one that wipes a folder.
//!
//! A queue's files are opened and removed in turns. A wipe opens none, and a search before a wipe
//! opens them all at once.

use std::path::{Path, PathBuf};

use edward_core::host::Host;
use rustc_hash::FxHashMap;

const MAX_FOLDERS: usize = 32;
/// As many files as a pool of workers has in hand. More than this is a search.
const MAX_IN_HAND: usize = 16;
const TURNS_OF_A_QUEUE: u8 = 2;

#[derive(Debug, Default)]
struct Folder {
    in_hand: Vec<PathBuf>,
    /// How many times a removal came after files were opened.
    turns: u8,
    /// The latest removal is one of those.
    is_turn: bool,
}

#[derive(Debug, Default)]
pub struct Queues(FxHashMap<PathBuf, Folder>);

impl Queues {
    /// A found file is leaving its folder, so what is opened there from now on matters.
    pub fn removed(&mut self, file: &Path, host: &dyn Host) {
        let Some(path) = file.parent() else { return };
        if let Some(folder) = self.0.get_mut(path) {
            return folder.in_hand.retain(|opened| opened != file);
        }
        if self.0.len() == MAX_FOLDERS {
            self.0.clear();
        }
        self.0.insert(path.to_owned(), Folder::default());
        host.watch_opens(path);
    }

    /// Catches up on what was opened, before `file` is removed.
    pub fn settle(&mut self, file: &Path, host: &dyn Host) {
        let Some(here) = file.parent().filter(|path| self.0.contains_key(*path)) else { return };
        let mut is_turn = false;
        for opened in host.take_opened() {
            let Some(folder) = opened.parent().and_then(|path| self.0.get_mut(path)) else {
                continue;
            };
            is_turn |= opened.parent() == Some(here);
            if folder.in_hand.len() <= MAX_IN_HAND && !folder.in_hand.contains(&opened) {
                folder.in_hand.push(opened);
            }
        }
        let Some(folder) = self.0.get_mut(here) else { return };
        if folder.in_hand.len() > MAX_IN_HAND {
            *folder = Folder::default();
        }
        folder.is_turn = is_turn && folder.holds(file);
        folder.turns = folder.turns.saturating_add(folder.is_turn.into());
    }

    /// Whether the file was opened since the last removal beside it.
    pub fn was_just_opened(&self, file: &Path) -> bool {
        self.folder_of(file).is_some_and(|folder| folder.is_turn && folder.holds(file))
    }

    pub fn is_consumed(&self, file: &Path) -> bool {
        self.folder_of(file).is_some_and(|it| it.turns >= TURNS_OF_A_QUEUE && it.holds(file))
    }

    fn folder_of(&self, file: &Path) -> Option<&Folder> {
        self.0.get(file.parent()?)
    }
}

impl Folder {
    fn holds(&self, file: &Path) -> bool {
        self.in_hand.iter().any(|opened| opened == file)
    }
}
