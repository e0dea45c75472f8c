//! Cuts a text into statements and, in a client's script, the commands to the client itself.

use edward_core::database::{Dialect, Syntax};

use super::lexer::{Class, Lexeme, Lexer};

/// MySQL's client takes these in place of its commands with a backslash.
const MYSQL_COMMANDS: &str = "delimiter|source|use|connect";
const ROUTINES: &str = "PROCEDURE|FUNCTION|TRIGGER|EVENT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Statement(&'a str),
    /// A line such as `\i more.sql` or `.mode csv`.
    Command(&'a str),
}

pub struct Pieces<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    dialect: Dialect,
    is_script: bool,
    delimiter: &'a str,
}

impl<'a> Pieces<'a> {
    pub fn new(text: &'a str, syntax: Syntax, is_script: bool) -> Self {
        let (lexer, dialect) = (Lexer::new(text, syntax), syntax.dialect);
        Self { text, lexer, dialect, is_script, delimiter: ";" }
    }

    fn is_command(&self, first: &Lexeme) -> bool {
        self.is_script
            && match self.dialect {
                Dialect::Postgres => first.is("\\"),
                Dialect::MySql => first.is("\\") || first.is(MYSQL_COMMANDS),
                Dialect::Sqlite | Dialect::Other => first.is("\\|.|#"),
            }
    }

    fn command(&mut self, first: Lexeme<'a>) -> &'a str {
        let line = self.text[first.start..].lines().next().unwrap_or_default();
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let line = if name.eq_ignore_ascii_case("delimiter") {
            self.delimiter = rest.split_whitespace().next().unwrap_or(";");
            line
        } else if self.dialect == Dialect::MySql {
            // `\G` ends a statement, and the next may follow at once.
            let is_end = name.starts_with("\\g") || name.starts_with("\\G");
            let end = if is_end { Some(2) } else { line.find(';') };
            &line[..end.unwrap_or(line.len())]
        } else {
            // In psql, two backslashes lead back to SQL.
            line.find(" \\\\").map_or(line, |at| &line[..at + 3])
        };
        self.lexer.at = first.start + line.len();
        if name == "\\copy" && line.to_ascii_lowercase().contains("from stdin") {
            self.skip_rows();
        }
        line
    }

    fn statement(&mut self, first: Lexeme<'a>) -> &'a str {
        let (mut next, mut end) = (Some(first), first.start);
        let (mut body, mut reads_rows) = (Body::default(), false);
        let (defines, copies) = (first.is("CREATE|ALTER"), self.is_script && first.is("COPY"));
        while let Some(lexeme) = next {
            let is_delimiter = matches!(lexeme.class, Class::Sign | Class::Word)
                && self.text[lexeme.start..].starts_with(self.delimiter);
            if is_delimiter && (body.depth == 0 || self.delimiter != ";") {
                self.lexer.at = lexeme.start + self.delimiter.len();
                break;
            }
            if self.is_script && lexeme.start > first.start && lexeme.text == "\\" {
                self.lexer.at = lexeme.start;
                break;
            }
            if self.dialect == Dialect::Other && lexeme.is("GO") {
                break;
            }
            if defines {
                body.follow(&lexeme, self.dialect);
            }
            reads_rows |= copies && lexeme.is("STDIN");
            end = lexeme.end();
            next = self.lexer.next();
        }
        if reads_rows {
            self.skip_rows();
        }
        &self.text[first.start..end]
    }

    /// The rows of a `COPY … FROM STDIN` follow it in the script.
    fn skip_rows(&mut self) {
        let rest = &self.text[self.lexer.at..];
        let is_end = |(at, _): &(usize, _)| rest[at + 3..].starts_with(['\n', '\r']);
        self.lexer.at += rest.match_indices("\n\\.").find(is_end).map_or(rest.len(), |it| it.0 + 3);
    }
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Piece<'a>;

    fn next(&mut self) -> Option<Piece<'a>> {
        loop {
            let first = self.lexer.next()?;
            if self.is_command(&first) {
                return Some(Piece::Command(self.command(first)));
            }
            let statement = self.statement(first);
            if !statement.is_empty() {
                return Some(Piece::Statement(statement));
            }
        }
    }
}

/// The body of a routine or a trigger, whose statements are stored and not carried out.
#[derive(Default)]
struct Body<'a> {
    is_routine: bool,
    /// It is a table or the like, whose columns may have any name.
    is_other: bool,
    depth: usize,
    before_end: usize,
    previous: Option<Lexeme<'a>>,
}

impl<'a> Body<'a> {
    fn follow(&mut self, lexeme: &Lexeme<'a>, dialect: Dialect) {
        if self.is_other {
            return;
        }
        let previous = self.previous.replace(*lexeme);
        let follows = |words| previous.is_some_and(|it| it.is(words));
        let opener = if dialect == Dialect::Postgres { "ATOMIC" } else { "BEGIN" };
        if !self.is_routine {
            (self.is_routine, self.is_other) = (lexeme.is(ROUTINES), lexeme.is("TABLE|VIEW|INDEX"));
        } else if follows(".") {
            // A column's name.
        } else if lexeme.is(opener) || (lexeme.is("CASE") && !follows("END")) {
            self.depth += 1;
        } else if lexeme.is("END") {
            self.before_end = self.depth;
            self.depth = self.depth.saturating_sub(1);
        } else if follows("END") && lexeme.is("IF|LOOP|WHILE|REPEAT|FOR") {
            // Their openings were not counted.
            self.depth = self.before_end;
        }
    }
}
