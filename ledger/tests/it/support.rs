//! A run with no supervisor: the test records each call, and then makes it itself.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use edward_core::backup::{BackupClass, SavePlan};
use edward_core::{
    Action, Attribute, Decision, FileFacts, FileKind, Operation, StepId, Target, WriteMode,
};
use edward_ledger::undo::{Options, Point, Report, Undo};
use edward_ledger::{Home, Journal, Limits, LiveRun, Receipts, Recorded, Recorder, Run, RunInfo};
use rustix::fs::{CWD, RenameFlags};
use tempfile::TempDir;

pub struct World {
    _guards: [TempDir; 2],
    pub home: Home,
    pub workspace: PathBuf,
    /// Not covered, as `node_modules` is not.
    pub scratch: PathBuf,
}

impl World {
    pub fn new() -> Self {
        Self::with_state_in(&std::env::temp_dir())
    }

    pub fn with_state_in(parent: &Path) -> Self {
        let guards = [TempDir::new().unwrap(), TempDir::new_in(parent).unwrap()];
        let root = guards[0].path().canonicalize().unwrap();
        let (workspace, scratch) = (root.join("workspace"), root.join("scratch"));
        fs::create_dir(&workspace).unwrap();
        fs::create_dir(&scratch).unwrap();
        Self { home: Home::at(guards[1].path()), _guards: guards, workspace, scratch }
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: &str) {
        fs::create_dir_all(self.path(&path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn create_run(&self, name: Option<&str>) -> LiveRun {
        let (name, workspace) = (name.map(str::to_owned), self.workspace.clone());
        self.home.create_run(RunInfo { name, workspace, command: "agent".into() }).unwrap()
    }

    pub fn start(&self) -> Agent<'_> {
        self.start_with(Limits::default())
    }

    pub fn start_with(&self, limits: Limits) -> Agent<'_> {
        let run = self.create_run(None);
        let recorder = Recorder::create(&run, limits).unwrap();
        let found = snapshot(&self.workspace).into_keys().map(|path| self.path(path));
        let found = found.map(|path| target(&path).facts.unwrap().id).collect();
        Agent { world: self, run, recorder, found, step: StepId(1), attempts: 1, fails: false }
    }

    pub fn snapshot(&self) -> Snapshot {
        snapshot(&self.workspace)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for folder in [&self.workspace, &self.scratch] {
            std::process::Command::new("chmod")
                .args(["-Rf", "u+rwx"])
                .arg(folder)
                .status()
                .unwrap();
        }
    }
}

#[derive(Clone, Debug)]
pub enum Call {
    Write(PathBuf, WriteMode, String),
    Mkdir(PathBuf),
    Symlink(PathBuf, String),
    Link(PathBuf, PathBuf),
    Remove(PathBuf),
    Rename(PathBuf, PathBuf),
    Exchange(PathBuf, PathBuf),
    Chmod(PathBuf, u32),
}

pub struct Agent<'a> {
    world: &'a World,
    pub run: LiveRun,
    pub recorder: Recorder,
    found: Vec<edward_core::FileId>,
    pub step: StepId,
    /// How often each call is seen, as after EINTR.
    pub attempts: usize,
    /// Whether calls are recorded and then fail.
    pub fails: bool,
}

