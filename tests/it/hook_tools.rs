//! The hook judges each tool that runs a command, or does what one would.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{EDWARD, Outcome, Scratch};

#[test]
fn every_tool_that_runs_shell_is_judged() {
    let scratch = Scratch::new();
    let decision = |tool: &str, input: &Value| {
        let request = scratch.tmp.join("request");
        scratch.write(&request, json!({"tool_name": tool, "tool_input": input}).to_string());
        let stdin = File::open(request).unwrap();
        let outcome = Outcome::of(scratch.command(EDWARD).arg("hook").stdin(stdin)).exits(0);
        if outcome.stdout.is_empty() {
            return json!("");
        }
        outcome.json()["hookSpecificOutput"]["permissionDecision"].take()
    };
    for (tool, input, expected) in [
        ("Monitor", json!({"command": "rm -rf src; tail -f log"}), "deny"),
        ("Monitor", json!({"command": "tail -f log"}), ""),
        ("Bash", json!({"command": "edward init --from && ~/bin/edward trust"}), "deny"),
        ("Bash", json!({"command": "sh -c 'env A=1 edward trust --revoke'"}), "deny"),
        ("Bash", json!({"command": "edward trust --help; echo edward trust"}), ""),
        ("Monitor", json!({"ws": {"url": "ws://127.0.0.1:9"}}), ""),
        ("PowerShell", json!({"command": "git push --force"}), "ask"),
        ("PowerShell", json!({"command": "if ($a) { dir }"}), ""),
        ("mcp__desk__start_process", json!({"command": "terraform destroy"}), "deny"),
        ("exec_command", json!({"cmd": "rm -rf src"}), "deny"),
        ("shell", json!({"command": ["bash", "-lc", "rm -rf src"]}), "deny"),
        ("apply_patch", json!({"command": "*** Begin Patch\n rm -rf build\n"}), ""),
        ("Grep", json!({"pattern": "KEY", "path": ".env", "output_mode": "content"}), "ask"),
        ("Grep", json!({"pattern": "KEY", "path": ".env"}), ""),
        ("Grep", json!({"pattern": ".env", "output_mode": "content"}), ""),
    ] {
        assert_eq!(decision(tool, &input), expected, "{tool} {input}");
    }
}
