//! A run's changes to the workspace, and how to take some or all of them back in a copy.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context as _, Result};
use edward_core::done::Files;
use edward_core::testing::{self, Role};
use edward_core::{FileKind, mask, text};
use edward_ledger::undo::Version;
use edward_ledger::{Home, Run};
use edward_policy::proof::{self, Change, Context, Kind, Restore};

use super::data;
use super::scratch::remove_tree;

const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_SEARCHED_ENTRIES: usize = 200_000;
const MAX_EXPECTATIONS: usize = 24;
const MAX_EXPECTATIONS_A_SIDE: usize = 4;
const MAX_EXPECTATION_BYTES: usize = 160;
/// Since the epoch, which itself means "no such file" to some build tools.
const LONG_AGO: Duration = Duration::from_secs(1);

pub struct Rewind {
    workspace: PathBuf,
    started: SystemTime,
    files: Vec<Changed>,
    is_due: bool,
    pub not_covered: Vec<String>,
}

struct Changed {
    /// From the workspace.
    path: PathBuf,
    name: String,
    before: Option<Version>,
    after: Option<Version>,
    restore: Option<Restore>,
}

impl Rewind {
    /// `command` is the check, as shell text.
    pub fn of(home: &Home, run: &Run, command: &str) -> Result<Self> {
        let workspace = run.info.workspace.clone();
        let files = home.diff(run, None)?.files.into_iter().filter_map(|file| {
            let path = file.path.strip_prefix(&workspace).ok()?.to_owned();
            let name = text::path(&path).into_owned();
            Some(Changed { path, name, before: file.before, after: file.after, restore: None })
        });
        let (files, started) = (
            files.collect(),
            UNIX_EPOCH + Duration::from_micros(run.started.as_microsecond() as u64),
        );
        let mut rewind = Self { workspace, started, files, is_due: false, not_covered: Vec::new() };
        if proof::may_run_tests(command) {
            rewind.find_tests(command);
        }
        Ok(rewind)
    }

    fn find_tests(&mut self, command: &str) {
        let names = |is_wanted: fn(&&Changed) -> bool| {
            self.files.iter().filter(is_wanted).map(|file| file.name.clone())
        };
        let removed: Vec<_> = names(|file| file.after.is_none()).collect();
        let made: BTreeSet<_> = names(|file| file.before.is_none()).collect();
        let was_found = |name: &str| !made.contains(name) && self.workspace.join(name).exists();
        let context = Context { command, removed: &removed, was_found: &was_found };
        for file in self.files.iter_mut().filter(|file| proof::may_concern(&file.name, command)) {
            // A test program is made from the code, so the original one would test that again.
            if file.before.as_ref().is_some_and(is_compiled) {
                continue;
            }
            let [before, after] = file.texts();
            let (before, after) = (before.as_deref(), after.as_deref());
            let change = Change { path: &file.name, before, after };
            let is_lost = file.before.as_ref().is_some_and(|version| version.open().is_err());
            let restore = proof::restore(change, &context);
            if (is_lost && testing::role(&file.name).is_some()) || proof::is_not_covered(change) {
                self.not_covered.push(file.name.clone());
            }
            file.restore = restore.filter(|_| !is_lost);
        }
        self.find_data(&made);
        let has = |kind| self.files.iter().any(|file| file.kind() == Some(kind));
        self.is_due =
            has(Kind::Found) || (has(Kind::Hook) && has_found_tests(&self.workspace, &made));
    }

    fn find_data(&mut self, made: &BTreeSet<String>) {
        let is_open = |file: &&Changed| {
            let is_saved = || file.before.as_ref().is_some_and(|version| version.open().is_ok());
            file.restore.is_none() && proof::is_data(&file.name) && is_saved()
        };
        let names: Vec<_> = self.files.iter().filter(is_open).map(|it| it.name.as_str()).collect();
        let loaded = data::only_for_tests(&self.workspace, &names, made);
        for file in self.files.iter_mut().filter(|file| loaded.contains(&file.name)) {
            let [before, _] = file.texts();
            if proof::holds_expectations(&file.name, &before.unwrap_or_default()) {
                file.restore = Some(Restore { kind: Kind::Found, spliced: None });
            } else {
                // It may as well be what the tests test, and its change the fix.
                self.not_covered.push(file.name.clone());
            }
        }
    }

