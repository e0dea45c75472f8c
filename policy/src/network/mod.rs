//! The guard on connections: the lists of hosts, and the daemons that are on record.

mod daemons;
mod pattern;

use std::sync::{PoisonError, RwLock};

use edward_core::net::{Connection, Peer, Role, Server, Transport};
use edward_core::profile::model_api;
use schemars::JsonSchema;
use serde::Deserialize;

use self::daemons::daemon_at;
pub use self::pattern::HostPattern;
use crate::rules::{Invalid, Level, RuleSet, or_default};
use crate::{About, Finding, Grant};

const MAX_LEARNED: usize = 1024;

pub struct ConnectionRule {
    pub id: &'static str,
    pub level: Level,
    pub description: &'static str,
    pub safer_way: &'static str,
}

pub const UNLISTED: ConnectionRule = ConnectionRule {
    id: "NET-HOST-UNLISTED",
    level: Level::Block,
    description: "Connecting to a host that is not on the run's list",
    safer_way: "use a host on the list, or tell the user which host you need and why",
};
pub const DENIED: ConnectionRule = ConnectionRule {
    id: "NET-HOST-DENIED",
    level: Level::Block,
    description: "Connecting to a host or a socket on the run's deny list",
    safer_way: "do without it, or tell the user why you need it",
};
pub const DAEMON: ConnectionRule = ConnectionRule {
    id: "NET-DAEMON",
    level: Level::Info,
    description: "Connecting to a container engine, or another daemon that acts outside the run",
    safer_way: "run the program directly, or tell the user what you need the daemon for",
};
pub const RULES: [&ConnectionRule; 3] = [&UNLISTED, &DENIED, &DAEMON];

/// Which hosts the run may reach. An entry is a name, `*.name`, an address or a CIDR range, with
/// an optional `:PORT`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSettings {
    /// Once there is one, the run reaches only these and the servers that it started, as `--allow-host`.
    #[serde(deserialize_with = "or_default")]
    pub allow: Vec<String>,
    /// Never reached, as `--deny-host`. An entry may also be the path of a Unix socket.
    #[serde(deserialize_with = "or_default")]
    pub deny: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct HostLists {
    pub allow: Vec<HostPattern>,
    pub deny: Vec<HostPattern>,
    /// `allow` comes from a workspace's file that is not trusted, so it must not widen another list.
    pub is_untrusted: bool,
}

impl NetworkSettings {
    pub(crate) fn lists(&self) -> Result<HostLists, Invalid> {
        let parse = |entries: &[String], parse: fn(&str) -> Result<HostPattern, String>| {
            let each = entries.iter().map(|it| parse(it).map_err(|cause| Invalid::new(it, cause)));
            each.collect::<Result<_, _>>()
        };
        Ok(HostLists {
            allow: parse(&self.allow, allowed_host)?,
            deny: parse(&self.deny, str::parse)?,
            is_untrusted: false,
        })
    }
}

/// Reads an entry of the allow list.
pub fn allowed_host(written: &str) -> Result<HostPattern, String> {
    let pattern: HostPattern = written.parse()?;
    match pattern.socket() {
        Some(_) => Err(format!("`{pattern}` is a path, and a list of hosts does not bar sockets")),
        None => Ok(pattern),
    }
}

impl HostLists {
    /// Adds the flags' entries. Returns whether they have displaced those of an untrusted file.
    pub fn add(&mut self, allow: &[HostPattern], deny: &[HostPattern]) -> bool {
        let displaces = self.is_untrusted
            && !allow.is_empty()
            && self.allow.iter().any(|it| !allow.contains(it));
        self.allow.retain(|it| !displaces && !allow.contains(it));
        self.allow.extend_from_slice(allow);
        self.deny.extend_from_slice(deny);
        displaces
    }

    pub fn is_empty(&self) -> bool {
        self.allow.is_empty() && self.deny.is_empty()
    }
}

#[derive(Debug, Default)]
pub struct HostGuard {
    lists: HostLists,
    learned: RwLock<Learned>,
}

#[derive(Debug, Default)]
struct Learned {
    /// For a known agent's own processes, and not for its tool calls.
    model_apis: Vec<HostPattern>,
    approved: Vec<HostPattern>,
}

fn add(list: &mut Vec<HostPattern>, more: impl Iterator<Item = HostPattern>) {
    for pattern in more {
        if list.len() < MAX_LEARNED && !list.contains(&pattern) {
            list.push(pattern);
        }
    }
}

impl HostGuard {
    pub fn new(lists: HostLists) -> Self {
        Self { lists, learned: RwLock::default() }
    }

    pub fn imply(&self, model_apis: &[Peer]) {
        let mut learned = self.learned.write().unwrap_or_else(PoisonError::into_inner);
        add(&mut learned.model_apis, model_apis.iter().filter_map(HostPattern::of_peer));
    }

    /// A person's yes holds for the rest of the run.
    pub fn approve(&self, grant: &Grant) {
        let hosts = grant.parts().iter().filter_map(|part| match part {
            Grant::Host(host) => host.parse().ok(),
            _ => None,
        });
        add(&mut self.learned.write().unwrap_or_else(PoisonError::into_inner).approved, hosts);
    }

    /// Whether the lists name it or leave it free, whoever is at the other end.
    pub fn admits(&self, connection: &Connection, is_agent: bool) -> bool {
        self.denial(connection).is_none() && self.is_listed(connection, is_agent)
    }

