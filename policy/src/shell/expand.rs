//! Works out what a word stands for, as far as the text itself tells.

use super::walk::{Context, Stream, Walker};
use super::word::{Expansion, Part, Word, unescape};
use super::{Feed, programs};

/// Origins kept for one value. More than these add nothing but work.
const MAX_FEEDS: usize = 16;
const MAX_BRACE_WORDS: usize = 64;

#[derive(Clone, Default)]
pub struct Value {
    pub text: String,
    pub from: Feed,
    /// As an argument, it may be another when the command runs.
    pub is_guess: bool,
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }
}

pub fn join_feeds(feed: &mut Feed, more: &Feed) {
    for range in more {
        if !feed.contains(range) && feed.len() < MAX_FEEDS {
            feed.push(range.clone());
        }
    }
}

impl Walker {
    /// The word as one value, as in an assignment or a redirect.
    pub(super) fn value(&mut self, word: &Word, context: &Context) -> Value {
        let mut whole = Value::default();
        for part in &word.parts {
            let (value, _) = self.part(part, context);
            whole.text.push_str(&value.text);
            join_feeds(&mut whole.from, &value.from);
        }
        whole
    }

    /// Appends the arguments that the word becomes.
    pub(super) fn fields(&mut self, word: &Word, context: &Context, fields: &mut Vec<Value>) {
        if let [Part::Text(text)] = &word.parts[..]
            && text == word.source
            && let Some(words) = expand_braces(text)
        {
            self.spend(words.len() * text.len());
            return fields.extend(words.iter().map(|word| word.as_str().into()));
        }
        let mut current: Option<Value> = None;
        for part in &word.parts {
            let (value, splits) = self.part(part, context);
            let separators: &[char] = if splits { &[' ', '\t', '\n'] } else { &[] };
            for (position, piece) in value.text.split(separators).enumerate() {
                if position > 0 {
                    fields.extend(current.take());
                }
                if !splits || !piece.is_empty() {
                    let field = current.get_or_insert_default();
                    field.text.push_str(piece);
                    join_feeds(&mut field.from, &value.from);
                }
            }
        }
        fields.extend(current);
    }

    /// A part's value, and whether blanks in it separate arguments.
    fn part(&mut self, part: &Part, context: &Context) -> (Value, bool) {
        let (source, is_quoted, kind) = match part {
            Part::Text(text) => return (text.as_ref().into(), false),
            Part::Expansion { source, is_quoted, kind } => (*source, *is_quoted, kind),
        };
        let (start, mut from) = (self.commands.len(), Feed::new());
        let output = match kind {
            Expansion::Variable(name) => {
                let length = self.variables.get(*name).map(|value| value.text.len());
                if length.is_some_and(|length| self.spend(length)) {
                    let value = self.variables[*name].clone();
                    let splits = (!is_quoted || *name == "@") && value.from.is_empty();
                    return (value, splits);
                }
                None
            }
            Expansion::Output(program) => {
                self.subshell(|walker| walker.program(program, &context.captured()))
            }
            Expansion::Backquoted(text) => {
                self.subshell(|walker| walker.text(text, &context.captured()))
            }
            Expansion::ReadsFrom(program) => {
                self.subshell(|walker| walker.program(program, &context.captured()));
                None
            }
            Expansion::WritesTo(program) => {
                // The writer is not in the list yet, and comes straight after these commands.
                let context = Context { input: Stream::default(), ..context.clone() };
                self.subshell(|walker| walker.program(program, &context));
                self.sinks.push(start..self.commands.len());
                return (source.into(), false);
            }
            Expansion::Opaque(parts) => {
                for part in parts {
                    self.part(part, context);
                }
                // `${name%.*}` and its like are made from that variable.
                let name = source.strip_prefix("${").and_then(|rest| {
                    rest.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next()
                });
                if let Some(value) = name.and_then(|name| self.variables.get(name)) {
                    from.clone_from(&value.from);
                }
                None
            }
        };
        let ran = start..self.commands.len();
        match output {
            Some(text) => {
                // What `echo` prints is spelled out, but may still be another command's output.
                let relays =
                    self.commands[ran.clone()].iter().any(|it| !it.arguments_from.is_empty());
                from.extend(relays.then_some(ran));
                (Value { from, ..text.trim_end_matches('\n').into() }, !is_quoted)
            }
            None if self.spend(source.len()) => {
                from.extend((!ran.is_empty()).then_some(ran));
                (Value { from, ..source.into() }, false)
            }
            None => (Value::default(), false),
        }
    }
}

/// Expands the first `{a,b}` or `{1..9}` of a word with no quotes.
fn expand_braces(word: &str) -> Option<Vec<String>> {
    let (before, rest) = word.split_once('{')?;
    let (choices, after) = rest.split_once('}')?;
    if let Some((first, last)) = choices.split_once("..")
        && let (Ok(start), Ok(end)) = (first.parse::<usize>(), last.parse::<usize>())
    {
        let width = if first.starts_with('0') { first.len() } else { 0 };
        let words = (start..=end).map(|number| format!("{before}{number:0width$}{after}"));
        return (start <= end && end - start < MAX_BRACE_WORDS).then(|| words.collect());
    }
    let count = choices.split(',').count();
    ((2..=MAX_BRACE_WORDS).contains(&count) && !choices.contains('{'))
        .then(|| choices.split(',').map(|choice| format!("{before}{choice}{after}")).collect())
}

/// What a command prints, where its words and its input tell.
pub fn known_output(argv: &[String], input: Option<&str>) -> Option<String> {
    let (program, arguments) = argv.split_first()?;
    match (programs::name(program), arguments) {
        ("echo", _) => {
            let is_option = |word: &&String| matches!(word.as_str(), "-n" | "-e" | "-ne" | "-en");
            let (options, words) =
                arguments.split_at(arguments.iter().take_while(is_option).count());
            let text = words.join(" ") + "\n";
            Some(if options.iter().any(|it| it.contains('e')) { unescape(&text) } else { text })
        }
        ("printf", [format, values @ ..]) => Some(printf(&unescape(format), values)),
        ("which", [name]) => Some(name.clone()),
        ("command", [option, name]) if option == "-v" => Some(name.clone()),
        ("cat", []) | ("tee", _) => input.map(str::to_owned),
        ("cat", [dash]) if dash == "-" => input.map(str::to_owned),
        _ => None,
    }
}

/// Fills in each `%s` once. Values that are left over get a line each.
fn printf(format: &str, values: &[String]) -> String {
    let mut values = values.iter().map(String::as_str);
    let mut pieces = format.split("%s");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    text.extend(pieces.flat_map(|piece| [values.next().unwrap_or_default(), piece]));
    text.extend(values.flat_map(|value| [value, "\n"]));
    text
}
