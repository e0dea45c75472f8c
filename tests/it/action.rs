//! The GitHub Action's steps, run as a runner would run them.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::cases::scene;
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn action() -> Value {
    serde_saphyr::from_str(include_str!("../../action.yml")).unwrap()
}

/// The `run` steps, each a script file for bash.
fn steps(scratch: &Scratch, inputs: &[(&str, &str)]) -> Vec<Command> {
    let action = action();
    let input = |expression: &Value| {
        let name =
            expression.as_str().unwrap().trim_start_matches("${{ inputs.").trim_end_matches(" }}");
        let given = inputs.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
        let declared = action["inputs"].get(name).unwrap_or_else(|| panic!("no input {name}"));
        given.or(declared["default"].as_str()).unwrap_or_default().to_owned()
    };
    let steps = action["runs"]["steps"].as_array().unwrap().iter();
    let steps = steps.filter(|step| step["run"].is_string()).enumerate().map(|(index, step)| {
        let mut command = scratch.command("bash");
        let script = scratch.root.join(format!("step-{index}.sh"));
        scratch.write(&script, step["run"].as_str().unwrap());
        command.args(["--noprofile", "--norc", "-eo", "pipefail"]).arg(script);
        command.env(
            "PATH",
            format!("{}:/usr/bin:/bin", Path::new(EDWARD).parent().unwrap().display()),
        );
        command.env("CI", "true").env("GITHUB_ACTION_PATH", ROOT).env("RUNNER_TEMP", &scratch.tmp);
        for file in ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_PATH"] {
            command.env(file, scratch.tmp.join(file));
        }
        command.envs(
            step["env"].as_object().into_iter().flatten().map(|(name, value)| (name, input(value))),
        );
        command
    });
    steps.collect()
}

/// Runs each step in turn, and returns the last one's outcome and the outputs.
fn run_action(scratch: &Scratch, inputs: &[(&str, &str)]) -> (Outcome, HashMap<String, String>) {
    let outcomes = steps(scratch, inputs).into_iter().map(|mut step| Outcome::of(&mut step));
    let last = outcomes.reduce(|earlier, later| {
        earlier.exits(0);
        later
    });
    (last.unwrap(), outputs(scratch))
}

fn outputs(scratch: &Scratch) -> HashMap<String, String> {
    let outputs = std::fs::read_to_string(scratch.tmp.join("GITHUB_OUTPUT")).unwrap_or_default();
    let outputs = outputs.lines().filter_map(|line| line.split_once('='));
    outputs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[test]
fn a_refusal_is_annotated_summarised_and_packed() {
    let scratch = scene("mkdir data; touch data/a");
    let (outcome, outputs) =
        run_action(&scratch, &[("run", "rm -rf data || true"), ("fail-on-block", "true")]);
    let said = outcome.exits(76).stdout;
    assert!(
        said.lines().any(|line| line.starts_with("::") && line.contains("RL-DELETE-RF")),
        "{said}"
    );
    assert!(
        scratch
            .read(scratch.tmp.join("GITHUB_STEP_SUMMARY"))
            .replace('\\', "")
            .contains("RL-DELETE-RF")
    );
    assert_eq!(outputs["exit-code"], "76");
    assert_eq!(scratch.receipts()[0]["run_id"], outputs["run-id"]);

    let [receipts, key, report] = ["receipts.jsonl", "public.pem", "report.html"]
        .map(|file| format!("{}/{file}", outputs["artifact"]));
    scratch.edward(&["verify", &receipts, "--key", &key]).exits(0);
    assert!(scratch.read(report).contains("RL-DELETE-RF"));
}

#[test]
fn a_failed_done_check_fails_the_step() {
    let scratch = Scratch::new();
    let check = ("done-check", "test -e made\r\ntrue\r\n");
    let (outcome, outputs) = run_action(&scratch, &[("run", "true"), check]);
    assert!(outcome.exits(77).stdout.contains("::error title=edward%3A watch DONE-FAILED"));
    assert_eq!(outputs["exit-code"], "77");
    assert!(scratch.read(scratch.tmp.join("GITHUB_STEP_SUMMARY")).contains("not done"));
    run_action(&scratch, &[("run", "touch made"), check]).0.exits(0);
}

#[test]
fn inputs_are_never_read_as_shell_text() {
    let hostile = "$(touch pwned) `touch pwned` \"; touch pwned; ' *";
    let options = format!("--constraint {hostile}\r\n\n  --name={}\n", "nightly");
    let scratch = Scratch::new();
    run_action(&scratch, &[("run", "true"), ("task", hostile), ("options", &options)]).0.exits(0);
    for name in ["policy", "max-tokens", "max-cost", "max-time", "fail-on-block", "options"] {
        run_action(&scratch, &[("run", "touch pwned"), (name, hostile)]).0.exits(2);
    }
    assert!(!scratch.exists("pwned"));
    for step in action()["runs"]["steps"].as_array().unwrap() {
        assert!(!step["run"].as_str().unwrap_or_default().contains("${{"), "{step}");
    }
}

#[test]
fn a_cancelled_job_ends_the_agent_and_keeps_its_receipts() {
    for signal in [Signal::INT, Signal::TERM] {
        let scratch = Scratch::new();
        let stubborn = "trap '' INT TERM; echo $$ > pid; touch began; sleep 600";
        let mut step = steps(&scratch, &[("run", stubborn)]).pop().unwrap().spawn().unwrap();
        wait_until("the agent begins", || scratch.exists("began"));
        kill_process(Pid::from_child(&step), signal).unwrap();
        wait_until("the step ends", || step.try_wait().unwrap().is_some());

        assert_eq!(step.wait().unwrap().code(), Some(76));
        assert!(!Path::new("/proc").join(scratch.read("pid").trim()).exists());
        let artifact = &outputs(&scratch)["artifact"];
        let [receipts, key] = ["receipts.jsonl", "public.pem"].map(|it| format!("{artifact}/{it}"));
        scratch.edward(&["verify", &receipts, "--key", &key]).exits(0);
        assert_eq!(scratch.edward(&["ps", "--all", "--json"]).json()[0]["status"], "finished");
    }
}

#[test]
fn the_command_gets_the_signals_that_a_plain_step_would() {
    let (scratch, show) = (Scratch::new(), "grep SigIgn /proc/self/status");
    let bare = Outcome::of(scratch.command("bash").args(["-c", show])).stdout;
    assert!(run_action(&scratch, &[("run", show)]).0.exits(0).stdout.starts_with(&bare));
}

#[test]
fn each_run_s_artifact_has_a_name_of_its_own_unless_one_is_given() {
    let scratch = Scratch::new();
    let (_, outputs) = run_action(&scratch, &[("run", "true")]);
    assert_eq!(outputs["artifact-name"], format!("edward-{}", outputs["run-id"]));
    let (_, outputs) = run_action(&scratch, &[("run", "true"), ("artifact-name", "night")]);
    assert_eq!(outputs["artifact-name"], "night");
}
