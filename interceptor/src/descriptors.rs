//! What the descriptors of a process lead to.

use std::fs::{self, DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::Pid;

use crate::proc;

/// A regular file that a process has open for writing.
#[derive(Debug)]
pub struct OpenFile {
    /// Where it is, or was before it was removed.
    pub path: PathBuf,
    /// The descriptor's entry in `/proc`, which leads to the file for as long as it is open.
    pub link: PathBuf,
    pub facts: Metadata,
}

/// Where a descriptor leads, unless that is `/dev/null` or where the supervisor's own leads.
/// A pipe has a relative name, such as `pipe:[7]`.
pub fn redirection(process: Pid, descriptor: u8) -> Option<PathBuf> {
    let target_of = |process: Pid| fs::read_link(format!("/proc/{process}/fd/{descriptor}")).ok();
    let target = target_of(process).filter(|target| target != Path::new("/dev/null"))?;
    (target_of(proc::own_pid()).as_ref() != Some(&target)).then_some(target)
}

/// These include the files that the run inherits, such as a redirected stdout.
pub fn own_written_files() -> Vec<OpenFile> {
    written_files(proc::own_pid()).collect()
}

pub(crate) fn written_files(process: Pid) -> impl Iterator<Item = OpenFile> {
    entries(process).filter_map(|entry| {
        // The mode of the link shows how the file was opened.
        entry.metadata().ok().filter(|link| link.mode() & libc::S_IWUSR != 0)?;
        let link = entry.path();
        let path = fs::read_link(&link).ok().filter(|path| path.is_absolute())?;
        let facts = fs::metadata(&link).ok().filter(Metadata::is_file)?;
        Some(OpenFile { path, link, facts })
    })
}

/// The inodes of a process's sockets.
pub(crate) fn sockets(process: Pid) -> impl Iterator<Item = u64> {
    entries(process).filter_map(|entry| {
        let target = fs::read_link(entry.path()).ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    })
}

fn entries(process: Pid) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten()
}
