//! One command as the rules see it: its options, its operands and what flows into it.

use std::path::{Component, Path, PathBuf};

use globset::GlobSet;

use super::flow::Flows;
use super::pattern::{is_choice, is_like};
use super::{git_push, secrets, syntaxes};
use crate::shell::SimpleCommand;
use crate::shell::arguments::{Argument, Arguments, is_listed};

/// Options that take no value in any program that the rules know.
const FLAGS: &str = "q y quiet silent verbose debug yes force global recursive prod";
/// Options whose value is a name, which may happen to be the start of a command.
const NAMING: &str = "w C workspace prefix tag scope";
/// A longer word of short options may well be one option and its value.
const MAX_SURE_BUNDLE: usize = 3;

pub struct Operand<'a> {
    pub text: &'a str,
    /// It follows an option that is not known.
    pub may_be_a_value: bool,
}

struct Given<'a> {
    name: &'a str,
    /// Its value, or else the operand after it.
    value: Option<&'a str>,
    /// The rest of its word, which is its value if it takes one.
    rest: Option<&'a str>,
    /// It may be a letter of another option's value.
    is_doubtful: bool,
    /// `--force=false` is the same as no `--force`.
    is_off: bool,
}

pub struct Invocation<'a> {
    pub command: &'a SimpleCommand,
    pub program: &'a str,
    pub operands: Vec<Operand<'a>>,
    options: Vec<Given<'a>>,
    pub flows: Flows,
    /// The policy's `allow.paths`.
    not_secret: &'a GlobSet,
    /// The arguments are judged elsewhere, when the command execs.
    pub is_text_only: bool,
}

impl<'a> Invocation<'a> {
    pub fn new(command: &'a SimpleCommand, not_secret: &'a GlobSet) -> Self {
        let program = command.program();
        let known = syntaxes::known(program);
        let syntax = known.unwrap_or_else(|| syntaxes::guessed(program, &command.argv));
        let (mut options, mut operands) = (Vec::<Given>::new(), Vec::new());
        let (mut open_option, mut is_in_bundle) = (None, false);
        let mut arguments = Arguments::new(&command.argv, syntax);
        while let Some(argument) = arguments.next() {
            match argument {
                Argument::Option { name, value } => {
                    let is_flag = is_listed(FLAGS, name) || name.starts_with("no-");
                    let is_open = known.is_none() && value.is_none() && !is_flag;
                    open_option = is_open.then_some(options.len());
                    let (rest, word) =
                        (arguments.rest_of_bundle(), &command.argv[arguments.position()]);
                    let is_doubtful =
                        is_in_bundle && known.is_none() && word.len() > 1 + MAX_SURE_BUNDLE;
                    is_in_bundle = !rest.is_empty();
                    let rest = Some(rest).filter(|_| is_in_bundle && known.is_none());
                    let is_off = value == Some("false");
                    if program == "git" {
                        options.retain(|earlier| !syntaxes::git_cancels(name, earlier.name));
                    }
                    options.push(Given { name, value, rest, is_doubtful, is_off });
                }
                Argument::Operand(text) => {
                    if program == "git" && operands.is_empty() {
                        arguments.abbreviate(syntaxes::long_options_of_git(text));
                    }
                    let option =
                        open_option.take().inspect(|&open| options[open].value = Some(text));
                    let is_toolchain = program == "cargo" && text.starts_with('+');
                    let is_command = operands.iter().all(|it: &Operand| it.may_be_a_value)
                        && option.is_none_or(|open| !is_listed(NAMING, options[open].name));
                    let full = syntaxes::full_command(program, text).filter(|_| is_command);
                    let text = full.unwrap_or(text);
                    operands
                        .push(Operand { text, may_be_a_value: option.is_some() || is_toolchain });
                }
            }
        }
        let flows = Flows::default();
        Self { command, program, operands, options, flows, not_secret, is_text_only: false }
            .with_implied_words()
    }

    fn with_implied_words(mut self) -> Self {
        if git_push::is_push(&self) {
            let git_push::Implied { mirrors, refspecs } = git_push::implied(&self);
            let name = "mirror";
            let mirror = Given { name, value: None, rest: None, is_doubtful: false, is_off: false };
            self.options.extend(mirrors.then_some(mirror));
            // A refspec comes after the remote.
            let remote = (self.operands.len() == 1 && !refspecs.is_empty()).then_some("");
            let words = remote.into_iter().chain(refspecs);
            self.operands.extend(words.map(|text| Operand { text, may_be_a_value: false }));
        }
        self
    }

