//! The one definition of a secret file, for the rules, the file guard, saving and masking.

use std::path::Path;

/// How much of a file [`is_secret`] needs to see.
pub const HEAD_BYTES: u64 = 64 << 10;

const ENV_FILES: &[&str] =
    &[".env", ".env.*", ".env-*", ".env_*", ".envrc", "*.env", ".dev.vars", ".secrets"];
const TEMPLATES: &[&str] = &[
    "*example*",
    "*sample*",
    "*template*",
    "*.tmpl",
    "*.tpl",
    "*.dist",
    "*.defaults",
    "*.schema",
    "*.d.ts",
];
const SHARED_STAGES: &[&str] =
    &["dev", "development", "test", "testing", "ci", "e2e", "docker", "default", "shared"];
const KEYS: &[&str] = &[
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.jks",
    "*.keystore",
    "*.ppk",
    "*.p8",
];
const PUBLIC_KEYS: &[&str] =
    &["*.pub", "*pubkey*", "*public*", "pub.*", "*_pub.*", "*-pub.*", "*.pub.*"];
const CERTIFICATES: &[&str] = &[
    "*cert*", "*chain*", "ca.pem", "ca-*", "*-ca.pem", "*_ca.pem", "*CA.pem", "*bundle*", "*crl*",
    "*csr*", "*crt*", "dh*",
];
/// Where tools keep logins. These match the whole path.
const LOGINS: &[&str] = &[
    "*.aws/credentials",
    "*.netrc",
    "*.pgpass",
    "*.pypirc",
    "*.git-credentials",
    "*.docker/config.json",
    "*.kube/config",
    "*.config/gh/hosts.yml",
    "*application_default_credentials.json",
    "*.vault-token",
    "*.cargo/credentials*",
    "/etc/shadow",
    "*.gnupg/private-keys*",
    "*.ssh/id_*",
];
/// Names that harmless files go by too, each with the text that shows a secret in it.
const AMBIGUOUS: &[(&str, &[&str])] = &[
    ("*.pem", &["PRIVATE KEY"]),
    (".npmrc", &["_authToken=", "_auth=", "_password="]),
    ("*credentials*.json", SECRET_FIELDS),
    ("*service-account*.json", SECRET_FIELDS),
    ("*service_account*.json", SECRET_FIELDS),
    ("client_secret*.json", SECRET_FIELDS),
];
const SECRET_FIELDS: &[&str] = &["PRIVATE KEY", "\"client_secret\"", "\"refresh_token\""];
const FOLDERS: &[&str] = &[".ssh", ".aws", ".gnupg", ".kube", ".azure"];

/// Whether `path` is an environment file, a private key or a tool's stored login, as opposed to a
/// template, a public key or a certificate.
///
/// `head` gives the first [`HEAD_BYTES`] of the file. It is called only where the name leaves the
/// question open, as with `.pem`; if it gives `None`, the name decides.
pub fn is_secret(path: &Path, head: impl FnOnce() -> Option<Vec<u8>>) -> bool {
    let whole = path.to_string_lossy();
    let name = whole.rsplit('/').next().unwrap_or_default();
    if matches_any(ENV_FILES, name) {
        return !matches_any(TEMPLATES, name);
    }
    if matches_any(KEYS, name) || matches_any(LOGINS, &whole) {
        return !matches_any(PUBLIC_KEYS, name);
    }
    let Some((_, signs)) = AMBIGUOUS.iter().find(|(pattern, _)| matches(pattern, name)) else {
        return false;
    };
    let Some(head) = head() else { return is_likely_secret(&whole, name) };
    let text = String::from_utf8_lossy(&head);
    let is_bare_key =
        name.ends_with(".pem") && name.contains("key") && !text.contains("-----BEGIN ");
    // `_authToken=${NPM_TOKEN}` only names a variable.
    let shows = |sign: &&str| text.split(sign).skip(1).any(|after| !after.starts_with('$'));
    is_bare_key || signs.iter().any(shows)
}

/// As [`is_secret`], for a file that cannot be read, such as a word in a command.
pub fn is_secret_name(path: &Path) -> bool {
    is_secret(path, || None)
}

/// Whether `path` is named as a file of environment variables.
pub fn is_environment_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches_any(ENV_FILES, &name.to_string_lossy()))
}

/// Whether `path` is named as the variables of a stage that projects share, as `.env.development`
/// is. One for production, or for one machine, is not.
pub fn is_for_shared_stage(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let names = |words: &[&str]| name.split(['.', '-', '_']).any(|part| words.contains(&part));
    is_environment_file(path)
        && names(SHARED_STAGES)
        && !names(&["local", "secret", "secrets", "vars"])
}

/// Whether `path` is a folder of keys and logins, such as `~/.ssh`.
pub fn is_secret_folder(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FOLDERS.iter().any(|folder| name == *folder))
}

fn is_likely_secret(whole: &str, name: &str) -> bool {
    if name == ".npmrc" {
        // A project's own is usually settings alone.
        let folder = whole.strip_suffix("/.npmrc").unwrap_or_default();
        return ["~", "$HOME", "/root"].contains(&folder) || folder.starts_with("/home/");
    }
    let is_certificate =
        matches_any(CERTIFICATES, name) && !matches_any(&["*key*", "*priv*"], name);
    name.ends_with(".pem") && !is_certificate && !matches_any(PUBLIC_KEYS, name)
}

fn matches_any(patterns: &[&str], text: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, text))
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    // Each file of a workspace is tried, and most differ from a pattern at one end or the other.
    let differ = |wanted: Option<u8>, is| wanted != Some(b'*') && wanted != is;
    if differ(pattern.bytes().next(), text.bytes().next())
        || differ(pattern.bytes().next_back(), text.bytes().next_back())
    {
        return false;
    }
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between.is_some_and(|between| between.contains(middle))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_templates_and_public_files_by_name() {
        let secret = ".env app/.env.local .env.bak .envrc prod.env id_ed25519 tls/server.key \
                      server.pem ~/.npmrc /home/a/.aws/credentials .netrc";
        for name in secret.split_whitespace() {
            assert!(is_secret_name(Path::new(name)), "{name}");
        }
        let harmless = ".env.example .env.local.sample id_rsa.pub public.key env.py a.crt \
                        ca-cert.pem .npmrc credentials.json";
        for name in harmless.split_whitespace() {
            assert!(!is_secret_name(Path::new(name)), "{name}");
        }
    }

    #[test]
    fn content_decides_where_the_name_cannot() {
        for (name, content, expected) in [
            ("cert.pem", "-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----\n", true),
            ("server.pem", "-----BEGIN CERTIFICATE-----\n", false),
            (".npmrc", "//host/:_authToken=abc\n", true),
            (".npmrc", "//host/:_authToken=${NPM_TOKEN}\n", false),
            ("credentials.json", r#"{"client_secret": "abc"}"#, true),
            ("credentials.json", "{}", false),
        ] {
            assert_eq!(is_secret(Path::new(name), || Some(content.into())), expected, "{content}");
        }
    }
}
