//! Whether a connection may lead to a database.
//!
//! A relay costs time, hides the peer's address and passes no descriptors, so a connection gets one
//! only on some evidence. Its first bytes then settle what it is.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use edward_core::Pid;
use edward_core::net::{Connection, Peer, Server};
use edward_policy::sql::Client;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::process::{environment_of, exec_of};
use super::servers::Listener;

const STAYS_FRESH: Duration = Duration::from_secs(2);
const MAX_REMEMBERED: usize = 1024;
const MAX_MANIFEST_BYTES: u64 = 256 << 10;
const STANDARD_PORTS: [u16; 2] = [5432, 3306];
const OTHER_SERVICES: &[u16] =
    &[22, 25, 53, 80, 443, 465, 587, 993, 3128, 6379, 8080, 8443, 9092, 9200, 9418, 27017];
const OTHER_CLIENTS: &[&str] =
    &["curl", "wget", "ssh", "git", "git-remote-http", "rsync", "chromium", "chrome"];
/// The C library asks the daemons here about users and hosts.
const SYSTEM_SOCKETS: &[&str] =
    &["/run/nscd", "/run/systemd", "/run/dbus", "/run/avahi-daemon", "/var/lib/sss"];
const LIBRARIES: &[&str] =
    &["/libpq", "/libmysql", "/libmariadb", "/asyncpg/", "/psycopg", "/pdo_mysql", "/mysqlnd"];
/// In a variable, an argument or a settings file, beside the port.
const HINTS: &[&str] = &["pg", "postgres", "mysql", "maria", "db", "database", "dsn"];
const MANIFESTS: &[&str] = &[
    ".env",
    "package.json",
    "go.mod",
    "Cargo.toml",
    "pyproject.toml",
    "requirements.txt",
    "Pipfile",
    "Gemfile",
    "composer.json",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "mix.exs",
];
const DRIVERS: &[&str] = &[
    "postgres", "mysql", "mariadb", "\"pg\"", "/pgx", "lib/pq", "pg8000", "psycopg", "asyncpg",
    "prisma",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lead {
    Possible,
    /// So it is worth a receipt if its bytes cannot be read.
    Sure,
}

#[derive(Default)]
pub struct Evidence {
    listeners: Recent<Peer, Option<Listener>>,
    clients: Recent<(Pid, u16), bool>,
    projects: Recent<PathBuf, bool>,
}

impl Evidence {
    pub fn lead(&self, connection: &Connection, process: Pid, workspace: &Path) -> Option<Lead> {
        let program = connection.program.file_name().unwrap_or_default().to_string_lossy();
        let (is_client, port) = (Client::is_on_wire(&program), connection.port());
        let is_named = match &connection.peer {
            Peer::Unix(path) if SYSTEM_SOCKETS.iter().any(|it| path.starts_with(it)) => {
                return None;
            }
            Peer::Unix(path) => is_named_for_database(&path.file_name()?.to_string_lossy()),
            Peer::Abstract(name) => is_named_for_database(name),
            Peer::Inet(address) => STANDARD_PORTS.contains(&address.port()),
            Peer::Named { .. } => return None,
        };
        let is_other_service = port.is_some_and(|port| OTHER_SERVICES.contains(&port));
        if is_client || is_named {
            return Some(Lead::Sure);
        } else if OTHER_CLIENTS.contains(&&*program) || matches!(port, Some(22 | 53 | 80 | 443)) {
            return None;
        }
        let is_possible = match (self.listener(connection), port) {
            (Some(Listener::Server(_) | Listener::Database), _) => return Some(Lead::Sure),
            _ if is_other_service => false,
            (_, Some(5433..=5439 | 6432 | 6543 | 3307..=3309 | 26257)) => true,
            (Some(Listener::Forwarder), Some(_)) => true,
            // What the run's own program passes on to a server is read when it does.
            (_, Some(port)) if !matches!(connection.server, Server::Own(_)) => {
                self.clients.get((process, port), || self.may_be_client(process, port, workspace))
            }
            _ => false,
        };
        is_possible.then_some(Lead::Possible)
    }

    pub fn listener(&self, connection: &Connection) -> Option<Listener> {
        let peer = &connection.peer;
        match connection.server {
            Server::Own(process) => Listener::of(process),
            Server::Outside => self.listeners.get(peer.clone(), || Listener::at(peer)),
            _ => None,
        }
    }

    fn may_be_client(&self, process: Pid, port: u16, workspace: &Path) -> bool {
        let (exec, port) = (exec_of(process), port.to_string());
        let names_port = |word: &[u8]| {
            let word = String::from_utf8_lossy(word).to_ascii_lowercase();
            word.split(|it: char| !it.is_ascii_digit()).any(|number| number == port)
                && HINTS.iter().any(|hint| word.contains(hint))
        };
        let loads_driver = || {
            let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
            let maps = String::from_utf8_lossy(&maps);
            LIBRARIES.iter().any(|library| maps.contains(library))
        };
        let uses_driver =
            |folder: &Path| self.projects.get(folder.to_owned(), || declares_driver(folder));
        let is_client = exec.argv.first().is_some_and(|name| {
            Client::is_on_wire(&Path::new(name).file_name().unwrap_or_default().to_string_lossy())
        });
        is_client
            || uses_driver(&exec.cwd)
            || uses_driver(workspace)
            || exec
                .argv
                .iter()
                .chain(&environment_of(process))
                .any(|word| names_port(word.as_bytes()))
            || loads_driver()
    }
}

fn is_named_for_database(socket: &str) -> bool {
    socket.contains(".s.PGSQL.") || socket.contains("mysql") || socket.contains("maria")
}

fn declares_driver(folder: &Path) -> bool {
    let declares = |name: &&str| {
        let (path, mut bytes) = (folder.join(name), Vec::new());
        if path.is_file() {
            let _ =
                File::open(path).and_then(|it| it.take(MAX_MANIFEST_BYTES).read_to_end(&mut bytes));
        }
        let text = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
        DRIVERS.iter().any(|driver| text.contains(driver))
    };
    MANIFESTS.iter().any(declares)
}

/// Answers that took a while to find.
struct Recent<K, V>(Mutex<FxHashMap<K, (Instant, V)>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + std::hash::Hash, V: Copy> Recent<K, V> {
    fn get(&self, key: K, find: impl FnOnce() -> V) -> V {
        if let Some((_, value)) = self.0.lock().get(&key).filter(|it| it.0.elapsed() < STAYS_FRESH)
        {
            return *value;
        }
        let (value, mut all) = (find(), self.0.lock());
        if all.len() == MAX_REMEMBERED {
            all.clear();
        }
        all.insert(key, (Instant::now(), value));
        value
    }
}
