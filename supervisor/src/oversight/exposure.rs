//! Records the secret files that an agent reads in its own process, and so may show its model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use edward_core::host::Host;
use edward_core::observation::Observation;
use edward_core::{Action, Decision, FileKind, StepId, secret_file, text};
use edward_host::secrets;
use edward_policy::secrets::SEEN;
use rustc_hash::FxHashSet;

use super::Calls;

/// A tool whose name holds one of these gives the model what a file holds.
const READING: &[&str] = &["read", "view", "grep", "search", "open"];
const MAX_FILES: usize = 1024;
const MAX_NAMES: usize = 8;

pub(super) struct Exposure {
    calls: Arc<Calls>,
    /// Before its model has answered, an agent only loads its settings.
    has_reply: bool,
    before_reply: Vec<PathBuf>,
    read: Vec<PathBuf>,
    considered: FxHashSet<PathBuf>,
}

impl Exposure {
    pub fn new(calls: Arc<Calls>) -> Self {
        let (has_reply, before_reply, read, considered) = Default::default();
        Self { calls, has_reply, before_reply, read, considered }
    }

    pub fn observe(&mut self, observation: &Observation) {
        match observation {
            Observation::AgentLaunched(_) => self.has_reply = false,
            Observation::Usage(_) if !self.has_reply => {
                // A transcript may lag behind a read, but then it names that read itself.
                self.calls.host.reads.take_by_agent();
                self.before_reply.clear();
                self.has_reply = true;
            }
            Observation::ToolCall { name, arguments }
                if READING.iter().any(|word| name.to_lowercase().contains(word)) =>
            {
                let workspace = &self.calls.engine.guard().places().workspace;
                let named = paths_in(arguments).map(|path| workspace.join(path));
                let is_secret =
                    |path: &PathBuf| secret_file::is_secret(path, || secrets::head(path));
                self.read.extend(named.filter(is_secret));
            }
            _ => {}
        }
    }

    /// One for each file, the first time. With no transcript to go by, every read counts in the end.
    pub fn decisions(&mut self, step: StepId, is_over: bool) -> Vec<Decision> {
        let reads = if self.has_reply { &mut self.read } else { &mut self.before_reply };
        for path in self.calls.host.reads.take_by_agent() {
            reads.extend((!reads.contains(&path)).then_some(path));
        }
        if is_over {
            self.read.append(&mut self.before_reply);
        }
        let read = std::mem::take(&mut self.read);
        read.iter().filter_map(|path| self.decision(path, step)).collect()
    }

    fn decision(&mut self, path: &Path, step: StepId) -> Option<Decision> {
        let Calls { engine, host, .. } = &*self.calls;
        let real = host.real_path(path);
        let is_shown = self.considered.len() < MAX_FILES
            && host.facts(&real).is_some_and(|facts| facts.kind == FileKind::File)
            && self.considered.insert(real.clone())
            && engine.is_exposed(&real, host);
        is_shown.then_some(())?;
        let name = path.strip_prefix(&engine.guard().places().workspace).unwrap_or(path);
        let mut secret = text::shell_word(name.as_os_str()).into_owned();
        let mut names = secrets::names_in(&real);
        if names.len() > MAX_NAMES {
            names.splice(MAX_NAMES.., ["…".to_owned()]);
        }
        if !names.is_empty() {
            secret += &format!(" ({})", names.join(", "));
        }
        let reason = format!("the agent itself read {secret}, so its model may have seen it");
        let decision = Decision::new(Action::Watch, SEEN.id, reason, step);
        Some(decision.with("path", text::path(&real)).with("secret", secret))
    }
}

/// The strings under a key that names a path, in JSON that may have been cut short.
fn paths_in(arguments: &str) -> impl Iterator<Item = &str> {
    let pieces: Vec<_> = arguments.split('"').collect();
    let (mut is_path, mut paths) = (false, Vec::new());
    for pair in pieces.get(1..).unwrap_or_default().chunks_exact(2) {
        if pair[1].starts_with(':') {
            is_path =
                ["path", "file", "include"].iter().any(|it| pair[0].to_lowercase().contains(it));
        } else if is_path {
            paths.push(pair[0]);
        }
    }
    paths.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_paths_of_a_tool_call_are_taken() {
        let paths = |arguments| paths_in(arguments).collect::<Vec<_>>();
        assert_eq!(paths(r#"{"file_path":"/w/.env","limit":5}"#), ["/w/.env"]);
        assert_eq!(paths(r#"{"paths":["a",".env"],"pattern":"id_rsa"}"#), ["a", ".env"]);
        assert_eq!(paths(r#"{"path":"cut sho"#), [""; 0]);
    }
}
