//! These tests are one binary, so that they link once.

mod outside_writes;
mod recorder;
mod runs;
mod support;
mod undo_property;
