//! A check's shell text, as one attempt runs it.

use edward_core::testing::is_test_command;

use super::{is_among, only_judges_form, runs_no_test};

/// These show all that they read, and say nothing of it by their status.
const VIEWERS: &str = "tail tee cat";
const KEYWORDS: &str = "if elif while until for select case function fi done esac";
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy)]
pub struct Script {
    pub has_pipefail: bool,
    /// A linter or git would object to the files that were put back, for no fault of the run's.
    pub excuses_form: bool,
}

impl Script {
    /// Text that is not understood stays as it is.
    pub fn of(self, check: &str) -> String {
        let minds_pipes = check.contains("pipefail") || check.contains("PIPESTATUS");
        Self { has_pipefail: self.has_pipefail && !minds_pipes, ..self }.list(check, 0)
    }

    fn list(self, text: &str, depth: usize) -> String {
        let Some(parts) = split(text).filter(|_| depth < MAX_DEPTH) else { return text.into() };
        let mut script = String::new();
        for pipeline in parts.split_inclusive(|(_, operator)| !is_pipe(operator)) {
            let Some(((last, end), earlier)) = pipeline.split_last() else { continue };
            let whole = earlier.iter().flat_map(|(stage, pipe)| [*stage, *pipe]).chain([*last]);
            let whole: String = whole.collect();
            let openers = ["then ", "do ", "else "];
            let body = whole.trim_start();
            let body = openers.iter().find_map(|it| body.strip_prefix(it)).unwrap_or(body);
            script += &whole[..whole.len() - body.len()];
            script += &self.pipeline(body, depth).unwrap_or_else(|| body.to_owned());
            script += end;
        }
        script
    }

    fn pipeline(self, text: &str, depth: usize) -> Option<String> {
        if is_among(text.split_whitespace().next()?, KEYWORDS) {
            return None;
        }
        if self.excuses_form && only_judges_form(text) {
            return Some(format!("{{ {text} || true; }} "));
        }
        let stages = split(text)?;
        let ((writer, pipe), readers) = stages.split_first()?;
        if readers.is_empty() {
            let (open, close) = if text.starts_with('(') { ("(", ")") } else { ("{ ", "}") };
            let inner = text.trim_end().strip_prefix(open)?.strip_suffix(close)?;
            return Some(format!("{open}{}{close} ", self.list(inner, depth + 1)));
        }
        let program = |stage: &'_ str| stage.split_whitespace().next().unwrap_or("").to_owned();
        let only_shows = readers.iter().all(|(stage, _)| is_among(&program(stage), VIEWERS));
        // In `pytest | grep FAILED && exit 1`, the writer's failure would turn into a pass.
        let seeks_failure = readers.iter().any(|(stage, _)| {
            let stage = stage.to_lowercase();
            program(&stage).ends_with("grep") && (stage.contains("fail") || stage.contains("error"))
        });
        let counts = is_test_command(writer) || (only_shows && !runs_no_test(writer));
        if !self.has_pipefail || !counts || seeks_failure || text.starts_with('!') {
            return None;
        }
        // Each reader takes all of its input, so that `head` cannot end the tests with SIGPIPE.
        let drained = |(stage, pipe): &(&str, &str)| {
            format!(" ( {stage} && set -- 0 || set -- $?; cat >/dev/null; exit $1 ) {pipe}")
        };
        let readers: String = readers.iter().map(drained).collect();
        Some(format!("( set -o pipefail; {writer}{pipe}{readers}) "))
    }
}

fn is_pipe(operator: &str) -> bool {
    operator == "|" || operator == "|&"
}

