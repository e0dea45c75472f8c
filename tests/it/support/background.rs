//! A run that goes on while the test acts on it from outside.

use std::fs::File;
use std::process::{Child, Command};

use serde_json::Value;

use crate::support::{EDWARD, Outcome, Scratch, wait_until};

/// Shell text that waits, as one step, until the test calls [`Background::finish`].
pub const WAIT: &str = "sh -c 'until [ -e \"$TMPDIR/go\" ]; do sleep 0.05; done'";

pub struct Background<'a> {
    scratch: &'a Scratch,
    name: &'a str,
    pub child: Child,
}

impl<'a> Background<'a> {
    pub fn start(scratch: &'a Scratch, name: &'a str, options: &[&str], script: &str) -> Self {
        Self::start_with(scratch, scratch.command(EDWARD), name, options, script)
    }

    /// Returns once the script has begun.
    pub fn start_with(
        scratch: &'a Scratch,
        mut edward: Command,
        name: &'a str,
        options: &[&str],
        script: &str,
    ) -> Self {
        let script = format!(": > \"$TMPDIR/{name}.began\"\n{script}");
        let log = |kind| File::create(scratch.root.join(format!("{name}.{kind}"))).unwrap();
        edward.args(["run", "--name", name]).args(options).args(["--", "sh", "-c", &script]);
        let child = edward.stdout(log("stdout")).stderr(log("stderr")).spawn().unwrap();
        let mut run = Self { scratch, name, child };
        wait_until("the script begins", || {
            let ended = run.child.try_wait().unwrap();
            let began = scratch.exists(scratch.tmp.join(format!("{name}.began")));
            assert!(began || ended.is_none(), "{}", run.log("stderr"));
            began
        });
        run
    }

    /// Its entry in `edward ps`.
    pub fn row(&self) -> Value {
        let rows = self.scratch.edward(&["ps", "--all", "--json"]).exits(0).json();
        let mut rows = rows.as_array().unwrap().iter();
        rows.find(|row| row["name"] == self.name).expect("ps lists the run").clone()
    }

    #[track_caller]
    pub fn wait_for_pause(&self) -> Value {
        wait_until("the run pauses", || self.row()["status"] != "running");
        let row = self.row();
        assert_eq!(row["status"], "paused", "{}", self.log("stderr"));
        row
    }

    pub fn log(&self, kind: &str) -> String {
        self.scratch.read(self.scratch.root.join(format!("{}.{kind}", self.name)))
    }

    /// Lets [`WAIT`] go, and waits for the end.
    pub fn finish(&mut self) -> Outcome {
        self.scratch.write(self.scratch.tmp.join("go"), "");
        wait_until("the run ends", || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code();
        Outcome { code, stdout: self.log("stdout"), stderr: self.log("stderr") }
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
