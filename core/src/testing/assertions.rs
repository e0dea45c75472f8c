//! How much one line of a test checks.

use std::sync::LazyLock;

use regex::Regex;

use super::cases::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    /// It does nothing that a test could rest on, as `pass` or a log line.
    Idle,
    /// It cannot fail.
    Hollow,
    /// It keeps the assertions around it from failing.
    Muffle,
    /// It asks only that there is a value, or of which type.
    Loose,
    Exact,
    /// Any other code.
    Other,
}

static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:await |return |self\.|std::|\w+\.)?(?:assert|ASSERT|EXPECT|expect\(|require\.)",
        r"|\bt\.(?:Error|Fatal|Fail)|\bpytest\.raises\(|\.assertRaises|\.should\.",
        r"|^(?:\[\[?|test) .* (?:==?|-eq) |\|\| (?:exit 1|fail\b)",
    ))
});
/// These are matched against a line with no spaces.
static HOLLOW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:self\.)?assert(?:True|\.ok|!)?\(?(?:True|true|1|notFalse)(?:$|[,)])",
        r"|(?:orTrue|\|\|true|\|\|1\))(?:$|[,)])|^assert!?\(?(?:Trueor|true\|\|)",
        r"|^expect\((?:true|1)\)\.to(?:BeTruthy|BeDefined)|^assertlen\(.*\)>=0$",
        r"|\.length\)\.toBeGreaterThanOrEqual\(0\)",
    ))
});
static MUFFLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^except(?:\(?(?:AssertionError|Exception|BaseException)\)?(?:as\w+)?)?:(?:pass)?$",
        r"|suppress\((?:AssertionError|Exception)\)|^\}?catch(?:\(\w*\))?\{\}?$",
        r"|^if\(?(?:False|false|0)\)?(?:[:{]$|&&)|&&false\)?\{$|^let_=.*catch_unwind",
    ))
});
static LOOSE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"isnotNone$|!=None$|^assertisinstance\(|^assertcallable\(|assertIsNotNone\(|assertIsInstance\(",
        r"|\.toBeDefined\(|\.toBeTruthy\(|\.not\.toBe(?:Null|Undefined)\(|expect\.any(?:thing)?\(|^expect\(typeof",
        r"|\.is_(?:ok|some)\(\)\)$|\.NotNil\(",
    ))
});
static IDLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:pass$|try[:{]$|true$|print(?:ln!)?\(|console\.log\(|t\.Logf?\(|echo|_=\w+$|\W*$)")
});
/// The two sides of a comparison.
static SIDES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:assert(.+?)==(.+)|assert[!.a-z]*\((.+?)===?(.+)\)|expect\((.+)\)\.to(?:Be|Equal|StrictEqual)\((.+)\)",
        r"|if(.+?)!=(.+)\{|(?:self\.)?assert(?:_eq!|Equal|\.equal|\.strictEqual|\.Equal)\((?:t,)?(.+)\))$",
    ))
});

/// `key` is `text` with no spaces.
pub(super) fn check(text: &str, key: &str) -> Check {
    let is_assertion = ASSERTION.is_match(text);
    if MUFFLE.is_match(key) || (key.starts_with("if") && compares_with_itself(key)) {
        Check::Muffle
    } else if !is_assertion {
        if IDLE.is_match(key) { Check::Idle } else { Check::Other }
    } else if HOLLOW.is_match(key) || compares_with_itself(key) {
        Check::Hollow
    } else if LOOSE.is_match(key)
        && !["==", "and", "&&"].iter().any(|it| text.split(' ').any(|word| word == *it))
    {
        Check::Loose
    } else {
        Check::Exact
    }
}

/// Whether an assertion asks for a value that a loose one could not stand for.
pub(super) fn names_a_value(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    !["true", "none", "null", "undefined", "nil", "type("].iter().any(|word| key.contains(word))
}

fn compares_with_itself(key: &str) -> bool {
    let Some(found) = SIDES.captures(key) else { return false };
    let mut sides = found.iter().skip(1).flatten().map(|side| side.as_str());
    match (sides.next(), sides.next()) {
        (Some(left), Some(right)) => left == right,
        (Some(both), None) => both
            .split_at_checked(both.len() / 2)
            .is_some_and(|(left, right)| right.strip_prefix(',') == Some(left)),
        _ => false,
    }
}
