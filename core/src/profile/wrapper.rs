//! Finds a tool call's command inside what an agent puts around it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use shlex::Shlex;

use super::base_name;

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapper {
    /// The shell's text is the command.
    None,
    /// The command is the shell word that follows `before`, with `after` somewhere behind it.
    Quoted { before: &'static str, after: &'static str },
    /// The command stands unquoted between the first `before` and the last `after`.
    Enclosed { before: &'static str, after: &'static str },
    /// The agent runs itself with `helper` and a shell's arguments, and that shell's text ends by
    /// starting another, at `before`, with the command.
    Relaunched { helper: &'static str, before: &'static str },
}

impl Wrapper {
    pub(super) fn shell_text<'a>(&self, argv: &'a [OsString]) -> Option<&'a OsStr> {
        match self {
            Self::Relaunched { helper, .. } if argv.get(1).is_some_and(|word| word == helper) => {
                (2..argv.len()).rev().find_map(|start| shell_text(&argv[start..]))
            }
            _ => shell_text(argv),
        }
    }

    /// Returns the wrapped command. It splits at the first `before`, since the command may contain
    /// one too.
    pub(super) fn unwrap(&self, text: &str) -> Option<String> {
        match *self {
            Self::None => None,
            Self::Quoted { before, after } => {
                let (_, rest) = text.split_once(before)?;
                rest.contains(after).then(|| Shlex::new(rest).next())?
            }
            Self::Enclosed { before, after } => {
                Some(text.split_once(before)?.1.rsplit_once(after)?.0.to_owned())
            }
            Self::Relaunched { before, .. } => {
                let words = shlex::split(&text[text.find(before)?..])?;
                let argv: Vec<OsString> = words.into_iter().skip(1).map(Into::into).collect();
                shell_text(&argv).map(|command| command.to_string_lossy().into_owned())
            }
        }
    }
}

/// The TEXT of `sh -c TEXT`, for any known shell.
pub fn shell_text(argv: &[OsString]) -> Option<&OsStr> {
    let mut words = shell_arguments(argv)?.iter();
    let mut runs_text = false;
    while let Some(word) = words.next() {
        match word.as_bytes() {
            [b'-', b'-', ..] => {}
            [b'-' | b'+', letters @ ..] => {
                runs_text |= letters.contains(&b'c');
                if matches!(letters.last(), Some(b'o' | b'O')) {
                    words.next();
                }
            }
            _ => return runs_text.then_some(word),
        }
    }
    None
}

/// Whether this is a shell with neither text nor a script, which runs what is typed into it.
pub fn is_open_shell(argv: &[OsString]) -> bool {
    let is_option = |word: &OsString| word.as_bytes().starts_with(b"-");
    shell_arguments(argv).is_some_and(|words| words.iter().all(is_option))
}

fn shell_arguments(argv: &[OsString]) -> Option<&[OsString]> {
    let (program, arguments) = argv.split_first()?;
    SHELLS.iter().any(|shell| shell.as_bytes() == base_name(program)).then_some(arguments)
}
