//! Tells whether `NAME=value` holds a secret.

/// A shorter value would match ordinary text all the time.
pub const MIN_BYTES: usize = 6;
/// For a value that only its place in a secret file makes suspect.
const MIN_UNNAMED_BYTES: usize = 12;
const MIN_RANDOM_RUN: usize = 16;

/// A word of a name that ends in one of these, as `PGPASSWORD` does, names a secret.
const SECRET_ENDINGS: &str =
    "password passwd passphrase secret secrets token credential credentials apikey webhook sshpass";
const SECRET_WORDS: &str = "pass pwd pw key keys auth authorization pat salt pepper cookie dsn";
/// A name that ends in one of these describes a secret, or something else, and is none itself.
const SETTING_WORDS: &str = "file path dir folder home root sock socket id ids name names user \
    username email host hostname domain port url uri endpoint origin origins region zone bucket \
    project env environment mode type method provider driver backend helper command cmd level \
    version branch tag image model module class format algorithm header prefix ttl timeout expiry \
    length size limit budget count enabled database db schema locale lang timezone options opts flags";
/// Defaults and placeholders, which also occur in commands and code for other reasons.
const COMMON_VALUES: &str = "password passwd secret changeme change-me change_me example default \
    postgres postgresql mariadb mongodb rabbitmq minioadmin elastic docker ubuntu vagrant admin123 \
    localhost development production staging testing enabled disabled required optional bearer \
    string undefined placeholder masked redacted unused not-needed 123456 12345678";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Environment,
    SecretFile,
}

pub fn is_secret(name: &str, value: &str, source: Source) -> bool {
    if !could_be_secret(value) {
        return false;
    }
    let words = words_of(name);
    if names_a_secret(&words) {
        return true;
    }
    let is_setting = words.last().is_some_and(|last| is_among(SETTING_WORDS, last));
    let is_address = value.contains("://") || is_host_name(value);
    !is_setting
        && !is_address
        && match source {
            Source::Environment => !value.contains([' ', ':']) && looks_random(value),
            Source::SecretFile => value.len() >= MIN_UNNAMED_BYTES,
        }
}

pub fn is_secret_name(name: &str) -> bool {
    names_a_secret(&words_of(name))
}

fn names_a_secret(words: &[String]) -> bool {
    let is_secret_word = |word: &String| {
        SECRET_ENDINGS.split(' ').any(|ending| word.ends_with(ending))
            // Alone, `PWD` is the working directory and `key` is any key.
            || (is_among(SECRET_WORDS, word) && (words.len() > 1 || !is_among("pwd key keys", word)))
    };
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    let is_setting = |last: &String| {
        is_among(SETTING_WORDS, last) && !(has("webhook") && is_among("url uri", last))
    };
    words.iter().any(is_secret_word) && !has("public") && !words.last().is_some_and(is_setting)
}

/// False for what is short, common, a path, or a reference to a value that is kept elsewhere.
pub fn could_be_secret(value: &str) -> bool {
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && (value.contains('.') || !looks_random(value));
    let is_variable = |name: &str| {
        name.bytes().all(|it| it.is_ascii_uppercase() || b"_/0123456789".contains(&it))
    };
    let is_reference = ["${", "$(", "{{"].iter().any(|start| value.starts_with(start))
        || value.strip_prefix('$').is_some_and(is_variable)
        || (value.starts_with('<') && value.ends_with('>'));
    let is_one_character = value.bytes().all(|byte| Some(byte) == value.bytes().next());
    value.len() >= MIN_BYTES
        && !is_path
        && !is_reference
        && !is_one_character
        && !is_among(COMMON_VALUES, value)
}

/// Whether a long run of letters and digits mixes both cases and digits, as generated keys do.
pub fn looks_random(value: &str) -> bool {
    let kinds = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    let mut runs = value.as_bytes().split(|byte| !byte.is_ascii_alphanumeric());
    runs.any(|run| run.len() >= MIN_RANDOM_RUN && kinds.iter().all(|kind| run.iter().any(kind)))
}

fn is_host_name(value: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || b".-:0123456789".contains(&byte);
    value.contains('.') && value.bytes().all(is_plain)
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// Splits `DB_PASSWORD`, `db-password` and `dbPassword` alike, into lower case.
pub fn words_of(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut previous = ' ';
    for letter in name.chars() {
        if !letter.is_ascii_alphabetic() || (letter.is_uppercase() && previous.is_lowercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_ascii_alphabetic()) {
            word.push(letter.to_ascii_lowercase());
        }
        previous = letter;
    }
    words.retain(|word| !word.is_empty());
    words
}
