//! A scratch home and workspace, set up for one workload.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use super::contender::{Access, Contender};
use super::tools::Tools;
use super::workload::{Scripts, Workload};
use crate::project;
use crate::suite::is_root;

const NOBODY: u32 = 65_534;
const GIT_CONFIG: &str = "[user]\nname = bench\nemail = bench@example.invalid\n\
    [gc]\nauto = 0\n[maintenance]\nauto = false\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum User {
    Ordinary,
    Root,
}

/// What one row of the table measures.
#[derive(Clone, Copy)]
pub struct Case {
    pub workload: Workload,
    pub scale: u32,
    pub user: User,
}

pub struct Site<'a> {
    top: TempDir,
    tools: &'a Tools,
    pub case: Case,
    scripts: Scripts,
    port: Option<u16>,
}

impl<'a> Site<'a> {
    pub fn new(scratch: &Path, tools: &'a Tools, case: Case) -> Result<Self> {
        let top = TempDir::with_prefix_in("edward-bench-", scratch)?;
        fs::set_permissions(top.path(), Permissions::from_mode(0o755))?;
        for folder in ["home", "workspace", "tmp", "cache", "input"] {
            fs::create_dir(top.path().join(folder))?;
        }
        let port = case.workload.prepare(case.scale, &top.path().join("workspace"))?;
        let site = Self { top, tools, case, scripts: case.workload.scripts(), port };
        fs::write(site.path("input/gitconfig"), GIT_CONFIG)?;
        if let Some(uid) = site.other_uid() {
            let owner = format!("{uid}:{uid}");
            project::run(Command::new("chown").args(["-R", &owner]).arg(site.top.path()))?;
        }
        if case.workload.is_real() {
            site.shell("mkdir $(seq $SIZE)")?;
        }
        site.shell(&site.in_each_project(site.scripts.set_up))?;
        site.shell("git init -q; git add -A; git commit -q --allow-empty -m start")?;
        Ok(site)
    }

    /// Undoes the last run.
    pub fn reset(&self) -> Result<()> {
        match self.scripts.before_each {
            "" => Ok(()),
            // What the last run left to write back would be charged to the next.
            script => self.shell(&format!("{}\nsync -f .", self.in_each_project(script))),
        }
    }

    /// The work under a contender.
    pub fn work(&self, contender: Contender) -> Result<Command> {
        self.under(contender, &self.in_each_project(self.scripts.timed))
    }

    pub fn under(&self, contender: Contender, script: &str) -> Result<Command> {
        let access = Access {
            written: ["workspace", "tmp", "cache"].map(|name| self.path(name)).into(),
            read: vec!["/usr".into(), self.tools.path().into(), self.path("input")],
            port: self.port,
        };
        let mut words = contender.prefix(self.tools, &access);
        words.extend(["/bin/sh", "-ec", script].map(Into::into));
        let mut command = self.command(&words[0]);
        // One edward need not be able to read what another has stored.
        command.env("EDWARD_HOME", self.path("home").join(contender.name()));
        command.args(&words[1..]).stdout(Stdio::null()).stderr(File::create(self.path("said"))?);
        Ok(command)
    }

    /// The standard error of the last run.
    pub fn said(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("said")).unwrap_or_default()).trim().to_owned()
    }

    pub fn check(&self) -> Result<()> {
        self.shell(&self.in_each_project(self.scripts.check))
    }

    fn in_each_project(&self, script: &str) -> String {
        if script.is_empty() || !self.case.workload.is_real() {
            return script.to_owned();
        }
        format!("for project in *; do cd $project\n{script}\ncd ..; done")
    }

    fn shell(&self, script: &str) -> Result<()> {
        let output = self.command("/bin/sh").args(["-ec", script]).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{script}` failed: {}", said.trim());
        Ok(())
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.path("workspace")).stdin(Stdio::null());
        command.env("PATH", self.tools.search_path()).env("TOOLS", self.tools.path());
        let paths = [
            ("HOME", "home"),
            ("TMPDIR", "tmp"),
            ("INPUT", "input"),
            ("CACHE", "cache"),
            ("CARGO_HOME", "cache/cargo"),
            ("UV_CACHE_DIR", "cache/uv"),
            ("GIT_CONFIG_GLOBAL", "input/gitconfig"),
        ];
        command.envs(paths.map(|(name, path)| (name, self.path(path))));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        command.env("CORES", cores.to_string());
        command.env("SIZE", self.case.workload.size(self.case.scale).to_string());
        command.envs(self.port.map(|port| ("PORT", port.to_string())));
        if let Some(uid) = self.other_uid() {
            command.uid(uid).gid(uid);
        } else if is_root() {
            let prefix = format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups");
            command.env("UNPRIVILEGED", prefix);
        }
        command
    }

    fn other_uid(&self) -> Option<u32> {
        (self.case.user == User::Ordinary && is_root()).then_some(NOBODY)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.top.path().join(name)
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        let _ = self.shell(self.scripts.tear_down);
    }
}
