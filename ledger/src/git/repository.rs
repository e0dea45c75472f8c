//! Reads and writes the keys of one git directory, under git's own locks.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use edward_core::{FileFacts, text};
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::key::{Key, Kind};
use super::reftable::{self, Stack};

pub const PACKED: &str = "packed-refs";
/// No file of git's state comes near this. A larger one is some tool's data, and is not covered.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_SYMBOLIC_DEPTH: usize = 5;
const USUAL_MODE: u32 = 0o644;

pub type Packed = BTreeMap<Key, Vec<u8>>;

pub struct Content {
    pub bytes: Vec<u8>,
    pub mode: u32,
    /// Git compares an index's time with those of the files in it.
    pub modified: Option<SystemTime>,
}

impl Content {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, mode: USUAL_MODE, modified: None }
    }

    /// `None` where no regular file is there.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let is_absent = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        };
        let read = path.symlink_metadata().and_then(|metadata| {
            if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
                return Ok(None);
            }
            let (mode, modified) = (metadata.mode() & 0o777, metadata.modified().ok());
            Ok(Some(Self { bytes: fs::read(path)?, mode, modified }))
        });
        read.or_else(|error| if is_absent(&error) { Ok(None) } else { Err(error) })
    }
}

/// What a configuration file says of how its repository is stored.
#[derive(Clone, Copy)]
pub struct Format {
    pub hash: gix::hash::Kind,
    pub is_reftable: bool,
    pub is_bare: bool,
    /// A partial clone lacks objects by design.
    pub is_partial: bool,
}

impl Format {
    pub fn of(configuration: &[u8]) -> Self {
        let has = |wanted: &str, value: &str| {
            configuration.lines().filter_map(|line| line.split_once_str("=")).any(|(key, set)| {
                key.trim_ascii().eq_ignore_ascii_case(wanted.as_bytes())
                    && set.trim_ascii().starts_with(value.as_bytes())
            })
        };
        let is_sha256 = has("objectformat", "sha256");
        Self {
            hash: if is_sha256 { gix::hash::Kind::Sha256 } else { gix::hash::Kind::Sha1 },
            is_reftable: has("refstorage", "reftable"),
            is_bare: has("bare", "true"),
            is_partial: has("promisor", "true") || has("partialclone", ""),
        }
    }
}

pub struct Repository {
    /// The directory that all its work trees share.
    pub directory: PathBuf,
    format: OnceCell<Format>,
    packed: RefCell<(Option<FileFacts>, Arc<Packed>)>,
    /// The stack read last, by its list of tables.
    stack: RefCell<(Vec<u8>, Arc<Stack>)>,
}

impl Repository {
    pub fn at(directory: &Path) -> Self {
        let (format, packed, stack) = Default::default();
        Self { directory: directory.to_owned(), format, packed, stack }
    }

    pub fn exists(directory: &Path) -> bool {
        directory.join("objects").is_dir()
            && (directory.join("HEAD").is_file() || directory.join("refs").is_dir())
    }

    pub fn format(&self) -> Format {
        *self.format.get_or_init(|| Format::of(&self.file(&Key::new("config")).unwrap_or_default()))
    }

    pub fn path(&self, key: &Key) -> PathBuf {
        self.directory.join(key.path())
    }

    fn file(&self, key: &Key) -> io::Result<Vec<u8>> {
        Ok(Content::read(&self.path(key))?.map(|content| content.bytes).unwrap_or_default())
    }

    pub fn is_in_table(&self, key: &Key) -> bool {
        (key.is_reference() || key.is_reflog()) && self.format().is_reftable
    }

    pub fn read(&self, key: &Key) -> io::Result<Option<Content>> {
        if self.is_in_table(key) {
            return Ok(self.stack(key)?.get(key.local()).map(Content::new));
        }
        match Content::read(&self.path(key))? {
            None if key.kind() == Kind::Reference => {
                Ok(self.packed()?.get(key).cloned().map(Content::new))
            }
            loose => Ok(loose),
        }
    }

    /// Empty where it is absent or cannot be read.
    pub fn bytes(&self, key: &Key) -> Vec<u8> {
        self.read(key).ok().flatten().map(|content| content.bytes).unwrap_or_default()
    }

    pub fn packed(&self) -> io::Result<Arc<Packed>> {
        let path = self.directory.join(PACKED);
        let facts = path.metadata().ok().map(|metadata| FileFacts::from(&metadata));
        if self.packed.borrow().0 != facts {
            self.packed.replace((facts, Arc::new(read_packed(&path)?)));
        }
        Ok(Arc::clone(&self.packed.borrow().1))
    }

    /// The stack of the work tree that `key` is in.
    pub fn stack(&self, key: &Key) -> io::Result<Arc<Stack>> {
        let list = self.file(&key.sibling(&format!("reftable/{}", reftable::LIST)))?;
        if self.stack.borrow().0 != list {
            let stack = Stack::read(&self.path(&key.sibling("reftable")), &list)?;
            self.stack.replace((list, Arc::new(stack)));
        }
        Ok(Arc::clone(&self.stack.borrow().1))
    }

