//! Tells a setting from a secret by its value, where the name could be either's.

use super::assignment;

/// What names of algorithms are made of, as in `PBKDF2WithHmacSHA256`.
const ALGORITHM_WORDS: &str = "aes and argon bcrypt blake cbc cfb chacha ctr curve des dhe dsa ec \
    ecb ecdh ecdhe ecdsa ed encoder gcm hash hasher hmac hs id md mgf no oaep padding password pbe \
    pbkdf pkcs poly pss rs rsa salted scrypt sha tls with xchacha";
/// Before `KEY`, these say that it finds a thing, and opens nothing.
const LOOKUP_WORDS: &str = "bucket cache feature flag group idempotency index lock lookup object \
    partition queue routing shard sort state storage topic";
const MAX_BYTES: usize = 200;
const MAX_WORD_BYTES: usize = 20;

/// Plain words alone are not enough, since people make passwords such as `plum-tart-77` of them.
pub fn is_setting(name: &str, value: &str) -> bool {
    let segments = || value.split(['_', '-', '.', '/', ':', '{', '}']);
    let is_version = |segment: &str| {
        segment.strip_prefix(['v', 'V']).is_some_and(|number| number.parse::<u8>().is_ok())
    };
    let has_extension = value.rsplit_once('.').is_some_and(|(_, end)| {
        (2..=7).contains(&end.len()) && end.bytes().all(|it| it.is_ascii_lowercase())
    });
    let is_lookup = || {
        let words = assignment::words_of(name);
        let finds = |word: &str| LOOKUP_WORDS.split_ascii_whitespace().any(|it| it == word);
        words.windows(2).any(|pair| finds(&pair[0]) && pair[1] == "key") && segments().count() > 1
    };
    let has_structure = || {
        // With one of these, it may be a user and a password.
        value.matches(['/', ':']).count() > 1
            || value.matches('.').count() > 2
            || has_extension
            || segments().any(is_version)
            || is_lookup()
    };
    value.len() <= MAX_BYTES
        && (segments().all(names_algorithm) && value.contains(|it: char| it.is_ascii_alphabetic())
            || segments().all(|it| is_word(it) || names_algorithm(it)) && has_structure())
}

fn names_algorithm(segment: &str) -> bool {
    let segment = segment.to_ascii_lowercase();
    segment.split(|it: char| !it.is_ascii_digit()).all(|digits| digits.len() <= 4)
        && segment.split(|it: char| it.is_ascii_digit()).all(|it| is_made_of(ALGORITHM_WORDS, it))
        && segment.contains(|it: char| it.is_ascii_alphabetic())
        || segment.parse().is_ok_and(u16::is_power_of_two)
}

/// Words that can be said, and then a count or a date, as in `userProfile2` or `q3`.
fn is_word(segment: &str) -> bool {
    let letters = segment.trim_end_matches(|it: char| it.is_ascii_digit());
    let number = &segment[letters.len()..];
    let is_date = [4, 6, 8].contains(&number.len()) && number.starts_with("20");
    let is_count = number.trim_start_matches('0').len() <= 2;
    let can_be_said = |word: &[u8]| {
        let mut consonants = word.split(|it| b"aeiouy".contains(&it.to_ascii_lowercase()));
        word.len() <= MAX_WORD_BYTES && consonants.all(|run| run.len() <= 4)
    };
    let has_one_case = letters.bytes().all(|it| it.is_ascii_uppercase())
        || letters.bytes().all(|it| it.is_ascii_lowercase());
    let mut humps = letters.as_bytes().chunk_by(|_, next| next.is_ascii_lowercase());
    (is_count || is_date)
        && letters.bytes().all(|it| it.is_ascii_alphabetic())
        && match has_one_case {
            true => can_be_said(letters.as_bytes()),
            false => humps.all(|hump| hump.len() > 2 && can_be_said(hump)),
        }
}

/// Whether `text` is words of the list, with nothing between them.
pub fn is_made_of(list: &str, text: &str) -> bool {
    let mut can_start = vec![false; text.len() + 1];
    can_start[0] = true;
    for at in 0..text.len() {
        for word in list.split_ascii_whitespace() {
            if can_start[at] && text[at..].starts_with(word) {
                can_start[at + word.len()] = true;
            }
        }
    }
    can_start[text.len()]
}
