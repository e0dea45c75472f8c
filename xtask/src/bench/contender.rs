//! The ways to run a workload.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::tools::Tools;
use crate::project;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Contender {
    Bare,
    /// A supervisor that lets each call go on unread
    Unread,
    /// `edward run` with its defaults: policy, judge, journal and undo
    Edward,
    /// The same with the binary that --baseline names
    #[value(skip)]
    Baseline,
    /// `edward run` on the other back end
    Ptrace,
    /// edward's interceptor alone, allowing every call
    NoPolicy,
    /// `strace -f --seccomp-bpf` on the calls that take a file name
    Strace,
    Sandlock,
    Nono,
}

/// What a sandbox must be told to allow.
pub struct Access {
    pub written: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub port: Option<u16>,
}

impl Contender {
    pub fn name(self) -> String {
        self.to_possible_value().map_or("baseline".into(), |value| value.get_name().to_owned())
    }

    pub fn is_edward(self) -> bool {
        matches!(self, Self::Edward | Self::Baseline | Self::Ptrace)
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::Strace | Self::Sandlock | Self::Nono)
    }

    /// What goes before the command.
    pub fn prefix(self, tools: &Tools, access: &Access) -> Vec<OsString> {
        let options = match self {
            Self::Bare => return Vec::new(),
            Self::Unread => return vec![tools.program("unread").into()],
            Self::Edward | Self::Baseline => "run --backend notify",
            Self::Ptrace => "run --backend ptrace",
            Self::NoPolicy => "--backend notify",
            Self::Strace => "-f --seccomp-bpf -e trace=%file -o /dev/null",
            Self::Sandlock => "run -r / -w /dev/null",
            Self::Nono => "run --silent --allow-cwd",
        };
        let mut words = vec![tools.program(&self.name()).into()];
        words.extend(options.split(' ').map(OsString::from));
        let mut grant = |flag: &str, paths: &[PathBuf]| {
            words.extend(paths.iter().flat_map(|path| [flag.into(), path.into()]));
        };
        match self {
            Self::Sandlock => {
                grant("-w", &access.written);
                words.extend(access.port.map(|it| format!("--net-allow=127.0.0.1:{it}").into()));
            }
            Self::Nono => {
                grant("--allow", &access.written);
                grant("--read", &access.read);
            }
            _ => {}
        }
        words.push("--".into());
        words
    }
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|it| it.is_file())
}

/// Bare comes first, and the baseline follows edward.
pub fn choose(asked: &[Contender], has_baseline: bool) -> Vec<Contender> {
    use Contender::*;
    let is_wanted = |contender: &Contender| match contender {
        Bare => true,
        Baseline => has_baseline,
        _ if !asked.is_empty() => asked.contains(contender),
        Sandlock | Nono => on_path(&contender.name()).is_some(),
        _ => matches!(contender, Unread | Edward),
    };
    let all = [Bare, Unread, Edward, Baseline, Ptrace, NoPolicy, Strace, Sandlock, Nono];
    all.into_iter().filter(is_wanted).collect()
}

/// Puts each contender's program among the tools, building it if need be.
pub fn install(
    contenders: &[Contender],
    edward: Option<&Path>,
    baseline: Option<&Path>,
    tools: &Tools,
) -> Result<()> {
    for contender in contenders {
        let name = contender.name();
        let source = match contender {
            Contender::Bare | Contender::Unread => continue,
            Contender::Edward | Contender::Ptrace => {
                edward.map_or_else(project::release_binary, |path| Ok(path.to_owned()))?
            }
            Contender::Baseline => baseline.context("no --baseline")?.to_owned(),
            Contender::NoPolicy => build_trace_calls()?,
            _ => on_path(&name).with_context(|| format!("{name} is not on PATH"))?,
        };
        tools.add_program(&name, &source)?;
    }
    Ok(())
}

fn build_trace_calls() -> Result<PathBuf> {
    // With the binary's package too, the dependencies keep their features and are reused.
    let packages = ["--package", "edward", "--package", "edward-interceptor"];
    let build = ["build", "--release", "--locked", "--bin", "trace-calls"];
    project::run(project::cargo().args(build).args(packages))?;
    Ok(project::target_dir().join("release/trace-calls"))
}
