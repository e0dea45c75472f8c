//! Cheap looks at shell text, which spare most of it from being parsed in a live run.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::flow::{DECODERS, DOWNLOADERS};
use super::rule::Live;
use super::{catalogue, pattern, secrets};

/// How far from a function's name its calls are looked for.
const REACH: usize = 256;
const WORD_ENDS: [char; 9] = [' ', '\t', '\n', ';', '|', '&', '(', ')', '{'];

/// The words of which one must occur for most rules on text to match.
static TRIGGERS: LazyLock<FxHashSet<&[u8]>> = LazyLock::new(|| {
    let on_text = catalogue::all().filter(|rule| matches!(rule.live, Live::Text | Live::Both));
    let patterns = on_text.flat_map(|rule| rule.commands).filter(|it| **it != catalogue::VIEWERS);
    let named = patterns.flat_map(|command| pattern::programs(command));
    let others = [DOWNLOADERS, DECODERS, "tcp udp"].into_iter().flat_map(|list| list.split(' '));
    named.chain(others).map(str::as_bytes).collect()
});

pub fn may_cross_a_line(text: &str) -> bool {
    has_a_trigger(text) || may_read_a_secret(text) || may_be_a_fork_bomb(text)
}

pub fn may_name_a_secret(text: &str) -> bool {
    [".env", "ENV_FILE", "env_file", ".key", ".pem"].iter().any(|part| text.contains(part))
}

fn has_a_trigger(text: &str) -> bool {
    let (triggers, mut name, mut length) = (&*TRIGGERS, [0; 32], 0);
    for byte in text.bytes().chain([b' ']) {
        match byte {
            b'\'' | b'"' | b'\\' => {}
            // With its colon, the scheme of a URL is not the program `https`.
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b':' => {
                name[length] = byte;
                length = (length + 1).min(name.len() - 1);
            }
            _ if length > 1 && triggers.contains(&name[..length]) => return true,
            _ => length = 0,
        }
    }
    false
}

fn first_word(text: &str) -> &str {
    let near = text[..text.floor_char_boundary(REACH)].trim_start();
    near.split(WORD_ENDS).next().unwrap_or_default().trim_matches(['\'', '"'])
}

fn may_read_a_secret(text: &str) -> bool {
    text.split('<').skip(1).any(|after| secrets::is_secret_file(first_word(after)))
}

fn may_be_a_fork_bomb(text: &str) -> bool {
    let brackets =
        text.match_indices('(').filter(|(at, _)| text[at + 1..].trim_start().starts_with(')'));
    let by_brackets = brackets.map(|(at, _)| {
        let before = text[text.ceil_char_boundary(at.saturating_sub(REACH))..at].trim_end();
        (
            before
                .rsplit(|it| WORD_ENDS.contains(&it) || it == '\'' || it == '"')
                .next()
                .unwrap_or_default(),
            at,
        )
    });
    let by_keyword = text
        .match_indices("function ")
        .map(|(at, keyword)| (first_word(&text[at + keyword.len()..]), at));
    by_brackets.chain(by_keyword).any(|(name, at)| {
        let body = &text[at..text.floor_char_boundary(at + REACH)];
        !name.is_empty()
            && body.split(name).skip(1).any(|after| after.trim_start().starts_with(['|', '&']))
    })
}

/// The words that follow what may be a `.` or `source` command.
pub fn sourced_files(text: &str) -> impl Iterator<Item = &str> {
    let verbs = text.match_indices("source ").chain(text.match_indices(". "));
    let starts_a_word = |at: usize| at == 0 || b" \t\n;&('\"".contains(&text.as_bytes()[at - 1]);
    let verbs = verbs.filter(move |&(at, _)| starts_a_word(at));
    verbs.map(|(at, verb)| first_word(&text[at + verb.len()..])).filter(|name| !name.contains('$'))
}
