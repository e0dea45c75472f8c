//! Signed receipts: one a decision, each chained to the one before.

mod chain;
mod ending;
mod state;
mod verify;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use edward_core::{Action, Actor, StepId};
use ring::digest::{Context, SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::chain::Receipts;
pub use self::ending::{Ending, Outcome};
pub use self::verify::{Integrity, Problem, Verification, verify};
use crate::lines::Records;
use crate::{PublicKey, Result, Run, changes, git, journal};

pub const FILE: &str = "receipts.jsonl";
const VERSION: u64 = 1;
const FIRST_PREV_HASH: &str = "0000000000000000000000000000000000000000000000000000000000000000";
/// The key in the opening receipt's `state` by which it commits to the run's description.
const DESCRIPTION_KEY: &str = "run_sha256";
/// The files that the closing receipt commits to, each under its key in `state`.
const COMMITTED: [(&str, &str); 3] = [
    ("journal_sha256", journal::FILE),
    ("changes_sha256", changes::FILE),
    ("git_sha256", git::FILE),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub version: u64,
    pub run_id: String,
    pub seq: u64,
    pub timestamp: String,
    pub action: Action,
    pub rule_id: String,
    pub reason: String,
    pub step: StepId,
    pub actor: Actor,
    pub enforced: bool,
    pub state: Map<String, Value>,
    pub state_hash: String,
    pub prev_hash: String,
    pub key_id: String,
    /// Empty only while the receipt is being signed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub signature: String,
}

impl Run {
    pub fn receipts_path(&self) -> PathBuf {
        self.folder.join(FILE)
    }

    /// Checks the receipts, the description and, once the run has ended, the journal and the change log.
    pub fn verify(&self, keys: &[PublicKey]) -> Result<Verification> {
        verify(&self.receipts_path(), keys, Some(&self.folder))
    }

    /// The receipts so far, unchecked.
    pub fn receipts(&self) -> Result<Records<Receipt>> {
        Records::open(&self.receipts_path())
    }
}

/// The RFC 8785 form.
fn canonical(value: &impl Serialize) -> Vec<u8> {
    serde_json_canonicalizer::to_vec(value).expect("JSON values have text keys and finite numbers")
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

fn sha256_of_file(path: &Path) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
    let mut hasher = Context::new(&SHA256);
    loop {
        let block = reader.fill_buf()?;
        let length = block.len();
        if length == 0 {
            return Ok(hex::encode(hasher.finish()));
        }
        hasher.update(block);
        reader.consume(length);
    }
}
