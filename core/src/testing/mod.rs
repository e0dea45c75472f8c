//! What edward knows of tests: which files and commands they are, and what a run did to them.

mod assertions;
mod cases;
mod claims;
mod commands;
mod edit;
mod facts;
pub mod literals;
mod paths;
mod runs;
mod selection;
mod signs;
mod stance;

pub use commands::{ends_with_tests, is_runner, is_test_command};
pub use edit::{Change, TestChange, TestEdit, Weakening};
pub use facts::{Facts, LastRun, Test};
pub use paths::{Role, is_code, is_foreign, may_hold_tests, role};
pub use runs::{TestRun, TestRuns};
pub use selection::leaves_out_tests;
pub use signs::Signs;
pub use stance::Stance;
