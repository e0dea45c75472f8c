//! Exit codes, and how an error becomes one.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

pub const USAGE: u8 = 2;
pub const PAUSED: u8 = 75;
pub const CANCELLED: u8 = 76;
pub const FAILED: u8 = 125;
const CLOSED_PIPE: u8 = 141;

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

pub fn report(error: &anyhow::Error) -> ExitCode {
    let cause = error.downcast_ref::<io::Error>();
    if cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return CLOSED_PIPE.into();
    }
    crate::terminal::print_error(&format!("{error:#}"));
    let is_usage = error.downcast_ref().is_some_and(edward_ledger::Error::is_usage);
    let coded = error.downcast_ref::<Coded>();
    coded.map_or(if is_usage { USAGE } else { FAILED }, |coded| coded.code).into()
}

/// Skips the libraries' exit handlers. A judge's thread may still be inside ONNX Runtime, whose
/// handlers would then crash, and the caller would get that in place of `code`.
pub fn now(code: ExitCode) -> ! {
    let _ = io::stdout().flush();
    // `ExitCode` gives its number no other way.
    let number = (0..=u8::MAX).find(|number| code == ExitCode::from(*number));
    edward_interceptor::exit_at_once(number.unwrap_or(FAILED))
}
