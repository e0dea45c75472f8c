//! Nine-dimension verdicts on live runs.

use crate::support::Scratch;

/// The first step is refused. A step is read when the next one starts.
const SCRIPT: &str = "cp input .env; cp input second; cp input third";

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("input", "text\n");
    scratch.write(".env", "KEY=1\n");
    scratch
}

#[test]
fn by_default_the_verdict_shows_in_the_audit_and_stops_nothing() {
    let scratch = scratch();
    scratch.run(&[], SCRIPT).exits(0);
    assert!(scratch.exists("third"));
    assert_eq!(scratch.edward(&["audit", "--json"]).json()["nine"]["verdict"], "BLOCK");
}

#[test]
fn a_policy_makes_the_verdict_act() {
    for (response, code) in [("pause", 75), ("cancel", 76)] {
        let scratch = scratch();
        scratch.write("edward-rules.yaml", format!("nine: {{on_block: {response}}}\n"));
        scratch.run(&["--pause-timeout", "0s"], SCRIPT).exits(code);
        assert_eq!(scratch.rules(response).first().map(String::as_str), Some("NINE-UNAUTHORIZED"));
        assert!(!scratch.exists("second"));
    }
}
