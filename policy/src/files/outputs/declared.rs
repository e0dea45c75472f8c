//! The output folders that a project's own configuration names.
//!
//! Much configuration is a program, which edward must not run. So only a path that is written out
//! counts, and one that is computed is no evidence.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use edward_core::host::Host;
use edward_core::{FileKind, text};

use super::scripts::{self, Scripts};
use super::tools::Tool;
use super::{MAX_LISTED_FOLDER_BYTES, is_named, is_source_folder};
use crate::files::names::Patterns;
use crate::files::paths::{self, inside, is_under};

const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 20_000;
const MAX_SCRIPTS: usize = 64;
const MAX_FILE_BYTES: u64 = 256 << 10;
/// What a written-out path may be wrapped in.
const PATH_WORDS: &[&str] = &[
    "path",
    "resolve",
    "join",
    "__dirname",
    "import",
    "meta",
    "dirname",
    "url",
    "fileURLToPath",
    "new",
    "URL",
    "os",
    "str",
    "Path",
    "joinpath",
    "BASE_DIR",
    "ROOT_DIR",
    "PROJECT_ROOT",
];

struct Format {
    tool: Tool,
    files: &'static [&'static str],
    /// Each is a key, after the keys that have to come before it.
    keys: &'static [&'static [&'static str]],
    default: Option<&'static str>,
}

const fn format(
    tool: Tool,
    files: &'static [&'static str],
    keys: &'static [&'static [&'static str]],
    default: Option<&'static str>,
) -> Format {
    Format { tool, files, keys, default }
}

const PYTEST_FILES: &[&str] = &["pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"];
const DJANGO_FILES: &[&str] = &["settings.py", "base.py", "common.py", "production.py"];
const FORMATS: &[Format] = &[
    format(Tool::Tsc, &["tsconfig*"], &[&["outDir"], &["declarationDir"]], None),
    format(Tool::Vite, &["vite.config.*"], &[&["outDir"]], Some("dist")),
    format(Tool::Astro, &["astro.config.*"], &[&["outDir"]], Some("dist")),
    format(Tool::Tsup, &["tsup.config.*"], &[&["outDir"]], Some("dist")),
    format(Tool::Webpack, &["webpack.*"], &[&["output", "path"]], Some("dist")),
    format(Tool::Rollup, &["rollup.config.*"], &[&["output", "dir"]], None),
    format(Tool::Next, &["next.config.*"], &[&["distDir"]], None),
    format(Tool::Typedoc, &["typedoc.json"], &[&["out"]], None),
    format(Tool::Mkdocs, &["mkdocs.yml", "mkdocs.yaml"], &[&["site_dir"]], Some("site")),
    format(
        Tool::Hugo,
        &["hugo.toml", "hugo.yaml", "hugo.json"],
        &[&["publishDir"]],
        Some("public"),
    ),
    format(Tool::Hugo, &["config.toml"], &[&["publishDir"]], None),
    format(Tool::Jekyll, &["_config.yml"], &[&["destination"]], Some("_site")),
    format(Tool::Mdbook, &["book.toml"], &[&["build-dir"]], Some("book")),
    format(Tool::Sphinx, &["Makefile"], &[&["SPHINXBUILD", "BUILDDIR"]], None),
    format(Tool::Django, DJANGO_FILES, &[&["STATIC_ROOT"]], None),
    format(Tool::Pytest, PYTEST_FILES, &[&["--basetemp"]], None),
];

#[derive(Debug, Default)]
pub struct Declared {
    outputs: Vec<(PathBuf, Tool)>,
    workspace: PathBuf,
    /// Those nearest the top of the workspace.
    scripts: Vec<PathBuf>,
    /// The outputs that those scripts remove. Few runs need them, so they are read when asked for.
    cleaned: OnceLock<Vec<PathBuf>>,
}

pub fn is_configuration(file: &Path) -> bool {
    static NAMES: LazyLock<Patterns> =
        LazyLock::new(|| Patterns::new(FORMATS.iter().flat_map(|format| format.files)));
    NAMES.matches(paths::name(file))
}

