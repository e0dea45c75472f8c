//! How an answer gets back to a stopped thread, on either back end.

mod answer;
mod mailbox;
mod responder;

pub use self::answer::Answer;
pub use self::mailbox::Mailbox;
pub use self::responder::Responder;
