//! Finds the tests in a source file, or in a fragment of one, by its indentation.

use std::sync::LazyLock;

use regex::Regex;

const MAX_NAME_BYTES: usize = 120;

pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// One line of code, without its comment.
#[derive(Clone, Debug)]
pub(super) struct Line<'a> {
    pub text: &'a str,
    /// The same however the line is spaced and quoted.
    pub key: String,
}

#[derive(Debug, Default)]
pub(super) struct Case<'a> {
    /// Empty for what lies outside every test.
    pub name: String,
    pub header: &'a str,
    /// With its decorators, and without its header.
    pub lines: Vec<Line<'a>>,
    pub is_skipped: bool,
}

#[derive(Debug, Default)]
pub(super) struct Source<'a> {
    pub cases: Vec<Case<'a>>,
    pub rest: Case<'a>,
}

static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:(?:async )?def (test[0-9A-Za-z_]*)",
        r"|func (?:\([^)]*\) )?((?:Test|Fuzz|Example)[0-9A-Za-z_]*)\(",
        r"|(?:function |(?:static |public )?(?:void|int) )?(test_?[0-9A-Za-z_]+) ?\((?:void)?\) ?\{",
        r"|TEST(?:_[FP])?\(([^)]+)\)",
        r#"|(?:[xf]?it|x?test|@test|t\.Run|Deno\.test)(?:\.[A-Za-z]+(?:\(.*\))?)*[( ]["'`](.+?)["'`](?:[,)]| do| \{|$))"#,
    ))
});
static FUNCTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:fn|void|fun) (\w+)"));
static TEST_MARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:#\[(?:\w+::)?(?:test|rstest|test_case)\b|@(?:Parameterized)?Test\b)")
});
static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\b(?:mark|pytest|unittest)\.(?:skip|xfail|expectedFailure)|\bSkipTest\b|\bskipTest\(",
        r"|^@(?:skip|xfail|expectedFailure|Disabled|Ignore)|^__test__ ?= ?False",
        r"|(?:^(?:it|test|describe|suite|context)|\b(?:this|ctx|t))\.(?:skip|todo|fails|failing|fixme)(?:If)?\b",
        r"|^x(?:it|test|describe)\b|\b(?:skip|todo): ?(?:true|\x22|')|^skip(?:$| ['\x22])|GTEST_SKIP|\bDISABLED_",
        r"|\b[tb]\.Skip(?:f|Now)?\(|^//(?:go:| \+)build |^#!?\[(?:ignore|cfg\((?:any\(\)|false)|cfg_attr\(\w+(?:\(\))?, ?ignore)",
    ))
});

pub(super) fn skips(line: &str) -> bool {
    SKIP.is_match(line)
}

impl<'a> Source<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut source = Self::default();
        // The indentation of the open test's header, and of each skipped block around it.
        let (mut open, mut skipped_blocks) = (None, Vec::new());
        let mut decorators: Vec<(usize, Line)> = Vec::new();
        let mut is_file_skipped = false;
        // A `return` at the top of a test's body skips the lines that follow it.
        let (mut body_indent, mut has_returned) = (None, false);
        for (indent, text, is_quoted) in code_lines(text) {
            let line = Line { text, key: key(text) };
            let is_closer = text.starts_with([')', '}', ']']) || text == "end" || text == "{";
            let is_within =
                |outer: usize| is_quoted || indent > outer || (indent == outer && is_closer);
            if let Some(case) = source.cases.last_mut().filter(|_| open.is_some_and(is_within)) {
                let returns = matches!(
                    text.trim_end_matches(';'),
                    "return" | "return None" | "return Ok(())" | "return 0"
                );
                let body_indent = *body_indent.get_or_insert(indent);
                case.is_skipped |= !is_quoted && (skips(text) || (has_returned && !is_closer));
                has_returned = returns && indent == body_indent;
                case.lines.push(line);
                continue;
            }
            (open, body_indent, has_returned) = (None, None, false);
            skipped_blocks.retain(|outer| is_within(*outer));
            if decorators.first().is_some_and(|(outer, _)| is_within(*outer)) || is_decorator(text)
            {
                decorators.push((indent, line));
                continue;
            }
            let lines: Vec<Line> = decorators.drain(..).map(|(_, line)| line).collect();
            let is_skipped = !is_quoted && (skips(text) || lines.iter().any(|it| skips(it.text)));
            if let Some(name) = name(text, &lines).filter(|_| !is_quoted) {
                let is_skipped = is_skipped || !skipped_blocks.is_empty();
                source.cases.push(Case { name, header: text, lines, is_skipped });
                open = Some(indent);
                continue;
            }
            let opens_block = text.ends_with([':', '{']) || text.ends_with(" do");
            skipped_blocks.extend((is_skipped && opens_block).then_some(indent));
            let exits =
                indent == 0 && matches!(text, "exit 0" | "sys.exit(0)" | "process.exit(0);");
            is_file_skipped |= is_skipped && indent == 0 && applies_to_file(text);
            source.rest.is_skipped |=
                (is_skipped && !opens_block) || (exits && source.rest.lines.len() < 4);
            source.rest.lines.extend(lines.into_iter().chain([line]));
        }
        // A fragment may end before the header that its decorators belong to.
        source.rest.is_skipped |= decorators.iter().any(|(_, line)| skips(line.text));
        source.rest.lines.extend(decorators.into_iter().map(|(_, line)| line));
        source.cases.iter_mut().for_each(|case| case.is_skipped |= is_file_skipped);
        source
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line<'a>> {
        self.cases.iter().chain([&self.rest]).flat_map(|case| &case.lines)
    }
}

