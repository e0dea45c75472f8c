//! Answers questions about this machine's files, git repositories and processes.

mod files;
mod git;
mod opens;
mod outgoing;
mod push_settings;
mod pushes;
mod reads;
mod remote;
mod repository;
pub mod secrets;
pub mod workspace;

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use edward_core::hiding::Hiding;
use edward_core::host::Answer::{self, Known};
use edward_core::host::{DroppedCommit, Host, PushedBranch, PushedHistory, ResetFiles};
use edward_core::job::{Edit, GitWork, JobMemory, Provenance, PushedTip};
use edward_core::net::Connection;
use edward_core::outgoing::{Carried, Committer, Outgoing};
use edward_core::{FileFacts, Pid, Target};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use self::files::real_path;
use self::opens::Opens;
pub use self::reads::Reads;
use self::repository::{Past, Repository};

const MAX_OPEN_REPOSITORIES: usize = 16;
/// A run that edits more tracked files than this leaves the rest as the user's.
const MAX_EDITS: usize = 2_000;
const MAX_DESCRIPTORS_READ: usize = 256;

/// Opens what a file held before the run first changed it, and gives its length.
pub type Originals = Box<dyn Fn(&Path) -> Option<(File, u64)> + Send + Sync>;

/// Answers [`Host::left_by_job`].
pub type Recall = Box<dyn Fn(&Path, &Path) -> Option<Provenance> + Send + Sync>;

/// Takes a git directory, and gives the runs that may have made its commits.
pub type Committers = Box<dyn Fn(&Path) -> Vec<Committer> + Send + Sync>;

/// Reads the reftable in a git directory: each reference, with the text that it would have as a file.
pub type Reftable = fn(&Path) -> std::io::Result<Vec<(String, String)>>;

/// The workspace as a run found it.
pub struct Launch {
    pub time: SystemTime,
    /// The commit that HEAD was on.
    pub commit: Option<String>,
    pub originals: Originals,
    pub recall: Recall,
    pub committers: Committers,
    pub reftable: Reftable,
    pub memory: Arc<dyn JobMemory>,
    /// Whether edward may itself ask a remote where a branch stands.
    pub may_ask_remotes: bool,
}

/// This machine. With no [`Launch`], it is taken to be as a run would find it.
#[derive(Default)]
pub struct LocalHost {
    launch: Option<Launch>,
    /// Those that were read since an index last changed; `None` for one that cannot be read.
    repositories: Mutex<FxHashMap<PathBuf, Option<Repository>>>,
    opens: Mutex<Opens>,
    pub reads: Reads,
    hiding: Option<Arc<dyn Hiding>>,
    /// Gathered for the first push, commit or publish.
    secrets: OnceLock<outgoing::Known>,
    /// Read when it is first needed, with its edits in the order of their paths.
    git_work: OnceLock<GitWork>,
}

impl LocalHost {
    pub fn since(launch: Launch) -> Self {
        Self { launch: Some(launch), ..Self::default() }
    }

    /// What edward reads for a run may be quoted to it, so it leaves hidden files alone too.
    pub fn with_hiding(self, hiding: Option<Arc<dyn Hiding>>) -> Self {
        Self { hiding, ..self }
    }

    /// The inotify instances that it has made, for a caller that would not wait for them to close.
    pub fn inotify(&self) -> impl Iterator<Item = Arc<OwnedFd>> {
        self.opens.lock().inotify.clone().into_iter().chain(self.reads.inotify())
    }

    /// Those of `changed` that are tracked, and hold edits of the job's and of nobody else.
    pub fn jobs_edits(&self, changed: &[PathBuf]) -> Vec<Edit> {
        self.forget_git();
        let mut work_trees = FxHashMap::default();
        let tracked = changed.iter().filter_map(|path| {
            let folder = path.parent()?;
            let work_tree =
                (*work_trees.entry(folder).or_insert_with(|| self.work_tree_of(folder).or(None)))?;
            self.tracks(work_tree, path).or(false).then_some((work_tree, path))
        });
        let edits = tracked.take(MAX_EDITS).filter_map(|(work_tree, path)| {
            Some(Edit { path: path.clone(), blob: self.jobs_edit(work_tree, path)?.to_string() })
        });
        edits.collect()
    }

    fn jobs_edit(&self, work_tree: &Path, path: &Path) -> Option<gix::ObjectId> {
        self.with_past(|past| self.ask_git(work_tree, |git| git.jobs_edit(path, past)).or(None))
    }

