//! What the inspection of a call found.

use edward_core::Operation;
use rustix::io::Errno;

use crate::call::{Opening, Recipients, SyscallArgs};
use crate::reply::Responder;

pub enum Inspection {
    /// The call changes nothing that has a name, or is bound to fail. It goes on.
    Nothing,
    /// The call is not made, and returns this.
    Answered(Result<i64, Errno>),
    /// The call fails with this error, and the caller is told why.
    Refused(Errno, String),
    Event(Operation, SyscallArgs),
    /// An open that needs no decision, and that the supervisor has to make.
    Opens(Opening),
    /// A call on a socket that needs no decision, and that edward still has a part in.
    Deferred(Box<dyn FnOnce(Responder)>),
    /// A signal to a process group that has members outside the tree.
    SignalsGroup {
        recipients: Recipients,
        signal: i32,
    },
    Exits(i32),
}
