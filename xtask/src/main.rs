//! Benchmarks, agent runs, packaging and tidy checks.

mod agents;
mod bench;
mod dist;
mod lint;
mod prices;
mod project;
mod proof;
mod stress;
mod suite;
mod tidy;
mod trial;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    Agents(agents::Args),
    Bench(bench::Args),
    Dist(dist::Args),
    /// Run ruff, mypy, shellcheck, actionlint and cargo-deny
    Lint,
    Prices(prices::Args),
    Proof(proof::Args),
    Stress(stress::Args),
    Suite(suite::Args),
    /// Check the layering, where `unsafe` is, the length of files and the links in the docs
    Tidy,
    Trial(trial::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Agents(args) => agents::execute(args),
        Task::Bench(args) => bench::execute(args),
        Task::Dist(args) => dist::execute(args),
        Task::Lint => lint::execute(),
        Task::Prices(args) => prices::execute(args),
        Task::Proof(args) => proof::execute(args),
        Task::Stress(args) => stress::execute(args),
        Task::Suite(args) => suite::execute(args),
        Task::Tidy => tidy::execute(),
        Task::Trial(args) => trial::execute(args),
    }
}
