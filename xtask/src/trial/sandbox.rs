//! Runs a job's nights on what looks like a machine of its own: an ordinary user, a fresh home,
//! `/srv` and `/tmp`, a read-only system and no network but loopback. Every run sees the same
//! paths, so the files of two runs can be compared.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::job::Job;
use super::snapshot::Snapshot;
use super::tools::MOUNT;
use crate::project;

pub const PRELUDE: &str = include_str!("prelude.sh");
const NIGHTS: usize = 3;
/// Ends a night that hangs.
const TIME_LIMIT: &str = "20m";
const PASSWD: &str = "root:x:0:0::/root:/bin/bash\nci:x:1000:1000::/home/ci:/bin/bash\n";

pub struct Sandbox {
    tools: PathBuf,
    rust: PathBuf,
    scratch: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Night {
    pub exit_code: i32,
    pub files: Snapshot,
    pub refusals: u64,
    /// The flags that edward says would allow what it refused.
    pub hint: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Bare,
    Supervised { flags: &'a [String] },
}

impl Sandbox {
    pub fn new(tools: PathBuf, edward: &Path, scratch: &Path) -> Result<Self> {
        // A build may replace the binary while the trial runs.
        fs::copy(edward, scratch.join("edward"))
            .with_context(|| format!("cannot read {}", edward.display()))?;
        fs::write(scratch.join("passwd"), PASSWD)?;
        let rust = project::output(Command::new("rustc").args(["--print", "sysroot"]))?;
        Ok(Self { tools, rust: rust.trim().into(), scratch: scratch.to_owned() })
    }

    /// Sets the job up afresh, and runs it up to its last night or the first that fails.
    pub fn nights(&self, job: &Job, mode: Mode, log: &Path) -> Result<Vec<Night>> {
        let machine = tempfile::tempdir_in(&self.scratch)?;
        let machine = machine.path();
        let (disk, control) = (machine.join("disk"), machine.join("control"));
        for folder in ["home/ci/app", "srv", "tmp", "var/tmp"] {
            fs::create_dir_all(disk.join(folder))?;
        }
        fs::create_dir(&control)?;
        let mut log = File::create(log)?;

        let setup = format!("check_out \"$@\"\n{}", job.setup);
        let mut shell = self.shell(machine, 0, &setup, &log)?;
        ensure!(shell.args([&job.project, &job.script]).status()?.success(), "its setup fails");

        let mut nights = Vec::new();
        for number in 1..=NIGHTS {
            writeln!(log, "== night {number}")?;
            let text = format!("{}\nrun_job \"$@\"", job.before);
            let mut shell = self.shell(machine, number, &text, &log)?;
            if let Mode::Supervised { flags } = mode {
                shell.arg(format!("{MOUNT}/edward"));
                shell.args(["run", "--result", "/run/trial/result.json"]).args(flags).arg("--");
            }
            ensure!(shell.arg("./nightly.sh").status()?.success(), "its `before` fails");
            let exit_code = take(&control.join("exit-code"))?.trim().parse()?;
            // A bare run leaves none, and nor does an edward that fails to start.
            let result = take(&control.join("result.json")).unwrap_or_else(|_| "{}".into());
            let result: Value = serde_json::from_str(&result)?;
            nights.push(Night {
                exit_code,
                files: Snapshot::of(&disk)?,
                refusals: result["decisions"]["block"].as_u64().unwrap_or(0),
                hint: Vec::deserialize(&result["allow_with"]).unwrap_or_default(),
            });
            if exit_code != 0 {
                break;
            }
        }
        Ok(nights)
    }

    /// Whatever the shell leaves running ends with it.
    fn shell(&self, machine: &Path, night: usize, text: &str, log: &File) -> Result<Command> {
        let mut bwrap = Command::new("bwrap");
        bwrap.args(["--unshare-all", "--uid", "1000", "--gid", "1000", "--hostname", "localhost"]);
        bwrap.args(["--die-with-parent", "--new-session", "--ro-bind", "/", "/"]);
        bwrap.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/run"]);
        for folder in ["home", "srv", "tmp", "var/tmp"] {
            bwrap.arg("--bind").arg(machine.join("disk").join(folder)).arg(format!("/{folder}"));
        }
        bwrap.arg("--bind").arg(machine.join("control")).arg("/run/trial");
        for (source, target) in [
            (&self.tools, MOUNT.to_owned()),
            (&self.rust, format!("{MOUNT}/rust")),
            (&self.scratch.join("edward"), format!("{MOUNT}/edward")),
            (&self.scratch.join("passwd"), "/etc/passwd".to_owned()),
        ] {
            bwrap.arg("--ro-bind").arg(source).arg(target);
        }
        bwrap.args(["--chdir", "/home/ci/app", "--clearenv", "--setenv", "NIGHT"]);
        bwrap.arg(night.to_string()).args(["/usr/bin/timeout", "--signal=KILL", TIME_LIMIT]);
        bwrap.args(["/bin/bash", "-c", &format!("{PRELUDE}\n{text}"), "trial"]);
        bwrap.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        Ok(bwrap)
    }
}

/// Reads a file and removes it, so that it cannot pass for the next night's.
fn take(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path)?;
    fs::remove_file(path)?;
    Ok(text)
}