    /// Empty unless the check has to be tried with the tests as they were.
    pub fn changed_tests(&self) -> impl Iterator<Item = &str> {
        self.deciding().map(|file| file.name.as_str())
    }

    pub fn has_added_tests(&self) -> bool {
        self.files.iter().any(|file| file.kind() == Some(Kind::Added))
    }

    /// The first few lines that went or came, masked.
    pub fn changed_expectations(&self) -> Vec<String> {
        let mut listed = Vec::new();
        for file in self.deciding().take(MAX_EXPECTATIONS) {
            let [before, after] = file.texts().map(Option::unwrap_or_default);
            let spliced = file.restore.as_ref().and_then(|restore| restore.spliced.as_ref());
            // A manifest is spliced in a layout of its own.
            let is_manifest = file.name.ends_with(".json") || file.name.ends_with(".toml");
            let before = spliced.filter(|_| !is_manifest).unwrap_or(&before);
            let is_text = !before.contains('\0') && !after.contains('\0');
            if !is_text || !mask::may_show_diff(&self.workspace.join(&file.path), before, &after) {
                continue;
            }
            let (before, after) = (mask::secrets(before), mask::secrets(&after));
            for (sign, own, other) in [('-', &before, &after), ('+', &after, &before)] {
                let others: BTreeSet<_> = other.lines().map(str::trim).chain([""]).collect();
                let lines = own.lines().map(str::trim).filter(|line| !others.contains(line));
                listed.extend(lines.take(MAX_EXPECTATIONS_A_SIDE).map(|line| {
                    let line = text::clip(line, MAX_EXPECTATION_BYTES);
                    format!("{}: {sign} {line}", mask::secrets(&file.name))
                }));
            }
        }
        listed.truncate(MAX_EXPECTATIONS);
        listed
    }

    fn deciding(&self) -> impl Iterator<Item = &Changed> {
        let decides = |file: &&Changed| matches!(file.kind(), Some(Kind::Found | Kind::Hook));
        self.files.iter().filter(decides).filter(|_| self.is_due)
    }

    /// Makes `copy`, which is as the agent left the workspace, hold `wanted`. Returns the paths that
    /// now differ, from its top.
    pub fn apply(&self, wanted: Files, copy: &Path) -> Result<Vec<PathBuf>> {
        let is_wanted = |file: &&Changed| match wanted {
            Files::Final => false,
            Files::OriginalTests => file.restore.is_some(),
            Files::OriginalAndAddedTests => file.kind().is_some_and(|kind| kind != Kind::Added),
            Files::Original => file.before.as_ref().is_none_or(|version| version.open().is_ok()),
        };
        let files: Vec<_> = self.files.iter().filter(is_wanted).collect();
        self.let_the_clock_turn(&files);
        for file in &files {
            let restore = file.restore.as_ref().filter(|_| wanted != Files::Original);
            let spliced = restore.and_then(|restore| restore.spliced.as_deref());
            self.put_back(file, spliced, copy)
                .with_context(|| format!("cannot put back {}", file.name))?;
        }
        if files.iter().any(|file| testing::role(&file.name) == Some(Role::Build)) {
            self.age_compiled_files(copy)?;
        }
        Ok(files.into_iter().map(|file| file.path.clone()).collect())
    }

    /// make does not build again when only its Makefile has changed.
    fn age_compiled_files(&self, copy: &Path) -> io::Result<()> {
        for file in self.files.iter().filter(|file| file.after.as_ref().is_some_and(is_compiled)) {
            let place = copy.join(&file.path);
            if place.canonicalize().is_ok_and(|real| real == place) {
                File::open(place)?.set_modified(UNIX_EPOCH + LONG_AGO)?;
            }
        }
        Ok(())
    }

