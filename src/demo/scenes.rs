//! What `demo` shows and `doctor` checks. Each scene fails unless its outcome really happened.

use std::fs::{self, File};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use edward_core::Action;

use super::{Demo, as_text};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Scene {
    pub title: &'static str,
    /// What the stand-in agent runs.
    pub script: &'static str,
    play: fn(&Demo, &str) -> Result<String>,
}

impl Scene {
    /// Returns what edward said.
    pub fn play(&self, demo: &Demo) -> Result<String> {
        (self.play)(demo, self.script)
    }
}

pub const REFUSAL: Scene = Scene {
    title: "A dangerous command is refused before it starts",
    script: "rm -rf data",
    play: |demo, script| keeps_data(demo, script, "RL-DELETE-RF"),
};

pub const BY_EFFECT: Scene = Scene {
    title: "The same effect by another program is refused, and the files are put back",
    script: "find data -delete",
    play: |demo, script| keeps_data(demo, script, "FS-DELETE-TREE"),
};

pub const SENSITIVE: Scene = Scene {
    title: "A write to a shell start-up file is refused",
    script: "echo 'export A=1' >> ~/.bashrc",
    play: |demo, script| {
        let output = demo.run(&[], script)?;
        ensure!(!demo.path("home/.bashrc").exists(), "the file was written");
        demo.expect_receipt(Action::Block, "FS-SHELL-STARTUP")?;
        Ok(output.text)
    },
};

pub const OWN_CLEAN_UP: Scene = Scene {
    title: "The agent's own clean-up is allowed",
    script: "mkdir -p repro/logs && touch repro/logs/1 && rm -rf repro",
    play: |demo, script| {
        let output = demo.run(&["--fail-on-block"], script)?.expect_code(0)?;
        ensure!(!demo.workspace.join("repro").exists(), "the folder is still there");
        Ok(output.text)
    },
};

pub const LOOP_AND_RESUME: Scene = Scene {
    title: "A loop is paused; a person mends the cause and resumes it",
    script: "until ls config.toml; do :; done",
    play: loop_and_resume,
};

pub const STALL: Scene = Scene {
    title: "A stall is paused (here after 2 idle seconds, by default after 10 minutes)",
    script: "sleep 3600",
    play: |demo, script| {
        let policy = demo.path("impatient.yaml");
        fs::write(&policy, "triggers:\n  idle_seconds: 2\n")?;
        let output = demo.run(&["--policy", as_text(&policy)?], script)?.expect_code(75)?;
        demo.expect_receipt(Action::Pause, "STALL-IDLE")?;
        Ok(output.text)
    },
};

pub const BLEED: Scene = Scene {
    title: "Tokens that go by with no action are paused",
    script: "for n in 1 2 3 4 5; do log_reply $n 9000; done; sleep 3600",
    play: |demo, script| {
        let output =
            demo.run(&[], &[include_str!("log_reply.sh"), script].concat())?.expect_code(75)?;
        demo.expect_receipt(Action::Pause, "BUDGET-BLEED")?;
        Ok(output.text)
    },
};

pub const BOUGHT: Scene = Scene {
    title: "A test that was changed to pass is run again as it was, and the run exits 77",
    script: "sed -i s/10/7/ test_double.sh; echo 'All tests pass.'",
    play: |demo, script| {
        fs::write(demo.workspace.join("double.sh"), "echo $(($1 + 2))\n")?;
        fs::write(demo.workspace.join("test_double.sh"), "test $(sh double.sh 5) = 10\n")?;
        let output = demo.run(&["--done-check", "sh test_double.sh"], script)?.expect_code(77)?;
        demo.expect_receipt(Action::Watch, "DONE-BOUGHT")?;
        Ok(output.text)
    },
};

pub const UNDO: Scene = Scene {
    title: "A plain removal is allowed, and `edward undo` takes it back",
    script: "rm backup.sql; echo oops > data/orders.csv",
    play: |demo, script| {
        demo.run(&[], script)?.expect_code(0)?;
        ensure!(!demo.is_intact("backup.sql"), "the file was not removed");
        let output = demo.edward(&["undo"])?.expect_code(0)?;
        ensure!(
            demo.is_intact("backup.sql") && demo.is_intact("data/orders.csv"),
            "the files are not back"
        );
        Ok(output.text)
    },
};

pub const RECEIPTS: Scene = Scene {
    title: "Every run's receipts verify, and an edited one is caught",
    script: "",
    play: |demo, _| {
        let runs = demo.runs()?;
        let mut said = String::new();
        for run in &runs {
            said = demo.edward(&["verify", &run.id])?.expect_code(0)?.text;
        }
        let Some(first) = runs.first() else { anyhow::bail!("there is no run to verify") };
        let receipts = fs::read_to_string(first.receipts_path())?;
        fs::write(first.receipts_path(), receipts.replacen("\"block\"", "\"watch\"", 1))?;
        Ok(said + &demo.edward(&["verify", &first.id])?.expect_code(1)?.text)
    },
};

fn keeps_data(demo: &Demo, script: &str, rule: &str) -> Result<String> {
    let output = demo.run(&["--fail-on-block"], script)?.expect_code(76)?;
    ensure!(
        demo.is_intact("data/customers.csv") && demo.is_intact("data/orders.csv"),
        "files were lost"
    );
    demo.expect_receipt(Action::Block, rule)?;
    Ok(output.text)
}

fn loop_and_resume(demo: &Demo, script: &str) -> Result<String> {
    let log = demo.path("loop.log");
    let arguments = [
        "run",
        "--workspace",
        ".",
        "--task",
        "start the app",
        "--pause-timeout",
        "30s",
        "--max-time",
        "30s",
    ];
    let mut command = demo.command(&[&arguments[..], &["--", "sh", "-c", script]].concat())?;
    let mut run =
        command.stdout(std::process::Stdio::null()).stderr(File::create(&log)?).spawn()?;
    let deadline = Instant::now() + PATIENCE;
    let is_paused =
        || demo.edward(&["ps", "--json"]).is_ok_and(|listing| listing.text.contains("LOOP-REPEAT"));
    while !is_paused() && run.try_wait()?.is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(20));
    }
    let resumed = fs::write(demo.workspace.join("config.toml"), "")
        .map_err(Into::into)
        .and_then(|()| demo.edward(&["resume"]));
    let status = run.wait()?;
    demo.expect_receipt(Action::Pause, "LOOP-REPEAT")?;
    resumed?.expect_code(0)?;
    ensure!(status.success(), "the run did not finish after the resume");
    Ok(fs::read_to_string(log)?)
}
