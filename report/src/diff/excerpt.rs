//! As much of a patch as a report has room for, file by file.

use std::io;
use std::path::PathBuf;

use edward_core::text;
use serde::Serialize;

use super::{Body, Entry, Patch, Screen, write_hunks};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_LINES_A_FILE: usize = 400;
const MAX_LINE_BYTES: usize = 400;
const MAX_TOTAL_BYTES: usize = 1 << 20;

#[derive(Default, Serialize)]
pub struct Excerpt {
    #[serde(skip)]
    pub absolute: PathBuf,
    pub path: String,
    /// `made`, `changed`, `renamed` or `removed`.
    pub change: &'static str,
    pub insertions: usize,
    pub deletions: usize,
    /// What the lines do not show, or why there are none.
    pub notes: Vec<String>,
    /// The hunks, masked.
    pub lines: Vec<String>,
    pub lines_left_out: usize,
}

impl Patch<'_> {
    /// The first `most` files, and how many there are. Found files come before new ones.
    pub fn excerpts(&self, most: usize) -> (Vec<Excerpt>, usize) {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|entry| entry.old.is_none());
        let mut room = MAX_TOTAL_BYTES;
        let excerpts = entries.iter().take(most).map(|entry| self.excerpt(entry, &mut room));
        (excerpts.collect(), entries.len())
    }

    fn excerpt(&self, entry: &Entry, room: &mut usize) -> Excerpt {
        let mut excerpt = Excerpt {
            absolute: entry.path().to_owned(),
            path: self.name(entry.path()),
            change: entry.verb(),
            ..Excerpt::default()
        };
        if let Some((from, _)) = entry.old.filter(|(from, _)| *from != entry.path()) {
            excerpt.change = "renamed";
            excerpt.notes.push(format!("was {}", self.name(from)));
        }
        if let Some((old, new)) = entry.modes().filter(|(old, new)| old != new) {
            excerpt.notes.push(format!("mode {old:o} to {new:o}"));
        }
        let is_large = entry.old.iter().chain(&entry.new).any(|it| it.1.size > MAX_FILE_BYTES);
        let note = match &entry.body {
            Body::Same => None,
            Body::Withheld(kind) => Some(format!("a {} file, not shown", kind.to_lowercase())),
            Body::Unknown(why) => Some(why.clone()),
            Body::Text if is_large => Some("a large file, not shown".to_owned()),
            Body::Text => excerpt.take_lines(entry, room).err().map(|error| error.to_string()),
        };
        excerpt.notes.extend(note);
        excerpt
    }
}

impl Excerpt {
    fn take_lines(&mut self, entry: &Entry, room: &mut usize) -> io::Result<()> {
        let (hunks, mut shown) = (entry.hunks()?, Vec::new());
        (self.insertions, self.deletions) = (hunks.added, hunks.removed);
        // All of it is masked before any is cut, since half a secret would not be known.
        write_hunks(&mut shown, &hunks, Screen { is_terminal: true, has_colour: false })?;
        for line in String::from_utf8_lossy(&shown).lines() {
            if self.lines.len() < MAX_LINES_A_FILE && *room > 0 {
                let line = text::clip(line, MAX_LINE_BYTES);
                *room = room.saturating_sub(line.len());
                self.lines.push(line.into_owned());
            } else {
                self.lines_left_out += 1;
            }
        }
        Ok(())
    }
}
