//! Reads a policy file as people really save one, and says where it is wrong.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use edward_core::text;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use super::{PolicyError, Trust};
use crate::suggest::did_you_mean;

const MAX_BYTES: usize = 1 << 20;

pub fn bytes(path: &Path, trust: Trust) -> Result<Vec<u8>, PolicyError> {
    let error = |cause: String| PolicyError::new(path, None, cause);
    // The user may name a pipe, but one left in the workspace would hang the launch.
    if path.is_dir() || (trust == Trust::Found && !path.is_file()) {
        return Err(error("is not a file; a policy is a YAML, JSON or TOML file".to_owned()));
    }
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|it| it.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    match read {
        Ok(length) if length <= MAX_BYTES => Ok(bytes),
        Ok(_) => Err(error("is larger than 1 MiB, the limit for a policy".to_owned())),
        Err(cause) => Err(error(format!("cannot be read: {cause}"))),
    }
}

/// The text, whatever its byte-order mark and line ends.
pub fn decode(bytes: &[u8], path: &Path) -> Result<String, PolicyError> {
    let text = text::decode(bytes).replace("\r\n", "\n");
    let text: String = text.chars().filter_map(as_it_looks).collect();
    // An accent in another encoding does no harm in a comment.
    let is_garbled = |line: &str| {
        let before = line.split_once('\u{fffd}').map(|(before, _)| before.trim_start());
        line.contains('\0')
            || before.is_some_and(|before| !before.contains('#') && !before.starts_with(['/', '*']))
    };
    match text.lines().position(is_garbled) {
        Some(index) => {
            Err(PolicyError::new(path, Some(index + 1), "is not UTF-8; save it as UTF-8"))
        }
        None => Ok(text.split_inclusive('\n').map(with_straight_quotes).collect()),
    }
}

/// Text that was pasted from a page or a chat has blanks that no editor shows.
fn as_it_looks(character: char) -> Option<char> {
    match character {
        '\r' => Some('\n'),
        '\u{1a}' | '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}' => {
            None
        }
        '\u{2010}' | '\u{2011}' => Some('-'),
        '\u{80}'.. if character.is_whitespace() => Some(' '),
        _ => Some(character),
    }
}

/// Values in a word processor's quotes would load, quotes and all, and match nothing.
fn with_straight_quotes(line: &str) -> Cow<'_, str> {
    const CURLY: [char; 2] = ['“', '”'];
    let outside = line.split_once(CURLY).zip(line.rsplit_once(CURLY));
    let wraps_values = outside.is_some_and(|((before, _), (_, after))| {
        before.trim_end().chars().next_back().is_none_or(|last| "-:=[{,".contains(last))
            && after.trim_start().chars().next().is_none_or(|next| "]},#".contains(next))
    });
    match wraps_values && !line.contains(['"', '\'']) {
        true => line.replace(CURLY, "\"").into(),
        false => line.into(),
    }
}

/// `T` is a `Document`, or a `Value` that tells which keys the file sets.
pub fn parse<T: DeserializeOwned + Default>(text: &str, path: &Path) -> Result<T, PolicyError> {
    let is_content = |line: &&str| !line.is_empty() && !line.starts_with('#') && *line != "---";
    let Some(first) = text.lines().map(str::trim).find(is_content) else {
        return Ok(T::default());
    };
    in_its_format(text, first, path).map_err(|(line, message)| {
        let line = line.filter(|&line| line > 0);
        let tree = in_its_format::<Value>(text, first, path).ok();
        match tree.and_then(|tree| UnknownName::first_in::<T>(&tree)) {
            Some(unknown) => unknown.advice(text, path, line),
            None => with_culprit(text, path, line, message.trim()),
        }
    })
}

fn in_its_format<T: DeserializeOwned + Default>(text: &str, first: &str, path: &Path) -> Parsed<T> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let looks_like_toml =
        first.starts_with('[') || first.split(':').next().is_some_and(|it| it.contains('='));
    match extension.as_str() {
        "json" => from_json(text),
        "toml" => from_toml(text),
        "yaml" | "yml" => from_yaml(text),
        _ if first.starts_with(['{', '/']) => from_json(text),
        _ if looks_like_toml => from_toml(text),
        _ => from_yaml(text),
    }
}

/// A line, if one is known, and the parser's own words.
type Parsed<T> = Result<T, (Option<usize>, String)>;

fn from_yaml<T: DeserializeOwned + Default>(text: &str) -> Parsed<T> {
    // A marker at the end starts no second document.
    let text = text.trim_end().strip_suffix("\n---").unwrap_or(text);
    serde_saphyr::from_str(text).map(Option::unwrap_or_default).map_err(|error| {
        let line = error.location().map(|location| location.line() as usize);
        let message = match error.without_snippet() {
            Error::UnknownAnchor { .. } => "a value that starts with * needs quotes".into(),
            error => UserMessageFormatter.format_message(error),
        };
        (line, message.into_owned())
    })
}

