//! What a person reads after a run: the audit, the diff, the digest and the near misses.

pub mod audit;
pub mod diff;
pub mod digest;
pub mod hosts;
pub mod json;
pub mod near_miss;
pub mod overview;
mod page;
mod units;
