//! Signs receipts and appends them.

use std::fs::File;
use std::io::{BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use edward_core::{Action, Decision, text};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::fs::{OFlags, fcntl_setfl};

use super::{
    COMMITTED, DESCRIPTION_KEY, FIRST_PREV_HASH, Receipt, VERSION, canonical, sha256,
    sha256_of_file, state,
};
use crate::error::{Doing, if_present};
use crate::lines::{self, Appender};
use crate::{Error, Journal, Result, Run, SigningKey, private, run};

/// Names a file that receives a copy of each receipt.
const AUDIT_LOG_VARIABLE: &str = "EDWARD_AUDIT_LOG";

pub struct Receipts {
    run_id: String,
    folder: PathBuf,
    key: SigningKey,
    tail: Mutex<Tail>,
}

struct Tail {
    file: Appender,
    copy: Option<(File, PathBuf)>,
    seq: u64,
    prev_hash: String,
    closed: bool,
}

impl Receipts {
    /// Starts the run's chain, or takes it up where it stops. Opens `EDWARD_AUDIT_LOG` too.
    pub fn open(run: &Run, key: SigningKey) -> Result<Self> {
        let copy = std::env::var_os(AUDIT_LOG_VARIABLE).filter(|path| !path.is_empty());
        let copy = copy.map(|path| open_copy(path.as_ref())).transpose()?;
        let file = Appender::open(run.receipts_path())?;
        let (mut seq, mut prev_hash) = (0, FIRST_PREV_HASH.to_owned());
        let (mut reader, mut line) = (BufReader::new(&file.file), Vec::new());
        while lines::read_line(&mut reader, &mut line).doing("read", &file.path)? {
            (seq, prev_hash) = (seq + 1, sha256(&line));
        }
        let tail = Mutex::new(Tail { file, copy, seq, prev_hash, closed: false });
        Ok(Self { run_id: run.id.clone(), folder: run.folder.clone(), key, tail })
    }

    /// Masks, signs and syncs. When this returns, the receipt is on disk.
    pub fn append(&self, decision: &Decision, enforced: bool) -> Result<Receipt> {
        let mut tail = self.tail.lock();
        if tail.closed && decision.action != Action::Undo {
            return Err(Error::Request(format!("run {} has ended", self.run_id)));
        }
        let mut state = state::snapshot(decision);
        if decision.action == Action::Start {
            let path = self.folder.join(run::DESCRIPTION);
            state
                .insert(DESCRIPTION_KEY.into(), sha256_of_file(&path).doing("read", &path)?.into());
        }
        let mut receipt = Receipt {
            version: VERSION,
            run_id: self.run_id.clone(),
            seq: tail.seq,
            timestamp: format!("{:.6}", Timestamp::now()),
            action: decision.action,
            rule_id: decision.rule_id.clone(),
            reason: state::reason(decision),
            step: decision.step,
            actor: decision.actor,
            enforced,
            state_hash: sha256(&canonical(&state)),
            state,
            prev_hash: tail.prev_hash.clone(),
            key_id: self.key.public().id().to_owned(),
            signature: String::new(),
        };
        let signature = self.key.sign(&canonical(&receipt)).doing("sign", &tail.file.path)?;
        receipt.signature = BASE64_STANDARD.encode(signature);
        tail.write(canonical(&receipt), decision.action)?;
        Ok(receipt)
    }

    /// Appends the closing receipt, which commits to the journal and the change log. Call
    /// `Recorder::finish` first.
    pub fn close(&self, decision: &Decision, journal: &Journal) -> Result<Receipt> {
        journal.seal();
        let mut decision = decision.clone();
        for (key, name) in COMMITTED {
            let path = self.folder.join(name);
            if let Some(hash) = if_present(sha256_of_file(&path)).doing("read", &path)? {
                decision = decision.with(key, hash);
            }
        }
        let receipt = self.append(&decision, true)?;
        let mark = self.folder.join(run::CLOSED);
        private::file().append(true).create(true).open(&mark).doing("write", &mark)?;
        Ok(receipt)
    }
}

impl Tail {
    fn write(&mut self, mut line: Vec<u8>, action: Action) -> Result<()> {
        let hash = sha256(&line);
        line.push(b'\n');
        self.file.check_in_place()?;
        self.file.append(&line)?;
        (self.seq, self.prev_hash) = (self.seq + 1, hash);
        self.closed |= action == Action::End;
        if let Some((copy, path)) = &mut self.copy
            && let Err(error) = copy.write_all(&line)
        {
            tracing::warn!("cannot copy receipts to {}: {error}", text::path(path));
            self.copy = None;
        }
        self.file.file.sync_data().doing("write", &self.file.path)
    }
}

fn open_copy(path: &Path) -> Result<(File, PathBuf)> {
    if let Some(parent) = path.parent() {
        // If this fails, so does the open, with the better message.
        let _ = std::fs::create_dir_all(parent);
    }
    // A FIFO that nobody reads would hold the launch for ever.
    let mut options = private::file();
    let file = options.append(true).create(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
    let file =
        file.open(path).and_then(|file| Ok(fcntl_setfl(&file, OFlags::APPEND).map(|()| file)?));
    Ok((file.doing("open EDWARD_AUDIT_LOG,", path)?, path.to_owned()))
}