    /// The reference that a symbolic one names.
    pub fn target(&self, key: &Key) -> Option<Key> {
        Some(Key::new(text::escape(self.bytes(key).strip_prefix(b"ref: ")?.trim_ascii())))
    }

    /// Start-up calls this, so it looks for one packed reference without parsing the others.
    pub fn resolve(&self, key: &Key) -> Option<ObjectId> {
        let mut key = key.clone();
        for _ in 0..MAX_SYMBOLIC_DEPTH {
            let value = if self.is_in_table(&key) || self.path(&key).is_file() {
                self.bytes(&key)
            } else {
                let packed = self.file(&Key::new(PACKED)).ok()?;
                let end = packed.find([b" ", &text::unescape(key.as_str())[..], b"\n"].concat())?;
                packed[..end].rsplit_str("\n").next()?.to_vec()
            };
            match value.strip_prefix(b"ref: ") {
                Some(name) => key = Key::new(text::escape(name.trim_ascii())),
                None => return ObjectId::from_hex(value.trim_ascii()).ok(),
            }
        }
        None
    }

    /// The HEAD of each work tree.
    pub fn heads(&self) -> Vec<Key> {
        let linked = fs::read_dir(self.directory.join("worktrees")).into_iter().flatten().flatten();
        let linked =
            linked.map(|entry| Path::new("worktrees").join(entry.file_name()).join("HEAD"));
        linked.map(|path| Key::from_path(&path)).chain([Key::new("HEAD")]).collect()
    }

    pub fn references(&self) -> io::Result<BTreeSet<Key>> {
        if self.format().is_reftable {
            let stack = self.stack(&Key::new("HEAD"))?;
            return Ok(stack.names().map(Key::new).filter(|key| key.top() == "refs").collect());
        }
        let mut keys: BTreeSet<Key> = self.packed()?.keys().cloned().collect();
        let loose = files_below(&self.directory, Path::new("refs"));
        keys.extend(loose.iter().map(|path| Key::from_path(path)).filter(|key| !key.is_lock()));
        Ok(keys)
    }

    /// What the references, the HEADs and the stashes point at.
    pub fn tips(&self) -> io::Result<Vec<ObjectId>> {
        let keys = self.references()?.into_iter().chain(self.heads()).chain([Key::stashes()]);
        Ok(keys.flat_map(|key| ids_in(&self.bytes(&key), self.format().hash)).collect())
    }

    /// Sets or removes `key`, if `may_replace` agrees once no git can change it.
    pub fn write(
        &self,
        key: &Key,
        content: Option<&Content>,
        may_replace: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        self.check_inside(key)?;
        if self.is_in_table(key) {
            return self.write_to_table(key, content, may_replace);
        }
        let path = self.path(key);
        let lock = Lock::take(&path)?;
        may_replace()?;
        if let Some(content) = content {
            remove_empty_folders(&path);
            return lock.commit(content);
        }
        if self.packed()?.contains_key(key) {
            self.remove_packed(&[key].into())?;
        }
        crate::error::if_present(fs::remove_file(&path))?;
        drop(lock);
        self.remove_emptied(key);
        Ok(())
    }

    /// A key comes from what the run wrote, and so may a symlink on the way to it.
    fn check_inside(&self, key: &Key) -> io::Result<()> {
        let path = key.path();
        let mut folders = path.ancestors().skip(1);
        let leads_out = path.components().any(|part| !matches!(part, Component::Normal(_)))
            || folders.any(|folder| self.directory.join(folder).is_symlink());
        if leads_out {
            Err(io::Error::other("its path leads out of the git directory"))
        } else {
            Ok(())
        }
    }

    /// Makes these references loose, so that removing each does not rewrite all the packed ones.
    pub fn unpack(&self, keys: &[&Key]) -> io::Result<()> {
        let (packed, mut loose) = (self.packed()?, BTreeSet::new());
        for (&key, id) in keys.iter().filter_map(|key| Some((key, packed.get(key)?))) {
            self.check_inside(key)?;
            let path = self.path(key);
            let lock = Lock::take(&path)?;
            if !path.exists() && self.packed()?.get(key) == Some(id) {
                lock.commit(&Content::new([id, &b"\n"[..]].concat()))?;
            }
            loose.extend(path.is_file().then_some(key));
        }
        if loose.is_empty() { Ok(()) } else { self.remove_packed(&loose) }
    }

