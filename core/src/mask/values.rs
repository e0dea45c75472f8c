//! A set of secret values, and the search for them in text.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::MASK;
use super::assignment::MIN_BYTES;
use super::extract::Secret;

const MAX_SPELLINGS: usize = 50_000;
/// Of a longer value, each part of this size is a value.
const MAX_VALUE_BYTES: usize = 1024;
const MAX_FILES: usize = 1024;
const MIN_BASE64_BYTES: usize = 10;
const BASE64_LINE_BYTES: usize = 76;
const QUOTING: &[u8] = b"\\'\"";

/// Secrets, each found in text as it is, in any quoting, URL-encoded or in base64.
///
/// A hash table by prefix takes no time to build and can grow during a run, unlike an automaton.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct SecretValues {
    by_prefix: FxHashMap<[u8; MIN_BYTES], Vec<Vec<u8>>>,
    spellings: usize,
    /// The hashes of each secret file's lines.
    files: Vec<FxHashSet<u64>>,
}

impl fmt::Debug for SecretValues {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SecretValues").finish_non_exhaustive()
    }
}

impl SecretValues {
    /// Takes the secrets among environment variables.
    pub fn of_variables<S: AsRef<str>>(variables: impl IntoIterator<Item = (S, S)>) -> Self {
        let mut values = Self::default();
        Secret::among(variables).iter().for_each(|secret| values.add_value(&secret.value));
        values
    }

    /// Takes the secrets in a secret file: variables, INI, YAML, JSON, PEM or a bare token.
    pub fn of_file(content: &str) -> Self {
        let mut values = Self::default();
        Secret::in_file(content).iter().for_each(|secret| values.add_value(&secret.value));
        values.add_file(line_hashes(content));
        // These parts are the lines that `base64` writes, and also cover its output unwrapped.
        for part in BASE64_STANDARD.encode(content).as_bytes().chunks(BASE64_LINE_BYTES) {
            values.add_spelling(part.to_vec());
        }
        values
    }

    /// Takes the secrets in `text`, given the length of the one, if any, that a text starts with.
    pub fn recognised(text: &str, length_at: impl Fn(&[u8]) -> Option<usize>) -> Self {
        let mut values = Self::default();
        for text in [text.as_bytes(), &unquoted(text.as_bytes()).0] {
            for rest in (0..text.len()).map(|start| &text[start..]) {
                if let Some(length) = length_at(rest) {
                    values.add_spelling(rest[..length].to_vec());
                }
            }
        }
        values
    }

    /// Takes the secret files that `text` has lines of, given [`Self::files`] in a disguise.
    pub fn recognised_files(
        text: &str,
        files: &[FxHashSet<u64>],
        disguise: impl Fn(u64) -> u64,
    ) -> Self {
        let mut values = Self::default();
        if files.is_empty() {
            return values;
        }
        let lines: FxHashMap<_, _> =
            line_hashes(text).into_iter().map(|it| (disguise(it), it)).collect();
        for file in files.iter().filter(|file| file.iter().any(|line| lines.contains_key(line))) {
            // A line that stays disguised matches nothing, but counts towards the file's length.
            values.add_file(file.iter().map(|line| *lines.get(line).unwrap_or(line)).collect());
        }
        values
    }

    pub fn spellings(&self) -> impl Iterator<Item = &[u8]> {
        self.by_prefix.values().flatten().map(Vec::as_slice)
    }

    /// The hashes of each secret file's lines.
    pub fn files(&self) -> &[FxHashSet<u64>] {
        &self.files
    }

    pub(super) fn count(&self) -> usize {
        self.spellings + self.files.len()
    }

    pub fn extend(&mut self, other: Self) {
        other.by_prefix.into_values().flatten().for_each(|spelling| self.add_spelling(spelling));
        other.files.into_iter().for_each(|lines| self.add_file(lines));
    }

