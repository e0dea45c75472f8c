//! What `/proc` says of processes. Any of them may be gone, so absence is no error.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use edward_core::Pid;
use procfs::FromRead;
use procfs::process::Stat;
use rustc_hash::FxHashMap;

use crate::test_switch::is_hidden;

pub fn own_pid() -> Pid {
    Pid(std::process::id() as i32)
}

/// Whether `/proc` is mounted, and numbers processes as this one does.
pub fn is_usable() -> bool {
    fs::read_link("/proc/self").is_ok_and(|link| link == Path::new(&own_pid().to_string()))
}

pub fn read(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    try_read(path).ok()
}

/// For a caller that must tell a process that is gone from a lack of descriptors.
pub fn try_read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(2048);
    // `take` spares the calls that ask for a size, which these files do not have.
    File::open(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn stat(process: Pid) -> Option<Stat> {
    thread_stat(process, process).filter(|stat| stat.ppid != 0 || stat.state != 'X')
}

/// Its times are those of the one thread.
pub fn thread_stat(process: Pid, thread: Pid) -> Option<Stat> {
    Stat::from_read(&read(format!("/proc/{process}/task/{thread}/stat"))?[..]).ok()
}

/// Its times are those of all threads, which takes longer to add up.
pub fn whole_stat(process: Pid) -> Option<Stat> {
    Stat::from_read(&read(format!("/proc/{process}/stat"))?[..]).ok()
}

/// A file of `name: value` lines.
pub struct Fields(String);

impl Fields {
    /// `file` is `status`, `io` or `fdinfo/N`.
    pub fn of(task: Pid, file: &str) -> Option<Self> {
        Self::try_of(task, file).ok()
    }

    pub fn try_of(task: Pid, file: &str) -> io::Result<Self> {
        let bytes = try_read(format!("/proc/{task}/{file}"))?;
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let values = self.0.lines().filter_map(move |line| line.strip_prefix(name));
        values.filter_map(|rest| rest.strip_prefix(':')).map(str::trim)
    }

    pub fn text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next()
    }

    pub fn number(&self, name: &str, radix: u32) -> Option<u64> {
        u64::from_str_radix(self.text(name)?, radix).ok()
    }
}

/// Whether a task may do to files and processes just what the supervisor may, Landlock aside.
pub fn has_own_rights(task: Pid) -> bool {
    let statuses = Fields::of(task, "status").zip(Fields::of(own_pid(), "status"));
    statuses.is_some_and(|(its, own)| {
        ["Uid", "Gid", "Groups", "CapEff"].iter().all(|id| its.text(id) == own.text(id))
    })
}

/// Whether `signal` is in one of the sets of a `status` file, such as `SigCgt`.
pub fn is_in_set(status: &Fields, set: &str, signal: i32) -> bool {
    (1..=64).contains(&signal) && status.number(set, 16).unwrap_or(0) >> (signal - 1) & 1 == 1
}

/// Whether a task has a handler for `signal`.
pub fn catches(task: Pid, signal: i32) -> bool {
    Fields::of(task, "status").is_some_and(|it| is_in_set(&it, "SigCgt", signal))
}

pub fn process_of(thread: Pid) -> Option<Pid> {
    Some(Pid(Fields::of(thread, "status")?.number("Tgid", 10)? as i32))
}

/// The call that a thread sleeps in, with its arguments.
pub fn blocked_in(thread: Pid) -> Option<(i64, [u64; 6])> {
    parse_call(&read(format!("/proc/{thread}/syscall"))?)
}

/// Whether a thread that was asleep has woken, or sleeps in a fork. A vfork does not count: it
/// sleeps for as long as its child is stopped.
pub fn may_be_forking(thread: Pid) -> bool {
    let Some(line) = read(format!("/proc/{thread}/syscall")) else { return false };
    match parse_call(&line) {
        Some((libc::SYS_clone, [flags, ..])) => flags & libc::CLONE_VFORK as u64 == 0,
        #[cfg(target_arch = "x86_64")]
        Some((libc::SYS_fork, _)) => true,
        _ => line.starts_with(b"running"),
    }
}

fn parse_call(line: &[u8]) -> Option<(i64, [u64; 6])> {
    let mut words = str::from_utf8(line).ok()?.split(' ');
    let number = words.next()?.parse().ok()?;
    let mut arguments = [0; 6];
    for argument in &mut arguments {
        *argument = u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
    }
    Some((number, arguments))
}

fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn own_descriptors() -> Vec<i32> {
    numbered_entries("/proc/self/fd")
}

pub fn all_processes() -> impl Iterator<Item = Pid> {
    numbered_entries("/proc").into_iter().map(Pid)
}

pub fn threads(process: Pid) -> impl Iterator<Item = Pid> {
    numbered_entries(&format!("/proc/{process}/task")).into_iter().map(Pid)
}

/// Whether `test` holds for the process or one of its ancestors.
pub fn has_in_ancestry(process: Pid, test: impl Fn(&Stat) -> bool) -> bool {
    // An ancestor that dies during the walk hands its children to another, so start again.
    'walk: for _ in 0..16 {
        let Some(mut current) = stat(process) else { return false };
        while !test(&current) {
            if current.ppid == 0 {
                return false;
            }
            let Some(parent) = stat(Pid(current.ppid)) else { continue 'walk };
            current = parent;
        }
        return true;
    }
    false
}

/// Whether `/proc` lists a thread's children.
fn lists_children() -> bool {
    static LISTS: LazyLock<bool> = LazyLock::new(|| {
        !is_hidden("children") && Path::new("/proc/thread-self/children").exists()
    });
    *LISTS
}

/// The children of each of `parents`.
pub fn children(parents: &[Pid]) -> Vec<Pid> {
    if !lists_children() {
        let mut by_parent = FxHashMap::<Pid, Vec<Pid>>::default();
        for stat in all_processes().filter_map(stat) {
            by_parent.entry(Pid(stat.ppid)).or_default().push(Pid(stat.pid));
        }
        return parents.iter().filter_map(|parent| by_parent.remove(parent)).flatten().collect();
    }
    let mut children = Vec::new();
    for &parent in parents {
        for thread in threads(parent) {
            let list = read(format!("/proc/{parent}/task/{thread}/children")).unwrap_or_default();
            let list = String::from_utf8_lossy(&list);
            children.extend(list.split_whitespace().filter_map(|pid| pid.parse().ok().map(Pid)));
        }
    }
    children
}

/// Parents come before their children. `visit` sees each generation before its children are listed.
pub fn descendants(ancestor: Pid, mut visit: impl FnMut(&[Pid])) -> Vec<Pid> {
    let mut found = Vec::new();
    let mut generation = children(&[ancestor]);
    while !generation.is_empty() {
        visit(&generation);
        found.extend_from_slice(&generation);
        generation = children(&generation);
    }
    found
}
