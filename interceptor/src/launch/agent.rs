//! The agent's process, from its fork to its exec.

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use landlock::RulesetCreated;
use nix::sys::prctl;
use rustix::fs::Access;
use rustix::io::Errno;

use crate::channel::{Channel, Kind};
use crate::error::{LaunchError, cannot};
use crate::features::Features;
use crate::filter::Shape;
use crate::options::Launch;
use crate::protection::Backend;
use crate::ptrace::ROLL_CALL_ANSWER;
use crate::sys::signal::{self, SignalSet};
use crate::sys::{self, seccomp, startup};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The arguments of `execve`.
pub struct Command {
    program: CString,
    argv: Vec<CString>,
    environment: Vec<CString>,
}

impl Command {
    pub fn new(launch: &Launch) -> Result<Self, LaunchError> {
        let is_replaced = |name: &OsString| {
            launch.env_remove.contains(name) || launch.env_set.iter().any(|(set, _)| set == name)
        };
        let inherited = env::vars_os().filter(|(name, _)| !is_replaced(name));
        let variables: Vec<_> = inherited.chain(launch.env_set.iter().cloned()).collect();
        let search = variables.iter().find(|(name, _)| name == "PATH");
        let search = search.map_or(OsStr::new(DEFAULT_PATH), |(_, value)| value);
        let program = find(launch.argv.first().map_or(OsStr::new(""), |name| name), search)?;

        let c_string =
            |text: OsString| CString::new(text.into_vec()).map_err(cannot("pass a NUL byte"));
        let assignments =
            variables.into_iter().map(|(name, value)| [name, value].join(OsStr::new("=")));
        Ok(Self {
            program: c_string(program.into())?,
            argv: launch.argv.iter().cloned().map(c_string).collect::<Result<_, _>>()?,
            environment: assignments.map(c_string).collect::<Result<_, _>>()?,
        })
    }

    /// Like a shell, it takes a file of no known format for a script.
    fn exec(&self) -> nix::Error {
        let Err(error) = nix::unistd::execve(&self.program, &self.argv, &self.environment);
        if error != nix::Error::ENOEXEC || !self.is_text() {
            return error;
        }
        let mut argv = vec![c"/bin/sh", &self.program];
        argv.extend(self.argv.iter().skip(1).map(CString::as_c_str));
        let Err(error) = nix::unistd::execve(c"/bin/sh", &argv, &self.environment);
        error
    }

    fn is_text(&self) -> bool {
        let mut start = [0; 128];
        let file = std::fs::File::open(OsStr::from_bytes(self.program.as_bytes()));
        let length = file.and_then(|mut file| io::Read::read(&mut file, &mut start));
        length.is_ok_and(|length| !start[..length].contains(&0))
    }
}

/// Searches as `execvp` does, so that only the exec that counts is made.
fn find(name: &OsStr, search: &OsStr) -> Result<PathBuf, LaunchError> {
    let is_path = name.as_bytes().contains(&b'/');
    let candidates = match is_path {
        true => vec![PathBuf::from(name)],
        false => env::split_paths(search).map(|folder| folder.join(name)).collect(),
    };
    let mut failure = LaunchError::NotFound(name.to_owned());
    for candidate in candidates {
        let error = match check_executable(&candidate) {
            Ok(()) => return Ok(candidate),
            Err(error) => error,
        };
        if error.kind() != io::ErrorKind::NotFound && (is_path || candidate.is_file()) {
            failure = LaunchError::NotExecutable(name.to_owned(), error);
        }
    }
    Err(failure)
}

fn check_executable(path: &Path) -> io::Result<()> {
    match path.metadata()? {
        file if file.is_dir() => Err(Errno::ISDIR.into()),
        file if !file.is_file() => Err(Errno::ACCESS.into()),
        _ => Ok(rustix::fs::access(path, Access::EXEC_OK)?),
    }
}

pub struct Agent<'a> {
    pub command: Command,
    pub sandbox: Option<RulesetCreated>,
    pub shape: Shape,
    pub features: &'a Features,
    /// As edward was started with them.
    pub signal_mask: SignalSet,
    pub ignores_children: bool,
}

impl Agent<'_> {
    /// Confines itself and execs, on the supervisor's orders. Returns only if the exec failed.
    pub fn start(mut self, supervisor: &Channel) {
        let _ = prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL);
        if let Err(error) = prctl::set_no_new_privs() {
            return supervisor.send(Kind::Failed, error as i32);
        }
        let restricted = self.sandbox.take().map(RulesetCreated::restrict_self);
        if let Some(Err(error)) = restricted {
            supervisor.send(Kind::NoSandbox, *landlock::Errno::from(error));
            self.shape.signals_scoped = false;
        }
        supervisor.send(Kind::Born, crate::proc::own_pid().0);
        while let Some(order) = supervisor.receive() {
            let outcome = match order.kind {
                Kind::TryNotify => self.filter(Backend::Notify, supervisor),
                Kind::TryPtrace => self.filter(Backend::Ptrace, supervisor),
                _ => return supervisor.send(Kind::Failed, self.exec() as i32),
            };
            if let Err(error) = outcome {
                supervisor.send(Kind::Failed, error.raw_os_error());
            }
        }
    }

    fn filter(&self, backend: Backend, supervisor: &Channel) -> Result<(), Errno> {
        let shape = Shape { backend, ..self.shape };
        let program = shape.compile().map_err(|_| Errno::INVAL)?;
        let flag = |known, flag| if known && backend == Backend::Notify { flag } else { 0 };
        let flags = flag(true, seccomp::NEW_LISTENER)
            | flag(self.features.wait_killable, seccomp::WAIT_KILLABLE_RECV)
            | flag(self.features.restart_before_receive, seccomp::RESTART_BEFORE_RECV);
        let may_be_outranked = backend == Backend::Ptrace && seccomp::is_filtered();
        let listener = seccomp::install(&program, flags)?;
        match (may_be_outranked.then(|| first_masked(shape)).flatten(), listener) {
            (Some(number), _) => supervisor.send(Kind::Masked, number as i32),
            (None, Some(listener)) => supervisor.send_listener(listener.as_fd(), shape.pass),
            (None, None) => supervisor.send(Kind::Filtered, 0),
        }
        Ok(())
    }

    fn exec(&self) -> nix::Error {
        startup::restore();
        signal::set_ignored(libc::SIGCHLD, self.ignores_children);
        self.signal_mask.set_as_mask();
        self.command.exec()
    }
}

/// Makes each guarded call, and returns the first that ran without reaching the tracer. A call
/// that an outer filter refuses does not count, since it can change nothing.
fn first_masked(shape: Shape) -> Option<i64> {
    let harmless = [ROLL_CALL_ANSWER, Errno::NOSYS, Errno::PERM, Errno::ACCESS];
    let masked = shape.guarded().find(|call| {
        let result = sys::call_with_nonsense(call.number, call.when.passing_argument());
        !result.is_err_and(|error| harmless.contains(&error))
    });
    masked.map(|call| call.number)
}
