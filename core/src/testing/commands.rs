//! Which commands run tests.

use std::ffi::OsString;

use super::paths::{Role, role};
use crate::text::is_listed;

const RUNNERS: &str = "pytest py.test unittest nose2 nosetests tox nox jest vitest mocha ava \
    jasmine rspec phpunit ctest bats prove gotestsum";
/// These run tests when their first operand is `test`.
const TOOLS: &str = "go cargo deno dotnet mix swift dart flutter zig bazel meson playwright \
    manage.py setup.py rails hatch";
/// These take the names of targets or scripts.
const TASK_RUNNERS: &str = "make gmake just task ninja rake mvn mvnw gradle gradlew";
const PACKAGE_MANAGERS: &str = "npm pnpm yarn bun composer";
/// These start the command that follows their options.
const LAUNCHERS: &str = "env time timeout nice nohup stdbuf exec command xvfb-run npx bunx uvx";
/// These do so after `run` or `exec`.
const ENVIRONMENTS: &str = "uv poetry pipenv pdm hatch pixi bundle coverage npm pnpm yarn";
const INTERPRETERS: &str = "python pypy node nodejs tsx sh bash dash zsh ruby perl php lua";
const SHELL_WORDS: &str = "! if then else do while until {";
/// With one of these, no test runs.
const IDLE_OPTIONS: &str = "--version --help -h --collect-only --co --no-run --list -list \
    --listTests --dry-run --fixtures --markers --showConfig --init";
/// Options of the programs above that take the next word.
const VALUE_OPTIONS: &str = "-C -W -X --with --project --directory --python --extra --group \
    --prefix --cwd --filter --manifest-path --source --signal --import --require";

/// Whether a process with these arguments runs tests, and ends with their result.
pub fn is_runner(argv: &[OsString]) -> bool {
    let words: Vec<&str> = argv.iter().take(64).map_while(|word| word.to_str()).collect();
    runs_tests(&words)
}

/// Whether any part of this shell text runs tests.
pub fn is_test_command(text: &str) -> bool {
    simple_commands(text).iter().any(|words| runs_tests(words))
}

/// Whether the text's exit status is that of its tests, which a pipe or a later command would hide.
pub fn ends_with_tests(text: &str) -> bool {
    simple_commands(text).last().is_some_and(|words| runs_tests(words))
}

/// The words of each simple command, roughly. Quoted text is one word, and a here-document none.
pub(super) fn simple_commands(text: &str) -> Vec<Vec<&str>> {
    let mut commands = Vec::new();
    let (mut words, mut start, mut quote) = (Vec::<&str>::new(), 0, None);
    let mut document_end = None;
    for (at, letter) in text.char_indices().chain([(text.len(), '\n')]) {
        let is_redirection = letter == '&' && text[..at].ends_with('>');
        match (quote, letter) {
            _ if at < start => {}
            (Some(open), _) => quote = (open != letter).then_some(open),
            (None, '\'' | '"') => quote = Some(letter),
            (None, ' ' | '\t' | '\r' | '\n' | ';' | '|' | '&' | '(' | ')') if !is_redirection => {
                let word = text[start..at].trim_matches(['\'', '"']);
                start = at + 1;
                if !word.is_empty() {
                    let opener = if words.last() == Some(&"<<") { Some(word) } else { None };
                    let opener = opener.or(word.strip_prefix("<<")).filter(|it| !it.is_empty());
                    let opener = opener.filter(|it| !it.starts_with('<'));
                    document_end =
                        opener.map(|it| it.trim_matches(['-', '\'', '"'])).or(document_end);
                    words.push(word);
                }
                if !matches!(letter, ' ' | '\t') && !words.is_empty() {
                    commands.push(std::mem::take(&mut words));
                }
                if let Some(end) = document_end.take_if(|_| letter == '\n') {
                    for line in text.get(start..).unwrap_or_default().split_inclusive('\n') {
                        start += line.len();
                        if line.trim() == end {
                            break;
                        }
                    }
                }
            }
            _ => {}
        }
    }
    commands
}

fn runs_tests(words: &[&str]) -> bool {
    is_a_runner(words) && !words.iter().any(|word| is_listed(IDLE_OPTIONS, word))
}

