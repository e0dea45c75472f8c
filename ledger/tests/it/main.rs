//! These tests are one binary, so that they link once.

mod recorder;
mod runs;
mod support;
mod undo_property;
