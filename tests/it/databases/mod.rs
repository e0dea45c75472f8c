//! Real clients against real servers, which each test starts for itself.

mod libraries;
mod mysql;
mod postgres;
mod servers;
mod sqlite;
