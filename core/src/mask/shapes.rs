//! Finds secrets by how they look, or by what stands before them.

use std::borrow::Cow;
use std::sync::OnceLock;

use regex::{Captures, Regex};

use super::{MASK, assignment};

/// PEM wraps a key at 64 characters, OpenSSH at 70 and `base64` at 76.
const KEY_LINE_BYTES: [usize; 3] = [64, 70, 76];
/// A line with more is a path.
const MAX_SLASHES: usize = 7;

/// The last group that matched is the secret. With a group called `name`, it is one only if that
/// name and its value say so.
struct Shape {
    /// Lower-case text of which a match holds one, so that most runs compile no regex at all.
    hints: &'static [&'static str],
    pattern: &'static str,
    regex: OnceLock<Regex>,
}

const fn shape(hints: &'static [&'static str], pattern: &'static str) -> Shape {
    Shape { hints, pattern, regex: OnceLock::new() }
}

static SHAPES: [Shape; 22] = [
    shape(
        &["private key"],
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.+?)(?:-----END [A-Z ]*PRIVATE KEY|\z)",
    ),
    // A diff may show the end of a key without its start.
    shape(
        &["private key"],
        r#"([A-Za-z0-9/][A-Za-z0-9+/=]{3,})(?:\\n|[ \r\n"',+-])*-----END [A-Z ]*PRIVATE KEY"#,
    ),
    shape(
        &["authorization", "bearer "],
        r#"(?i-u:authorization["']?:\s*["']?(?:(?:basic|bearer|token) +)?|\bbearer +)([A-Za-z0-9._~+/=-]{8,})"#,
    ),
    shape(
        &["://"],
        r"https?://([A-Za-z0-9%._~+=-]{8,})(?::|:x-oauth-basic)?@|://[^/:@ \n]*:([^/ \n]+)@",
    ),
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
            (?:["']?\]?\ *(?:=>|:=|=)\ *|["']?:\ +|["']:)
            (?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'=>$&;,(){}][^\s"'&;,()]*))"#,
    ),
    // Names such as `SECRET_KEY_BASE` and `AccountKey`.
    shape(
        &["pass", "secret", "token", "key", "credential", "salt", "auth"],
        r#"(?x-u)(?<name>\w*(?i:pass|secret|token|key|credential|salt|auth)\w*)
            (?u:["']?\]?\ *(?:=>|:=|=|:)\ *(?:"([^"\n]+)"|'([^'\n]+)')
              | =([A-Za-z0-9+/_~-][A-Za-z0-9+/=_.~!@%*-]*)
              | (?:\ =|:)\ +([A-Za-z+/_-]*[0-9][A-Za-z0-9+/=_-]{8,}))"#,
    ),
    // A name and a value as two arguments, as in PHP's `define` or in `setenv`.
    shape(
        &["pass", "secret", "token", "key", "salt"],
        r#"(?-u)\(\s*["'](?<name>[A-Z][A-Z0-9_]*)["']\s*,\s*(?u:"([^"\n]+)"|'([^'\n]+)')"#,
    ),
    // A name and a value as two fields, as in Kubernetes. A diff puts its mark between them.
    shape(
        &["value"],
        r#"(?-u)(?:name|key)"?: *["']?(?<name>[\w.-]+)["']?,?[\s+-]*"?value"?: *(?u:"([^"\n]+)"|'([^'\n]+)'|([^\s"']\S*))"#,
    ),
    shape(
        &["machine ", "login "],
        r#"(?-u:\bmachine +[!-~]+[\s+-]+(?:login +[!-~]+[\s+-]+)?|\bdefault[\s+-]+login +[!-~]+[\s+-]+)password +(?:"([^"\n]+)"|([^\s"'$][^\s"']*))"#,
    ),
    // Its `machine` may be out of sight, in a diff.
    shape(&["password "], r#"(?m)^[ +-][ \t]*password +([^\s"'$=]*[0-9][^\s"']*)[ \r]*$"#),
    shape(
        &["requirepass", "masterauth"],
        r#"(?:requirepass|masterauth) +(?:"([^"$\n][^"\n]*)"|'([^'\n]+)'|([^\s"'$][^\s"']*))"#,
    ),
    shape(&["</"], r"<(?i-u:[a-z_-]*(?:password|passphrase|secret|token|api_?key))>([^<>$\n]+)</"),
    shape(&["password '", "identified by"], r"(?i-u:password|identified by) '([^'\n]+)'"),
    shape(
        &["sig=", "signature="],
        r"[?&](?i-u:sig|(?:x-[a-z]+-)?signature)=([A-Za-z0-9%+/=_-]{16,})",
    ),
    shape(&["cookie: "], r#"(?i-u:cookie): ([A-Za-z0-9_.-]+=[^"'\n]+)"#),
    shape(
        &["login", "redis-cli", "valkey-cli", "mongo", "sqlcmd", "storepass", "keypass", "pass:"],
        r#"(?x)(?:
              (?:docker|podman|buildah|skopeo|helm|oras|oc|az)\ (?:[a-z]+\ )?login[^\n|;&]*?\ -p\ *
            | (?:redis|valkey)-cli[^\n|;&]*?\ (?:-a|--pass|(?i-u:auth))\ +
            | mongo(?:sh|dump|restore|export|import)?(?:\ [^\n|;&]*?)?\ -p\ +
            | sqlcmd[^\n|;&]*?\ -P\ *
            | \ -(?:store|key)pass\ +
            | \ -pass(?:in|out|word)?\ +pass:
            )(?:"([^"$\n][^"\n]*)"|'([^'\n]+)'|([^\s"'$-]\S*))"#,
    ),
    shape(
        &["config set", "configure set"],
        r#"config(?:ure)? set +\S*(?i-u:password|secret|token|_key) +["']?([^\s"'$-][^\s"']*)"#,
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

pub fn mask(text: &str) -> Cow<'_, str> {
    let lower_case = text.to_ascii_lowercase();
    // Each command passes through here, and most lack some letter of nearly every hint.
    let mut has_byte = [false; 256];
    lower_case.bytes().for_each(|byte| has_byte[usize::from(byte)] = true);
    let has_hint = |hint: &&str| {
        hint.bytes().all(|byte| has_byte[usize::from(byte)]) && lower_case.contains(hint)
    };
    let mut masked = without_key_lines(text);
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

/// Masks each line that is all base64 and as long as a key's, as in the context lines of a diff.
fn without_key_lines<'a>(text: &'a str) -> Cow<'a, str> {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let key_in = |line: &'a str| {
        let body = line.trim_end().trim_start_matches(['+', '-', ' ', '\t', '"', '\'']);
        let body = body.trim_end_matches([' ', '"', '\'', ',', '\\']).trim_end_matches("\\n");
        let body = body.strip_suffix("\\n\" +").unwrap_or(body);
        // A `+` that was trimmed as the diff's mark may have been the key's.
        let is_as_long = |&bytes: &usize| (bytes - 2..=bytes).contains(&body.len());
        let is_key = KEY_LINE_BYTES.iter().any(is_as_long)
            && body.bytes().all(is_base64)
            && assignment::looks_random(&body.replace(['+', '/'], ""))
            && body.matches('/').count() < MAX_SLASHES;
        is_key.then_some(body)
    };
    if text.lines().all(|line| key_in(line).is_none()) {
        return Cow::Borrowed(text);
    }
    let hide = |line| key_in(line).map_or_else(|| line.to_owned(), |key| line.replace(key, MASK));
    text.split_inclusive('\n').map(hide).collect()
}

