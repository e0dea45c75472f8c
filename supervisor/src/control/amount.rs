//! Budgets as people type them, and as they are shown.

pub use edward_core::amount::{duration, micro_usd, tokens};

/// A count in a few characters, for a table.
pub fn short(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        10_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}
