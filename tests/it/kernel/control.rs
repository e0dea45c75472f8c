//! `ps`, `pause`, `resume` and `cancel`, and who may use them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::background::{Background, WAIT};
use crate::support::{EDWARD, Scratch, wait_until};

/// The state letter of the process whose id is in this file; `None` once it is gone.
fn state(scratch: &Scratch, file: &str) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", scratch.read(file).trim())).ok()?;
    stat.rsplit(") ").next()?.chars().next()
}

fn wait_for_line(scratch: &Scratch, file: &str) {
    wait_until(file, || scratch.exists(file) && scratch.read(file).ends_with('\n'));
}

#[test]
fn with_no_run_each_command_says_what_to_do() {
    let scratch = Scratch::new();
    assert_eq!(scratch.edward(&["ps", "--json"]).exits(0).json(), json!([]));
    assert!(scratch.edward(&["ps"]).exits(0).stdout.contains("No live runs"));
    for command in ["pause", "resume", "cancel"] {
        scratch.edward(&[command]).exits(2).says("edward ps --all");
    }
    scratch.edward(&["resume", "--max-tokens", "lots"]).exits(2).says("number of tokens");
}

#[test]
fn a_run_is_paused_resumed_and_listed_to_its_end() {
    let mut scratch = Scratch::new();
    // Longer than a socket's address can be.
    scratch.state = scratch.root.join("long-".repeat(40));
    let script = format!("sleep 600 & echo $! > pid; {WAIT}; kill $!; echo finished");
    let mut run = Background::start(&scratch, "job", &[], &script);
    wait_for_line(&scratch, "pid");
    assert_eq!(run.row()["status"], "running");
    let socket = fs::metadata(scratch.run_folder().join("control.sock")).unwrap();
    assert_eq!(socket.permissions().mode() & 0o777, 0o600);
    scratch.edward(&["resume"]).exits(2).says("not paused");

    scratch.edward(&["pause"]).exits(0);
    assert!(matches!(state(&scratch, "pid"), Some('T' | 't')));
    assert_eq!(run.row()["status"], "paused");
    assert!(scratch.edward(&["ps"]).stdout.contains("edward resume"));

    scratch.edward(&["resume", "job"]).exits(0);
    assert_eq!(run.row()["status"], "running");
    assert_eq!(run.finish().exits(0).stdout, "finished\n");

    let row = run.row();
    assert!(row["status"] == "finished" && row["steps"].as_u64() >= Some(2), "{row}");
    assert_eq!(scratch.edward(&["ps", "--json"]).json(), json!([]));
    let by_user = scratch.receipts().into_iter().filter(|receipt| receipt["actor"] == "user");
    let actions: Vec<_> = by_user.map(|receipt| receipt["action"].clone()).collect();
    assert!(actions.windows(2).any(|pair| pair == ["pause", "resume"]), "{actions:?}");
    scratch.edward(&["pause"]).exits(2).says("has finished");
}

#[test]
fn cancel_returns_when_nothing_is_left() {
    let scratch = Scratch::new();
    let mut run = Background::start(&scratch, "job", &[], "sleep 600 & echo $! > pid; wait");
    wait_for_line(&scratch, "pid");
    scratch.edward(&["pause"]).exits(0);
    scratch.edward(&["cancel"]).exits(0);
    assert_eq!(state(&scratch, "pid"), None);
    scratch.edward(&["verify"]).exits(0);
    scratch.edward(&["undo"]).exits(0);
    run.finish().exits(76);
}

#[test]
fn a_run_whose_supervisor_died_is_lost() {
    let scratch = Scratch::new();
    let mut run = Background::start(&scratch, "job", &[], WAIT);
    scratch.edward(&["pause"]).exits(0);
    run.child.kill().unwrap();
    wait_until("the run is lost", || run.row()["status"] == "lost");
    assert!(scratch.edward(&["ps"]).stdout.contains(" lost "));
    scratch.edward(&["resume"]).exits(2).says("is lost");
}

#[test]
fn a_supervised_process_controls_no_run() {
    let scratch = Scratch::new();
    let mut held = Background::start(&scratch, "held", &[], WAIT);
    scratch.edward(&["pause", "held"]).exits(0);

    let script = format!("'{EDWARD}' resume held; echo $?; '{EDWARD}' cancel own; echo $?");
    let outcome = scratch.run(&["--name", "own", "--observe"], &script).exits(0);
    assert_eq!(outcome.says("a process under edward").stdout, "2\n2\n");
    assert_eq!(held.row()["status"], "paused");

    scratch.edward(&["resume", "held"]).exits(0);
    held.finish().exits(0);
}

#[test]
fn with_two_live_runs_one_must_be_named() {
    let scratch = Scratch::new();
    let first = Background::start(&scratch, "first", &[], WAIT);
    let second = Background::start(&scratch, "second", &[], WAIT);
    scratch.edward(&["pause"]).exits(2).says("2 runs");
    scratch.edward(&["pause", second.row()["id"].as_str().unwrap()]).exits(0);
    assert_eq!([&first.row()["status"], &second.row()["status"]], ["running", "paused"]);
}

#[test]
fn resume_approves_a_held_call_and_deny_refuses_it() {
    for (flags, left) in [(&["resume"][..], "committed\n"), (&["resume", "--deny"], "edited\n")] {
        let scratch = Scratch::new();
        scratch
            .shell("git init -q; echo committed > a; git add a; git commit -qm a; echo edited > a");
        let mut run = Background::start(&scratch, "job", &["--ask"], "git reset -q --hard; true");
        run.wait_for_pause();
        scratch.edward(flags).exits(0);
        run.finish().exits(0);
        assert_eq!(scratch.read("a"), left);
    }
}

#[test]
fn a_command_cannot_write_to_the_terminal_through_ps() {
    let scratch = Scratch::new();
    scratch.run(&[], ": \x1b[2J\r").exits(0);
    let table = scratch.command(EDWARD).env("CLICOLOR_FORCE", "1").args(["ps", "-a"]).output();
    let table = String::from_utf8(table.unwrap().stdout).unwrap();
    assert!(table.contains("finished") && !table.contains("\x1b[2J") && !table.contains('\r'));
}
