//! Finds the commands in shell text.
//!
//! The grammar is brush-parser's. Its tokenizer and word parser are not used: they recurse without
//! a limit, backtrack exponentially and loop on an empty here-document tag, and this text comes
//! from an agent. `lexer` and `word` read it in one bounded pass, and `walk` follows the tree.

pub mod arguments;
mod environment;
mod expand;
pub(crate) mod launchers;
mod lexer;
pub(crate) mod programs;
mod simple;
#[cfg(test)]
mod tests;
mod walk;
mod word;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use environment::Environment;

pub const MAX_BYTES: usize = 1 << 20;
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShellError {
    #[error("{problem} on line {line}")]
    Syntax { problem: &'static str, line: usize },
    #[error("it is longer than 1 MiB")]
    TooLong,
    #[error("it nests more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("it expands to far more than its own size")]
    TooComplex,
}

impl ShellError {
    pub fn is_past_a_limit(&self) -> bool {
        !matches!(self, Self::Syntax { .. })
    }
}

/// Where a command runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunsOn {
    #[default]
    Here,
    /// On another machine, or in a container that was running already.
    Elsewhere,
    /// In a container made for this command.
    Throwaway,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RedirectKind {
    Read,
    Write,
    Append,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redirect {
    pub kind: RedirectKind,
    pub path: String,
}

/// The commands whose output flows to some point, by their positions in the script.
pub(crate) type Feed = Vec<Range<usize>>;

/// One command, with quotes removed. An expansion whose value is unknown stays as written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SimpleCommand {
    /// Empty where there are only redirects.
    pub argv: Vec<String>,
    pub redirects: Vec<Redirect>,
    /// Standard input, where the text spells it out: a here-document, or `echo` in a pipeline.
    pub input: Option<Arc<str>>,
    /// Where earlier `cd`s lead. Empty, or relative to where the text starts, or absolute.
    pub directory: PathBuf,
    pub runs_on: RunsOn,
    /// Its only job is to start the commands that follow it, as `env` or `sh -c`.
    pub(crate) is_launcher: bool,
    /// It is the script of the interpreter before it, under the script's own name.
    pub(crate) is_script: bool,
    pub(crate) environment: Environment,
    pub(crate) input_from: Feed,
    pub(crate) arguments_from: Feed,
    /// What it runs as a program.
    pub(crate) code_from: Feed,
    /// It lies in a function that nothing calls.
    pub(crate) is_dormant: bool,
    /// It is a function's call to itself that multiplies.
    pub(crate) is_fork_bomb: bool,
    pub(crate) calls_function: bool,
    /// The text can run to its end without running this.
    pub(crate) is_conditional: bool,
    pub(crate) is_background: bool,
    /// Commands of one pipeline, with its substitutions, have the same number.
    pub(crate) statement: usize,
    /// How many pipes and substitutions lie between its output and that of the text.
    pub(crate) captures: usize,
    /// The positions in `argv` of words that an expansion or a glob may make otherwise.
    pub(crate) guessed_words: Vec<usize>,
    /// Where in the outermost text it starts, or the command that launches it does.
    pub(crate) offset: usize,
}

impl SimpleCommand {
    /// The program's name without folder or version: `/usr/bin/git` is `git`.
    pub fn program(&self) -> &str {
        self.argv.first().map_or("", |word| programs::name(word))
    }
}

/// Every command that was found, launchers included, and what kept the rest from being read.
pub(crate) struct Script {
    pub commands: Vec<SimpleCommand>,
    pub error: Option<ShellError>,
    /// What it cost to read, in the unit of the walk's budget.
    pub work: usize,
}

pub(crate) use walk::{analyse, analyse_argv};

/// The commands of `text` in the order they start, seen through launchers and nested shells.
pub fn commands(text: &str) -> Result<Vec<SimpleCommand>, ShellError> {
    let Script { mut commands, error, .. } = analyse(text);
    commands.retain(|command| !command.is_launcher && !command.is_script);
    error.map_or(Ok(commands), Err)
}
