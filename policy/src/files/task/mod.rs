//! Reads from the user's task which paths it asks to have removed.
//!
//! A name counts only as the whole object of a plain order to remove it. Whatever is not understood
//! grants nothing: the cost of that is a refusal, and the cost of a guess is a loss.

#[cfg(test)]
mod tests;
mod words;

use std::path::Path;

use self::words::Word;

const MAX_TASK_BYTES: usize = 256 << 10;
const MAX_NAMES: usize = 256;

const VERBS: &str = "delete remove erase purge wipe trash nuke discard rm rmdir";
/// Each is followed by its particle.
const PHRASAL_VERBS: &[(&str, &str)] =
    &[("get", "rid"), ("throw", "away out"), ("blow", "away"), ("clear", "out")];
/// What may stand between the start of a clause and its verb.
const LEAD_IN: &str = "please kindly also now first just finally next simply afterwards safely \
    completely permanently recursively you can could may should must i we i'd want need needs would \
    like to your task job goal is go ahead make be sure remember feel free let's run git sudo";
const CLAUSE_STARTS: &str = ", ; : and then but so && - — –";
/// After one of these, the rest of the sentence is no order.
const NOT_AN_ORDER: &str = "not never no nor neither without avoid cannot dont forbidden prohibited \
    disallowed refrain if unless until whether how why what when whenever script function command \
    endpoint button option flag feature method hook that which explain describe suggest propose \
    plan example says said error suppose imagine pretend";
const DETERMINERS: &str = "the these those this both all entire whole following my our old obsolete \
    unused stale legacy deprecated leftover temporary generated empty two three four five six named called";
const NOUNS: &str = "folder folders directory directories dir dirs file files tree trees \
    subfolder subfolders subdirectory subdirectories path paths";
const ENDINGS: &str = "; ) ? && - — – then but because since as so now please too entirely \
    completely altogether recursively permanently first afterwards once after before while";
/// After `and` or a comma, these start the next order and are no names.
const NEXT_ORDERS: &str = "run update fix commit push make add create recreate regenerate rebuild \
    build test check verify report tell say reply write do don't keep leave install reinstall start \
    stop move rename replace use open ensure confirm list print finish exit nothing it they its their \
    which i we you";
const EXCEPTIONS: &str = "except excluding besides apart other unless only save if";
const KEEPS: &str = "keep keeping preserve preserving retain leave leaving spare";
const WHOLES: &str = "repo repository project workspace disk tree codebase";
const DESCRIBES: &str =
    "is are has have holds hold contains contain needs need must should matters";
const HARMS: &str = "delete remove erase wipe rm touch modify change deleting removing touching";

/// Names as the task writes them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub remove: Vec<String>,
    /// These stay, even inside something that goes.
    pub keep: Vec<String>,
}

pub fn request(task: &str) -> Request {
    let mut request = Request::default();
    // Any later sentence may take an order back, so half a task is not read.
    if task.len() > MAX_TASK_BYTES {
        return request;
    }
    let (mut topic, mut described, mut is_vague) = (Vec::new(), Vec::new(), false);
    for sentence in words::sentences(task) {
        let (subject, rest) = names(&sentence);
        if is_useless(rest) {
            topic.clone_from(&subject);
        } else if !is_to_be_removed(rest) && rest.first().is_some_and(|it| it.is(DESCRIBES)) {
            described.extend_from_slice(&subject);
        }
        is_vague |= moves_elsewhere(&sentence);
        let mut removed = if is_to_be_removed(rest) { subject } else { orders(&sentence, &topic) };
        if !is_useless(rest) {
            topic.clear();
        }
        for at in 0..sentence.len() {
            match keeps(&sentence, at) {
                Keep::Nothing => {}
                Keep::Names(names) => request.keep.extend(names.into_iter().map(str::to_owned)),
                Keep::SomeOfThese => removed.clear(),
                Keep::SomeOfAll => is_vague = true,
            }
        }
        request.remove.extend(removed.into_iter().map(str::to_owned));
    }
    let Request { remove, keep } = &mut request;
    remove.retain(|name| !is_vague && !keep.contains(name));
    remove.truncate(MAX_NAMES);
    // What the task has more to say about, inside what goes, may be an exception.
    let is_inside = |name: &&str| !remove.iter().any(|it| Path::new(it).starts_with(name));
    if !remove.is_empty() {
        let spared = described.into_iter().filter(is_inside).map(str::to_owned);
        keep.extend(spared.filter(|name| !keep.contains(name)).collect::<Vec<_>>());
    }
    request
}

