//! No file that the key did not sign is intact.

#![no_main]

use std::sync::LazyLock;

use edward_ledger::SigningKey;
use edward_ledger::receipts::{Integrity, verify};

static KEY: LazyLock<SigningKey> = LazyLock::new(SigningKey::generate);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok(verification) = verify(file.path(), std::slice::from_ref(KEY.public()), None) {
        assert!(!matches!(verification.verdict, Integrity::Intact));
    }
});
