//! What an index holds, apart from its cache of file times.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::index::entry::Flags;
use gix::index::{File, State, decode};
use ring::digest::{self, SHA256};

/// Gives a digest that is the same for two indexes that stage the same things, or `None` where
/// the index at `path` cannot be parsed. If it is a split one, `content` becomes the whole of it.
pub fn digest(path: &Path, content: &mut Vec<u8>, hash: gix::hash::Kind) -> Option<String> {
    let index = File::at(path, hash, true, on_this_thread()).ok()?;
    if content.contains_str("link") && parse(content, hash).ok()?.link().is_some() {
        let mut whole = Vec::new();
        index.write_to(&mut whole, Default::default()).ok()?;
        *content = whole;
    }
    let chosen = Flags::STAGE_MASK | Flags::ASSUME_VALID | Flags::INTENT_TO_ADD;
    let mut staged = b"index\0".to_vec();
    for entry in index.entries() {
        staged.extend_from_slice(&entry.mode.bits().to_le_bytes());
        staged.extend_from_slice(
            &(entry.flags & (chosen | Flags::SKIP_WORKTREE)).bits().to_le_bytes(),
        );
        staged.extend_from_slice(entry.id.as_slice());
        staged.extend_from_slice(entry.path(&index));
        staged.push(0);
    }
    Some(hex::encode(digest::digest(&SHA256, &staged)))
}

/// Whether two indexes surely differ only in their caches, as after `git status`. It parses
/// neither, and knows only the usual layout: version 2 or 3, and not split.
pub fn is_refresh(old: &[u8], new: &[u8], hash: gix::hash::Kind) -> bool {
    const MODE: std::ops::Range<usize> = 24..28;
    const ID: usize = 40;
    const NAME_LENGTH: u16 = 0xfff;
    const EXTENDED: u16 = 0x4000;
    let flags_at = ID + hash.len_in_bytes();
    let compare = || {
        let header = old.first_chunk::<12>().filter(|header| new.starts_with(*header))?;
        [b"DIRC\0\0\0\x02", b"DIRC\0\0\0\x03"].contains(&header.first_chunk()?).then_some(())?;
        let (mut old, mut new) = (&old[header.len()..], &new[header.len()..]);
        for _ in 0..u32::from_be_bytes(*header.last_chunk()?) {
            let flags = u16::from_be_bytes(*old.get(flags_at..)?.first_chunk()?);
            let name_at = flags_at + if flags & EXTENDED == 0 { 2 } else { 4 };
            let end = (name_at + usize::from(flags & NAME_LENGTH) + 1).next_multiple_of(8);
            let (a, b) = (old.split_off(..end)?, new.split_off(..end)?);
            let is_same = a[MODE] == b[MODE] && a[ID..] == b[ID..];
            (is_same && flags & NAME_LENGTH != NAME_LENGTH).then_some(())?;
        }
        // A split index has this extension first, or after the table of offsets.
        Some([old, new].iter().all(|extensions| !extensions.contains_str("link")))
    };
    compare().unwrap_or(false)
}

/// The path, the object and the mode of each entry. Empty where the index cannot be parsed.
pub type Staged = BTreeSet<(Vec<u8>, ObjectId, u32)>;

pub fn staged(content: &[u8], hash: gix::hash::Kind) -> Staged {
    let index = (!content.is_empty()).then(|| parse(content, hash).ok()).flatten();
    index.map(|index| entries(&index)).unwrap_or_default()
}

pub fn staged_at(path: &Path, hash: gix::hash::Kind) -> Staged {
    File::at(path, hash, true, on_this_thread()).map(|index| entries(&index)).unwrap_or_default()
}

fn entries(index: &State) -> Staged {
    index.entries().iter().map(|it| (it.path(index).to_vec(), it.id, it.mode.bits())).collect()
}

/// The blobs and cached trees that git expects to find for this index.
pub fn object_ids(content: &[u8], hash: gix::hash::Kind) -> io::Result<Vec<ObjectId>> {
    let index = parse(content, hash)?;
    let entries = index
        .entries()
        .iter()
        .filter(|entry| !entry.mode.is_submodule() && !entry.flags.contains(Flags::INTENT_TO_ADD));
    let mut ids: Vec<_> = entries.map(|entry| entry.id).collect();
    let mut trees = Vec::from_iter(index.tree());
    while let Some(tree) = trees.pop() {
        ids.extend(tree.num_entries.map(|_| tree.id));
        trees.extend(&tree.children);
    }
    Ok(ids)
}

/// Counting the cores and starting threads takes longer than parsing most indexes.
fn on_this_thread() -> decode::Options {
    decode::Options { thread_limit: Some(1), ..Default::default() }
}

fn parse(content: &[u8], hash: gix::hash::Kind) -> io::Result<State> {
    let parsed = State::from_bytes(content, std::time::UNIX_EPOCH.into(), hash, on_this_thread());
    Ok(parsed.map_err(|error| io::Error::other(error.to_string()))?.0)
}
