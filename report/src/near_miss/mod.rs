//! The store of near misses from `check`, `scan`, `hook` and `mcp`, and its report.

mod markdown;
mod store;
mod trends;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use edward_core::text;
use edward_ledger::Home;

pub use self::store::{Entry, Source, Store, VERSION, stored_text};
use self::trends::Trends;

/// `edward audit --near-misses`.
pub fn report(store: Option<&Path>, json: bool) -> anyhow::Result<ExitCode> {
    let store = Store::locate(store)?;
    let trends = Trends::gather(&store, &Home::locate()?.runs()?)?;
    let page = markdown::render(&trends);
    let path = store.save_report(&page)?;
    let mut out = anstream::stdout();
    if json {
        let mut value = serde_json::to_value(&trends)?;
        value["report"] = text::path(&path).into();
        writeln!(out, "{value:#}")?;
    } else {
        writeln!(out, "{page}\nWritten to {}", text::printable(&text::path(&path)))?;
    }
    Ok(ExitCode::SUCCESS)
}
