//! Times, counts and money as people read them.

use jiff::Timestamp;

pub fn elapsed_ms(start: Timestamp, time: Timestamp) -> u64 {
    (time.as_millisecond() - start.as_millisecond()).max(0) as u64
}

pub fn minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        0 => format!("{ms} ms"),
        1..60 => format!("{:.1} s", ms as f64 / 1000.0),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// Time since launch, as `m:ss` or `h:mm:ss`.
pub fn clock(ms: u64) -> String {
    match (ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}

pub fn thousands(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

pub fn dollars(micro_usd: u64) -> String {
    let decimals = if micro_usd < 1_000_000 { 4 } else { 2 };
    format!("${:.decimals$}", micro_usd as f64 / 1e6)
}
