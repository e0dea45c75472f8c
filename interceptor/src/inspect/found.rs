//! Where a name in a call leads.

use edward_core::Target;
use rustix::fs::Statx;

use super::stat::{facts, into_path};
use crate::miss::{Miss, only_if};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Named,
    /// A pipe, a socket, or a file that is deleted or was never linked.
    Nameless,
    /// On a file system that only the caller's mount namespace has.
    Private,
}

pub struct Found {
    pub target: Target,
    pub standing: Standing,
    /// Reached through a descriptor of the caller's, `/dev/stdout` included.
    pub by_descriptor: bool,
}

impl Found {
    pub fn at(path: Vec<u8>, stat: Option<&Statx>) -> Self {
        let target = Target::new(into_path(path), stat.map(facts));
        Self { target, standing: Standing::Named, by_descriptor: false }
    }

    pub fn named(self) -> Result<Target, Miss> {
        only_if(self.standing == Standing::Named).map(|()| self.target)
    }
}
