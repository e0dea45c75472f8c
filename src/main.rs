//! The `edward` binary.

mod audit;
mod commands;
mod control;
mod diff;
mod doctor;
mod exit;
mod mcp;
mod near_miss;
mod notify;
mod oversight;
mod pipeline;
mod run;
mod secrets;
mod starter;
mod terminal;
mod trial;
mod workspace;

use clap::Parser;

fn main() {
    let cli = commands::Cli::parse();
    secrets::learn_environment();
    terminal::start_logging();
    let code = cli.execute().unwrap_or_else(|error| exit::report(&error));
    terminal::flush();
    exit::now(code)
}
