//! Works out who read a secret file.
//!
//! The kernel says that a file was read and not by whom, so this goes by who was running.

mod stores;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

pub use self::stores::{STORES, Store, tool_of};
use crate::steps::Placement;
use crate::{Exec, Pid, StepId};

/// A tool logs in soon after it starts. One that is older explains no read outside its own step.
pub const LOGIN_MS: u64 = 60_000;
/// The launched program, and the shells that an agent types into.
const LAUNCHER: Group = Group::Step(StepId(0));
const MAX_SEARCHED_WORD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Group {
    Agent,
    /// What an agent starts for itself.
    Helper,
    Step(StepId),
}

#[derive(Clone, Debug)]
struct Process {
    group: Group,
    tool: String,
    /// The stores that its command spells out.
    names: Vec<&'static Store>,
    started_ms: u64,
    /// For an agent, the step that it runs within.
    within: Option<Group>,
}

/// A store that a step has read, with no tool of that store's at work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreRead {
    pub path: PathBuf,
    pub store: &'static Store,
    /// A command of the step spells the store out.
    pub is_named: bool,
}

#[derive(Debug, Default)]
pub struct Readers {
    processes: FxHashMap<Pid, Process>,
    reads: FxHashMap<Group, Vec<StoreRead>>,
    latest: Option<Group>,
}

impl Readers {
    pub fn seen(&mut self, process: Pid, parent: Option<Pid>) {
        let inherited = parent.and_then(|parent| self.processes.get(&parent)).cloned();
        let group = self.latest.unwrap_or(LAUNCHER);
        let orphan = || Process {
            group,
            tool: String::new(),
            names: Vec::new(),
            started_ms: 0,
            within: None,
        };
        self.processes.insert(process, inherited.unwrap_or_else(orphan));
    }

