//! Tells what a known agent churns in its state folder from what the user keeps there.

use std::path::Path;

use edward_core::profile::{self, is_under_pattern};

use super::places::{Located, Place};

/// Transcripts, logs, databases, refreshed logins and histories, which undo must not roll back.
pub fn is_volatile(path: &Path, located: Located<'_>, is_in_state_folder: bool) -> bool {
    if located.place == Place::HomeFile || !is_in_state_folder {
        return true;
    }
    let root = path.ancestors().nth(located.rest.iter().count()).unwrap_or(path);
    let mut patterns = profile::ALL.iter().flat_map(|agent| {
        agent.volatile_paths.iter().map(move |pattern| (agent.state_paths, Path::new(pattern)))
    });
    patterns.any(|(state_paths, pattern)| {
        let mut below_state = state_paths.iter().filter_map(|top| pattern.strip_prefix(top).ok());
        below_state.any(|rest| match rest.iter().next() {
            None => root.ends_with(pattern),
            // A variable may name the state folder, or the one folder that an agent keeps in it.
            Some(first) => {
                is_under_pattern(located.rest, rest)
                    || (first == "agent"
                        && is_under_pattern(located.rest, rest.strip_prefix(first).unwrap_or(rest)))
            }
        })
    })
}
