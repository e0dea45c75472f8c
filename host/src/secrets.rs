//! Finds the secret values that this process can know, for [`edward_core::mask`] and
//! for the search of what a run sends away.

use std::collections::VecDeque;
use std::env;
use std::fs::{self, File, ReadDir};
use std::hash::BuildHasher;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use edward_core::mask::{self, Secret, SecretValues};
use edward_core::secret_reads::{STORES, Store};
use edward_core::{secret_file, text};
use gix::bstr::ByteSlice;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashSet};
use rustix::fs::OFlags;
use xxhash_rust::xxh3::xxh3_64;

use crate::reads::KNOCKS;
use crate::real_path;

/// Efforts are counted in folder entries. This much takes about a millisecond, and covers the top
/// levels of a workspace.
const QUICK_EFFORT: usize = 2_000;
const FULL_EFFORT: usize = 300_000;
const EFFORT_OF_OPENING: usize = 25;
const MAX_FOUND_FILES: usize = 1024;
const MAX_SEEN_ENTRIES: usize = 50_000;
/// These hold other people's files, and very many.
const SKIPPED: &[&str] = &[".git", "node_modules", "__pycache__", "site-packages"];
const LOGINS_IN_HOME: &[&str] =
    &[".aws/credentials", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials"];

static BACKGROUND: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static FOUND: Mutex<Vec<FoundFile>> = Mutex::new(Vec::new());
static WORKSPACE: Mutex<Option<PathBuf>> = Mutex::new(None);

/// A secret file, as it was when the search came to it.
#[derive(Clone)]
pub(crate) struct FoundFile {
    /// A real path.
    pub path: PathBuf,
    pub secrets: Vec<Secret>,
    pub is_binary: bool,
    head: u64,
}

impl FoundFile {
    fn new(path: &Path, head: &[u8]) -> Self {
        let text = text::decode(head);
        let (is_binary, head) = (text.contains('\0'), xxh3_64(head));
        let secrets = if is_binary { Vec::new() } else { Secret::in_file(&text) };
        Self { path: real_path(path), secrets, is_binary, head }
    }

    /// Takes the first [`secret_file::HEAD_BYTES`] of another file.
    pub fn starts_as(&self, head: &[u8]) -> bool {
        self.head == xxh3_64(head)
    }
}

pub fn learn_environment() {
    let variables: Vec<_> = env::vars_os().collect();
    let as_text = variables.iter().map(|(name, it)| (name.to_string_lossy(), it.to_string_lossy()));
    mask::learn(SecretValues::of_variables(as_text));
}

/// Learns from the environments that a run gives its programs.
#[derive(Default)]
pub struct Exports {
    /// The hashes of the entries that were looked at, since most recur in each program.
    seen: FxHashSet<u64>,
    /// The hash of the last environment, which the next is mostly the same as.
    last: u64,
}

impl Exports {
    /// Takes `NAME=value` entries, each with a zero after it. The first environment is edward's
    /// own, which is known.
    pub fn learn(&mut self, environment: &[u8]) {
        if std::mem::replace(&mut self.last, xxh3_64(environment)) == self.last {
            return;
        }
        let is_first = self.seen.is_empty();
        if self.seen.len() > MAX_SEEN_ENTRIES {
            self.seen = [0].into_iter().collect();
        }
        let entries = environment.split_str(b"\0");
        let new = entries.filter(|it| self.seen.insert(FxBuildHasher.hash_one(it)) && !is_first);
        let new: Vec<_> = new.flat_map(str::from_utf8).collect();
        if new.is_empty() {
            return;
        }
        let variables = new.iter().filter_map(|entry| entry.split_once('='));
        // Such a key is the name of a setting.
        let variables = variables.filter(|(name, _)| !name.starts_with("GIT_CONFIG_KEY_"));
        let values = SecretValues::of_variables(variables);
        if values != SecretValues::default() {
            mask::learn(values);
        }
    }
}

/// Learns from all the secret files of a workspace before it returns.
pub fn learn_workspace(workspace: &Path) {
    Search::start(workspace).advance(FULL_EFFORT);
}

/// For a file that the run has written.
pub fn learn_if_secret(path: &Path, content: &str) {
    if secret_file::is_secret(path, || Some(content.into())) {
        let head = &content[..content.floor_char_boundary(secret_file::HEAD_BYTES as usize)];
        mask::learn(SecretValues::of_file(head));
    }
}

/// Returns once a search that went on in the background is over. Not for the receiving thread.
pub fn wait_for_search() {
    // The lock is held meanwhile, so that a second caller waits too.
    let mut background = BACKGROUND.lock();
    if let Some(search) = background.take() {
        let _ = search.join();
    }
}

pub(crate) fn searched_workspace() -> Option<PathBuf> {
    WORKSPACE.lock().clone()
}

/// The secret files that the search has come to so far.
pub(crate) fn found_paths() -> Vec<PathBuf> {
    FOUND.lock().iter().map(|file| file.path.clone()).collect()
}

/// The secret files of the workspace, and the logins and credential stores in the home folder.
pub(crate) fn all_found() -> Vec<FoundFile> {
    wait_for_search();
    let mut files = FOUND.lock().clone();
    for (path, _) in stores() {
        let file = head(&path).map(|head| FoundFile::new(&path, &head));
        files.extend(file.filter(|file| files.iter().all(|other| other.path != file.path)));
    }
    files
}

/// The files of the credential stores that the home folder has.
pub(crate) fn stores() -> Vec<(PathBuf, &'static Store)> {
    let Some(home) = env::home_dir() else { return Vec::new() };
    let files_of = |store: &Store| {
        let Some((folder, start)) = store.path.strip_suffix('*').and_then(|it| it.rsplit_once('/'))
        else {
            return vec![home.join(store.path)];
        };
        let entries = fs::read_dir(home.join(folder)).into_iter().flatten().flatten();
        let named = entries.filter(|it| it.file_name().to_string_lossy().starts_with(start));
        named.map(|it| it.path()).filter(|path| secret_file::is_secret_name(path)).collect()
    };
    let all =
        STORES.iter().flat_map(|store| files_of(store).into_iter().map(move |it| (it, store)));
    all.filter(|(path, _)| path.is_file()).collect()
}

/// The names of the variables or fields that hold a secret in this file.
pub fn names_in(path: &Path) -> Vec<String> {
    let file = FoundFile::new(path, &head(path).unwrap_or_default());
    let mut names: Vec<_> = file.secrets.into_iter().map(|secret| secret.name).collect();
    // What stands before a `=` in a key is part of the key.
    let is_name =
        |name: &String| name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it));
    names.retain(|name| !name.is_empty() && is_name(name) && mask::secrets(name) == *name);
    names.dedup();
    names
}

