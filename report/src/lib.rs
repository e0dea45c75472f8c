//! What a person reads after a run: the audit, the diff and the near misses.

pub mod audit;
pub mod diff;
pub mod near_miss;
