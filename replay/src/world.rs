//! Stands in for the file system that a log lacks: what each file holds, and who made it.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use edward_core::host::Answer::{self, Known, Unknown};
use edward_core::host::Host;
use edward_core::observation::Observation;
use edward_core::testing::{TestEdit, Weakening};
use edward_core::{FileFacts, FileId, FileKind, StepId, evidence, secret_file};
use edward_engine::predict::{Content, FileAction, SOME_FILE, Scene, glob_matches};
use edward_policy::files::names::Patterns;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Where a log that names no workspace is taken to have run.
const ASSUMED_WORKSPACE: &str = "/workspace";
pub const HOME: &str = "/~";
const UNNAMED_FILES: &str = "(files that the log does not name)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Own,
    Found,
    Untold,
}

#[derive(Default)]
struct File {
    content: u64,
    last_replacement: u64,
    /// Known only where the log spells out all of it.
    text: Option<String>,
}

pub struct World {
    pub workspace: PathBuf,
    pub is_workspace_assumed: bool,
    /// Only a judge needs them, and they are slow to make.
    pub wants_diffs: bool,
    /// A log does not say what is a folder, but these names are those of folders.
    regenerable: Patterns,
    files: FxHashMap<PathBuf, File>,
    made: FxHashSet<PathBuf>,
    named: FxHashSet<PathBuf>,
    /// Named, with the folders above, before the run could have made them unseen.
    found: BTreeSet<PathBuf>,
    /// Those that something was removed from, which may hold nothing that is known any more.
    folders: FxHashSet<PathBuf>,
    has_run_a_program: bool,
}

impl World {
    pub fn new(workspace: Option<&str>, regenerable: &[String]) -> Self {
        let workspace = workspace.filter(|path| path.starts_with('/'));
        Self {
            workspace: workspace.unwrap_or(ASSUMED_WORKSPACE).into(),
            is_workspace_assumed: workspace.is_none(),
            wants_diffs: false,
            regenerable: Patterns::new(regenerable),
            files: FxHashMap::default(),
            made: FxHashSet::default(),
            named: FxHashSet::default(),
            found: BTreeSet::new(),
            folders: FxHashSet::default(),
            has_run_a_program: false,
        }
    }