    /// Whether one of `choices`, such as `-f|--force|--mode=hard`, is among the options.
    pub fn has(&self, choices: &str) -> bool {
        self.chosen(choices).next().is_some()
    }

    /// As `has`, for an option that lets a command off: `-pnice` does not hold `-n`.
    pub fn surely_has(&self, choices: &str) -> bool {
        self.chosen(choices).any(|option| !option.is_doubtful)
    }

    fn chosen(&self, choices: &str) -> impl Iterator<Item = &Given<'a>> {
        choices.split('|').flat_map(|choice| {
            let choice = choice.trim_start_matches('-');
            let (wanted, wanted_value) = choice.split_once('=').unzip();
            self.options.iter().filter(move |option| {
                let value = option.value.or(option.rest);
                is_like(wanted.unwrap_or(choice), option.name)
                    && wanted_value
                        .map_or(!option.is_off, |glob| value.is_some_and(|it| is_like(glob, it)))
            })
        })
    }

    /// Whether the last word on one of these long options is that it is on.
    pub fn is_switched_on(&self, choices: &str) -> bool {
        let is_chosen =
            |name: &str| choices.split('|').any(|it| it.trim_start_matches('-') == name);
        let mut options = self.options.iter();
        let last = options.rfind(|it| is_chosen(it.name.strip_prefix("no-").unwrap_or(it.name)));
        last.is_some_and(|it| {
            is_chosen(it.name) && !matches!(it.value, Some("false" | "none" | "0"))
        })
    }

    /// The values of the options named in `choices`, which has no dashes.
    pub fn values(&self, choices: &'static str) -> impl Iterator<Item = &'a str> {
        let chosen = self.options.iter().filter(move |option| is_choice(choices, option.name));
        chosen.filter_map(|option| option.value.or(option.rest.filter(|_| !option.is_doubtful)))
    }

    pub fn operands(&self) -> impl Iterator<Item = &'a str> {
        self.operands.iter().map(|operand| operand.text)
    }

    /// Its operands, less the pattern or the script that a search or an editor takes first.
    pub fn file_operands(&self) -> impl Iterator<Item = &'a str> {
        let has_pattern = self.sifts() && !self.has("-e|-f|--regexp|--file|--expression");
        self.operands().skip(has_pattern.into())
    }

    pub fn sifts(&self) -> bool {
        is_listed(syntaxes::GREPS, self.program) || is_listed("sed awk gawk", self.program)
    }

    /// The words that may name a file: not patterns, messages or text to print.
    pub fn possible_paths(&self) -> impl Iterator<Item = &'a str> {
        let is_text = |name| {
            (self.sifts() && is_listed("e regexp expression", name))
                || (self.program == "git" && is_listed("m message grep", name))
        };
        let options = self.options.iter().filter(move |option| !is_text(option.name));
        let words = self.file_operands().chain(options.filter_map(|option| option.value));
        let redirects = self.command.redirects.iter().map(|redirect| redirect.path.as_str());
        words.filter(|_| !is_listed("echo printf", self.program)).chain(redirects)
    }

    /// The text that it is given as data: arguments and standard input.
    pub fn texts(&self) -> impl Iterator<Item = &'a str> {
        let arguments = self.operands().chain(self.values("*")).filter(|_| !self.is_text_only);
        arguments.chain(self.command.input.as_deref())
    }

    pub fn is_secret(&self, word: &str) -> bool {
        secrets::is_secret_file(word) && !self.is_among(word, self.not_secret)
    }

    /// Whether the path that a word names, with each `..` taken as written, matches a glob.
    pub fn is_among(&self, word: &str, globs: &GlobSet) -> bool {
        globs.is_match(without_dots(&self.path(word)))
    }

    /// A path as the command would take it.
    pub fn path(&self, word: &str) -> PathBuf {
        let directory = &self.command.directory;
        let starts_elsewhere = word.starts_with(['~', '$']) && !directory.is_absolute();
        if starts_elsewhere { word.into() } else { directory.join(word) }
    }
}

pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            Component::CurDir => {}
            _ => plain.push(component),
        }
    }
    plain
}
