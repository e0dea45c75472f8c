//! The reftable format, which gix does not read.
//!
//! A stack of tables is read into the text that each reference and reflog would have as a file.
//! A change is one more table on top, which git merges with the others at its next write.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use edward_core::text;
use flate2::bufread::ZlibDecoder;
use flate2::write::ZlibEncoder;
use gix::bstr::ByteSlice;

pub const LIST: &str = "tables.list";
const FOOTER_AFTER_HEADER: usize = 44;
const MAX_BLOCK_BYTES: usize = (1 << 24) - 1;
const BLOCK_MARGIN: usize = 4096;

#[derive(Default)]
pub struct Stack {
    references: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Each reflog's lines by update index.
    reflogs: BTreeMap<Vec<u8>, BTreeMap<u64, Vec<u8>>>,
    last_update: u64,
}

/// Each reference of the reftable in a git directory, with the text that it would have as a file.
pub fn references(directory: &Path) -> io::Result<Vec<(String, String)>> {
    let folder = directory.join("reftable");
    let all = Stack::read(&folder, &fs::read(folder.join(LIST))?)?.references.into_iter();
    Ok(all.map(|(name, value)| (name.as_bstr().to_string(), value.as_bstr().to_string())).collect())
}

impl Stack {
    /// `list` is the content of a `tables.list`.
    pub fn read(folder: &Path, list: &[u8]) -> io::Result<Self> {
        let mut stack = Self::default();
        for name in list.lines() {
            let table = fs::read(folder.join(name.to_path_lossy()))?;
            stack.add(&table).ok_or_else(|| io::Error::other("a reftable is damaged"))?;
        }
        Ok(stack)
    }