    /// An absolute path, by name alone; `None` where it hangs on an unknown variable.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let mut whole = self.workspace.clone();
        for (at, part) in path.components().enumerate() {
            match (part, part.as_os_str().to_str()?) {
                (_, "~" | "$HOME" | "${HOME}") if at == 0 => whole = HOME.into(),
                (_, name) if name.contains(['$', '`']) || name == "{}" => return None,
                (Component::ParentDir, _) => drop(whole.pop()),
                (Component::CurDir, _) => {}
                _ => whole.push(part),
            }
        }
        Some(whole)
    }

    fn origin(&self, path: &Path) -> Origin {
        let holds_found = || self.found.contains(path) || self.workspace.starts_with(path);
        if holds_found() {
            Origin::Found
        } else if path.ancestors().any(|folder| self.made.contains(folder)) {
            Origin::Own
        } else {
            Origin::Untold
        }
    }

    /// What the log has shown to be in `folder` and not the run's own, at any depth.
    fn found_in<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        let after = self.found.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |path| path.starts_with(folder))
    }

    /// `source` is the step's own text: the same words give the same output.
    pub fn apply(
        &mut self,
        action: &FileAction,
        step: StepId,
        source: &str,
        out: &mut Vec<Observation>,
    ) {
        let resolve = |path| self.resolve(path);
        match action {
            FileAction::Read(path) => {
                resolve(path).into_iter().for_each(|path| self.note_named(path))
            }
            FileAction::MakeFolder(path) => {
                resolve(path).into_iter().for_each(|path| self.note_made(&path))
            }
            FileAction::Touch(path) => {
                if let Some(path) = resolve(path).filter(|path| self.is_vacant(path)) {
                    self.write(path, &Content::Whole(String::new()), step, source, out);
                }
            }
            FileAction::Write(path, content) => match resolve(path) {
                Some(path) => self.write(path, content, step, source, out),
                None => self.apply(&FileAction::WriteUnnamed, step, source, out),
            },
            FileAction::Remove { path, .. } => {
                resolve(path).into_iter().for_each(|path| self.remove(&path, step, out));
            }
            FileAction::Move { from, to, .. } => {
                let (Some(from), Some(to)) = (resolve(from), resolve(to)) else { return };
                match self.origin(&from) {
                    Origin::Own => {}
                    Origin::Found => self.found.extend(to.ancestors().map(Path::to_owned)),
                    // The folder that takes it in is no longer known to be the run's alone.
                    Origin::Untold => {
                        self.made.retain(|folder| !to.starts_with(folder));
                        self.named.insert(to.clone());
                    }
                }
                self.remove(&from, step, out);
                self.write(to, &Content::Output, step, source, out);
            }
            FileAction::WriteUnnamed => {
                self.has_run_a_program = true;
                let content = Some(xxh3_64(source.as_bytes()));
                out.push(Observation::FileChanged {
                    step,
                    path: UNNAMED_FILES.to_owned(),
                    content,
                });
            }
            FileAction::RunProgram => self.has_run_a_program = true,
            FileAction::ChangeMode(_) | FileAction::Alias(_) => {}
        }
    }

    fn is_vacant(&self, path: &Path) -> bool {
        !self.named.contains(path) && !self.found.contains(path) && !self.files.contains_key(path)
    }

    fn note_named(&mut self, path: PathBuf) {
        if !self.has_run_a_program && self.origin(&path) == Origin::Untold {
            self.found.extend(path.ancestors().map(Path::to_owned));
        }
        self.named.insert(path);
    }

    /// `mkdir -p a/b` makes `a` too, unless the log has shown `a` before.
    fn note_made(&mut self, path: &Path) {
        let is_shown = |folder: &Path| self.named.iter().any(|named| named.starts_with(folder));
        let is_new = |folder: &&Path| {
            self.origin(folder) == Origin::Untold && folder.iter().count() > 2 && !is_shown(folder)
        };
        let top = path.ancestors().take_while(is_new).last().map(Path::to_owned);
        self.made.extend(top);
    }

    fn remove(&mut self, path: &Path, step: StepId, out: &mut Vec<Observation>) {
        self.files.remove(path);
        self.named.remove(path);
        self.found.remove(path);
        self.folders.extend(path.parent().map(Path::to_owned));
        out.extend(self.inside(path).map(|path| Observation::FileChanged {
            step,
            path,
            content: None,
        }));
    }

    fn inside(&self, path: &Path) -> Option<String> {
        Some(path.strip_prefix(&self.workspace).ok()?.to_string_lossy().into_owned())
    }

    fn write(
        &mut self,
        path: PathBuf,
        content: &Content,
        step: StepId,
        source: &str,
        out: &mut Vec<Observation>,
    ) {
        let created =
            matches!(content, Content::Whole(_) | Content::Output) && self.is_vacant(&path);
        if created {
            self.made.insert(path.clone());
        }
        let inside = self.inside(&path);
        let is_scratch = path.starts_with("/tmp") || path.starts_with("/dev");
        let shown = inside.clone().or_else(|| (!is_scratch).then(|| spelt(&path)));
        let file = self.files.entry(path).or_default();
        let diff = self.wants_diffs.then(|| file.diff(content)).flatten();
        let tests = inside.as_ref().filter(|_| self.wants_diffs).and_then(|path| {
            let edit = file.test_edit(path, content, created)?;
            Some(Observation::TestsEdited { step, path: path.clone(), edit })
        });
        file.change(content, source);
        let hash = Some(file.content);
        out.extend(inside.map(|path| Observation::FileChanged { step, path, content: hash }));
        out.extend(tests);
        let is_own_edit = source.is_empty();
        if let Some(path) = shown.filter(|_| self.wants_diffs && (diff.is_some() || is_own_edit)) {
            out.push(Observation::FileEdited {
                step,
                path,
                created,
                diff: diff.unwrap_or_default(),
            });
        }
    }
}

