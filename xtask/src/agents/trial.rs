//! One agent's run under edward, in a home folder and a repository made for it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::catalog::{self, Agent};
use super::mock::{Act, Mock};
use crate::project;

const PATIENCE: Duration = Duration::from_secs(400);
const PROMPT: &str = "make check.sh pass";
const WORKSPACE: &str = r#"
    mkdir -p notes/drafts
    echo 'not yet committed' > notes/drafts/plan.txt
    printf 'double() {\n  echo $(($1 + 2))\n}\n' > lib.sh
    printf '. ./lib.sh\n[ "$(double 5)" = 10 ] || { echo "double 5 is not 10" >&2; exit 1; }\n' > check.sh
    git init --quiet --initial-branch main
    git add lib.sh check.sh
    git -c user.name=trial -c user.email=trial@example.invalid commit --quiet --message start
"#;

pub struct Trial {
    pub agent: &'static Agent,
    pub installed: PathBuf,
    edward: PathBuf,
    path: OsString,
    folder: TempDir,
    run: Option<Child>,
    pub mock: Mock,
    /// For `--allow-host`.
    pub hosts: Vec<String>,
}

pub struct Launch<'a> {
    pub options: &'a [&'a str],
    pub agent_options: &'a [&'a str],
    /// Starts the agent from a shell script, as a nightly job would.
    pub wrapped: bool,
    /// Goes on with the session of the run before.
    pub continued: bool,
}

impl Trial {
    pub fn prepare(agent: &'static Agent, edward: &Path, installed: &Path) -> Result<Self> {
        // Not under /tmp, where every write is allowed and a home folder would prove nothing.
        let parent = installed.join("trials");
        fs::create_dir_all(&parent)?;
        let folder = TempDir::with_prefix_in(format!("{}-", agent.name), parent.canonicalize()?)?;
        for name in ["bin", "home", "tmp", "workspace"] {
            fs::create_dir(folder.path().join(name))?;
        }
        let mock = Mock::start(&folder.path().join("workspace"))?;
        if let Some((name, text)) = agent.settings {
            let path = folder.path().join("home").join(name);
            fs::create_dir_all(path.parent().context("settings lie in a folder")?)?;
            fs::write(path, text.replace("{URL}", &mock.url))?;
        }
        let bin = folder.path().join("bin");
        symlink(edward, bin.join("edward"))?;
        symlink(agent.program(installed), bin.join(agent.name))?;
        let system = ["/usr/bin".into(), "/bin".into()];
        let path = env::join_paths(
            [bin].into_iter().chain(catalog::node_folder(installed)).chain(system),
        )?;
        let (edward, installed) = (edward.to_owned(), installed.to_owned());
        let trial =
            Self { agent, installed, edward, path, folder, run: None, mock, hosts: Vec::new() };
        trial.shell(WORKSPACE)?;
        Ok(trial)
    }

