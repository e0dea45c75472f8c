//! What a run connected to, one row for each host and port.

use std::collections::{BTreeMap, BTreeSet};

use edward_core::net::{Contact, Role};
use edward_core::observation::Observation;
use edward_core::{StepId, mask, text};
use edward_ledger::Run;
use serde::Serialize;

const MAX_NAMED: usize = 4;

#[derive(Clone, Serialize)]
pub struct Host {
    /// `host:port` as `--allow-host` takes it, or a socket's path.
    pub host: String,
    pub role: Role,
    pub refused: bool,
    pub transports: BTreeSet<&'static str>,
    pub addresses: BTreeSet<String>,
    pub proxies: BTreeSet<String>,
    pub programs: BTreeSet<String>,
    pub steps: BTreeSet<StepId>,
}

/// The refused first, and then by role and name.
pub fn summarise(contacts: &[Contact]) -> Vec<Host> {
    let mut hosts = BTreeMap::new();
    for contact in contacts {
        let (role, refused) = (contact.role, contact.refused);
        let host = hosts.entry((!refused, role, contact.endpoint())).or_insert_with_key(|key| {
            let (transports, addresses, proxies, programs, steps) = Default::default();
            let host = key.2.clone();
            Host { host, role, refused, transports, addresses, proxies, programs, steps }
        });
        host.transports.insert(contact.transport.name());
        host.addresses.extend(contact.host.as_ref().and(contact.address.clone()));
        host.proxies.extend(contact.proxy.map(|proxy| proxy.to_string()));
        host.programs.insert(contact.program.rsplit('/').next().unwrap_or_default().to_owned());
        host.steps.insert(contact.step);
    }
    hosts.into_values().collect()
}

/// For a digest, which leaves out the name server and sockets such as the system log's.
pub fn worth_a_look(run: &Run) -> Vec<Host> {
    let contacts = run.journal().into_iter().flatten().flatten().filter_map(|mut timed| {
        matches!(timed.observation, Observation::Connected(_)).then_some(())?;
        mask::texts_of(&mut timed.observation).into_iter().for_each(mask::in_place);
        let Observation::Connected(contact) = timed.observation else { return None };
        (contact.refused || !matches!(contact.role, Role::NameServer | Role::Socket))
            .then_some(contact)
    });
    summarise(&contacts.collect::<Vec<_>>())
}

impl Host {
    pub fn label(&self) -> &'static str {
        match self.role {
            _ if self.refused => "refused",
            Role::Host => "reached",
            Role::Daemon => "daemon",
            Role::Socket => "socket",
            Role::Agent => "agent",
            Role::NameServer => "lookup",
        }
    }

    pub fn row(&self) -> (&str, &str, String) {
        (self.label(), &self.host, self.detail())
    }

    /// `tcp to 10.0.0.1, by curl, in step 2`.
    pub fn detail(&self) -> String {
        let mut detail = few(&self.transports);
        for (joint, names) in
            [(" to", &self.addresses), (" through", &self.proxies), (", by", &self.programs)]
        {
            if !names.is_empty() {
                detail += &format!("{joint} {}", few(names));
            }
        }
        let steps = if self.steps.len() == 1 { "step" } else { "steps" };
        text::printable(&format!("{detail}, in {steps} {}", few(&self.steps))).into_owned()
    }
}

/// The first few, and how many more there are.
fn few<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(MAX_NAMED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