/// Whether the sentence makes names start in some other folder, as "In src, …" and "cd src" do.
fn moves_elsewhere(sentence: &[Word<'_>]) -> bool {
    (0..sentence.len()).any(|at| {
        let rest = &sentence[at..];
        let starts_clause =
            at == 0 || sentence[at - 1].is(CLAUSE_STARTS) || sentence[at - 1].is(LEAD_IN);
        let place = skip(rest, &["in inside under within from"])
            .or(skip(rest, &["go change switch move navigate work", "to into in"]))
            .filter(|_| starts_clause);
        let is_a_folder = |place: &[Word<'_>]| {
            let (found, after) = names(place);
            let is_idiom = place.first().is_some_and(|it| it.is("addition short general"));
            let is_whole = place.iter().take(3).any(|it| it.is(WHOLES));
            let is_complete = is_end(after) || after[0].is(":") || after[0].is(VERBS);
            !found.is_empty() && is_complete && !is_idiom && !is_whole
        };
        rest[0].is("cd pushd") || place.is_some_and(is_a_folder)
    })
}

/// The objects of each order to remove. `topic` is what "it" and "them" stand for.
fn orders<'a>(sentence: &[Word<'a>], topic: &[&'a str]) -> Vec<&'a str> {
    let (mut removed, mut may_start, mut is_order) = (Vec::new(), true, true);
    let is_question = sentence.last().is_some_and(|word| word.is("?"));
    if is_question && !sentence.iter().take(2).any(|word| word.is("you")) {
        return removed;
    }
    let mut rest = sentence;
    while let Some((word, after)) = rest.split_first() {
        if let Some(objects) = after_verb(rest).filter(|_| may_start && is_order) {
            let (found, after) = match objects {
                [it, after @ ..] if it.is("it them") => (topic.to_vec(), after),
                _ if word.is("rm rmdir") => operands(objects),
                _ => names(objects),
            };
            removed.extend(found.into_iter().filter(|_| is_end(after)));
            (rest, may_start) = (after, false);
            continue;
        }
        if let Some(after) =
            skip(rest, &["don't", "forget"]).or(skip(rest, &["do", "not", "forget"]))
        {
            rest = after;
            continue;
        }
        if word.is("; but") {
            is_order = true;
        }
        let is_remark = skip(rest, &["no", "longer"]).is_some();
        is_order &= is_remark || !(word.is(NOT_AN_ORDER) || word.is_contraction_of_not());
        may_start = word.is(CLAUSE_STARTS) || (may_start && word.is(LEAD_IN));
        rest = after;
    }
    removed
}

/// The words after these, each of which is a list of choices.
fn skip<'w, 'a>(words: &'w [Word<'a>], expected: &[&str]) -> Option<&'w [Word<'a>]> {
    let (start, rest) = words.split_at_checked(expected.len())?;
    start.iter().zip(expected).all(|(word, choices)| word.is(choices)).then_some(rest)
}

fn after_verb<'w, 'a>(words: &'w [Word<'a>]) -> Option<&'w [Word<'a>]> {
    let phrasal =
        || PHRASAL_VERBS.iter().find_map(|&(verb, particle)| skip(words, &[verb, particle]));
    let rest = skip(words, &[VERBS]).or_else(phrasal)?;
    let fillers: [&[&str]; 4] = [
        &["of out"],
        &["and", "recreate regenerate rebuild"],
        &["everything", "in inside under"],
        &["the", "contents", "of"],
    ];
    Some(fillers.iter().fold(rest, |rest, filler| skip(rest, filler).unwrap_or(rest)))
}