    /// Where the secrets are in `text`, in order and without overlap.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        if self.by_prefix.is_empty() {
            return Vec::new();
        }
        let mut found = self.find_exactly(text);
        if text.iter().any(|byte| QUOTING.contains(byte) || b"%+".contains(byte)) {
            let (plain, places) = unquoted(text);
            let in_text = |it: Range<usize>| places[it.start].start..places[it.end - 1].end;
            found.extend(self.find_exactly(&plain).into_iter().map(in_text));
        }
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        found
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.find(text.as_bytes());
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
        for secret in found {
            masked.push_str(&text[copied..text.floor_char_boundary(secret.start).max(copied)]);
            masked.push_str(MASK);
            copied = text.ceil_char_boundary(secret.end);
        }
        Cow::Owned(masked + &text[copied..])
    }

    /// Whether `text` is made of lines of one secret file, or holds most of them.
    pub fn is_copy_of_file(&self, text: &str) -> bool {
        if self.files.is_empty() {
            return false;
        }
        let lines = line_hashes(text);
        self.files.iter().any(|file| match file.intersection(&lines).count() {
            0 => false,
            shared => shared == lines.len() || (shared > 1 && 2 * shared > file.len()),
        })
    }

    fn find_exactly(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for (start, prefix) in text.windows(MIN_BYTES).enumerate() {
            let spellings = self.by_prefix.get(prefix).into_iter().flatten();
            let here = spellings.filter(|spelling| text[start..].starts_with(spelling));
            let ranges = here.map(|spelling| start..start + spelling.len());
            found.extend(ranges.filter(|range| !is_part_of_word(text, range)));
        }
        found
    }

    fn add_value(&mut self, value: &str) {
        for part in value.as_bytes().chunks(MAX_VALUE_BYTES) {
            self.add_spelling(part.to_vec());
            self.add_spelling(unquoted(part).0);
            // Within a longer text, base64 spells a value in one of three ways, by its offset.
            for aligned in (0..3).filter_map(|skipped| part.get(skipped..)) {
                let encoded = BASE64_STANDARD_NO_PAD.encode(&aligned[..aligned.len() / 3 * 3]);
                if encoded.len() >= MIN_BASE64_BYTES {
                    self.add_spelling(encoded.into());
                }
            }
        }
    }

    fn add_spelling(&mut self, spelling: Vec<u8>) {
        let Some(&prefix) = spelling.first_chunk().filter(|_| self.spellings < MAX_SPELLINGS)
        else {
            return;
        };
        let alike = self.by_prefix.entry(prefix).or_default();
        if !alike.contains(&spelling) {
            alike.push(spelling);
            self.spellings += 1;
        }
    }

    fn add_file(&mut self, lines: FxHashSet<u64>) {
        if !lines.is_empty() && self.files.len() < MAX_FILES && !self.files.contains(&lines) {
            self.files.push(lines);
        }
    }
}

/// A password that is a short plain word is not masked inside a longer word.
fn is_part_of_word(text: &[u8], found: &Range<usize>) -> bool {
    let neighbours = [found.start.checked_sub(1), Some(found.end)];
    found.len() < 2 * MIN_BYTES
        && text[found.clone()].iter().all(u8::is_ascii_lowercase)
        && neighbours.iter().filter_map(|&at| text.get(at?)).any(u8::is_ascii_lowercase)
}

/// `text` without quotes, backslashes and URL-encoding, and where in it each byte came from.
pub(super) fn unquoted(text: &[u8]) -> (Vec<u8>, Vec<Range<usize>>) {
    let (mut plain, mut places) = (Vec::new(), Vec::<Range<usize>>::new());
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    for (at, &byte) in text.iter().enumerate() {
        let (mut byte, mut start) = (byte, at);
        // A loop, since text may be encoded twice.
        while let [.., b'%', high] = plain[..]
            && let Some((high, low)) = digit(high).zip(digit(byte))
        {
            let kept = plain.len() - 2;
            (byte, start) = (high << 4 | low, places[kept].start);
            plain.truncate(kept);
            places.truncate(kept);
        }
        if !QUOTING.contains(&byte) {
            plain.push(if byte == b'+' { b' ' } else { byte });
            places.push(start..at + 1);
        }
    }
    (plain, places)
}

