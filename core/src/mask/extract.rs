//! Takes the secrets out of a secret file or an environment, each with its name.

use serde_json::Value;

use super::assignment::{self, MIN_BYTES, Source};

/// A key with more lines than this starts with its public half.
const LINES_OF_A_SHORT_KEY: usize = 8;

/// A value that may be a secret. It has no `Debug`, so that it cannot be logged.
#[derive(Clone)]
pub struct Secret {
    /// The variable or field that holds it. Empty for a bare token or key.
    pub name: String,
    pub value: String,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Assigned,
    InUrl,
    /// One line of a key, or of another value that has several.
    Line,
    /// A line that the public key or a certificate may have too.
    PublicLine,
}

impl Secret {
    pub fn among<S: AsRef<str>>(variables: impl IntoIterator<Item = (S, S)>) -> Vec<Self> {
        let mut found = Found::default();
        for (name, value) in variables {
            found.add_assignment(name.as_ref(), value.as_ref().trim(), Source::Environment);
        }
        found.0
    }

    /// Reads variables, INI, YAML, JSON, PEM or a bare token.
    pub fn in_file(content: &str) -> Vec<Self> {
        let mut found = Found::default();
        found.add_document(content);
        found.0
    }
}

#[derive(Default)]
struct Found(Vec<Secret>);

impl Found {
    fn add_document(&mut self, content: &str) {
        if let Ok(json @ Value::Object(_)) = serde_json::from_str(content) {
            return self.add_json("", &json);
        }
        let (mut is_public, mut key_start) = (false, None);
        for line in content.lines().map(str::trim) {
            if line.starts_with("-----") {
                is_public = line.starts_with("-----BEGIN") && !line.contains("PRIVATE");
            } else if !is_public {
                self.add_line(line);
            }
            if line.contains("PRIVATE KEY") && line.contains("-----BEGIN") {
                key_start = Some(self.0.len());
            } else if let Some(start) = key_start.take_if(|_| line.contains("-----END")) {
                self.mark_lines(start);
            }
        }
    }

    fn add_line(&mut self, line: &str) {
        // A secret that was commented out usually still works.
        let uncommented = line.trim_start_matches(['#', ';', ' ']);
        let statement = uncommented.strip_prefix("export ").unwrap_or(uncommented);
        let split = statement.split_once('=').or_else(|| statement.split_once(": "));
        self.add_url_credentials(split.map_or("", |(name, _)| name.trim()), statement);
        match split.filter(|(name, value)| !name.trim().contains(' ') && !is_padding(value)) {
            Some((name, value)) => {
                let value = without_quotes(value.trim());
                self.add_assignment(name.trim(), value, Source::SecretFile);
            }
            None if line != uncommented => {}
            // As in `.netrc`.
            None if line.contains(' ') => {
                let mut words = line.split_whitespace().skip_while(|word| *word != "password");
                self.add_assignment("password", words.nth(1).unwrap_or(""), Source::SecretFile);
            }
            None => match line.splitn(5, ':').nth(4) {
                // As in `.pgpass`.
                Some(password) => self.add_assignment("password", password, Source::SecretFile),
                None => self.add_assignment("", line.trim_matches(['"', '\'']), Source::SecretFile),
            },
        }
    }

    fn add_json(&mut self, name: &str, json: &Value) {
        match json {
            Value::String(text) => self.add_assignment(name, text, Source::Environment),
            Value::Array(items) => items.iter().for_each(|item| self.add_json(name, item)),
            Value::Object(fields) => fields.iter().for_each(|(name, it)| self.add_json(name, it)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn add_assignment(&mut self, name: &str, value: &str, source: Source) {
        self.add_url_credentials(name, value);
        let is_key = value.contains("PRIVATE KEY-----");
        if !is_key && !assignment::is_secret(name, value, source) {
            return;
        }
        if let Ok(json @ Value::Object(_)) = serde_json::from_str(value) {
            self.add_json("", &json);
        }
        if !is_key {
            self.add(name, value, Kind::Assigned);
        }
        // Each line of a key gives part of it away, and a diff shows lines.
        if is_key || value.contains('\n') {
            let lines = value.lines().flat_map(|line| line.split("\\n")).map(str::trim);
            let lines = lines.filter(|line| !line.contains("-----") && line.len() > 2 * MIN_BYTES);
            self.add_lines(name, &lines.collect::<Vec<_>>());
        }
    }

    fn add_url_credentials(&mut self, name: &str, text: &str) {
        for after_scheme in text.split("://").skip(1) {
            let authority = after_scheme.split(['/', ' ', '"', '\'']).next().unwrap_or_default();
            let Some((user, _host)) = authority.rsplit_once('@') else { continue };
            let (user, password) = user.split_once(':').unwrap_or((user, ""));
            if assignment::could_be_secret(password) {
                self.add(name, password, Kind::InUrl);
            }
            if assignment::looks_random(user) {
                self.add(name, user, Kind::InUrl);
            }
        }
    }

    fn add_lines(&mut self, name: &str, lines: &[&str]) {
        let start = self.0.len();
        lines.iter().for_each(|line| self.add(name, line, Kind::Line));
        self.mark_lines(start);
    }

    /// Says that all that was found from `start` on is the lines of one key.
    fn mark_lines(&mut self, start: usize) {
        let lines = &mut self.0[start..];
        let public = if lines.len() > LINES_OF_A_SHORT_KEY { lines.len() / 2 } else { 0 };
        for (position, line) in lines.iter_mut().enumerate() {
            line.kind = if position < public { Kind::PublicLine } else { Kind::Line };
        }
    }

    fn add(&mut self, name: &str, value: &str, kind: Kind) {
        self.0.push(Secret { name: name.to_owned(), value: value.to_owned(), kind });
    }
}

/// The value alone, without its quotes or a comment after it.
fn without_quotes(value: &str) -> &str {
    match value.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => {
            let inner = &value[1..];
            let closes = |&(at, _): &(usize, &str)| {
                let after = inner[at + 1..].trim_start();
                after.is_empty() || after.starts_with('#') || after == ";" || after == ","
            };
            inner.match_indices(quote).find(closes).map_or(inner, |(at, _)| &inner[..at])
        }
        _ => value.split(" #").next().unwrap_or(value).trim_end(),
    }
}

/// What follows the first `=` in a line of base64.
fn is_padding(value: &str) -> bool {
    matches!(value.trim_end_matches(['"', '\'']), "" | "=")
}
