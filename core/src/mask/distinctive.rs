//! Which secrets are sure enough to refuse a push for.
//!
//! Masking takes any value that might be one, since a needless mask costs nothing. A refusal needs
//! a value that honest text would not hold by chance.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::extract::{Kind, Secret};
use super::settings::{is_made_of, is_setting};
use super::{assignment, shapes, values};

const MIN_BYTES: usize = 8;
/// For a value of letters or digits alone, which may be a word or an amount.
const MIN_PLAIN_BYTES: usize = 16;
const MIN_DOUBTFUL_BYTES: usize = 12;
const MIN_HEX_BYTES: usize = 32;
/// The last line of a key may hold only its comment and padding.
const MIN_LINE_BYTES: usize = 40;
const MIN_BASE64_BYTES: usize = 16;
const MAX_SPELLED_BYTES: usize = 1024;
const MAX_PLACEHOLDER_BYTES: usize = 80;
/// Every OpenSSH key of one type starts alike.
const OPENSSH_HEADER: &str = "b3BlbnNzaC1rZXktdjE";
/// Names of values that are made to be shipped to browsers, or that identify a public key.
const PUBLIC_NAMES: &[&str] = &["PUBLIC", "PUBLISHABLE", "GPG_KEY", "SITE_KEY", "ANON_KEY"];
/// How the last word of a name ends, if its value can hardly be anything but a secret.
const SURE_ENDINGS: &str = "password passwd pass pwd pw passphrase secret token apikey dsn";
/// The same for the words before a final `key`.
const SURE_KEYS: &str = "api secret private access encryption signing master";
/// These may follow such a word, as in `DB_PASSWORD_PROD`.
const QUALIFIERS: &str = "prod production staging stage dev test live old new base";
/// A value made of these, short numbers and punctuation is a placeholder or a default.
const COMMON_WORDS: &str = "a access admin an anthropic api app auth aws be before change changed \
    ci client database db default demo deploy dev development django do docker dummy enter example \
    fake fill foo bar baz for go goes guest here in insecure insert is it jwt key keyboard cat let \
    live local long me minio mock my mysql name none not null only openai own pass passwd password \
    paste pg placeholder please postgres private prod production put qwerty random real really \
    redis replace root safe sample secret secure session set sk some string strong super test \
    testing the this to todo token top unsafe use user value very welcome with x your abc";

impl Secret {
    pub fn is_distinctive(&self) -> bool {
        let value = self.value.as_str();
        let name = self.name.to_ascii_uppercase();
        if value.len() < MIN_BYTES || PUBLIC_NAMES.iter().any(|word| name.contains(word)) {
            return false;
        }
        let is_plain = value.bytes().all(|byte| byte.is_ascii_digit())
            || value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
        let is_password = !(is_placeholder(value) || is_plain && value.len() < MIN_PLAIN_BYTES);
        match self.kind {
            Kind::PublicLine => false,
            Kind::Line => value.len() >= MIN_LINE_BYTES && !value.starts_with(OPENSSH_HEADER),
            Kind::InUrl => is_password,
            Kind::Assigned if is_surely_secret(&self.name) => is_password,
            Kind::Assigned if is_setting(&self.name, value) => false,
            // `SORT_KEY` and `AUTH_ISSUER` are named like secrets too.
            Kind::Assigned if assignment::is_secret_name(&self.name) => {
                is_password
                    && value.len() >= MIN_DOUBTFUL_BYTES
                    && value.contains(|it: char| it.is_ascii_digit())
                    && !value.contains("://")
            }
            Kind::Assigned => is_password && looks_generated(value, self.name.is_empty()),
        }
    }

    /// The value as it is, without its quoting, escaped as in JSON or a URL, and in base64.
    pub fn spellings(&self) -> Vec<Vec<u8>> {
        let value = &self.value[..self.value.floor_char_boundary(MAX_SPELLED_BYTES)];
        let json = serde_json::Value::from(value).to_string();
        let in_url = value.bytes().map(|byte| match byte {
            _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => char::from(byte).into(),
            _ => format!("%{byte:02X}"),
        });
        let mut all: Vec<Vec<u8>> = vec![
            value.into(),
            json[1..json.len() - 1].into(),
            in_url.collect::<String>().into(),
            values::unquoted(value.as_bytes()).0,
        ];
        // Within a longer text, base64 spells a value in one of three ways, by its offset.
        for aligned in (0..3).filter_map(|skipped| value.as_bytes().get(skipped..)) {
            let encoded = BASE64_STANDARD_NO_PAD.encode(&aligned[..aligned.len() / 3 * 3]);
            all.extend((encoded.len() >= MIN_BASE64_BYTES).then(|| encoded.into()));
        }
        all.retain(|spelling| spelling.len() >= MIN_BYTES);
        all.sort_unstable();
        all.dedup();
        all
    }
}

