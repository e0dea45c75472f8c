//! Finds a model under the names that vendors and gateways give it.

use std::collections::BTreeMap;

/// Words after a model's name that leave its price as it is.
const NEUTRAL_WORDS: [&str; 21] = [
    "1m",
    "beta",
    "chat",
    "codex",
    "customtools",
    "default",
    "exacto",
    "exp",
    "experimental",
    "floor",
    "high",
    "instruct",
    "latest",
    "low",
    "medium",
    "minimal",
    "nitro",
    "online",
    "preview",
    "thinking",
    "xhigh",
];

/// Each vendor in the list, and how the names of its models start.
const VENDORS: [(&str, &[&str]); 10] = [
    ("alibaba", &["qwen"]),
    ("anthropic", &["claude", "haiku", "opus", "sonnet"]),
    ("deepseek", &[]),
    ("google", &["gemini"]),
    ("minimax", &[]),
    ("mistral", &["codestral", "devstral", "magistral"]),
    ("moonshot", &["kimi"]),
    ("openai", &["codex", "gpt", "o"]),
    ("xai", &["grok"]),
    ("zai", &["glm"]),
];

/// A name's words, in lower case. Gateways write `claude-opus-4-5` as `claude-opus-4.5`, and
/// `gpt-5.1` as `gpt-5-1`, so all punctuation is alike.
pub fn words(name: &str) -> Vec<String> {
    let words = name.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// The entry whose key is the longest run of `words`, joined by `-`, that only a date, a revision
/// or neutral words follow. So `gpt-4o` prices `openai/gpt-4o-2024-08-06`, and `claude-opus-5`
/// prices neither `claude-opus-5-9` nor `claude-opus-5-ultra`.
pub fn find<'a, T>(table: &'a BTreeMap<String, T>, words: &[String]) -> Option<&'a T> {
    let ends = (1..=words.len()).filter(|&end| is_neutral(&words[end..]));
    let runs = ends.flat_map(|end| (0..end).map(move |start| words[start..end].join("-")));
    let found = runs.filter_map(|run| table.get_key_value(&run));
    found.max_by_key(|(key, _)| key.len()).map(|(_, entry)| entry)
}

fn is_neutral(suffix: &[String]) -> bool {
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
    // A short number straight after the name is part of its version. Bedrock's `1:0` is not.
    let is_version = suffix.first().is_some_and(|word| is_number(word) && word.len() < 4);
    let is_neutral = |word: &String| {
        is_number(word.strip_prefix('v').unwrap_or(word)) || NEUTRAL_WORDS.contains(&word.as_str())
    };
    suffix == ["1", "0"] || (!is_version && suffix.iter().all(is_neutral))
}

/// Whether a policy's `name` covers `model`: as a whole, with any prefix and any suffix.
pub fn covers(name: &str, model: &str) -> bool {
    model.match_indices(name).any(|(start, _)| {
        let (before, after) = (&model[..start], &model[start + name.len()..]);
        (before.is_empty() || before.ends_with(['/', '.', ':']))
            && (after.is_empty() || after.starts_with(['-', '@', ':', '[']))
    })
}

/// By the last word that tells, since gateways put their own name or their protocol's first.
pub fn vendor(model: &str) -> Option<&'static str> {
    words(model).iter().rev().find_map(|word| {
        let letters = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let found =
            VENDORS.iter().find(|(name, lines)| *name == letters || lines.contains(&letters));
        found.map(|(name, _)| *name)
    })
}
