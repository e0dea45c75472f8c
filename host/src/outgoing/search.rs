//! Tells whether one file or message holds a secret that git did not track at launch.

use std::path::{Path, PathBuf};

use edward_core::outgoing::{Carried, Holder, Leak, Leaked};
use edward_core::{secret_file, text};
use rustc_hash::FxHashSet;

use super::archive;
use super::baseline::{Baseline, Part};
use super::changes::{self, Change};
use super::known::{Known, ValueId};
use crate::secrets::{self, FoundFile};
use crate::{Launch, real_path};

const MAX_LEAKS: usize = 32;
/// What git-crypt stores in place of a file.
const ENCRYPTED: &[u8] = b"\0GITCRYPT";

pub struct Search<'a> {
    known: &'a Known,
    pub launch: &'a Launch,
    is_secret: &'a dyn Fn(&Path) -> bool,
    baselines: Vec<Baseline<'a>>,
    pub carried: Carried,
}

/// One file that is about to leave.
pub struct File<'a> {
    pub holder: &'a Holder,
    pub name: &'a Path,
    /// Where it is, or was, on disk.
    pub path: Option<PathBuf>,
    /// `None` where it is too large.
    pub content: Option<Vec<u8>>,
}

impl<'a> Search<'a> {
    pub fn new(known: &'a Known, launch: &'a Launch, is_secret: &'a dyn Fn(&Path) -> bool) -> Self {
        let mut search =
            Self { known, launch, is_secret, baselines: Vec::new(), carried: Carried::default() };
        let workspace = secrets::searched_workspace().filter(|_| !known.is_empty());
        workspace.and_then(|it| gix::discover(it).ok()).inspect(|git| search.add_baseline(git));
        search
    }

    pub fn add_baseline(&mut self, git: &gix::Repository) {
        let place = |git: &gix::Repository| real_path(git.git_dir());
        if self.baselines.iter().all(|it| place(&it.git) != place(git)) {
            self.baselines.extend(Baseline::of(git, self.launch));
        }
    }

    pub fn skip(&mut self, why: String) {
        self.carried.unsearched.get_or_insert(why);
    }

    /// These return whether they found a secret.
    pub fn message(&mut self, holder: &Holder, message: &[u8]) -> bool {
        let secret = self.value_in(message, &FxHashSet::default);
        let leak = |secret| Leak { holder: holder.clone(), file: None, member: None, secret };
        self.add(secret.map(leak))
    }

    pub fn change(&mut self, git: &gix::Repository, holder: &Holder, change: &Change) -> bool {
        let content = changes::content(git, change.blob);
        self.version(git, holder, change, content)
    }

    /// A value that the file held before is on the remote, or is found in an earlier commit.
    pub fn version(
        &mut self,
        git: &gix::Repository,
        holder: &Holder,
        Change { path: name, before, .. }: &Change,
        content: Option<Vec<u8>>,
    ) -> bool {
        let known = self.known;
        let held = || {
            let earlier = before.iter().filter_map(|blob| changes::content(git, *blob));
            earlier.flat_map(|content| values_within(known, &content)).collect()
        };
        let path = git.workdir().map(|top| real_path(&top.join(name)));
        self.search(File { holder, name, path, content }, before.is_empty(), &held)
    }

    pub fn file(&mut self, file: File<'_>) -> bool {
        self.search(file, true, &FxHashSet::default)
    }

    fn search(
        &mut self,
        File { holder, name, path, content }: File<'_>,
        is_new: bool,
        held: &dyn Fn() -> FxHashSet<ValueId>,
    ) -> bool {
        let mut found = None;
        let mut visit = |member: &str, bytes: &[u8]| {
            let (name, path) = match member {
                "" => (name, path.as_deref()),
                member => (Path::new(member), None),
            };
            found = found.take().or_else(|| {
                let is_file = is_new && self.is_found_file(name, path, bytes);
                let secret = is_file.then_some(Leaked::File).or_else(|| self.value_in(bytes, held));
                Some((secret?, Some(member.to_owned()).filter(|it| !it.is_empty())))
            });
        };
        if !content.is_some_and(|content| archive::visit_files(&content, &mut visit)) {
            self.skip(format!("{} is too large", text::path(name)));
        }
        let file = Some(name.to_owned());
        self.add(found.map(|(secret, member)| Leak {
            holder: holder.clone(),
            file,
            member,
            secret,
        }))
    }

    /// A copy under another name counts only where it is binary, since text is found by its
    /// values, and a template may well equal a file that has none.
    fn is_found_file(&self, name: &Path, path: Option<&Path>, content: &[u8]) -> bool {
        let head = &content[..content.len().min(secret_file::HEAD_BYTES as usize)];
        if head.trim_ascii().is_empty() || head.starts_with(ENCRYPTED) {
            return false;
        }
        let is_named = secret_file::is_secret(name, || Some(head.to_vec()));
        let counts = |path: &Path| (self.is_secret)(path) && !self.was_tracked(path);
        let is_it = |file: &&FoundFile| {
            (is_named && path == Some(&file.path))
                || ((is_named || file.is_binary) && file.starts_as(head))
        };
        // What git tracked stays harmless when it is moved or copied.
        let is_tracked = |file: &FoundFile| file.starts_as(head) && self.was_tracked(&file.path);
        (self.known.files.iter().filter(is_it).any(|file| counts(&file.path))
            || path.is_some_and(|path| is_named && path.is_file() && counts(path)))
            && !self.known.files.iter().any(is_tracked)
    }

    fn value_in(&self, content: &[u8], held: &dyn Fn() -> FxHashSet<ValueId>) -> Option<Leaked> {
        let mut found = self.known.values_in(content);
        let source = |id: &ValueId| self.known.values[*id].source.as_deref();
        found.retain(|id| source(id).is_none_or(self.is_secret));
        let held = if found.is_empty() { return None } else { held() };
        let id = found.into_iter().find(|id| !held.contains(id) && !self.was_value_tracked(*id))?;
        let value = &self.known.values[id];
        Some(Leaked::Value { name: value.name.clone(), source: value.source.clone() })
    }

    fn was_tracked(&self, path: &Path) -> bool {
        self.baselines.iter().any(|baseline| baseline.has_file(path))
    }

    /// Reads all that git tracked, so it is asked only about a value that is on its way out.
    fn was_value_tracked(&self, value: ValueId) -> bool {
        let has = |git: &gix::Repository, Part { tree, before }: &Part| {
            let values_of =
                |blob| values_within(self.known, &changes::content(git, blob).unwrap_or_default());
            let search = || {
                let mut values = FxHashSet::default();
                let _ = changes::visit(git, *tree, before.clone(), |change| {
                    let held: Vec<_> = change.before.into_iter().flat_map(values_of).collect();
                    values.extend(values_of(change.blob).iter().filter(|it| !held.contains(it)));
                });
                values
            };
            match before.is_empty() {
                true => self.known.in_tree(*tree, search).contains(&value),
                false => search().contains(&value),
            }
        };
        self.baselines.iter().any(|it| it.parts().iter().any(|part| has(&it.git, part)))
    }

    fn add(&mut self, leak: Option<Leak>) -> bool {
        let (is_found, leaks) = (leak.is_some(), &mut self.carried.leaks);
        leaks.extend(leak.filter(|_| leaks.len() < MAX_LEAKS));
        is_found
    }
}

fn values_within(known: &Known, content: &[u8]) -> Vec<ValueId> {
    let mut values = Vec::new();
    archive::visit_files(content, &mut |_, bytes| values.extend(known.values_in(bytes)));
    values
}