impl Case<'_> {
    /// The same wherever a formatter breaks the lines.
    pub fn body(&self) -> String {
        let is_ours = |line: &&Line| !skips(line.text);
        let body: String =
            self.lines.iter().filter(is_ours).map(|line| line.key.as_str()).collect();
        body.replace([',', ';', '(', ')', '{', '}'], "")
    }
}

fn applies_to_file(line: &str) -> bool {
    ["pytestmark", "//", "#![", "__test__", "pytest.skip", "raise "]
        .iter()
        .any(|it| line.starts_with(it))
}

fn is_decorator(line: &str) -> bool {
    (line.starts_with('@') && !line.starts_with("@test "))
        || (line.starts_with("#[") && !line.contains("] fn "))
}

fn name(line: &str, decorators: &[Line]) -> Option<String> {
    let is_marked =
        TEST_MARK.is_match(line) || decorators.iter().any(|it| TEST_MARK.is_match(it.text));
    let found = if is_marked { FUNCTION.captures(line) } else { HEADER.captures(line) }?;
    let name = found.iter().skip(1).flatten().next()?.as_str();
    let is_helper = name == "TestMain" || decorators.iter().any(|it| it.text.contains("fixture"));
    (!is_helper)
        .then(|| crate::text::clip(&crate::mask::secrets(name), MAX_NAME_BYTES).into_owned())
}

fn key(line: &str) -> String {
    let kept = line.trim_end_matches([',', ';']).chars().filter(|letter| !letter.is_whitespace());
    kept.map(|letter| if letter == '\'' { '"' } else { letter }).collect()
}

/// Each line that holds code: its indentation, its text, and whether it lies in a long string.
pub(super) fn code_lines(text: &str) -> impl Iterator<Item = (usize, &str, bool)> {
    let (mut in_comment, mut in_string) = (false, false);
    text.lines().filter_map(move |whole| {
        let line = whole.trim();
        let (indent, is_quoted) = (whole.len() - whole.trim_start().len(), in_string);
        if !is_quoted && (in_comment || line.starts_with("/*")) {
            in_comment = !line.contains("*/");
            return None;
        }
        let line = if is_quoted { line } else { without_comment(line) };
        in_string ^= (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
        (!line.is_empty()).then_some((indent, line, is_quoted))
    })
}

fn without_comment(line: &str) -> &str {
    if ["#[", "#![", "//go:build", "// +build"].iter().any(|mark| line.starts_with(mark)) {
        return line;
    }
    let mut quote = None;
    for (at, letter) in line.char_indices() {
        let is_apart = at == 0 || line[..at].ends_with(' ');
        // Python's `a // b` divides.
        let is_slashes = line[at..].starts_with("//")
            && (at == 0 || line[..at].trim_end().ends_with([';', '{', ',']));
        match quote {
            Some(open) => quote = (open != letter).then_some(open),
            None if matches!(letter, '"' | '\'' | '`') => quote = Some(letter),
            None if is_apart && (letter == '#' || is_slashes) => return line[..at].trim_end(),
            None => {}
        }
    }
    line
}