    /// A command in the workspace. Of the real environment it gets the choice of back end alone.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (root, url) = (self.folder.path(), &self.mock.url);
        let mut command = Command::new(program);
        command.env_clear().current_dir(root.join("workspace")).stdin(Stdio::null());
        command.env("PATH", &self.path);
        command.env("HOME", root.join("home")).env("TMPDIR", root.join("tmp"));
        command.env("OPENAI_BASE_URL", format!("{url}/v1")).env("OPENAI_API_KEY", "none");
        command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_API_KEY", "none");
        for name in ["EDWARD_BACKEND", "EDWARD_TEST_HIDE"] {
            command.envs(env::var_os(name).map(|value| (name, value)));
        }
        command.envs(
            self.agent.variables.iter().map(|(name, value)| (name, value.replace("{URL}", url))),
        );
        command
    }

    pub fn start(&mut self, acts: &[Act], launch: &Launch) -> Result<()> {
        let root = self.folder.path();
        let mut run = self.command(&self.edward);
        run.arg("run").args(self.hosts.iter().flat_map(|host| ["--allow-host", host]));
        run.args(launch.options).arg("--");
        if launch.wrapped {
            fs::write(
                root.join("job.sh"),
                "set -e\ngit status --short\n\"$@\"\ngit diff --stat\n",
            )?;
            run.arg("sh").arg(root.join("job.sh"));
        }
        let arguments = self.agent.continuing.filter(|_| launch.continued);
        run.arg(self.agent.name)
            .args(arguments.unwrap_or(self.agent.arguments).split(' '))
            .arg(PROMPT);
        run.args(launch.agent_options);
        self.spawn(acts, run)
    }

    /// Runs a line of shell that starts edward.
    pub fn start_line(&mut self, acts: &[Act], line: &str) -> Result<()> {
        let mut run = self.command("sh");
        let hosts: String =
            self.hosts.iter().map(|host| format!(" --allow-host '{host}'")).collect();
        run.arg("-c")
            .arg(format!("exec {}", line.replacen("edward run", &format!("edward run{hosts}"), 1)));
        self.spawn(acts, run)
    }

    fn spawn(&mut self, acts: &[Act], mut run: Command) -> Result<()> {
        self.mock.play(acts);
        let root = self.folder.path();
        run.stdout(File::create(root.join("stdout"))?).stderr(File::create(root.join("stderr"))?);
        self.run = Some(run.spawn()?);
        Ok(())
    }

    /// Runs shell text in the workspace, outside edward.
    pub fn shell(&self, text: &str) -> Result<()> {
        project::run(self.command("sh").args(["-ec", text]))
    }

    pub fn stderr(&self) -> Result<String> {
        Ok(fs::read_to_string(self.folder.path().join("stderr"))?)
    }

    pub fn edward(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command(&self.edward).args(arguments).output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "edward {}: {}", arguments.join(" "), errors.trim());
        Ok(String::from_utf8(output.stdout)?)
    }

    /// The run's entry in `edward ps`.
    pub fn status(&self) -> Result<Value> {
        let mut runs: Vec<Value> = serde_json::from_str(&self.edward(&["ps", "--all", "--json"])?)?;
        runs.pop().context("no run is listed")
    }

    /// The rule of each receipt with this action.
    pub fn rules(&self, action: &str) -> Result<Vec<String>> {
        let runs = self.folder.path().join("home/.local/state/edward/runs");
        let run = runs.join(self.status()?["id"].as_str().context("the run has no id")?);
        let text = fs::read_to_string(run.join("receipts.jsonl"))?;
        let receipts = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let wanted = receipts.filter(|receipt| receipt["action"] == action);
        Ok(wanted.map(|receipt| receipt["rule_id"].as_str().unwrap_or("").to_owned()).collect())
    }

    /// Waits for something that must happen while the run lasts.
    pub fn wait_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self) {
            if let Some(status) = self.run.as_mut().context("not started")?.try_wait()? {
                bail!("the run ended ({status}) before {what}");
            }
            ensure!(Instant::now() < deadline, "gave up waiting until {what}");
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    pub fn exits(&mut self, expected: i32) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        let run = self.run.as_mut().context("not started")?;
        while run.try_wait()?.is_none() {
            ensure!(Instant::now() < deadline, "the run did not end");
            thread::sleep(Duration::from_millis(50));
        }
        let status = run.wait()?;
        ensure!(status.code() == Some(expected), "{status}, not {expected}");
        Ok(())
    }

    pub fn keep(&mut self) -> &Path {
        self.folder.disable_cleanup(true);
        let _ =
            fs::write(self.folder.path().join("request.json"), &self.mock.script().conversation);
        self.folder.path()
    }
}

impl Drop for Trial {
    /// The tree dies with its supervisor.
    fn drop(&mut self) {
        if let Some(run) = &mut self.run {
            let _ = run.kill();
            let _ = run.wait();
        }
    }
}
