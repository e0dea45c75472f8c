//! Which runs are one job: those with one workspace and one `--name`, else one command.

use std::os::unix::ffi::OsStrExt;

use ring::digest;

use crate::RunInfo;

/// `9` stands for a digit, and `-` for a separator. The longest come first.
const DATES: &[&str] = &[
    "9999-99-99-99-99-99",
    "9999-99-99-999999",
    "9999-99-99-99-99",
    "99999999-999999",
    "99999999-9999",
    "99999999999999",
    "9999-99-99",
    "99999999",
];

pub fn file_name(info: &RunInfo) -> String {
    let job = match &info.name {
        Some(name) => [b"name ", name.as_bytes()].concat(),
        None => [&b"command "[..], &without_dates(info.command.as_bytes())].concat(),
    };
    let key = [info.workspace.as_os_str().as_bytes(), &job].join(&0);
    format!("{}.jsonl", hex::encode(&digest::digest(&digest::SHA256, &key).as_ref()[..16]))
}

/// `backup.sh 2026-03-01` and `backup.sh 2026-03-02` are two nights of one job.
pub(super) fn without_dates(mut command: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let Some(&first) = command.first() {
        let starts_number = !plain.last().is_some_and(u8::is_ascii_digit);
        let date = DATES.iter().find(|shape| starts_number && starts_with_date(command, shape));
        plain.push(if date.is_some() { 0 } else { first });
        command = &command[date.map_or(1, |shape| shape.len())..];
    }
    plain
}

fn starts_with_date(text: &[u8], shape: &str) -> bool {
    let Some((date, rest)) = text.split_at_checked(shape.len()) else { return false };
    let fits = |(wanted, byte): (u8, &u8)| match wanted {
        b'9' => byte.is_ascii_digit(),
        _ => b"-_/.:T ".contains(byte),
    };
    if !shape.bytes().zip(date).all(fits) || rest.first().is_some_and(u8::is_ascii_digit) {
        return false;
    }
    let digits: Vec<u8> = date.iter().copied().filter(u8::is_ascii_digit).collect();
    let is_within = |at: usize, most: &[u8]| (&b"01"[..]..=most).contains(&&digits[at..at + 2]);
    digits.starts_with(b"20") && is_within(4, b"12") && is_within(6, b"31")
}
