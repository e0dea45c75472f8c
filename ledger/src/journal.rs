//! The step journal: what the run was seen to do, in order.

use edward_core::observation::Timed;
use edward_core::{mask, text};
use parking_lot::Mutex;

pub use crate::lines::Records;
use crate::lines::{self, Appender};
use crate::{Result, Run};

pub(crate) const FILE: &str = "journal.jsonl";
const VERSION: u64 = 1;
const MAX_TEXT_BYTES: usize = 64 << 10;

pub struct Journal {
    /// `None` once the closing receipt has committed to the file.
    file: Mutex<Option<Appender>>,
}

impl Journal {
    pub fn create(run: &Run) -> Result<Self> {
        let file = Appender::with_header(run.folder.join(FILE), VERSION)?;
        Ok(Self { file: Mutex::new(Some(file)) })
    }

    /// Stores an observation with its secrets masked.
    pub fn observe(&self, timed: &Timed) -> Result<()> {
        let mut timed = timed.clone();
        mask::texts_of(&mut timed.observation).into_iter().for_each(make_storable);
        let mut line = Vec::new();
        lines::push(&mut line, &timed);
        self.file.lock().as_mut().map_or(Ok(()), |file| file.append(&line))
    }

    /// Later records are dropped.
    pub(crate) fn seal(&self) {
        self.file.lock().take();
    }
}

fn make_storable(text: &mut String) {
    *text = text::clip(&mask::secrets(text), MAX_TEXT_BYTES).to_string();
}

impl Run {
    /// The journal so far. It can be read while the run is live.
    pub fn journal(&self) -> Result<Records<Timed>> {
        Records::after_header(&self.folder.join(FILE), VERSION)
    }
}
