//! Exit codes, and errors that carry one.

use std::fmt::Display;

pub const USAGE: u8 = 2;
pub const PAUSED: u8 = 75;
pub const CANCELLED: u8 = 76;
pub const NOT_DONE: u8 = 77;
pub const FAILED: u8 = 125;

/// An error with an exit code of its own. Any other error is a failure of edward itself.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Coded {
    code: u8,
    message: String,
}

pub fn with_code(code: u8, message: impl Display) -> anyhow::Error {
    let message = message.to_string();
    Coded { code, message }.into()
}

/// A mistake in what the user typed or wrote.
pub fn usage(message: impl Display) -> anyhow::Error {
    with_code(USAGE, message)
}

/// The code that the error was given, if any.
pub fn code_of(error: &anyhow::Error) -> Option<u8> {
    error.downcast_ref::<Coded>().map(|coded| coded.code)
}