/// A walk through a workspace, shallow folders first, that can be put aside and continued.
pub struct Search {
    current: Option<ReadDir>,
    ahead: VecDeque<PathBuf>,
}

impl Search {
    /// Learns from the likeliest places, quickly enough for a start-up or a hook.
    pub fn start(workspace: &Path) -> Self {
        *WORKSPACE.lock() = Some(workspace.to_owned());
        let home = env::home_dir();
        let logins = home.iter().flat_map(|home| LOGINS_IN_HOME.iter().map(|it| home.join(it)));
        logins.chain([workspace.join(".env"), ".env".into()]).for_each(|path| learn_file(&path));
        let mut search = Self { current: None, ahead: [workspace.to_owned()].into() };
        search.advance(QUICK_EFFORT);
        search
    }

    pub fn finish_in_background(mut self) {
        if self.current.is_some() || !self.ahead.is_empty() {
            let thread = thread::Builder::new().name("secrets".into());
            *BACKGROUND.lock() = thread.spawn(move || self.advance(FULL_EFFORT)).ok();
        }
    }

    fn advance(&mut self, mut effort: usize) {
        while effort > 0 {
            let Some(entry) = self.current.as_mut().and_then(Iterator::next) else {
                self.current = None;
                let Some(folder) = self.ahead.pop_front() else { return };
                self.current = fs::read_dir(folder).ok();
                effort = effort.saturating_sub(EFFORT_OF_OPENING);
                continue;
            };
            effort -= 1;
            let Ok(entry) = entry else { continue };
            let path = entry.path();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                learn_file(&path);
            } else if !SKIPPED.iter().any(|name| path.ends_with(name)) {
                self.ahead.push_back(path);
            }
        }
    }
}

fn learn_file(path: &Path) {
    if secret_file::is_secret(path, || head(path))
        && let Some(head) = head(path)
    {
        mask::learn(SecretValues::of_file(&text::decode(&head)));
        let (file, mut found) = (FoundFile::new(path, &head), FOUND.lock());
        if found.len() < MAX_FOUND_FILES && found.iter().all(|other| other.path != file.path) {
            found.push(file);
        }
    }
}

/// The start of a secret file, read so that no run takes the read for its own.
pub fn head(path: &Path) -> Option<Vec<u8>> {
    // Some secret managers serve `.env` through a FIFO, which a reader would use up.
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let open = || rustix::fs::open(path, flags, 0.into()).ok();
    (0..KNOCKS).try_for_each(|_| open().map(drop))?;
    let file = File::from(open()?);
    let mut head = Vec::new();
    file.take(secret_file::HEAD_BYTES).read_to_end(&mut head).ok()?;
    Some(head)
}