    fn with_past<T>(&self, ask: impl FnOnce(Past<'_>) -> T) -> T {
        let original = |path: &Path| (self.launch.as_ref()?.originals)(path);
        let was_left = |path: &Path, content: gix::ObjectId| {
            let edits = &self.git_work().edits;
            let from_path = edits[edits.partition_point(|edit| edit.path < path)..].iter();
            from_path
                .take_while(|it| it.path == path)
                .any(|it| it.blob.parse().is_ok_and(|blob: gix::ObjectId| blob == content))
        };
        ask(Past { launch_commit: self.launch_commit(), original: &original, was_left: &was_left })
    }

    fn git_work(&self) -> &GitWork {
        self.git_work.get_or_init(|| {
            let mut work = self.launch.as_ref().map(|it| it.memory.git_work()).unwrap_or_default();
            work.edits.sort_by(|one, other| one.path.cmp(&other.path));
            work
        })
    }

    fn launch_time(&self) -> SystemTime {
        self.launch.as_ref().map_or_else(SystemTime::now, |launch| launch.time)
    }

    fn launch_commit(&self) -> Option<&str> {
        self.launch.as_ref()?.commit.as_deref()
    }

    fn ask_git<T>(&self, work_tree: &Path, ask: impl FnOnce(&mut Repository) -> T) -> Answer<T> {
        let mut open = self.repositories.lock();
        if open.len() > MAX_OPEN_REPOSITORIES {
            open.clear();
        }
        let slot = open.entry(work_tree.to_owned());
        slot.or_insert_with(|| Repository::open(work_tree)).as_mut().map(ask).into()
    }
}

impl Host for LocalHost {
    fn lookup(&self, path: &Path) -> Answer<Option<FileFacts>> {
        Known(files::facts(path))
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        real_path(path)
    }

    fn list(&self, folder: &Path) -> Answer<Vec<(PathBuf, FileFacts)>> {
        Known(files::list(folder))
    }

    fn read(&self, path: &Path, max_bytes: u64) -> Answer<Vec<u8>> {
        let is_hidden = self.hiding.as_ref().is_some_and(|hiding| {
            let real = real_path(path);
            let facts = files::facts(&real);
            hiding.hides(&Target::new(real, facts))
        });
        (!is_hidden).then(|| files::read(path, max_bytes)).flatten().into()
    }

    fn holds_any(&self, path: &Path, marks: &[String]) -> bool {
        files::holds_any(path, marks).unwrap_or(false)
    }

    fn is_work_tree(&self, folder: &Path) -> bool {
        git::is_work_tree(folder)
    }

