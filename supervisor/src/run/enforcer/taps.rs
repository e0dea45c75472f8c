//! Which connections are read on their way to the server.

mod examiner;

use std::sync::Arc;

use edward_core::net::Connection;
use edward_network::database::DatabaseTap;
use edward_network::relay::Tap;

use self::examiner::Examiner;
use super::Enforcer;
use crate::oversight::Pending;

impl Enforcer {
    /// Call it before the run's first event.
    pub fn watch_databases(&self) {
        let databases = self.calls.engine.databases();
        databases.origins().recall(self.memory.database_marks());
        databases.go_live(Box::new(self.calls.taps.launch));
    }

    /// Asked for each stream that is not a name server's or a proxy's, on the receiving thread.
    pub(super) fn tap_for(
        self: &Arc<Self>,
        pending: &Pending,
        connection: &Connection,
    ) -> Option<Box<dyn Tap>> {
        let (process, workspace) =
            (pending.event.process, &self.calls.engine.guard().places().workspace);
        let lead = self.calls.taps.evidence.lead(connection, process, workspace)?;
        let examiner =
            Examiner::new(Arc::clone(self), pending.placement, process, connection.clone(), lead);
        Some(Box::new(DatabaseTap::new(examiner)))
    }
}
