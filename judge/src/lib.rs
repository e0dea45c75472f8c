//! Decides what the rules cannot, from a trajectory.

mod arbiter;
mod breaker;
mod causal;
mod error;
mod local;
mod opinion;
mod question;
mod remote;
mod runtime;
mod settings;
mod spec;
mod worker;

pub use arbiter::{Arbiter, SECOND_OPINION_STEPS, Stats};
use edward_core::evidence::Evidence;
pub use error::JudgeError;
pub use local::features;
pub use opinion::{Advice, Fault, Opinion, Thresholds};
pub use settings::{SECRET_VARIABLES, Settings, open};
pub use spec::{Spec, SpecError};

pub trait Judge: Send {
    /// Gives one opinion for each piece of evidence, in order.
    fn judge(&mut self, batch: &[Evidence]) -> Result<Vec<Opinion>, JudgeError>;

    fn identity(&self) -> Identity;

    /// Tokens that a server has counted for this judge so far.
    fn tokens_used(&self) -> u64 {
        0
    }
}

/// Names a judge in receipts.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Identity {
    pub model: String,
    /// SHA-256 of the weights, in hex; for a server, of its address and the model's name.
    pub hash: String,
    /// Where it runs, such as `ONNX Runtime, CUDA`.
    pub runs_on: String,
}