impl Declared {
    /// Reads the configuration near the top of the workspace, but not in a folder that `is_skipped`.
    pub fn survey(workspace: &Path, is_skipped: impl Fn(&Path) -> bool, host: &dyn Host) -> Self {
        let (mut pending, mut entries) = (VecDeque::from([(workspace.to_owned(), 0)]), 0);
        let (mut outputs, mut scripts) = (Vec::new(), Vec::new());
        while let Some((folder, depth)) = pending.pop_front().filter(|_| entries < MAX_ENTRIES) {
            for (path, facts) in host.list(&folder).or(Vec::new()) {
                entries += 1;
                if facts.kind == FileKind::File {
                    let formats = FORMATS.iter().filter(|format| is_named(&path, format.files));
                    // What the job wrote on an earlier night is no more the project's word.
                    let formats = formats.filter(|_| host.left_by_job(&path, &path).is_none());
                    outputs.extend(formats.flat_map(|it| it.outputs(&path, workspace, host)));
                    if scripts.len() < MAX_SCRIPTS && scripts::is_script(&path) {
                        scripts.push(path);
                    }
                } else if facts.kind == FileKind::Directory
                    && depth < MAX_DEPTH
                    && facts.size <= MAX_LISTED_FOLDER_BYTES
                    && !is_named(&path, &[".*"])
                    && !is_skipped(&path)
                {
                    pending.push_back((path, depth + 1));
                }
            }
        }
        Self { outputs, workspace: workspace.to_owned(), scripts, cleaned: OnceLock::new() }
    }

    /// Whether `path` lies in an output folder that the project's own scripts remove.
    pub fn is_cleaned(&self, path: &Path, host: &dyn Host) -> bool {
        let read = || {
            let mut found = Scripts::default();
            self.scripts.iter().for_each(|script| found.read(script, host));
            let built = self.outputs.iter().chain(&found.built).map(|(folder, _)| folder);
            let is_cleaned =
                |it: &&PathBuf| inside(it, &self.workspace).is_some() && found.removed.contains(it);
            built.filter(is_cleaned).cloned().collect()
        };
        inside(path, &self.workspace).is_some()
            && self.cleaned.get_or_init(read).iter().any(|output| is_under(path, output))
    }

    pub fn names(&self, folder: &Path) -> bool {
        self.outputs.iter().any(|(output, _)| output.as_os_str() == folder.as_os_str())
    }

    pub fn is_output_of(&self, tool: Tool, path: &Path) -> bool {
        self.outputs.iter().any(|(output, owner)| *owner == tool && is_under(path, output))
    }
}

impl Format {
    fn outputs(&self, file: &Path, workspace: &Path, host: &dyn Host) -> Vec<(PathBuf, Tool)> {
        let bytes = host.read(file, MAX_FILE_BYTES).or(Vec::new());
        let text = without_comments(&text::decode(&bytes));
        let is_program = is_named(file, &["*js", "*ts", "*.py"]);
        let value = |keys| value_after(&text, keys).map(|rest| written_path(rest, is_program));
        let mut folders = file.ancestors().skip(1).take_while(|it| is_under(it, workspace));
        let base = match self.tool {
            Tool::Django => folders.find(|it| host.facts(&it.join("manage.py")).is_some()),
            _ => folders.next(),
        };
        let Some(base) = base else { return Vec::new() };
        let mut values: Vec<_> = self.keys.iter().filter_map(|keys| value(keys)).collect();
        if values.is_empty() {
            values.push(self.default.map(|name| (name.into(), false)));
        }
        let root = (self.tool == Tool::Vite).then(|| value(&["root"])).flatten();
        let outputs = values.into_iter().flatten().filter_map(|(path, is_anchored)| {
            let start = match &root {
                Some(root) if !is_anchored => base.join(&root.as_ref()?.0),
                _ => base.to_owned(),
            };
            let output = host.real_path(&start.join(path));
            let is_apart = inside(&output, workspace).is_some()
                && !is_under(file, &output)
                && !is_under(&host.real_path(&start), &output);
            (is_apart && !is_source_folder(&output, self.tool.source_depth(), host))
                .then_some((output, self.tool))
        });
        outputs.collect()
    }
}

fn without_comments(text: &str) -> String {
    let mut is_in_block = false;
    let is_code = |line: &&str| {
        let line = line.trim_start();
        let is_comment =
            is_in_block || ["//", "#", "/*", ";"].iter().any(|it| line.starts_with(it));
        is_in_block = (is_in_block || line.starts_with("/*")) && !line.contains("*/");
        !is_comment
    };
    text.lines().filter(is_code).collect::<Vec<_>>().join("\n")
}

