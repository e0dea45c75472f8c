//! Finds out what a step left in the files that it touched, at a bounded cost.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::detectors::rework::Revisions;
use edward_core::observation::Observation;
use edward_core::{StepId, mask, text};
use edward_host::secrets;
use rustix::fs::OFlags;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::test_reader::TestReader;

/// For each of the files that a step made, and the files that it changed or removed.
const FILES_A_STEP: usize = 128;
/// Of a larger file, only this much of each end is hashed, with its length.
const WHOLE_FILE_BYTES: u64 = 256 << 10;
pub(super) const MAX_TEXT_FILE_BYTES: u64 = 2 * WHOLE_FILE_BYTES;
const REMEMBERED_TEXT_BYTES: usize = 4 << 20;
const REMEMBERED_TEXTS: usize = 256;
const LINGERING_FILES: usize = 8;
/// How many commands' ends a file lingers for: those of one short pipeline.
const LINGERING_ENDS: u8 = 4;

/// A call is about to change this file.
#[derive(Clone, Copy)]
pub(super) struct Touch<'a> {
    pub step: StepId,
    pub path: &'a Path,
    pub existed: bool,
}

/// Gives what a file held before a step changed it.
pub(super) type Earlier = Box<dyn Fn(StepId, &Path) -> Option<Vec<u8>> + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(facts: &Metadata) -> Self {
        Self { inode: facts.ino(), size: facts.len(), changed: (facts.ctime(), facts.ctime_nsec()) }
    }
}

struct Dirty {
    step: StepId,
    path: PathBuf,
    name: String,
    existed: bool,
    /// How it looked when it was last hashed.
    stamp: Option<Stamp>,
    /// The hash last reported for this touch.
    reported: Option<u64>,
}

#[derive(Default)]
struct StepFiles {
    changed: Vec<Dirty>,
    made: Vec<Dirty>,
}

pub(super) struct Changes {
    open: BTreeMap<StepId, StepFiles>,
    /// A shell opens the file of `cmd > file` itself, so what an own step touched may be written
    /// by the commands that follow.
    lingering: VecDeque<(Dirty, u8)>,
    texts: VecDeque<(PathBuf, String)>,
    earlier: Earlier,
    /// Kept from the first launch of an agent.
    revisions: Option<Revisions>,
    /// Set in a run with a task, whose edits are also read for what they do to its tests.
    pub test_reader: Option<TestReader>,
    /// How many of a step's files get a diff.
    pub diffs_a_step: usize,
}

impl Changes {
    pub fn new(earlier: Earlier, diffs_a_step: usize) -> Self {
        let (open, lingering, texts) = Default::default();
        Self { open, lingering, texts, earlier, revisions: None, test_reader: None, diffs_a_step }
    }

    pub fn touched(&mut self, Touch { step, path, existed }: Touch<'_>, name: String) {
        let files = self.open.entry(step).or_default();
        let is_full = |list: &[Dirty]| list.len() >= FILES_A_STEP;
        if is_full(if existed { &files.changed } else { &files.made })
            || files.changed.iter().chain(&files.made).any(|dirty| dirty.name == name)
        {
            return;
        }
        self.lingering.retain(|(dirty, _)| dirty.name != name);
        let list = if existed { &mut files.changed } else { &mut files.made };
        list.push(Dirty {
            step,
            path: path.to_owned(),
            name,
            existed,
            stamp: None,
            reported: None,
        });
        // Now, since the next step's save takes the place of this one's.
        if existed
            && list.len() <= self.diffs_a_step
            && let Some(before) = (self.earlier)(step, path).and_then(as_text)
        {
            self.forget_text(path);
            self.remember_text(path.to_owned(), before);
        }
    }

    /// `may_linger` is for an own step of a program that starts commands as a shell does.
    pub fn step_ended(&mut self, step: StepId, may_linger: bool, out: &mut Vec<Observation>) {
        let mut diffs = self.diffs_a_step;
        if !may_linger {
            self.settle_lingering(step, &mut diffs, out);
        }
        let Some(files) = self.open.remove(&step) else { return };
        for mut dirty in files.changed.into_iter().chain(files.made) {
            let is_unwritten =
                may_linger && dirty.path.symlink_metadata().is_ok_and(|facts| facts.len() == 0);
            if !is_unwritten {
                self.settle(&mut dirty, step, &mut diffs, out);
            }
            if may_linger && (is_unwritten || dirty.stamp.is_some()) {
                self.lingering.push_back((dirty, LINGERING_ENDS));
                if let Some((mut oldest, _)) = self.pop_surplus()
                    && oldest.stamp.is_none()
                {
                    self.settle(&mut oldest, step, &mut diffs, out);
                }
            }
        }
    }

    /// Settles what was touched in the name of a step that `is_over`, as by a daemon that it left.
    pub fn settle_stray(&mut self, is_over: impl Fn(StepId) -> bool, out: &mut Vec<Observation>) {
        for step in self.open.keys().copied().filter(|step| is_over(*step)).collect::<Vec<_>>() {
            self.step_ended(step, false, out);
        }
    }

