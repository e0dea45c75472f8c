//! Any text is read in each dialect, and weighed, with no panic.

#![no_main]

use edward_core::database::{Catalog, Dialect};
use edward_policy::sql::{Certainty, Origins, changes};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for dialect in [Dialect::Postgres, Dialect::MySql, Dialect::Sqlite, Dialect::Other] {
        let changes = changes(text, dialect.into());
        let catalog = Catalog::presumed(&changes, dialect, "server", Some("shop"));
        let outcome = Origins::default().assess(&changes, &catalog, Certainty::Now);
        assert!(outcome.losses.len() <= changes.len());
    }
});
