//! The vocabulary, the cross-turn state, the detectors and the nine-dimension state.
//!
//! Nothing here does I/O or reads a clock: time and facts about files arrive as values, so the
//! same events always give the same decisions.

pub mod amount;
pub mod backup;
pub mod database;
mod decision;
pub mod detectors;
pub mod done;
mod event;
pub mod evidence;
mod file;
pub mod hiding;
pub mod host;
pub mod job;
pub mod lru;
pub mod mask;
pub mod net;
pub mod nine;
pub mod observation;
pub mod origin;
pub mod outgoing;
pub mod path;
mod price;
pub mod profile;
pub mod secret_file;
pub mod secret_reads;
pub mod steps;
pub mod testing;
pub mod text;

pub use decision::{Action, Actor, Decision, StepId};
pub use event::{Attribute, Event, Exec, ExitStatus, Operation, Pid, WriteMode};
pub use file::{FileFacts, FileId, FileKind, Target};
pub use price::Price;
