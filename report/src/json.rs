//! JSON that is safe to print on a terminal.

use std::io::{self, Write};

use edward_core::text::printable;
use serde::Serialize;

pub fn write(out: &mut impl Write, report: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string(report)?;
    // JSON must escape only the C0 controls, and a terminal obeys others too.
    let is_hazard = |character: char| {
        character > '~' && printable(character.encode_utf8(&mut [0; 4])).starts_with('\\')
    };
    let mut written = 0;
    for (at, hazard) in json.char_indices().filter(|&(_, character)| is_hazard(character)) {
        write!(out, "{}\\u{:04x}", &json[written..at], u32::from(hazard))?;
        written = at + hazard.len_utf8();
    }
    writeln!(out, "{}", &json[written..])
}
