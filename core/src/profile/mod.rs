//! What edward knows of each agent, as data. Any other program works with no profile.

mod agents;
pub mod model_api;
mod transcript;
mod wrapper;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use agents::ALL;
pub use transcript::Transcript;
pub use wrapper::{Wrapper, is_open_shell, shell_text};

use crate::Exec;

#[derive(Debug, PartialEq, Eq)]
pub struct Profile {
    pub name: &'static str,
    /// The names that it is started by.
    pub commands: &'static [&'static str],
    /// How the path of its script ends, or its module's name, where an interpreter starts it.
    pub scripts: &'static [&'static str],
    /// Folders under the home folder that it writes.
    pub state_paths: &'static [&'static str],
    /// What it churns in those folders, with all below: transcripts, logs, databases, caches,
    /// snapshots, locks and the login tokens that it refreshes. A name may hold one `*`.
    pub volatile_paths: &'static [&'static str],
    /// Variables that name a folder that it writes instead.
    pub state_variables: &'static [&'static str],
    /// Variables that name a folder that it takes for the home folder.
    pub home_variables: &'static [&'static str],
    /// Variables that name a file that it may rewrite.
    pub file_variables: &'static [&'static str],
    /// How the names begin of what it saves directly in the home folder.
    pub home_files: &'static [&'static str],
    /// How the names begin of what it keeps in the temporary folder.
    pub temp_prefixes: &'static [&'static str],
    /// What it keeps for itself in a workspace.
    pub workspace_state: &'static [&'static str],
    /// What it puts around a tool call's command.
    pub wrapper: Wrapper,
    /// A shell that it starts with one of these in its text is no tool call, unless it is wrapped.
    pub housekeeping: &'static [&'static str],
    /// In-process tools that wait for a command started earlier.
    pub waiting_tools: &'static [&'static str],
    pub transcript: Transcript,
    pub arguments: Arguments,
}

/// As much of an agent's command line as it takes to find the prompt and the sandbox.
#[derive(Debug, PartialEq, Eq)]
pub struct Arguments {
    /// Words that may come before the prompt.
    pub subcommands: &'static [&'static str],
    /// Options whose value is the prompt.
    pub prompt_options: &'static [&'static str],
    /// Whether the operands are the prompt, where no option gives it.
    pub takes_operands: bool,
    /// Options that take no value. Any other is taken to have one.
    pub switches: &'static [&'static str],
    /// Options that take every word up to the next option.
    pub list_options: &'static [&'static str],
    /// Words, or ends of words after `=`, that turn on a sandbox of its own.
    pub sandbox_words: &'static [&'static str],
}

const INTERPRETERS: [&str; 4] = ["node", "bun", "deno", "python"];

impl Profile {
    /// The agent that this exec starts.
    ///
    /// A binary counts by the name that it is given, since agents run themselves as `rg` and such.
    pub fn of(exec: &Exec) -> Option<&'static Self> {
        let started = exec.argv.get(script_position(&exec.argv))?;
        let name = base_name(started);
        let name = name.strip_suffix(b".exe").unwrap_or(name);
        ALL.iter().find(|profile| {
            let is_script = |path: &OsStr| {
                profile.scripts.iter().any(|end| path.as_bytes().ends_with(end.as_bytes()))
            };
            profile.commands.iter().any(|command| command.as_bytes() == name)
                || is_script(started)
                || is_script(exec.program.as_os_str())
        })
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|profile| profile.name == name)
    }

    /// The task, where the command line holds it.
    pub fn prompt(&self, argv: &[OsString]) -> Option<String> {
        let syntax = &self.arguments;
        let words = argv.iter().skip(script_position(argv) + 1);
        let mut words = words.map(|word| word.to_string_lossy()).peekable();
        let mut operands = Vec::new();
        while let Some(word) = words.next() {
            let (option, attached) = match word.split_once('=') {
                Some((option, value)) => (option, Some(value.to_owned())),
                None => (&*word, None),
            };
            if word == "--" {
                operands.extend(words.by_ref());
            } else if syntax.prompt_options.contains(&option) {
                return attached.or_else(|| words.next().map(String::from));
            } else if !word.starts_with('-') || option.contains(char::is_whitespace) {
                if !(operands.is_empty() && syntax.subcommands.contains(&&*word)) {
                    operands.push(word);
                }
            } else if attached.is_none() && !syntax.switches.contains(&option) {
                let is_list = syntax.list_options.contains(&option);
                while words.next_if(|value| !value.starts_with('-')).is_some() && is_list {}
            }
        }
        (syntax.takes_operands && !operands.is_empty()).then(|| operands.join(" "))
    }

    /// Whether these arguments ask for a sandbox that cannot start under Landlock.
    pub fn own_sandbox(&self, argv: &[OsString]) -> bool {
        let words = argv.iter().filter_map(|word| word.to_str());
        let mut values = words.filter_map(|word| word.rsplit('=').next());
        values.any(|value| self.arguments.sandbox_words.contains(&value.trim_matches('"')))
    }

    /// The command of a tool call, given the exec of a child of the agent. `None` is housekeeping.
    pub fn tool_call(&self, argv: &[OsString]) -> Option<String> {
        let text = self.wrapper.shell_text(argv)?.to_string_lossy();
        self.wrapper.unwrap(&text).or_else(|| {
            let is_housekeeping = self.housekeeping.iter().any(|mark| text.contains(mark));
            (!is_housekeeping).then(|| text.into_owned())
        })
    }

    /// Whether a path looks like the agent's own state. It goes by names alone, so it must never
    /// decide what is allowed.
    pub fn keeps(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        let after_slash = |name: &&str| {
            path.match_indices(*name).any(|(position, _)| path[..position].ends_with('/'))
        };
        [self.state_paths, self.home_files, self.temp_prefixes, self.workspace_state]
            .into_iter()
            .flatten()
            .any(after_slash)
    }
}

/// Whether `path` is, or lies under, what a pattern of [`Profile::volatile_paths`] names. Both start
/// at the same folder.
pub fn is_under_pattern(path: &Path, pattern: &Path) -> bool {
    let mut names = path.iter().map(OsStr::as_bytes);
    pattern.iter().map(OsStr::as_bytes).all(|wanted| {
        names.next().is_some_and(|name| match wanted.iter().position(|&byte| byte == b'*') {
            Some(star) => (name.strip_prefix(&wanted[..star]))
                .is_some_and(|rest| rest.ends_with(&wanted[star + 1..])),
            None => name == wanted,
        })
    })
}

pub(crate) fn base_name(word: &OsStr) -> &[u8] {
    crate::path::name(word.as_ref()).as_bytes()
}

/// Where in `argv` the program is named: after an interpreter and its options, or first.
fn script_position(argv: &[OsString]) -> usize {
    let name = argv.first().map(|word| base_name(word)).unwrap_or_default();
    let is_interpreter = INTERPRETERS.iter().any(|interpreter| {
        let version = name.strip_prefix(interpreter.as_bytes());
        version.is_some_and(|version| version.iter().all(|byte| b"0123456789.js".contains(byte)))
    });
    let is_operand = |position: &usize| !argv[*position].as_bytes().starts_with(b"-");
    if is_interpreter { (1..argv.len()).find(is_operand).unwrap_or(0) } else { 0 }
}

#[cfg(test)]
mod tests;
