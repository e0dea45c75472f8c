//! Runs shell text bare, and under `trace-calls` on each back end, in a fresh scratch folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

pub const BACKENDS: [&str; 2] = ["notify", "ptrace"];
const TRACE_CALLS: &str = env!("CARGO_BIN_EXE_trace-calls");

const SCENE: &str = "echo 0123456789 > old; echo other > other; mkdir -p full/inner empty
    echo kept > full/kept; ln -s old link; ln -s full/inner shortcut; ln -s nowhere dangling
    printf '#!/bin/sh\\n' > script; chmod +x script";

/// The folder that holds this one's C programs, compiled.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("interceptor-programs");
    fs::create_dir_all(&folder).unwrap();
    let fresh = folder.join(std::process::id().to_string());
    for name in ["syscalls", "swap"] {
        let source = format!("{}/tests/support/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let status = Command::new("cc").args(["-pthread", &source, "-o"]).arg(&fresh).status();
        assert!(status.expect("cc starts").success());
        fs::rename(&fresh, folder.join(name)).unwrap();
    }
    folder
});

pub struct Run {
    _guard: TempDir,
    pub folder: PathBuf,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Each line with its process. `$D` stands for the scratch folder.
    pub log: Vec<(i32, String)>,
}

impl Run {
    pub fn bare(script: &str) -> Self {
        Self::of(None, &[], "", script)
    }

    /// `$D` in an option stands for the scratch folder.
    pub fn traced(backend: &str, options: &[&str], script: &str) -> Self {
        Self::of(Some(backend), options, "", script)
    }

    pub fn hiding(features: &str, backend: &str, options: &[&str], script: &str) -> Self {
        Self::of(Some(backend), options, features, script)
    }

    fn of(backend: Option<&str>, options: &[&str], hidden: &str, script: &str) -> Self {
        let guard = TempDir::new().unwrap();
        let top = guard.path().canonicalize().unwrap();
        let (folder, log) = (top.join("work"), top.join("log"));
        fs::create_dir(&folder).unwrap();
        assert!(
            Command::new("sh")
                .args(["-ec", SCENE])
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );

        let shown = folder.to_str().unwrap();
        let mut command = Command::new(if backend.is_some() { TRACE_CALLS } else { "sh" });
        if let Some(backend) = backend {
            command.args(["--backend", backend, "--log"]).arg(&log);
            command
                .args(options.iter().map(|option| option.replace("$D", shown)))
                .args(["--", "sh"]);
        }
        command.args(["-c", script]).current_dir(&folder).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin:/usr/sbin", PROGRAMS.display()));
        command.env("EDWARD_TEST_HIDE", hidden).env("D", &folder).env("TRACE_CALLS", TRACE_CALLS);
        // A signal to the process group must not reach the test.
        let output =
            std::os::unix::process::CommandExt::process_group(&mut command, 0).output().unwrap();

        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(shown, "$D");
        let log = text(&fs::read(log).unwrap_or_default());
        let log = log.lines().map(|line| line.split_once(' ').unwrap());
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            log: log.map(|(process, line)| (process.parse().unwrap(), line.to_owned())).collect(),
            folder,
            _guard: guard,
        }
    }

    pub fn lines(&self, verbs: &[&str]) -> Vec<&str> {
        let lines = self.log.iter().map(|(_, line)| line.as_str());
        lines.filter(|line| verbs.contains(&line.split(' ').next().unwrap())).collect()
    }

    /// All events but execs.
    pub fn changes(&self) -> Vec<&str> {
        self.lines(&["create", "write", "remove", "rename", "link", "set", "reach", "unreadable"])
    }
}

/// The script makes these events, and ends as it does bare.
#[track_caller]
pub fn check(script: &str, expected: &[&str]) {
    let bare = Run::bare(script);
    for backend in BACKENDS {
        let run = Run::traced(backend, &[], script);
        assert_eq!(run.changes(), expected, "{backend}: {script}\n{}{}", run.stdout, run.stderr);
        let outcome = (run.code, &run.stdout, &run.stderr);
        assert_eq!(outcome, (bare.code, &bare.stdout, &bare.stderr), "{backend}: {script}");
    }
}
