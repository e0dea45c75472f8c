//! What a run may not read.

use std::fmt::Debug;

use crate::Target;

pub trait Hiding: Debug + Send + Sync {
    /// Whether the content of this file is kept from the run. A folder's names never are.
    fn hides(&self, target: &Target) -> bool;

    /// Whether a hidden file could be started as a program.
    fn hides_a_program(&self) -> bool;
}
