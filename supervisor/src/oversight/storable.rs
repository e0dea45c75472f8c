//! Makes an observation fit for the journal.

use edward_core::observation::Observation;
use edward_core::{mask, text};
use edward_host::secrets;
use xxhash_rust::xxh3::xxh3_64;

const MAX_TEXT_BYTES: usize = 16 << 10;

/// Masks and bounds text here, so that the journal has nothing left to change.
pub(super) fn storable(mut observation: Observation) -> Observation {
    let make_storable = |words: &mut String| {
        let masked = mask::secrets(words);
        *words = match masked.len() {
            ..=MAX_TEXT_BYTES => masked.into_owned(),
            // The hash keeps two long commands apart where only their ends differ.
            _ => {
                format!("{} #{:x}", text::clip(&masked, MAX_TEXT_BYTES), xxh3_64(words.as_bytes()))
            }
        };
    };
    // The launched command is on record already, and a run that ends at once must not wait.
    let is_launch = matches!(observation, Observation::StepStarted { step, .. } if step.0 <= 1);
    for words in mask::texts_of(&mut observation) {
        if !is_launch && !words.is_empty() {
            secrets::wait_for_search();
        }
        make_storable(words);
    }
    observation
}