fn from_toml<T: DeserializeOwned + Default>(text: &str) -> Parsed<T> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        (before.map(|before| 1 + before.matches('\n').count()), error.message().to_owned())
    })
}

fn from_json<T: DeserializeOwned + Default>(text: &str) -> Parsed<T> {
    let json = strict_json(text);
    match json.trim_ascii_start().first() {
        None => Ok(T::default()),
        // serde would read a list as the keys' values, in order.
        Some(b'[') => Err((Some(1), "expected an object of keys and values".to_owned())),
        Some(_) => serde_json::from_slice(&json).map_err(|it| (Some(it.line()), it.to_string())),
    }
}

/// Blanks out comments and trailing commas, and leaves all else on its line.
fn strict_json(text: &str) -> Vec<u8> {
    let mut json = text.as_bytes().to_vec();
    let (mut at, mut comma, mut is_in_string) = (0, None, false);
    while at < json.len() {
        let comment = match (&json[at..], is_in_string) {
            ([b'#', ..] | [b'/', b'/', ..], false) => text[at..].lines().next().map(str::len),
            ([b'/', b'*', ..], false) => text[at + 2..].find("*/").map(|end| end + 4),
            _ => None,
        };
        if let Some(length) = comment {
            json[at..at + length].iter_mut().filter(|it| **it != b'\n').for_each(|it| *it = b' ');
        }
        match (json[at], is_in_string) {
            (b'\\', true) => at += 1,
            (b'"', _) => (is_in_string, comma) = (!is_in_string, None),
            (b' ' | b'\t' | b'\n', _) | (_, true) => {}
            (b',', _) => comma = Some(at),
            (b'}' | b']', _) => comma.take().into_iter().for_each(|comma| json[comma] = b' '),
            _ => comma = None,
        }
        at += 1;
    }
    json
}

fn with_culprit(text: &str, path: &Path, line: Option<usize>, message: &str) -> PolicyError {
    let culprit = line.and_then(|line| text.lines().nth(line - 1)).map(str::trim);
    let cause = match culprit.filter(|it| !it.is_empty() && it.len() < 80) {
        Some(culprit) => format!("{message}, in `{culprit}`"),
        None => message.to_owned(),
    };
    PolicyError::new(path, line, cause)
}

/// A key or a value that a policy does not have, with those that it has in that place.
struct UnknownName {
    kind: &'static str,
    word: String,
    expected: Vec<&'static str>,
}

impl UnknownName {
    /// Of the three parsers only YAML's reports this as data, and JSON is YAML.
    fn first_in<T: DeserializeOwned>(tree: &Value) -> Option<Self> {
        let error = serde_saphyr::from_str::<T>(&tree.to_string()).err()?;
        let (kind, word, expected) = match error.without_snippet() {
            Error::SerdeUnknownField { field, expected, .. } => ("key", field, expected),
            Error::SerdeUnknownVariant { variant, expected, .. } => ("value", variant, expected),
            _ => return None,
        };
        Some(Self { kind, word: word.clone(), expected: expected.clone() })
    }

    fn advice(self, text: &str, path: &Path, line: Option<usize>) -> PolicyError {
        let Self { kind, word, expected } = self;
        // The Python edward-guard's keys come last, and are no advice.
        let names = expected.into_iter().filter(|&name| name != "$schema");
        let names: Vec<&str> = names.take_while(|&name| name != "scorer").collect();
        let advice = did_you_mean(&word, names.iter().copied())
            .unwrap_or_else(|| format!("expected one of {}", names.join(", ")));
        let has_word =
            |line: &usize| text.lines().nth(line - 1).is_some_and(|it| it.contains(&word));
        let line = line.filter(has_word).or_else(|| line_of(text, &word)).or(line);
        PolicyError::new(path, line, format!("unknown {kind} `{word}`; {advice}"))
    }
}

/// The line that holds a value, as itself or with backslashes and quotes escaped.
pub fn line_of(text: &str, value: &str) -> Option<usize> {
    let value = value.lines().next()?;
    let escaped = value.replace('\\', r"\\").replace('"', "\\\"");
    let is_whole = |line: &str, at: usize, length: usize| {
        line[..at].trim_end().chars().next_back().is_none_or(|it| "-:=[{,'\"".contains(it))
            && line[at + length..]
                .trim_start()
                .chars()
                .next()
                .is_none_or(|it| ":=]},'\"#".contains(it))
    };
    let find = |must_be_whole: bool| {
        text.lines().position(|line| {
            let mut places = line.match_indices(value).chain(line.match_indices(&escaped));
            !line.trim_start().starts_with('#')
                && places.any(|(at, found)| !must_be_whole || is_whole(line, at, found.len()))
        })
    };
    find(true).or_else(|| find(false)).map(|index| index + 1)
}
