//! The waits in a tree that something is going to end: a timer, or a peer that is alive.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

use edward_core::Pid;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::blocked::Blocked;
use crate::proc::{self, Fields};
use crate::{descriptors, traffic};

const MAX_THREADS: usize = 1024;

/// It compares equal for as long as it is the same wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    /// `wakings` is how often the thread has gone to sleep.
    Timer { thread: Pid, wakings: u64 },
    /// A client may wake many times a second while it waits, so this goes by the socket.
    Peer { socket: u64, received: u64 },
}

/// A timer that runs for longer than `horizon` is taken to have no end.
pub fn find(processes: &[Pid], horizon: Duration) -> Vec<Wait> {
    let mut waits = Vec::new();
    // Each socket that is waited on, and whether its thread waits for nothing else.
    let mut awaited = FxHashMap::<u64, bool>::default();
    let threads = processes.iter().flat_map(|&it| proc::threads(it).map(move |one| (it, one)));
    for (process, thread) in threads.take(MAX_THREADS) {
        let Some(call) = Blocked::of(thread) else { continue };
        // Idle worker threads wait with time limits too, and nothing follows when those pass.
        if (call.is_sleep() || thread == process) && call.timeout().is_some_and(|it| it <= horizon)
        {
            let status = Fields::of(thread, "status");
            let wakings = status.and_then(|it| it.number("voluntary_ctxt_switches", 10));
            waits.extend(wakings.map(|wakings| Wait::Timer { thread, wakings }));
        }
        let watched = call.descriptors();
        // Standard input is no peer, even where it is a socket.
        for socket in watched.iter().filter(|fd| **fd != 0).filter_map(|&fd| socket(thread, fd)) {
            *awaited.entry(socket).or_default() |= watched.len() == 1;
        }
    }
    if !awaited.is_empty() {
        waits.extend(on_peers(processes, &awaited));
    }
    waits
}

fn socket(thread: Pid, fd: u64) -> Option<u64> {
    let file = fs::metadata(format!("/proc/{thread}/fd/{fd}")).ok()?;
    file.file_type().is_socket().then(|| file.ino())
}

fn on_peers(processes: &[Pid], awaited: &FxHashMap<u64, bool>) -> Vec<Wait> {
    let mut links = traffic::links(&awaited.keys().copied().collect());
    // An event loop also watches the idle connections of its pool.
    links.retain(|link| link.may_be_owed_a_reply || awaited[&link.socket]);
    if links.iter().any(|link| link.peer.is_some()) {
        // A peer in the tree shows for itself whether it works or waits.
        let is_stopped = |it: &Pid| proc::stat(*it).is_some_and(|stat| stat.state == 'T');
        let unable = proc::all_processes().filter(is_stopped).chain(processes.iter().copied());
        let unable: FxHashSet<u64> = unable.flat_map(descriptors::sockets).collect();
        links.retain(|link| link.peer.is_none_or(|peer| !unable.contains(&peer)));
    }
    links.iter().map(|link| Wait::Peer { socket: link.socket, received: link.received }).collect()
}
