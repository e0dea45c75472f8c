//! Judges on a server.

mod client;
mod cloud;
mod openai;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use cloud::Cloud;
pub(crate) use openai::OpenAi;
use sha2::{Digest, Sha256};

use crate::Identity;

/// A server's weights cannot be hashed, so its address and its name for them stand in.
fn identity(server: &str, model: &str) -> Identity {
    let hash = hex::encode(Sha256::digest(format!("{server}#{model}")));
    Identity { model: model.to_owned(), hash, runs_on: server.to_owned() }
}
