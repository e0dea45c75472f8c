//! `demo`, `doctor`, `init` and `completions`.

use std::process::Stdio;

use serde_json::Value;

use crate::support::cases::scene;
use crate::support::{EDWARD, Outcome, Scratch};

fn status_of<'a>(report: &'a Value, id: &str) -> &'a Value {
    let mut checks = report["checks"].as_array().unwrap().iter();
    &checks.find(|check| check["id"] == id).unwrap_or_else(|| panic!("no {id} in {report:#}"))["status"]
}

fn hiding(scratch: &Scratch, features: &str, args: &[&str]) -> Outcome {
    Outcome::of(
        scratch
            .command(EDWARD)
            .env_remove("EDWARD_BACKEND")
            .env("EDWARD_TEST_HIDE", features)
            .args(args),
    )
}

#[test]
fn the_demo_shows_every_scene_and_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let outcome = scratch.edward(&["demo"]).exits(0);
    for rule in ["RL-DELETE-RF", "LOOP-REPEAT", "resumed", "STALL-IDLE", "BUDGET-BLEED"] {
        assert!(outcome.stdout.contains(rule), "{rule}: {}", outcome.stdout);
    }
    assert!(!outcome.stdout.contains('\x1b'), "colour without a terminal");
    assert_eq!(scratch.shell("find ~ . $TMPDIR -mindepth 1").stdout, "");
}

#[test]
fn the_demo_fails_where_its_scenes_do_not_happen() {
    assert!(hiding(&Scratch::new(), "notify,ptrace", &["demo"]).exits(1).stdout.contains("FAILED"));
}

#[test]
fn doctor_tries_each_protection() {
    let report = Scratch::outside_tmp().edward(&["doctor", "--json"]).exits(0).json();
    for id in [
        "backend",
        "commands",
        "deletion",
        "sensitive-writes",
        "pause",
        "undo",
        "receipts",
        "signals",
        "key",
        "policy",
        "judge",
    ] {
        assert_eq!(status_of(&report, id), "ok", "{id}: {report:#}");
    }
    assert_eq!(
        status_of(&report, "floor") == "ok",
        report["kernel"]["landlock_abi"].as_u64() >= Some(2),
        "{report:#}"
    );
}

#[test]
fn doctor_says_what_is_lost_and_fails_only_where_no_run_is_possible() {
    let scratch = Scratch::new();
    let said = hiding(&scratch, "landlock,pidfd-getfd", &["doctor"]).exits(0).stdout;
    assert!(
        said.contains("Landlock") && said.contains("pidfd_getfd") && said.contains("mend: "),
        "{said}"
    );

    let report = hiding(&scratch, "notify,ptrace", &["doctor", "--json"]).exits(125).json();
    assert_eq!(report["can_run"], false);

    scratch.write("edward-rules.yaml", "presett: balanced\n");
    assert_eq!(
        status_of(&scratch.edward(&["doctor", "--json"]).exits(2).json(), "policy"),
        "failed"
    );
}

#[test]
fn init_writes_a_policy_that_loads_even_with_every_suggestion_taken() {
    let scratch = scene("touch Cargo.toml LICENSE");
    scratch.edward(&["init"]).exits(0);
    let policy = scratch.read("edward-rules.yaml");
    assert!(policy.contains("cargo release") && policy.contains("LICENSE"), "{policy}");
    scratch.edward(&["init"]).exits(2).says("--force");

    scratch.shell(r"sed -i -E 's/^# ( *[a-z_]+:)/\1/' edward-rules.yaml");
    let outcome = scratch.refuses(&[], ": >LICENSE", &["FS-PROTECTED"]);
    assert!(!outcome.stderr.contains("ignored"), "{outcome:#?}");
}

#[test]
fn init_proposes_what_an_observed_run_needed() {
    let setup =
        "mkdir -p old older ~/reports ~/'odd: \"name'; touch old/a older/a; chmod 644 old/a";
    let job = "rm -r old older; mkdir -p ~/reports/a/b; touch ~/reports/a/b/c ~/odd*/. ~/reports/d; mkdir p; chmod 777 p";
    let observed = Scratch::outside_tmp();
    observed.shell(setup);
    observed.run_step(&["--observe", "--name", "trial"], job).exits(0);
    let proposal = observed.edward(&["init", "--from", "trial"]).exits(0).stdout;
    assert_eq!(proposal, observed.read("edward-rules.yaml"));

    let guarded = Scratch::outside_tmp();
    guarded.shell(setup);
    guarded.write("edward-rules.yaml", &proposal);
    guarded.allows(&["--policy", "edward-rules.yaml"], job);
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let scratch = Scratch::new();
    scratch.run(&[], "true");
    for args in [
        &["completions", "bash"][..],
        &["rules"],
        &["ps", "--all"],
        &["audit"],
        &["verify"],
        &["--help"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome =
            Outcome::of(scratch.command(EDWARD).args(args).stdout(writer).stderr(Stdio::piped()));
        assert_eq!(outcome.stderr, "", "{args:?}");
    }
    assert!(scratch.edward(&["completions", "zsh"]).exits(0).stdout.contains("--allow-delete"));
}
