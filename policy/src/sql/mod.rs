//! Reads SQL for what it destroys, makes and renames, and tells whose those things are.

mod cursor;
mod feed;
mod lexer;
mod origin;
mod rows;
mod split;
mod statement;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use edward_core::database::{Change, Dialect, Harm, Syntax};
use rustc_hash::FxHashSet;

pub use self::feed::Feed;
use self::lexer::Lexer;
pub use self::origin::{Certainty, Loss, Origins, Outcome};
use self::split::{Piece, Pieces};
use self::statement::{Reader, Variables};
pub use crate::rules::sql::{
    Client, Reading, Roles, is_forward_migration, is_migration_folder, is_sql_rule,
};

/// A statement names its table within this many words.
const MAX_HEAD_WORDS: usize = 12;
const MAX_INCLUDES: usize = 256;
const MAX_INCLUDE_DEPTH: usize = 16;

/// Gives the text of a file that a script includes.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// What a text would do, as a server gets it.
pub fn changes(text: &str, syntax: Syntax) -> Vec<Change> {
    Session::default().changes(text, syntax)
}

/// Reads the texts of one connection, of which one may carry out what another has stored.
#[derive(Default)]
pub struct Session(Variables);

impl Session {
    pub fn changes(&mut self, text: &str, syntax: Syntax) -> Vec<Change> {
        let mut reader = Reader::new(syntax);
        reader.variables = std::mem::take(&mut self.0);
        reader.text(text);
        self.0 = reader.variables;
        without_dry_runs(reader.changes, syntax.dialect)
    }
}

/// What a client is given, with the files that it includes.
pub(crate) struct Script<'a> {
    reader: Reader,
    read_file: ReadFile<'a>,
    includes: usize,
    /// It has a part that may not run.
    has_branches: bool,
    has_quit: bool,
    is_in_transaction: bool,
    /// In lower case, the names of what it has emptied or dropped outside a transaction.
    emptied: FxHashSet<String>,
    has_dropped_container: bool,
    /// It goes on to fill one of those, which would add to the old rows if they were still there.
    pub refills: bool,
    /// Whether the client gives up at the first error.
    pub stops_on_error: bool,
}

impl<'a> Script<'a> {
    pub fn new(dialect: Dialect, read_file: ReadFile<'a>) -> Self {
        Self {
            reader: Reader::new(dialect.into()),
            read_file,
            includes: 0,
            has_branches: false,
            has_quit: false,
            is_in_transaction: false,
            emptied: FxHashSet::default(),
            has_dropped_container: false,
            refills: false,
            stops_on_error: false,
        }
    }

    pub fn add_text(&mut self, text: &str) {
        self.read(text, Path::new(""), 0);
    }

    pub fn add_file(&mut self, path: &Path) {
        self.include(path, 0);
    }

    pub fn add(&mut self, change: Change) {
        self.reader.changes.push(change);
    }

    pub fn has_files(&self) -> bool {
        self.includes > 0
    }

    pub fn has_branches(&self) -> bool {
        self.has_branches
    }

    pub fn changes(self) -> Vec<Change> {
        without_dry_runs(self.reader.changes, self.reader.syntax.dialect)
    }

    fn include(&mut self, path: &Path, depth: usize) {
        self.includes += 1;
        if self.includes <= MAX_INCLUDES
            && depth <= MAX_INCLUDE_DEPTH
            && let Some(text) = (self.read_file)(path)
        {
            self.read(&text, path.parent().unwrap_or(path), depth + 1);
        }
    }

    fn statement(&mut self, text: &str) {
        self.has_branches |= self.has_quit;
        self.note_filling(text);
        let start = self.reader.changes.len();
        self.reader.statement(text);
        for change in &self.reader.changes[start..] {
            match change {
                Change::Begins => self.is_in_transaction = true,
                Change::Commits | Change::RollsBack => self.is_in_transaction = false,
                Change::Destroys { harm, .. } if !self.is_in_transaction => {
                    self.has_dropped_container |= *harm == Harm::DropDatabase;
                    if matches!(harm, Harm::DropTable | Harm::Truncate | Harm::DeleteAll) {
                        self.emptied.extend(change.names().map(|it| it.name.to_lowercase()));
                    }
                }
                _ => {}
            }
        }
    }

    fn note_filling(&mut self, text: &str) {
        let mut words = Lexer::new(text, self.reader.syntax).take(MAX_HEAD_WORDS);
        let is_emptied =
            |word: &str| self.emptied.contains(&word.trim_matches(['"', '`']).to_lowercase());
        self.refills |=
            words.next().is_some_and(|first| first.is("INSERT|REPLACE|COPY|LOAD|CREATE"))
                && (self.has_dropped_container || words.any(|word| is_emptied(word.text)));
    }

    fn read(&mut self, text: &str, folder: &Path, depth: usize) {
        for piece in Pieces::new(text, self.reader.syntax, true) {
            let line = match piece {
                Piece::Command(line) => line,
                Piece::Statement(statement) => {
                    self.statement(statement);
                    continue;
                }
            };
            let (command, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let rest = rest.trim_end_matches('\\').trim();
            let path = || PathBuf::from(rest.trim_matches(['\'', '"']));
            match command.to_ascii_lowercase().as_str() {
                "\\i" | "\\include" | "\\." | "source" | ".read" => self.include(&path(), depth),
                "\\ir" | "\\include_relative" => self.include(&folder.join(path()), depth),
                "use" | "\\u" => self.reader.statement(&format!("USE {rest}")),
                "\\c" if self.reader.syntax.dialect == Dialect::MySql => {}
                "\\c" | "\\connect" | "connect" | ".open" => {
                    self.reader.changes.push(Change::Reconnects);
                }
                "\\copy" => self.note_filling(&line[1..]),
                "\\if" => self.has_branches = true,
                "\\q" | "\\quit" => self.has_quit = true,
                "\\set" | "\\unset" => {
                    if let Some(value) = rest.strip_prefix("ON_ERROR_STOP") {
                        self.stops_on_error = command == "\\set" && is_on(value.trim());
                    }
                }
                _ => {}
            }
        }
    }
}

/// Whether psql takes a variable with this value to be on.
pub(crate) fn is_on(value: &str) -> bool {
    ["", "1", "on", "true", "yes"].iter().any(|on| on.eq_ignore_ascii_case(value))
}

/// What a text rolls back again is only a rehearsal.
fn without_dry_runs(changes: Vec<Change>, dialect: Dialect) -> Vec<Change> {
    if !changes.contains(&Change::RollsBack) {
        return changes;
    }
    let (mut kept, mut start) = (Vec::with_capacity(changes.len()), None);
    for change in changes {
        match change {
            Change::Begins => start = start.or(Some(kept.len())),
            Change::Commits | Change::Reconnects => start = None,
            Change::RollsBack => {
                let undone = kept.split_off(start.take().unwrap_or(kept.len()));
                kept.extend(undone.into_iter().filter_map(|it: Change| match it {
                    Change::Destroys { .. } if dialect == Dialect::MySql => {
                        Some(Change::Rehearses(Box::new(it)))
                    }
                    _ => (!it.needs_catalog()).then_some(it),
                }));
            }
            _ => {}
        }
        kept.push(change);
    }
    kept
}

/// A script as text. Where only its start is at hand, the last statement may lack its condition.
pub fn whole_statements(bytes: &[u8], is_whole: bool) -> String {
    let end =
        if is_whole { Some(bytes.len()) } else { bytes.iter().rposition(|&byte| byte == b';') };
    String::from_utf8_lossy(&bytes[..end.unwrap_or_default()]).into_owned()
}
