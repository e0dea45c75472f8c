//! The live driver: threads, held calls, approvals, the control socket and notifications.

pub mod control;
mod databases;
mod notify;
mod oversight;
pub mod policy;
mod reporter;
pub mod run;
