//! Adds to a policy file and keeps all that its writer put there, comments and layout too.
//!
//! Text is only inserted. Each place where the entries might go is tried, and counts if the file
//! then reads as before plus those entries, so no format needs a second parser.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::{PolicyError, read};

const MAX_TRIES: usize = 400;

/// `text` with `value`, a list of strings or `true`, added under `section.key`. `path` tells the
/// format.
pub fn add_to(
    text: &str,
    path: &Path,
    (section, key): (&str, &str),
    value: &Value,
) -> Result<String, PolicyError> {
    let read = |text: &str| read::parse::<Value>(&read::decode(text.as_bytes(), path)?, path);
    let before = read(text)?;
    let old = &before[section][key];
    let entries = |list: &Value| -> BTreeSet<String> {
        let entries = list.as_array().into_iter().flatten().filter_map(Value::as_str);
        entries.map(|it| it.trim_start_matches("./").trim_end_matches('/').to_owned()).collect()
    };
    let mut new = value.clone();
    if let Some(list) = new.as_array_mut() {
        list.retain(|it| !entries(old).is_superset(&entries(&Value::Array(vec![it.clone()]))));
    }
    if old == value || new.as_array().is_some_and(Vec::is_empty) {
        return Ok(text.to_owned());
    }
    let is_right = |edited: &String| {
        let Ok(after) = read(edited) else { return false };
        let now = &after[section][key];
        let has_all = match new.is_array() {
            true => entries(now) == &entries(old) | &entries(&new),
            false => *now == new,
        };
        has_all && without(&after, section, key) == without(&before, section, key)
    };
    edits(text, section, key, &new).take(MAX_TRIES).find(is_right).ok_or_else(|| {
        let cause = format!("cannot find where `{section}.{key}` goes; add {new} there yourself");
        PolicyError::new(path, None, cause)
    })
}

/// The rest of the document, where an empty section is as good as none.
fn without(document: &Value, section: &str, key: &str) -> serde_json::Map<String, Value> {
    let mut rest = document.as_object().cloned().unwrap_or_default();
    if let Some(Value::Object(mut keys)) = rest.remove(section) {
        keys.remove(key);
        rest.extend((!keys.is_empty()).then(|| (section.to_owned(), Value::Object(keys))));
    }
    rest
}

/// The text with `new` in each place where YAML, TOML or JSON could want it.
fn edits<'a>(
    text: &'a str,
    section: &str,
    key: &str,
    new: &Value,
) -> impl Iterator<Item = String> + use<'a> {
    // JSON's strings are YAML's and TOML's too, so a name chosen by an agent stays one string.
    let items: Vec<String> = new.as_array().into_iter().flatten().map(Value::to_string).collect();
    let inline = items.join(", ");
    let whole = if new.is_array() { format!("[{inline}]") } else { new.to_string() };
    let after = |from: usize, mark: &str| Some(from + text[from..].find(mark)? + mark.len());
    let line_end =
        |from: usize| from + text[from..].find(['\r', '\n']).unwrap_or(text.len() - from);
    let next_indent = |from: usize| {
        let is_content = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with('#');
        let line = text[from..].lines().skip(1).find(is_content).unwrap_or_default();
        &line[..line.len() - line.trim_start().len()]
    };
    let places = |word: &str| {
        let is_comment = |at: usize| {
            text[..at].rsplit('\n').next().is_some_and(|it| it.trim_start().starts_with('#'))
        };
        let all = text.match_indices(word).map(|(at, _)| at);
        all.filter(|&at| !is_comment(at)).collect::<Vec<_>>()
    };

    let mut edits = Vec::new();
    let mut insert =
        |at: Option<usize>, addition: String| edits.extend(at.map(|at| (at..at, addition)));
    for at in places(key) {
        insert(after(at, "["), format!("{inline}, "));
        insert(after(at, "["), inline.clone());
        let lines = items.iter().map(|item| format!("\n{}- {item}", next_indent(at)));
        insert(Some(line_end(at)), lines.collect());
        insert(after(at, ":"), format!(" {whole}"));
    }
    let members = |name: &str, value: &str| {
        let pairs = [format!("\"{name}\": {value}"), format!("{name} = {value}")];
        pairs.into_iter().flat_map(|pair| [format!("{pair}, "), pair]).collect::<Vec<_>>()
    };
    for at in places(section) {
        insert(Some(line_end(at)), format!("\n{}{key}: {whole}", next_indent(at)));
        insert(Some(line_end(at)), format!("\n  {key}: {whole}"));
        insert(Some(line_end(at)), format!("\n{key} = {whole}"));
        insert(Some(line_end(at)), format!("\n{section}.{key} = {whole}"));
        members(key, &whole).into_iter().for_each(|member| insert(after(at, "{"), member));
    }
    let content = text.trim_end();
    let before_marker = content.strip_suffix("\n---").or(content.strip_suffix("\n..."));
    let end = Some(before_marker.unwrap_or(content).trim_end().len());
    insert(end, format!("\n\n{section}:\n  {key}: {whole}"));
    insert(end, format!("\n\n[{section}]\n{key} = {whole}"));
    let object = format!("{{\"{key}\": {whole}}}");
    insert(end, format!("\n{{\"{section}\": {object}}}"));
    for at in places("{") {
        members(section, &object).into_iter().for_each(|member| insert(Some(at + 1), member));
    }
    let switches = places(key).into_iter().filter_map(|at| after(at, "false"));
    edits.extend(switches.map(|end| (end - "false".len()..end, whole.clone())));

    let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
    edits.into_iter().map(move |(range, addition)| {
        let mut edited = text.to_owned();
        edited.replace_range(range, &addition.replace('\n', line_break));
        edited
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::{Policy, Trust};

    #[test]
    fn entries_join_any_layout_and_nothing_is_lost() {
        for (name, text) in [
            ("p.yaml", ""),
            ("p.yaml", "# files: none\npreset: balanced # why\n---\n"),
            ("p.yaml", "files:\n    # why\n    max_lost_files: 3\n"),
            (
                "p.yaml",
                "files:\r\n  write_roots: # why\r\n    - /a # mine\r\n  allow_system: false\r\n",
            ),
            ("p.yaml", "files:\n  write_roots:\n  # - /a\ndeny: {paths: [x]}\n"),
            ("p.yaml", "\u{feff}files: {write_roots: []}"),
            ("p.yaml", "files:\n"),
            ("p.toml", "# why\npreset = 'balanced'\n[triggers]\nretry_count = 4\n"),
            ("p.toml", "[files] # why\nwrite_roots = [\n  '/a', # mine\n]\n"),
            ("p.toml", "files.max_lost_files = 3\n"),
            ("p.json", "{}"),
            ("p.json", "// why\n{\n  \"files\": {\"write_roots\": [\"/a\"]}\n}\n"),
        ] {
            let (path, roots) = (Path::new(name), json!(["/b: \"c", "~/d-*"]));
            let edited = add_to(text, path, ("files", "write_roots"), &roots).expect(text);
            assert_eq!(add_to(&edited, path, ("files", "write_roots"), &roots).unwrap(), edited);
            let edited =
                add_to(&edited, path, ("files", "allow_system"), &json!(true)).expect(text);
            let files = Policy::from_bytes(edited.as_bytes(), path, Trust::Named).unwrap().files;
            assert!(files.allow_system && files.write_roots.contains(&"~/d-*".into()), "{edited}");
            let mut rest = edited.chars();
            assert!(
                text.replace("false", "").chars().all(|it| rest.any(|own| own == it)),
                "{edited}"
            );
        }
    }
}
