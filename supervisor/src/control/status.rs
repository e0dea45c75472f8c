//! What `edward ps` shows of a run. It is saved, so that it outlives the supervisor.

use std::path::Path;
use std::{fs, io};

use edward_core::observation::Usage;
use serde::{Deserialize, Serialize};

const FILE: &str = "status.json";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub steps: u64,
    pub usage: Usage,
    pub refusals: u64,
    pub paused: Option<Paused>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paused {
    pub rule_id: String,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    #[serde(flatten)]
    status: Status,
}

impl Status {
    pub fn load(run_folder: &Path) -> Option<Self> {
        let saved: Saved = serde_json::from_slice(&fs::read(run_folder.join(FILE)).ok()?).ok()?;
        (saved.version == VERSION).then_some(saved.status)
    }

    pub(super) fn save(&self, run_folder: &Path) -> io::Result<()> {
        let draft = run_folder.join(FILE).with_extension("new");
        fs::write(&draft, serde_json::to_vec(&Saved { version: VERSION, status: self.clone() })?)?;
        fs::rename(draft, run_folder.join(FILE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/status-v1");
        let status = Status::load(&folder).unwrap();
        assert_eq!((status.steps, status.usage.tokens(), status.refusals), (12, 1050, 1));
        assert_eq!(status.paused.unwrap().rule_id, "USER-PAUSE");
    }
}