fn line_hashes(text: &str) -> FxHashSet<u64> {
    let lines = text.lines().map(|line| line.trim().trim_start_matches("export "));
    let telling = lines.filter(|line| line.len() > 2 && !line.starts_with(['#', '-']));
    telling.map(|line| xxh3_64(line.as_bytes())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::text::shell_join;

    const KEY_LINE: &str = "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg0123456789abcdEF";

    #[test]
    fn a_value_is_found_in_each_spelling() {
        let password = r#"it's a "p@ss\w0rd"/é!"#;
        let values = SecretValues::of_variables([("DB_PASSWORD", password)]);
        for (text, expected) in [
            (format!("x {password} y"), "x [masked] y"),
            (shell_join(&["x", password]), "x '[masked]'"),
            (shell_join(&[shell_join(&[password])]), r"''\''[masked]'\'''"),
            (Value::from(password).to_string(), r#""[masked]""#),
            ("?p=it%27s+a%20%22p%40ss%5cw0rd%22%2F%C3%A9%21&q".into(), "?p=[masked]&q"),
        ] {
            assert_eq!(values.mask(&text), expected);
        }
        for user in ["a:", "ab:", "abc:"] {
            let header = BASE64_STANDARD.encode([user, password].concat());
            assert!(values.mask(&header).contains(MASK), "{user}");
        }
    }

    #[test]
    fn only_secrets_are_taken_from_the_environment() {
        let key = format!("-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n-----END PRIVATE KEY-----");
        for (name, value, text, is_secret) in [
            ("PGPASSWORD", "hunter2", "hunter2", true),
            ("SLACK_WEBHOOK_URL", "https://h/abc", "https://h/abc", true),
            ("DATABASE_URL", "postgres://app:s3%40cret@db/app", "s3@cret", true),
            ("STRIPE", "Zx81kQ0pLm27Vb45Nc", "Zx81kQ0pLm27Vb45Nc", true),
            ("DEPLOY", &key, KEY_LINE, true),
            ("GCP_CREDENTIALS", r#"{"client_secret": "abc-def-1"}"#, "abc-def-1", true),
            ("DB_PASS", "marble", "marble", true),
            ("DB_PASS", "marble", "marbles", false),
            ("DB_PASSWORD", "postgres", "postgres", false),
            ("API_TOKEN", "test", "test", false),
            ("PWD", "/home/me/app", "/home/me/app", false),
            ("SSH_AUTH_SOCK", "agent.1234", "agent.1234", false),
            ("MAX_TOKENS", "2000000", "2000000", false),
            ("GITHUB_SHA", &"0a1b".repeat(10), &"0a1b".repeat(10), false),
            ("GIT_AUTHOR_NAME", "Some Body", "Some Body", false),
        ] {
            let values = SecretValues::of_variables([(name, value)]);
            assert_eq!(values.mask(text) == MASK, is_secret, "{name}");
        }
    }

    #[test]
    fn only_secrets_are_taken_from_a_file() {
        let values = SecretValues::of_file(&format!(
            "export A_TOKEN='one two' # note\r\nUPSTREAM=correct-horse-battery\n# OLD_KEY=retired1\n\
             NODE_ENV=development\nAPP_NAME=billing-service\nAPI=https://example.com/v1\nPORT=3000\n\
             KEY=\"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\nshortEnd012345==\n-----END PRIVATE KEY-----\"\n\
             machine h login me password netrc-pw\nh:5432:db:me:pgpass-pw\n"
        ));
        for secret in [
            "one two",
            "correct-horse-battery",
            "retired1",
            KEY_LINE,
            "shortEnd012345==",
            "netrc-pw",
            "pgpass-pw",
        ] {
            assert_eq!(values.mask(secret), MASK, "{secret}");
        }
        let plain = "development billing-service https://example.com/v1 3000 note";
        assert_eq!(values.mask(plain), plain);
    }

    #[test]
    fn a_copy_is_whole_partial_or_encoded() {
        let content = "PIN=1234\nDEBUG=1\nNAME=app\n";
        let values = SecretValues::of_file(content);
        assert_eq!(values.mask(&BASE64_STANDARD.encode(content)), MASK);
        for copy in [content, "export PIN=1234\n", &format!("notes\n{content}more\n")] {
            assert!(values.is_copy_of_file(copy), "{copy}");
        }
        for other in ["", "DEBUG=1\nmake test\n"] {
            assert!(!values.is_copy_of_file(other), "{other}");
        }
    }
}