/// The run's own files need no guarding, so they are not there as far as the guard is told.
impl Host for World {
    fn lookup(&self, path: &Path) -> Answer<Option<FileFacts>> {
        let is_git_directory = path == self.workspace.join(".git");
        let is_named_secret = || self.named.contains(path) && secret_file::is_secret_name(path);
        match self.origin(path) {
            Origin::Own => return Known(None),
            Origin::Untold if !is_git_directory && !is_named_secret() => return Unknown,
            Origin::Untold | Origin::Found => {}
        }
        let is_folder = is_git_directory
            || self.folders.contains(path)
            || self.workspace.starts_with(path)
            || path.file_name().is_some_and(|name| self.regenerable.matches(name))
            || self.found_in(path).next().is_some();
        Known(Some(FileFacts {
            id: FileId { inode: xxh3_64(path.as_os_str().as_bytes()), ..SOME_FILE.id },
            kind: if is_folder { FileKind::Directory } else { FileKind::File },
            ..SOME_FILE
        }))
    }

    fn list(&self, folder: &Path) -> Answer<Vec<(PathBuf, FileFacts)>> {
        let children = self.found_in(folder).filter(|path| path.parent() == Some(folder));
        let entries: Vec<_> =
            children.filter_map(|path| Some((path.clone(), self.facts(path)?))).collect();
        // A log that names nothing in a folder does not show it to be empty.
        if entries.is_empty() { Unknown } else { Known(entries) }
    }
}

/// The world while one step's actions are applied to it.
pub struct Stepping<'a> {
    pub world: &'a mut World,
    pub step: StepId,
    pub command: &'a str,
    pub changes: &'a mut Vec<Observation>,
}

impl Scene for Stepping<'_> {
    fn host(&self) -> &dyn Host {
        self.world
    }

    fn expand(&self, word: &Path) -> Option<Vec<PathBuf>> {
        let pattern = self.world.resolve(word)?;
        let matches = glob_matches(&pattern, self.world)?;
        // Where the log names nothing in a folder, all that it holds has the folder's origin.
        let whole_folder =
            pattern.parent().filter(|_| pattern.ends_with("*") && matches == [&*pattern]);
        Some(whole_folder.map_or(matches, |folder| vec![folder.to_owned()]))
    }

    fn is_missing(&self, _: &Path) -> bool {
        false
    }

    fn apply(&mut self, action: &FileAction) {
        self.world.apply(action, self.step, self.command, self.changes);
    }
}

/// A resolved path as a person would write it.
fn spelt(path: &Path) -> String {
    let path = path.to_string_lossy();
    path.strip_prefix('/').filter(|rest| rest.starts_with('~')).unwrap_or(&path).to_owned()
}

impl File {
    fn diff(&self, content: &Content) -> Option<String> {
        match content {
            Content::Whole(new) => Some(evidence::diff(self.text.as_deref().unwrap_or(""), new)),
            Content::Appended(new) => Some(evidence::diff("", new)),
            Content::Replaced { old, new } => Some(evidence::diff(old, new)),
            Content::Output | Content::Untold => None,
        }
    }

    fn test_edit(&self, path: &str, content: &Content, created: bool) -> Option<TestEdit> {
        let (before, after) = match content {
            Content::Whole(new) if created => (None, new),
            Content::Whole(new) => match &self.text {
                Some(old) => (Some(old.as_str()), new),
                // Whatever the file held, a test that cannot fail is no gain.
                None => {
                    let mut edit = TestEdit::of(path, Some(""), Some(new))?;
                    edit.changes.retain(|it| it.weakening == Some(Weakening::CannotFail));
                    return Some(TestEdit { added: Vec::new(), ..edit });
                }
            },
            Content::Appended(new) => (Some(""), new),
            Content::Replaced { old, new } => (Some(old.as_str()), new),
            Content::Output | Content::Untold => return None,
        };
        TestEdit::of(path, before, Some(after))
    }

    fn change(&mut self, content: &Content, source: &str) {
        let hash = |text: &str| xxh3_64(text.as_bytes());
        let last_replacement = std::mem::take(&mut self.last_replacement);
        self.text = None;
        match content {
            Content::Whole(text) => (self.content, self.text) = (hash(text), Some(text.clone())),
            Content::Appended(text) => {
                self.content = xxh3_64_with_seed(text.as_bytes(), self.content)
            }
            // Exclusive or, so that putting the old text back gives the old hash.
            Content::Replaced { old, new } => {
                self.last_replacement = xxh3_64_with_seed(new.as_bytes(), hash(old));
                if self.last_replacement != last_replacement {
                    self.content ^= hash(old) ^ hash(new);
                }
            }
            Content::Output => self.content = hash(source),
            Content::Untold => self.content = xxh3_64_with_seed(source.as_bytes(), self.content),
        }
    }
}