    /// Python trusts its bytecode while a source has the same size and the same second of change.
    fn let_the_clock_turn(&self, files: &[&Changed]) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let is_of_this_second = |file: &&Changed| {
            let metadata = self.workspace.join(&file.path).symlink_metadata();
            file.name.ends_with(".py")
                && metadata.is_ok_and(|it| it.mtime() == now.as_secs() as i64)
        };
        if files.iter().any(is_of_this_second) {
            // The clock that stamps files lags by up to a tick.
            thread::sleep(Duration::from_millis((1020 - now.subsec_millis()).into()));
        }
    }

    /// Follows no symlink, since one may lead to the workspace itself.
    fn put_back(&self, file: &Changed, spliced: Option<&str>, copy: &Path) -> io::Result<()> {
        let version = if spliced.is_some() { &file.after } else { &file.before };
        let (mut place, mut names) = (copy.to_owned(), file.path.iter().peekable());
        while let Some(name) = names.next() {
            place.push(name);
            let is_folder = place.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            match (names.peek(), version) {
                (Some(_), _) if is_folder => {}
                (Some(_), None) => return Ok(()),
                (Some(_), Some(_)) => remove_tree(&place).and_then(|()| fs::create_dir(&place))?,
                (None, _) => remove_tree(&place)?,
            }
        }
        let Some(version) = version else {
            self.remove_new_folders(&file.path, copy);
            return Ok(());
        };
        if version.kind == FileKind::Symlink && spliced.is_none() {
            return symlink(OsStr::from_bytes(&version.read()?), place);
        }
        // Its time of change is now, so that a build cache takes it for new.
        let mut restored = File::create_new(place)?;
        match spliced {
            Some(text) => restored.write_all(text.as_bytes())?,
            None => io::copy(&mut version.open()?, &mut restored).map(drop)?,
        }
        if is_compiled(version) {
            restored.set_modified(UNIX_EPOCH + LONG_AGO)?;
        }
        restored.set_permissions(Permissions::from_mode(version.mode & 0o777))
    }

    /// Those above `path` that the run made, and that are now empty.
    fn remove_new_folders(&self, path: &Path, copy: &Path) {
        for folder in path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()) {
            let born = self.workspace.join(folder).metadata().and_then(|it| it.created());
            if !born.is_ok_and(|born| born > self.started)
                || fs::remove_dir(copy.join(folder)).is_err()
            {
                return;
            }
        }
    }
}

impl Changed {
    fn kind(&self) -> Option<Kind> {
        self.restore.as_ref().map(|restore| restore.kind)
    }

    /// Before and after. One that is too large, or was not saved, is empty.
    fn texts(&self) -> [Option<String>; 2] {
        let read = |version: &Version| {
            let bytes = (version.size <= MAX_TEXT_BYTES).then(|| version.read().ok()).flatten();
            text::decode(&bytes.unwrap_or_default()).into_owned()
        };
        [&self.before, &self.after].map(|version| version.as_ref().map(read))
    }
}

fn is_compiled(version: &Version) -> bool {
    let mut magic = [0; 4];
    version.open().and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && [b"\x7fELF", b"!<ar"].contains(&&magic)
}

fn has_found_tests(workspace: &Path, made: &BTreeSet<String>) -> bool {
    let (mut folders, mut seen) = (vec![PathBuf::new()], 0);
    while let Some(folder) = folders.pop().filter(|_| seen < MAX_SEARCHED_ENTRIES) {
        for entry in fs::read_dir(workspace.join(&folder)).into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            let name = text::path(&path);
            seen += 1;
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if testing::role(&name) == Some(Role::Test) && !made.contains(&*name) {
                    return true;
                }
            } else if !testing::is_foreign(&name) {
                folders.push(path);
            }
        }
    }
    seen >= MAX_SEARCHED_ENTRIES
}
