//! Rules as data, the policy file, shell parsing and path classes.

pub mod config;
pub mod files;
mod finding;
mod needs;
pub mod network;
pub mod proof;
pub mod rules;
pub mod secrets;
pub mod shell;
pub mod sql;
mod suggest;

pub use finding::{About, Finding, Grant};
pub use needs::{Bounds, Needs};