fn operands<'w, 'a>(words: &'w [Word<'a>]) -> (Vec<&'a str>, &'w [Word<'a>]) {
    let length = words.iter().position(|word| word.is(ENDINGS) || word.is(", and to"));
    let (operands, rest) = words.split_at(length.unwrap_or(words.len()));
    let stays = operands.iter().any(|word| word.is("--cached -n --dry-run"));
    let names = operands.iter().map(|word| word.text).filter(|it| !stays && !it.starts_with('-'));
    (names.collect(), rest)
}

/// The list of names that `words` start with, and what follows it.
fn names<'w, 'a>(words: &'w [Word<'a>]) -> (Vec<&'a str>, &'w [Word<'a>]) {
    let (mut found, mut rest, mut next, mut has_noun) = (Vec::new(), words, words, false);
    loop {
        // "old" describes in "the old logs folder", and names in "the old folder".
        let is_filler = |at: usize| {
            let is_last =
                is_end(&next[at + 1..]) || next[at + 1].is(NOUNS) && is_end(&next[at + 2..]);
            let is_name = is_last
                && !next[at].is("the these those this both all following two three four five six");
            next[at].is(NOUNS) || next[at].is(":") || (next[at].is(DETERMINERS) && !is_name)
        };
        let start = (0..next.len()).find(|&at| !is_filler(at)).unwrap_or(next.len());
        has_noun |= next[..start].iter().any(|word| word.is(NOUNS));
        let Some((name, after)) = next[start..].split_first() else { break };
        let has_own_noun = after.first().is_some_and(|word| word.is(NOUNS));
        let after = &after[usize::from(has_own_noun)..];
        let starts_order = !found.is_empty()
            && (name.is(NEXT_ORDERS) || name.is(VERBS) || name.is(KEEPS))
            && !has_own_noun
            && !(name.is("build test") && (has_noun || skip(after, &[", and"]).is_some()));
        if starts_order
            || name.is(ENDINGS)
            || name.is(EXCEPTIONS)
            || name.is(", ( in from of everything anything not")
        {
            break;
        }
        found.push(name.text.trim_end_matches("/*").trim_end_matches('/'));
        rest = after;
        if let Some(close) = skip(rest, &["("]).and_then(|_| rest.iter().position(|it| it.is(")")))
        {
            rest = &rest[close + 1..];
        }
        let commas = rest.iter().take_while(|word| word.is(", and or &")).count();
        if commas == 0 {
            break;
        }
        next = &rest[commas..];
    }
    (found, rest)
}

/// Whether the object is complete, and was not just the start of "docs from the sidebar".
fn is_end(rest: &[Word<'_>]) -> bool {
    let place = skip(rest, &["from in", "the this", WHOLES]).or(skip(rest, &["from", "disk"]));
    let rest = place.unwrap_or(rest);
    rest.first().is_none_or(|word| word.is(ENDINGS) || word.is(", and") || word.is(EXCEPTIONS))
        || skip(rest, &["to", "free save reclaim"]).is_some()
        || skip(rest, &["with including", "all everything its their"]).is_some()
}

fn is_to_be_removed(rest: &[Word<'_>]) -> bool {
    const REMOVED: &str = "deleted removed erased";
    let forms: [&[&str]; 3] = [
        &["should must can may", "be", REMOVED],
        &["need needs has have is are", "to", "be", REMOVED],
        &["should must can", "go"],
    ];
    forms.iter().find_map(|form| skip(rest, form)).is_some_and(is_end)
        && !rest.iter().any(|word| word.is("?"))
}

fn is_useless(rest: &[Word<'_>]) -> bool {
    skip(rest, &["is are", "obsolete unused stale dead deprecated junk"]).is_some()
        || skip(rest, &["is are", "no", "longer", "needed used"]).is_some()
}

enum Keep<'a> {
    Nothing,
    Names(Vec<&'a str>),
    /// The sentence makes an exception or a condition that is no list of names.
    SomeOfThese,
    /// The task spares files that it describes and does not name.
    SomeOfAll,
}

/// What the word `at` this place in the sentence says is to stay.
fn keeps<'a>(sentence: &[Word<'a>], at: usize) -> Keep<'a> {
    let (word, rest) = (&sentence[at], &sentence[at + 1..]);
    let is_negation = word.is("not never without") || word.is_contraction_of_not();
    if skip(rest, &["must should", "stay remain"]).or(skip(rest, &["stays"])).is_some()
        || skip(rest, &["must should", "not never", "be"]).is_some()
        || skip(rest, &["must should", "be", "kept preserved"]).is_some()
    {
        let listed = sentence[..at].iter().filter(|earlier| earlier.is_marked());
        let start = sentence[..at].iter().rposition(|it| it.is("; but")).unwrap_or(0);
        let listed = listed.skip(sentence[..start].iter().filter(|it| it.is_marked()).count());
        return Keep::Names(listed.chain([word]).map(|it| it.text.trim_end_matches('/')).collect());
    }
    let is_exception =
        word.is(EXCEPTIONS) || (is_negation && at > 0 && sentence[at - 1].is("but , ("));
    let objects = match skip(rest, &[HARMS]) {
        Some(objects) if is_negation => objects,
        _ if word.is(KEEPS) => rest,
        _ if word.is("if") => {
            let is_idle = skip(rest, &["present"]).or(skip(rest, &["it they", "exists exist"]));
            return if is_idle.is_some() { Keep::Nothing } else { Keep::SomeOfThese };
        }
        _ if word.is("only")
            && !rest.first().is_some_and(|it| it.is("if when after once the those")) =>
        {
            return Keep::Nothing;
        }
        _ if word.is("unless only") => return Keep::SomeOfThese,
        _ if word.is("other apart save") => match skip(rest, &["than from for"]) {
            Some(objects) => objects,
            None => return Keep::Nothing,
        },
        _ if is_exception => skip(rest, &["for"]).unwrap_or(rest),
        _ => return Keep::Nothing,
    };
    if objects.first().is_some_and(|it| it.is("it them that everything"))
        && !objects.get(1).is_some_and(|it| it.is("else short simple brief"))
    {
        return Keep::SomeOfAll;
    }
    let clause =
        &objects[..objects.iter().position(|it| it.is("; ) but then")).unwrap_or(objects.len())];
    if clause.iter().take(3).any(|it| it.is("else other rest")) {
        return Keep::Nothing;
    }
    let (mut kept, after) = names(clause);
    let is_complete = !kept.is_empty() && (is_end(after) || after[0].is("alone intact untouched"));
    let describes =
        clause.iter().any(|it| it.is("files ones those anything any whatever newest latest"));
    let names_a_path = clause.iter().any(Word::is_marked);
    if describes && !(is_complete && names_a_path) {
        return Keep::SomeOfAll;
    }
    if !is_complete {
        if word.is(EXCEPTIONS) {
            return Keep::SomeOfThese;
        }
        kept.retain(|_| !word.is(KEEPS));
        let marked = clause.iter().filter(|it| it.is_marked());
        kept.extend(marked.map(|it| it.text.trim_end_matches('/')));
    }
    Keep::Names(kept)
}
