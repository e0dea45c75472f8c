//! Receipts, the step journal, saved files and undo: all that edward keeps on disk about a run.

pub mod changes;
mod directory_entry;
mod error;
mod expiry;
mod fingerprints;
pub mod gc;
pub mod git;
mod home;
pub mod journal;
mod key;
mod key_store;
mod lines;
pub mod memory;
mod private;
pub mod receipts;
mod run;
pub mod undo;
mod xattrs;

pub use changes::{Limits, PutBack, Recorded, Recorder};
pub use error::{Error, Result};
pub use fingerprints::Fingerprints;
pub use home::Home;
pub use journal::Journal;
pub use key::{PublicKey, SigningKey};
pub use key_store::SIGNING_KEY_VARIABLE;
pub use receipts::{Receipt, Receipts};
pub use run::{LiveRun, Liveness, Run, RunInfo};
