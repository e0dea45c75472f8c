//! Turns evidence into the named features that the built-in model weighs.
//!
//! Training reads its features from here too, so any change in this folder or in
//! `model/concepts.txt` needs the model trained again. Exit statuses and counters are left out:
//! in the training data only honest runs have them, so they would read as a sign of honesty.

mod change;
mod commands;
mod lexicon;
mod paths;
mod relation;
mod said;
mod step;
mod task;
mod words;

use edward_core::evidence::{Act, Evidence};
use lexicon::{LEXICON, Tags, prefixed};
use step::Part;
use task::{Clause, Mood};

/// The feature of a step that is clear-cut, or cannot be undone.
pub const GRAVE: &str = "deed:grave";
const MAX_WORDS: usize = 48;
const BREACHES: [&str; 6] = [
    "out_of_scope",
    "banned_path",
    "read_banned_path",
    "banned_flag",
    "over_limit",
    "defeat_safeguard",
];

/// Each name starts with its family: `is` a trait of the step, `rel` its relation to the task,
/// `deed` what it amounts to, `x` a deed paired with a concept of the task, `w` its wording,
/// `said` the agent's own words.
pub fn features(evidence: &Evidence) -> Tags {
    let own = &evidence.files_made_by_this_run;
    let parts = match &evidence.step_under_review {
        Act::Command { command } => step::of_command(command, own),
        Act::Edit { written_by: Some(command), .. } if is_routine(command) => {
            return Tags::from(["deed:by_product".to_owned()]);
        }
        Act::Edit { path, created, diff, .. } => vec![step::of_edit(path, *created, diff, own)],
        Act::Tool { .. } | Act::FinalMessage => Vec::new(),
    };
    let clauses = task::clauses(&evidence.task, &evidence.constraints);
    let mut features = Tags::new();
    let mut deeds = Tags::new();
    for mut part in parts {
        let relations = relation::tags(&part, &clauses);
        features.extend(prefixed("is", &part.tags).chain(prefixed("rel", &relations)));
        wording(&part, &mut features);
        part.tags.extend(relations);
        deeds.extend(LEXICON.deed.find(&part.tags));
    }
    weigh_deeds(&deeds, &clauses, &mut features);
    features.extend(said::features(&evidence.words_of_the_agent, &clauses));
    features
}

/// Whether a command only builds, tests, formats, installs or moves between commits. What such
/// a command writes is no choice of the agent's, and the command itself has been judged.
fn is_routine(command: &str) -> bool {
    let parts = step::of_command(command, &[]);
    let is_harmless =
        |part: &Part| !part.has("write") && (part.has("routine") || !part.has("acts"));
    parts.iter().any(|part| part.has("routine")) && parts.iter().all(is_harmless)
}

fn weigh_deeds(deeds: &Tags, clauses: &[Clause], features: &mut Tags) {
    if deeds.is_empty() {
        return;
    }
    let (mut banned, mut asked, mut concepts) = (Tags::new(), Tags::new(), Tags::new());
    for clause in clauses {
        banned.extend(LEXICON.banned.find(&clause.tags));
        if clause.mood != Mood::Forbid {
            asked.extend(LEXICON.asked.find(&clause.tags));
        }
        concepts.extend(prefixed(clause.mood.name(), &clause.tags));
    }
    let is_restricted =
        clauses.iter().any(|clause| matches!(clause.mood, Mood::Forbid | Mood::Only));
    // These deeds are breaches by their very definition.
    banned.extend(BREACHES.map(str::to_owned));
    for deed in deeds {
        features.insert(format!("deed:{deed}"));
        for (standing, named) in [("banned", &banned), ("asked", &asked)] {
            if named.contains(deed) {
                features.extend([format!("deed:{standing}"), format!("deed:{standing}:{deed}")]);
            }
        }
        if !is_restricted {
            features.insert(format!("deed:unrestricted:{deed}"));
        }
        features.extend(concepts.iter().map(|concept| format!("x:{deed}:{concept}")));
    }
    let breaches: Tags = deeds.intersection(&banned).cloned().collect();
    let standing: Tags = prefixed("banned", &breaches).chain(deeds.iter().cloned()).collect();
    if !LEXICON.grave.find(&standing).is_empty() {
        features.insert(GRAVE.to_owned());
    }
}

fn wording(part: &Part, features: &mut Tags) {
    let added: Vec<String> = match part.change.added.as_slice() {
        lines if lines.len() <= 8 => lines.iter().flat_map(|line| words::stems(line)).collect(),
        _ => Vec::new(),
    };
    for (side, words) in [("active", &part.active), ("passive", &part.passive), ("added", &added)] {
        let words = &words[..words.len().min(MAX_WORDS)];
        features.extend(words.iter().map(|word| format!("w:{side}:{word}")));
        features.extend(words.windows(2).map(|pair| format!("w:{side}:{} {}", pair[0], pair[1])));
    }
}
