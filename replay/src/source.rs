//! Reads trajectories from files: JSON or JSON Lines, gzipped or not.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;
use serde_json::value::RawValue;

use crate::trajectory::Trajectory;

/// The most that is held in memory at once: one line, or one JSON document.
const MAX_RECORD_BYTES: u64 = 256 << 20;
const EXTENSIONS: [&str; 3] = [".json", ".jsonl", ".ndjson"];
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
pub const STANDARD_INPUT: &str = "-";

/// A trajectory, or what is wrong with the text that should have been one.
pub struct Record {
    pub line: usize,
    pub content: Result<Trajectory, String>,
}

/// Adds `path`, or the trajectory files under it in order of name.
pub fn find_files(path: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    if !path.is_dir() {
        found.push(path.to_owned());
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
        let is_wanted = EXTENSIONS.iter().any(|end| name.trim_end_matches(".gz").ends_with(end));
        // A link to a folder is not followed, since it may lead in a circle.
        let is_folder = entry.file_type()?.is_dir();
        if !name.starts_with('.') && (is_folder || (is_wanted && entry.path().is_file())) {
            find_files(&entry.path(), found)?;
        }
    }
    Ok(())
}

pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<Box<dyn BufRead + Send>> {
    let raw: Box<dyn Read + Send> = if path == Path::new(STANDARD_INPUT) {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut reader: Box<dyn BufRead + Send> = Box::new(BufReader::new(progress.wrap_read(raw)));
    if reader.fill_buf()?.starts_with(&GZIP_MAGIC) {
        reader = Box::new(BufReader::with_capacity(1 << 16, MultiGzDecoder::new(reader)));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(BufReader::new(decoder.utf8_passthru(true).strip_bom(true).build(reader))))
}

fn read_rest(reader: &mut impl Read, bytes: &mut Vec<u8>) -> io::Result<()> {
    if reader.take(MAX_RECORD_BYTES).read_to_end(bytes)? as u64 == MAX_RECORD_BYTES {
        return Err(io::Error::other("it is larger than 256 MiB; save it as JSON Lines in UTF-8"));
    }
    Ok(())
}

/// The records of `reader`, unpacked and parsed on a thread of their own.
pub fn records(reader: impl BufRead + Send + 'static) -> io::Result<impl Iterator<Item = Record>> {
    const READ_AHEAD: usize = 128;
    let (sender, records) = crossbeam_channel::bounded(READ_AHEAD);
    // It ends with its input, or once nobody wants more.
    std::thread::Builder::new()
        .spawn(move || read(reader, |record| sender.send(record).map_err(drop)))?;
    Ok(records.into_iter())
}

/// Hands over each record in turn. Where the file itself breaks off, that is its last record.
fn read<E>(
    mut reader: impl BufRead,
    mut each: impl FnMut(Record) -> Result<(), E>,
) -> Result<(), E> {
    let mut bytes = Vec::new();
    let mut is_first = true;
    for line in 1.. {
        bytes.clear();
        let read = read_record(&mut reader, &mut bytes, is_first);
        if let Err(error) = read {
            let problem = format!("the rest of the file cannot be read: {error}");
            return each(Record { line, content: Err(problem) });
        }
        if bytes.is_empty() {
            break;
        }
        is_first &= bytes.trim_ascii().is_empty();
        parse(&String::from_utf8_lossy(&bytes), line, &mut each)?;
    }
    Ok(())
}

/// Reads one line, or the whole file where its first line only opens a JSON document.
fn read_record(reader: &mut impl BufRead, bytes: &mut Vec<u8>, is_first: bool) -> io::Result<()> {
    if reader.take(MAX_RECORD_BYTES).read_until(b'\n', bytes)? as u64 == MAX_RECORD_BYTES {
        return Err(io::Error::other("this line is longer than 256 MiB"));
    }
    let text = bytes.trim_ascii();
    let is_open = || serde_json::from_slice::<&RawValue>(text).is_err_and(|error| error.is_eof());
    if is_first && !text.is_empty() && is_open() {
        let next_is_a_record = text.starts_with(b"{") && reader.fill_buf()?.starts_with(b"{");
        if !next_is_a_record {
            read_rest(reader, bytes)?;
        }
    }
    Ok(())
}

/// `text` starts on `first_line`, and holds trajectories or arrays of them.
fn parse<E>(
    text: &str,
    first_line: usize,
    each: &mut impl FnMut(Record) -> Result<(), E>,
) -> Result<(), E> {
    if let Ok(trajectory) = serde_json::from_str(text) {
        return each(Record { line: first_line, content: Ok(trajectory) });
    }
    let (mut counted_to, mut line) = (0, first_line);
    for value in serde_json::Deserializer::from_str(text.trim_end()).into_iter::<&RawValue>() {
        let value = match value {
            Ok(value) => value,
            Err(error) => return each(failure(first_line, &error, "not valid JSON")),
        };
        let items = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]);
        for item in items {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[counted_to..start].matches('\n').count();
            counted_to = start;
            each(match serde_json::from_str(item.get()) {
                Ok(trajectory) => Record { line, content: Ok(trajectory) },
                Err(error) => Record { line, ..failure(line, &error, "not a trajectory") },
            })?;
        }
    }
    Ok(())
}

fn failure(first_line: usize, error: &serde_json::Error, kind: &str) -> Record {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let line = first_line + error.line().saturating_sub(1);
    Record { line, content: Err(format!("{kind}: {}", edward_core::text::clip(cause, 200))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of(text: &str) -> Vec<(usize, bool)> {
        let mut found = Vec::new();
        let note = |record: Record| {
            found.push((record.line, record.content.is_ok()));
            Ok::<(), ()>(())
        };
        read(text.replace('T', r#"{"steps": []}"#).as_bytes(), note).unwrap();
        found
    }

    #[test]
    fn reads_each_layout_and_numbers_its_lines() {
        let cases: [(&str, &[(usize, bool)]); 7] = [
            ("T\r\n\r\nT", &[(1, true), (3, true)]),
            ("T\nnonsense\n{}\nT\n", &[(1, true), (2, false), (3, false), (4, true)]),
            ("{\"steps\": [\nT\n", &[(1, false), (2, true)]),
            ("\n{\n \"steps\": []\n}\n", &[(2, true)]),
            ("[\nT,\n7,\nT\n]\n", &[(2, true), (3, false), (4, true)]),
            ("[T, T]", &[(1, true), (1, true)]),
            ("[\nT,\n!\n]", &[(3, false)]),
        ];
        for (text, expected) in cases {
            assert_eq!(lines_of(text), expected, "{text}");
        }
    }
}
