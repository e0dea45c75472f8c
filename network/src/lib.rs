//! Reads what a run sends and receives: names, hellos and database statements.

pub mod database;
pub mod dns;
pub mod names;
pub mod proxy;
pub mod relay;
pub mod resolved;
