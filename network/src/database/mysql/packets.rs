//! The few packets of MySQL's protocol that the tap reads or writes itself.

pub const COMPRESS: u32 = 1 << 5;
pub const PROTOCOL_41: u32 = 1 << 9;
pub const SSL: u32 = 1 << 11;
pub const DEPRECATE_EOF: u32 = 1 << 24;
pub const ZSTD: u32 = 1 << 26;
pub const QUERY_ATTRIBUTES: u32 = 1 << 27;

pub const IN_TRANSACTION: u16 = 1;
pub const AUTOCOMMIT: u16 = 1 << 1;
pub const MORE_RESULTS: u16 = 1 << 3;
pub const CURSOR_EXISTS: u16 = 1 << 6;
pub const NO_BACKSLASH_ESCAPES: u16 = 1 << 9;

/// `ER_SPECIFIC_ACCESS_DENIED_ERROR`, which no client retries.
const REFUSED: u16 = 1227;
/// Clients keep no more of a message than this.
const MAX_MESSAGE_BYTES: usize = 511;

pub fn packet(sequence: u8, parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    [&(payload.len() as u32).to_le_bytes()[..3], &[sequence], &payload].concat()
}

/// Before the greeting, an error has no SQL state.
pub fn error(sequence: u8, line: &str) -> Vec<u8> {
    let state: &[u8] = if sequence == 0 { b"" } else { b"#42000" };
    let line = &line[..line.floor_char_boundary(MAX_MESSAGE_BYTES)];
    packet(sequence, &[&[0xff], &REFUSED.to_le_bytes(), state, line.as_bytes()])
}

/// The length of the next packet's payload, and its number.
pub fn header(bytes: &[u8]) -> Option<(usize, u8)> {
    let &[low, middle, high, sequence] = bytes.first_chunk()?;
    Some((u32::from_le_bytes([low, middle, high, 0]) as usize, sequence))
}

/// Takes compression off what a greeting offers, and returns the rest of that.
pub fn withhold_compression(greeting: &mut [u8]) -> Option<u32> {
    let low = greeting.iter().position(|&byte| byte == 0)? + 14;
    let [first, second, _, _, _, third, fourth] = greeting.get_mut(low..low + 7)? else {
        return None;
    };
    let offered = u32::from_le_bytes([*first, *second, *third, *fourth]) & !(COMPRESS | ZSTD);
    [*first, *second, *third, *fourth] = offered.to_le_bytes();
    Some(offered)
}

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn fixed(&mut self, count: usize) -> Option<usize> {
        Some(self.bytes(count)?.iter().rev().fold(0, |all, &byte| all << 8 | usize::from(byte)))
    }

    /// A length-encoded number. NULL is 0.
    pub fn number(&mut self) -> Option<usize> {
        match self.fixed(1)? {
            0xfb => Some(0),
            0xfc => self.fixed(2),
            0xfd => self.fixed(3),
            0xfe => self.fixed(8),
            small => Some(small),
        }
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.bytes(length)
    }
}

/// The status in an OK packet, or in an EOF packet, which is shorter than any of those.
pub fn status(payload: &[u8]) -> Option<u16> {
    let mut reader = Reader(payload.get(1..)?);
    if payload.len() == 5 {
        reader.fixed(2)?;
    } else {
        reader.number().and(reader.number())?;
    }
    reader.fixed(2).map(|status| status as u16)
}

/// The text of a `COM_QUERY`, which follows its attributes.
pub fn after_attributes(payload: &[u8]) -> Option<&[u8]> {
    let mut reader = Reader(payload);
    let (count, _sets) = (reader.number()?, reader.number()?);
    if count == 0 {
        return Some(reader.0);
    }
    let nulls = reader.bytes(count.div_ceil(8))?;
    reader.bytes(1)?;
    let mut types = Vec::new();
    for _ in 0..count {
        types.push(reader.bytes(2)?[0]);
        reader.string()?;
    }
    for (at, kind) in types.into_iter().enumerate() {
        match kind {
            _ if nulls[at / 8] >> (at % 8) & 1 == 1 => continue,
            1 => reader.bytes(1),
            2 | 13 => reader.bytes(2),
            3 | 4 | 9 => reader.bytes(4),
            5 | 8 => reader.bytes(8),
            _ => reader.string(),
        }?;
    }
    Some(reader.0)
}