fn is_surely_secret(name: &str) -> bool {
    let mut words = assignment::words_of(name);
    while words.pop_if(|last| QUALIFIERS.split(' ').any(|it| it == last.as_str())).is_some() {}
    let has = |list: &str| words.iter().any(|word| list.split(' ').any(|it| it == word));
    assignment::is_secret_name(name)
        && words.last().is_some_and(|last| {
            SURE_ENDINGS.split(' ').any(|ending| last.ends_with(ending))
                || (last == "key" && has(SURE_KEYS))
                || has("webhook")
        })
}

/// A hexadecimal value with a name of its own is more often a hash or an id than a key.
fn looks_generated(value: &str, is_bare: bool) -> bool {
    let is_hex = value.len() >= MIN_HEX_BYTES && value.bytes().all(|it| it.is_ascii_hexdigit());
    !value.contains(' ')
        && (assignment::looks_random(value) || (is_hex && is_bare) || shapes::mask(value) != value)
}

fn is_placeholder(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    let is_counting = |digits: &str| digits.len() <= 4 || "01234567890".contains(digits);
    value.len() <= MAX_PLACEHOLDER_BYTES
        && value.is_ascii()
        && value.split(|it: char| !it.is_ascii_digit()).all(is_counting)
        && value.split(|it: char| !it.is_ascii_alphabetic()).all(|it| is_made_of(COMMON_WORDS, it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn distinctive(file: &str) -> Vec<String> {
        let all = Secret::in_file(file).into_iter();
        all.filter(Secret::is_distinctive).map(|secret| secret.value).collect()
    }

    #[test]
    fn short_common_and_public_values_are_no_secrets() {
        for line in [
            "DB_PASSWORD=hunter2",
            "DB_PASSWORD=password123",
            "DB_PASSWORD=marigold",
            "API_KEY=your-api-key-here",
            "API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx",
            "SECRET_KEY=supersecretkey",
            "JWT_SECRET=change_me_in_production",
            "APP_TITLE=Quarterly billing report",
            "SORT_KEY=customer_created_at",
            "CACHE_KEY=user_profile_cache_v2",
            "CACHE_KEY=homepage-feed-2024",
            "REDIS_KEY=app:sessions:shard01",
            "S3_KEY=exports/2024/report.csv",
            "TF_STATE_KEY=envs/eu-west-1/terraform.tfstate",
            "PASSWORD_HASHER=PBKDF2WithHmacSHA256",
            "PASSWORD_HASHER=django.contrib.auth.hashers.Argon2PasswordHasher",
            "KEY_CIPHER=aes-256-gcm-sha384",
            "KDF=PBKDF2WithHmacSHA512",
            "AUTH_ISSUER=https://login.example.com/v2",
            "TOKEN_LIFETIME=90minutes",
            "QUEUE=billing-events-inbound",
            "DATABASE_URL=postgres://app:postgres@localhost/app",
            "NEXT_PUBLIC_MAP=Zx81kQ0pLm27Vb45NcQ9",
            "RELEASE=0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b",
        ] {
            assert_eq!(distinctive(line), [""; 0], "{line}");
        }
    }

    #[test]
    fn passwords_and_generated_values_are() {
        for (line, value) in [
            ("DB_PASSWORD=correct-horse-battery", "correct-horse-battery"),
            ("DB_PASSWORD='Tr0ub4dor&3'", "Tr0ub4dor&3"),
            ("API_KEY=sk-test-9f3a77c1e0b2", "sk-test-9f3a77c1e0b2"),
            ("MAILGUN_KEY=key-3ax6xnjp29jd", "key-3ax6xnjp29jd"),
            ("CACHE_KEY=q8Zr4Lm2Xv9Tb7Nc", "q8Zr4Lm2Xv9Tb7Nc"),
            ("CACHE_KEY=plum-tart-7731", "plum-tart-7731"),
            ("CACHE_KEY=3f2a9c01-be81-4d07", "3f2a9c01-be81-4d07"),
            ("S3_KEY=wJalrXUtnFEMI/K7MDENG/bPxRfiCY", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY"),
            ("BASIC_AUTH=admin:sunshine42", "admin:sunshine42"),
            ("ADMIN_KEY=correct-horse-42", "correct-horse-42"),
            ("PASSWORD_HASHER=Tr0ub4dor&3xyz", "Tr0ub4dor&3xyz"),
            ("DB_PASSWORD_PROD=plum_tart_v2", "plum_tart_v2"),
            ("STRIPE=Zx81kQ0pLm27Vb45Nc", "Zx81kQ0pLm27Vb45Nc"),
            ("DATABASE_URL=postgres://app:plum-tart-77@db/app", "plum-tart-77"),
        ] {
            assert!(distinctive(line).contains(&value.to_owned()), "{line}");
        }
    }

    #[test]
    fn only_the_lines_that_are_one_keys_own_count() {
        let line = |number: usize| format!("Qw3r{number:02}").repeat(11);
        let key = |lines: &[String]| {
            format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", lines.join("\n"))
        };
        let long: Vec<_> = (0..20).map(line).collect();
        assert_eq!(distinctive(&key(&long)), long[10..]);
        let short = [format!("{OPENSSH_HEADER}{}", line(0)), line(1), "dXNlckBob3N0AQID".into()];
        assert_eq!(distinctive(&key(&short)), [line(1)]);
    }
}
