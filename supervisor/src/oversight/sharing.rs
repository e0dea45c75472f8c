//! Notices when two live runs write the same file.
//!
//! Each run lists what it has written in the state folder, and holds a lock on that list while it
//! lives. It adds to its own list before it reads the others, so of two writers at least one sees
//! the other, and leaves it a notice.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use edward_core::{Action, Decision, StepId, text};
use edward_ledger::Run;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

pub const RULE_ID: &str = "SHARED-WRITE";
const FOLDER: &str = "writes";
const LIST: &str = "list";
const NOTICES: &str = "notices";
const MAX_PATHS: usize = 50_000;
/// Two runs that unpack one archive need not hear of each file.
const MAX_WATCHES: usize = 20;

/// Reads the whole lines that another process adds to a file.
struct Tail {
    reader: BufReader<File>,
    line: String,
}

impl Tail {
    fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { reader: BufReader::new(File::open(path)?), line: String::new() })
    }

    fn read(&mut self, mut take: impl FnMut(&str)) {
        while self.reader.read_line(&mut self.line).is_ok() && self.line.ends_with('\n') {
            take(&self.line[..self.line.len() - 1]);
            self.line.clear();
        }
    }
}

struct Other {
    list: Tail,
    paths: FxHashSet<u64>,
}

struct Own {
    list: File,
    notices: Tail,
}

pub(super) struct Sharing {
    id: String,
    folder: PathBuf,
    own: Option<Own>,
    paths: FxHashSet<u64>,
    unlisted: Vec<(StepId, String)>,
    others: FxHashMap<String, Other>,
    /// Each pair of a run and a path that has had its `watch`.
    told: FxHashSet<u64>,
}

impl Sharing {
    /// Makes nothing until the run first writes.
    pub fn new(run: &Run) -> Self {
        let state = run.folder.ancestors().nth(2).unwrap_or(&run.folder);
        Self {
            id: run.id.to_string(),
            folder: state.join(FOLDER),
            own: None,
            paths: FxHashSet::default(),
            unlisted: Vec::new(),
            others: FxHashMap::default(),
            told: FxHashSet::default(),
        }
    }

    pub fn wrote(&mut self, step: StepId, path: &Path) {
        if self.paths.len() < MAX_PATHS {
            let line = one_line(path);
            if self.paths.insert(xxh3_64(line.as_bytes())) {
                self.unlisted.push((step, line));
            }
        }
    }

    /// Takes a path for this run before the write, or refuses it where another run has it.
    pub fn claim(&mut self, step: StepId, path: &Path) -> Option<Decision> {
        let line = one_line(path);
        if self.paths.contains(&xxh3_64(line.as_bytes())) {
            return None;
        }
        self.read_others();
        let Some(other) = self.writer_of(&line) else {
            self.wrote(step, path);
            if self.unlisted.last().is_some_and(|(_, last)| *last == line) {
                let _ = self.list(&format!("{line}\n"));
            }
            return None;
        };
        if self.is_news(&other, &line) {
            self.leave_notice(&other, &line);
        }
        let decision = decision(Action::Block, step, &other, &line);
        let decision =
            decision.safer_way("leave that file to the other run, or wait for it to end");
        Some(decision.allow_with("shared_writes: watch"))
    }

    /// Lists what is new, and gives a `watch` for each file that turns out to be shared.
    pub fn compare(&mut self, latest: StepId) -> Vec<Decision> {
        let mut shared = Vec::new();
        let fresh = std::mem::take(&mut self.unlisted);
        if !fresh.is_empty() {
            let lines: String = fresh.iter().flat_map(|(_, line)| [line, "\n"]).collect();
            if let Err(error) = self.list(&lines) {
                tracing::debug!("cannot list what this run writes: {error}");
            }
            self.read_others();
        }
        for (step, line) in fresh {
            if let Some(other) = self.writer_of(&line).filter(|other| self.is_news(other, &line)) {
                self.leave_notice(&other, &line);
                shared.push(decision(Action::Watch, step, &other, &line));
            }
        }
        let mut notices = Vec::new();
        if let Some(own) = &mut self.own {
            own.notices.read(|notice| notices.push(notice.to_owned()));
        }
        for (other, line) in notices.iter().filter_map(|notice| notice.split_once(' ')) {
            if self.is_news(other, line) {
                shared.push(decision(Action::Watch, latest, other, line));
            }
        }
        shared
    }

    pub fn close(&mut self) {
        if self.own.take().is_some() {
            self.remove_files_of(&self.id);
        }
    }

    fn file(&self, run: &str, kind: &str) -> PathBuf {
        self.folder.join(format!("{run}.{kind}"))
    }

    fn remove_files_of(&self, run: &str) {
        for kind in [NOTICES, LIST] {
            let _ = fs::remove_file(self.file(run, kind));
        }
    }

    fn list(&mut self, lines: &str) -> io::Result<()> {
        let own = match self.own.take() {
            Some(own) => own,
            None => self.create()?,
        };
        self.own.insert(own).list.write_all(lines.as_bytes())
    }

    fn create(&self) -> io::Result<Own> {
        // Never with its parents: a state folder that went away must stay missed.
        let _ = DirBuilder::new().mode(0o700).create(&self.folder);
        let create = |path| OpenOptions::new().append(true).create(true).mode(0o600).open(path);
        let (notices, draft) = (self.file(&self.id, NOTICES), self.file(&self.id, "new"));
        create(&notices)?;
        // It gets its name only once it is locked, or it could be taken for a dead run's.
        let list = create(&draft)?;
        list.lock()?;
        fs::rename(&draft, self.file(&self.id, LIST))?;
        Ok(Own { list, notices: Tail::open(&notices)? })
    }

    fn read_others(&mut self) {
        let mut known = std::mem::take(&mut self.others);
        for path in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|it| it.path()) {
            let Some(run) = path.file_stem().and_then(|stem| stem.to_str()) else { continue };
            if path.extension().is_none_or(|kind| kind != LIST) || run == self.id {
                continue;
            }
            let fresh = || Some(Other { list: Tail::open(&path).ok()?, paths: <_>::default() });
            let Some(mut other) = known.remove(run).or_else(fresh) else { continue };
            if other.list.reader.get_ref().try_lock_shared().is_ok() {
                self.remove_files_of(run);
                continue;
            }
            other.list.read(|line| other.paths.extend([xxh3_64(line.as_bytes())]));
            self.others.insert(run.to_owned(), other);
        }
    }

    fn writer_of(&self, line: &str) -> Option<String> {
        let hash = xxh3_64(line.as_bytes());
        let mut others = self.others.iter();
        others.find(|(_, other)| other.paths.contains(&hash)).map(|(run, _)| run.clone())
    }

    fn is_news(&mut self, other: &str, line: &str) -> bool {
        self.told.len() < MAX_WATCHES
            && self.told.insert(xxh3_64(format!("{other} {line}").as_bytes()))
    }

    fn leave_notice(&self, other: &str, line: &str) {
        let notices = OpenOptions::new().append(true).open(self.file(other, NOTICES));
        let _ =
            notices.and_then(|mut file| file.write_all(format!("{} {line}\n", self.id).as_bytes()));
    }
}

fn one_line(path: &Path) -> String {
    let text = text::path(path);
    if text.contains('\n') { text.replace('\n', "\\x0a") } else { text.into_owned() }
}

fn decision(action: Action, step: StepId, other: &str, path: &str) -> Decision {
    let reason = format!("{path} is also written by the live run {other}");
    Decision::new(action, RULE_ID, reason, step).with("path", path).with("other_run", other)
}
