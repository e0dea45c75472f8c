//! These tests are one binary, so that they link once.

mod bursts;
mod recorder;
mod runs;
mod support;
mod undo_property;
