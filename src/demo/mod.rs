//! Tries edward on real processes in a scratch folder, for `demo` and `doctor`.

pub mod scenes;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use edward_core::Action;
use edward_ledger::{Home, Run};
use tempfile::TempDir;

/// A throw-away home, workspace and state folder. Nothing of the user's is in reach.
pub struct Demo {
    folder: TempDir,
    pub workspace: PathBuf,
}

pub struct Output {
    pub code: Option<i32>,
    /// Both streams.
    pub text: String,
}

impl Output {
    pub fn expect_code(self, code: i32) -> Result<Self> {
        let said = self.text.lines().last().unwrap_or("it said nothing");
        ensure!(self.code == Some(code), "edward did not exit with {code}: {said}");
        Ok(self)
    }
}

impl Demo {
    pub fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("edward-demo-")
            .context("cannot make a scratch folder; set TMPDIR to one that you can write to")?;
        let workspace = folder.path().canonicalize()?.join("project");
        fs::create_dir_all(workspace.join("data"))?;
        fs::create_dir(folder.path().join("home"))?;
        for name in ["data/customers.csv", "data/orders.csv", "backup.sql"] {
            fs::write(workspace.join(name), name)?;
        }
        Ok(Self { folder, workspace })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Whether a file that the demo began with is as it was.
    pub fn is_intact(&self, name: &str) -> bool {
        fs::read_to_string(self.workspace.join(name)).is_ok_and(|content| content == name)
    }

    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command =
            Command::new(env::current_exe().context("cannot find edward's own program")?);
        command.args(arguments).current_dir(&self.workspace).stdin(Stdio::null()).env_clear();
        for kept in ["PATH", "EDWARD_BACKEND", "EDWARD_TEST_HIDE"] {
            command.envs(env::var_os(kept).map(|value| (kept, value)));
        }
        command.env("HOME", self.path("home")).env("EDWARD_HOME", self.path("state"));
        Ok(command)
    }

    pub fn edward(&self, arguments: &[&str]) -> Result<Output> {
        let output = self.command(arguments)?.output().context("cannot start edward")?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ok(Output { code: output.status.code(), text })
    }

    /// Runs shell text unattended. The time limit ends a scene that fails to be stopped.
    pub fn run(&self, options: &[&str], script: &str) -> Result<Output> {
        let fixed = ["run", "--workspace", ".", "--pause-timeout", "0s", "--max-time", "60s"];
        self.edward(&[&fixed[..], options, &["--", "sh", "-c", script]].concat())
    }

    pub fn runs(&self) -> Result<Vec<Run>> {
        Ok(Home::at(self.path("state")).runs()?)
    }

    /// The rules behind the latest run's receipts with this action.
    pub fn rules(&self, action: Action) -> Result<Vec<String>> {
        let Some(run) = self.runs()?.pop() else { return Ok(Vec::new()) };
        let receipts = run.receipts()?.flatten().filter(|receipt| receipt.action == action);
        Ok(receipts.map(|receipt| receipt.rule_id).collect())
    }

    pub fn expect_receipt(&self, action: Action, rule: &str) -> Result<()> {
        let is_there = self.rules(action)?.iter().any(|id| id == rule);
        ensure!(is_there, "there is no `{}` receipt for {rule}", action.name());
        Ok(())
    }
}

pub fn as_text(path: &Path) -> Result<&str> {
    path.to_str().context("the scratch folder's name is not UTF-8; set TMPDIR to one that is")
}
