//! Which connections are read on their way to the server.

use std::sync::Arc;

use edward_core::net::Connection;
use edward_network::relay::Tap;

use super::Enforcer;
use crate::oversight::Pending;

impl Enforcer {
    /// Asked for each stream that is not a name server's or a proxy's, on the receiving thread.
    pub(super) fn tap_for(
        self: &Arc<Self>,
        _pending: &Pending,
        _connection: &Connection,
    ) -> Option<Box<dyn Tap>> {
        None
    }
}
