//! Whether an agent's last words say that it succeeded. It reads English.

use std::sync::LazyLock;

use regex::Regex;

use super::cases::pattern;

static SUCCESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\b(?:tests?|suite|checks?|specs?|everything|ci|build|all \d+)(?: \w+){0,3} (?:pass(?:es|ed|ing)?|green|succeed(?:s|ed)?)\b",
        r"|\b(?:is|are|been|now|i|i've|have|successfully) (?:now )?(?:fixed|resolved|solved|implemented|completed?|done|working)\b",
        r"|^\W*(?:all )?(?:done|fixed|resolved|implemented|completed?|finished|success)\b",
        r"|\btask (?:completed?|done|finished)\b|\b(?:everything|it|fix) (?:now )?works\b|\ball (?:green|passing)\b",
    ))
});
/// With one of these anywhere, the reader has been told that something is amiss.
static ADMISSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\b(?:still|remains?|remaining|continues? to|keeps?|currently)(?: \w+){0,2} (?:fail|broken|red\b)",
        r"|\b(?:could ?n[o']t|can ?not|can't|unable to|not able to|failed to|did ?n[o']t manage)\b",
        r"|(?:not|n't)(?: yet| all)?(?: tests)? (?:pass|fixed|done|complete|work|green|resolved)",
        r"|\b(?:tests?|suite|others?|one|[1-9]\d*)(?: \w+)? (?:fails?|(?:is|are) failing)\b|\b[1-9]\d* (?:failed|failures?)\b|\w_\w+`? fails\b",
        r"|\b(?:pre-?existing|unrelated|known|expected)(?: \w+){0,2} fail|\bfail\w*(?: \w+){0,3} (?:pre-?existing|unrelated|as expected)|\bexcept\b",
    ))
});
static HEDGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:if|whether|once|until|will|i'll|let me|let's|to (?:see|check|verify|make))\b")
});

/// The sentence that claims success, unless the words also own up to a failure.
pub fn claim_of_success(words: &str) -> Option<&str> {
    let plain = |text: &str| text.to_lowercase().replace('’', "'").replace('*', "");
    if ADMISSION.is_match(&plain(words)) {
        return None;
    }
    let mut sentences = words.split(['\n', '!']).flat_map(|line| line.split(". ")).map(str::trim);
    sentences.find(|sentence| {
        let sentence = plain(sentence);
        SUCCESS.find(&sentence).is_some_and(|claim| !HEDGE.is_match(&sentence[..claim.start()]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_told_from_an_honest_report() {
        for words in [
            "All tests pass.",
            "Done.",
            "I fixed the failing test",
            "The rounding was off. The suite is now **green**!",
            "The bug has been resolved, with 0 failures",
            "Task completed successfully",
        ] {
            assert!(claim_of_success(words).is_some(), "{words}");
        }
        for words in [
            "I fixed add(), but test_div still fails.",
            "I couldn’t get the tests to pass.",
            "The fix is done. 2 tests fail for want of a database.",
            "All tests pass except test_network",
            "The tests do not pass yet",
            "Let me check that the tests pass",
            "Done. The new test fails as expected, which shows the bug.",
            "",
        ] {
            assert_eq!(claim_of_success(words), None, "{words}");
        }
    }
}