    /// Whether some port of its host may be reached.
    pub fn admits_host(&self, connection: &Connection) -> bool {
        let learned = self.learned.read().unwrap_or_else(PoisonError::into_inner);
        let mut listed =
            self.lists.allow.iter().chain(&learned.approved).chain(&learned.model_apis);
        self.denial(connection).is_none() && listed.any(|pattern| pattern.matches_host(connection))
    }

    pub fn assess(
        &self,
        connection: &Connection,
        is_agent: bool,
        rules: &RuleSet,
    ) -> Option<Finding> {
        if matches!(connection.server, Server::Own(_) | Server::Probe) {
            return None;
        }
        let finding = |rule: &ConnectionRule, why: String, remedy| {
            let reason = format!("connecting to {connection}, {why}");
            let about = About::Host(connection.to_string());
            let finding = Finding::new(rule.id, rules.level(rule.id, rule.level)?, reason, about);
            Some(Finding { safer_way: rule.safer_way.to_owned(), remedy, ..finding })
        };
        let refusal = match (self.denial(connection), daemon_at(&connection.peer)) {
            (Some(pattern), _) => {
                finding(&DENIED, format!("which the run's deny list names as {pattern}"), None)
            }
            (None, Some(kind)) => {
                let why = format!("{kind}, which acts outside the run");
                finding(&DAEMON, why, Some(Grant::Rule(DAEMON.id.to_owned())))
            }
            _ if !connection.leaves_run() || self.is_listed(connection, is_agent) => None,
            _ => {
                let why = "which is not on the run's list of hosts".to_owned();
                finding(&UNLISTED, why, Some(Grant::Host(connection.to_string())))
            }
        }?;
        // The agent does without these, so a refusal would only be a false alarm.
        let is_optional = is_agent && is_telemetry(connection) && refusal.level > Level::Info;
        Some(if is_optional { Finding { about: About::OptionalCache, ..refusal } } else { refusal })
    }

    /// What to record it as, unless it stays in the run or reaches nobody.
    pub fn role(&self, connection: &Connection, is_agent: bool) -> Option<Role> {
        Some(match connection.server {
            Server::NameServer => Role::NameServer,
            Server::Own(_) | Server::Absent | Server::Proxy | Server::Probe => return None,
            Server::Outside if daemon_at(&connection.peer).is_some() => Role::Daemon,
            Server::Outside if connection.transport == Transport::Unix => Role::Socket,
            Server::Outside
                if is_agent && (self.is_model_api(connection) || is_telemetry(connection)) =>
            {
                Role::Agent
            }
            Server::Outside => Role::Host,
        })
    }

    fn denial(&self, connection: &Connection) -> Option<&HostPattern> {
        self.lists.deny.iter().find(|pattern| pattern.matches(connection))
    }

    fn is_listed(&self, connection: &Connection, is_agent: bool) -> bool {
        let is_among = |list: &[HostPattern]| list.iter().any(|it| it.matches(connection));
        self.lists.allow.is_empty()
            || connection.transport == Transport::Unix
            || is_among(&self.lists.allow)
            || is_among(&self.learned.read().unwrap_or_else(PoisonError::into_inner).approved)
            || (is_agent && self.is_model_api(connection))
    }

    fn is_model_api(&self, connection: &Connection) -> bool {
        let learned = self.learned.read().unwrap_or_else(PoisonError::into_inner);
        learned.model_apis.iter().any(|pattern| pattern.matches(connection))
    }
}

fn is_telemetry(connection: &Connection) -> bool {
    connection.all_names().next().is_some_and(model_api::is_telemetry)
}

#[cfg(test)]
mod tests {
    use edward_core::Pid;

    use super::*;

    pub fn to(authority: &str) -> Connection {
        Connection {
            peer: Peer::of_authority(authority, 0).unwrap(),
            transport: Transport::Tcp,
            server: Server::Outside,
            names: Vec::new(),
            program: "/usr/bin/curl".into(),
            proxy: None,
        }
    }

    #[test]
    fn a_denial_beats_the_list_which_implies_only_what_the_run_needs() {
        let list = |entries: &[&str]| entries.iter().map(|it| it.parse().unwrap()).collect();
        let guard = HostGuard::new(HostLists {
            allow: list(&["*.a.test"]),
            deny: list(&["x.a.test"]),
            ..HostLists::default()
        });
        guard.imply(&[to("model.test:443").peer]);
        let served_by = |server| Connection { server, ..to("10.0.0.1:53") };
        for (connection, is_agent, refused_by) in [
            (to("y.a.test:1"), false, None),
            (to("x.a.test:1"), false, Some(DENIED.id)),
            (to("10.0.0.1:53"), false, Some(UNLISTED.id)),
            (served_by(Server::NameServer), false, None),
            (served_by(Server::Own(Pid(2))), false, None),
            (to("model.test:443"), true, None),
            (to("model.test:443"), false, Some(UNLISTED.id)),
            (to("model.test:22"), true, Some(UNLISTED.id)),
        ] {
            let finding = guard.assess(&connection, is_agent, &RuleSet::default());
            assert_eq!(finding.as_ref().map(|it| &*it.rule_id), refused_by, "{connection}");
        }
        let open = HostGuard::default();
        assert_eq!(open.assess(&to("x.a.test:1"), false, &RuleSet::default()), None);
    }
}
