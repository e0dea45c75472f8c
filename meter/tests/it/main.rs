//! These tests are one binary, so that they link once.

mod proxy;
mod transcripts;
mod words;
