//! Faults, on scratch files and the tests' own processes. `cargo xtask stress` raises the counts.

mod addresses;
mod crowds;
mod evasion;
mod hangs;
mod signals;
mod storage;
mod supervisor;

use crate::support::Scratch;

fn is_stress() -> bool {
    std::env::var_os("EDWARD_TEST_STRESS").is_some()
}

fn count(short: usize, full: usize) -> usize {
    if is_stress() { full } else { short }
}

fn faults() -> String {
    crate::programs::program("faults")
}

/// From the opening receipt of the last run.
fn protection(scratch: &Scratch) -> serde_json::Value {
    scratch.receipts()[0]["state"]["protection"].clone()
}