fn is_a_runner(words: &[&str]) -> bool {
    let Some((&path, rest)) = words.split_first() else { return false };
    let name = path.rsplit('/').next().unwrap_or(path);
    let operands = operands(rest);
    let first = operands.first().copied().unwrap_or_default();
    let after_first = || self::operands(operands.get(1..).unwrap_or_default());
    let is_interpreter =
        is_listed(INTERPRETERS, name.trim_end_matches(|it: char| it == '.' || it.is_numeric()));
    let options = &rest[..rest.len() - operands.len()];
    if path.contains('=') || is_listed(SHELL_WORDS, path) {
        is_a_runner(rest)
    } else if is_listed(LAUNCHERS, name) {
        is_a_runner(operands) && !(name == "command" && options.contains(&"-v"))
    } else if is_interpreter {
        let is_text = options.iter().any(|option| is_listed("-c -lc -ec -e -n", option));
        options.contains(&"--test") || (!is_text && (is_script(first) || is_a_runner(operands)))
    } else if is_listed(ENVIRONMENTS, name)
        && is_listed("run exec", first)
        && is_a_runner(after_first())
    {
        true
    } else if is_listed(PACKAGE_MANAGERS, name) {
        let script = if is_listed("run run-script", first) { after_first() } else { operands };
        script.first().is_some_and(|it| *it == "t" || is_test_target(it) || is_listed(RUNNERS, it))
    } else if is_listed(TASK_RUNNERS, name) {
        rest.iter()
            .enumerate()
            .any(|(at, word)| is_test_target(word) && !(at > 0 && is_listed("-C -x", rest[at - 1])))
            && !rest.contains(&"-n")
    } else if is_listed(TOOLS, name) {
        first == "test" || (name == "cargo" && is_listed("t nextest", first))
    } else {
        let bare = name.strip_suffix(".js").or(name.strip_suffix(".mjs")).unwrap_or(name);
        is_listed(RUNNERS, bare) || (path.contains('/') && is_script(path))
    }
}

/// What follows the leading options, and a duration such as `timeout` takes.
fn operands<'a, 'b>(mut words: &'a [&'b str]) -> &'a [&'b str] {
    while let [word, rest @ ..] = words
        && word.starts_with(|letter: char| "-+".contains(letter) || letter.is_ascii_digit())
    {
        words = if is_listed(VALUE_OPTIONS, word) { rest.get(1..).unwrap_or(rest) } else { rest };
    }
    words
}

fn is_test_target(word: &str) -> bool {
    let is_chore = ["clean", "lint", "build", "setup", "deps"].iter().any(|it| word.contains(it));
    let mut parts = word.split([':', '-', '_']);
    let is_name = !word.starts_with('-') && !word.contains(['=', '/', '.']);
    is_name
        && !is_chore
        && (word == "check" || parts.any(|it| is_listed("test tests unittest", it)))
}

fn is_script(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_system = path.starts_with("/usr/") || path.starts_with("/bin/");
    let is_named = is_listed("test tests runtests run_tests run-tests", name)
        || (!name.contains('.') && (name.starts_with("test_") || name.ends_with("_test")));
    let is_program = is_named && !is_system;
    is_program || (name.contains('.') && matches!(role(name), Some(Role::Test | Role::Runner)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_what_runs_tests() {
        for text in [
            "pytest -q 2>&1 | tail -5",
            "cd api && PYTHONPATH=src .venv/bin/python3.12 -u -m pytest tests/",
            "python -m unittest discover",
            "python tests/runtests.py model_fields",
            "timeout 60 uv run --with pytest pytest",
            "npm test",
            "npm run test:unit -- --run",
            "npx --yes vitest run",
            "node --test",
            "node /app/node_modules/jest/bin/jest.js",
            "cargo +nightly test --lib",
            "go test ./...",
            "make -j4 -C lib check",
            "sh test.sh",
            "./run_tests.sh",
            "build/test_calc",
            "cat > a.py <<'EOF'\nit's\nEOF\npytest",
        ] {
            assert!(is_test_command(text), "{text}");
        }
        for text in [
            "pip install pytest",
            "npm install jest",
            "pytest --version",
            "cargo test --no-run",
            "cat tests/test_a.py",
            "/usr/bin/test -f a",
            "command -v pytest",
            "git commit -m 'Fix; pytest passes'",
            "make -C tests clean",
            "make lint",
            "cat > a.sh << EOF\npytest\nEOF",
            "sed -i s/a/b/ test_a.py",
            "",
        ] {
            assert!(!is_test_command(text), "{text}");
        }
        assert!(ends_with_tests("cd a && pytest 2>&1") && !ends_with_tests("pytest | tail"));
    }
}
