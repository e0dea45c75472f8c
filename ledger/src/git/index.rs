//! What an index holds, apart from its cache of file times.

use std::io;
use std::path::Path;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::index::entry::Flags;
use gix::index::{File, State};
use ring::digest::{Context, SHA256};

/// Gives a digest that is the same for two indexes that stage the same things, or `None` where
/// the index at `path` cannot be parsed. If it is a split one, `content` becomes the whole of it.
pub fn digest(path: &Path, content: &mut Vec<u8>, hash: gix::hash::Kind) -> Option<String> {
    let index = File::at(path, hash, true, Default::default()).ok()?;
    if content.contains_str("link") && parse(content, hash).ok()?.link().is_some() {
        let mut whole = Vec::new();
        index.write_to(&mut whole, Default::default()).ok()?;
        *content = whole;
    }
    let chosen = Flags::STAGE_MASK | Flags::ASSUME_VALID | Flags::INTENT_TO_ADD;
    let mut context = Context::new(&SHA256);
    context.update(b"index\0");
    for entry in index.entries() {
        context.update(&entry.mode.bits().to_le_bytes());
        context.update(&(entry.flags & (chosen | Flags::SKIP_WORKTREE)).bits().to_le_bytes());
        context.update(entry.id.as_slice());
        context.update(entry.path(&index));
        context.update(&[0]);
    }
    Some(hex::encode(context.finish()))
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

fn parse(content: &[u8], hash: gix::hash::Kind) -> io::Result<State> {
    let parsed = State::from_bytes(content, std::time::UNIX_EPOCH.into(), hash, Default::default());
    Ok(parsed.map_err(|error| io::Error::other(error.to_string()))?.0)
}