    /// The escaped name of each reference, and of each reflog after `logs/`.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let reflogs = self.reflogs.keys().map(|name| format!("logs/{}", text::escape(name)));
        self.references.keys().map(|name| text::escape(name).into_owned()).chain(reflogs)
    }

    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        let name = text::unescape(name);
        let Some(logged) = name.strip_prefix(b"logs/") else {
            return self.references.get(&name).cloned();
        };
        let lines = self.reflogs.get(logged).filter(|lines| !lines.is_empty())?;
        Some(lines.values().flatten().copied().collect())
    }

    fn add(&mut self, table: &[u8]) -> Option<()> {
        let (header, id_bytes) = match (table.get(..5)?, table.get(24..28)?) {
            (b"REFT\x01", _) => (24, 20),
            (b"REFT\x02", hash) => (28, if hash == b"s256" { 32 } else { 20 }),
            _ => return None,
        };
        self.last_update = number(&table[16..24]);
        let (body, footer) = table.split_at(table.len().checked_sub(header + FOOTER_AFTER_HEADER)?);
        // The first block begins at the start of the file, so the header counts as part of it.
        let (mut start, mut at) = (0, header);
        while body.get(at) == Some(&b'r') {
            let end = start + number(body.get(at + 1..at + 4)?) as usize;
            self.add_references(body.get(at + 4..end)?, id_bytes)?;
            start = end + body[end..].iter().take_while(|&&byte| byte == 0).count();
            at = start;
        }
        at = header.max(number(&footer[header + 24..header + 32]) as usize);
        while body.get(at) == Some(&b'g') {
            let (mut decoder, mut block) = (ZlibDecoder::new(body.get(at + 4..)?), Vec::new());
            decoder.by_ref().take(MAX_BLOCK_BYTES as u64).read_to_end(&mut block).ok()?;
            self.add_reflog_lines(&block, id_bytes)?;
            at += 4 + decoder.total_in() as usize;
        }
        Some(())
    }

    fn add_references(&mut self, block: &[u8], id_bytes: usize) -> Option<()> {
        let (mut records, mut name) = (Cursor::over_records(block)?, Vec::new());
        while !records.0.is_empty() {
            let kind = records.key(&mut name)?;
            records.varint()?;
            let value = match kind {
                0 => {
                    self.references.remove(&name);
                    continue;
                }
                1 | 2 => hex::encode(&records.take(id_bytes * kind)?[..id_bytes]).into_bytes(),
                _ => [b"ref: ", records.string()?].concat(),
            };
            self.references.insert(name.clone(), value);
        }
        Some(())
    }

    fn add_reflog_lines(&mut self, block: &[u8], id_bytes: usize) -> Option<()> {
        let (mut records, mut key) = (Cursor::over_records(block)?, Vec::new());
        while !records.0.is_empty() {
            let kind = records.key(&mut key)?;
            let (name, update) = key.split_at(key.len().checked_sub(9)?);
            let (lines, update) =
                (self.reflogs.entry(name.to_vec()).or_default(), !number(&update[1..]));
            if kind == 0 {
                lines.remove(&update);
                continue;
            }
            let (old, new) = (records.take(id_bytes)?, records.take(id_bytes)?);
            let (person, address) = (records.string()?, records.string()?);
            let (time, zone) = (records.varint()?, number(records.take(2)?) as i16);
            let ids = format!("{} {} ", hex::encode(old), hex::encode(new));
            let when = format!("> {time} {zone:+05}\t");
            let message = records.string()?.trim_ascii_end();
            let line = [ids.as_bytes(), person, b" <", address, when.as_bytes(), message, b"\n"];
            lines.insert(update, line.concat());
        }
        Some(())
    }

    /// The file name and the bytes of a table that gives `name` this content.
    pub fn table_with(
        &self,
        name: &str,
        content: Option<&[u8]>,
        id_bytes: usize,
    ) -> Option<(String, Vec<u8>)> {
        let (name, first) = (text::unescape(name), self.last_update + 1);
        let (mut records, mut last) = (Vec::new(), first);
        let logged = name.strip_prefix(b"logs/");
        if let Some(logged) = logged {
            let key = |update: u64| [logged, &[0], &(!update).to_be_bytes()].concat();
            let lines: Vec<_> = content.unwrap_or_default().lines().collect();
            last += lines.len() as u64;
            for (place, line) in lines.iter().enumerate().rev() {
                put_key(&mut records, &key(first + place as u64), 1);
                put_reflog_line(&mut records, line)?;
            }
            for &update in self.reflogs.get(logged).into_iter().flat_map(|old| old.keys().rev()) {
                put_key(&mut records, &key(update), 0);
            }
        } else {
            let target = content.and_then(|content| content.strip_prefix(b"ref: "));
            put_key(
                &mut records,
                &name,
                if target.is_some() { 3 } else { content.map_or(0, |_| 1) },
            );
            put_varint(&mut records, 0);
            match (target, content) {
                (Some(target), _) => put_string(&mut records, target),
                (_, Some(id)) => records.extend(hex::decode(id).ok()?),
                _ => {}
            }
        }

        let (version, hash): (u8, &[u8]) = if id_bytes == 32 { (2, b"s256") } else { (1, b"") };
        let first_record = 24 + hash.len() + 4;
        records.extend(three_bytes(first_record)?);
        records.extend(1u16.to_be_bytes());
        let length = first_record + records.len();
        let block_size = three_bytes(length + BLOCK_MARGIN)?;
        let updates = [first.to_be_bytes(), last.to_be_bytes()].concat();
        let header = [b"REFT", &[version][..], &block_size, &updates, hash].concat();
        if logged.is_some() {
            let mut encoder = ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(&records).ok()?;
            records = encoder.finish().ok()?;
        }
        let footer = [&header[..], &[0; FOOTER_AFTER_HEADER - 4]].concat();
        let mut crc = flate2::Crc::new();
        crc.update(&footer);
        let (kind, crc) = ([if logged.is_some() { b'g' } else { b'r' }], crc.sum().to_be_bytes());
        let table = [&header[..], &kind, &three_bytes(length)?, &records, &footer, &crc].concat();
        Some((format!("0x{first:012x}-0x{last:012x}-{:08x}.ref", std::process::id()), table))
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// Leaves off the table of restart points that ends a block.
    fn over_records(block: &'a [u8]) -> Option<Self> {
        let (rest, restarts) = block.split_last_chunk::<2>()?;
        Some(Self(&rest[..rest.len().checked_sub(3 * number(restarts) as usize)?]))
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn varint(&mut self) -> Option<u64> {
        let mut value = 0u64;
        loop {
            let byte = self.take(1)?[0];
            value |= u64::from(byte & 0x7f);
            if byte < 0x80 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(0x80)?;
        }
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?;
        self.take(length as usize)
    }

    /// Turns the previous record's key into this one's, and gives the type of the value.
    fn key(&mut self, key: &mut Vec<u8>) -> Option<usize> {
        key.truncate(self.varint()? as usize);
        let length_and_type = self.varint()? as usize;
        key.extend(self.take(length_and_type >> 3)?);
        Some(length_and_type & 7)
    }
}

fn number(big_endian: &[u8]) -> u64 {
    big_endian.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn three_bytes(value: usize) -> Option<[u8; 3]> {
    let [_, rest @ ..] = (value as u32).to_be_bytes();
    (value <= MAX_BLOCK_BYTES).then_some(rest)
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    let start = out.len();
    out.push(value as u8 & 0x7f);
    while value >= 0x80 {
        value = (value >> 7) - 1;
        out.insert(start, value as u8 | 0x80);
    }
}

fn put_string(out: &mut Vec<u8>, string: &[u8]) {
    put_varint(out, string.len() as u64);
    out.extend(string);
}

fn put_key(out: &mut Vec<u8>, key: &[u8], kind: u64) {
    put_varint(out, 0);
    put_varint(out, (key.len() as u64) << 3 | kind);
    out.extend(key);
}

fn put_reflog_line(out: &mut Vec<u8>, line: &[u8]) -> Option<()> {
    let (old, rest) = line.split_once_str(" ")?;
    let (new, rest) = rest.split_once_str(" ")?;
    let (person, rest) = rest.split_once_str(" <")?;
    let (address, rest) = rest.split_once_str("> ")?;
    let (when, message) = rest.split_once_str("\t")?;
    let (time, zone) = when.to_str().ok()?.split_once(' ')?;
    out.extend(hex::decode([old, new].concat()).ok()?);
    put_string(out, person);
    put_string(out, address);
    put_varint(out, time.parse().ok()?);
    out.extend(zone.parse::<i16>().ok()?.to_be_bytes());
    put_string(out, &[message, b"\n"].concat());
    Some(())
}
