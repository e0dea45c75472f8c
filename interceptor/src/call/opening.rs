//! An open that the supervisor makes, of the very file that it has checked.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use edward_core::hiding::Hiding;
use edward_core::{FileFacts, FileKind, Pid, Target};
use rustix::event::PollFlags;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::identity::Identity;
use crate::net::wait::{is_ready, until_ready};
use crate::reply::{Answer, Responder};
use crate::sys::signal::Interrupter;

/// An interruption that comes just before the open is lost.
const INTERRUPT_AGAIN: Duration = Duration::from_millis(1);
const ON_CREATION: OFlags = OFlags::CREATE.union(OFlags::EXCL).union(OFlags::NOFOLLOW);

#[derive(Debug)]
pub struct Opening {
    pub caller: Pid,
    /// An `O_PATH` descriptor: of the file, or of the folder for a new one.
    pub handle: OwnedFd,
    pub new: Option<NewFile>,
    pub flags: OFlags,
    /// It is a named FIFO, whose open may wait for a writer.
    pub may_block: bool,
    pub identity: Option<Identity>,
}

#[derive(Debug)]
pub struct NewFile {
    pub name: Vec<u8>,
    /// With the caller's umask applied.
    pub mode: Mode,
    pub target: Target,
    pub hiding: Arc<dyn Hiding>,
}

impl Opening {
    pub fn carry_out(self, responder: Responder) {
        if !self.may_block {
            let opened = Identity::act(self.identity.as_ref(), || self.open());
            return responder.answer(self.answer(opened));
        }
        let (send, receive) = mpsc::channel::<(Self, Responder)>();
        let wait = move || {
            receive.into_iter().for_each(|(it, responder)| {
                let answer = it.answer(it.wait(&responder));
                responder.answer(answer);
            })
        };
        match thread::Builder::new().name("fifo".into()).spawn(wait) {
            Ok(_) => drop(send.send((self, responder))),
            Err(_) => responder.answer(Answer::Return(Err(Errno::NOMEM))),
        }
    }

    fn answer(&self, opened: Result<OwnedFd>) -> Answer {
        match opened {
            Ok(file) => {
                Answer::Opened { file, close_on_exec: self.flags.contains(OFlags::CLOEXEC) }
            }
            Err(error) => Answer::Return(Err(error)),
        }
    }

    fn open(&self) -> Result<OwnedFd> {
        let Some(new) = &self.new else { return self.reopen(&self.handle) };
        let flags = self.flags | ON_CREATION | OFlags::CLOEXEC;
        match fs::openat(&self.handle, &new.name[..], flags, new.mode) {
            // Another process has made it meanwhile, as happens with a lock file.
            Err(Errno::EXIST) => self.reopen(&self.made_meanwhile(new)?),
            Ok(file) => {
                // The supervisor's own umask may have taken more than the caller's would.
                let _ = fs::fchmod(&file, new.mode);
                Ok(file)
            }
            Err(error) => Err(error),
        }
    }

    fn made_meanwhile(&self, new: &NewFile) -> Result<OwnedFd> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file =
            std::fs::File::from(fs::openat(&self.handle, &new.name[..], flags, Mode::empty())?);
        let facts = file.metadata().ok().as_ref().map(FileFacts::from);
        let target = Target { facts, ..new.target.clone() };
        let may_open = target.is(FileKind::File) && !new.hiding.hides(&target);
        may_open.then(|| file.into()).ok_or(Errno::PERM)
    }

    /// A device or a lease must not hold the supervisor up, so it opens without waiting.
    fn reopen(&self, handle: &OwnedFd) -> Result<OwnedFd> {
        let waits = self.may_block || self.flags.contains(OFlags::NONBLOCK);
        let mut flags = self.flags.difference(ON_CREATION) | OFlags::NOCTTY | OFlags::CLOEXEC;
        flags.set(OFlags::NONBLOCK, !self.may_block);
        let file = fs::open(format!("/proc/self/fd/{}", handle.as_raw_fd()), flags, Mode::empty())?;
        if !waits {
            fs::fcntl_setfl(&file, self.flags)?;
        }
        Ok(file)
    }

    /// Gives up when the caller would, or a writer would find a reader that is not there.
    fn wait(&self, responder: &Responder) -> Result<OwnedFd> {
        let (done, working) = std::io::pipe().map_err(|_| Errno::MFILE)?;
        let opener = OnceLock::new();
        let open = || {
            let _closed_at_the_end = working;
            opener.get_or_init(Interrupter::of_this_thread);
            self.identity.iter().try_for_each(Identity::assume).and_then(|()| self.open())
        };
        thread::scope(|scope| {
            let thread =
                thread::Builder::new().spawn_scoped(scope, open).map_err(|_| Errno::NOMEM)?;
            let waited = until_ready(done.as_fd(), PollFlags::IN, None, self.caller, responder);
            while !is_ready(done.as_fd(), PollFlags::IN, INTERRUPT_AGAIN) {
                opener.get().into_iter().for_each(|opener| opener.interrupt());
            }
            let opened = thread.join().unwrap_or(Err(Errno::PERM));
            opened.map_err(|error| waited.err().unwrap_or(error))
        })
    }
}
