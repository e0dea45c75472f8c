//! The one place that masks secrets, for all text that edward stores, sends or prints.
//!
//! A secret is found by its value, once the process has [`learn`]ed it, or by its shape.

mod assignment;
mod distinctive;
mod extract;
mod settings;
mod shapes;
mod values;

use std::borrow::Cow;
use std::path::Path;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard};

use serde_json::Value;

pub use self::assignment::MIN_BYTES;
pub use self::extract::Secret;
pub use self::values::SecretValues;
use crate::observation::{DiskShortage, Launch, Observation};
use crate::secret_file;

pub const MASK: &str = "[masked]";

/// Process-wide, so that no sink can be written without it.
static KNOWN: LazyLock<RwLock<SecretValues>> = LazyLock::new(RwLock::default);

/// Masks these values from now on.
pub fn learn(values: SecretValues) {
    KNOWN.write().unwrap_or_else(PoisonError::into_inner).extend(values);
}

/// All that has been learned so far.
pub fn known_values() -> SecretValues {
    known().clone()
}

/// Grows whenever something is learned.
pub fn known_count() -> usize {
    known().count()
}

fn known() -> RwLockReadGuard<'static, SecretValues> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn secrets(text: &str) -> Cow<'_, str> {
    // Values go first, since a shape may cover only part of one.
    let by_value = known().mask(text);
    match shapes::mask(&by_value) {
        Cow::Owned(masked) => Cow::Owned(masked),
        Cow::Borrowed(_) => by_value,
    }
}

pub fn in_place(text: &mut String) {
    if let Cow::Owned(masked) = secrets(text) {
        *text = masked;
    }
}

/// Masks each string in a JSON value.
pub fn value(json: &mut Value) {
    match json {
        Value::String(text) => in_place(text),
        Value::Array(items) => items.iter_mut().for_each(value),
        Value::Object(fields) => fields.values_mut().for_each(value),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// The texts of an observation that come from the run, and so may hold a secret.
pub fn texts_of(observation: &mut Observation) -> Vec<&mut String> {
    match observation {
        Observation::StepStarted { command: text, .. }
        | Observation::Polled { arguments: text, .. }
        | Observation::ToolCall { arguments: text, .. }
        | Observation::FileChanged { path: text, .. }
        | Observation::TestsEdited { path: text, .. }
        | Observation::TestsRan { command: text, .. }
        | Observation::Said { text }
        | Observation::FileReworked { path: text, .. }
        | Observation::WriteRequested { path: text, .. } => vec![text],
        Observation::AgentLaunched(Launch { command: text, output: path, .. })
        | Observation::DiskShort(DiskShortage { mount: text, file: path, .. }) => {
            path.iter_mut().chain([text]).collect()
        }
        Observation::Connected(contact) => contact
            .host
            .iter_mut()
            .chain(&mut contact.address)
            .chain([&mut contact.program])
            .collect(),
        Observation::FileEdited { path, diff, .. } => vec![path, diff],
        Observation::HardCoded { path, test, .. } => vec![path, test],
        Observation::Task { description, constraints } => {
            constraints.iter_mut().chain([description]).collect()
        }
        _ => Vec::new(),
    }
}

/// False for a secret file and for a copy of one, where masking could miss a short or plain value.
pub fn may_show_diff(path: &Path, before: &str, after: &str) -> bool {
    let known = known();
    !secret_file::is_secret(path, || Some([before, after].concat().into()))
        && !known.is_copy_of_file(before)
        && !known.is_copy_of_file(after)
}
