//! A scratch world for the real binary: a home, a workspace, a temporary folder and a state folder.
//!
//! `EDWARD_TEST_UID` makes root run every command as that user. `EDWARD_BACKEND` and
//! `EDWARD_TEST_HIDE` reach edward, so that one suite covers each back end and kernel level.

pub mod background;
pub mod cases;
pub mod echo;
pub mod endpoint;
pub mod tree;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

pub const EDWARD: &str = env!("CARGO_BIN_EXE_edward");

pub struct Scratch {
    _guard: TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub tmp: PathBuf,
    /// `EDWARD_HOME`.
    pub state: PathBuf,
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` after death by a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("the command starts");
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

impl Scratch {
    /// Lies under the system's temporary folder, which is a write root.
    pub fn new() -> Self {
        Self::under(&env::temp_dir())
    }

    /// Lies where only its workspace and `tmp` are write roots.
    pub fn outside_tmp() -> Self {
        let own_run_folder = format!("/run/user/{}", rustix::process::getuid().as_raw());
        let preferred = [env!("CARGO_TARGET_TMPDIR"), "/srv", &own_run_folder].map(Path::new);
        let above_checkout = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().skip(1);
        let is_temporary = |folder: &Path| {
            ["/tmp", "/var/tmp", "/dev/shm"].iter().any(|top| folder.starts_with(top))
        };
        let parent = (preferred.into_iter().chain(above_checkout))
            .filter(|folder| !is_temporary(folder) && !is_in_work_tree(folder))
            .find(|folder| tempfile::tempfile_in(folder).is_ok());
        Self::under(parent.expect("set CARGO_TARGET_DIR to a folder outside /tmp and the checkout"))
    }

    pub fn under(parent: &Path) -> Self {
        // edward would take that work tree for the workspace, and so would git.
        assert!(!is_in_work_tree(parent), "{parent:?} lies in a git work tree");
        fs::create_dir_all(parent).unwrap();
        let guard = TempDir::with_prefix_in("edward-test-", parent).unwrap();
        let root = guard.path().canonicalize().unwrap();
        let [home, workspace, tmp] = ["home", "workspace", "tmp"].map(|name| {
            fs::create_dir(root.join(name)).unwrap();
            root.join(name)
        });
        let state = root.join("state");
        Self { _guard: guard, root, home, workspace, tmp, state }
    }

    /// A path in the workspace; an absolute one stays as it is.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        self.hand_over();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// A command in the workspace, with nothing of the real environment but `PATH`.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.workspace).stdin(Stdio::null());
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("HOME", &self.home).env("TMPDIR", &self.tmp).env("EDWARD_HOME", &self.state);
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test");
            command.env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        for name in ["EDWARD_BACKEND", "EDWARD_TEST_HIDE"] {
            command.envs(env::var_os(name).map(|value| (name, value)));
        }
        if let Some(uid) = test_uid() {
            self.hand_over();
            command.uid(uid).gid(uid);
        }
        command
    }

    /// Runs shell text with no supervisor, to set the scene.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Outcome {
        Outcome::of(self.command("sh").args(["-ec", script])).exits(0)
    }

    pub fn edward(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.command(EDWARD).args(args))
    }

    /// `edward run OPTIONS -- sh -c SCRIPT`.
    pub fn run(&self, options: &[&str], script: &str) -> Outcome {
        self.edward(&[&["run"], options, &["--", "sh", "-c", script]].concat())
    }

    /// The folder of the run that started last.
    pub fn run_folder(&self) -> PathBuf {
        let runs = fs::read_dir(self.state.join("runs")).expect("a run was made");
        runs.map(|entry| entry.unwrap().path()).max().expect("a run was made")
    }

    pub fn receipts(&self) -> Vec<Value> {
        let text = self.read(self.run_folder().join("receipts.jsonl"));
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The rule ids of the last run's receipts with this action.
    pub fn rules(&self, action: &str) -> Vec<String> {
        let receipts = self.receipts().into_iter();
        (receipts.filter(|receipt| receipt["action"] == action))
            .map(|receipt| receipt["rule_id"].as_str().unwrap().to_owned())
            .collect()
    }

    fn hand_over(&self) {
        if let Some(uid) = test_uid() {
            // A live run may remove files meanwhile, so the status says nothing.
            let mut chown = Command::new("chown");
            chown.arg("-Rhf").arg("--from=0").arg(format!("{uid}:{uid}")).arg(&self.root);
            chown.status().expect("chown starts");
        }
    }
}

fn is_in_work_tree(folder: &Path) -> bool {
    folder.ancestors().any(|folder| folder.join(".git").exists())
}

fn test_uid() -> Option<u32> {
    let uid = env::var("EDWARD_TEST_UID").ok()?;
    Some(uid.parse().expect("EDWARD_TEST_UID is a number"))
}

/// Polls until `condition` holds. The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
