//! Opens that can read, in a run that hides files.
//!
//! A path that is checked and then left to the kernel can be swapped in between. Landlock cannot
//! stand behind the check either: it would hide, and keep from running, all that is later made
//! beside a hidden file. So the supervisor takes a handle on the file, checks that, and opens the
//! file through it.

mod locate;

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use edward_core::hiding::Hiding;
use edward_core::{FileFacts, FileKind, Operation, Pid, Target, WriteMode};
use rustix::fs::{self, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use self::locate::{Located, View};
use super::found::Standing;
use super::request::Name;
use super::stat::{HANDLE, facts, lstat};
use super::{Inspection, Inspector, naming};
use crate::call::{Identity, NewFile, Opening, SyscallArgs};
use crate::memory::Memory;
use crate::miss::{Miss, fails_if};
use crate::proc::{self, Fields};

const UNINSPECTABLE: &str = "edward: refused to open a file for a process that it cannot inspect, \
    since this run hides files";
/// The files of a process in `/proc` for which the kernel asks who opens them, and not who reads.
const PRIVATE_IN_PROC: &str = "mem environ auxv maps smaps smaps_rollup numa_maps pagemap";
const CONTROLLING_TERMINAL: (u32, u32) = (5, 0);
const PSEUDO_TERMINAL_MAJOR: i32 = 136;

pub struct Hider {
    pub hiding: Arc<dyn Hiding>,
    /// A read of a hidden file is only reported, and every call goes on.
    pub observe: bool,
}

impl Inspector {
    /// `None` for an open that is judged as in any other run.
    pub(super) fn open_hiding(
        &mut self,
        caller: Pid,
        name: Name,
        flags: u32,
        mode: u32,
        resolve: u64,
    ) -> Option<Inspection> {
        let flags = OFlags::from_bits_retain(flags);
        let is_observed = self.hider.as_ref()?.observe;
        let reads_no_file = flags & OFlags::ACCMODE == OFlags::WRONLY
            || flags.intersects(OFlags::PATH | OFlags::DIRECTORY)
            || flags.contains(OFlags::CREATE | OFlags::EXCL);
        if reads_no_file {
            return None;
        }
        let limits = ResolveFlags::from_bits_retain(resolve);
        let inspection = match self.inspect_read(caller, name, flags, mode, limits) {
            Ok(inspection) => inspection,
            Err(Miss::Fails(error) | Miss::Starved(error)) => Inspection::Answered(Err(error)),
            Err(Miss::Moot) => Inspection::Answered(Err(Errno::BADF)),
            Err(Miss::Unreadable) => Inspection::Refused(Errno::PERM, UNINSPECTABLE.to_owned()),
        };
        let is_hidden = matches!(inspection, Inspection::Event(Operation::Read { .. }, _));
        (is_hidden || !is_observed).then_some(inspection)
    }

    fn inspect_read(
        &mut self,
        caller: Pid,
        name: Name,
        flags: OFlags,
        mode: u32,
        limits: ResolveFlags,
    ) -> Result<Inspection, Miss> {
        let hiding = Arc::clone(&self.hider.as_ref().ok_or(Miss::Unreadable)?.hiding);
        let hidden = |target| Ok(Inspection::Event(Operation::Read { target }, SyscallArgs::None));
        Memory(caller).path(name.address, &mut self.path)?;
        fails_if(self.path.is_empty(), Errno::NOENT)?;
        // The kernel itself opens a program, or the interpreter that one names.
        if let Some(program) = hiding.hides_a_program().then(|| program_of(caller)).flatten()
            && hiding.hides(&program)
        {
            return hidden(program);
        }
        let identity = Identity::lesser_of(caller).map_err(Miss::unreadable)?;
        let Located { mut handle, missing, via_symlink, by_descriptor } =
            self.locate(caller, name, flags, limits, identity.as_ref())?;
        let (mut path, standing) = naming::name(caller, &handle)?;
        let is_named = standing == Standing::Named;

        if let Some(name) = missing {
            fails_if(!flags.contains(OFlags::CREATE), Errno::NOENT)?;
            path.push(OsStr::from_bytes(&name));
            let target = Target { path, facts: None, via_symlink };
            let umask = Fields::of(caller, "status").and_then(|it| it.number("Umask", 8));
            let mode =
                Mode::from_raw_mode(mode & 0o7777 & !(umask.ok_or(Miss::Unreadable)? as u32));
            let new = Some(NewFile { name, mode, target: target.clone(), hiding });
            let opening = Opening { caller, handle, new, flags, may_block: false, identity };
            let creation = Operation::Create { target, kind: FileKind::File };
            return Ok(judged_as(is_named.then_some(creation), opening));
        }

        let stat = lstat(&handle, c"").map_err(Miss::unreadable)?;
        let (facts, device) = (facts(&stat), (stat.stx_rdev_major, stat.stx_rdev_minor));
        let target = Target { path, facts: Some(facts), via_symlink };
        if hiding.hides(&target) {
            return hidden(target);
        }
        fails_if(self.is_anothers_memory(&handle, &target.path), Errno::ACCESS)?;
        fails_if(
            facts.kind == FileKind::Directory && flags.contains(OFlags::CREATE),
            Errno::ISDIR,
        )?;
        if facts.kind == FileKind::CharDevice && device == CONTROLLING_TERMINAL {
            handle = terminal_of(caller)?.unwrap_or(handle);
        }
        let may_block = facts.kind == FileKind::Fifo
            && target.path.is_absolute()
            && !flags.intersects(OFlags::NONBLOCK | OFlags::RDWR);
        let opening = Opening { caller, handle, new: None, flags, may_block, identity };

        let is_output = by_descriptor
            && self
                .inherited
                .iter()
                .any(|it| (it.device, it.inode) == (facts.id.device, facts.id.inode));
        let is_write = flags.intersects(OFlags::RDWR | OFlags::TRUNC)
            && is_named
            && !is_output
            && !matches!(facts.kind, FileKind::Directory | FileKind::Symlink | FileKind::Socket);
        if let Some(reach) = is_write.then(|| self.reach.through_proc(&target.path)).flatten() {
            return Ok(reach);
        }
        let mode = match (flags.contains(OFlags::TRUNC), flags.contains(OFlags::APPEND)) {
            (true, _) => WriteMode::Truncate(0),
            (_, true) => WriteMode::ReadAppend,
            _ => WriteMode::InPlace,
        };
        Ok(judged_as(is_write.then_some(Operation::Write { target, mode }), opening))
    }

    fn locate(
        &self,
        caller: Pid,
        name: Name,
        flags: OFlags,
        limits: ResolveFlags,
        identity: Option<&Identity>,
    ) -> Result<Located, Miss> {
        let link = |link: &str| {
            fs::open(format!("/proc/{caller}/{link}"), HANDLE, Mode::empty())
                .map_err(Miss::of_caller)
        };
        let folder = || match name.folder {
            libc::AT_FDCWD => link("cwd"),
            folder => link(&format!("fd/{folder}")),
        };
        let path = &self.path;
        // The kernel itself says whether the path keeps to the limits that `openat2` was given.
        let last = flags & OFlags::NOFOLLOW;
        if !limits.is_empty()
            && let Err(error @ (Errno::XDEV | Errno::LOOP | Errno::INVAL)) =
                fs::openat2(folder()?, &path[..], HANDLE | last, Mode::empty(), limits)
        {
            return Err(Miss::Fails(error));
        }
        let start = (!path.starts_with(b"/")).then(folder).transpose()?;
        let root = if name.is_rooted { folder()? } else { link("root")? };
        let view = View { caller, tree: &self.reach.tree, root, start };
        let (follow, creates) = (!flags.contains(OFlags::NOFOLLOW), flags.contains(OFlags::CREATE));
        Identity::act(identity, || view.locate(path, follow, creates)).map_err(Miss::Fails)
    }

    /// Landlock keeps the run out of other processes, but not the supervisor.
    fn is_anothers_memory(&self, file: &OwnedFd, path: &Path) -> bool {
        PRIVATE_IN_PROC.split(' ').any(|name| path.ends_with(name))
            && locate::is_in_proc(file)
            && locate::process_of(file).is_none_or(|process| !self.reach.tree.contains(process))
    }
}

fn judged_as(operation: Option<Operation>, opening: Opening) -> Inspection {
    match operation {
        Some(operation) => Inspection::Event(operation, SyscallArgs::Opening(Box::new(opening))),
        None => Inspection::Opens(opening),
    }
}

fn program_of(caller: Pid) -> Option<Target> {
    let link = format!("/proc/{caller}/exe");
    let facts = FileFacts::from(&std::fs::metadata(&link).ok()?);
    Some(Target::new(std::fs::read_link(link).ok()?, Some(facts)))
}

/// What `/dev/tty` means to the caller, unless it means the same to the supervisor.
fn terminal_of(caller: Pid) -> Result<Option<OwnedFd>, Miss> {
    let terminal = |task| proc::thread_stat(task, task).map(|stat| stat.tty_nr());
    match terminal(caller).ok_or(Miss::Unreadable)? {
        its if its.0 != 0 && Some(its) == terminal(proc::own_pid()) => Ok(None),
        (PSEUDO_TERMINAL_MAJOR, number) => {
            let path = format!("/proc/{caller}/root/dev/pts/{number}");
            fs::openat(CWD, path, HANDLE, Mode::empty()).map(Some).map_err(Miss::Fails)
        }
        _ => Err(Miss::Fails(Errno::NXIO)),
    }
}
