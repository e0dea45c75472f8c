//! Giving a traced thread a descriptor. ptrace has no request for that, so the thread is made to
//! fetch it from a socket, in place of the open that it was about to make.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use libc::c_long;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::channel::send_file;
use crate::proc;
use crate::sys::process::{WaitStatus, read_memory, wait, write_memory};
use crate::sys::ptrace::{Registers, Tracee};
use crate::sys::signal::{self, SignalSet};

const SCRATCH_BYTES: u64 = 4096;
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

/// At a seccomp stop. Leaves the thread running, or returns its status if it died meanwhile.
/// `place` is a descriptor to replace, with what the call then returns.
pub fn give(
    tracee: Tracee,
    file: BorrowedFd,
    place: Option<(i32, Result<i64>)>,
    close_on_exec: bool,
) -> Option<WaitStatus> {
    let mut saved = tracee.registers().ok()?;
    let mask = tracee.swap_signal_mask(SignalSet::ALL).ok()?;
    let mut puppet = Puppet { tracee, saved, calls: 0, was_stopped: false, lost: None };
    let result = puppet.fetch(file, close_on_exec).and_then(|fetched| match place {
        Some((number, result)) => {
            puppet.renumber(fetched as u64, number as u64, close_on_exec).and(result)
        }
        None => Ok(fetched),
    });
    if puppet.lost.is_none() {
        saved.set_result(result);
        let _ = tracee.set_registers(&saved);
        let _ = tracee.swap_signal_mask(mask);
        if let Some(process) = puppet.was_stopped.then(|| proc::process_of(tracee.0)).flatten() {
            let _ = signal::send(process, libc::SIGSTOP);
        }
        let _ = tracee.resume(0);
    }
    puppet.lost
}

struct Puppet {
    tracee: Tracee,
    saved: Registers,
    calls: u32,
    /// SIGSTOP cannot be blocked, so it is sent again afterwards.
    was_stopped: bool,
    lost: Option<WaitStatus>,
}

impl Puppet {
    fn fetch(&mut self, file: BorrowedFd, close_on_exec: bool) -> Result<i64> {
        // The socket takes the lowest free number, which the open would have returned.
        let kind = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) as u64;
        let socket = self.call(libc::SYS_socket, &[libc::AF_UNIX as u64, kind, 0])?;
        let result = self.with_scratch(|puppet, scratch| {
            let received = puppet.receive(socket, scratch, file)?;
            puppet.renumber(received, socket, close_on_exec)
        });
        if result.is_err() {
            self.call(libc::SYS_close, &[socket])?;
        }
        result.map(|fd| fd as i64)
    }

    fn renumber(&mut self, from: u64, to: u64, close_on_exec: bool) -> Result<u64> {
        let flags = if close_on_exec { libc::O_CLOEXEC as u64 } else { 0 };
        let moved = self.call(libc::SYS_dup3, &[from, to, flags]);
        self.call(libc::SYS_close, &[from]).and(moved)
    }

    fn with_scratch(&mut self, body: impl FnOnce(&mut Self, u64) -> Result<u64>) -> Result<u64> {
        let access = (libc::PROT_READ | libc::PROT_WRITE) as u64;
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
        let scratch = self.call(libc::SYS_mmap, &[0, SCRATCH_BYTES, access, flags, u64::MAX, 0])?;
        let result = body(self, scratch);
        self.call(libc::SYS_munmap, &[scratch, SCRATCH_BYTES]).and(result)
    }

    fn receive(&mut self, socket: u64, scratch: u64, file: BorrowedFd) -> Result<u64> {
        let thread = self.tracee.0;
        let (listener, address) = listen()?;
        write_memory(thread, scratch, &address)?;
        self.call(libc::SYS_connect, &[socket, scratch, address.len() as u64])?;
        let connection = net::accept_with(&listener, SocketFlags::CLOEXEC)?;
        let peer = net::sockopt::socket_peercred(&connection)?.pid.as_raw_nonzero().get();
        if proc::process_of(thread).is_none_or(|process| process.0 != peer) {
            return Err(Errno::PERM);
        }
        send_file(connection.as_fd(), &[0], Some(file))?;

        // A `msghdr` of seven words, then its one `iovec`, one byte of data, and the control message.
        let (vector, data, control) = (scratch + 56, scratch + 72, scratch + 80);
        let words = [0, 0, vector, 1, control, 24, 0, data, 1, 0, 0, 0, 0];
        write_memory(thread, scratch, words.map(u64::to_ne_bytes).as_flattened())?;
        self.call(libc::SYS_recvmsg, &[socket, scratch, libc::MSG_CMSG_CLOEXEC as u64])?;
        let mut message = [0; 20];
        read_memory(thread, control, &mut message)?;
        match message {
            // With no room for another descriptor, the kernel leaves the message out.
            [0, ..] => Err(Errno::MFILE),
            [.., a, b, c, d] => Ok(u32::from_ne_bytes([a, b, c, d]).into()),
        }
    }

    /// The first call replaces the one that stopped. Each later one reuses its instruction.
    fn call(&mut self, number: c_long, arguments: &[u64]) -> Result<u64> {
        if self.lost.is_some() {
            return Err(Errno::SRCH);
        }
        let mut registers = self.saved;
        registers.set_arguments(arguments);
        self.calls += 1;
        if self.calls == 1 {
            self.tracee.set_pending_call(registers, number)?;
        } else {
            registers.rewind(number);
            self.tracee.set_registers(&registers)?;
            self.run_to_edge()?;
        }
        self.run_to_edge()?;
        self.tracee.registers()?.result().map(|value| value as u64)
    }

    fn run_to_edge(&mut self) -> Result<()> {
        loop {
            self.tracee.run_to_syscall_edge()?;
            let status = self.next_stop()?;
            match status.stop_signal() {
                Some(SYSCALL_STOP) => return Ok(()),
                Some(signal) if status.ptrace_event() != libc::PTRACE_EVENT_EXEC => {
                    self.was_stopped |= signal != libc::SIGTRAP;
                }
                _ => {
                    self.lost = Some(status);
                    return Err(Errno::SRCH);
                }
            }
        }
    }

    /// The death of a first thread is reported only after the others', so a wait could hang.
    fn next_stop(&self) -> Result<WaitStatus> {
        let thread = self.tracee.0;
        loop {
            if let Some((_, status)) = wait(Some(thread), libc::__WALL | libc::WNOHANG)? {
                return Ok(status);
            }
            proc::stat(thread).filter(|stat| stat.state != 'Z').ok_or(Errno::SRCH)?;
            std::thread::yield_now();
        }
    }
}

/// A socket with a fresh abstract name, and its `sockaddr_un`.
fn listen() -> Result<(OwnedFd, Vec<u8>)> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let listener = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::bind(&listener, &SocketAddrUnix::new_unnamed())?;
    net::listen(&listener, 1)?;
    let bound = SocketAddrUnix::try_from(net::getsockname(&listener)?)?;
    let name = bound.abstract_name().ok_or(Errno::INVAL)?;
    Ok((listener, [&(libc::AF_UNIX as u16).to_ne_bytes()[..], &[0], name].concat()))
}
