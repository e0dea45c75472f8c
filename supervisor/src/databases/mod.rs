//! What a live run finds out about database servers, their clients and migrations.

pub mod evidence;
mod live;
pub mod process;
pub mod servers;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use self::evidence::Evidence;
use self::live::Launch;

const MAX_SAID: usize = 256;

/// What the connections to databases share.
#[derive(Default)]
pub struct Taps {
    pub evidence: Evidence,
    pub launch: Launch,
    said: Mutex<FxHashSet<String>>,
    /// Each step and public server that a person has said yes to.
    pub approved: Mutex<FxHashSet<String>>,
}

impl Taps {
    pub fn is_news(&self, line: &str) -> bool {
        let mut said = self.said.lock();
        said.len() < MAX_SAID && said.insert(line.to_owned())
    }
}
