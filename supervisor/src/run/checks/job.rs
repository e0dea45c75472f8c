//! What the run's supervisor and the two helpers say to each other.
//!
//! It goes through pipes, since the environment of the agent's test command holds secrets.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use edward_core::done::Files;
use edward_policy::config::Snapshot;
use edward_policy::proof::Script;
use serde::{Deserialize, Serialize};

const STAGE_FLAG: &str = "--check-stage=";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Stage {
    Copy,
    Supervise,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// As shell text.
    pub text: String,
    pub argv: Vec<OsString>,
    pub folder: OsString,
    /// That of the agent's own test command, as `NAME=value`. A done check has edward's.
    pub environment: Option<Vec<OsString>>,
    pub limit: Duration,
}

/// One attempt. Paths are `OsString`s, which serde takes whatever their bytes.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub command: Command,
    pub files: Files,
    pub may_mount: bool,
    pub is_second_try: bool,
    /// In a copy at another path, the project's own files keep their paths to the workspace.
    pub is_verbatim: bool,
    pub policy: Snapshot,
    pub home: OsString,
    pub run_folder: OsString,
    /// Where the check finds its files.
    pub workspace: OsString,
    /// What the check must not change, though it can reach it.
    pub off_limits: Vec<OsString>,
    /// What the run hides, as absolute paths and globs.
    pub hidden: Vec<OsString>,
}

/// The copier's answer.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    NoNamespace,
    Failed(String),
    /// With a file that the check read in the workspace, though it differs in the copy.
    Ran {
        read_past_copy: Option<String>,
        /// Paths in the project's own files were rewritten.
        is_rewritten: bool,
    },
}

impl Command {
    pub fn is_required(&self) -> bool {
        self.environment.is_none()
    }

    /// As an attempt on `files` runs it.
    pub fn on(&self, files: Files) -> Self {
        let mut command = self.clone();
        if let ([shell, _, text], true) = (&mut command.argv[..], self.is_required()) {
            let has_pipefail = Path::new(shell).ends_with("bash");
            let script = Script { has_pipefail, excuses_form: files != Files::Final };
            *text = script.of(&self.text).into();
        }
        command
    }
}

impl Job {
    pub fn send(&self, helper: &mut Child) -> Result<()> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        Ok(helper.stdin.as_mut().context("the helper has no input")?.write_all(&line)?)
    }

    pub fn receive() -> Result<Self> {
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        serde_json::from_str(&line).context("--check-stage is for edward's own use")
    }
}

impl Stage {
    /// This very program with the arguments that it was given, each passed through `adapt`.
    pub fn command(self, adapt: impl Fn(OsString) -> OsString) -> process::Command {
        let name = match self {
            Self::Copy => "copy",
            Self::Supervise => "supervise",
        };
        let mut arguments = std::env::args_os();
        let mut command = process::Command::new("/proc/self/exe");
        command.arg0(arguments.next().unwrap_or_default()).args(arguments.next());
        command.arg(format!("{STAGE_FLAG}{name}")).stdin(Stdio::piped());
        let is_stage = |word: &OsString| word.as_encoded_bytes().starts_with(STAGE_FLAG.as_bytes());
        command.args(arguments.skip_while(is_stage).map(adapt));
        command
    }
}