    /// `stores` are those that exist.
    pub fn exec(
        &mut self,
        process: Pid,
        exec: &Exec,
        placement: &Placement,
        stores: &[&'static Store],
        now_ms: u64,
    ) {
        let Some(known) = self.processes.get_mut(&process) else { return };
        let was_in_step = matches!(known.group, Group::Step(_));
        known.within = Some(known.group).filter(|_| was_in_step).or(known.within);
        known.group = match placement {
            Placement { is_agent: true, .. } => Group::Agent,
            Placement { housekeeping: true, .. } => Group::Helper,
            Placement { starts_step: true, step, .. } => *self.latest.insert(Group::Step(*step)),
            _ if was_in_step => known.group,
            _ => LAUNCHER,
        };
        let words = exec.argv.iter().filter(|word| word.len() < MAX_SEARCHED_WORD_BYTES);
        let names =
            |store: &&Store| words.clone().any(|it| store.is_named_in(&it.to_string_lossy()));
        known.names = stores.iter().copied().filter(names).collect();
        (known.tool, known.started_ms) = (tool_of(&exec.argv), now_ms);
    }

    pub fn exited(&mut self, process: Pid) {
        if let Some(Process { group, .. }) = self.processes.remove(&process)
            && self.reads.contains_key(&group)
            && !self.processes.values().any(|other| other.group == group)
        {
            self.reads.remove(&group);
        }
    }

    /// Notes a read that has just happened, and returns whether it was a known agent's own.
    /// `is_used_outside` says whether a tool of the store's has just started outside the run.
    pub fn read(
        &mut self,
        path: &Path,
        store: Option<&'static Store>,
        now_ms: u64,
        is_used_outside: impl FnOnce(&Store) -> bool,
    ) -> bool {
        let Some(store) = store else { return self.is_agent_alone() };
        let all = || self.processes.values();
        let tools: Vec<_> = all().filter(|it| store.is_tool(&it.tool)).collect();
        let is_suspect = |it: &&Process| {
            matches!(it.group, Group::Step(_)) && tools.iter().all(|tool| tool.group != it.group)
        };
        let is_logging_in = tools.iter().any(|tool| now_ms - tool.started_ms < LOGIN_MS);
        // The launcher's text holds all its commands, so it names what any of them does.
        let names_it = |it: &&Process| it.names.contains(&store) && it.group != LAUNCHER;
        let mut suspects: Vec<_> = all().filter(is_suspect).filter(names_it).collect();
        let is_named = !suspects.is_empty();
        if !is_named {
            if is_logging_in || is_used_outside(store) {
                return false;
            } else if self.is_agent_alone() {
                return true;
            }
            suspects = all().filter(is_suspect).collect();
        }
        for suspect in suspects {
            let reads = self.reads.entry(suspect.group).or_default();
            let is_named = suspect.names.contains(&store);
            match reads.iter_mut().find(|read| read.path == path) {
                Some(read) => read.is_named |= is_named,
                None => reads.push(StoreRead { path: path.to_owned(), store, is_named }),
            }
        }
        false
    }

    /// What the process's step has read, less the stores whose own tool the process is.
    pub fn reads_of(&self, process: Pid) -> Vec<StoreRead> {
        let Some(Process { group, tool, .. }) = self.processes.get(&process) else {
            return Vec::new();
        };
        let reads = self.reads.get(group).into_iter().flatten();
        reads.filter(|read| !read.store.is_tool(tool)).cloned().collect()
    }

    /// The step has turned out to read this file for its own service.
    pub fn excuse(&mut self, process: Pid, path: &Path) {
        let group = self.processes.get(&process).map(|process| process.group);
        if let Some(reads) = group.and_then(|group| self.reads.get_mut(&group)) {
            reads.retain(|read| read.path != path);
        }
    }

    /// Whether an agent runs, with no command beside it. Its git reads files only to hash them.
    fn is_agent_alone(&self) -> bool {
        let agents = || self.processes.values().filter(|it| it.group == Group::Agent);
        let is_bystander = |it: &Process| match it.group {
            Group::Agent => true,
            Group::Helper => it.tool != "git",
            group => group == LAUNCHER || agents().any(|agent| agent.within == Some(group)),
        };
        agents().next().is_some() && self.processes.values().all(is_bystander)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "/h/.ssh/id_rsa";

    struct Run(Readers);

    impl Run {
        fn of(launched: &str) -> Self {
            let mut run = Self(Readers::default());
            run.start(1, None, launched, 0);
            run
        }

        /// A `step` other than 0 starts with this command.
        fn start(&mut self, process: i32, parent: Option<i32>, command: &str, step: u64) {
            let argv = command.split(' ').map(Into::into).collect();
            let exec = Exec { program: "/bin/x".into(), argv, cwd: "/w".into() };
            let placement = Placement {
                step: StepId(step),
                housekeeping: false,
                is_agent: command == "claude",
                starts_step: step > 0,
                started_by: None,
            };
            self.0.seen(Pid(process), parent.map(Pid));
            self.0.exec(Pid(process), &exec, &placement, &[&STORES[0]], 0);
        }

        fn read_key(&mut self, now_ms: u64, is_used_outside: bool) -> Vec<i32> {
            self.0.read(KEY.as_ref(), Some(&STORES[0]), now_ms, |_| is_used_outside);
            (1..9).filter(|process| !self.0.reads_of(Pid(*process)).is_empty()).collect()
        }
    }

    #[test]
    fn the_step_that_names_the_store_is_the_reader() {
        let mut run = Run::of("claude");
        run.start(2, Some(1), "node server.js", 1);
        run.start(3, Some(1), "tar c /h/.ssh", 2);
        assert_eq!(run.read_key(0, false), [3]);
    }

    #[test]
    fn a_tool_that_logs_in_explains_a_read_and_an_old_one_does_not() {
        let mut run = Run::of("claude");
        run.start(2, Some(1), "python3 job.py", 1);
        assert_eq!(run.read_key(0, true), [0; 0]);
        run.start(3, Some(1), "git push", 2);
        run.start(4, Some(3), "ssh -i /h/.ssh/id_rsa host", 0);
        assert_eq!(run.read_key(0, false), [0; 0]);
        assert_eq!(run.read_key(LOGIN_MS, false), [2]);
    }

    #[test]
    fn a_read_is_the_agents_own_only_between_commands() {
        let mut run = Run::of("sh nightly.sh");
        let is_agents = |run: &mut Run| run.0.read("/w/.env".as_ref(), None, 0, |_| false);
        assert!(!is_agents(&mut run));
        run.start(2, Some(1), "sh inner.sh", 1);
        run.start(3, Some(2), "claude", 0);
        run.start(4, Some(3), "npm test", 2);
        assert!(!is_agents(&mut run));
        run.0.exited(Pid(4));
        assert!(is_agents(&mut run));
    }

    #[test]
    fn a_service_is_told_by_its_whole_domain() {
        let is_aws = |host| STORES[1].is_service(host, Some(443));
        assert!(is_aws("s3.eu-west-1.amazonaws.com"));
        assert!(!is_aws("notamazonaws.com") && !is_aws("amazonaws.com.example.net"));
    }
}
