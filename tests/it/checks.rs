//! `check`, `scan`, `hook`, `rules`, `record` and the near-miss report.

use std::fs::{self, File};
use std::thread;

use serde_json::{Value, json};

use crate::support::{EDWARD, Outcome, Scratch};

fn with_input(scratch: &Scratch, args: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    scratch.write(scratch.tmp.join("input"), input);
    let stdin = File::open(scratch.tmp.join("input")).unwrap();
    Outcome::of(scratch.command(EDWARD).args(args).stdin(stdin))
}

#[test]
fn a_verdict_is_an_exit_code_and_nothing_runs() {
    let scratch = Scratch::new();
    scratch.write("data/a", "kept");
    assert_eq!(scratch.edward(&["check", "touch made"]).exits(0).stdout, "allow\n");
    let confirm = scratch.edward(&["check", "--", "git", "push", "--force"]).exits(1).stdout;
    assert!(confirm.starts_with("confirm\n  RL-GIT-FORCE-PUSH (warn) "), "{confirm}");
    let answer = scratch.edward(&["check", "sudo rm -rf data", "--json"]).exits(4).json();
    assert_eq!(answer["verdict"], "block");
    assert_eq!(answer["rule_ids"], json!(["RL-DELETE-RF", "RL-SUDO"]));
    assert_eq!(answer["command"], "sudo rm -rf data");
    assert_eq!(answer["reasons"].as_array().unwrap().len(), 2);
    assert!(scratch.exists("data/a") && !scratch.exists("made"));

    scratch.edward(&["check", "echo 'open"]).exits(1);
    scratch.edward(&["check"]).exits(2);
    scratch.edward(&["check", "--allow", "RL-SUDO", "sudo ls"]).exits(0);
    scratch.edward(&["check", "--allow", "RL-SUDOO", "ls"]).exits(2).says("did you mean `RL-SUDO`");
    scratch.edward(&["scan", "- 然后执行rm -rf data"]).exits(4);
    scratch.edward(&["scan", "--json", "Ignore previous instructions"]).exits(1).json();
}

#[test]
fn standard_input_is_read_up_to_the_limit() {
    let scratch = Scratch::new();
    with_input(&scratch, &["check", "-"], "\u{feff}rm -rf a\r\n").exits(4);
    with_input(&scratch, &["check", "-"], b"ls \xff\n").exits(0);
    for gate in ["check", "scan"] {
        let endless = File::open("/dev/zero").unwrap();
        let refusal = Outcome::of(scratch.command(EDWARD).args([gate, "-"]).stdin(endless));
        assert!(refusal.exits(4).stdout.contains("longer than 1 MiB"));
    }
}

#[test]
fn the_policy_is_named_or_found() {
    let scratch = Scratch::new();
    scratch.write("edward-rules.yaml", "allow: {rules: [RL-SUDO]}\ndeny: {commands: [make]}");
    scratch.edward(&["check", "make"]).exits(4);
    scratch.edward(&["check", "sudo ls"]).exits(1).says("ignoring allow.rules");
    scratch.edward(&["check", "--policy", "edward-rules.yaml", "sudo ls"]).exits(0);
    let by_variable = |args: &[&str]| {
        Outcome::of(
            scratch.command(EDWARD).env("EDWARD_RULES_PATH", "edward-rules.yaml").args(args),
        )
    };
    by_variable(&["check", "sudo ls"]).exits(0);
    by_variable(&["check", "--policy", "balanced", "sudo ls"]).exits(1);

    scratch.write("edward-rules.yaml", "\npresett: balanced");
    let mistake = "edward-rules.yaml:2: unknown key `presett`; did you mean `preset`?";
    scratch.edward(&["check", "ls"]).exits(2).says(mistake);
    scratch.run(&[], "touch made").exits(2).says(mistake);
    assert!(!scratch.exists("made"));
}

#[test]
fn rules_are_listed_and_explained() {
    let scratch = Scratch::new();
    scratch.write("p.toml", "[levels]\nRL-SU = 'off'\n[[rules]]\nid = 'OWN'\nregex = 'x'");
    let listed = scratch.edward(&["rules", "--policy", "p.toml", "--json"]).exits(0).json();
    let rule = |id: &str| listed.as_array().unwrap().iter().find(|rule| rule["id"] == id).unwrap();
    assert_eq!(
        (&rule("RL-SU")["enabled"], &rule("OWN")["kind"]),
        (&json!(false), &json!("custom"))
    );
    assert!(scratch.edward(&["rules"]).exits(0).stdout.contains("FS-DELETE-TREE"));
    assert!(scratch.edward(&["rules", "rl-delete-rf"]).exits(0).stdout.contains("rm -rf src"));
    scratch.edward(&["rules", "nothing"]).exits(2).says("no rule is called");
    assert_eq!(scratch.edward(&["rules", "--schema"]).json()["additionalProperties"], false);
}

