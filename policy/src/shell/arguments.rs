//! Splits an argument list into options and operands.

pub use edward_core::text::is_listed;

/// How a program reads its options. Lists are separated by spaces, and names have no dashes.
#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    /// Options that take a value. `*` stands for all that are not in `flags`.
    pub values: &'static str,
    pub flags: &'static str,
    /// Whether `-rf` is `-r -f`, and not one option.
    pub bundles: bool,
    /// Short options that take the rest of their word, though perhaps not the next word.
    pub attached: &'static str,
    /// Long options that the start of their name stands for.
    pub long: &'static str,
    /// Whether options go on after `--`, as those of a tool that it wraps.
    pub reads_past_dashes: bool,
}

impl Syntax {
    pub const PLAIN: Self = Self::with_values("");

    pub const fn with_values(values: &'static str) -> Self {
        Self { values, flags: "", bundles: true, attached: "", long: "", reads_past_dashes: false }
    }

    pub const fn with_flags(flags: &'static str) -> Self {
        Self { flags, ..Self::with_values("*") }
    }

    pub const fn abbreviating(self, long: &'static str) -> Self {
        Self { long, ..self }
    }

    fn full_name<'a>(&self, name: &'a str) -> &'a str {
        if name.is_empty() || is_listed(self.long, name) {
            return name;
        }
        self.long.split_ascii_whitespace().find(|long| long.starts_with(name)).unwrap_or(name)
    }

    fn takes_value(&self, name: &str) -> bool {
        if self.values == "*" { !is_listed(self.flags, name) } else { is_listed(self.values, name) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    Option { name: &'a str, value: Option<&'a str> },
    Operand(&'a str),
}

/// Iterates over the arguments that follow the program's name.
pub struct Arguments<'a> {
    argv: &'a [String],
    syntax: Syntax,
    next: usize,
    /// What is left of a bundle of short options.
    bundle: &'a str,
    options_ended: bool,
}

impl<'a> Arguments<'a> {
    pub fn new(argv: &'a [String], syntax: Syntax) -> Self {
        Self { argv, syntax, next: 1, bundle: "", options_ended: false }
    }

    /// The position in `argv` of the word that was read last.
    pub fn position(&self) -> usize {
        self.next - 1
    }

    /// What follows the short option that was read last, in its word.
    pub fn rest_of_bundle(&self) -> &'a str {
        self.bundle
    }

    /// Changes the long options, for a program whose subcommands each have their own.
    pub fn abbreviate(&mut self, long: &'static str) {
        self.syntax.long = long;
    }

    fn next_word(&mut self) -> Option<&'a str> {
        let word = self.argv.get(self.next)?;
        self.next += 1;
        Some(word)
    }

    fn short_option(&mut self) -> Argument<'a> {
        let (name, rest) = self.bundle.split_at(self.bundle.ceil_char_boundary(1));
        self.bundle = "";
        let value = match (self.syntax.takes_value(name), rest.strip_prefix('=')) {
            (_, Some(value)) => Some(value),
            (true, _) if rest.is_empty() => self.next_word(),
            (true, _) => Some(rest),
            (false, _) if !rest.is_empty() && is_listed(self.syntax.attached, name) => Some(rest),
            (false, _) => {
                self.bundle = rest;
                None
            }
        };
        Argument::Option { name, value }
    }
}

impl<'a> Iterator for Arguments<'a> {
    type Item = Argument<'a>;

    fn next(&mut self) -> Option<Argument<'a>> {
        if !self.bundle.is_empty() {
            return Some(self.short_option());
        }
        let word = self.next_word()?;
        if self.options_ended || word == "-" || !word.starts_with('-') {
            return Some(Argument::Operand(word));
        }
        if word == "--" {
            self.options_ended = !self.syntax.reads_past_dashes;
            return self.next();
        }
        if self.syntax.bundles && !word.starts_with("--") {
            self.bundle = &word[1..];
            return Some(self.short_option());
        }
        let option = word.trim_start_matches('-');
        let (name, value) = option.split_once('=').unzip();
        let name = self.syntax.full_name(name.unwrap_or(option));
        let value = value.or_else(|| self.syntax.takes_value(name).then(|| self.next_word())?);
        Some(Argument::Option { name, value })
    }
}
