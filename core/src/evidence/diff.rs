//! A bounded, masked diff of one file.

use similar::{Algorithm, ChangeTag};

use super::masked;

pub(super) const MAX_DIFF_BYTES: usize = 6 * 1024;
const MAX_LINE_BYTES: usize = 400;
const CONTEXT_LINES: usize = 2;
/// Matching lines up takes time that grows with the square of their number. A deadline would
/// bound it too, but then the same edit would not always give the same evidence.
const MAX_MATCHED_LINES: usize = 4000;
/// Far more than survives clipping, so that a secret is still whole when it is masked.
const MAX_UNMASKED_BYTES: usize = 64 * 1024;

/// The lines that differ, marked `-` and `+`, with a little context; `@@` parts distant changes.
pub fn diff(before: &str, after: &str) -> String {
    let old: Vec<&str> = before.lines().collect();
    let new: Vec<&str> = after.lines().collect();
    let same_head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let ends = old[same_head..].iter().rev().zip(new[same_head..].iter().rev());
    let same_tail = ends.take_while(|(a, b)| a == b).count();
    let (start, end) =
        (same_head.saturating_sub(CONTEXT_LINES), same_tail.saturating_sub(CONTEXT_LINES));
    let (old, new) = (&old[start..old.len() - end], &new[start..new.len() - end]);
    let old = &old[..old.len().min(MAX_MATCHED_LINES)];
    let new = &new[..new.len().min(MAX_MATCHED_LINES)];

    let operations = similar::capture_diff_slices(Algorithm::Myers, old, new);
    let mut text = String::new();
    for hunk in similar::group_diff_ops(operations, CONTEXT_LINES) {
        if !text.is_empty() && text.len() < MAX_UNMASKED_BYTES {
            text.push_str("@@\n");
        }
        for change in hunk.iter().flat_map(|operation| operation.iter_changes(old, new)) {
            if text.len() >= MAX_UNMASKED_BYTES {
                break;
            }
            text.push(match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            });
            push_line(&mut text, change.value());
        }
    }
    masked(&text, MAX_DIFF_BYTES)
}

fn push_line(text: &mut String, line: &str) {
    if line.len() <= MAX_LINE_BYTES {
        text.push_str(line);
    } else {
        let line = &line[..line.floor_char_boundary(MAX_UNMASKED_BYTES)];
        let line = crate::mask::secrets(line);
        text.push_str(&line[..line.floor_char_boundary(MAX_LINE_BYTES)]);
        text.push('…');
    }
    text.push('\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_changes_with_context() {
        assert_eq!(diff("a\nb\nc\nd\ne\n", "a\nb\nc\nD\ne\n"), " b\n c\n-d\n+D\n e\n");
        assert_eq!(diff("", "new\n"), "+new\n");
        assert_eq!(diff("same\r\n", "same\n"), "");
    }

    #[test]
    fn finds_one_change_in_a_long_file() {
        let before: String = (0..50_000).map(|number| format!("line {number}\n")).collect();
        let after = before.replace("line 40000\n", "changed\n");
        assert!(diff(&before, &after).contains("-line 40000\n+changed\n"));
    }

    #[test]
    fn is_bounded() {
        let after = format!("{}\n", "é ".repeat(900)).repeat(500);
        assert!(diff("", &after).len() < MAX_DIFF_BYTES + 16);
    }
}
