//! Assesses a connection.

use edward_core::host::Host;
use edward_core::net::Connection;
use edward_policy::files;
use edward_policy::network::{HostGuard, HostLists};

use crate::{Assessment, Attempt, Engine};

impl Engine {
    pub fn with_hosts(self, lists: HostLists) -> Self {
        Self { hosts: HostGuard::new(lists), ..self }
    }

    pub fn hosts(&self) -> &HostGuard {
        &self.hosts
    }

    pub(crate) fn assess_connection(
        &self,
        attempt: Attempt<'_>,
        connection: &Connection,
        host: &dyn Host,
    ) -> Assessment {
        let mut findings = Vec::new();
        findings.extend(self.hosts.assess(connection, attempt.caller.is_agent, &self.rules));
        findings.extend(self.read_then_sent(attempt, connection, host));
        findings.extend(self.search_upload(attempt, host));
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.level));
        Assessment::of(findings, files::Delta::none(attempt.caller), None)
    }
}
