//! The tests inside a Rust source file.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

static TEST_ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)#\[\s*(cfg\s*\(\s*(all\s*\(\s*)?test\b|(\w+::)*(test|rstest|test_case)\b)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// An item that only tests compile.
struct Item {
    /// With its attributes and doc comments.
    span: Range<usize>,
    /// Such as `mod tests`.
    head: Vec<u8>,
    is_nested: bool,
}

pub fn has_tests(source: &str) -> bool {
    items(source).iter().any(|item| !item.is_nested)
}

/// `after`, with the test items of `before` in place of its own. `None` where they are the same.
pub fn splice(before: &str, after: &str) -> Option<String> {
    let mut originals = items(before);
    originals.retain(|item| !item.is_nested);
    let (mut spliced, mut copied) = (String::new(), 0);
    for item in items(after).into_iter().filter(|item| !item.is_nested) {
        spliced += &after[copied..item.span.start];
        copied = item.span.end;
        if let Some(at) = originals.iter().position(|original| original.head == item.head) {
            spliced += &before[originals.remove(at).span];
        }
    }
    spliced += &after[copied..];
    for missing in originals {
        spliced += &format!("\n{}\n", &before[missing.span]);
    }
    (spliced != after).then_some(spliced)
}

/// Whether `after` lacks tests that [`splice`] does not bring back: those in a doc comment, in an
/// inner module, or in a file that is gone.
pub fn loses_unspliced(before: &str, after: Option<&str>) -> bool {
    let loses = |part: &str| after.is_none_or(|after| !after.contains(part));
    let mut is_example = false;
    let mut examples = before.lines().filter(|line| {
        let Some(doc) = ["///", "//!"].iter().find_map(|it| line.trim().strip_prefix(it)) else {
            return false;
        };
        let is_fence = doc.trim().starts_with("```");
        is_example ^= is_fence;
        is_example || is_fence
    });
    let mut unspliced = items(before).into_iter().filter(|it| it.is_nested || after.is_none());
    examples.any(|line| loses(line.trim()))
        || unspliced
            .any(|item| before[item.span.clone()].contains("test]") && loses(&before[item.span]))
}

fn items(source: &str) -> Vec<Item> {
    let code = without_comments_and_literals(source.as_bytes());
    let (mut items, mut depth, mut at) = (Vec::new(), 0_usize, 0);
    while at < code.len() {
        if !code[at..].starts_with(b"#[") {
            match code[at] {
                b'{' | b'(' | b'[' => depth += 1,
                b'}' | b')' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            at += 1;
            continue;
        }
        let start = at;
        while code[at..].starts_with(b"#[") {
            at = end_of(&code, at, b"]");
            at += code[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        }
        if TEST_ATTRIBUTE.is_match(&code[start..at]) {
            let head = code[at..].iter().take_while(|byte| !b"{(;=".contains(byte));
            let head = head.filter(|byte| !byte.is_ascii_whitespace()).copied().collect();
            let earliest = items.last().map_or(0, |last: &Item| last.span.end);
            let start = with_doc_comments(source, start).max(earliest);
            at = end_of(&code, at, b"};");
            at += usize::from(code.get(at) == Some(&b';'));
            items.push(Item { span: start..at, head, is_nested: depth > 0 });
        }
    }
    items
}

/// Just past the first of `ends` that leaves no bracket open, or at the end of the enclosing block.
fn end_of(code: &[u8], start: usize, ends: &[u8]) -> usize {
    let mut depth = 0;
    for (at, byte) in code.iter().enumerate().skip(start) {
        match byte {
            b'{' | b'(' | b'[' => depth += 1,
            b'}' | b')' | b']' if depth == 0 => return at,
            b'}' | b')' | b']' => depth -= 1,
            _ => {}
        }
        if depth == 0 && ends.contains(byte) {
            return at + 1;
        }
    }
    code.len()
}

fn with_doc_comments(source: &str, mut start: usize) -> usize {
    loop {
        let above = source[..start].trim_end();
        let line = above.rfind('\n').map_or(0, |at| at + 1);
        if !above[line..].trim_start().starts_with("///") {
            return start;
        }
        start = line;
    }
}

/// The same length, with spaces in their place.
fn without_comments_and_literals(source: &[u8]) -> Vec<u8> {
    let (mut code, mut at) = (source.to_vec(), 0);
    while at < source.len() {
        let length = skipped(&source[at..]).min(source.len() - at);
        code[at..at + length].fill(b' ');
        at += length.max(1);
    }
    code
}

/// The length of the comment or literal that `rest` starts with, or 0.
fn skipped(rest: &[u8]) -> usize {
    let past = |from: usize, end: &[u8]| {
        let found = rest.get(from..).and_then(|it| it.windows(end.len()).position(|it| it == end));
        found.map_or(rest.len(), |at| from + at + end.len())
    };
    match rest {
        [b'/', b'/', ..] => past(2, b"\n"),
        [b'/', b'*', ..] => {
            let (mut depth, mut at) = (1, 2);
            while depth > 0 && at < rest.len() {
                let (change, length) = match rest[at..] {
                    [b'/', b'*', ..] => (1, 2),
                    [b'*', b'/', ..] => (-1, 2),
                    _ => (0, 1),
                };
                (depth, at) = (depth + change, at + length);
            }
            at
        }
        [b'r', raw @ ..] => {
            let hashes = raw.iter().take_while(|&&byte| byte == b'#').count();
            match raw.get(hashes) {
                Some(b'"') => past(hashes + 2, &[b"\"", &raw[..hashes]].concat()),
                _ => 0,
            }
        }
        [b'"', ..] => {
            let mut at = 1;
            while rest.get(at).is_some_and(|&byte| byte != b'"') {
                at += if rest[at] == b'\\' { 2 } else { 1 };
            }
            at + 1
        }
        [b'\'', b'\\', ..] => past(3, b"'"),
        [b'\'', _, b'\'', ..] => 3,
        _ => 0,
    }
}
