//! What a thread that sleeps in a system call is waiting for.

use std::time::Duration;

use edward_core::Pid;
use rustix::time::{ClockId, clock_gettime};

use crate::proc::{self, Fields};

/// The calls that only x86-64 has. Elsewhere they get numbers that no call has.
#[cfg(target_arch = "x86_64")]
const LEGACY: [i64; 3] = [libc::SYS_poll, libc::SYS_select, libc::SYS_epoll_wait];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: [i64; 3] = [-2, -3, -4];
const POLL: i64 = LEGACY[0];
const SELECT: i64 = LEGACY[1];
const EPOLL_WAIT: i64 = LEGACY[2];
const MAX_ARRAY_BYTES: u64 = 1024;

pub struct Blocked {
    thread: Pid,
    number: i64,
    arguments: [u64; 6],
}

impl Blocked {
    pub fn of(thread: Pid) -> Option<Self> {
        let (mut number, arguments) = proc::blocked_in(thread)?;
        // A call that a pause interrupted goes on under another number, with its old arguments.
        if number == libc::SYS_restart_syscall {
            number = match arguments {
                [0..=7, 0..=1, ..] => libc::SYS_clock_nanosleep,
                [(8..), 1..=8, ..] => POLL,
                _ => return None,
            };
        }
        Some(Self { thread, number, arguments })
    }

    /// Whether the call does nothing but sleep.
    pub fn is_sleep(&self) -> bool {
        [libc::SYS_nanosleep, libc::SYS_clock_nanosleep].contains(&self.number)
    }

    /// The descriptors that it waits to read from.
    pub fn descriptors(&self) -> Vec<u64> {
        let [first, second, ..] = self.arguments;
        match self.number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg => {
                vec![first]
            }
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 | EPOLL_WAIT => {
                let info = Fields::of(self.thread, &format!("fdinfo/{first}"));
                let lines = info.iter().flat_map(|info| info.all("tfd"));
                lines.filter_map(|line| line.split(' ').next()?.parse().ok()).collect()
            }
            libc::SYS_ppoll | POLL => {
                let bytes = self.read(first, second.saturating_mul(8));
                let entries = bytes.as_chunks::<8>().0.iter();
                let wanted = entries.filter(|entry| entry[4] & libc::POLLIN as u8 != 0);
                wanted.map(|entry| u64::from_le_bytes(*entry) & 0xffff_ffff).collect()
            }
            libc::SYS_pselect6 | SELECT => {
                let set = self.read(second, first.div_ceil(8));
                let wanted = (0..set.len() * 8).filter(|fd| set[fd / 8] & 1 << (fd % 8) != 0);
                wanted.map(|fd| fd as u64).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The longest that it may still sleep, where it has a time limit.
    pub fn timeout(&self) -> Option<Duration> {
        let [first, second, third, fourth, fifth, _] = self.arguments;
        let millis = |count: u64| u64::try_from(count as i32).ok().map(Duration::from_millis);
        let until = |address, is_wall_clock| {
            let now =
                clock_gettime(if is_wall_clock { ClockId::Realtime } else { ClockId::Monotonic });
            Some(self.seconds(address)?.saturating_sub(Duration::from_secs(now.tv_sec as u64)))
        };
        match self.number {
            libc::SYS_nanosleep => self.seconds(first),
            libc::SYS_clock_nanosleep if second == libc::TIMER_ABSTIME as u64 => {
                until(third, first == libc::CLOCK_REALTIME as u64)
            }
            libc::SYS_clock_nanosleep | libc::SYS_ppoll => self.seconds(third),
            POLL => millis(third),
            libc::SYS_epoll_pwait | EPOLL_WAIT => millis(fourth),
            libc::SYS_epoll_pwait2 => self.seconds(fourth),
            libc::SYS_pselect6 | SELECT => self.seconds(fifth),
            libc::SYS_futex => match second as i32 & libc::FUTEX_CMD_MASK {
                libc::FUTEX_WAIT => self.seconds(fourth),
                libc::FUTEX_WAIT_BITSET => {
                    until(fourth, second as i32 & libc::FUTEX_CLOCK_REALTIME != 0)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The first field of a `timespec` or a `timeval`. A null pointer gives `None`.
    fn seconds(&self, address: u64) -> Option<Duration> {
        Some(Duration::from_secs(u64::from_ne_bytes(*self.read(address, 8).first_chunk()?)))
    }

    fn read(&self, address: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length.min(MAX_ARRAY_BYTES) as usize];
        let read = crate::sys::process::read_memory(self.thread, address, &mut bytes);
        bytes.truncate(read.unwrap_or(0));
        bytes
    }
}
