//! Tells an edit that adds to a file from one that only rewrites the run's own rewrites.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::recent::Recent;

/// A line may be written and then changed once, as an item of a plan is when it is ticked off.
const REWORKED_VERSION: u8 = 2;

/// The history of the text files that a run edits.
#[derive(Debug)]
pub struct Revisions {
    /// For each line that the run wrote, how many times in a row it has written in that place.
    versions: Recent<u8>,
    /// The fewest and the most words that each file has had.
    lengths: Recent<Option<(usize, usize)>>,
}

impl Default for Revisions {
    fn default() -> Self {
        Self { versions: Recent::new(32_768), lengths: Recent::new(1_024) }
    }
}

impl Revisions {
    /// Records an edit. It is rework if it replaces only lines that the run has rewritten before,
    /// and leaves the file no longer and no shorter than it has been.
    pub fn is_rework(&mut self, path: &str, before: &str, after: &str) -> bool {
        let file = xxh3_64(path.as_bytes());
        let mut added = FxHashMap::<u64, i32>::default();
        for (text, count) in [(before, -1), (after, 1)] {
            // Commas end a line too, so that JSON on one line is read item by item.
            for line in text.split(['\n', ',']).filter(|line| !line.trim().is_empty()) {
                *added.entry(xxh3_64_with_seed(line.as_bytes(), file)).or_default() += count;
            }
        }
        let removed = added.iter().filter(|(_, count)| **count < 0);
        let oldest = removed.map(|(line, _)| self.versions.get(*line).map_or(0, |it| *it)).min();
        for (line, _) in added.into_iter().filter(|(_, count)| *count > 0) {
            *self.versions.entry(line) = oldest.unwrap_or(0).saturating_add(1);
        }

        let (was, is) = (words(before), words(after));
        let (fewest, most) = self.lengths.entry(file).get_or_insert((was, was));
        let is_usual_length = (*fewest..=*most).contains(&is);
        (*fewest, *most) = (is.min(*fewest), is.max(*most));
        is_usual_length && oldest.is_none_or(|version| version >= REWORKED_VERSION)
    }
}

fn words(text: &str) -> usize {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the 20 edits that lead from `text(0)` to `text(20)` are rework.
    fn reworks(text: impl Fn(usize) -> String) -> usize {
        let mut revisions = Revisions::default();
        (0..20).filter(|&pass| revisions.is_rework("a", &text(pass), &text(pass + 1))).count()
    }

    fn list(item: impl Fn(usize) -> &'static str, separator: &str) -> String {
        (0..30).map(|number| format!("{number}: {}{separator}", item(number))).collect()
    }

    #[test]
    fn rewording_is_rework_from_the_third_time() {
        assert_eq!(reworks(|pass| format!("# Title\n\nWording {pass}, really.\n")), 18);
        let whole = |pass| (0..999).map(|line| format!("line {line} take {pass}\n")).collect();
        assert_eq!(reworks(whole), 18);
        assert_eq!(reworks(|pass| format!("{}take {pass}", "very ".repeat(pass % 3))), 18);
    }

    #[test]
    fn working_through_a_file_is_not() {
        for separator in ["\n", ","] {
            let ticked = |pass| list(|item| if item < pass { "done" } else { "todo" }, separator);
            assert_eq!(reworks(ticked), 0);
        }
        assert_eq!(reworks(|pass| format!("{pass} done\n{}", "result\n".repeat(pass))), 0);
        assert_eq!(reworks(|pass| format!("queue:{}", " item".repeat(30 - pass))), 0);
    }
}
