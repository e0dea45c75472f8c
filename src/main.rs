//! The `edward` binary: arguments in, exit code out.

mod checker;
mod commands;
mod demo;
mod doctor;
mod mcp;
mod policy_template;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use edward_console::exit::{self, FAILED, USAGE};
use edward_console::terminal;

const CLOSED_PIPE: u8 = 141;

fn main() {
    let cli = commands::Cli::parse();
    edward_host::secrets::learn_environment();
    terminal::start_logging();
    let code = cli.execute().unwrap_or_else(|error| report(&error));
    terminal::flush();
    exit_now(code)
}

fn report(error: &anyhow::Error) -> ExitCode {
    let cause = error.downcast_ref::<io::Error>();
    if cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return CLOSED_PIPE.into();
    }
    terminal::print_error(&format!("{error:#}"));
    let is_usage = error.downcast_ref().is_some_and(edward_ledger::Error::is_usage);
    exit::code_of(error).unwrap_or(if is_usage { USAGE } else { FAILED }).into()
}

/// Skips the libraries' exit handlers. A judge's thread may still be inside ONNX Runtime, whose
/// handlers would then crash, and the caller would get that in place of `code`.
fn exit_now(code: ExitCode) -> ! {
    let _ = io::stdout().flush();
    // `ExitCode` gives its number no other way.
    let number = (0..=u8::MAX).find(|number| code == ExitCode::from(*number));
    edward_interceptor::exit_at_once(number.unwrap_or(FAILED))
}
