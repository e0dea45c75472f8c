//! Lets `edward diff` recognise the secrets that a run knew, once nothing else knows them.
//!
//! A fingerprint is 48 bits of an HMAC. Its key lies beside the signing key, so a run's folder
//! gives no way even to test a guess.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use edward_core::mask::{self, SecretValues};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Run, private};

const FILE: &str = "fingerprints.json";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    /// The bucket, the length and the fingerprint of each spelling of each secret.
    values: Vec<(u16, usize, u64)>,
    /// The fingerprints of each secret file's lines.
    files: Vec<Vec<u64>>,
}

struct Key {
    key: hmac::Key,
    seed: u64,
}

impl Key {
    fn path(run_folder: &Path) -> PathBuf {
        run_folder.parent().unwrap_or(run_folder).with_file_name("key/fingerprints")
    }

    fn read(path: &Path) -> io::Result<Self> {
        let mut key = Self { key: hmac::Key::new(hmac::HMAC_SHA256, &fs::read(path)?), seed: 0 };
        key.seed = key.fingerprint(b"seed");
        Ok(key)
    }

    fn read_or_make(run_folder: &Path) -> io::Result<Self> {
        let path = Self::path(run_folder);
        Self::read(&path).or_else(|_| {
            let mut bytes = [0; 32];
            SystemRandom::new().fill(&mut bytes).map_err(|_| io::ErrorKind::Other)?;
            private::folder().recursive(true).create(path.with_file_name(""))?;
            let draft = path.with_extension(run_folder.file_name().unwrap_or_default());
            private::file().write(true).create(true).open(&draft)?.write_all(&bytes)?;
            // Of two runs that get here at once, the first one's key stays.
            let _ = fs::hard_link(&draft, &path);
            fs::remove_file(draft).and_then(|()| Self::read(&path))
        })
    }

    fn fingerprint(&self, bytes: &[u8]) -> u64 {
        let tag = hmac::sign(&self.key, bytes);
        tag.as_ref()[..6].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    }

    /// Cheap enough to compute at each byte of a text. It rules out nearly all of them.
    fn bucket(&self, text: &[u8]) -> u16 {
        xxh3_64_with_seed(&text[..text.len().min(mask::MIN_BYTES)], self.seed) as u16 >> 4
    }
}

/// Keeps a run's fingerprints up to date.
#[derive(Default)]
pub(crate) struct Writer {
    written: usize,
}

impl Writer {
    /// After a failure, the next call tries again.
    pub fn catch_up(&mut self, run_folder: &Path) {
        let known = mask::known_count();
        if known != self.written && write(run_folder, &mask::known_values()).is_ok() {
            self.written = known;
        }
    }
}

fn write(run_folder: &Path, secrets: &SecretValues) -> io::Result<()> {
    let key = Key::read_or_make(run_folder)?;
    let values = secrets.spellings().map(|it| (key.bucket(it), it.len(), key.fingerprint(it)));
    let line = |hash: &u64| key.fingerprint(&hash.to_le_bytes());
    let files = secrets.files().iter().map(|lines| lines.iter().map(line).collect());
    let stored = Stored { version: VERSION, values: values.collect(), files: files.collect() };
    let (path, draft) = (run_folder.join(FILE), run_folder.join(FILE).with_extension("new"));
    let mut file = private::file().write(true).create(true).truncate(true).open(&draft)?;
    file.write_all(&serde_json::to_vec(&stored)?)?;
    fs::rename(draft, path)
}

pub struct Fingerprints {
    key: Key,
    by_bucket: FxHashMap<u16, Vec<(usize, u64)>>,
    files: Vec<FxHashSet<u64>>,
}

impl Run {
    /// `None` where the run knew no secret or changed no file, or the key is gone.
    pub fn fingerprints(&self) -> Option<Fingerprints> {
        let stored: Stored =
            serde_json::from_slice(&fs::read(self.folder.join(FILE)).ok()?).ok()?;
        let mut by_bucket = FxHashMap::<_, Vec<_>>::default();
        for (bucket, length, fingerprint) in stored.values {
            by_bucket.entry(bucket).or_default().push((length, fingerprint));
        }
        let files = stored.files.into_iter().map(FxHashSet::from_iter).collect();
        Some(Fingerprints { key: Key::read(&Key::path(&self.folder)).ok()?, by_bucket, files })
    }
}

impl Fingerprints {
    /// Masks from now on whichever of the run's secrets are in `text`.
    pub fn learn_from(&self, text: &str) {
        let Self { key, by_bucket, files } = self;
        mask::learn(SecretValues::recognised(text, |rest| {
            let matches = |&&(length, fingerprint): &&(usize, u64)| {
                rest.get(..length).is_some_and(|it| key.fingerprint(it) == fingerprint)
            };
            by_bucket.get(&key.bucket(rest))?.iter().filter(matches).map(|it| it.0).max()
        }));
        mask::learn(SecretValues::recognised_files(text, files, |line| {
            key.fingerprint(&line.to_le_bytes())
        }));
    }
}