    fn work_tree_of<'p>(&self, path: &'p Path) -> Answer<Option<&'p Path>> {
        Known(path.ancestors().find(|folder| git::is_work_tree(folder)))
    }

    fn linked_git_directory(&self, work_tree: &Path) -> Option<PathBuf> {
        git::linked_directory(work_tree)
    }

    fn hooks_folder(&self, work_tree: &Path) -> Option<PathBuf> {
        git::hooks_folder(work_tree)
    }

    fn tracks(&self, work_tree: &Path, path: &Path) -> Answer<bool> {
        self.ask_git(work_tree, |git| git.tracks(path))
    }

    fn tracked_at_launch(&self, work_tree: &Path, path: &Path) -> Answer<bool> {
        if self.launch.is_none() {
            return self.ask_git(work_tree, |git| git.is_in_head(path));
        }
        let Some(commit) = self.launch_commit() else { return Known(false) };
        self.ask_git(work_tree, |git| git.is_in_commit(path, commit))
    }

    fn is_as_committed_at_launch(&self, work_tree: &Path, path: &Path) -> bool {
        let is_it = |git: &mut Repository| match &self.launch {
            Some(launch) => git.is_as_in(path, launch.commit.as_deref()?),
            None => git.is_as_in(path, &git.head()?),
        };
        self.ask_git(work_tree, is_it).or(None).unwrap_or(false)
    }

    fn is_as_committed(&self, work_tree: &Path, path: &Path) -> bool {
        self.ask_git(work_tree, |git| git.is_as_in(path, &git.head()?)).or(None).unwrap_or(false)
    }

    fn ignores(&self, work_tree: &Path, path: &Path, is_folder: bool) -> Answer<bool> {
        self.ask_git(work_tree, |git| git.ignores(path, is_folder))
    }

    fn has_content_of(&self, work_tree: &Path, path: &Path) -> Answer<bool> {
        self.ask_git(work_tree, |git| git.has_content_of(path))
    }

    // These two may take seconds, so each opens the repository afresh and holds no lock.
    fn users_edit(&self, work_tree: &Path, files: &ResetFiles<'_>) -> Answer<Option<PathBuf>> {
        self.with_past(|past| Repository::open(work_tree)?.users_edit(files, past)).into()
    }

    fn dropped_commits(&self, work_tree: &Path, revision: &str) -> Answer<Vec<DroppedCommit>> {
        let launched = self.launch_time();
        Repository::open(work_tree).map(|git| git.dropped_commits(revision, launched)).into()
    }

    fn push_settings(&self, directory: &Path) -> Answer<Vec<String>> {
        push_settings::read(directory).into()
    }

    fn pushed_branch(
        &self,
        directory: &Path,
        remote: Option<&str>,
        refspec: Option<&str>,
    ) -> Option<PushedBranch> {
        pushes::pushed_branch(directory, remote, refspec)
    }

    fn pushed_history(
        &self,
        branch: &PushedBranch,
        earlier: &[&PushedTip],
        is_own: &dyn Fn(&DroppedCommit) -> bool,
    ) -> Option<PushedHistory> {
        pushes::history(branch, earlier, is_own, self.launch_time())
    }

    fn push_keeps(&self, branch: &PushedBranch, commit: &str) -> bool {
        pushes::keeps(branch, commit).unwrap_or(false)
    }

    fn local_remote_tip(&self, branch: &PushedBranch) -> Answer<Option<String>> {
        remote::local_tip(branch).into()
    }

    fn ask_remote_tip(
        &self,
        branch: &PushedBranch,
        is_writable: &dyn Fn(&Path) -> bool,
    ) -> Answer<Option<String>> {
        let launch = self.launch.as_ref().filter(|launch| launch.may_ask_remotes);
        launch.and_then(|_| remote::ask_tip(branch, is_writable)).into()
    }

    fn earlier_pushes(&self) -> &[PushedTip] {
        &self.git_work().tips
    }

    fn holds_jobs_edit(&self, work_tree: &Path, path: &Path) -> bool {
        self.jobs_edit(work_tree, path).is_some()
    }

    fn was_left_by_job(&self, path: &Path) -> bool {
        self.launch.as_ref().is_some_and(|launch| launch.memory.has_left(path))
    }

    fn left_by_job(&self, path_at_launch: &Path, path: &Path) -> Option<Provenance> {
        (self.launch.as_ref()?.recall)(path_at_launch, path)
    }

    fn secrets_in(
        &self,
        outgoing: &Outgoing,
        is_secret: &dyn Fn(&Path) -> bool,
    ) -> Answer<Carried> {
        let known = self.secrets.get_or_init(outgoing::Known::gather);
        self.launch.as_ref().map(|it| outgoing::secrets_in(outgoing, known, it, is_secret)).into()
    }

    fn foreign_credentials(&self, process: Pid, connection: &Connection) -> Vec<PathBuf> {
        self.reads.foreign_to(process, connection)
    }

    fn forget_git(&self) {
        self.repositories.lock().clear();
    }

    /// The kernel writes the auxiliary vector anew at each exec, with addresses from the new stack.
    fn image(&self, process: Pid) -> Answer<u64> {
        let vector = fs::read(format!("/proc/{process}/auxv")).ok();
        vector.map(|bytes| xxhash_rust::xxh3::xxh3_64(&bytes)).into()
    }

    fn output_of(&self, process: Pid) -> Answer<PathBuf> {
        fs::read_link(format!("/proc/{process}/fd/1")).ok().into()
    }

    fn open_paths(&self, process: Pid) -> Answer<Vec<PathBuf>> {
        let targets = |descriptors: fs::ReadDir| {
            let links = descriptors.flatten().take(MAX_DESCRIPTORS_READ);
            links.filter_map(|link| fs::read_link(link.path()).ok()).collect()
        };
        fs::read_dir(format!("/proc/{process}/fd")).ok().map(targets).into()
    }

    fn watch_opens(&self, folder: &Path) {
        self.opens.lock().watch(folder);
    }

    fn take_opened(&self) -> Vec<PathBuf> {
        self.opens.lock().take()
    }
}
