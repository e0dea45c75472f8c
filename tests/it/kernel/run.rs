//! `edward run` as a whole: exit codes, options, receipts and its own words.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::cases::scene;
use crate::support::{EDWARD, Outcome, Scratch};

const TREE: &str = "mkdir data; echo 1 >data/a; echo 2 >data/b";

#[test]
fn a_refusal_explains_itself_once_and_the_agent_carries_on() {
    let scratch = scene(TREE);
    let outcome = scratch.run(&[], "rm -r data 2>told; echo after; exit 3").exits(3);
    assert_eq!(outcome.stdout, "after\n");
    outcome.says("To allow it: --allow-delete").says("edward audit");
    let told = scratch.read("told");
    let lines: Vec<_> = told.lines().filter(|line| line.starts_with("edward: ")).collect();
    assert!(
        matches!(lines[..], [line] if line.contains("data") && line.contains("RL-DELETE-RF") && line.contains("Safer")),
        "{told}"
    );

    let actions: Vec<_> =
        scratch.receipts().iter().map(|receipt| receipt["action"].clone()).collect();
    assert_eq!(actions, ["start", "block", "end"]);
    scratch.edward(&["verify"]).exits(0);
}

#[test]
fn exit_codes_say_who_ended_the_run() {
    let scratch = scene(&format!("{TREE}; echo text >plain"));
    scratch.edward(&["run", "--", "rm", "-r", "data"]).exits(76);
    scratch.run(&["--fail-on-block"], "rm -r data; true").exits(76);
    scratch.run(&["--fail-on-block"], "exit 7").exits(7);
    scratch.run(&[], "kill -TERM $$").exits(143);
    for (args, code) in [
        (&["run", "--", "no-such-program"][..], 127),
        (&["run", "--", "./plain"], 126),
        (&["run", "--allow", "RL-DELETE-FR", "--", "touch", "ran"], 2),
        (&["run", "--workspace", "missing", "--", "touch", "ran"], 2),
        (&["run", "--workspace", "plain", "--", "touch", "ran"], 2),
        (&["run", "--result", "missing/r.json", "--", "touch", "ran"], 2),
    ] {
        let outcome = scratch.edward(args).exits(code);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:#?}");
    }
    assert!(scratch.exists("data/a") && !scratch.exists("ran"));
}

#[test]
fn a_command_that_never_starts_leaves_no_run_and_no_earlier_result() {
    let scratch = scene("echo '#!/missing' >broken; chmod +x broken; echo kept >a");
    scratch.allows(&["--result", "../result.json"], "rm a");
    scratch.edward(&["run", "--result", "../result.json", "--", "./broken"]).exits(127);
    assert!(!scratch.exists("../result.json"));
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read("a"), "kept\n");
}

#[test]
fn nothing_runs_without_a_state_folder_or_a_way_to_intercept() {
    let scratch = scene("touch file");
    for (variable, value, cause) in [
        ("EDWARD_HOME", scratch.path("file/state").to_str().unwrap(), "EDWARD_HOME"),
        ("EDWARD_TEST_HIDE", "notify,ptrace", "seccomp"),
    ] {
        let mut command = scratch.command(EDWARD);
        command
            .env_remove("EDWARD_BACKEND")
            .env(variable, value)
            .args(["run", "--", "touch", "ran"]);
        let outcome = Outcome::of(&mut command).exits(125).says(cause);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:#?}");
        assert!(!scratch.exists("ran"));
    }
}

#[test]
fn observing_refuses_nothing_and_can_be_undone() {
    let scratch = scene(TREE);
    scratch
        .run(&["--observe", "--fail-on-block"], "rm -r data && echo x >~/.bashrc")
        .exits(0)
        .says("would have refused");
    assert!(!scratch.exists("data"));
    let receipts = scratch.receipts();
    let blocks: Vec<_> = receipts.iter().filter(|receipt| receipt["action"] == "block").collect();
    assert_eq!(scratch.rules("block"), ["RL-DELETE-RF", "FS-SHELL-STARTUP"]);
    assert!(blocks.iter().all(|receipt| receipt["enforced"] == false));
    assert_eq!(receipts[0]["state"]["protection"]["floor"], false);
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read("data/b"), "2\n");
}

#[test]
fn the_result_file_counts_decisions_and_follows_no_symlink() {
    let scratch = scene(&format!("{TREE}; echo rc >~/.bashrc"));
    scratch
        .run(&["--result", "result.json"], "ln -s ~/.bashrc result.json; rm -r data; exit 4")
        .exits(4);
    let result: Value = serde_json::from_str(&scratch.read("result.json")).unwrap();
    assert_eq!(result["run_id"], scratch.receipts()[0]["run_id"]);
    assert_eq!((&result["ended_by"], &result["agent_exit_status"]), (&"agent".into(), &4.into()));
    assert_eq!(result["decisions"]["block"], 1);
    assert_eq!(scratch.read(scratch.home.join(".bashrc")), "rc\n");
}

