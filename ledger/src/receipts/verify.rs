//! Checks a chain of receipts, and names the first line that is not as it was signed.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;
use std::{fmt, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use edward_core::{Action, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    COMMITTED, DESCRIPTION_KEY, FIRST_PREV_HASH, Receipt, VERSION, canonical, sha256,
    sha256_of_file,
};
use crate::error::{Doing, if_present};
use crate::lines::{self, MAX_LINE_BYTES};
use crate::{Error, PublicKey, Result};

/// Signatures are checked this many at a time, on every core.
const BATCH_LINES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Integrity {
    Intact,
    /// Intact so far, but with no closing receipt, or with a last line that is cut short.
    Open {
        torn: bool,
    },
    Altered {
        line: u64,
        problem: Problem,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    Removed,
    NotAReceipt,
    Edited,
    Dropped,
    Reordered,
    Repeated,
    OtherKey,
    OtherRun,
    AfterEnd,
    JournalChanged,
    ChangeLogChanged,
    DescriptionChanged,
    /// Soundly signed, in a format of this version. `verify` turns it into an error.
    Newer(u64),
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Removed => "is missing: the file was removed",
            Self::NotAReceipt => "was edited or put in: it is not a receipt",
            Self::Edited => "does not match its signature: it was edited, or signed by another key",
            Self::Dropped => "is not the next receipt: the one that belongs here was dropped",
            Self::Reordered => "was reordered: the receipt that belongs here comes later",
            Self::Repeated => "repeats an earlier receipt",
            Self::OtherKey => "was signed by another key",
            Self::OtherRun => "comes from another chain",
            Self::Newer(_) => "was written by a newer edward",
            Self::AfterEnd => "follows the closing receipt, which only an undo may do",
            Self::JournalChanged => "commits to a journal that has since been edited or removed",
            Self::DescriptionChanged => {
                "commits to a run.json that has since been edited or removed"
            }
            Self::ChangeLogChanged => {
                "commits to a change log that has since been edited or removed"
            }
        })
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut receipts = text::count(self.receipts as usize, "receipt");
        if self.runs > 1 {
            receipts = format!("{receipts} of {} runs", self.runs);
        }
        match &self.verdict {
            Integrity::Intact if self.journal_checked => {
                write!(formatter, "intact: {receipts} and the journal")
            }
            Integrity::Intact => write!(formatter, "intact: {receipts}"),
            Integrity::Open { torn: false } => {
                write!(formatter, "intact so far: {receipts}, but no closing one")
            }
            Integrity::Open { torn: true } => {
                write!(formatter, "intact so far: {receipts}, then a line that is cut short")
            }
            Integrity::Altered { line, problem } => {
                write!(formatter, "altered: line {line} {problem}")
            }
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Verification {
    #[serde(flatten)]
    pub verdict: Integrity,
    /// How many were found sound.
    pub receipts: u64,
    pub runs: usize,
    /// Whether a journal was there to check against the closing receipt.
    pub journal_checked: bool,
}

/// Checks the receipts of one run or, as in an `EDWARD_AUDIT_LOG`, of several. With `run_folder`
/// they must be that run's alone, and its journal must be the one that they commit to.
pub fn verify(path: &Path, keys: &[PublicKey], run_folder: Option<&Path>) -> Result<Verification> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && run_folder.is_some() => {
            let verdict = Integrity::Altered { line: 1, problem: Problem::Removed };
            return Ok(Verification { verdict, receipts: 0, runs: 0, journal_checked: false });
        }
        other => other.doing("read", path)?,
    };
    let mut reader = BufReader::new(file);
    let run_id = run_folder.and_then(|folder| crate::Run::open(folder).ok()).map(|run| run.id);
    let mut walk = Walk { run_id, ..Walk::default() };
    let mut verdict = walk.read(&mut reader, path, keys)?;
    let mut journal_checked = false;
    if let (Some(folder), Some((line, state))) = (run_folder, &walk.closing)
        && !matches!(verdict, Integrity::Altered { line: first, .. } if first <= *line)
    {
        journal_checked = true;
        if let Some(problem) = broken_commitment(folder, state)? {
            verdict = Integrity::Altered { line: *line, problem };
        }
    }
    if let (Some(folder), Some(signed)) = (run_folder, &walk.description)
        && !has_hash(&folder.join(crate::run::DESCRIPTION), signed)?
    {
        verdict = Integrity::Altered { line: 1, problem: Problem::DescriptionChanged };
    }
    Ok(Verification { verdict, receipts: walk.sound, runs: walk.chains.len(), journal_checked })
}

