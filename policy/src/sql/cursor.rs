//! Walks over sqlparser's tokens.

use sqlparser::tokenizer::Token;

const MAX_QUOTED_BYTES: usize = 160;

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [Token]);

impl Cursor<'_> {
    pub fn is_at(&self, choices: &str) -> bool {
        self.0.first().is_some_and(|token| is_word(token, choices))
    }

    pub fn skip(&mut self) -> bool {
        self.0.split_off_first().is_some()
    }

    pub fn eat(&mut self, choices: &str) -> bool {
        self.is_at(choices) && self.skip()
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        self.0.first() == Some(token) && self.skip()
    }

    /// Takes all of these words in order, or none.
    pub fn eat_all(&mut self, words: &str) -> bool {
        let mut ahead = *self;
        let are_there = words.split(' ').all(|word| ahead.eat(word));
        if are_there {
            *self = ahead;
        }
        are_there
    }

    /// What follows the first such word outside parentheses.
    pub fn after(&self, word: &str) -> Option<Self> {
        outermost(self.0).find(|&at| is_word(&self.0[at], word)).map(|at| Self(&self.0[at + 1..]))
    }
}

pub fn is_word(token: &Token, choices: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none()
        && choices.split('|').any(|choice| choice.eq_ignore_ascii_case(&word.value)))
}

/// The positions of the tokens outside parentheses, and of each outermost opening one.
pub fn outermost(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    (0..tokens.len()).filter(move |&at| {
        let is_outside = depth == 0 && (at == 0 || tokens[at - 1] != Token::Period);
        match tokens[at] {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outside
    })
}

/// What the parentheses at the start hold.
pub fn inside(tokens: &[Token]) -> Option<&[Token]> {
    let [Token::LParen, rest @ ..] = tokens else { return None };
    let mut depth = 1_usize;
    let end = rest.iter().position(|token| {
        depth = depth + usize::from(*token == Token::LParen) - usize::from(*token == Token::RParen);
        depth == 0
    });
    Some(&rest[..end.unwrap_or(rest.len())])
}

pub fn string(token: &Token) -> Option<&str> {
    match token {
        Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) => Some(text),
        _ => None,
    }
}

/// The start of a statement, for a receipt. Its strings may be anybody's data, and are left out.
pub fn quote(tokens: &[Token]) -> String {
    let (mut text, mut is_joined) = (String::new(), true);
    for token in tokens {
        if text.len() > MAX_QUOTED_BYTES {
            break;
        }
        let joins = matches!(token, Token::Comma | Token::Period | Token::RParen);
        text.extend((!is_joined && !joins).then_some(' '));
        is_joined = matches!(token, Token::Period | Token::LParen);
        let word = token.to_string();
        let is_data = !matches!(token, Token::Word(_)) && word.contains(['\'', '"']);
        text.push_str(if is_data {
            "'…'"
        } else {
            &word[..word.floor_char_boundary(MAX_QUOTED_BYTES)]
        });
    }
    text
}