    fn remove_packed(&self, keys: &BTreeSet<&Key>) -> io::Result<()> {
        let path = self.directory.join(PACKED);
        let lock = Lock::take(&path)?;
        let Some(packed) = Content::read(&path)? else { return Ok(()) };
        let mut is_wanted = true;
        let lines = packed.bytes.lines_with_terminator().filter(|line| {
            // A line that begins with `^` belongs to the tag above it.
            if let Some((_, named)) = line.split_once_str(" ") {
                is_wanted = !keys.contains(&Key::new(text::escape(named.trim_ascii_end())));
            }
            is_wanted
        });
        let bytes = lines.flatten().copied().collect();
        lock.commit(&Content { bytes, modified: None, ..packed })
    }

    /// Git takes an empty `rebase-merge` for a rebase, and an empty work tree's folder for a fault.
    fn remove_emptied(&self, key: &Key) {
        let path = key.path();
        let folders = path.ancestors().skip(1).take_while(|folder| {
            !["", "refs", "refs/heads", "refs/tags"].iter().any(|kept| *folder == Path::new(kept))
        });
        folders.for_each(|folder| drop(fs::remove_dir(self.directory.join(folder))));
        let is_linked = !key.split().0.is_empty();
        if is_linked && !self.path(&key.sibling("gitdir")).exists() {
            remove_empty_folders(&self.path(&key.sibling("")));
            let _ = fs::remove_dir(self.directory.join("worktrees"));
        }
    }

    fn write_to_table(
        &self,
        key: &Key,
        content: Option<&Content>,
        may_replace: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let folder = self.path(&key.sibling("reftable"));
        let (list_path, stub) = (folder.join(reftable::LIST), self.path(&key.sibling("HEAD")));
        let lock = Lock::take(&list_path)?;
        may_replace()?;
        let bytes = content.map(|content| content.bytes.as_slice());
        let id_bytes = self.format().hash.len_in_bytes();
        let stack = self.stack(key)?;
        if key.kind() == Kind::Head && content.is_none() {
            fs::remove_dir_all(&folder)?;
            let _ = fs::remove_file(self.path(&key.sibling("refs/heads")));
            let _ = fs::remove_file(stub);
            self.remove_emptied(key);
            return Ok(());
        }
        let (name, table) = (stack.table_with(key.local(), bytes, id_bytes))
            .ok_or_else(|| io::Error::other("it does not fit in a reftable"))?;
        fs::write(folder.join(&name), table)?;
        if !stub.exists() {
            fs::create_dir_all(self.path(&key.sibling("refs")))?;
            fs::write(stub, "ref: refs/heads/.invalid\n")?;
        }
        let mut list = Content::read(&list_path)?.unwrap_or(Content::new(Vec::new()));
        list.bytes.extend(format!("{name}\n").bytes());
        lock.commit(&Content { modified: None, ..list })
    }
}

pub fn read_packed(path: &Path) -> io::Result<Packed> {
    let bytes = Content::read(path)?.map(|content| content.bytes).unwrap_or_default();
    let lines = bytes.lines().filter(|line| !line.starts_with(b"#"));
    let pairs = lines.filter_map(|line| line.split_once_str(" "));
    Ok(pairs.map(|(id, name)| (Key::new(text::escape(name)), id.to_vec())).collect())
}

/// The object ids that begin the lines of a text; of a reflog, those that each line leads to.
pub fn ids_in(text: &[u8], hash: gix::hash::Kind) -> Vec<ObjectId> {
    let id = |word: &[u8]| ObjectId::from_hex(word).ok().filter(|id| id.kind() == hash);
    let ids = text.lines().filter_map(|line| line.fields().take(2).filter_map(id).last());
    ids.filter(|id| !id.is_null()).collect()
}

/// The regular files in `folder`, which lies in `top`, as paths from `top`.
pub fn files_below(top: &Path, folder: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(top.join(&folder)).into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push(folder.join(entry.file_name())),
                Ok(kind) if kind.is_file() => files.push(folder.join(entry.file_name())),
                _ => {}
            }
        }
    }
    files
}

fn remove_empty_folders(top: &Path) {
    for entry in fs::read_dir(top).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_empty_folders(&entry.path());
        }
    }
    let _ = fs::remove_dir(top);
}

/// `NAME.lock`, which keeps git out and then takes the place of `NAME` whole.
struct Lock {
    file: File,
    path: Option<PathBuf>,
}

impl Lock {
    fn take(target: &Path) -> io::Result<Self> {
        let path = target.with_added_extension("lock");
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let lock = text::path(&path);
                Err(io::Error::other(format!("{lock} exists; remove it if no git is running")))
            }
            file => Ok(Self { file: file?, path: Some(path) }),
        }
    }

    fn commit(mut self, content: &Content) -> io::Result<()> {
        self.file.write_all(&content.bytes)?;
        // A shared repository's umask may allow more than the saved mode does.
        if content.mode != USUAL_MODE {
            self.file.set_permissions(Permissions::from_mode(content.mode))?;
        }
        content.modified.map_or(Ok(()), |time| self.file.set_modified(time))?;
        self.path.iter().try_for_each(|path| fs::rename(path, path.with_extension("")))?;
        self.path = None;
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.path.as_ref().map(fs::remove_file);
    }
}