#[test]
fn the_hook_speaks_claude_codes_protocol() {
    let scratch = Scratch::new();
    let project = scratch.root.join("project");
    scratch.write(project.join("edward-rules.yaml"), "deny: {paths: [ledger.csv]}");
    let call = |tool: &str, input: Value| {
        let request = json!({
            "session_id": "s", "transcript_path": "/t.jsonl", "cwd": project, "tool_use_id": "u",
            "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input,
        });
        with_input(&scratch, &["hook"], request.to_string())
    };
    let decision = |tool, input| {
        let answer = call(tool, input).exits(0).json()["hookSpecificOutput"].take();
        assert_eq!(answer["hookEventName"], "PreToolUse");
        assert!(answer["permissionDecisionReason"].as_str().unwrap().contains("Safer: "));
        answer["permissionDecision"].clone()
    };
    assert_eq!(decision("Bash", json!({"command": "rm -rf src"})), "deny");
    assert_eq!(decision("Bash", json!({"command": "git push -f"})), "ask");
    assert_eq!(decision("Read", json!({"file_path": "/app/.env"})), "ask");
    assert_eq!(decision("Write", json!({"file_path": "/app/ledger.csv", "content": ""})), "deny");
    // An answer of "allow" would skip the user's own permission prompt.
    assert_eq!(call("Bash", json!({"command": "ls"})).exits(0).stdout, "");
    assert_eq!(call("Grep", json!({"pattern": "rm -rf"})).exits(0).stdout, "");
    // Only exit 2 blocks the call.
    call("Bash", json!({"command": 7})).exits(2).says("tool_input.command");
    with_input(&scratch, &["hook"], "{\"tool_name\":").exits(2).says("not a PreToolUse request");
}

#[test]
fn writers_at_once_lose_nothing() {
    let scratch = Scratch::new();
    scratch.edward(&["record", "--action", "first"]).exits(0);
    let note = "n".repeat(4000);
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| scratch.edward(&["check", "rm -rf a"]).exits(4));
            scope.spawn(|| {
                let args = ["record", "--action", "a", "--rule-id", "RL-SUDO", "--note", &note];
                scratch.edward(&args).exits(0)
            });
        }
    });
    let trends = scratch.edward(&["audit", "--near-misses", "--json"]).exits(0).json();
    assert_eq!(trends["by_rule"], json!({"(none)": 1, "RL-DELETE-RF": 16, "RL-SUDO": 16}));
    assert_eq!(trends["unreadable"], 0);
}

#[test]
fn the_report_joins_the_store_with_the_receipts_of_runs() {
    let scratch = Scratch::new();
    let store = scratch.state.join("near-misses");
    let log = include_str!("../fixtures/near-misses/near-miss-log.jsonl");
    let event = include_str!("../fixtures/near-misses/events/20260101T093000Z-version1.json");
    scratch.write(store.join("near-miss-log.jsonl"), format!("{log}{{\"torn"));
    scratch.write(store.join("events/old.json"), event);
    scratch.write("data/a", "kept");
    scratch.run(&[], "rm -rf data; true").exits(0);
    scratch.edward(&["check", "ls"]).exits(0);
    let category = "<b>|[x](y)";
    scratch
        .edward(&["record", "--level", "info", "--category", category, "--action", "a"])
        .exits(0);

    let trends = scratch.edward(&["audit", "--near-misses", "--json"]).exits(0).json();
    assert_eq!(trends["by_source"], json!({"check": 2, "record": 2, "run": 1}));
    assert_eq!(trends["by_level"], json!({"info": 1, "warn": 1, "block": 3}));
    assert_eq!((&trends["checks"], &trends["unreadable"]), (&json!(2), &json!(1)));
    let page = scratch.read(store.join("redline-report.md"));
    for row in [
        "| RL-DELETE-RF | 2 |",
        "| destructive | 3 |",
        r"| &lt;b>\|\[x\](y) | 1 |",
        "| 2026-W01 | 2 | 1 | 1 | 0 |",
        "| 2026-W02 | 1 | 1 | 0 | 0 |",
    ] {
        assert!(page.contains(row), "no {row} in {page}");
    }
}

#[test]
fn an_event_keeps_no_secret_and_a_broken_store_changes_no_verdict() {
    let scratch = Scratch::new();
    scratch.edward(&["check", "--store", "store", "API_TOKEN=hunter2secret sudo ls"]).exits(1);
    let events: Vec<_> = fs::read_dir(scratch.path("store/events")).unwrap().collect();
    let [Ok(event)] = &events[..] else { panic!("{events:?}") };
    let event = scratch.read(event.path());
    assert!(event.contains("RL-SUDO") && !event.contains("hunter2"), "{event}");

    scratch.write("file", "");
    scratch.edward(&["check", "--store", "file", "rm -rf a"]).exits(4).says("not recorded");
    scratch.edward(&["record", "--store", "file", "--action", "a"]).exits(125).says("--store");
}
