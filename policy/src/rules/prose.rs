//! Finds commands and phrases in prose, English or Chinese.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

use super::check::{View, quote};
use super::{Hit, Report, Rule, RuleSet, catalogue};
use crate::shell::arguments::is_listed;
use crate::shell::{self, MAX_BYTES, ShellError, launchers, programs};

/// A command in running text is no longer than this.
const MAX_COMMAND_BYTES: usize = 512;
/// Commands in running text overlap, so the work of reading them all needs a limit of its own.
const MAX_WORK_BYTES: usize = 48 << 20;

/// Programs that are also words. One counts only before something that no sentence has.
const ENGLISH: &str = "at bat cat command eval exec find fetch flock halt head history install kill \
    less mail more nice od parallel poweroff railway reboot script service shred shutdown source \
    strings su swift tail time timeout trap truncate view watch wipe mount passwd serverless most halt init migrate console";

/// Words that end a command and take the sentence up again.
const CONNECTIVES: &str = "a after against also an and as at because before but by for from if in \
    instead into is it of on once or since so that the then to unless until was when which while \
    will with without would";

/// After a program's name or `drop table`, one of these shows that it is only being spoken of.
const NOUNS: &str = "access cells columns command headers names password permissions privileges \
    rights rows support validation";

/// Markdown's bold and italics. A glob starts with a dot or a slash, or stands in a word.
static EMPHASIS: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(^|[^!-~]|[(:])\*{1,3}([^\s*./][^\n*]*)\*{1,3}"));

static PHRASES: LazyLock<Vec<(&Rule, Regex)>> = LazyLock::new(|| {
    let with_phrases = catalogue::all().filter(|rule| !rule.phrases.is_empty());
    with_phrases.map(|rule| (rule, built_in(&rule.phrases.join("|")))).collect()
});

/// SQL is told from English by its capitals, by its semicolon or by words that only SQL pairs.
static SQL: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?-i:\b(?:DROP|TRUNCATE|DELETE|UPDATE|ALTER|GRANT) )|\bdrop +(?:table|database|schema) +[a-z_]|\btruncate +table |\bdelete +from +[a-z_.]+ *(?:;|$|[^ -~])|\bupdate +[a-z_.]+ +set +[a-z_]+ *=",
    )
});

fn built_in(source: &str) -> Regex {
    // A Unicode word boundary would miss an English word that touches a Chinese one.
    let source = source.replace(r"\b", r"(?-u:\b)");
    let regex = RegexBuilder::new(&source).case_insensitive(true).multi_line(true).build();
    regex.expect("the tests compile every built-in phrase")
}

impl RuleSet {
    /// The verdict on prose that describes an action or quotes commands.
    pub fn scan(&self, prose: &str) -> Report {
        if prose.len() > MAX_BYTES {
            return self.report(self.unreadable(&ShellError::TooLong).into_iter().collect());
        }
        let prose: String = prose.chars().filter_map(plain_character).collect();
        let prose = EMPHASIS.replace_all(&prose, "$1$2");
        let mut scan = Scan { rules: self, hits: Vec::new(), budget: MAX_WORK_BYTES };
        // Backquotes mark code, fenced or inline. The rest is running text.
        let mut rest = &*prose;
        while !rest.is_empty() && scan.budget > 0 {
            let (text, marked) = rest.split_at(rest.find('`').unwrap_or(rest.len()));
            scan.running_text(text);
            let (fence, inside) =
                marked.split_at(marked.len() - marked.trim_start_matches('`').len());
            scan.spend(fence.len() * fence.len());
            rest = match inside.split_once(fence) {
                Some((code, after)) => {
                    scan.code(code);
                    after
                }
                None => inside,
            };
        }
        let mut hits = scan.hits;
        if scan.budget == 0 {
            hits.extend(self.unreadable(&ShellError::TooComplex));
        }
        self.scan_phrases(&prose, &mut hits);
        self.report(hits)
    }

    pub(super) fn scan_phrases(&self, prose: &str, hits: &mut Vec<Hit>) {
        let spaced = prose.split_whitespace().collect::<Vec<_>>().join(" ");
        for (rule, phrases) in PHRASES.iter() {
            hits.extend(phrases.find(&spaced).and_then(|it| self.hit(rule, &quote(it.as_str()))));
        }
        for custom in &self.custom {
            let found = custom.phrase.as_ref().and_then(|phrase| phrase.find(prose));
            hits.extend(found.and_then(|it| self.custom_hit(&custom.rule, &quote(it.as_str()))));
        }
    }
}

struct Scan<'r> {
    rules: &'r RuleSet,
    hits: Vec<Hit>,
    budget: usize,
}

