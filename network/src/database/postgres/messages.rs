//! The few messages of PostgreSQL's protocol that the tap reads or writes itself.

/// `insufficient_privilege`, which no client retries.
const REFUSED: &str = "42501";

pub fn message(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat()
}

pub fn error(severity: &str, line: &str) -> Vec<u8> {
    let fields = format!("S{severity}\0V{severity}\0C{REFUSED}\0M{}\0\0", line.replace('\0', " "));
    message(b'E', &[fields.as_bytes()])
}

pub fn parse(statement: &[u8], text: &str) -> Vec<u8> {
    message(b'P', &[statement, b"\0", text.as_bytes(), b"\0\0\0"])
}

/// The tag and the whole length of the next message.
pub fn header(bytes: &[u8]) -> Option<(u8, usize)> {
    let (&tag, rest) = bytes.split_first()?;
    Some((tag, u32::from_be_bytes(*rest.first_chunk()?) as usize + 1))
}

pub fn strings(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    body.split(|&byte| byte == 0)
}

/// The values of a `DataRow` in text, with an empty one for NULL.
pub fn row(body: &[u8]) -> Vec<String> {
    let (mut values, mut rest) = (Vec::new(), body.get(2..).unwrap_or_default());
    while let Some((length, after)) = rest.split_first_chunk()
        && let Some((value, after)) =
            after.split_at_checked(i32::from_be_bytes(*length).max(0) as usize)
    {
        values.push(String::from_utf8_lossy(value).into_owned());
        rest = after;
    }
    values
}
