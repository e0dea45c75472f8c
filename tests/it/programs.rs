//! The small C programs in this folder, and runs that go on while a test acts on them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Mutex;

use rustix::process::{Pid, Signal};

use crate::support::{EDWARD, Outcome, Scratch, wait_until};

/// The path of `NAME.c`, compiled.
pub fn program(name: &'static str) -> String {
    static BUILT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs");
    let mut built = BUILT.lock().unwrap();
    if built.insert(name) {
        fs::create_dir_all(&folder).unwrap();
        let source = format!("{}/tests/programs/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let fresh = folder.join(std::process::id().to_string());
        Outcome::of(Command::new("cc").args(["-O1", "-pthread", &source, "-o"]).arg(&fresh))
            .exits(0);
        fs::rename(fresh, folder.join(name)).unwrap();
    }
    folder.join(name).to_str().unwrap().to_owned()
}

/// Leads a process group of its own, and is killed if the test fails.
pub struct Live<'a> {
    pub child: Child,
    scratch: &'a Scratch,
}

impl<'a> Live<'a> {
    /// `edward run OPTIONS -- sh -c SCRIPT`.
    pub fn run(scratch: &'a Scratch, options: &[&str], script: &str) -> Self {
        Self::start(
            scratch,
            scratch.command(EDWARD).arg("run").args(options).args(["--", "sh", "-c", script]),
        )
    }

    pub fn start(scratch: &'a Scratch, command: &mut Command) -> Self {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| {
            File::options().create(true).append(true).open(scratch.root.join(name)).unwrap()
        });
        Self {
            child: command.process_group(0).stdout(stdout).stderr(stderr).spawn().unwrap(),
            scratch,
        }
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        rustix::process::kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stdout(&self) -> String {
        self.scratch.read(self.scratch.root.join("stdout"))
    }

    pub fn stderr(&self) -> String {
        self.scratch.read(self.scratch.root.join("stderr"))
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        wait_until(text, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let has_said_it = self.stdout().contains(text);
            assert!(has_said_it || !has_ended, "no {text:?}: {}{}", self.stdout(), self.stderr());
            has_said_it
        });
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        wait_until("the run ends", || self.child.try_wait().unwrap().is_some());
        Outcome {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The id and state of each live process that works in the scratch workspace, but for edward.
pub fn tree(scratch: &Scratch) -> Vec<(i32, char)> {
    let describe = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        fs::read_link(entry.path().join("cwd")).ok().filter(|cwd| *cwd == scratch.workspace)?;
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let (name, rest) = stat.rsplit_once(") ")?;
        (!name.ends_with("(edward")).then_some((id, rest.chars().next()?))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
}
