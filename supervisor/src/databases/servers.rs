//! Finds the program on this machine that listens where a connection leads.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::Pid;
use edward_core::net::Peer;

use super::process::name_of;

const SERVERS: &[&str] = &["postgres", "postmaster", "mysqld", "mariadbd"];
/// These stand in front of a server.
const POOLERS: &[&str] = &[
    "pgbouncer",
    "pgcat",
    "pgpool",
    "odyssey",
    "proxysql",
    "maxscale",
    "mysqlrouter",
    "cloud-sql-proxy",
    "cloud_sql_proxy",
];
/// These lead anywhere, often to a database.
const FORWARDERS: &[&str] = &[
    "docker-proxy",
    "rootlessport",
    "rootlesskit",
    "pasta",
    "ssh",
    "autossh",
    "socat",
    "kubectl",
    "haproxy",
];
/// Only setting up a data folder makes one of these.
const MARKERS: [&str; 3] = ["PG_VERSION", "mysql.ibd", "mysql/db.frm"];
const LISTENING: &str = "0A";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Server(Pid),
    /// Something that speaks for a database, or a server that cannot be inspected.
    Database,
    Forwarder,
}

impl Listener {
    pub fn of(process: Pid) -> Option<Self> {
        match name_of(process).as_str() {
            name if SERVERS.contains(&name) => Some(Self::Server(process)),
            name if POOLERS.contains(&name) => Some(Self::Database),
            name => FORWARDERS.contains(&name).then_some(Self::Forwarder),
        }
    }

    /// It reads a little of every process, so the answer is worth keeping for a while.
    pub fn at(peer: &Peer) -> Option<Self> {
        let entries = fs::read_dir("/proc").ok()?.flatten();
        let processes =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid));
        let mut candidates = processes.filter_map(|it| Some((it, Self::of(it)?))).peekable();
        candidates.peek()?;
        let sockets = sockets_at(peer);
        sockets.first()?;
        candidates.find_map(|(process, listener)| match held_by(process) {
            Some(held) => {
                match (sockets.iter().filter(|it| held.contains(&it.0)).count(), listener) {
                    (0, _) => None,
                    // Another server has the same port on another address.
                    (count, Self::Server(_)) if count < sockets.len() => Some(Self::Database),
                    _ => Some(listener),
                }
            }
            // Another user's descriptors are hidden, so all that is left to go by is the user.
            None => {
                let user = fs::metadata(format!("/proc/{process}")).ok()?.uid();
                sockets.iter().any(|it| it.1 == user).then_some(Self::Forwarder)
            }
        })
    }
}

/// The file that shows who made the data of a server, which works from within its data folder.
pub fn data_marker(server: Pid) -> Option<PathBuf> {
    let link = PathBuf::from(format!("/proc/{server}/cwd"));
    let folder = fs::read_link(&link).ok()?;
    let id = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    // In a container the same path is another folder.
    let is_here =
        |name: &&str| id(&link.join(name)).is_some_and(|it| Some(it) == id(&folder.join(name)));
    MARKERS.into_iter().find(is_here).map(|name| folder.join(name))
}

/// Each listening socket, as a descriptor's link names it, and its user.
fn sockets_at(peer: &Peer) -> Vec<(PathBuf, u32)> {
    let rows = |table: &str| {
        let lines = File::open(format!("/proc/net/{table}"))
            .into_iter()
            .flat_map(|it| BufReader::new(it).lines());
        lines
            .map_while(Result::ok)
            .skip(1)
            .map(|line| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>())
    };
    let name = |inode: &str| PathBuf::from(format!("socket:[{inode}]"));
    match peer {
        Peer::Inet(address) => {
            let port = format!(":{:04X}", address.port());
            // The kernel lists those that listen first.
            let listening =
                |table| rows(table).take_while(|row| row.len() > 9 && row[3] == LISTENING);
            let all =
                listening("tcp").chain(listening("tcp6")).filter(|row| row[1].ends_with(&port));
            all.filter_map(|row| Some((name(&row[9]), row[7].parse().ok()?))).collect()
        }
        Peer::Unix(path) => {
            let user = path.metadata().map_or(u32::MAX, |it| it.uid());
            let is_it = |bound: &Path| {
                bound.file_name() == path.file_name() && edward_host::real_path(bound) == *path
            };
            let listening = rows("unix").filter(|row| row.len() > 7 && row[3] == "00010000");
            listening
                .filter(|row| is_it(row[7..].join(" ").as_ref()))
                .map(|row| (name(&row[6]), user))
                .collect()
        }
        Peer::Named { .. } | Peer::Abstract(_) => Vec::new(),
    }
}

fn held_by(process: Pid) -> Option<Vec<PathBuf>> {
    let links = fs::read_dir(format!("/proc/{process}/fd")).ok()?.flatten();
    Some(links.filter_map(|link| fs::read_link(link.path()).ok()).collect())
}