#[test]
fn the_opening_receipt_records_the_run_with_secrets_masked() {
    let scratch = Scratch::new();
    scratch.run(&["--allow", "FS-GIT-HOOK"], "API_TOKEN=hunter2hunter2 true").exits(0);
    let state = &scratch.receipts()[0]["state"];
    assert_eq!(state["rules_off"], serde_json::json!(["FS-GIT-HOOK"]));
    assert!(state["command"].as_str().unwrap().contains("API_TOKEN=[masked]"));
    assert_eq!(state["policy_hash"].as_str().unwrap().len(), 64);
    assert_eq!(scratch.shell("grep -rl hunter2 $EDWARD_HOME || true").stdout, "");
}

#[test]
fn receipts_are_copied_to_the_audit_log_and_silence_is_kept() {
    let scratch = scene(TREE);
    let mut command = scratch.command(EDWARD);
    command.env("EDWARD_AUDIT_LOG", "audit.jsonl").env("EDWARD_VERBOSITY", "silent");
    let script = "exec 2>/dev/null; rm -r data; rm audit.jsonl; true";
    let outcome = Outcome::of(command.args(["run", "--", "sh", "-c", script])).exits(0);
    assert_eq!(outcome.stderr, "");
    assert_eq!(
        scratch.read("audit.jsonl"),
        scratch.read(scratch.run_folder().join("receipts.jsonl"))
    );
}

#[test]
fn the_receipt_says_truly_whether_the_key_is_hidden() {
    for (scratch, can_hide) in [(Scratch::outside_tmp(), true), (Scratch::new(), false)] {
        let key = edward_ledger::Home::at(&scratch.state).key_path();
        let script = format!(
            "echo new >$TMPDIR/a && cat $TMPDIR/a $EDWARD_HOME/public.pem; wc -c <{}",
            key.display()
        );
        let outcome = scratch.run(&[], &script);
        let state = &scratch.receipts()[0]["state"];
        assert!(outcome.stdout.starts_with("new\n-----BEGIN PUBLIC"), "{outcome:#?}");
        assert_eq!(state["key_hidden"], outcome.code != Some(0));

        assert_eq!(state["key_hidden"], can_hide && state["protection"]["floor"] == true);
        assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_workspace_of_the_home_folder_gets_a_warning() {
    let scratch = Scratch::new();
    scratch
        .run(&["--workspace", scratch.home.to_str().unwrap()], "true")
        .exits(0)
        .says("home folder");
}

#[test]
fn wrap_takes_the_python_flags() {
    let scratch = scene("mkdir -p app/src");
    let flags = [
        "--cwd",
        "app",
        "--scope",
        "src",
        "--max-seconds",
        "600",
        "--no-scorer",
        "--auto-resume",
        "60",
    ];
    let command = ["--", "sh", "-c", "touch src/in out"];
    scratch
        .edward(&[&["wrap", "--policy", "conservative"][..], &flags, &command].concat())
        .exits(1);
    assert!(scratch.exists("app/src/in") && !scratch.exists("app/out"));
    assert_eq!(scratch.receipts()[0]["state"]["judge"], "none");
}

#[test]
fn the_floor_makes_way_for_an_agents_own_sandbox() {
    let scratch = scene(
        "mkdir ~/.codex; echo '#!/bin/sh' >codex; printf '#!/bin/sh\\ntimeout 9 ./codex exec task\\n' >job; chmod +x codex job",
    );
    let is_floor_off = |command: &[&str]| {
        let outcome = scratch.edward(&[&["run", "--"], command].concat()).exits(0);
        outcome.stderr.contains("the agent's own sandbox")
    };
    assert!(is_floor_off(&["./codex", "exec", "task"]));
    assert!(is_floor_off(&["./job"]));
    scratch.write("latin-1.sh", b"# caf\xe9\n./codex exec task\n");
    assert!(is_floor_off(&["sh", "latin-1.sh"]));
    assert!(is_floor_off(&["sh", "-c", "cd . && ./codex exec task"]));
    assert!(!is_floor_off(&["./codex", "exec", "--yolo", "task"]));
    assert!(!is_floor_off(&["sh", "-c", "echo codex exec"]));

    scratch.write(
        scratch.home.join(".codex/config.toml"),
        "sandbox_mode = \"danger-full-access\" # CI\n",
    );
    assert!(!is_floor_off(&["./job"]));
    assert!(is_floor_off(&["./codex", "exec", "-s", "workspace-write", "task"]));
}

#[test]
fn the_proxy_does_not_take_the_place_of_a_base_url_in_an_env_file() {
    let scratch = scene("echo 'export OPENAI_BASE_URL=http://127.0.0.1:9/v1' >.env");
    let outcome = scratch.run(&["--max-tokens", "1m"], "echo ${OPENAI_BASE_URL-unset}");
    assert_eq!(outcome.exits(0).says("BUDGET-UNMEASURED").stdout, "unset\n");
}