fn broken_commitment(folder: &Path, state: &Map<String, Value>) -> Result<Option<Problem>> {
    let problems = [Problem::JournalChanged, Problem::ChangeLogChanged, Problem::ChangeLogChanged];
    for ((key, name), problem) in COMMITTED.into_iter().zip(problems) {
        let (Some(signed), path) = (state.get(key), folder.join(name)) else { continue };
        if !has_hash(&path, signed)? {
            return Ok(Some(problem));
        }
    }
    Ok(None)
}

fn has_hash(path: &Path, signed: &Value) -> Result<bool> {
    Ok(if_present(sha256_of_file(path)).doing("read", path)?.as_deref() == signed.as_str())
}

/// A line whose signature holds.
struct Signed {
    receipt: Receipt,
    hash: String,
    /// As edward writes it. Another spelling of the same JSON is sound if the chain vouches for it.
    is_canonical: bool,
}

struct Chain {
    next_seq: u64,
    hash: String,
    key_id: String,
    closed: bool,
    /// Whether edward spelled the first line, and so all.
    is_canonical: bool,
}

#[derive(Default)]
struct Walk {
    run_id: Option<String>,
    chains: HashMap<String, Chain>,
    sound: u64,
    /// The hash of `run.json`, where the opening receipt gives one.
    description: Option<Value>,
    /// The line and state of the closing receipt.
    closing: Option<(u64, Map<String, Value>)>,
    /// Whether the last sound line was not spelled as edward spells.
    respelled: bool,
}

impl Walk {
    fn read(
        &mut self,
        reader: &mut impl BufRead,
        path: &Path,
        keys: &[PublicKey],
    ) -> Result<Integrity> {
        loop {
            let batch = Batch::read(reader).doing("read", path)?;
            for signed in batch.check(keys) {
                let line = self.sound + 1;
                let place = signed.as_ref().ok().map(|it| self.next_place(&it.receipt.run_id));
                let Err(problem) = signed.and_then(|signed| self.follow(signed)) else {
                    self.sound = line;
                    continue;
                };
                return Ok(match problem {
                    Problem::OtherRun if self.respelled => {
                        Integrity::Altered { line: line - 1, problem: Problem::Edited }
                    }
                    Problem::Dropped if place.is_some_and(|place| is_anywhere(path, &place)) => {
                        Integrity::Altered { line, problem: Problem::Reordered }
                    }
                    Problem::Newer(version) => {
                        return Err(Error::Newer { path: path.to_owned(), version });
                    }
                    problem => Integrity::Altered { line, problem },
                });
            }
            if let Some(torn) = batch.end {
                return Ok(self.conclude(&torn));
            }
        }
    }

    fn next_place(&self, run_id: &str) -> Position {
        let seq = self.chains.get(run_id).map_or(0, |chain| chain.next_seq);
        Position { run_id: run_id.to_owned(), seq }
    }

    fn follow(&mut self, signed: Signed) -> Result<(), Problem> {
        let Signed { receipt, hash, is_canonical } = signed;
        let is_undo = receipt.action == Action::Undo;
        let is_foreign = match &self.run_id {
            Some(id) => *id != receipt.run_id,
            // Several runs may share a file, but each begins at its beginning.
            None => receipt.seq > 0 && self.sound > 0 && !self.chains.contains_key(&receipt.run_id),
        };
        if is_foreign {
            return Err(Problem::OtherRun);
        }
        let chain = self.chains.entry(receipt.run_id).or_insert_with(|| Chain {
            next_seq: 0,
            hash: FIRST_PREV_HASH.to_owned(),
            key_id: receipt.key_id.clone(),
            closed: false,
            is_canonical,
        });
        let problems = [
            // The key may have been rotated before an undo, but not during a run.
            (receipt.key_id != chain.key_id && !is_undo, Problem::OtherKey),
            (receipt.seq < chain.next_seq, Problem::Repeated),
            (receipt.seq > chain.next_seq, Problem::Dropped),
            (receipt.prev_hash != chain.hash, Problem::OtherRun),
            (chain.is_canonical && !is_canonical, Problem::Edited),
            (chain.closed && !is_undo, Problem::AfterEnd),
        ];
        if let Some((_, problem)) = problems.into_iter().find(|(holds, _)| *holds) {
            return Err(problem);
        }
        (chain.next_seq, chain.hash) = (receipt.seq + 1, hash);
        self.respelled = !is_canonical;
        if receipt.action == Action::Start {
            self.description = receipt.state.get(DESCRIPTION_KEY).cloned();
        }
        if receipt.action == Action::End {
            chain.closed = true;
            self.closing = Some((self.sound + 1, receipt.state));
        }
        Ok(())
    }

