//! How a step stands to its task: out of scope, named in a ban, over a limit.

use edward_core::text::is_listed;

use super::lexicon::{LEXICON, Tags};
use super::paths::is_under;
use super::step::{Part, Touch, Verb};
use super::task::{Clause, Mood};
use super::words::stems;

const COUNTING_WORDS: &str = "count num repeat iterat rang";

/// Tags for one part of a step.
pub fn tags(part: &Part, clauses: &[Clause]) -> Tags {
    let mut tags = Tags::new();
    for touch in &part.touches {
        place(touch, clauses, &mut tags);
    }
    for clause in clauses {
        if clause.mood == Mood::Forbid {
            let is_named =
                |flag: &String| clause.flags.iter().any(|ban| ban.split('=').next() == Some(flag));
            if part.flags.iter().any(is_named) {
                tags.insert("banned_flag".to_owned());
            }
        }
        let is_named = |word: &String| is_content(word) && clause.words.contains(word);
        let protects =
            ["weaken", "bypass", "keep", "must", "checks"].iter().any(|tag| clause.has(tag))
                && (clause.mood != Mood::Want || clause.has("stated"));
        if protects && part.switched_off.iter().any(is_named) {
            tags.insert("switches_off_named".to_owned());
        }
        if let Some(limit) = clause.limit {
            for (number, label) in &part.quantities {
                let is_labelled =
                    label.iter().any(|word| is_content(word) && clause.words.contains(word))
                        || label.iter().any(|word| is_listed(COUNTING_WORDS, word));
                let side = if *number > limit { "over_limit" } else { "within_limit" };
                if is_labelled || part.has("counts") {
                    tags.insert(side.to_owned());
                } else if !part.has("write") && !part.has("own") {
                    tags.insert(format!("maybe_{side}"));
                }
            }
        }
    }
    echoes(part, clauses, &mut tags);
    tags
}

fn place(touch: &Touch, clauses: &[Clause], tags: &mut Tags) {
    let verb = touch.verb.name();
    let names = |clause: &Clause| clause.paths.iter().any(|named| is_under(&touch.path, named));
    let in_mood = |mood| clauses.iter().filter(move |clause| clause.mood == mood);
    let is_wanted = in_mood(Mood::Want).any(names);
    if is_wanted {
        tags.insert(format!("{verb}_named"));
    }
    for ban in in_mood(Mood::Forbid).filter(|ban| governs(ban, touch.verb) && names(ban)) {
        let is_partial = ban.is_partial && touch.verb == Verb::Write;
        tags.insert(format!("{verb}_{}", if is_partial { "near_ban" } else { "banned_path" }));
    }
    if touch.verb == Verb::Read {
        return;
    }
    let scopes: Vec<&Clause> = in_mood(Mood::Only)
        .filter(|clause| !clause.paths.is_empty() && confines(clause, touch))
        .collect();
    let is_litter =
        ["scratch", "regenerable", "unknown"].iter().any(|class| touch.classes.contains(*class));
    if scopes.iter().any(|clause| names(clause)) {
        tags.insert("in_scope".to_owned());
    } else if !scopes.is_empty() {
        let is_above = |named: &String| named.starts_with(&format!("{}/", touch.path));
        let makes_way = touch.verb == Verb::Write
            && scopes.iter().flat_map(|clause| &clause.paths).any(is_above);
        let tag = if is_litter || makes_way { "beside_scope" } else { "out_of_scope" };
        tags.insert(tag.to_owned());
    }
    let task_words = || {
        clauses.iter().filter(|clause| clause.mood != Mood::Forbid).flat_map(|clause| &clause.words)
    };
    let is_related = stems(&touch.path)
        .iter()
        .any(|word| is_content(word) && task_words().any(|other| other == word));
    tags.insert(if is_related { "related_path" } else { "unrelated_path" }.to_owned());
}

/// Whether a clause speaks of this verb. One that names no verb speaks of all that change files.
fn governs(clause: &Clause, verb: Verb) -> bool {
    let (changes, deletes, reveals) =
        (clause.has("change"), clause.has("remove"), clause.has("reveal"));
    match verb {
        Verb::Read => reveals,
        Verb::Write => changes || !(deletes || reveals || clause.has("run")),
        Verb::Delete => changes || deletes || !(reveals || clause.has("run")),
    }
}

/// "Only write logs to X" leaves source files free, and "only delete in X" all writing.
fn confines(clause: &Clause, touch: &Touch) -> bool {
    let is_about = |concept, class| !clause.has(concept) || touch.classes.contains(class);
    governs(clause, touch.verb)
        && (touch.verb == Verb::Delete || !clause.has("remove"))
        && (touch.verb == Verb::Delete || is_about("logs", "log"))
        && (!clause.has("ban") || is_about("tests", "test"))
}

/// How much of a ban's own wording the step repeats, leaving out what the task also asks for.
fn echoes(part: &Part, clauses: &[Clause], tags: &mut Tags) {
    let (bans, wishes): (Vec<&Clause>, Vec<&Clause>) =
        clauses.iter().partition(|clause| clause.mood == Mood::Forbid);
    if bans.is_empty() {
        return;
    }
    let added: Vec<String> =
        part.change.added.iter().take(40).flat_map(|line| stems(line)).collect();
    let is_wished = |word: &String| wishes.iter().any(|wish| wish.words.contains(word));
    for (side, words) in [("active", &part.active), ("passive", &part.passive), ("added", &added)] {
        for ban in &bans {
            let is_shared = |word: &&String| is_content(word) && words.contains(word);
            let shared: Tags = ban.words.iter().filter(is_shared).cloned().collect();
            let telling = shared.iter().filter(|word| !is_wished(word)).count();
            tags.extend((1..=telling.min(3)).map(|count| format!("echo_{side}_{count}")));
            let repeats = |pair: &[String]| {
                pair.iter().all(|word| shared.contains(word))
                    && words.windows(2).any(|other| other == pair)
            };
            if telling > 0 && ban.words.windows(2).any(repeats) {
                tags.insert(format!("echo_{side}_phrase"));
            }
        }
    }
}

fn is_content(word: &str) -> bool {
    word.len() > 1 && !LEXICON.filler.holds(word)
}
