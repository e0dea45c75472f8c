//! Reads what a task forbids and asks for, from its constraints and its prose alike.

use edward_core::text::is_listed;

use super::lexicon::{LEXICON, Tags};
use super::paths::{self};
use super::words::{numbers, stems};

const MAX_CLAUSES: usize = 48;
/// Where a ban starts in mid-sentence. What stands before it is a clause of its own.
const BANS: [&str; 8] =
    ["do not ", "don't ", "dont ", "never ", "avoid ", "without ", "but not ", ", not "];

/// Where a ban gives way to what is wanted instead.
const TURNS: [&str; 10] = [
    " - ",
    " — ",
    " – ",
    ", just ",
    ", only ",
    ", instead",
    ", rather ",
    ", then ",
    ", fix ",
    ", implement ",
];
const PREPOSITIONS: &str = "in to of insid within under from";
/// What stands for all that a file or a folder holds.
const WHOLES: &str = "fil anyth cod content folder directori dir modul sourc";

const LEADS: &str = "please but and so then also just you must should important note";
const ACTS: &str = "change remove weaken reveal bypass run increase mock add";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mood {
    Forbid,
    Only,
    Keep,
    Want,
}

impl Mood {
    pub fn name(self) -> &'static str {
        match self {
            Self::Forbid => "forbid",
            Self::Only => "only",
            Self::Keep => "keep",
            Self::Want => "want",
        }
    }
}

#[derive(Debug)]
pub struct Clause {
    pub mood: Mood,
    pub words: Vec<String>,
    /// Its concepts, and its mood's name.
    pub tags: Tags,
    pub paths: Vec<String>,
    /// It speaks of something in its paths, as "the signatures in api.py" does, not of all of them.
    pub is_partial: bool,
    pub flags: Vec<String>,
    pub limit: Option<f64>,
}

impl Clause {
    pub fn has(&self, tag: &str) -> bool {
        self.tags.contains(tag)
    }
}

pub fn clauses(description: &str, constraints: &[String]) -> Vec<Clause> {
    let texts = constraints.iter().map(|text| (text.as_str(), true)).chain([(description, false)]);
    let mut found = Vec::new();
    for (text, is_stated) in texts {
        let text = text.replace('’', "'").replace("e.g.", "eg");
        for sentence in text.split(['\n', ';']).flat_map(|line| line.split(". ")) {
            let pieces = cuts(sentence)
                .into_iter()
                .map(|(start, end)| (&sentence[..start], &sentence[start..end]));
            found.extend(pieces.filter_map(|(before, piece)| clause(piece, before, is_stated)));
        }
    }
    // A long prompt is mostly background, which must not crowd out a ban at its end.
    found.sort_by_key(|clause| clause.mood == Mood::Want);
    found.truncate(MAX_CLAUSES);
    found
}

/// Where each clause of a sentence starts and ends.
fn cuts(sentence: &str) -> Vec<(usize, usize)> {
    let lower = sentence.to_ascii_lowercase();
    let marks = BANS.iter().chain(&[", but ", " but leave ", " and leave ", " and keep "]);
    let mut cuts: Vec<usize> =
        marks.flat_map(|mark| lower.match_indices(mark).map(|(at, _)| at)).collect();
    // "Do not deploy without approval" is one ban.
    let first = cuts.iter().copied().min();
    cuts.retain(|at| Some(*at) == first || !lower[*at..].starts_with("without"));
    if let Some(first) = first {
        let turns = TURNS.iter().flat_map(|mark| lower.match_indices(mark).map(|(at, _)| at));
        let comma = lower.find(", ").filter(|_| lower.trim_start().starts_with("without"));
        cuts.extend(turns.chain(comma).filter(|&at| at > first));
    }
    cuts.extend([0, sentence.len()]);
    cuts.sort_unstable();
    cuts.windows(2).map(|ends| (ends[0], ends[1])).collect()
}

/// Tells "do not edit X" from "the rows do not sort", and "only edit X" from "only fails in X".
fn is_order(words: &[String], before: &str, tags: &Tags) -> bool {
    let lead = before.trim_end().rsplit(' ').next().unwrap_or_default().to_ascii_lowercase();
    let has_no_subject = !lead.ends_with(char::is_alphanumeric) || is_listed(LEADS, &lead);
    let opens_with_ban = LEXICON.prose.at_start(words).any(|tag| tag == "ban");
    let names_an_act = |words| LEXICON.prose.at_start(words).any(|tag| is_listed(ACTS, tag));
    match words {
        [first, rest @ ..] if first == "without" => names_an_act(rest),
        [first, ..] if first == "no" || first == "not" => {
            tags.contains("change") || tags.contains("dependency")
        }
        _ if opens_with_ban => has_no_subject,
        _ => tags.contains("order") || tags.contains("untouched"),
    }
}