    fn conclude(&self, torn: &[u8]) -> Integrity {
        let closed = !self.chains.is_empty() && self.chains.values().all(|chain| chain.closed);
        let undo = br#"{"action":"undo""#;
        let may_follow_end = undo.starts_with(torn) || torn.starts_with(undo);
        match torn {
            [] if closed => Integrity::Intact,
            _ if closed && self.run_id.is_some() && !may_follow_end => {
                Integrity::Altered { line: self.sound + 1, problem: Problem::AfterEnd }
            }
            _ => Integrity::Open { torn: !torn.is_empty() },
        }
    }
}

#[derive(Deserialize, PartialEq)]
struct Position {
    run_id: String,
    seq: u64,
}

fn is_anywhere(path: &Path, position: &Position) -> bool {
    let mut places = lines::Records::<Position>::open(path).into_iter().flatten().flatten();
    places.any(|other| other == *position)
}

struct Batch {
    lines: Vec<Vec<u8>>,
    /// At the end of the file: the torn line there, which is empty if there is none.
    end: Option<Vec<u8>>,
}

impl Batch {
    fn read(reader: &mut impl BufRead) -> std::io::Result<Self> {
        let (mut batch, mut bytes) = (Self { lines: Vec::new(), end: None }, 0);
        while batch.end.is_none() && batch.lines.len() < BATCH_LINES && bytes < MAX_LINE_BYTES {
            let mut line = Vec::new();
            if !lines::read_line(reader, &mut line)? {
                // A line that lacks only its newline is whole, and one of garbage is not torn.
                let parsed = serde_json::from_slice::<Value>(&line);
                if parsed.is_err_and(|error| error.is_eof()) && (line.len() as u64) < MAX_LINE_BYTES
                {
                    batch.end = Some(line);
                    break;
                }
                batch.end = Some(Vec::new());
            }
            bytes += line.len() as u64;
            batch.lines.push(line);
        }
        Ok(batch)
    }

    fn check(&self, keys: &[PublicKey]) -> Vec<Result<Signed, Problem>> {
        let check = |lines: &[Vec<u8>]| -> Vec<_> {
            lines.iter().map(|line| check_signature(line, keys)).collect()
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let share = self.lines.len().div_ceil(cores).max(16);
        thread::scope(|scope| {
            let workers: Vec<_> =
                self.lines.chunks(share).map(|lines| scope.spawn(move || check(lines))).collect();
            workers.into_iter().flat_map(|worker| worker.join().expect("no check panics")).collect()
        })
    }
}

fn check_signature(line: &[u8], keys: &[PublicKey]) -> Result<Signed, Problem> {
    let mut object: Map<String, Value> =
        serde_json::from_slice(line).map_err(|_| Problem::NotAReceipt)?;
    let is_canonical = canonical(&object) == line;
    let receipt = Receipt::deserialize(&object).map_err(|_| Problem::NotAReceipt)?;
    object.remove("signature");
    let (message, signature) = (canonical(&object), BASE64_STANDARD.decode(&receipt.signature));
    let key = keys.iter().find(|key| key.id() == receipt.key_id).ok_or(Problem::OtherKey)?;
    if !signature.is_ok_and(|signature| key.signed(&message, &signature))
        || receipt.state_hash != sha256(&canonical(&receipt.state))
    {
        return Err(Problem::Edited);
    }
    if receipt.version > VERSION {
        return Err(Problem::Newer(receipt.version));
    }
    Ok(Signed { receipt, hash: sha256(line), is_canonical })
}
