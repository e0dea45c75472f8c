//! Where a project may choose a base URL of its own.
//!
//! A default in a script, a fallback in code and a `.env` loader all give way to a variable that is
//! already set, so setting it would take their requests to another host.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use edward_core::text;

use super::project::read_text;

const MAX_DEPTH: usize = 8;
/// Deeper than this, a file in a settings format is most likely data.
const MAX_SETTINGS_DEPTH: usize = 1;
const MAX_ENTRIES: usize = 50_000;
const MAX_BYTES: usize = 64 << 20;
const NOT_SEARCHED: [&str; 7] =
    [".git", ".venv", "node_modules", "site-packages", "target", "vendor", "venv"];
const CODE: [&str; 22] = [
    "bash", "c", "cc", "cjs", "cpp", "cs", "ex", "exs", "go", "ipynb", "java", "js", "kt", "mjs",
    "mk", "mts", "php", "py", "rb", "rs", "sh", "ts",
];
const SETTINGS: [&str; 7] = ["cfg", "ini", "json", "properties", "toml", "yaml", "yml"];
const TESTS_A_VALUE: [&str; 6] = ["[", "[[", "case", "if", "test", "unless"];
const TOO_LARGE: &str = "a file in a workspace that is too large to search";

pub struct Search<'a> {
    pub workspace: &'a Path,
    pub variables: &'a [&'a str],
    /// A fallback to this URL is where the proxy leads too.
    pub vendor: &'a str,
}

impl Search<'_> {
    /// The name of a script or a file that may choose one.
    pub fn find(&self, scripts: &[(String, String)]) -> Option<String> {
        if let Some((name, _)) = scripts.iter().find(|(_, script)| self.may_choose(script)) {
            return Some(name.clone());
        }
        let Some((mut env_files, code)) = self.files() else { return Some(TOO_LARGE.to_owned()) };
        env_files.extend(scripts.iter().flat_map(|(_, script)| env_files_named(script)));
        let mut bytes = 0;
        for path in code {
            let Some(text) = read_text(&path) else { continue };
            bytes += text.len();
            if self.may_choose(&text) {
                return Some(self.shown(&path));
            } else if bytes > MAX_BYTES {
                return Some(TOO_LARGE.to_owned());
            }
            env_files.extend(env_files_named(&text));
        }
        let is_filled = |rest: &str| !rest.trim_matches([' ', '=', '"', '\'']).is_empty();
        let sets_one = |path: &&PathBuf| {
            read_text(path).is_some_and(|text| self.mentions(&text).any(|it| is_filled(it.1)))
        };
        env_files.iter().find(sets_one).map(|path| self.shown(path))
    }

    fn shown(&self, path: &Path) -> String {
        text::path(path.strip_prefix(self.workspace).unwrap_or(path)).into_owned()
    }

    /// What comes before and after each variable's name, on lines that are no comments.
    fn mentions<'t>(&self, text: &'t str) -> impl Iterator<Item = (&'t str, &'t str)> {
        let named = self.variables.iter().filter(move |name| text.contains(**name));
        named.flat_map(move |name| {
            let is_comment = |line: &&str| ["#", "//"].iter().any(|it| line.starts_with(it));
            let lines = text.lines().map(str::trim).filter(move |line| !is_comment(line));
            lines.flat_map(move |line| {
                line.match_indices(name).map(|(at, name)| (&line[..at], &line[at + name.len()..]))
            })
        })
    }

    /// Any use counts, since a fallback may be lines away, unless it plainly has none.
    fn may_choose(&self, text: &str) -> bool {
        self.mentions(text).any(|(before, after)| {
            let is_expanded =
                before.ends_with('$') || (before.ends_with("${") && after.starts_with('}'));
            let is_tested = before.split([' ', ';']).any(|word| TESTS_A_VALUE.contains(&word));
            let is_required = before.trim_end_matches(['"', '\'']).ends_with("environ[")
                && !after.trim_start_matches(['"', '\'', ']', ' ']).starts_with('=');
            let is_plain = (is_expanded || is_required) && !is_tested;
            let fallback = after.trim_start_matches(['"', '\'', ',', ' ', ')', '|', '?', ':', '-']);
            let fallback = fallback.strip_prefix("or ").unwrap_or(fallback);
            let is_vendor = (fallback.trim_start_matches(['"', '\'']).strip_prefix(self.vendor))
                .is_some_and(|rest| rest.starts_with(['"', '\'', '/', '}']));
            !is_plain && !is_vendor
        })
    }

    /// The `.env` files that a loader may find, and the code. `None` if there is too much to search.
    fn files(&self) -> Option<(BTreeSet<PathBuf>, Vec<PathBuf>)> {
        let (here, home) = (env::current_dir().unwrap_or_default(), home());
        // Loaders look in a program's own folder, and upwards from there.
        let above = here.ancestors().chain(self.workspace.ancestors().skip(1));
        let settings =
            env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), Into::into);
        let is_hidden = |path: &PathBuf| name(path).starts_with('.');
        let of_programs = entries(&settings).chain(entries(&home).filter(is_hidden));
        let folders = above.map(Path::to_owned).chain(of_programs).chain([home.clone()]);
        let mut env_files: BTreeSet<_> = folders
            .flat_map(|it| [".env", ".env.local", "env"].map(|name| it.join(name)))
            .collect();

        let mut folders = vec![(self.workspace.to_owned(), 0)];
        folders.extend((here != self.workspace).then_some((here, 0)));
        let (mut code, mut entries_left) = (Vec::new(), MAX_ENTRIES);
        while let Some((folder, depth)) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                entries_left = entries_left.checked_sub(1)?;
                let path = entry.path();
                let name = name(&path);
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let is_searched = depth < MAX_DEPTH && !NOT_SEARCHED.contains(&name);
                    folders.extend(is_searched.then_some((path, depth + 1)));
                } else if is_env_file(name) {
                    env_files.insert(path);
                } else if is_code(name, depth) {
                    code.push(path);
                }
            }
        }
        Some((env_files, code))
    }
}

fn home() -> PathBuf {
    env::var_os("HOME").unwrap_or_default().into()
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES).map(|it| it.path())
}

fn is_code(name: &str, depth: usize) -> bool {
    match name.rsplit_once('.') {
        Some((_, ending)) => {
            CODE.contains(&ending) || (depth <= MAX_SETTINGS_DEPTH && SETTINGS.contains(&ending))
        }
        // A Makefile or a script, and not a README.
        None => name.contains(char::is_lowercase),
    }
}

fn is_env_file(name: &str) -> bool {
    let is_template = ["example", "sample", "template"].iter().any(|word| name.contains(word));
    (name.starts_with(".env") || name.ends_with(".env")) && !is_template
}

/// The `.env` files that a text names by a path from the root or the home folder, or upwards.
fn env_files_named(text: &str) -> impl Iterator<Item = PathBuf> {
    let lines = text.lines().filter(|line| line.contains(".env"));
    let words = lines.flat_map(|line| line.split([' ', '\t', '"', '\'', '=', '(', ')', ';']));
    words.filter(|word| is_env_file(name(Path::new(word)))).filter_map(|word| {
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|it| word.strip_prefix(it));
        let is_outside = word.starts_with('/') || word.starts_with("../");
        in_home.map(|rest| home().join(rest)).or(is_outside.then(|| word.into()))
    })
}
