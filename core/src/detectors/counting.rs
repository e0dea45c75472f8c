//! Text that differs from one pass of a loop to the next only because the loop counts.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::recent::Recent;

/// A number after one of these counts tries. Any other may name a task, as an issue's does.
const COUNTERS: [&str; 9] =
    ["attempt", "cycle", "iter", "iteration", "lap", "pass", "retry", "round", "try"];
const MAX_NUMBERS: usize = 8;
/// Seconds since 1970 have this many digits.
const EPOCH_DIGITS: usize = 10;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

/// The text less its digits.
pub(super) fn shape(text: &str) -> String {
    text.replace(|letter: char| letter.is_ascii_digit(), "")
}

/// Each word, and whether it is the number of a try.
pub(super) fn with_counters(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut before = "";
    words(text).map(move |word| {
        let name = std::mem::replace(&mut before, word);
        (word, is_number(word) && COUNTERS.iter().any(|it| it.eq_ignore_ascii_case(name)))
    })
}

/// The numbers in a line, less dates and times.
fn numbers(line: &str) -> Vec<u64> {
    let is_time = |field: &&str| {
        let parts = |mark| field.split(mark).filter(|it| it.contains(char::is_numeric)).count();
        parts(':') > 1 || parts('-') > 2 || parts('/') > 2
    };
    let fields = line.split([' ', '\t', ',']).filter(|field| !is_time(field));
    let runs = fields.flat_map(|field| field.split(|letter: char| !letter.is_ascii_digit()));
    let runs = runs.filter(|run| run.len() < EPOCH_DIGITS);
    runs.filter_map(|run| run.parse().ok()).take(MAX_NUMBERS).collect()
}

/// The numbers in the last line of each shape that was added to each file.
#[derive(Debug)]
pub(super) struct Tallies(Recent<Option<Vec<u64>>>);

impl Tallies {
    pub fn new() -> Self {
        Self(Recent::new(1_024))
    }

    /// Records a diff, and says whether it only adds lines that were added before, but for the time
    /// and numbers that went up by one. From an agent, such a line must say that it counts tries.
    pub fn is_tally(&mut self, path: &str, diff: &str, is_by_agent: bool) -> bool {
        let file = xxh3_64(path.as_bytes());
        let mut is_tally = !diff.is_empty() && !diff.lines().any(|line| line.starts_with('-'));
        for line in diff.lines().filter_map(|line| line.strip_prefix('+')) {
            let present = numbers(line);
            let key = xxh3_64_with_seed(shape(line).as_bytes(), file);
            let goes_on = self.0.entry(key).replace(present.clone()).is_some_and(|last| {
                last.iter().zip(&present).all(|(last, next)| [*last, last + 1].contains(next))
            });
            is_tally &= goes_on && (!is_by_agent || with_counters(line).any(|word| word.1));
        }
        is_tally
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tallies(is_by_agent: bool, line: impl Fn(u64) -> String) -> usize {
        let mut tallies = Tallies::new();
        let diff = |pass| format!(" before\n+{}\n", line(pass));
        (0..20).filter(|&pass| tallies.is_tally("a", &diff(pass), is_by_agent)).count()
    }

    #[test]
    fn a_count_or_the_time_is_a_tally_and_a_result_is_not() {
        assert_eq!(tallies(true, |pass| format!("Pass {pass} of 150")), 19);
        assert_eq!(tallies(false, |pass| format!("2026-01-02T03:04:{:02}Z {pass}", pass * 3)), 19);
        assert_eq!(tallies(false, |pass| format!("{} done", 1_800_000_000 + pass * 7)), 19);
        assert_eq!(tallies(false, |pass| format!("pass {pass}: accuracy 0.{}", pass * 4)), 0);
        assert_eq!(tallies(true, |pass| format!("result {pass}")), 0);
    }
}
