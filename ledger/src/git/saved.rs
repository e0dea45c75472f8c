//! The folder of what is saved: files by digest, and an object database for each repository.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use edward_core::text;
use ring::digest::{SHA256, digest};

use super::index;
use super::key::{Key, Kind};
use super::log::Value;
use super::repository::{Content, Repository, files_below};
use crate::private;

pub struct Saved {
    folder: PathBuf,
}

/// A value, with the content behind it.
pub struct Reading {
    pub value: Value,
    pub content: Option<Content>,
}

impl Reading {
    pub const UNKNOWN: Self = Self { value: Value::Unknown, content: None };

    pub fn new(key: &Key, content: Option<Content>) -> Self {
        let value = match &content {
            None => Value::Absent,
            Some(Content { bytes, .. }) if key.is_reference() => {
                Value::Reference(text::escape(bytes.trim_ascii()).into_owned())
            }
            Some(Content { bytes, mode, .. }) => {
                Value::File { digest: hex::encode(digest(&SHA256, bytes)), mode: *mode }
            }
        };
        Self { value, content }
    }

    pub fn of(repository: &Repository, key: &Key) -> io::Result<Self> {
        Ok(Self::with_file(repository, key, &repository.path(key), repository.read(key)?))
    }

    pub fn bytes(self) -> Vec<u8> {
        self.content.map(|content| content.bytes).unwrap_or_default()
    }

    /// `content` was read from `path`, and is or will be that of `key`.
    pub fn with_file(
        repository: &Repository,
        key: &Key,
        path: &Path,
        mut content: Option<Content>,
    ) -> Self {
        let staged = content.as_mut().filter(|_| key.kind() == Kind::Index);
        match staged
            .and_then(|staged| index::digest(path, &mut staged.bytes, repository.format().hash))
        {
            // Each writer gives the index a mode by its own umask.
            Some(digest) => Self { value: Value::File { digest, mode: 0o644 }, content },
            None => Self::new(key, content),
        }
    }
}

impl Saved {
    pub fn new(run_folder: &Path) -> Self {
        Self { folder: run_folder.join(super::FOLDER) }
    }

    /// Returns how many bytes that took.
    pub fn keep(&self, reading: &Reading) -> io::Result<u64> {
        let (Value::File { digest, .. }, Some(content)) = (&reading.value, &reading.content) else {
            return Ok(0);
        };
        if self.folder.join(digest).exists() {
            return Ok(0);
        }
        self.write(digest, content)?;
        Ok(content.bytes.len() as u64)
    }

    fn write(&self, name: &str, content: &Content) -> io::Result<()> {
        put(&self.folder.join(name), |path| {
            let mut file = private::file().write(true).create(true).truncate(true).open(path)?;
            file.write_all(&content.bytes)?;
            content.modified.map_or(Ok(()), |time| file.set_modified(time))
        })
    }

    fn named(&self, name: &str) -> io::Result<Content> {
        let content = Content::read(&self.folder.join(name))?;
        content.ok_or_else(|| io::Error::other("there is no saved copy of it"))
    }

    pub fn content(
        &self,
        repository: &Repository,
        key: &Key,
        value: &Value,
    ) -> io::Result<Option<Content>> {
        match value {
            Value::Absent | Value::Unknown => Ok(None),
            Value::Reference(name) => {
                let end: &[u8] = if repository.is_in_table(key) { b"" } else { b"\n" };
                Ok(Some(Content::new([&text::unescape(name), end].concat())))
            }
            Value::File { digest, mode } => {
                let content = Content { mode: *mode, ..self.named(digest)? };
                let path = self.folder.join(digest);
                let reading = Reading::with_file(repository, key, &path, Some(content));
                if reading.value != *value {
                    return Err(io::Error::other("its saved copy is damaged"));
                }
                Ok(reading.content)
            }
        }
    }

    /// Laid out as a git directory is, with `objects` and `lfs/objects`.
    pub fn mirror(&self, repository: usize) -> PathBuf {
        self.folder.join(repository.to_string())
    }

    pub fn made_repository(&self, number: usize) -> PathBuf {
        self.folder.join(format!("made-{number}"))
    }

    /// Keeps one of the files that hold objects. Git never changes those, so a link will do.
    pub fn keep_object_file(&self, number: usize, directory: &Path, file: &Path) -> io::Result<()> {
        link_or_copy(&directory.join(file), &self.mirror(number).join(file))
    }

    /// Fails where the repository is on another file system.
    pub fn link_all_objects(&self, number: usize, directory: &Path) -> io::Result<()> {
        let mirror = self.mirror(number);
        let files = files_below(directory, Path::new("objects"));
        let mut files = files.iter().filter(|file| holds_objects(file));
        files.try_for_each(|file| link(&directory.join(file), &mirror.join(file)))
    }

    pub fn restore_lfs_objects(&self, number: usize, directory: &Path) -> io::Result<()> {
        let mirror = self.mirror(number);
        let files = files_below(&mirror, Path::new("lfs"));
        files.iter().try_for_each(|file| link_or_copy(&mirror.join(file), &directory.join(file)))
    }
}

/// Whether this path in a git directory lies where loose objects do, as git's drafts of them too.
pub fn is_among_loose_objects(path: &Path) -> bool {
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(b"objects/");
    matches!(rest, Some([_, _, b'/', ..]))
}

/// Whether this path in a git directory is a loose object, a pack, its index or an LFS object.
pub fn holds_objects(path: &Path) -> bool {
    let is_hex = |name: &str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
    match path.to_str().unwrap_or_default().split('/').collect::<Vec<_>>()[..] {
        ["objects", "pack", name] => {
            !name.starts_with(".tmp") && (name.ends_with(".pack") || name.ends_with(".idx"))
        }
        ["objects", _, name] | ["lfs", "objects", _, _, name] => name.len() >= 38 && is_hex(name),
        _ => false,
    }
}

/// Does nothing where `to` exists, or `from` does not.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    let linked = fs::hard_link(from, to).or_else(|error| match error.kind() {
        ErrorKind::NotFound => make_parent(to).and_then(|()| fs::hard_link(from, to)),
        _ => Err(error),
    });
    linked.or_else(|error| match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    })
}

pub fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    link(from, to).or_else(|_| put(to, |path| fs::copy(from, path).map(drop)))
}

/// Gives the file its name only once it is whole.
fn put(path: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    make_parent(path)?;
    let partial = path.with_added_extension("partial");
    let filled = fill(&partial).and_then(|()| fs::rename(&partial, path));
    filled.inspect_err(|_| drop(fs::remove_file(&partial)))
}

fn make_parent(path: &Path) -> io::Result<()> {
    private::folder().recursive(true).create(path.parent().unwrap_or(path))
}
