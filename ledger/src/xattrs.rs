//! Extended attributes, which include access control lists and capabilities.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use edward_core::text;
use rustix::fs::XattrFlags;
use serde::{Deserialize, Serialize};

/// The kernel's limit for a value, and for the list of names.
const MAX_BYTES: usize = 1 << 16;

/// Escaped names, with their values in base64.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Xattrs(BTreeMap<String, String>);

impl Xattrs {
    /// Those that this user may read. A symlink is not followed.
    pub fn of(path: &Path) -> Self {
        if !rustix::fs::llistxattr_query(path).is_ok_and(|length| length > 0) {
            return Self::default();
        }
        let (mut names, mut value) = (vec![0u8; MAX_BYTES], vec![0u8; MAX_BYTES]);
        let length = rustix::fs::llistxattr(path, &mut names[..]).unwrap_or(0);
        let names = names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty());
        let pairs = names.filter_map(|name| {
            let length = rustix::fs::lgetxattr(path, name, &mut value[..]).ok()?;
            Some((text::escape(name).into_owned(), BASE64_STANDARD.encode(&value[..length])))
        });
        Self(pairs.collect())
    }

    pub fn if_any(path: &Path) -> Option<Self> {
        Some(Self::of(path)).filter(|xattrs| !xattrs.0.is_empty())
    }

    /// Sets all that it can, and gives the first failure. A symlink is followed.
    pub fn set(&self, path: &Path) -> io::Result<()> {
        let results = self.0.iter().map(|(name, value)| {
            let value = BASE64_STANDARD.decode(value).map_err(io::Error::other)?;
            Ok(rustix::fs::setxattr(path, text::unescape(name), &value, XattrFlags::empty())?)
        });
        results.fold(Ok(()), Result::and)
    }

    /// Turns the attributes at `path` from `now` into these.
    pub fn replace(&self, now: &Self, path: &Path) -> io::Result<()> {
        for name in now.0.keys().filter(|name| !self.0.contains_key(*name)) {
            rustix::fs::removexattr(path, text::unescape(name))?;
        }
        let mut missing = self.clone();
        missing.0.retain(|name, value| now.0.get(name) != Some(value));
        missing.set(path)
    }
}
