//! What edward foresees of a known agent, and what it refuses to start under a budget.

use crate::support::{EDWARD, Outcome, Scratch};

/// A program under a known agent's name, which leaves a file behind if it runs.
fn with_agents(scratch: Scratch) -> Scratch {
    scratch.shell(
        r#"for name in claude codex pi; do printf '#!/bin/sh\n: > ran\n' > $name; chmod +x $name; done"#,
    );
    scratch
}

#[test]
fn an_agent_with_its_transcript_off_does_not_start_under_a_budget() {
    for (agent, option) in [
        ("./claude", "--no-session-persistence"),
        ("./codex", "--ephemeral"),
        ("./pi", "--no-session"),
    ] {
        let scratch = with_agents(Scratch::new());
        let outcome = scratch.edward(&["run", "--max-cost", "1", "--", agent, option]);
        outcome.exits(2).says(option).says("transcript");

        let script = format!("{agent} {option}");
        scratch.run(&["--max-tokens", "1000", "--proxy", "off"], &script).exits(126).says(option);
        assert_eq!(scratch.rules("block"), ["BUDGET-UNMEASURED"]);
        assert!(!scratch.exists("ran"));

        scratch.edward(&["run", "--", agent, option]).exits(0);
        assert!(scratch.exists("ran"));
    }
}

#[test]
fn a_variable_switches_the_transcript_off_too() {
    let scratch = with_agents(Scratch::new());
    let mut edward = scratch.command(EDWARD);
    edward.env("CLAUDE_CODE_SKIP_PROMPT_HISTORY", "1");
    let outcome = Outcome::of(edward.args(["run", "--max-cost", "1", "--", "./claude"]));
    outcome.exits(2).says("CLAUDE_CODE_SKIP_PROMPT_HISTORY=1");

    let script = "export CLAUDE_CODE_SKIP_PROMPT_HISTORY=1; ./claude";
    let outcome = scratch.run(&["--max-cost", "1"], script).exits(126);
    assert!(!outcome.says("CLAUDE_CODE_SKIP_PROMPT_HISTORY=1").stderr.contains("not enforced"));
    assert!(!scratch.exists("ran"));
}

#[test]
fn the_proxy_stands_in_for_the_transcript_of_an_agent_that_would_use_it() {
    let scratch = with_agents(Scratch::new());
    let run = ["run", "--max-cost", "1", "--proxy", "on", "--"];
    scratch.edward(&[&run[..], &["./codex", "--ephemeral"]].concat()).exits(2);
    scratch.edward(&[&run[..], &["./claude", "--no-session-persistence"]].concat()).exits(0);
}

#[test]
fn pi_s_sub_agents_need_no_transcript_of_their_own() {
    let scratch = with_agents(Scratch::new());
    let sub_agent = "./pi --mode json -p --no-session";
    scratch.run(&["--max-cost", "1"], sub_agent).exits(126);
    scratch.shell(&format!(r#"echo '[ $# != 0 ] || {sub_agent}' >> pi"#));
    scratch.edward(&["run", "--max-cost", "1", "--", "./pi"]).exits(0);
}

#[test]
fn codex_s_settings_are_read_as_toml() {
    const OFF: &str = "danger-full-access";
    for (settings, arguments, is_sandboxed) in [
        (format!("\u{feff}\"sandbox_mode\" = '{OFF}' # why\r\n"), "", false),
        (format!("notify = [\n['a'],\n]\nsandbox_mode = '{OFF}'"), "", false),
        (format!("text = '''\nsandbox_mode = \"{OFF}\"\n'''"), "", true),
        (format!("[other]\nsandbox_mode = '{OFF}'"), "", true),
        (format!("profile = 'a'\n[profiles.a]\nsandbox_mode = '{OFF}'"), "", false),
        (format!("sandbox_mode = '{OFF}'"), "--ignore-user-config", true),
        (format!("sandbox_mode = '{OFF}'"), "--profile=boxed", true),
    ] {
        let scratch = with_agents(Scratch::new());
        scratch.write(scratch.home.join(".codex/config.toml"), &settings);
        scratch.write(scratch.home.join(".codex/boxed.config.toml"), "sandbox_mode = 'read-only'");
        let outcome = scratch.edward(&["run", "--", "./codex", "exec", arguments]).exits(0);
        let says_so = outcome.stderr.contains("the agent's own sandbox");
        assert_eq!(says_so, is_sandboxed, "{settings:?} {arguments}");
    }
}
