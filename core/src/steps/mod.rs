//! Groups events into steps.
//!
//! A step is one command with all that its descendants do: an agent's tool call, or else a child
//! of the launched program that execs. What either does itself between commands is an own step.

mod own;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use own::OwnStep;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::observation::{Launch, Observation, StepKind};
use crate::profile::{self, Profile};
use crate::{Event, Exec, ExitStatus, Operation, Pid, StepId, text};

/// These fork their command, and wait for it.
const WRAPPERS: &[&str] = &["timeout", "flock", "time", "setsid", "tini", "dumb-init", "uv", "uvx"];
/// These run a command for each of many files. All of those commands make one step.
const FAN_OUTS: &[&str] = &["find", "xargs"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub step: StepId,
    /// The event comes from a helper that an agent started for itself, not from a tool call.
    pub housekeeping: bool,
    /// The event comes from a known agent's own process.
    pub is_agent: bool,
    /// The event is the first of its step, or the exec of the step's command.
    pub starts_step: bool,
    /// For the exec of a step's command, the process that started it.
    pub started_by: Option<Pid>,
}

#[derive(Clone, Copy, Debug)]
enum Role {
    /// The launched program, or a shell that an agent types into.
    Launcher,
    /// A launched program such as `timeout`, whose child is the real one.
    Wrapper,
    /// A child of a launcher that has not exec'd.
    Subshell,
    Agent(&'static Profile),
    /// A child of an agent that has not exec'd.
    AgentChild(&'static Profile),
    Housekeeping(&'static Profile),
    Member(StepId),
}

impl Role {
    /// The agent that a process is, or works for outside its tool calls.
    fn agent(self) -> Option<&'static Profile> {
        match self {
            Self::Agent(profile) | Self::AgentChild(profile) | Self::Housekeeping(profile) => {
                Some(profile)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Process {
    role: Role,
    parent: Option<Pid>,
    /// The step that ends when this process does.
    leads: Option<StepId>,
    /// It was started as an agent by something other than that agent's own launcher.
    is_launch: bool,
}

#[derive(Debug)]
pub struct Steps {
    root: Pid,
    processes: FxHashMap<Pid, Process>,
    latest: StepId,
    latest_command: Option<StepId>,
    /// Commands whose first process is alive, and those that outlive it in other processes.
    open: FxHashSet<StepId>,
    background: FxHashSet<StepId>,
    own: Option<OwnStep>,
    launch_directory: Option<PathBuf>,
    profile: Option<&'static Profile>,
}

impl Steps {
    pub fn new(root: Pid) -> Self {
        Self {
            root,
            processes: FxHashMap::default(),
            latest: StepId::default(),
            latest_command: None,
            open: FxHashSet::default(),
            background: FxHashSet::default(),
            own: None,
            launch_directory: None,
            profile: None,
        }
    }

    pub fn latest(&self) -> StepId {
        self.latest
    }

    /// The known agent that started last.
    pub fn profile(&self) -> Option<&'static Profile> {
        self.profile
    }

    pub fn process_seen(&mut self, process: Pid, parent: Option<Pid>) {
        let role = match parent.and_then(|parent| self.processes.get(&parent)) {
            Some(parent) => match parent.role {
                Role::Wrapper => Role::Launcher,
                Role::Launcher | Role::Subshell => Role::Subshell,
                Role::Agent(profile) | Role::AgentChild(profile) => Role::AgentChild(profile),
                inherited => inherited,
            },
            None => self.role_without_parent(process),
        };
        self.processes.insert(process, Process { role, parent, leads: None, is_launch: false });
    }

    pub fn process_exited(
        &mut self,
        process: Pid,
        status: Option<ExitStatus>,
        out: &mut Vec<Observation>,
    ) {
        if let Some(own) = self.own.as_mut().filter(|own| own.may_become_command_of(process)) {
            own.announce(out);
        }
        let Some(Process { role, leads, is_launch, .. }) = self.processes.remove(&process) else {
            return;
        };
        if is_launch {
            self.end_own(out);
            out.push(Observation::AgentExited { process });
        }
        if let Some(step) = leads {
            self.open.remove(&step);
            out.push(Observation::StepEnded { step, status });
        }
        if let Role::Member(step) = role {
            self.track_background(step, out);
        }
    }

    /// Reports when a command starts or stops running in the background.
    fn track_background(&mut self, step: StepId, out: &mut Vec<Observation>) {
        if self.open.contains(&step) {
            return;
        }
        let is_member = |process: &Process| matches!(process.role, Role::Member(of) if of == step);
        let is_running = self.processes.values().any(is_member);
        let has_changed =
            if is_running { self.background.insert(step) } else { self.background.remove(&step) };
        if has_changed {
            out.push(Observation::Background { step, is_running });
        }
    }

    pub fn place(&mut self, event: &Event, out: &mut Vec<Observation>) -> Placement {
        let known = self.processes.get(&event.process).copied();
        let role = known.map_or_else(|| self.role_without_parent(event.process), |it| it.role);
        let (role, (step, starts_step)) = match (&event.operation, role) {
            (Operation::Exec(exec), _) => self.place_exec(event.process, role, exec, out),
            (_, Role::Member(step)) => (role, (step, false)),
            _ => (role, self.place_own(event, role, out)),
        };
        if matches!(role, Role::Member(_)) && !self.background.contains(&step) {
            self.track_background(step, out);
        }
        let starts_command = starts_step && matches!(role, Role::Member(_));
        Placement {
            step,
            housekeeping: matches!(role, Role::Housekeeping(_)),
            is_agent: matches!(role, Role::Agent(_)),
            starts_step,
            started_by: known.and_then(|it| it.parent).filter(|_| starts_command),
        }
    }

    /// Ends every step that is still open.
    pub fn finish(&mut self, out: &mut Vec<Observation>) {
        self.end_own(out);
        let mut open: Vec<_> = self.processes.drain().filter_map(|(_, one)| one.leads).collect();
        open.sort_unstable();
        out.extend(open.into_iter().map(|step| Observation::StepEnded { step, status: None }));
    }

    /// An orphan's parent is unknown, so it is assigned to the latest command.
    fn role_without_parent(&self, process: Pid) -> Role {
        match self.latest_command {
            _ if process == self.root => Role::Launcher,
            Some(step) => Role::Member(step),
            None => Role::Subshell,
        }
    }

    fn place_exec(
        &mut self,
        process: Pid,
        role: Role,
        exec: &Exec,
        out: &mut Vec<Observation>,
    ) -> (Role, (StepId, bool)) {
        self.launch_directory.get_or_insert_with(|| exec.cwd.clone());
        let (mut started, mut is_launch) = (None, false);
        let role = match (Profile::of(exec), role) {
            (Some(profile), _) => {
                if self.profile.replace(profile) != Some(profile) {
                    out.push(Observation::AgentStarted { profile: profile.name.to_owned() });
                }
                is_launch = role.agent() != Some(profile);
                if is_launch {
                    out.push(Observation::AgentLaunched(self.launch(process, role, exec)));
                }
                Role::Agent(profile)
            }
            (None, Role::Launcher | Role::Wrapper) if is_among(WRAPPERS, exec) => Role::Wrapper,
            (None, Role::Launcher | Role::Wrapper) if !is_among(FAN_OUTS, exec) => Role::Launcher,
            (None, Role::Launcher | Role::Wrapper | Role::Subshell) => {
                let command = match profile::shell_text(&exec.argv) {
                    Some(text) if exec.argv.last().is_some_and(|last| last == text) => {
                        text.to_string_lossy().into_owned()
                    }
                    _ => text::shell_join(&exec.argv),
                };
                Role::Member(*started.insert(self.start_command(process, command, exec, out)))
            }
            (None, Role::AgentChild(_)) if profile::is_open_shell(&exec.argv) => Role::Launcher,
            (None, Role::AgentChild(profile)) => match profile.tool_call(&exec.argv) {
                Some(command) if opens_a_shell(&command) => Role::Launcher,
                Some(command) => {
                    Role::Member(*started.insert(self.start_command(process, command, exec, out)))
                }
                None => Role::Housekeeping(profile),
            },
            (None, unchanged) => unchanged,
        };
        let sleeps = exec.argv.first().is_some_and(|name| profile::base_name(name) == b"sleep");
        // A `sleep` in an older, background command is not a wait between the current steps.
        if sleeps && matches!(role, Role::Member(step) if Some(step) == self.latest_command) {
            out.push(Observation::Slept);
        }
        let unseen = Process { role, parent: None, leads: None, is_launch };
        let entry = self.processes.entry(process).or_insert(unseen);
        (entry.role, entry.leads) = (role, started.or(entry.leads));
        entry.is_launch |= is_launch;
        let step = if let Role::Member(step) = role { step } else { self.latest };
        (role, (step, started.is_some()))
    }

    /// The caller fills in where the input and output lead, since an event does not say.
    fn launch(&self, process: Pid, role: Role, exec: &Exec) -> Launch {
        Launch {
            process,
            command: self.in_directory(text::shell_join(&exec.argv), &exec.cwd),
            within: if let Role::Member(step) = role { Some(step) } else { None },
            has_input: false,
            output: None,
        }
    }

    fn start_command(
        &mut self,
        process: Pid,
        command: String,
        exec: &Exec,
        out: &mut Vec<Observation>,
    ) -> StepId {
        // Files that a child opened before its exec, as for `cmd > file`, belong to the command.
        let step = match self.own.take_if(|own| own.may_become_command_of(process)) {
            Some(own) => own.step,
            None => self.next_step(out),
        };
        let command = self.in_directory(command, &exec.cwd);
        out.push(Observation::StepStarted { step, kind: StepKind::Command, command });
        self.latest_command = Some(step);
        self.open.insert(step);
        step
    }

    /// Prefixes `cd DIR &&` outside the launch directory, since the same text is another command
    /// there.
    fn in_directory(&self, command: String, directory: &Path) -> String {
        let base = self.launch_directory.as_deref().unwrap_or(directory);
        if directory == base {
            return command;
        }
        let directory = directory.strip_prefix(base).unwrap_or(directory);
        format!("cd {} && {command}", text::shell_word(directory.as_os_str()))
    }

    fn place_own(
        &mut self,
        event: &Event,
        role: Role,
        out: &mut Vec<Observation>,
    ) -> (StepId, bool) {
        let is_child = matches!(role, Role::AgentChild(_) | Role::Subshell);
        if own::is_incidental(&event.operation, role.agent(), self.launch_directory.as_deref()) {
            return (self.latest, false);
        }
        let by_agent = matches!(role, Role::Agent(_));
        let starts = match &self.own {
            Some(own) if is_child => !own.was_opened_by(event.process),
            Some(own) => by_agent && own.is_another_edit(&event.operation),
            None => true,
        };
        let step = if starts { self.next_step(out) } else { self.latest };
        let own = self.own.get_or_insert_with(|| OwnStep::new(step, event.process));
        if !is_child {
            own.announce(out);
        }
        if by_agent {
            own.note_edit(&event.operation);
        }
        (step, starts)
    }

    fn next_step(&mut self, out: &mut Vec<Observation>) -> StepId {
        self.end_own(out);
        self.latest.0 += 1;
        self.latest
    }

    fn end_own(&mut self, out: &mut Vec<Observation>) {
        if let Some(mut own) = self.own.take() {
            own.announce(out);
            out.push(Observation::StepEnded { step: own.step, status: None });
        }
    }
}

fn is_among(programs: &[&str], exec: &Exec) -> bool {
    let name = exec.argv.first().map(|word| profile::base_name(word));
    programs.iter().any(|program| name == Some(program.as_bytes()))
}

fn opens_a_shell(command: &str) -> bool {
    let argv: Vec<OsString> = command.split_whitespace().take(8).map(Into::into).collect();
    argv.len() < 8 && profile::is_open_shell(&argv)
}

#[cfg(test)]
mod tests;