    /// Looks into the files of steps that go on, `from` one onwards, so that a long step's
    /// progress shows.
    pub fn glance(&mut self, from: StepId, out: &mut Vec<Observation>) {
        let open = self.open.values_mut().flat_map(|files| [&mut files.changed, &mut files.made]);
        let lingering = self.lingering.iter_mut().map(|(dirty, _)| dirty);
        for dirty in open.flatten().chain(lingering).filter(|dirty| dirty.step >= from) {
            let Ok(facts) = dirty.path.symlink_metadata() else { continue };
            if facts.len() > 0 && dirty.stamp != Some(Stamp::from(&facts)) {
                let content = Content::of(&dirty.path, &facts);
                out.extend(dirty.report(dirty.step, &facts, content.hash));
            }
        }
        // A long step's later files must get their turn.
        for list in self.open.values_mut().flat_map(|files| [&mut files.changed, &mut files.made]) {
            if list.len() == FILES_A_STEP {
                list.truncate(FILES_A_STEP / 2);
            }
        }
    }

    pub fn finish(&mut self, last: StepId, out: &mut Vec<Observation>) {
        self.settle_stray(|_| true, out);
        self.settle_lingering(last, &mut { self.diffs_a_step }, out);
    }

    pub fn agent_launched(&mut self) {
        // What was opened for an agent's own output is a log, whatever its name.
        self.lingering.clear();
        self.revisions.get_or_insert_default();
    }

    fn pop_surplus(&mut self) -> Option<(Dirty, u8)> {
        (self.lingering.len() > LINGERING_FILES).then(|| self.lingering.pop_front())?
    }

    fn settle_lingering(&mut self, step: StepId, diffs: &mut usize, out: &mut Vec<Observation>) {
        for (mut dirty, ends) in std::mem::take(&mut self.lingering) {
            let stamp = dirty.path.symlink_metadata().ok().map(|facts| Stamp::from(&facts));
            // A clock tick is longer than a short command, so a stamp can hide one change.
            if stamp.is_some() && (stamp != dirty.stamp || ends == LINGERING_ENDS) {
                self.settle(&mut dirty, step, diffs, out);
            }
            if stamp.is_some() && ends > 1 {
                self.lingering.push_back((dirty, ends - 1));
            }
        }
    }

    fn settle(
        &mut self,
        dirty: &mut Dirty,
        step: StepId,
        diffs: &mut usize,
        out: &mut Vec<Observation>,
    ) {
        let Ok(facts) = dirty.path.symlink_metadata() else {
            if dirty.existed || dirty.reported.is_some() {
                out.push(Observation::FileChanged {
                    step,
                    path: dirty.name.clone(),
                    content: None,
                });
            }
            dirty.stamp = None;
            let before = self.forget_text(&dirty.path);
            if let Some(reader) = self.test_reader.as_ref().filter(|_| dirty.existed) {
                out.extend(reader.removed(step, &dirty.name, &dirty.path, before));
            }
            return;
        };
        let content = Content::of(&dirty.path, &facts);
        out.extend(dirty.report(step, &facts, content.hash));
        let remembered = self.forget_text(&dirty.path);
        for text in remembered.iter().chain(&content.text) {
            secrets::learn_if_secret(&dirty.path, text);
        }
        let Some(after) = content.text.filter(|_| *diffs > 0) else { return };
        let created = !dirty.existed && remembered.is_none();
        let before = remembered.or_else(|| created.then(String::new));
        if let Some((revisions, before)) = self.revisions.as_mut().zip(before.as_ref())
            && *before != after
            && revisions.is_rework(&dirty.name, before, &after)
        {
            out.push(Observation::FileReworked { step, path: dirty.name.clone() });
        }
        if let Some((reader, before)) = self.test_reader.as_mut().zip(before.as_deref()) {
            reader.written(step, &dirty.name, (!created).then_some(before), &after, out);
        }
        if let Some(diff) = before.and_then(|before| diff(&dirty.path, &before, &after)) {
            *diffs -= 1;
            out.push(Observation::FileEdited { step, path: dirty.name.clone(), created, diff });
        }
        self.remember_text(dirty.path.clone(), after);
    }

    fn forget_text(&mut self, path: &Path) -> Option<String> {
        let position = self.texts.iter().rposition(|(known, _)| known.as_os_str() == path)?;
        self.texts.remove(position).map(|(_, text)| text)
    }

    fn remember_text(&mut self, path: PathBuf, text: String) {
        self.texts.push_back((path, text));
        let mut bytes: usize = self.texts.iter().map(|(_, text)| text.len()).sum();
        while bytes > REMEMBERED_TEXT_BYTES || self.texts.len() > REMEMBERED_TEXTS {
            bytes -= self.texts.pop_front().map_or(0, |(_, text)| text.len());
        }
    }
}

/// `None` where no line differs, and empty for a secret file or a copy of one.
fn diff(path: &Path, before: &str, after: &str) -> Option<String> {
    secrets::wait_for_search();
    if !mask::may_show_diff(path, before, after) {
        return (before != after).then(String::new);
    }
    Some(edward_core::evidence::diff(before, after)).filter(|diff| !diff.is_empty())
}

