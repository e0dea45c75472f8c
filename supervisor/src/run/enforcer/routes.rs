//! Chooses how each connection is made if it is allowed, and judges what is asked of a proxy.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use edward_core::net::{Connection, Peer, Server, Transport};
use edward_core::steps::Placement;
use edward_core::{Event, Operation};
use edward_engine::{Attempt, Mode, Resolution, resolve};
use edward_interceptor::Route;
use edward_network::dns::{self, Resolved, StreamTap};
use edward_network::proxy::ProxyTap;
use edward_network::relay::{self, Tap};
use edward_network::resolved::VarlinkTap;
use edward_policy::files::Caller;
use edward_policy::rules::NoProcess;

use super::Enforcer;
use super::connections::DNS_PORT;
use crate::oversight::{Notice, Pending};
use crate::reporter::refusal_line;

/// nscd answers from memory that it shares, which edward cannot see.
const NAME_CACHE: &str = "nscd/socket";

impl Enforcer {
    /// Completes the connection in a call's event, and gives the call its route.
    pub(super) fn route(self: &Arc<Self>, pending: &mut Pending) {
        let (process, is_connect) = (pending.event.process, pending.is_connect());
        let is_agent = pending.attempt().caller.is_agent;
        let Operation::Connect(connection) = &mut pending.event.operation else { return };
        let is_redirected = self.network.identify(connection, process);
        let admits = |it: &Connection| self.calls.engine.hosts().admits(it, is_agent);
        if is_connect && self.network.is_probe(connection, admits) {
            connection.server = Server::Probe;
        }
        let connection = connection.clone();
        let route = match self.choose_route(pending, &connection) {
            Route::Direct if is_redirected => self.relay(&connection, None),
            route => route,
        };
        pending.set_route(route);
    }

    fn choose_route(self: &Arc<Self>, pending: &Pending, connection: &Connection) -> Route {
        let (network, Event { process, .. }) = (&self.network, &pending.event);
        let caller = pending.attempt().caller;
        let is_barred = || {
            network.is_enforced && !self.calls.engine.hosts().admits(connection, caller.is_agent)
        };
        let (names, asker) = (Arc::clone(&network.names), *process);
        let learn = move |answer: Resolved| names.lock().learn(asker, answer);
        // A name server of the run's own could give any name any address.
        let asks_for_names = connection.port() == Some(DNS_PORT)
            && matches!(connection.server, Server::NameServer | Server::Outside);
        let ends_with = |end: &str| matches!(&connection.peer, Peer::Unix(path) if path.ends_with(Path::new(end)));
        match (connection.transport, connection.server) {
            // A probe that fails sorts its address last, which is right only if no port is open there.
            (_, Server::Probe) if is_barred() => {
                match self.calls.engine.hosts().admits_host(connection) {
                    true => Route::Mute,
                    false => Route::Closed,
                }
            }
            // A client that waits for the run's own server gets the error that it expects.
            (Transport::Tcp, Server::Absent) if is_barred() => Route::Closed,
            (Transport::Udp, _) if asks_for_names => Route::Lookup(Arc::new(move |answer| {
                dns::read_answer(answer).into_iter().for_each(&learn)
            })),
            (Transport::Udp | Transport::Icmp, _) => Route::Direct,
            (Transport::Tcp, _) if asks_for_names => {
                self.relay(connection, Some(Box::new(StreamTap::new(learn))))
            }
            (Transport::Unix, Server::NameServer) => {
                self.relay(connection, Some(Box::new(VarlinkTap::new(learn))))
            }
            // glibc then asks the name server itself.
            _ if ends_with(NAME_CACHE) && network.is_enforced => Route::Closed,
            // A run's control socket goes by who connects, and the metering proxy is edward's own.
            _ if ends_with(crate::control::SOCKET) || connection.proxy.is_some() => Route::Direct,
            _ if network.is_proxy(connection, *process) => {
                let (this, proxy, placement) =
                    (Arc::clone(self), connection.clone(), pending.placement);
                let gate = move |asked| this.judge_proxied(&proxy, asked, caller, &placement);
                self.relay(connection, Some(Box::new(ProxyTap::new(gate))))
            }
            _ => match self.tap_for(pending, connection) {
                Some(tap) => self.relay(connection, Some(tap)),
                None => Route::Direct,
            },
        }
    }

    fn relay(&self, connection: &Connection, tap: Option<Box<dyn Tap>>) -> Route {
        let (relayed, sending) =
            (Arc::clone(&self.network.relayed), Arc::clone(&self.network.sending));
        let to = connection.peer.clone();
        let serve = move |client, server| {
            let own = rustix::net::getsockname(&client).and_then(SocketAddr::try_from).ok();
            if let (Some(own), Peer::Inet(behind)) = (own, to) {
                relayed.lock().insert(own, behind);
            }
            relay::pump(client, server, tap, sending);
            own.map(|own| relayed.lock().remove(&own));
        };
        Route::Relay { to: connection.peer.clone(), serve: Box::new(serve) }
    }

    /// Runs on the relay's thread. A request that cannot be read is judged as one for the proxy itself.
    fn judge_proxied(
        &self,
        proxy: &Connection,
        asked: Option<Peer>,
        caller: Caller,
        placement: &Placement,
    ) -> Result<(), String> {
        let mut connection = Connection { server: Server::Outside, ..proxy.clone() };
        if let (Some(peer), &Peer::Inet(address)) = (asked, &proxy.peer) {
            connection.names = self.network.names_of(&peer, caller.process);
            (connection.peer, connection.proxy) = (peer, Some(address));
        }
        let (calls, operation) = (&*self.calls, Operation::Connect(connection.clone()));
        let attempt = Attempt { caller, operation: &operation, process: &NoProcess };
        let mut assessment = calls.engine.assess(attempt, &calls.host);
        self.note_needs(&mut assessment.findings);
        // No call is held here that could wait for a person.
        let mode = if self.mode == Mode::Ask { Mode::Enforce } else { self.mode };
        let resolution = resolve(&assessment.findings, mode);
        calls.record_connection(placement, &connection, resolution != Resolution::Allow);
        if let Resolution::Deny(finding) = resolution {
            if let Some(notice) = Notice::refusing(&finding, placement.step) {
                calls.deny_unheld(placement, caller.process, &notice);
            }
            return Err(refusal_line(&finding.decision(placement.step)));
        }
        let notices = assessment.findings.iter().filter_map(|it| Notice::of(it, placement.step));
        notices.for_each(|notice| calls.note(placement, &notice));
        calls.engine.commit(assessment.delta, &calls.host);
        Ok(())
    }
}