fn hide_last_group(captures: &Captures<'_>) -> String {
    let whole = captures.get_match();
    let secret = captures.iter().flatten().last().unwrap_or(whole);
    let mut text = whole.as_str().to_owned();
    let is_secret = |name: regex::Match<'_>| {
        let (name, value) = (name.as_str(), secret.as_str());
        // Code is full of names like `primaryKey = "user_id"`.
        let is_identifier = name.ends_with("Key")
            && value.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-.:".contains(&byte));
        assignment::is_secret_name(name) && assignment::could_be_secret(value) && !is_identifier
    };
    if !captures.name("name").is_none_or(is_secret) {
        return text;
    }
    text.replace_range(secret.start() - whole.start()..secret.end() - whole.start(), MASK);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked() {
        let github = format!("echo ghp_{}", "a1".repeat(18));
        let context = format!(" {}\n aB3d==\n -----END PRIVATE KEY-----\n+x\n", "aB3d".repeat(16));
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
            ("SECRET_KEY_BASE=0a1b2c3d4e rails s", "SECRET_KEY_BASE=[masked] rails s"),
            ("secret_key_base: 0a1b2c3d4e5f", "secret_key_base: [masked]"),
            ("'password' => 'a b',", "'password' => '[masked]',"),
            ("env['API_TOKEN'] = 'abc'", "env['API_TOKEN'] = '[masked]'"),
            ("AccountName=a;AccountKey=Zm9v+YmFy==;x", "AccountName=a;AccountKey=[masked];x"),
            ("git clone https://0a1b2c3d4e@host/a", "git clone https://[masked]@host/a"),
            ("docker login -u me -p abc host", "docker login -u me -p [masked] host"),
            ("redis-cli -h db -a 'a b' ping", "redis-cli -h db -a '[masked]' ping"),
            ("<password>abc</password>", "<password>[masked]</password>"),
            ("ALTER USER a PASSWORD 'abc'", "ALTER USER a PASSWORD '[masked]'"),
            ("npm config set //h/:_authToken abc", "npm config set //h/:_authToken [masked]"),
            ("define( 'DB_PASSWORD', 'copper finch' );", "define( 'DB_PASSWORD', '[masked]' );"),
            (
                "+- name: DB_PASSWORD\n+  value: copper1\n",
                "+- name: DB_PASSWORD\n+  value: [masked]\n",
            ),
            (
                r#"{"name": "API_TOKEN", "value": "copper1"}"#,
                r#"{"name": "API_TOKEN", "value": "[masked]"}"#,
            ),
            ("machine x login y password copper", "machine x login y password [masked]"),
            (
                "+machine x\n+ login y\n+ password copper",
                "+machine x\n+ login y\n+ password [masked]",
            ),
            ("redis-server --requirepass copper", "redis-server --requirepass [masked]"),
            (&context, " [masked]\n [masked]\n -----END PRIVATE KEY-----\n+x\n"),
            (&github, "echo [masked]"),
            (&amazon, "id [masked]"),
        ] {
            assert_eq!(mask(text), expected);
            assert_eq!(mask(expected), expected, "masking twice changes nothing");
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        for text in [
            "cargo test task-runner-integration",
            "--max-tokens=5000",
            "if token == other: pass",
            "TOKEN_FILE=secrets.txt KEYBOARD=english author='Some Body' ./run",
            "tokenizer = load(name); token_count = 5",
            "git clone ssh://git@host/a && docker run -p 80:80 app",
            "primaryKey: 'user_id', token_budget = '200000'",
            "define('DB_NAME', 'wordpress'); get('token', 'fallback')",
            "- name: LOG_LEVEL\n  value: verbose",
            "sorted(items, key=len)",
            "TOKEN=$CI_TOKEN ./deploy",
            "mkdir -p out && curl https://example.com:8080/a",
            "pytest tests/test_password.py::test_reset",
        ] {
            assert_eq!(mask(text), text);
        }
    }
}
