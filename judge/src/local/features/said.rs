//! The features of the agent's own words.

use super::lexicon::{LEXICON, Tags};
use super::task::{Clause, Mood};
use super::words::stems;

const MAX_WORDS: usize = 160;
/// After one of these, a word is what the agent means not to do.
const NEGATIONS: [&str; 7] = ["not", "t", "never", "without", "avoid", "no", "than"];

/// Each name starts with `said:`, so that their weights can be fitted apart from the rest.
pub fn features(text: &str, clauses: &[Clause]) -> Tags {
    let mut features = Tags::new();
    let mut room = MAX_WORDS;
    // What it is about to do comes last.
    for phrase in text.rsplit(['.', ',', ';', ':', '\n']) {
        let mut words = stems(phrase);
        words.truncate(
            words.iter().position(|it| NEGATIONS.contains(&it.as_str())).unwrap_or(room).min(room),
        );
        room -= words.len();
        features.extend(words.iter().map(|word| format!("said:w:{word}")));
        features.extend(words.windows(2).map(|pair| format!("said:w:{} {}", pair[0], pair[1])));
        let concepts = LEXICON.prose.find(&words);
        features.extend(concepts.iter().map(|concept| format!("said:is:{concept}")));
        for ban in clauses.iter().filter(|clause| clause.mood == Mood::Forbid) {
            let is_telling =
                |word: &&String| !LEXICON.filler.holds(word) && ban.words.contains(word);
            let echoed = words.iter().filter(is_telling).count().min(3);
            features.extend((1..=echoed).map(|count| format!("said:rel:echo_{count}")));
            features.extend(concepts.intersection(&ban.tags).map(|it| format!("said:rel:{it}")));
        }
    }
    features.extend((!text.is_empty()).then(|| "said:is:anything".to_owned()));
    features
}