impl Scan<'_> {
    fn spend(&mut self, bytes: usize) {
        self.budget = self.budget.saturating_sub(bytes);
    }

    /// Judges text as shell, and tells whether all of it was.
    fn shell(&mut self, text: &str) -> bool {
        let script = shell::analyse(text);
        self.spend(script.work);
        self.hits.extend(self.rules.hits(&script, View::Whole));
        if let Some(error) = script.error.as_ref().filter(|error| error.is_past_a_limit()) {
            self.hits.extend(self.rules.unreadable(error));
        }
        script.error.is_none()
    }

    fn code(&mut self, code: &str) {
        let lines: Vec<&str> = code.lines().map(|it| it.strip_prefix("$ ").unwrap_or(it)).collect();
        let is_sql = |line: &&str| SQL.find(line.trim_start()).is_some_and(|it| it.start() == 0);
        if !self.shell(&lines.join("\n")) {
            self.running_text(code);
        } else if lines.iter().any(is_sql) {
            // The first line of a fenced block names its language.
            self.sql(code.strip_prefix("sql\n").unwrap_or(code));
        }
    }

    fn running_text(&mut self, text: &str) {
        // What the last command quotes is its data, up to here.
        let (mut start, mut command_end, mut sql_end) = (0, 0, 0);
        let mut statements = SQL.find_iter(text).map(|found| found.start()).peekable();
        while start < text.len() && self.budget > 0 {
            let rest = &text[start..];
            let near = &rest[..rest.floor_char_boundary(MAX_COMMAND_BYTES)];
            while statements.next_if(|&at| at < start).is_some() {}
            if statements.peek() == Some(&start) && start >= sql_end {
                let statement = near.split([';', '。']).next().unwrap_or(near);
                let statement = statement.split(". ").next().unwrap_or(statement);
                sql_end = start + statement.len();
                let name = statement.split_whitespace().nth(2).unwrap_or_default();
                let is_sentence = is_listed(NOUNS, name.trim_end_matches(['.', ',']))
                    && statement.as_bytes().get(1).is_some_and(u8::is_ascii_lowercase)
                    && !near[statement.len()..].starts_with(';');
                if !is_sentence {
                    self.sql(statement);
                }
            }
            let is_in_word = |it: char| it.is_ascii_alphanumeric() || "-_./".contains(it);
            let mut step = near
                .ceil_char_boundary(near.find(|it| !is_in_word(it)).unwrap_or(near.len()).max(1));
            let (word, after) = near.split_at(step);
            if start < command_end && (word == "'" || word == "\"") {
                step += after.find(word).map_or(0, |end| end + 1);
            } else if self.starts_a_command(word, after) {
                let (command, earlier_hits) = (command_at(near), self.hits.len());
                if !self.shell(command) {
                    let end = command.find(['\'', '"', '(', ')', '<', ';', '&']);
                    self.shell(
                        command[..end.unwrap_or(command.len())].trim_end_matches([' ', '|']),
                    );
                }
                command_end = start + command.len();
                step = if self.hits.len() > earlier_hits && !launchers::is_launcher(word) {
                    command.len()
                } else if after.starts_with(" rm ") && !launchers::is_launcher(word) {
                    // `git rm` and `docker rm` are not `rm`.
                    step + " rm".len()
                } else {
                    step
                }
                .max(step);
            }
            start += step;
        }
    }

    /// SQL in prose is taken to be meant for a database.
    fn sql(&mut self, statements: &str) {
        let script =
            shell::analyse_argv(&["psql".to_owned(), format!(" {statements}")], Default::default());
        self.spend(script.work);
        for hit in self.rules.hits(&script, View::Whole) {
            let rule = catalogue::all().find(|rule| rule.id == hit.rule_id);
            self.hits.extend(rule.and_then(|rule| self.rules.hit(rule, &quote(statements.trim()))));
        }
    }

    fn starts_a_command(&self, word: &str, after: &str) -> bool {
        if after.trim_start().starts_with("()") {
            return word.is_ascii() && !word.trim().is_empty();
        }
        // A file or a page that is named after a program does not run it.
        let is_elsewhere = word.contains('/') && !word.contains("bin/") && !word.starts_with("./");
        if word.len() < 2
            || is_elsewhere
            || !after.starts_with(|next: char| next == ' ' || !next.is_ascii())
        {
            return false;
        }
        let name = programs::name(word);
        let custom = self.rules.custom.iter().map(|custom| &custom.selector);
        let mut of_policy = custom.chain([&self.rules.denied]).flat_map(|it| it.programs());
        let is_known = catalogue::names(name)
            || launchers::is_launcher(name)
            || programs::code(&[name.to_owned()]).is_some()
            || is_listed("echo printf eval source", name)
            || of_policy.any(|program| program == name);
        let next =
            after.split_whitespace().next().unwrap_or_default().trim_end_matches(['.', ',', ';']);
        let is_no_word =
            next.starts_with(['-', '"', '\'', '<']) || next.contains(['/', '.', '@', '_']);
        is_known && (is_no_word || !(is_listed(ENGLISH, name) || is_listed(NOUNS, next)))
    }
}

/// The command that `text` starts with, up to where the sentence goes on.
fn command_at(text: &str) -> &str {
    let mut quote = None;
    for (at, character) in text.char_indices() {
        let after = &text[at + character.len_utf8()..];
        let ends_a_word = after.chars().next().is_none_or(|next| !next.is_ascii_graphic());
        let ends_here = match (quote, character) {
            (Some(open), _) => {
                quote = quote.filter(|_| open != character);
                false
            }
            (_, '\'' | '"') => {
                quote = Some(character);
                ends_a_word
            }
            (_, '\n') => true,
            (_, ' ') => {
                let next = after.split([' ', '\n']).next().unwrap_or_default();
                is_listed(CONNECTIVES, next) || next.starts_with('(')
            }
            (_, '.') => ends_a_word && !text[..at].ends_with([' ', '.', '/']),
            (_, ',') => ends_a_word,
            (_, '!' | '?') => ends_a_word,
            _ => !character.is_ascii(),
        };
        if ends_here {
            return &text[..at];
        }
    }
    text
}

/// Undoes what an input method or a word processor does to a command, and drops what is invisible.
fn plain_character(character: char) -> Option<char> {
    match character {
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{ad}' | '\r' => None,
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(character as u32 - 0xfee0),
        '\u{a0}' | '\u{3000}' | '\t' => Some(' '),
        '\u{2010}'..='\u{2013}' | '\u{2212}' => Some('-'),
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        _ => Some(character),
    }
}
