//! A thread's links in `/proc`: its descriptors, its working directory and its root.
//!
//! Looking up a link costs more than reading it, so those of a thread that keeps calling stay open.
//! What is kept is the link and not where it leads: the kernel answers for the present each time.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use edward_core::Pid;
use rustix::fs::{self, AtFlags, Mode, OFlags, Statx};
use rustix::io::Result;
use rustix::path::DecInt;

use super::stat::{FOLDER, HANDLE, WANTED};

/// Looks in a row at one thread, after which opening its links is likely to pay.
const BUSY_AFTER: usize = 8;
const MOST_KEPT: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// `AT_FDCWD` is the working directory.
    Descriptor(i32),
    Root,
}

pub struct Links {
    proc: OwnedFd,
    own_descriptors: OwnedFd,
    latest: Latest,
}

/// The thread that was looked at last. Its handles fail once it is gone, even if its id is reused.
#[derive(Default)]
struct Latest {
    thread: Option<Pid>,
    looks: usize,
    descriptors: Option<OwnedFd>,
    links: Vec<(Link, OwnedFd)>,
}

impl Links {
    pub fn new() -> Result<Self> {
        let proc = fs::open("/proc", FOLDER, Mode::empty())?;
        let own_descriptors = fs::openat(&proc, "self/fd", FOLDER, Mode::empty())?;
        Ok(Self { proc, own_descriptors, latest: Latest::default() })
    }

    /// What the link reads.
    pub fn read(&mut self, thread: Pid, link: Link) -> Result<Vec<u8>> {
        if self.is_busy(thread) {
            match self.kept(thread, link).and_then(|kept| read(kept, c"")) {
                Ok(text) => return Ok(text),
                Err(_) => self.latest = Latest::default(),
            }
        }
        read(&self.proc, Name::of(thread, link).as_c_str())
    }

    /// What the link to one of the supervisor's own descriptors reads.
    pub fn read_own(&self, file: &OwnedFd) -> Result<Vec<u8>> {
        read(&self.own_descriptors, DecInt::from_fd(file).as_c_str())
    }

    /// The file that the link leads to.
    pub fn stat(&mut self, thread: Pid, link: Link) -> Result<Statx> {
        let stat =
            |folder: &OwnedFd, name: &CStr| fs::statx(folder, name, AtFlags::empty(), WANTED);
        if let Link::Descriptor(fd @ 0..) = link
            && self.is_busy(thread)
        {
            match self.descriptors(thread).and_then(|all| stat(all, DecInt::new(fd).as_c_str())) {
                Ok(stat) => return Ok(stat),
                Err(_) => self.latest = Latest::default(),
            }
        }
        stat(&self.proc, Name::of(thread, link).as_c_str())
    }

    /// A handle on the file that the link leads to.
    pub fn open(&self, thread: Pid, link: Link) -> Result<OwnedFd> {
        fs::openat(&self.proc, Name::of(thread, link).as_c_str(), HANDLE, Mode::empty())
    }

    fn is_busy(&mut self, thread: Pid) -> bool {
        if self.latest.thread != Some(thread) {
            self.latest = Latest { thread: Some(thread), ..Latest::default() };
        }
        self.latest.looks = self.latest.looks.saturating_add(1);
        self.latest.looks > BUSY_AFTER
    }

    fn kept(&mut self, thread: Pid, link: Link) -> Result<&OwnedFd> {
        let links = &mut self.latest.links;
        if let Some(position) = links.iter().position(|(kept, _)| *kept == link) {
            return Ok(&links[position].1);
        }
        let (name, flags) = (Name::of(thread, link), HANDLE | OFlags::NOFOLLOW);
        let handle = fs::openat(&self.proc, name.as_c_str(), flags, Mode::empty())?;
        links.truncate(MOST_KEPT - 1);
        links.insert(0, (link, handle));
        Ok(&links[0].1)
    }

    fn descriptors(&mut self, thread: Pid) -> Result<&OwnedFd> {
        let folder = match self.latest.descriptors.take() {
            Some(folder) => folder,
            None => fs::openat(&self.proc, format!("{thread}/fd"), FOLDER, Mode::empty())?,
        };
        Ok(self.latest.descriptors.insert(folder))
    }
}

fn read(folder: &OwnedFd, name: &CStr) -> Result<Vec<u8>> {
    /// For the name that is usually joined on.
    const SPARE: usize = 64;
    let mut space = [MaybeUninit::uninit(); libc::PATH_MAX as usize];
    let (text, _) = fs::readlinkat_raw(folder, name, &mut space)?;
    let mut owned = Vec::with_capacity(text.len() + SPARE);
    owned.extend_from_slice(text);
    Ok(owned)
}

/// A name in `/proc`, spelled without allocating.
struct Name([u8; 32]);

impl Name {
    fn of(thread: Pid, link: Link) -> Self {
        let thread = DecInt::new(thread.0);
        match link {
            Link::Descriptor(libc::AT_FDCWD) => Self::new(&[thread.as_bytes(), b"/cwd"]),
            Link::Descriptor(fd) => {
                Self::new(&[thread.as_bytes(), b"/fd/", DecInt::new(fd).as_bytes()])
            }
            Link::Root => Self::new(&[thread.as_bytes(), b"/root"]),
        }
    }

    fn new(parts: &[&[u8]]) -> Self {
        let mut bytes = [0; 32];
        bytes.iter_mut().zip(parts.iter().copied().flatten()).for_each(|(to, from)| *to = *from);
        Self(bytes)
    }

    fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}
