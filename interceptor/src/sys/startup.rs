//! What the process was started with, before Rust's runtime changed it.

use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use super::process::OnlyThread;
use super::signal::set_ignored;

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static CLOSED_STDIO: AtomicU8 = AtomicU8::new(0);

/// The runtime ignores SIGPIPE and opens `/dev/null` on closed standard descriptors.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    let ignored = set_ignored(libc::SIGPIPE, true);
    set_ignored(libc::SIGPIPE, ignored);
    SIGPIPE_WAS_IGNORED.store(ignored, Relaxed);
    for fd in 0..3 {
        // SAFETY: F_GETFD changes nothing.
        if unsafe { libc::fcntl(fd, libc::F_GETFD) } == -1 {
            CLOSED_STDIO.fetch_or(1 << fd, Relaxed);
        }
    }
}

/// For a child that is about to exec.
pub fn restore() {
    std::hint::black_box(&BEFORE_MAIN);
    set_ignored(libc::SIGPIPE, SIGPIPE_WAS_IGNORED.load(Relaxed));
    for fd in (0..3).filter(|fd| CLOSED_STDIO.load(Relaxed) & 1 << fd != 0) {
        // SAFETY: F_SETFD touches no memory, and closes nothing before the exec.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Moves a variable to the heap and wipes its value from `/proc/self/environ`.
pub fn conceal_variable(only_thread: &OnlyThread, name: &OsStr) {
    let Ok(c_name) = std::ffi::CString::new(name.as_bytes()) else { return };
    // SAFETY: no other thread can use the environment. `getenv` gives a writable C string, to which
    // nothing refers once the variable is removed.
    unsafe {
        let original = libc::getenv(c_name.as_ptr());
        if original.is_null() {
            return;
        }
        let value = CStr::from_ptr(original).to_owned();
        libc::unsetenv(c_name.as_ptr());
        if only_thread.environment.contains(&(original as u64)) {
            original.write_bytes(0, value.count_bytes());
        }
        libc::setenv(c_name.as_ptr(), value.as_ptr(), 1);
    }
}

/// Renames a forked helper, command line included, so that `pkill edward` does not reach it.
pub fn retitle(only_thread: &OnlyThread, title: &CStr) {
    let _ = nix::sys::prctl::set_name(title);
    let Range { start, end } = only_thread.arguments;
    if start == 0 || end <= start {
        return;
    }
    let first = std::ptr::with_exposed_provenance_mut::<u8>(start as usize);
    // SAFETY: the kernel says that these writable bytes hold the arguments. No other thread exists,
    // and the standard library keeps only raw pointers to them.
    let arguments = unsafe { std::slice::from_raw_parts_mut(first, (end - start) as usize) };
    let length = title.count_bytes().min(arguments.len() - 1);
    arguments.fill(0);
    arguments[..length].copy_from_slice(&title.to_bytes()[..length]);
}
