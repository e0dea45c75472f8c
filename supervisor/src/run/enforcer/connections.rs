//! What the supervisor knows of a run's network, by which it names each connection.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use edward_core::net::{Connection, Peer, Server, Transport};
use edward_core::profile::{Profile, model_api};
use edward_core::{Exec, Operation, Pid, text};
use edward_network::names::Names;
use edward_network::{proxy, resolved};
use edward_policy::rules::Process;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Enforcer;
use crate::oversight::Pending;

pub const DNS_PORT: u16 = 53;
/// The ports to which Go and musl connect a UDP socket to learn an address's route. glibc takes
/// the service's own, or 0.
const PROBE_PORTS: [u16; 3] = [9, DNS_PORT, 65535];
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
/// How long the run's end waits for relays that still hold what a client sent.
const LAST_BYTES: Duration = Duration::from_secs(2);

pub struct Network {
    /// A list of hosts is being enforced.
    pub is_enforced: bool,
    pub names: Arc<Mutex<Names>>,
    /// Where each port of the metering proxy leads.
    metered: Vec<(SocketAddr, Peer)>,
    /// The server behind each relay, since a client may connect to its `getpeername` again.
    pub relayed: Arc<Mutex<FxHashMap<SocketAddr, SocketAddr>>>,
    /// Each relay holds a copy until its server has all that the client sent.
    pub sending: Arc<()>,
    own_proxies: OnceLock<Vec<Peer>>,
    /// Those of the process that connected last, until the next exec.
    latest_proxies: Mutex<Option<(Pid, Vec<Peer>)>>,
    agents: Mutex<Agents>,
}

#[derive(Default)]
struct Agents {
    running: Vec<Pid>,
    /// Those whose settings have been read. The run may have changed them since.
    read: Vec<&'static str>,
}

impl Network {
    pub fn new(is_enforced: bool, metered: Vec<(SocketAddr, Peer)>) -> Self {
        let (names, relayed, sending, own_proxies, latest_proxies, agents) = Default::default();
        Self { is_enforced, names, metered, relayed, sending, own_proxies, latest_proxies, agents }
    }

