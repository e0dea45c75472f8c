//! Masks secrets in text that is stored or sent.

use std::borrow::Cow;
use std::sync::OnceLock;

use regex::{Captures, Regex};
use serde_json::Value;

pub const MASK: &str = "[masked]";

/// The last group that matched is the secret.
struct Shape {
    /// Lower-case text of which a match holds one, so that most runs compile no regex at all.
    hints: &'static [&'static str],
    pattern: &'static str,
    regex: OnceLock<Regex>,
}

const fn shape(hints: &'static [&'static str], pattern: &'static str) -> Shape {
    Shape { hints, pattern, regex: OnceLock::new() }
}

static SHAPES: [Shape; 9] = [
    shape(
        &["private key"],
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.+?)(?:-----END [A-Z ]*PRIVATE KEY|\z)",
    ),
    shape(
        &["authorization", "bearer "],
        r#"(?i-u:authorization["']?:\s*["']?(?:(?:basic|bearer|token) +)?|\bbearer +)([A-Za-z0-9._~+/=-]{8,})"#,
    ),
    shape(&["://"], r"://[^/:@ \n]*:([^/ \n]+)@"),
    shape(
        &["hooks.slack.com", "/api/webhooks/"],
        r"(?:hooks\.slack\.com/[a-z]+|/api/webhooks)/([A-Za-z0-9/_-]+)",
    ),
    shape(
        &[
            "sk-",
            "_live_",
            "_test_",
            "ghp_",
            "gho_",
            "ghs_",
            "ghu_",
            "ghr_",
            "github_pat_",
            "glpat-",
            "xox",
            "npm_",
            "pypi-",
            "hf_",
            "akia",
            "asia",
            "aiza",
            "eyj",
        ],
        r"(?x)(?-u:\b)(
            (?:sk-|[sr]k_(?:live|test)_|github_pat_|glpat-|xox[a-z]-|pypi-Ag|AIza)[A-Za-z0-9_-]{12,}
            | (?:gh[posur]|npm|hf)_[A-Za-z0-9]{16,}
            | A[KS]IA[0-9A-Z]{16}
            | eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*
        )",
    ),
    shape(
        &["pass", "pwd", "secret", "token", "key", "credential"],
        r#"(?x)(?i-u:pass(?:word|wd|phrase)|[_-]pass|_pwd|secret|token|credentials?|apikey|[_-]key)
            (?:["']?\ *=\ *|["']?:\ +|["']:)
            (?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'=$&;,(){}][^\s"'&;,()]*))"#,
    ),
    shape(
        &["--pass", "secret", "token", "-key"],
        r#"--[a-z-]*(?:password|passphrase|secret|token|api-key|access-key) +(?:"([^"\n]+)"|'([^'\n]+)'|([^\s$-]\S*))"#,
    ),
    shape(
        &["mysql", "mariadb", "sshpass"],
        r"(?:(?:mysql|mariadb)[^\n|;&]* -p|sshpass +-p *)(\S+)",
    ),
    shape(&["curl"], r#"curl[^\n|;&]* (?:-u *|--user[ =])["']?[^: \n]+:([^\s"']+)"#),
];

pub fn secrets(text: &str) -> Cow<'_, str> {
    let lower_case = text.to_ascii_lowercase();
    // Each command passes through here, and most lack some letter of nearly every hint.
    let mut has_byte = [false; 256];
    lower_case.bytes().for_each(|byte| has_byte[usize::from(byte)] = true);
    let has_hint = |hint: &&str| {
        hint.bytes().all(|byte| has_byte[usize::from(byte)]) && lower_case.contains(hint)
    };
    let mut masked = Cow::Borrowed(text);
    for shape in &SHAPES {
        if !shape.hints.iter().any(has_hint) {
            continue;
        }
        let regex =
            shape.regex.get_or_init(|| Regex::new(shape.pattern).expect("a tested pattern"));
        if let Cow::Owned(changed) = regex.replace_all(&masked, hide_last_group) {
            masked = Cow::Owned(changed);
        }
    }
    masked
}

/// Masks each string in a JSON value.
pub fn value(json: &mut Value) {
    match json {
        Value::String(text) => {
            if let Cow::Owned(masked) = secrets(text) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(value),
        Value::Object(fields) => fields.values_mut().for_each(value),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn hide_last_group(captures: &Captures<'_>) -> String {
    let whole = captures.get_match();
    let secret = captures.iter().flatten().last().unwrap_or(whole);
    let mut text = whole.as_str().to_owned();
    text.replace_range(secret.start() - whole.start()..secret.end() - whole.start(), MASK);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked() {
        let github = format!("echo ghp_{}", "a1".repeat(18));
        let amazon = format!("id AKIA{}", "Z".repeat(16));
        for (text, expected) in [
            ("DB_PASSWORD=hunter2 ./run", "DB_PASSWORD=[masked] ./run"),
            ("export OPENAI_API_KEY='a b'", "export OPENAI_API_KEY='[masked]'"),
            (r#"{"client_secret":"abc"}"#, r#"{"client_secret":"[masked]"}"#),
            ("password: hunter2", "password: [masked]"),
            ("tool --token abc --fast", "tool --token [masked] --fast"),
            (
                "curl -H 'Authorization: Bearer abcdefgh1'",
                "curl -H 'Authorization: Bearer [masked]'",
            ),
            ("curl -u me:hunter2 host", "curl -u me:[masked] host"),
            ("psql postgres://me:p@ss@db/app", "psql postgres://me:[masked]@db/app"),
            ("mysql -u root -phunter2 app", "mysql -u root -p[masked] app"),
            ("-----BEGIN PRIVATE KEY-----\nabc", "-----BEGIN PRIVATE KEY-----[masked]"),
            (
                "https://hooks.slack.com/services/T0/B0/x",
                "https://hooks.slack.com/services/[masked]",
            ),
            (&github, "echo [masked]"),
            (&amazon, "id [masked]"),
        ] {
            assert_eq!(secrets(text), expected);
            assert_eq!(secrets(expected), expected, "masking twice changes nothing");
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        for text in [
            "cargo test task-runner-integration",
            "--max-tokens=5000",
            "if token == other: pass",
            "sorted(items, key=len)",
            "TOKEN=$CI_TOKEN ./deploy",
            "mkdir -p out && curl https://example.com:8080/a",
            "pytest tests/test_password.py::test_reset",
        ] {
            assert_eq!(secrets(text), text);
        }
    }
}
