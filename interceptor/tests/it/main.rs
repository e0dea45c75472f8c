//! These tests are one binary, so that they link once.

mod kernel;
mod support;
