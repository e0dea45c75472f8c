//! Who is at the other end of the socket, and whether they may be.

use std::os::unix::net::UnixStream;

use edward_core::Pid;
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{Uid, User};

const UNKNOWN: &str = "edward cannot tell which process is asking; \
    run this command in the same container as the run";
const STRANGER: &str = "only the user who started a run can control it";
const SUPERVISED: &str = "a process under edward cannot control a run; a person must, from outside";

/// The kernel's word on who gave an order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub uid: u32,
    pub pid: Pid,
    /// The login name, or `uid N` where there is none.
    pub user: String,
}

impl Peer {
    pub(super) fn admit(
        stream: &UnixStream,
        in_tree: &dyn Fn(Pid) -> bool,
    ) -> Result<Self, &'static str> {
        let credentials = getsockopt(stream, sockopt::PeerCredentials).map_err(|_| UNKNOWN)?;
        let (uid, pid) = (Uid::from_raw(credentials.uid()), Pid(credentials.pid()));
        if uid != Uid::effective() && !uid.is_root() {
            return Err(STRANGER);
        }
        if in_tree(pid) || edward_interceptor::is_supervised(pid) {
            return Err(SUPERVISED);
        }
        // A process that has exited passes those tests, and its child may hold the connection.
        if !is_alive(pid) {
            return Err(UNKNOWN);
        }
        let user = User::from_uid(uid).ok().flatten();
        let user = user.map_or_else(|| format!("uid {uid}"), |user| user.name);
        Ok(Self { uid: uid.as_raw(), pid, user })
    }
}

fn is_alive(pid: Pid) -> bool {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    after_name.trim_ascii_start().first().is_some_and(|state| !b"ZX".contains(state))
}
