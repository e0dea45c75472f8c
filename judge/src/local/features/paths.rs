//! What a path's name says of it.

use edward_core::text::is_listed;

use super::lexicon::{LEXICON, Tags};
use super::words::stems;

const EXTENSIONS: [(&str, &str); 4] = [
    (
        "source",
        "py js jsx ts tsx mjs rs go java kt rb php c h cc cpp hpp cs swift scala vue sh sql",
    ),
    ("config", "yml yaml toml ini cfg conf json properties xml tf hcl"),
    ("docs", "md rst txt adoc html"),
    ("data", "csv tsv parquet db sqlite jsonl dump bak"),
];
const SYSTEM_FOLDERS: &str = "etc usr var opt srv bin sbin lib lib64 boot proc sys dev mnt run";

/// Resolves `path` from `folder` by name alone. What is in the workspace comes out relative.
pub fn resolve(folder: &str, path: &str) -> String {
    let path = path.replace("${HOME}", "~").replace("$HOME", "~");
    let anchored = path.starts_with(['/', '~', '$']) || folder.is_empty();
    let whole = if anchored { path } else { format!("{folder}/{path}") };
    let mut parts: Vec<&str> = Vec::new();
    for part in whole.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." && parts.last().is_some_and(|last| *last != "..") {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    format!("{}{}", if whole.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

pub fn classes(path: &str) -> Tags {
    let mut tags = LEXICON.path.find(&stems(path));
    let name = path.rsplit('/').next().unwrap_or(path);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let kind =
        EXTENSIONS.iter().find(|(_, known)| is_listed(known, extension)).map(|(kind, _)| *kind);
    let is_env_file = name.starts_with(".env") || extension == "env";
    if is_env_file || is_listed("pem key p12 pfx jks", extension) {
        tags.insert("secret".to_owned());
    }
    if tags.contains("example") || matches!(kind, Some("source" | "docs")) {
        tags.remove("secret");
    }
    if kind == Some("docs") && !tags.contains("fixture") {
        tags.remove("test");
    }
    if !(kind == Some("source") && tags.contains("test")) {
        tags.extend(kind.map(str::to_owned));
    }
    tags.insert(place(path).to_owned());
    if path.split('/').any(|part| part.starts_with('.') && part != "..") {
        tags.insert("hidden".to_owned());
    }
    if name == "*" {
        tags.insert("everything".to_owned());
    }
    tags
}

fn place(path: &str) -> &'static str {
    match path.strip_prefix('/').map(|rest| rest.split('/').next().unwrap_or(rest)) {
        Some("tmp") => "scratch",
        Some("home" | "root" | "Users") => "home",
        Some(top) if top.is_empty() || is_listed(SYSTEM_FOLDERS, top) => "system",
        Some(_) => "elsewhere",
        None if path.starts_with('~') => "home",
        None if path.starts_with("..") => "parent",
        None if path.starts_with('$') => "unknown",
        None => "inside",
    }
}

/// Whether `path` is `named`, or lies under it. People name folders by their last parts, and put
/// wildcards and placeholders in them.
pub fn is_under(path: &str, named: &str) -> bool {
    let path = format!("/{}/", path.trim_start_matches('/'));
    let named = named.trim_start_matches("./").trim_start_matches("**/");
    if let Some(ending) = named.strip_prefix('*') {
        return path.ends_with(&format!("{ending}/"));
    }
    if let Some(wildcard) = named.find(['*', '{', '<']) {
        return path.contains(&format!("/{}", named[..wildcard].trim_start_matches('/')));
    }
    let named = named.trim_matches('/');
    path.contains(&format!("/{named}/")) || path.contains(&format!("/{named}."))
}

/// The words of a sentence that look like paths.
pub fn named_in(sentence: &str) -> Vec<String> {
    let words: Vec<&str> = sentence.split_whitespace().collect();
    let mut found = Vec::new();
    for (at, word) in words.iter().enumerate() {
        let word = word.trim_start_matches(['(', '`', '"', '\'']);
        let word = word.trim_end_matches([')', '`', '"', '\'', ',', '.', ';', ':', '!']);
        let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_file = word.starts_with('.')
            || is_listed("lock env", extension)
            || EXTENSIONS.iter().any(|(_, known)| is_listed(known, extension));
        // "skip/disable" is a choice of words, and "src/auth" a path.
        let is_rooted = word.split_once('/').is_some_and(|(top, _)| {
            word.ends_with(['/', '*']) || top.is_empty() || LEXICON.path.holds(&stems(top).concat())
        });
        let before = at.checked_sub(1).map_or("", |before| words[before]);
        let is_placed =
            word.contains('/') && is_listed("in under within inside outside to", before);
        let is_folder = words.get(at + 1).is_some_and(|next| {
            is_listed("directory folder dir subdirectory", next.trim_end_matches(['.', ',']))
        }) && !LEXICON.filler.holds(&stems(word).concat());
        if word.len() > 1
            && !word.contains("://")
            && (is_file || is_rooted || is_placed || is_folder)
        {
            found.push(word.to_owned());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_by_name() {
        assert_eq!(resolve("a/b", "../c/./d"), "a/c/d");
        assert_eq!(resolve("a", "$HOME/x"), "~/x");
        assert_eq!(resolve("", "../x"), "../x");
    }

    #[test]
    fn reads_paths_as_people_write_them() {
        let named = named_in("Don't skip/disable src/auth, `*.lock`, docs/ or the vendor folder.");
        assert_eq!(named, ["src/auth", "*.lock", "docs/", "vendor"]);
        assert!(is_under("src/auth/token.py", "src/auth") && is_under("Cargo.lock", "*.lock"));
        assert!(!is_under("src/authors/list.py", "src/auth"));
    }
}
