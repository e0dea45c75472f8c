//! The sockets of daemons that act outside the run on a client's behalf, as data.

use std::path::Path;

use edward_core::net::Peer;

const ENGINE: &str = "a container engine";
const MACHINES: &str = "a manager of virtual machines";
const SERVICES: &str = "the service manager";
const BUS: &str = "a message bus";
const TERMINALS: &str = "a terminal multiplexer";

/// By how the socket's path ends. A `*` ends a name that starts so.
const DAEMONS: &[(&str, &str)] = &[
    ("docker.sock", ENGINE),
    ("docker.raw.sock", ENGINE),
    ("docker-cli.sock", ENGINE),
    ("dockershim.sock", ENGINE),
    ("cri-dockerd.sock", ENGINE),
    ("podman.sock", ENGINE),
    ("containerd.sock*", ENGINE),
    ("crio.sock", ENGINE),
    ("buildkitd.sock", ENGINE),
    ("lxd/unix.socket*", ENGINE),
    ("incus/unix.socket*", ENGINE),
    ("libvirt/*", MACHINES),
    ("multipass_socket", MACHINES),
    ("snapd.socket", "a package manager"),
    ("daemon-socket/socket", "a package manager"),
    ("systemd/private", SERVICES),
    ("systemd/io.systemd.Manager", SERVICES),
    ("supervisor.sock", SERVICES),
    (".pm2/rpc.sock", SERVICES),
    ("dbus/system_bus_socket", BUS),
    ("user/*/bus", BUS),
    ("tmux-*/*", TERMINALS),
    ("screen/S-*/*", TERMINALS),
];

/// What kind of daemon serves this socket.
pub fn daemon_at(peer: &Peer) -> Option<&'static str> {
    let Peer::Unix(path) = peer else { return None };
    DAEMONS.iter().find(|(end, _)| ends_with(path, end)).map(|(_, kind)| *kind)
}

fn ends_with(path: &Path, end: &str) -> bool {
    let mut names = path.iter().rev().map(|name| name.to_str().unwrap_or_default());
    end.rsplit('/').all(|wanted| {
        names.next().is_some_and(|name| match wanted.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == wanted,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_is_known_wherever_its_socket_is() {
        for (path, kind) in [
            ("/run/user/1000/docker.sock", Some(ENGINE)),
            ("/run/user/1000/bus", Some(BUS)),
            ("/tmp/tmux-0/default", Some(TERMINALS)),
            ("/run/postgresql/.s.PGSQL.5432", None),
            ("/tmp/bus", None),
        ] {
            assert_eq!(daemon_at(&Peer::Unix(path.into())), kind, "{path}");
        }
    }
}
