//! Why a command could not be supervised.

use std::ffi::OsString;
use std::io;

use edward_core::text;

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{}: command not found; check its name and PATH", shown(.0))]
    NotFound(OsString),
    #[error("{}: cannot be executed: {}", shown(.0), .1)]
    NotExecutable(OsString, io::Error),
    #[error("{}: its interpreter was not found; check its #! line and line endings", shown(.0))]
    NoInterpreter(OsString),
    #[error("this is already inside an edward run, and only the outer policy applies")]
    Nested,
    #[error("seccomp-notify is not available: {0}; try --backend ptrace")]
    NoListener(String),
    #[error("ptrace is not available: {0}; try --backend notify")]
    NoTracer(String),
    #[error(
        "system calls cannot be intercepted here, so nothing was run (seccomp-notify: {notify}; \
         ptrace: {ptrace}); edward needs Linux 5.10 or later, with seccomp"
    )]
    NoBackend { notify: String, ptrace: String },
    #[error(
        "an outer seccomp listener answers `{0}` before edward can see it, so nothing was run; \
         start edward outside that supervisor"
    )]
    Masked(&'static str),
    #[error("--floor require cannot be met: {0}; use --floor auto to run under the rules alone")]
    NoSandbox(String),
    #[error("/proc is missing or belongs to another pid namespace; mount a fresh one")]
    NoProc,
    #[error(
        "gVisor lacks the seccomp and Landlock features that edward needs, so nothing was run \
         ({0}); use a runtime with a Linux kernel, such as runc or Kata"
    )]
    GVisor(Box<Self>),
    #[error(
        "only {free} more files can be opened, and edward needs {needed} to inspect calls and save \
         files, so nothing was run; raise the hard limit on descriptors (ulimit -Hn, LimitNOFILE)"
    )]
    FewDescriptors { free: u64, needed: u64 },
    #[error("the reaper process was killed, so the run was ended")]
    ReaperLost,
    #[error("cannot {0}: {1}")]
    System(&'static str, io::Error),
}

impl LaunchError {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::NotFound(_) | Self::NoInterpreter(_) => 127,
            Self::NotExecutable(..) => 126,
            _ => 125,
        }
    }
}

/// For `map_err`: completes "cannot …".
pub fn cannot<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> LaunchError {
    move |error| LaunchError::System(action, error.into())
}

fn shown(program: &OsString) -> String {
    text::printable(&text::escape(program.as_encoded_bytes())).to_string()
}
