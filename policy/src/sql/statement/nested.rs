//! Statements that carry out others.

use edward_core::database::{Change, Target};
use sqlparser::tokenizer::Token;

use super::{Reader, VERBS};
use crate::sql::cursor::{Cursor, inside, is_word, outermost, string};
use crate::sql::lexer;

const MAX_VARIABLES: usize = 256;
/// A statement within a block comes after one of these.
const OPENERS: &str = "BEGIN|ATOMIC|THEN|ELSE|LOOP|DO|REPEAT";

impl Reader {
    pub(super) fn wrapper(&mut self, mut rest: Cursor<'_>) {
        let (tokens, start) = (rest.0, self.changes.len());
        let verb = outermost(tokens).skip(1).find(|&at| is_word(&tokens[at], VERBS));
        let (head, inner) = tokens.split_at(verb.unwrap_or(tokens.len()));
        if let Some(query) = inside(&tokens[usize::from(rest.is_at("COPY"))..]) {
            self.parse(query);
        } else if rest.is_at("WITH") {
            outermost(head).filter_map(|at| inside(&head[at..])).for_each(|it| self.parse(it));
            self.parse(inner);
        } else if rest.is_at("EXPLAIN|ANALYZE") {
            let is_off = |it: &[Token]| is_word(&it[0], "ANALYZE") && is_word(&it[1], "FALSE|OFF");
            if head.iter().any(|it| is_word(it, "ANALYZE|ANALYSE")) && !head.windows(2).any(is_off)
            {
                self.parse(inner);
            }
        } else if rest.is_at("DO") && !self.is_mysql() {
            // Its language may be named in quotes too.
            for body in tokens.iter().filter_map(string) {
                self.block(&self.tokens(&lexer::plain(body, self.syntax)));
            }
            self.changes.push(Change::SetsPath);
        } else if rest.is_at("EXECUTE|PREPARE") && inner.is_empty() {
            self.dynamic(rest.after("FROM").unwrap_or(Cursor(&tokens[1..])));
        } else if rest.is_at("SET") && rest.after("STATEMENT").is_none() {
            let commas = outermost(tokens).filter(|&at| tokens[at] == Token::Comma);
            let bounds: Vec<_> = [0].into_iter().chain(commas).chain([tokens.len()]).collect();
            bounds.windows(2).for_each(|it| self.assign(&tokens[it[0] + 1..it[1]]));
        } else if rest.eat("PREPARE|SET|IF|BEGIN") {
            self.parse(inner);
        }
        // What is only prepared has not been made.
        if Cursor(tokens).is_at("PREPARE") {
            let inner = self.changes.split_off(start);
            self.changes
                .extend(inner.into_iter().filter(|it| matches!(it, Change::Destroys { .. })));
        }
    }

    fn assign(&mut self, tokens: &[Token]) {
        let [Token::Word(variable), _, value @ ..] = tokens else { return };
        let (name, start) = (variable.value.to_lowercase(), self.changes.len());
        self.dynamic(Cursor(value));
        let harms: Vec<_> = self.changes.drain(start..).filter(Change::may_destroy).collect();
        self.variables.remove(&name);
        if !harms.is_empty() && self.variables.len() < MAX_VARIABLES {
            self.variables.insert(name, harms);
        }
    }

    fn block(&mut self, tokens: &[Token]) {
        for statement in tokens.split(|token| *token == Token::SemiColon) {
            let opens = |at: usize| at == 0 || is_word(&statement[at - 1], OPENERS);
            let starts = |&at: &usize| opens(at) && is_word(&statement[at], VERBS);
            // The query of `FOR row IN SELECT … LOOP` comes after no opener.
            if let Some(at) = outermost(statement).find(starts) {
                self.parse(&statement[at..]);
            }
        }
    }

    /// SQL in a string. Where the string is only its start, the names are not known.
    fn dynamic(&mut self, mut rest: Cursor<'_>) {
        rest.eat("IMMEDIATE");
        if let Some(Token::Word(word)) = rest.0.first()
            && let Some(harms) = self.variables.get(&word.value.to_lowercase())
        {
            return self.changes.extend(harms.iter().cloned());
        }
        let is_call = rest.eat("format|CONCAT") && rest.eat_token(&Token::LParen);
        let Some(text) = rest.0.first().and_then(string) else { return };
        let tail = &rest.0[1..];
        if !is_call && (tail.is_empty() || Cursor(tail).is_at("USING|INTO")) {
            return self.text(text);
        }
        let parts =
            tail.iter().filter_map(string).fold(text.to_owned(), |all, it| all + " x " + it);
        let start = self.changes.len();
        self.text(&format!("{} x", parts.replace('%', "x")));
        for change in self.changes.split_off(start) {
            if let Change::Destroys { harm, target, cascades, text } = change {
                let target = match target {
                    Target::Named(name) => self.unknown(name.kind),
                    other => other,
                };
                self.changes.push(Change::Destroys { harm, target, cascades, text });
            }
        }
    }
}