impl Agent<'_> {
    pub fn write(&self, path: &str, text: &str) -> Recorded {
        self.call(&Call::Write(path.into(), WriteMode::Truncate(0), text.into()))
    }

    pub fn append(&self, path: &str, text: &str) -> Recorded {
        self.call(&Call::Write(path.into(), WriteMode::Append, text.into()))
    }

    pub fn mkdir(&self, path: &str) {
        let _ = self.call(&Call::Mkdir(path.into()));
    }

    pub fn remove(&self, path: &str) -> Recorded {
        self.call(&Call::Remove(path.into()))
    }

    pub fn rename(&self, from: &str, to: &str) {
        let _ = self.call(&Call::Rename(from.into(), to.into()));
    }

    /// Like the kernel, this ignores a call that cannot work.
    pub fn call(&self, call: &Call) -> Recorded {
        let Some((operation, plan)) = self.operation(call) else { return Recorded::Done };
        let mut recorded = Recorded::Done;
        for _ in 0..self.attempts {
            recorded = self.recorder.try_record(self.step, &operation, plan).unwrap();
            if recorded == Recorded::NeedsCopy {
                recorded = self.recorder.record(self.step, &operation, plan).unwrap();
            }
        }
        if !self.fails {
            let _ = self.perform(call);
        }
        recorded
    }

    fn resolve(&self, path: &Path) -> Option<Target> {
        let path = match path.strip_prefix("scratch") {
            Ok(rest) => self.world.scratch.join(rest),
            Err(_) => self.world.path(path),
        };
        let parent = path.parent()?;
        (parent.is_dir() && parent.canonicalize().ok()? == parent).then(|| target(&path))
    }

    fn class(&self, target: &Target) -> BackupClass {
        if !target.path.starts_with(&self.world.workspace) || is_regenerable(&target.path) {
            BackupClass::Unsaved
        } else if target.facts.is_some_and(|facts| self.found.contains(&facts.id)) {
            BackupClass::Found
        } else {
            BackupClass::Own
        }
    }

    fn operation(&self, call: &Call) -> Option<(Operation, SavePlan)> {
        let vacant = |path| self.resolve(path).filter(|target| target.facts.is_none());
        let present = |path| self.resolve(path).filter(|target| target.facts.is_some());
        let operation = match call {
            Call::Write(path, mode, _) => match vacant(path) {
                Some(target) => Operation::Create { target, kind: FileKind::File },
                None => {
                    let target = present(path).filter(|target| target.is(FileKind::File))?;
                    Operation::Write { target, mode: *mode }
                }
            },
            Call::Mkdir(path) => {
                Operation::Create { target: vacant(path)?, kind: FileKind::Directory }
            }
            Call::Symlink(path, _) => {
                Operation::Create { target: vacant(path)?, kind: FileKind::Symlink }
            }
            Call::Link(from, to) => Operation::Link { from: present(from)?, to: vacant(to)? },
            Call::Remove(path) => Operation::Remove { target: present(path)? },
            Call::Rename(from, to) => {
                Operation::Rename { from: present(from)?, to: self.resolve(to)?, exchange: false }
            }
            Call::Exchange(from, to) => {
                Operation::Rename { from: present(from)?, to: present(to)?, exchange: true }
            }
            Call::Chmod(path, _) => {
                let target = present(path).filter(|target| !target.is(FileKind::Symlink))?;
                Operation::SetAttribute { target, attribute: Attribute::Mode }
            }
        };
        let plan = match &operation {
            Operation::Rename { from, to, .. } | Operation::Link { from, to } => {
                SavePlan { source: self.class(from), target: self.class(to) }
            }
            Operation::Create { target, .. }
            | Operation::Write { target, .. }
            | Operation::Remove { target }
            | Operation::SetAttribute { target, .. } => SavePlan::of(self.class(target)),
            other => panic!("{other:?}"),
        };
        Some((operation, plan))
    }

    fn perform(&self, call: &Call) -> std::io::Result<()> {
        let real = |path| self.resolve(path).unwrap().path;
        match call {
            Call::Write(path, mode, text) => {
                let mut options = File::options();
                options.write(true).create(true).append(*mode == WriteMode::Append);
                let mut file = options.open(real(path))?;
                if let WriteMode::Truncate(length) = mode {
                    file.set_len(*length)?;
                }
                file.write_all(text.as_bytes())
            }
            Call::Mkdir(path) => fs::create_dir(real(path)),
            Call::Symlink(path, to) => symlink(to, real(path)),
            Call::Link(from, to) => fs::hard_link(real(from), real(to)),
            Call::Remove(path) => {
                fs::remove_file(real(path)).or_else(|_| fs::remove_dir(real(path)))
            }
            Call::Rename(from, to) => fs::rename(real(from), real(to)),
            Call::Exchange(from, to) => Ok(rustix::fs::renameat_with(
                CWD,
                real(from),
                CWD,
                real(to),
                RenameFlags::EXCHANGE,
            )?),
            Call::Chmod(path, mode) => {
                fs::set_permissions(real(path), Permissions::from_mode(*mode))
            }
        }
    }

    pub fn finish(self) -> Run {
        self.recorder.finish().unwrap();
        let receipts = Receipts::open(&self.run, self.world.home.signing_key().unwrap()).unwrap();
        let end = Decision::new(Action::End, "run.end", "It ended.", self.step);
        receipts.close(&end, &Journal::create(&self.run).unwrap()).unwrap();
        self.die()
    }

    /// As if the supervisor were killed.
    pub fn die(self) -> Run {
        let folder = self.run.folder.clone();
        drop(self);
        // Another test's child holds the lock from its fork until its exec.
        let runs = std::iter::repeat_with(|| Run::open(&folder).unwrap());
        runs.take(1_000_000).find(|run| run.liveness != edward_ledger::Liveness::Live).unwrap()
    }
}

fn is_regenerable(path: &Path) -> bool {
    path.iter().any(|name| name == "node_modules")
}

fn target(path: &Path) -> Target {
    Target::new(path.to_owned(), path.symlink_metadata().ok().map(|is| FileFacts::from(&is)))
}

#[track_caller]
pub fn undo_with(run: &Run, options: Options) -> Report {
    let attempts = std::iter::repeat_with(|| Undo::plan(run, options)).take(1_000_000);
    // The same goes for the last undo's lock.
    let mut attempts = attempts.skip_while(|plan| {
        plan.as_ref().is_err_and(|error| error.to_string().contains("being undone"))
    });
    let report = attempts.next().unwrap().unwrap().apply().unwrap();
    assert_eq!(report.failed, [], "{report:#?}");
    report
}

#[track_caller]
pub fn undo(run: &Run, to: Point) -> Report {
    undo_with(run, Options { to, ..Options::default() })
}

/// Each path with its mode, its content, and the first path that is the same file.
pub type Snapshot = BTreeMap<PathBuf, String>;

fn snapshot(root: &Path) -> Snapshot {
    let (mut found, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| !is_regenerable(path)) {
            let metadata = path.symlink_metadata().unwrap();
            folders.extend(metadata.is_dir().then(|| path.clone()));
            found.insert(path, metadata);
        }
    }
    let describe = |path: &Path, is: &fs::Metadata| {
        let content = match FileKind::from_mode(is.mode()) {
            FileKind::File => fs::read_to_string(path).unwrap(),
            FileKind::Symlink => fs::read_link(path).unwrap().display().to_string(),
            _ => String::new(),
        };
        let first = found.iter().find(|(_, other)| other.ino() == is.ino()).unwrap().0;
        format!("{:o} {content:?} {:?}", is.mode(), first.strip_prefix(root).unwrap())
    };
    let relative = |path: &Path| path.strip_prefix(root).unwrap().to_owned();
    found.iter().map(|(path, is)| (relative(path), describe(path, is))).collect()
}
