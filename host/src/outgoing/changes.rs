//! The files in which a git tree differs from others.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use gix::ObjectId;
use gix::bstr::BString;
use gix::objs::tree::EntryMode;
use rustc_hash::FxHashMap;

use super::archive::MAX_FILE_BYTES;

pub struct Change {
    pub path: PathBuf,
    pub blob: ObjectId,
    /// What the other trees hold at that path.
    pub before: Vec<ObjectId>,
}

/// Visits each regular file of `tree` that none of `others` has as it is.
pub fn visit(
    git: &gix::Repository,
    tree: ObjectId,
    others: Vec<ObjectId>,
    mut visit: impl FnMut(Change),
) -> Result<()> {
    let mut ahead = vec![(PathBuf::new(), tree, others)];
    while let Some((folder, tree, others)) = ahead.pop() {
        let others: Vec<_> = others.iter().filter_map(|id| entries(git, *id).ok()).collect();
        let mut own: Vec<_> = entries(git, tree)?.into_iter().collect();
        own.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        for (name, (mode, id)) in own {
            let alike = others.iter().filter_map(|other| other.get(&name));
            let alike = alike.filter(|(other, _)| other.is_tree() == mode.is_tree());
            let before: Vec<_> = alike.map(|(_, id)| *id).collect();
            if before.contains(&id) {
                continue;
            }
            let path = folder.join(OsStr::from_bytes(&name));
            if mode.is_tree() {
                ahead.push((path, id, before));
            } else if mode.is_blob() {
                visit(Change { path, blob: id, before });
            }
        }
    }
    Ok(())
}

fn entries(
    git: &gix::Repository,
    tree: ObjectId,
) -> Result<FxHashMap<BString, (EntryMode, ObjectId)>> {
    let tree = git.find_tree(tree)?;
    let entries = tree.decode()?.entries.into_iter();
    Ok(entries.map(|it| (it.filename.to_owned(), (it.mode, it.oid.to_owned()))).collect())
}

/// What a blob holds, or stands for in Git LFS. `None` where that is too large, and empty where
/// a partial clone lacks it.
pub fn content(git: &gix::Repository, blob: ObjectId) -> Option<Vec<u8>> {
    if git.find_header(blob).is_ok_and(|header| header.size() > MAX_FILE_BYTES) {
        return None;
    }
    let bytes = git.find_blob(blob).map(|mut blob| blob.take_data()).unwrap_or_default();
    let stored = || {
        let pointer = str::from_utf8(bytes.strip_prefix(b"version https://git-lfs")?).ok()?;
        let id = pointer.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
        id.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some(())?;
        let folder = git.common_dir().join("lfs/objects").join(id.get(..2)?).join(id.get(2..4)?);
        crate::files::read(&folder.join(id), MAX_FILE_BYTES)
    };
    Some(stored().unwrap_or(bytes))
}