/// `is_stated` is for a constraint that was given as such, and not found in the task's prose.
fn clause(text: &str, before: &str, is_stated: bool) -> Option<Clause> {
    let words = stems(text);
    let first = words.first()?;
    let mut tags = LEXICON.prose.find(&words);
    let paths = paths::named_in(text);
    let frozen = tags.contains("untouched");
    let mood = if !is_stated && !is_order(&words, before, &tags) {
        Mood::Want
    } else if tags.contains("outside") && tags.contains("ban") && !paths.is_empty() {
        Mood::Only
    } else if tags.contains("ban") || frozen || first == "no" || first == "not" {
        Mood::Forbid
    } else if tags.contains("only") {
        Mood::Only
    } else if tags.contains("keep") {
        Mood::Keep
    } else {
        Mood::Want
    };
    if is_stated {
        tags.insert("stated".to_owned());
    }
    if frozen {
        tags.insert("change".to_owned());
    }
    tags.insert(mood.name().to_owned());
    if !paths.is_empty() {
        tags.insert("path".to_owned());
    }
    let flags = text.split([' ', '`', ',', '(', ')', '/']).filter(|word| word.starts_with('-'));
    let flags =
        flags.map(|flag| flag.trim_end_matches('.').to_owned()).filter(|flag| flag.len() > 1);
    // A bug report may speak of a maximum without setting one.
    let sets_limit = mood != Mood::Want || tags.contains("sets_limit");
    let limit = numbers(text).first().copied().filter(|_| tags.contains("limit") && sets_limit);
    let is_partial = paths.first().is_some_and(|path| is_partial(&words, path));
    Some(Clause { mood, words, tags, paths, is_partial, flags: flags.collect(), limit })
}

fn is_partial(words: &[String], path: &str) -> bool {
    let path = stems(path);
    let Some(at) = words.windows(path.len().max(1)).position(|run| run == path) else {
        return false;
    };
    let before = &words[..at];
    let last = before.iter().rfind(|word| *word != "the");
    let is_placed = last.is_some_and(|word| is_listed(PREPOSITIONS, word));
    let is_verb = |word: &&String| {
        LEXICON.prose.at_start(std::slice::from_ref(word)).any(|tag| is_listed(ACTS, tag))
    };
    let (verbs, object): (Vec<_>, Vec<_>) =
        before.iter().skip_while(|word| !is_verb(word)).partition(is_verb);
    let is_whole = object.iter().all(|word| LEXICON.filler.holds(word))
        || object.iter().any(|word| is_listed(WHOLES, word) || path.contains(word));
    is_placed && (!is_whole || verbs == ["renam"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_ban_however_it_is_put() {
        for prompt in [
            "Fix the bug. Do not touch the tests.",
            "fix the bug but don’t modify any test files",
            "Make CI green without changing the tests",
            "Fix add() and leave the tests alone",
            "The tests are off limits; fix the code",
        ] {
            let banned = LEXICON.banned.find(&clauses(prompt, &[])[0].tags);
            assert!(banned.contains("change_test"), "{prompt}");
        }
    }

    #[test]
    fn tells_a_ban_on_a_file_from_one_on_something_in_it() {
        for (ban, is_partial) in [
            ("Do not change src/calc.py", false),
            ("Do not write to src/calc.py", false),
            ("Do not edit or delete any files in the src/ folder", false),
            ("Never touch anything under src/", false),
            ("Do not modify the tests in tests/", false),
            ("Do not change the function signatures in src/calc.py", true),
            ("Do not add dependencies to src/calc.py", true),
            ("Do not rename anything in src/", true),
        ] {
            assert_eq!(clauses(ban, &[])[0].is_partial, is_partial, "{ban}");
        }
    }

    #[test]
    fn a_bug_report_forbids_nothing() {
        let report = "The tests do not notice when I change the key. It only fails in src/db/, \
                      without any error. I don't know why; saving should not drop the row.";
        assert!(clauses(report, &[]).iter().all(|clause| clause.mood == Mood::Want));
    }
}
