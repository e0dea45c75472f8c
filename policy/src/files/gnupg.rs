//! What gpg writes beside its keys in order to sign or verify.

use std::path::Path;

use edward_core::{FileKind, WriteMode};

use super::boundaries::Access;
use super::classifier::Subject;
use super::names::matches_any;
use super::paths;

const LOCKS: &[&str] = &[".#lk*", "*.lock"];
/// Opened for writing even to look a key up. They are saved like any found file.
const DATABASES: &[&str] = &["trustdb.gpg", "public-keys.d/pubring.db"];

/// Whether the call is gpg's housekeeping in `folder`, its home, and changes no key or setting.
pub fn is_housekeeping(folder: &Path, subject: &Subject<'_>, access: Access) -> bool {
    let Some(rest) = paths::inside(subject.path, folder) else { return false };
    let name = rest.file_name().unwrap_or_default();
    let kind = match access {
        Access::Create(kind) => Some(kind),
        _ => subject.facts.map(|facts| facts.kind),
    };
    match (kind, access) {
        (Some(FileKind::Socket), _) => matches_any(&["S.*"], name),
        (Some(FileKind::File), Access::Write(WriteMode::InPlace))
            if matches_any(DATABASES, rest.as_os_str()) =>
        {
            true
        }
        (Some(FileKind::File), _) => matches_any(LOCKS, name) || rest == Path::new("random_seed"),
        _ => false,
    }
}
