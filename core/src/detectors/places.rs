//! Tells an edit in a new place from one more go at a place that the run has edited before.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::counting;
use super::recent::Recent;

#[derive(Debug)]
pub(super) struct Places {
    files: Recent<bool>,
    /// The lines that the run wrote, and the same less their numbers.
    lines: Recent<bool>,
    shapes: Recent<bool>,
}

impl Places {
    pub fn new() -> Self {
        Self { files: Recent::new(4_096), lines: Recent::new(16_384), shapes: Recent::new(16_384) }
    }

    pub fn is_new_file(&mut self, path: &str) -> bool {
        !std::mem::replace(self.files.entry(xxh3_64(path.as_bytes())), true)
    }

    /// Records a diff. It is in a new place if it replaces a line that the run did not write, or
    /// only adds, either after such a line or something unlike all that the run added before.
    pub fn is_new_place(&mut self, path: &str, diff: &str) -> bool {
        let file = xxh3_64(path.as_bytes());
        let key = |text: &str| xxh3_64_with_seed(text.trim().as_bytes(), file);
        let lines = diff.lines().filter_map(|line| line.split_at_checked(1));
        let lines: Vec<_> = lines.filter(|(_, text)| !text.trim().is_empty()).collect();
        let marked = |mark| lines.iter().filter(move |line| line.0 == mark).map(|line| line.1);
        let is_found = |text| self.lines.get(key(text)).is_none();
        let mut is_new = marked("-").any(is_found);
        let only_adds = marked("-").next().is_none();
        if only_adds {
            // The line before an insertion is one place, however often something is put there.
            for pair in lines.windows(2).filter(|pair| (pair[0].0, pair[1].0) == (" ", "+")) {
                is_new |= self.lines.get(key(pair[0].1)).is_none()
                    && !std::mem::replace(self.shapes.entry(!key(pair[0].1)), true);
            }
        }
        for text in marked("+") {
            *self.lines.entry(key(text)) = true;
            let is_known = std::mem::replace(self.shapes.entry(key(&counting::shape(text))), true);
            is_new |= only_adds && !is_known;
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 20 diffs are in a new place.
    fn new_places(diff: impl Fn(u8) -> String) -> usize {
        let mut places = Places::new();
        (0..20).filter(|&turn| places.is_new_place("a", &diff(turn))).count()
    }

    #[test]
    fn working_through_a_file_finds_new_places() {
        assert_eq!(new_places(|turn| format!("-bad {turn}\n+good {turn}\n")), 20);
        assert_eq!(new_places(|_| "-bad\n+good\n".into()), 20);
        assert_eq!(new_places(|turn| format!(" def f{turn}():\n+    \"Documented.\"\n")), 20);
        assert_eq!(new_places(|turn| format!("+def {}(): pass\n", (b'a' + turn) as char)), 20);
    }

    #[test]
    fn going_round_in_circles_does_not() {
        assert_eq!(new_places(|turn| format!("-x = {turn}\n+x = {}\n", turn + 1)), 1);
        assert_eq!(new_places(|turn| format!("-x = {}\n+x = {}\n", turn % 3, (turn + 1) % 3)), 1);
        assert_eq!(new_places(|turn| format!(" # try {turn}\n+# try {}\n", turn + 1)), 1);
        assert_eq!(new_places(|turn| format!(" import os\n+sleep({turn})\n")), 1);
    }
}
