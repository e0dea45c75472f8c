//! How the state folder keeps its keys.

use std::fs::{self, File};
use std::path::PathBuf;

use edward_core::text;

use crate::error::{Doing, if_present};
use crate::key::read_pem;
use crate::{Error, Home, PublicKey, Result, SigningKey, private};

/// Holds a private key as PEM text. It must never reach the agent.
pub const SIGNING_KEY_VARIABLE: &str = "EDWARD_SIGNING_KEY";

impl Home {
    /// Holds the private key and nothing else, so that it can be hidden from the agent.
    pub fn key_folder(&self) -> PathBuf {
        self.path().join("key")
    }

    pub fn key_path(&self) -> PathBuf {
        self.key_folder().join("private.pem")
    }

    pub fn public_key_path(&self) -> PathBuf {
        self.path().join("public.pem")
    }

    fn retired_keys_folder(&self) -> PathBuf {
        self.path().join("retired-keys")
    }

    /// The key in `EDWARD_SIGNING_KEY`, else the stored one, which is made on first use.
    /// Afterwards `public.pem` is its public half.
    pub fn signing_key(&self) -> Result<SigningKey> {
        let given = given_key()?;
        let current = || if given.is_some() { Ok(given.clone()) } else { self.stored_key() };
        if let Some(key) = current()?.filter(|key| self.is_published(key.public())) {
            return Ok(key);
        }
        let _lock = self.lock()?;
        let key = match current()? {
            Some(key) => key,
            None => self.store_new_key()?,
        };
        self.publish(key.public())?;
        Ok(key)
    }

    /// Whether `signing_key` would only read a file.
    pub fn has_stored_key(&self) -> bool {
        std::env::var_os(SIGNING_KEY_VARIABLE).is_none() && self.key_path().exists()
    }

    /// Makes a new key, and gives it with the one that it retires.
    pub fn rotate_key(&self) -> Result<(PublicKey, Option<PublicKey>)> {
        let _lock = self.lock()?;
        let old = self.stored_key().ok().flatten().map(|key| key.public().clone());
        if let Some(old) = &old {
            self.retire(old)?;
        }
        let new = self.store_new_key()?.public().clone();
        self.publish(&new)?;
        Ok((new, old))
    }

    /// The current public key and each earlier one.
    pub fn public_keys(&self) -> Vec<PublicKey> {
        let retired = fs::read_dir(self.retired_keys_folder()).into_iter().flatten().flatten();
        let paths = [self.public_key_path()].into_iter().chain(retired.map(|entry| entry.path()));
        paths.filter_map(|path| PublicKey::read(&path).ok()).collect()
    }

    fn stored_key(&self) -> Result<Option<SigningKey>> {
        let path = self.key_path();
        let pem = match read_pem(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => None,
            other => if_present(other).doing("read", &path)?,
        };
        let Some(pem) = pem else { return Ok(None) };
        SigningKey::from_pem(&pem).map(Some).ok_or_else(|| Error::BadKey {
            origin: text::path(&path).to_string(),
            half: "private",
            advice: "`edward keygen` makes a new one, and old receipts still verify",
        })
    }

    fn store_new_key(&self) -> Result<SigningKey> {
        let (key, path) = (SigningKey::generate(), self.key_path());
        self.make_folder(&self.key_folder())?;
        private::replace(&path, key.to_pem().as_bytes(), 0o600).doing("write", &path)?;
        Ok(key)
    }

    fn is_published(&self, key: &PublicKey) -> bool {
        read_pem(&self.public_key_path()).is_ok_and(|pem| pem == key.to_pem())
    }

    fn publish(&self, key: &PublicKey) -> Result<()> {
        if self.is_published(key) {
            return Ok(());
        }
        let path = self.public_key_path();
        if let Ok(previous) = PublicKey::read(&path) {
            self.retire(&previous)?;
        }
        private::replace(&path, key.to_pem().as_bytes(), 0o644).doing("write", &path)
    }

    fn retire(&self, key: &PublicKey) -> Result<()> {
        self.make_folder(&self.retired_keys_folder())?;
        let path = self.retired_keys_folder().join(format!("{}.pem", key.id()));
        private::replace(&path, key.to_pem().as_bytes(), 0o644).doing("write", &path)
    }

    /// Held while a key is made or published, as several first runs may race.
    fn lock(&self) -> Result<File> {
        self.make_folder(self.path())?;
        let folder = File::open(self.path()).doing("open", self.path())?;
        folder.lock().doing("lock", self.path())?;
        Ok(folder)
    }
}

fn given_key() -> Result<Option<SigningKey>> {
    // CI systems set a secret that a job may not see to the empty string.
    let Some(pem) = std::env::var_os(SIGNING_KEY_VARIABLE).filter(|pem| !pem.is_empty()) else {
        return Ok(None);
    };
    SigningKey::from_pem(&pem.to_string_lossy()).map(Some).ok_or_else(|| Error::BadKey {
        origin: SIGNING_KEY_VARIABLE.to_owned(),
        half: "private",
        advice: "set it to the text that `edward keygen --print` gives, not to a path",
    })
}