    pub fn finish(&self) {
        let start = Instant::now();
        while Arc::strong_count(&self.sending) > 1 && start.elapsed() < LAST_BYTES {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn names_of(&self, peer: &Peer, process: Pid) -> Vec<String> {
        let line = || {
            let words = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
            String::from_utf8_lossy(&words).into_owned()
        };
        peer.address().map(|it| self.names.lock().of(it, process, line)).unwrap_or_default()
    }

    /// Returns whether the caller named a relay's address in place of the peer's.
    pub fn identify(&self, connection: &mut Connection, process: Pid) -> bool {
        let Peer::Inet(named) = connection.peer else {
            if connection.peer == Peer::Unix(resolved::SOCKET.into()) && connection.leaves_run() {
                connection.server = Server::NameServer;
            }
            return false;
        };
        let is_tcp = connection.transport == Transport::Tcp;
        let behind = self.relayed.lock().get(&named).copied().filter(|_| is_tcp);
        let address = behind.unwrap_or(named);
        connection.peer = Peer::Inet(address);
        if let Some((_, upstream)) = self.metered.iter().find(|it| is_tcp && it.0 == address) {
            (connection.peer, connection.proxy) = (upstream.clone(), Some(address));
        }
        connection.names = self.names_of(&connection.peer, process);
        let is_name_server =
            address.port() == DNS_PORT && self.names.lock().is_name_server(address.ip());
        connection.server = match connection.server {
            _ if is_name_server => Server::NameServer,
            // That server was judged when the relay was made.
            Server::Absent if behind.is_some() => Server::Proxy,
            Server::Outside if is_tcp && is_among(self.own_proxies(), connection) => Server::Proxy,
            server => server,
        };
        behind.is_some()
    }

    /// Whether a UDP `connect` is a resolver's, which tries each address of a name to sort them.
    /// Where it takes the service's port, that shows only if the lists bar this address and not another.
    pub fn is_probe(&self, connection: &Connection, admits: impl Fn(&Connection) -> bool) -> bool {
        let (Peer::Inet(address), Transport::Udp) = (&connection.peer, connection.transport) else {
            return false;
        };
        let (port, name) = (address.port(), connection.names.first());
        let others =
            || name.map(|it| self.names.lock().alternatives(address.ip(), it)).unwrap_or_default();
        let is_admitted = |other| {
            admits(&Connection {
                peer: Peer::Inet(SocketAddr::new(other, port)),
                ..connection.clone()
            })
        };
        match port {
            _ if matches!(connection.server, Server::NameServer | Server::Own(_)) => false,
            0 => true,
            _ if PROBE_PORTS.contains(&port) => !others().is_empty(),
            // On loopback edward sees whether anything listens.
            _ if address.ip().is_loopback() => false,
            _ => !admits(connection) && others().into_iter().any(is_admitted),
        }
    }

    /// Whether edward's environment or the caller's names this peer as a proxy.
    pub fn is_proxy(&self, connection: &Connection, process: Pid) -> bool {
        let is_its_own = || {
            let mut latest = self.latest_proxies.lock();
            latest.take_if(|(of, _)| *of != process);
            let (_, proxies) = latest.get_or_insert_with(|| {
                let entries = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
                (process, proxy::named_by(entries.split(|&byte| byte == 0)))
            });
            is_among(proxies, connection)
        };
        connection.transport == Transport::Tcp
            && match connection.server {
                Server::Proxy => is_among(self.own_proxies(), connection),
                Server::Outside => connection.proxy.is_none() && is_its_own(),
                _ => false,
            }
    }

    fn own_proxies(&self) -> &[Peer] {
        self.own_proxies.get_or_init(|| {
            let entries: Vec<_> =
                env::vars_os().map(|(name, value)| [name, value].join("=".as_ref())).collect();
            proxy::named_by(entries.iter().map(|entry| entry.as_bytes()))
        })
    }
}

fn is_among(proxies: &[Peer], connection: &Connection) -> bool {
    proxies.iter().any(|proxy| match proxy {
        Peer::Named { host, port } => {
            connection.port() == Some(*port) && connection.names.contains(host)
        }
        proxy => *proxy == connection.peer,
    })
}

impl Enforcer {
    /// Learns the model API of a known agent that is about to start.
    pub(super) fn note_exec(&self, pending: &Pending) {
        let Operation::Exec(exec) = &pending.event.operation else { return };
        self.network.latest_proxies.lock().take();
        let Some(profile) = pending.placement.is_agent.then(|| Profile::of(exec)).flatten() else {
            return;
        };
        let mut apis: Vec<_> = profile.vendor_hosts().collect();
        let (process, mut agents) = (pending.event.process, self.network.agents.lock());
        agents.running.retain(|it| *it != process && Path::new(&format!("/proc/{it}")).exists());
        // An agent must not choose its own allowance by starting another with a base URL.
        if agents.running.is_empty() {
            let is_first = !agents.read.contains(&profile.name);
            agents.read.extend(is_first.then_some(profile.name));
            apis.extend(chosen_apis(profile, exec, pending, is_first));
        }
        agents.running.push(process);
        // A base URL may lead to the metering proxy, where a connection counts as one to its upstream.
        let metered =
            self.network.metered.iter().filter(|(port, _)| apis.contains(&Peer::Inet(*port)));
        apis.extend(metered.map(|(_, upstream)| upstream.clone()).collect::<Vec<_>>());
        self.calls.engine.hosts().imply(&apis);
    }
}

fn chosen_apis(
    profile: &Profile,
    exec: &Exec,
    pending: &Pending,
    reads_settings: bool,
) -> Vec<Peer> {
    let entries: Vec<String> =
        pending.environment().into_iter().filter_map(|it| it.into_string().ok()).collect();
    let variable = |name: &str| {
        entries
            .iter()
            .find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
            .filter(|it| !it.is_empty())
    };
    let mut apis = model_api::chosen_by_variables(&entries);
    // A prompt has spaces, and may quote any URL.
    let options = exec
        .argv
        .iter()
        .filter_map(|it| it.to_str())
        .filter(|it| !it.contains(char::is_whitespace));
    apis.extend(options.flat_map(model_api::named_in));
    for path in profile.model_settings(&variable).iter().filter(|it| reads_settings && it.is_file())
    {
        let mut bytes = Vec::new();
        let _ = File::open(path).and_then(|it| it.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes));
        apis.extend(model_api::named_in(&text::decode(&bytes)));
    }
    apis
}
