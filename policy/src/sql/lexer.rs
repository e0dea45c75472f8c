//! Finds the words, strings and comments of SQL, with no allocation.
//!
//! Every statement on a connection passes through here, and only the few that can do harm go on to
//! the parser.

use edward_core::database::{Dialect, Syntax};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Word,
    Number,
    /// A string or a quoted name, in which a backslash is an ordinary character.
    Quoted,
    /// One in which a backslash escapes the next character.
    Escaped,
    DollarQuoted,
    Sign,
}

#[derive(Clone, Copy, Debug)]
pub struct Lexeme<'a> {
    pub class: Class,
    pub text: &'a str,
    pub start: usize,
}

impl Lexeme<'_> {
    /// Whether it is one of these words or signs, which `|` separates.
    pub fn is(&self, choices: &str) -> bool {
        choices.split('|').any(|choice| choice.eq_ignore_ascii_case(self.text))
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    pub at: usize,
    syntax: Syntax,
    /// Within `/*! … */`, whose content MySQL carries out.
    is_in_live_comment: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, syntax: Syntax) -> Self {
        Self { text, at: 0, syntax, is_in_live_comment: false }
    }

    fn skip_blanks(&mut self) {
        let is_mysql = self.syntax.dialect == Dialect::MySql;
        loop {
            let rest = &self.text.as_bytes()[self.at..];
            let line = || rest.iter().position(|&it| it == b'\n' || (it == b'\r' && !is_mysql));
            self.at += match rest {
                [0..=b' ', ..] => 1,
                [0xef, 0xbb, 0xbf, ..] => 3,
                [b'-', b'-', b'!'..=u8::MAX, ..] if is_mysql => return,
                [b'-', b'-', ..] => line().unwrap_or(rest.len()),
                [b'#', ..] if is_mysql => line().unwrap_or(rest.len()),
                [b'/', b'*', b'!', tail @ ..] | [b'/', b'*', b'M', b'!', tail @ ..] if is_mysql => {
                    self.is_in_live_comment = true;
                    rest.len() - tail.len() + span(tail, |it| it.is_ascii_digit())
                }
                [b'*', b'/', ..] if self.is_in_live_comment => {
                    self.is_in_live_comment = false;
                    2
                }
                [b'/', b'*', ..] => comment(rest, self.syntax.dialect == Dialect::Postgres),
                _ => return,
            };
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Lexeme<'a>;

    fn next(&mut self) -> Option<Lexeme<'a>> {
        self.skip_blanks();
        let (start, Syntax { dialect, backslash_escapes }) = (self.at, self.syntax);
        let rest = &self.text.as_bytes()[start..];
        let has_dollars = matches!(dialect, Dialect::Postgres | Dialect::Other);
        let (class, length) = match rest {
            [] => return None,
            [b'e' | b'E', b'\'', ..] if has_dollars => {
                (Class::Escaped, 1 + quoted(&rest[1..], true))
            }
            [b'\'', ..] if backslash_escapes => (Class::Escaped, quoted(rest, true)),
            [b'"', ..] if backslash_escapes && !has_dollars => (Class::Escaped, quoted(rest, true)),
            [b'\'' | b'"', ..] => (Class::Quoted, quoted(rest, false)),
            [b'`', ..] if dialect != Dialect::Postgres => (Class::Quoted, quoted(rest, false)),
            [b'[', ..] if dialect == Dialect::Sqlite => {
                (Class::Quoted, rest.len().min(span(rest, |it| it != b']') + 1))
            }
            [b'$', ..] if has_dollars => match dollar_quoted(&self.text[start..]) {
                Some(length) => (Class::DollarQuoted, length),
                None => (Class::Number, 1 + span(&rest[1..], |it| it.is_ascii_digit())),
            },
            [b'0'..=b'9', ..] => (Class::Number, span(rest, is_in_word)),
            // MySQL's names may hold a `$` too, but its scripts more often end a statement with one.
            [first, ..] if is_in_word(*first) => {
                (Class::Word, span(rest, |it| is_in_word(it) || (it == b'$' && has_dollars)))
            }
            _ => (Class::Sign, 1),
        };
        self.at += length;
        Some(Lexeme { class, text: &self.text[start..self.at], start })
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn span(bytes: &[u8], holds: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|&byte| !holds(byte)).unwrap_or(bytes.len())
}

fn comment(bytes: &[u8], nests: bool) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match bytes[at..] {
            [] => break,
            [b'*', b'/', ..] => (at + 2, depth - 1),
            [b'/', b'*', ..] if nests => (at + 2, depth + 1),
            _ => (at + 1, depth),
        };
    }
    at
}

fn quoted(bytes: &[u8], escapes: bool) -> usize {
    let (quote, mut at) = (bytes[0], 1);
    loop {
        at += match bytes[at..] {
            [] => return at,
            [b'\\', _, ..] if escapes => 2,
            [first, second, ..] if first == quote && second == quote => 2,
            [first, ..] if first == quote => return at + 1,
            _ => 1,
        };
    }
}

fn dollar_quoted(text: &str) -> Option<usize> {
    let name = span(&text.as_bytes()[1..], is_in_word);
    let tag = text.get(..name + 2).filter(|tag| tag.ends_with('$'))?;
    if tag.as_bytes()[1].is_ascii_digit() {
        return None;
    }
    Some(text[tag.len()..].find(tag).map_or(text.len(), |at| at + 2 * tag.len()))
}

/// The text with no comments, and with each string in the one form that every dialect reads.
pub fn plain(text: &str, syntax: Syntax) -> String {
    let (mut plain, mut end) = (String::with_capacity(text.len()), 0);
    for lexeme in Lexer::new(text, syntax) {
        plain.extend((lexeme.start > end && end > 0).then_some(' '));
        end = lexeme.end();
        match lexeme.class {
            Class::Escaped => {
                let mut characters = lexeme.text.trim_start_matches(['e', 'E']).chars();
                while let Some(character) = characters.next() {
                    plain.push(match character {
                        '\\' => {
                            characters.next().filter(|it| !"\\'\"nrt".contains(*it)).unwrap_or(' ')
                        }
                        other => other,
                    });
                }
            }
            Class::DollarQuoted => {
                let tag = &lexeme.text[..lexeme.text[1..].find('$').map_or(0, |at| at + 2)];
                let body = &lexeme.text[tag.len()..];
                let body = body.strip_suffix(tag).unwrap_or(body);
                plain.push_str(&format!(" '{}'", body.replace('\'', "''")));
            }
            _ => plain.push_str(lexeme.text),
        }
    }
    plain
}