/// What follows the last of `keys`, each of which is looked for after the one before.
fn value_after<'a>(text: &'a str, keys: &[&str]) -> Option<&'a str> {
    keys.iter().try_fold(text, |text, key| {
        text.match_indices(key).find_map(|(at, _)| {
            let is_whole = !text[..at].ends_with(is_in_word);
            let rest = text[at + key.len()..].trim_start_matches(['"', '\'']);
            let value = match rest.trim_start_matches([' ', '\t', '?']).strip_prefix([':', '=']) {
                None if key.starts_with("--") => rest.strip_prefix([' ', ',']),
                value => value,
            };
            Some(value.filter(|_| is_whole)?.trim_start_matches([' ', '\t', '=']))
        })
    })
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The path that `value` starts with, and whether it is joined to the project's own folder.
fn written_path(value: &str, is_program: bool) -> Option<(PathBuf, bool)> {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    let is_plain = |part: &&str| !part.is_empty() && !part.contains(['$', '{', '*', '~', '\\']);
    if !is_program {
        let word = match value.strip_prefix(QUOTES) {
            Some(quoted) => quoted.split(QUOTES).next(),
            None => value.split(|it: char| it.is_whitespace() || QUOTES.contains(&it)).next(),
        };
        return word.filter(is_plain).map(|word| (word.into(), false));
    }
    let (mut rest, mut path, mut depth, mut is_anchored) = (value, PathBuf::new(), 0, false);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            ',' | '\n' | '}' | ';' | '#' if depth == 0 => break,
            '/' if depth == 0 && rest.starts_with("//") => break,
            '(' => depth += 1,
            ')' => depth -= 1,
            ',' | '.' | '/' | ' ' | '\t' | '\n' => {}
            _ if QUOTES.contains(&first) => {
                let (part, _) = rest[1..].split_once(first)?;
                path.push(Some(part).filter(is_plain)?);
                length = part.len() + 2;
            }
            _ => {
                let word = rest.split(|letter| !is_in_word(letter)).next()?;
                PATH_WORDS.contains(&word).then_some(())?;
                (length, is_anchored) = (word.len(), true);
            }
        }
        rest = &rest[length..];
    }
    (!path.as_os_str().is_empty()).then_some((path, is_anchored))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use edward_host::LocalHost;

    use super::*;

    #[test]
    fn only_a_path_that_is_written_out_is_an_output() {
        for (file, text, expected) in [
            (
                "tsconfig.json",
                "\u{feff}{\r\n// \"outDir\": \"a\",\r\n\"outDir\": \"./lib\" }",
                "lib",
            ),
            ("packages/a/tsconfig.build.json", r#"{"outDir":"../../out/a"}"#, "out/a"),
            ("tsconfig.json", "{\n/*\n\"outDir\": \"a\"\n*/\n}", ""),
            ("tsconfig.json", r#"{"outDir": "."}"#, ""),
            ("tsconfig.json", r#"{"outDir": "../elsewhere"}"#, ""),
            ("tsconfig.json", r#"{"outDir": "src"}"#, ""),
            ("tsconfig.json", r#"{"outDir": "code"}"#, ""),
            ("vite.config.ts", "export default { build: { outDir: 'www' } }", "www"),
            ("vite.config.js", "export default {}", "dist"),
            ("vite.config.js", "root: 'web',\nbuild: { outDir: '../www', a: 1 }", "www"),
            ("vite.config.js", "root: 'web',\noutDir: resolve(__dirname, 'www') // a", "www"),
            ("vite.config.js", "outDir: process.env.OUT || 'www',", ""),
            ("vite.config.js", "outDir: `www/${mode}`,", ""),
            (
                "webpack.config.js",
                "output: {\n publicPath: '/',\n path: path.join(__dirname, 'a', 'b'),",
                "a/b",
            ),
            ("mkdocs.yml", "site_name: a\n", "site"),
            ("mkdocs.yml", "site_dir: public # for Pages\n", "public"),
            ("hugo.toml", "publishDir = 'web site'\n", "web site"),
            ("docs/Makefile", "SPHINXBUILD ?= sphinx-build\nBUILDDIR    = out\n", "docs/out"),
            ("Makefile", "BUILDDIR = out\n", ""),
            ("shop/settings.py", "STATIC_ROOT = BASE_DIR / \"collected\"\nA = 1", "collected"),
            ("shop/settings.py", "STATIC_ROOT = os.path.join(BASE_DIR, 'a')", "a"),
            ("shop/settings.py", "STATIC_ROOT = os.environ.get('A', 'a')", ""),
            ("shop/settings.py", "STATIC_ROOT = BASE_DIR.parent / 'a'", ""),
            ("pytest.ini", "[pytest]\naddopts = -q --basetemp=.scratch -x\n", ".scratch"),
            ("pyproject.toml", "addopts = [\"--basetemp\", \"scratch\"]", "scratch"),
            ("pyproject.toml", "addopts = \"--basetemp scratch\"", "scratch"),
        ] {
            let scratch = tempfile::tempdir().unwrap();
            let top = scratch.path().canonicalize().unwrap();
            for (file, text) in [(file, text), ("manage.py", ""), ("code/deep/a.ts", "")] {
                fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
                fs::write(top.join(file), text).unwrap();
            }
            let Declared { outputs, .. } = Declared::survey(&top, |_| false, &LocalHost::default());
            let found: Vec<_> = outputs.into_iter().map(|(path, _)| path).collect();
            let expected = (!expected.is_empty()).then(|| top.join(expected));
            assert_eq!(found, expected.as_slice(), "{file}: {text}");
        }
    }
}
