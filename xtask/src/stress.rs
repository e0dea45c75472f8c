//! The fault tests at their full counts, and random sequences of real tools with an undo after each.

use std::hash::{BuildHasher, RandomState};

use anyhow::Result;

use crate::project;

const STRESS_TESTS: [&str; 2] = ["kernel::faults::", "undo_tools::"];

/// Run the fault tests and the undo sequences at full count, on each back end
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo xtask stress
  cargo xtask stress killed --backend ptrace --hide 5.15
  cargo xtask stress undo_puts --seed 4711 --sequences 1")]
pub struct Args {
    /// Only tests whose names hold this
    filter: Option<String>,
    #[arg(long, value_delimiter = ',', default_value = "notify,ptrace", value_parser = ["notify", "ptrace"])]
    backend: Vec<String>,
    /// Kernel features to hide, as EDWARD_TEST_HIDE takes them
    #[arg(long, value_name = "LIST")]
    hide: Option<String>,
    /// The seed of the first undo sequence [default: a random one]
    #[arg(long)]
    seed: Option<u32>,
    /// How many undo sequences to run
    #[arg(long, value_name = "N", default_value_t = 1000)]
    sequences: u32,
    /// Test the optimised binary
    #[arg(long)]
    release: bool,
}

pub fn execute(args: Args) -> Result<()> {
    let first = u64::from(args.seed.unwrap_or_else(|| RandomState::new().hash_one(()) as u32));
    let seeds = format!("{first}..{}", first + u64::from(args.sequences));
    println!("The undo sequences have the seeds {seeds}; --seed {first} repeats them.");
    for backend in &args.backend {
        let mut cargo = project::cargo();
        cargo.args(["test", "--locked", "--test", "it"]).args(args.release.then_some("--release"));
        // One at a time, since the tests print figures and hold deadlines.
        cargo
            .args(["--", "--include-ignored", "--nocapture", "--test-threads=1"])
            .args(args.filter.as_deref().map_or(STRESS_TESTS.to_vec(), |filter| vec![filter]));
        cargo.env("EDWARD_TEST_STRESS", "1").env("EDWARD_BACKEND", backend);
        cargo.env("EDWARD_TEST_SEEDS", &seeds);
        cargo.envs(args.hide.iter().map(|list| ("EDWARD_TEST_HIDE", list)));
        project::run(&mut cargo)?;
    }
    Ok(())
}
