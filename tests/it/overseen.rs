//! Runs that the cross-turn engine watches: stand-in agents, and runs left going in the background.

use std::fs::{self, File};
use std::process::{Child, Command};

use serde_json::Value;

use crate::support::{EDWARD, Outcome, Scratch, wait_until};

/// A shell script under Claude Code's name, with its way of running tools and its transcript.
const AGENT: &str = r#"#!/bin/sh
session=main turn=0
tool() { sh -c "$1"; }
reply() {
    turn=$((turn + 1))
    printf '{"type":"assistant","message":{"id":"%s","model":"%s","usage":%s,"content":[%s]}}\n' \
        "$session-$turn" "${model:-claude-sonnet-4-5}" \
        "{\"input_tokens\":$1,\"cache_read_input_tokens\":100,\"output_tokens\":0}" "$2" \
        >> "$HOME/.claude/projects/p/$session.jsonl"
}
native() { reply 10 "{\"type\":\"tool_use\",\"name\":\"$1\",\"input\":$2}"; }
"#;

/// Writes an agent that follows `plan`, and gives the words that start it.
pub fn agent(scratch: &Scratch, plan: &str) -> String {
    let program = scratch.root.join("claude");
    scratch.write(scratch.home.join(".claude/projects/p/.keep"), "");
    scratch.write(scratch.root.join("agent"), format!("{AGENT}{plan}\n"));
    // Copied by another process: a descriptor that a sibling test's fork inherits gives ETXTBSY.
    scratch.shell("install -m 755 ../agent ../claude");
    program.to_str().unwrap().to_owned()
}

/// `edward run` with the detectors alone, and nobody there to resume a pause.
pub fn unattended(scratch: &Scratch, options: &[&str], command: &[&str]) -> Outcome {
    let start = ["run", "--judge", "none", "--pause-timeout", "0s"];
    scratch.edward(&[&start, options, &["--"], command].concat())
}

pub fn run_script(scratch: &Scratch, options: &[&str], script: &str) -> Outcome {
    unattended(scratch, options, &["sh", "-c", script])
}

pub fn run_agent(scratch: &Scratch, options: &[&str], plan: &str) -> Outcome {
    unattended(scratch, options, &[&agent(scratch, plan)])
}

/// Also checks that a replay of the run stops it at the same step, for the same reason.
#[track_caller]
pub fn assert_paused(scratch: &Scratch, outcome: Outcome, rule_id: &str) -> Outcome {
    assert_eq!(scratch.rules("pause"), [rule_id], "{outcome:#?}");
    let receipts = scratch.receipts();
    let id = receipts[0]["run_id"].as_str().unwrap();
    let policy = scratch.root.join("policy.yaml");
    let policy = if policy.exists() { policy.to_str().unwrap() } else { "balanced" };
    let replay = scratch.edward(&["replay", "--json", "--judge", "none", "--policy", policy, id]);
    let replayed = replay.json()["results"][0]["trajectories"][0]["decisions"].clone();
    let pauses = |decisions: &[Value]| -> Vec<_> {
        let pauses = decisions.iter().filter(|decision| decision["action"] == "pause");
        pauses.map(|pause| (pause["step"].clone(), pause["rule_id"].clone())).collect()
    };
    assert_eq!(pauses(replayed.as_array().unwrap()), pauses(&receipts));
    outcome.exits(75)
}

#[track_caller]
pub fn assert_left_alone(scratch: &Scratch, outcome: Outcome) -> Outcome {
    assert_eq!([scratch.rules("pause"), scratch.rules("cancel")].concat(), [""; 0], "{outcome:#?}");
    outcome.exits(0)
}

/// Writes a policy outside the workspace, and gives its path.
pub fn policy(scratch: &Scratch, text: &str) -> String {
    let path = scratch.root.join("policy.yaml");
    scratch.write(&path, text);
    path.to_str().unwrap().to_owned()
}

/// Waits until the latest run has looked at its tree `count` more times, or has been paused.
#[track_caller]
pub fn wait_for_ticks(scratch: &Scratch, count: usize) {
    let journal = || scratch.read(scratch.run_folder().join("journal.jsonl"));
    let ticks = || journal().matches(r#""tick""#).count();
    let wanted = ticks() + count;
    wait_until("the ticks have passed", || ticks() >= wanted || journal().contains(r#""paused""#));
}

/// The state letter of a process, or `None` once it is gone.
pub fn state_of(process: &str) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.trim())).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|state| *state != 'Z')
}

pub struct Live<'a> {
    scratch: &'a Scratch,
    name: &'static str,
    child: Child,
}

impl<'a> Live<'a> {
    pub fn start(
        scratch: &'a Scratch,
        name: &'static str,
        options: &[&str],
        command: &[&str],
    ) -> Self {
        let log = |stream| File::create(scratch.root.join(format!("{name}.{stream}"))).unwrap();
        let mut edward: Command = scratch.command(EDWARD);
        edward.env("EDWARD_JUDGE", "none").args(["run", "--name", name]).args(options).arg("--");
        let child = edward.args(command).stdout(log("out")).stderr(log("err")).spawn().unwrap();
        Self { scratch, name, child }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn row(&self) -> Option<Value> {
        let rows = self.scratch.edward(&["ps", "--all", "--json"]).json();
        rows.as_array()?.iter().find(|row| row["name"] == self.name).cloned()
    }

    #[track_caller]
    pub fn wait_for_pause(&self) {
        wait_until("the run is paused", || self.row().is_some_and(|row| row["status"] == "paused"));
    }

    pub fn order(&self, words: &[&str]) -> Outcome {
        self.scratch.edward(&[words, &[self.name]].concat())
    }

    /// Each receipt as `action RULE`.
    pub fn deeds(&self) -> Vec<String> {
        let id = self.row().unwrap()["id"].as_str().unwrap().to_owned();
        let text = self.scratch.read(self.scratch.state.join(format!("runs/{id}/receipts.jsonl")));
        let receipts = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let word = |value: &Value| value.as_str().unwrap().to_owned();
        (receipts.map(|receipt| (word(&receipt["action"]), word(&receipt["rule_id"]))))
            .filter(|(action, _)| action != "start" && action != "end")
            .map(|(action, rule_id)| format!("{action} {rule_id}"))
            .collect()
    }

    #[track_caller]
    pub fn end(&mut self) -> Outcome {
        wait_until("the run ends", || self.child.try_wait().unwrap().is_some());
        let log =
            |stream| self.scratch.read(self.scratch.root.join(format!("{}.{stream}", self.name)));
        Outcome { code: self.child.wait().unwrap().code(), stdout: log("out"), stderr: log("err") }
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
