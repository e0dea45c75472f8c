//! What the binary itself is made of.

use std::fs::File;
use std::io::Read;

use crate::support::{EDWARD, Outcome, Scratch};

/// It parses hostile text and holds the signing key, so its address must not be known.
#[test]
fn it_is_position_independent() {
    const ET_DYN: u16 = 3;
    let mut header = [0; 18];
    File::open(EDWARD).unwrap().read_exact(&mut header).unwrap();
    assert_eq!(&header[..4], b"\x7fELF");
    assert_eq!(u16::from_le_bytes([header[16], header[17]]), ET_DYN);
}

#[test]
fn the_built_in_judge_needs_no_library() {
    let scratch = Scratch::new();
    let doctor = Outcome::of(scratch.command(EDWARD).arg("doctor").env("ORT_DYLIB_PATH", "none"));
    assert!(doctor.stdout.contains("local answers, on edward, CPU"), "{}", doctor.stdout);
}
