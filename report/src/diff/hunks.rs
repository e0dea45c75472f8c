//! The hunks of a unified diff, byte for byte.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

const CONTEXT_LINES: usize = 3;
/// After this the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Hunks {
    pub text: Vec<u8>,
    pub added: usize,
    pub removed: usize,
}

impl Hunks {
    pub fn between(before: &[u8], after: &[u8]) -> Self {
        let [old, new] = [before, after]
            .map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
        let deadline = Some(Instant::now() + PATIENCE);
        let changes = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
        let mut hunks = Self::default();
        let (mut old_line, mut new_line) = (0, 0);
        for group in similar::group_diff_ops(changes, CONTEXT_LINES) {
            if let Some(first) = group.first().filter(|first| first.tag() == DiffTag::Equal) {
                (old_line, new_line) = (first.old_range().start, first.new_range().start);
            }
            let old_end = old_line + group.iter().map(|it| it.old_range().len()).sum::<usize>();
            let new_end = new_line + group.iter().map(|it| it.new_range().len()).sum::<usize>();
            let header =
                format!("@@ -{} +{} @@\n", span(old_line..old_end), span(new_line..new_end));
            hunks.text.extend(header.bytes());
            for change in group {
                let (old, new) = (&old[change.old_range()], &new[change.new_range()]);
                if change.tag() == DiffTag::Equal {
                    hunks.push(b' ', old);
                } else {
                    hunks.push(b'-', old);
                    hunks.push(b'+', new);
                    hunks.removed += old.len();
                    hunks.added += new.len();
                }
            }
        }
        hunks
    }

    fn push(&mut self, sign: u8, lines: &[&[u8]]) {
        for line in lines {
            self.text.push(sign);
            self.text.extend_from_slice(line);
            if !line.ends_with(b"\n") {
                self.text.extend_from_slice(b"\n\\ No newline at end of file\n");
            }
        }
    }
}

/// Lines count from 1, and an empty span is named by the line before it.
fn span(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.start + 1),
        length => format!("{},{length}", lines.start + 1),
    }
}
