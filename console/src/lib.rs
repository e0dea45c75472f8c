//! edward's own words on stderr, and its exit codes.

pub mod exit;
pub mod terminal;