/// Each command outside quotes and brackets, with the operator or comment that ends it.
fn split(text: &str) -> Option<Vec<(&str, &str)>> {
    let bytes = text.as_bytes();
    let (mut parts, mut open) = (Vec::<(&str, &str)>::new(), Vec::new());
    let (mut start, mut at) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        let (before, next) = (bytes[..at].last().copied(), bytes.get(at + 1).copied());
        let mut length = 0;
        match (open.last().copied(), byte) {
            (Some(closer), _) if closer == byte => drop(open.pop()),
            (Some(b'\''), _) => {}
            (_, b'\\') => at += 1,
            (Some(b'"'), b'(') if before == Some(b'$') => open.push(b')'),
            (Some(b'"'), _) => {}
            (_, b'\'' | b'"' | b'`') => open.push(byte),
            (_, b'(') => open.push(b')'),
            (_, b'{') => open.push(b'}'),
            (_, b'[') => open.push(b']'),
            (_, b')' | b'}' | b']') => return None,
            (_, b'<') if next == Some(b'<') => return None,
            (Some(_), _) => {}
            (None, b'&' | b'|') if matches!(before, Some(b'>' | b'<')) => {}
            (None, b'&') if next == Some(b'>') => {}
            (None, b'&' | b'|') if next == Some(byte) || next == Some(b'&') => length = 2,
            (None, b'&' | b'|' | b';') => length = 1,
            (None, b'#') if is_continued(&parts, &text[start..at]) => return None,
            (None, b'\n') if is_continued(&parts, &text[start..at]) => {}
            (None, b'\n') => length = 1,
            (None, b'#') if at == start || before.is_some_and(|it| it.is_ascii_whitespace()) => {
                length = text[at..].find('\n').map_or(text.len() - at, |end| end + 1);
            }
            _ => {}
        }
        if length > 0 {
            parts.push((&text[start..at], &text[at..at + length]));
            start = at + length;
        }
        at += length.max(1);
    }
    parts.push((&text[start..], ""));
    open.is_empty().then_some(parts)
}

fn is_continued(parts: &[(&str, &str)], since: &str) -> bool {
    since.trim().is_empty() && parts.last().is_some_and(|(_, operator)| is_pipe(operator))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// `pytest N` writes more than a pipe holds and exits with N. `git` and `ruff` always object.
    fn passes(check: &str, excuses_form: bool) -> bool {
        let tools = "pytest() { seq 100000 && echo FAILED && return $1; }
            gate() { false; }; git() { echo M; false; }; ruff() { false; }\n";
        let script = Script { has_pipefail: true, excuses_form }.of(check);
        let output = Command::new("bash").arg("-c").arg(tools.to_owned() + &script).output();
        let output = output.unwrap();
        assert!(output.stderr.is_empty(), "{script}: {output:?}");
        output.status.success()
    }

    #[test]
    fn a_pipe_hides_no_failure_and_makes_none() {
        for check in [
            "pytest N | tail -3",
            "pytest N 2>&1 | head -1 # short",
            "pytest N |& grep -q 5",
            "cd . && pytest N |\n  sort | head -1 && [[ a && 'b|;' ]]",
            "(cd .; pytest N | tee /dev/null)",
            "set -e; for it in a b; do pytest N | tail -1; done",
            "{ pytest N; } | cat",
            "pytest N | tail -1; exit ${PIPESTATUS[0]}",
        ] {
            let with = |code| passes(&check.replace('N', code), false);
            assert!(with("0") && !with("1"), "{check}");
        }
        for check in ["yes | head -1", "gate | wc -l", "grep a /dev/null | tail", "echo \"a|b\""] {
            assert!(passes(check, false), "{check}");
        }
        for check in ["gate | tail", "! pytest 1 | grep 5", "pytest 0 | grep -q none"] {
            assert!(!passes(check, false), "{check}");
        }
        assert!(!passes("pytest 1 | grep FAILED && exit 1; true", false));
    }

    #[test]
    fn only_linters_and_git_are_excused() {
        for check in [
            "pytest N && git diff --exit-code",
            "ruff check . && pytest N",
            "pytest N && test -z \"$(git status --porcelain)\"",
            "set -e\npytest N\ngit diff --quiet || exit 1",
        ] {
            let with = |code, is_excused| passes(&check.replace('N', code), is_excused);
            assert!(with("0", true) && !with("1", true) && !with("0", false), "{check}");
        }
        assert!(!passes("pytest 0 && test a = b", true));
        assert!(!passes("pytest 0 && git diff --no-index out expected", true));
    }
}