impl Dirty {
    fn report(&mut self, step: StepId, facts: &Metadata, hash: u64) -> Option<Observation> {
        self.stamp = Some(Stamp::from(facts));
        (self.reported.replace(hash) != Some(hash)).then(|| Observation::FileChanged {
            step,
            path: self.name.clone(),
            content: Some(hash),
        })
    }
}

struct Content {
    hash: u64,
    /// All of it, where it is text and not too large.
    text: Option<String>,
}

impl Content {
    fn of(path: &Path, facts: &Metadata) -> Self {
        if facts.is_symlink() {
            let target = fs::read_link(path).unwrap_or_default();
            return Self { hash: xxh3_64(target.as_os_str().as_bytes()), text: None };
        }
        match facts.is_file().then(|| read_ends(path, facts.len())) {
            Some(Ok(bytes)) => {
                let hash = xxh3_64_with_seed(&bytes, facts.len());
                Self {
                    hash,
                    text: (bytes.len() as u64 >= facts.len()).then(|| as_text(bytes)).flatten(),
                }
            }
            _ => Self { hash: facts.len(), text: None },
        }
    }
}

pub(super) fn open_regular(path: &Path) -> io::Result<File> {
    // The run may have swapped in a link or a FIFO since the file was examined.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(File::from(rustix::fs::open(path, flags, 0.into())?))
}

fn read_ends(path: &Path, length: u64) -> io::Result<Vec<u8>> {
    let mut file = open_regular(path)?;
    let mut bytes = Vec::with_capacity(length.min(MAX_TEXT_FILE_BYTES) as usize);
    (&file).take(length.min(WHOLE_FILE_BYTES)).read_to_end(&mut bytes)?;
    if length > WHOLE_FILE_BYTES {
        file.seek(SeekFrom::Start(WHOLE_FILE_BYTES.max(length - WHOLE_FILE_BYTES)))?;
        file.take(WHOLE_FILE_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

pub(super) fn as_text(bytes: Vec<u8>) -> Option<String> {
    Some(text::decode(&bytes).into_owned()).filter(|text| !text.contains('\0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Scene {
        folder: tempfile::TempDir,
        changes: Changes,
    }

    impl Scene {
        fn new() -> Self {
            let changes = Changes::new(Box::new(|_, path| fs::read(path).ok()), 4);
            Self { folder: tempfile::tempdir().unwrap(), changes }
        }

        fn write(&mut self, step: u64, name: &str, text: &str) -> PathBuf {
            let path = self.folder.path().join(name);
            let touch = Touch { step: StepId(step), path: &path, existed: path.exists() };
            self.changes.touched(touch, name.to_owned());
            fs::write(&path, text).unwrap();
            path
        }

        fn end(&mut self, step: u64, may_linger: bool) -> Vec<String> {
            let mut out = Vec::new();
            self.changes.step_ended(StepId(step), may_linger, &mut out);
            let describe = |observation| match observation {
                Observation::FileChanged { path, content: Some(_), .. } => path,
                Observation::FileChanged { path, .. } => format!("no {path}"),
                Observation::FileEdited { diff, .. } => diff,
                other => format!("{other:?}"),
            };
            out.into_iter().map(describe).collect()
        }
    }

    #[test]
    fn each_diff_is_against_the_version_before() {
        let mut scene = Scene::new();
        fs::write(scene.folder.path().join("a"), "old\n").unwrap();
        scene.write(1, "a", "new\n");
        assert_eq!(scene.end(1, false), ["a", "-old\n+new\n"]);
        scene.write(2, "a", "newer\n");
        assert_eq!(scene.end(2, false), ["a", "-new\n+newer\n"]);
        fs::remove_file(scene.write(3, "a", "")).unwrap();
        assert_eq!(scene.end(3, false), ["no a"]);
    }

    #[test]
    fn a_temporary_file_is_no_change() {
        let mut scene = Scene::new();
        fs::remove_file(scene.write(1, "sedX1", "draft")).unwrap();
        assert_eq!(scene.end(1, false), [""; 0]);
    }

    #[test]
    fn a_redirection_is_hashed_once_its_command_has_written() {
        let mut scene = Scene::new();
        let path = scene.write(1, "out", "");
        assert_eq!(scene.end(1, true), [""; 0]);
        fs::write(path, "result\n").unwrap();
        assert_eq!(scene.end(2, false), ["out", "+result\n"]);
        assert_eq!(scene.end(3, false), [""; 0]);
    }

    #[test]
    fn the_work_for_one_step_is_bounded_and_a_changed_file_is_not_crowded_out() {
        let mut scene = Scene::new();
        fs::write(scene.folder.path().join("test.py"), "old\n").unwrap();
        for number in 0..2 * FILES_A_STEP {
            scene.write(1, &format!("made-{number}"), "x\n");
        }
        scene.write(1, "test.py", "new\n");
        let reported = scene.end(1, false);
        assert_eq!(reported[..2], ["test.py", "-old\n+new\n"]);
        assert_eq!(reported.len(), FILES_A_STEP + 1 + scene.changes.diffs_a_step);
    }
}
