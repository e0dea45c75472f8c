//! Each step as nine values in {−1, 0, +1}, and the verdict on a sequence of them.
//!
//! [`Signals`] encode into a [`State`]; a [`Session`] reads states in order; a [`Tracker`] derives
//! the signals from what edward observed and feeds a session.

mod command;
mod session;
mod settings;
mod signals;
mod state;
#[cfg(test)]
mod tests;
mod tracker;

pub use session::{Anomaly, Grade, Reading, Session, Summary};
pub use settings::{Response, Settings, SettingsError};
pub use signals::{FieldError, Intent, Signals};
pub use state::{DIMENSIONS, Dimension, State, StateError};
pub use tracker::Tracker;
