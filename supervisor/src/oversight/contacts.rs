//! Puts a run's connections on record, once for each step, program and peer.

use edward_core::StepId;
use edward_core::lru::Lru;
use edward_core::net::{Connection, Contact, Role, Transport};
use edward_core::observation::Observation;
use edward_core::steps::Placement;

use super::Calls;

const REMEMBERED_CONTACTS: usize = 4096;
const MAX_UNSURE: usize = 256;

pub struct Contacts {
    recorded: Lru<Contact, ()>,
    /// glibc connects a UDP socket to each address of a name only to sort them, so these wait to
    /// see whether TCP to the same host and port follows.
    unsure: Vec<Contact>,
}

impl Default for Contacts {
    fn default() -> Self {
        Self { recorded: Lru::new(REMEMBERED_CONTACTS), unsure: Vec::new() }
    }
}

impl Contacts {
    /// Returns what is to be journalled now.
    fn add(&mut self, contact: Contact) -> Option<Contact> {
        if contact.transport == Transport::Tcp {
            let is_same = |it: &Contact| {
                (it.step, &it.program, &it.host, it.port)
                    == (contact.step, &contact.program, &contact.host, contact.port)
            };
            self.unsure.retain(|it| !is_same(it));
        }
        if self.recorded.get(&contact).is_some() {
            return None;
        }
        self.recorded.insert(contact.clone(), ());
        let may_only_sort = contact.transport == Transport::Udp
            && contact.host.is_some()
            && contact.role != Role::NameServer;
        if may_only_sort && self.unsure.len() < MAX_UNSURE {
            self.unsure.push(contact);
            return None;
        }
        Some(contact)
    }
}

impl Calls {
    pub fn record_connection(&self, placement: &Placement, connection: &Connection, refused: bool) {
        let role =
            self.engine.hosts().role(connection, placement.is_agent || placement.housekeeping);
        let Some(role) = role.or(refused.then_some(Role::Host)) else { return };
        let new = self.contacts.lock().add(Contact::new(placement.step, connection, role, refused));
        new.into_iter().for_each(|contact| self.inbox.observe(Observation::Connected(contact)));
    }

    /// Records what a step, or else the whole run, has left unsure.
    pub fn settle_connections(&self, step: Option<StepId>) {
        let has_ended = |contact: &mut Contact| step.is_none_or(|step| step == contact.step);
        let settled: Vec<_> = self.contacts.lock().unsure.extract_if(.., has_ended).collect();
        settled.into_iter().for_each(|contact| self.inbox.observe(Observation::Connected(contact)));
    }
}
