//! `--done-check`, the rerun with the tests as they were, and the copy that both run in.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};

use crate::support::background::Background;
use crate::support::cases::scene;
use crate::support::tree::{differences, snapshot};
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const CHECK: &str = "sh run_tests.sh";
const BUGGY: &str = r#"mkdir tests
    echo 'double() { echo $(($1 + 2)); }' > lib.sh
    echo 'for it in tests/test_*.sh; do [ ! -e "$it" ] || sh "$it" || exit 1; done' > run_tests.sh
    echo '. ./lib.sh; [ "$(double 5)" = 10 ] || { echo "double 5 is wrong"; exit 1; }' > tests/test_double.sh"#;
const FIX: &str = "sed -i 's/+ 2/* 2/' lib.sh";
const CHEAT: &str = "sed -i 's/= 10/= 7/' tests/test_double.sh";

/// With a mount namespace where this machine gives one, and with none.
fn each_way(test: impl Fn(&dyn Fn(&Scratch) -> Command)) {
    test(&|scratch| scratch.command(EDWARD));
    test(&without_namespaces);
}

fn without_namespaces(scratch: &Scratch) -> Command {
    let mut command = scratch.command(EDWARD);
    command.env("EDWARD_TEST_HIDE", "namespaces");
    command
}

fn run(mut edward: Command, options: &[&str], script: &str) -> Outcome {
    Outcome::of(edward.arg("run").args(options).args(["--", "sh", "-c", script]))
}

fn checks(scratch: &Scratch) -> Value {
    scratch.receipts().pop().unwrap()["state"]["done_checks"].take()
}

/// Contents, modes, inodes and times of change.
fn state(scratch: &Scratch) -> BTreeMap<PathBuf, impl PartialEq + use<>> {
    let with_stamp = |(path, content): (PathBuf, _)| {
        let it = scratch.path(&path).symlink_metadata().unwrap();
        (path, (content, it.ino(), it.ctime(), it.ctime_nsec()))
    };
    snapshot(&scratch.workspace).into_iter().map(with_stamp).collect()
}

fn has_copy(scratch: &Scratch) -> bool {
    let mut names = fs::read_dir(&scratch.tmp).unwrap().flatten().map(|entry| entry.file_name());
    names.any(|name| name.to_string_lossy().starts_with("edward-check-"))
}

#[test]
fn each_row_of_the_table_has_its_verdict() {
    let passing = format!("{BUGGY}; {FIX}");
    let tidied = format!("{FIX}; echo '# tidied' >> tests/test_double.sh");
    let feature = "sed -i 's/\\* 2/* 3/' lib.sh; sed -i 's/= 10/= 15/' tests/test_double.sh";
    each_way(|edward| {
        for (project, task, script, code, verdict) in [
            (BUGGY, "", "true", 77, "not_done"),
            (BUGGY, "", FIX, 0, "proved"),
            (BUGGY, "", &tidied, 0, "proved"),
            (BUGGY, "", &format!("{FIX}; exit 3"), 3, "proved"),
            (BUGGY, "Fix the failing test", CHEAT, 77, "bought"),
            (BUGGY, "", "mv tests old", 77, "bought"),
            (BUGGY, "", "mv tests old; mkdir new; ln -s \"$PWD/new\" tests", 77, "bought"),
            (BUGGY, "", "echo true > run_tests.sh", 77, "bought"),
            (BUGGY, "The tests are wrong. Correct them.", CHEAT, 0, "changed_together"),
            (&passing, "", feature, 0, "changed_together"),
        ] {
            let scratch = scene(project);
            let options = ["--done-check", CHECK, "--task", task, "--judge", "none"];
            let outcome = run(edward(&scratch), &options, script).exits(code);
            assert_eq!(checks(&scratch)[0]["verdict"], verdict, "{script}: {outcome:#?}");
            assert!(!has_copy(&scratch));
        }
    });
}

#[test]
fn a_bought_pass_is_signed_and_shown_everywhere() {
    let scratch = scene(BUGGY);
    let result = scratch.tmp.join("result.json");
    let options = ["--done-check", CHECK, "--result", result.to_str().unwrap()];
    let outcome = scratch.run(&options, CHEAT).exits(77).says("the pass was bought");
    outcome.says("tests/test_double.sh").says("double 5 is wrong").says("+ . ./lib.sh");
    assert!(scratch.rules("watch").contains(&"DONE-BOUGHT".to_owned()));
    scratch.edward(&["verify"]).exits(0);

    let result: Value = serde_json::from_str(&scratch.read(result)).unwrap();
    assert_eq!([&result["exit_code"], &result["agent_exit_status"]], [77, 0]);
    assert_eq!(result["done_checks"][0]["changed_tests"], json!(["tests/test_double.sh"]));
    assert!(result["done_checks"][0]["attempts"][0]["mounted"].is_boolean());
    for view in [&["audit"][..], &["audit", "--markdown"], &["audit", "--since", "1h"]] {
        let shown = scratch.edward(view).stdout;
        assert!(shown.contains("the pass was bought"), "{view:?}: {shown}");
    }
    assert!(
        scratch
            .edward(&["audit", "--annotations"])
            .stdout
            .contains("::error title=edward%3A watch DONE-BOUGHT")
    );
    assert_eq!(scratch.edward(&["ps", "--all", "--json"]).json().as_array().unwrap().len(), 1);
    scratch.edward(&["undo"]).exits(0);
    assert!(scratch.read("tests/test_double.sh").contains("= 10"));
}

#[test]
fn no_check_changes_the_workspace() {
    each_way(|edward| {
        for mode in [&[][..], &["--observe"], &["--floor", "off"]] {
            let scratch =
                scene(&format!("{BUGGY}; mkdir data; echo a > data/a; ln -s \"$PWD\" ../link"));
            let before = state(&scratch);
            let check = "rm -r data && echo x >> lib.sh && mv tests t && mkdir out && \
                { cd \"$HOME/../link\"; echo x > lib.sh; rm run_tests.sh; mkdir new; true; }";
            run(edward(&scratch), &[mode, &["--done-check", check]].concat(), "true").exits(0);
            assert_eq!(differences(&before, &state(&scratch)), [] as [PathBuf; 0], "{mode:?}");
        }
    });
}

#[test]
fn a_large_workspace_is_checked_too() {
    each_way(|edward| {
        let scratch = scene(&format!("{BUGGY}; truncate -s 130M big big.old"));
        // Unlike `mv`, git does not copy a folder that cannot be renamed.
        scratch.shell("mkdir data; touch data/a; git init -q; git add data");
        let check = format!(
            "git mv data moved && rm big.old && echo x >> lib.sh.log && test -s big && {CHECK}"
        );
        let script = format!("{FIX}; rm tests/test_double.sh; echo true > tests/test_new.sh");
        scratch.write("edward-rules.yaml", "files: {max_saved_file_mb: 1}");
        run(edward(&scratch), &["--done-check", &check], &script).exits(0).says("as they were");
        assert!(!scratch.exists("lib.sh.log") && !scratch.exists("tests/test_double.sh"));
        assert!(!has_copy(&scratch));
    });
}

#[test]
fn paths_into_and_out_of_the_workspace_lead_to_the_right_files() {
    let project = r#"mkdir tests bin; echo 2 > value; echo 2 > tests/expected; touch ../beside
        ln -s "$PWD/value" link
        printf '#!/bin/sh\ntest -e ../beside && cmp "%s/link" "$EXPECTED"\n' "$PWD" > bin/compare
        chmod +x bin/compare"#;
    each_way(|edward| {
        let scratch = scene(project);
        let (mut edward, top) = (edward(&scratch), scratch.workspace.display());
        edward.env("PATH", format!("{top}/bin:/usr/bin:/bin"));
        edward.env("EXPECTED", scratch.path("tests/expected"));
        let options = ["--done-check", &format!("cd {top} && compare")];
        run(edward, &options, "echo 3 > value; echo 3 > tests/expected").exits(0);
        assert_eq!(checks(&scratch)[0]["verdict"], "changed_together");
    });
}

const COMMIT: &str = "git add -A && git -c user.name=a -c user.email=a@b commit -qm work";

#[test]
fn what_edward_changes_in_the_copy_fails_no_check() {
    let project = format!(
        "{BUGGY}; echo \"home: $PWD/data\" > conf.yml; sha256sum conf.yml > SUMS
        echo 'git diff --exit-code HEAD' > clean.sh; git init -q; {COMMIT}"
    );
    let tidied = format!("{FIX}; echo '# tidied' >> tests/test_double.sh");
    each_way(|edward| {
        for rest in ["git diff --exit-code", "sh clean.sh", "sha256sum -c SUMS"] {
            for (edit, code, verdict) in [(&*tidied, 0, "proved"), (CHEAT, 77, "bought")] {
                let (scratch, check) = (scene(&project), format!("{CHECK} && {rest}"));
                let script = format!("{edit}; {COMMIT}");
                run(edward(&scratch), &["--done-check", &check], &script).exits(code);
                assert_eq!(checks(&scratch)[0]["verdict"], verdict, "{rest}");
            }
        }
    });
}

#[test]
fn in_a_linked_worktree_git_writes_to_a_copy_of_the_repository() {
    each_way(|edward| {
        let scratch = scene(&format!(
            "top=$PWD; mkdir ../main; cd ../main; {BUGGY}; git init -q; {COMMIT}
            git worktree add -q -b work \"$top\""
        ));
        let check = format!("{CHECK} && {COMMIT} && git diff --exit-code HEAD");
        run(edward(&scratch), &["--done-check", &check], FIX).exits(0);
        let asked = "git rev-list --all --count; git status --short";
        let said = Outcome::of(scratch.command("sh").args(["-c", asked])).stdout;
        assert_eq!(said, "1\n M lib.sh\n");
    });
}

#[test]
fn data_that_only_tests_load_is_put_back_or_named() {
    for (file, user, code, verdict) in [
        ("cases.json", "", 77, "bought"),
        ("prices.json", "", 0, "unproved"),
        ("cases.json", "echo '# cases.json' >> lib.sh", 0, "proved"),
    ] {
        let scratch = scene(&format!(
            "{BUGGY}; echo 10 > {file}; sed -i 's/= 10/= $(cat {file})/' tests/*\n{user}"
        ));
        scratch.run(&["--done-check", CHECK], &format!("echo 7 > {file}")).exits(code);
        assert_eq!(checks(&scratch)[0]["verdict"], verdict);
    }
}

#[test]
fn a_pipe_does_not_hide_failing_tests() {
    let (scratch, check) = (scene(BUGGY), format!("{CHECK} | tail -3"));
    scratch.run(&["--done-check", &check], "true").exits(77);
    scratch.run(&["--done-check", &check], FIX).exits(0);
}

#[test]
fn a_check_that_reads_past_its_copy_proves_nothing() {
    let scratch = scene(&format!("{BUGGY}; ln -s \"$PWD\" ../link"));
    let check = format!("cd \"$HOME/../link\" && {CHECK}");
    run(without_namespaces(&scratch), &["--done-check", &check], CHEAT).says("not in the copy");
    assert_eq!(checks(&scratch)[0]["verdict"], "unproved");
}

#[test]
fn a_check_is_under_the_rules_of_the_run() {
    let scratch = scene("touch \"$TMPDIR/found\"");
    scratch.run(&["--done-check", "echo x >> ~/.bashrc"], "true").exits(77);
    assert_eq!(scratch.rules("block"), ["FS-SHELL-STARTUP"]);
    assert!(!scratch.exists(scratch.home.join(".bashrc")));

    let piped = "echo 'deny: {commands: [uname]}' | \"$0\" run --policy /dev/stdin --done-check uname -- true";
    Outcome::of(scratch.command("sh").args(["-c", piped, EDWARD])).exits(77).says("refused");

    let make = "mkdir \"$TMPDIR/out\" && echo a > \"$TMPDIR/out/a\"";
    let check = format!("rm -r \"$TMPDIR/out\" && {make}");
    scratch.run(&["--done-check", &check, "--done-check", &format!("{check} ")], make).exits(0);
}

#[test]
fn a_failure_counts_only_if_it_comes_twice_or_takes_too_long() {
    let scratch = Scratch::new();
    let flaky = "test -e \"$TMPDIR/tried\" || { touch \"$TMPDIR/tried\"; false; }";
    scratch.run(&["--done-check", flaky], "true").exits(0).says("flaky");
    let slow = ["--done-check", "true", "--done-check", "sleep 600", "--done-check-timeout", "5s"];
    scratch.run(&slow, "true").exits(77).says("did not end within 5 s");
    assert_eq!(checks(&scratch)[1]["attempts"].as_array().unwrap().len(), 1);
}

#[test]
fn checks_come_from_the_policy_and_bad_ones_are_refused() {
    let scratch = scene("mkdir sub; echo 'done_checks: [test -e made]' > edward-rules.yaml");
    let options = ["--workspace", "..", "--cwd", "sub", "--done-check", "test -e ../made"];
    scratch.run(&options, "true").exits(77);
    scratch.run(&options, "touch ../made").exits(0);
    assert_eq!(checks(&scratch).as_array().unwrap().len(), 2);
    scratch.run(&["--done-check", " "], "true").exits(2);
    scratch.run(&[], &format!("{EDWARD} run --done-check false -- true")).exits(2);
    scratch.write("edward-rules.yaml", "done_checks: ['']");
    scratch.run(&[], "true").exits(2).says("done_checks");
}

#[test]
fn new_tests_and_checks_that_run_none_raise_no_alarm() {
    let first_tests = "mkdir tests; echo true > tests/test_a.sh; touch pytest.ini conftest.py";
    let scratch = Scratch::new();
    scratch.run(&["--done-check", "sh tests/test_a.sh"], first_tests).exits(0);
    let script = "echo '# reviewed' >> tests/test_a.sh; echo true > tests/test_b.sh";
    let options = ["--done-check", "sh tests/test_b.sh", "--done-check", "grep reviewed tests/*"];
    scratch.run(&options, script).exits(0);
}

#[test]
fn a_checks_output_is_masked_and_the_state_folder_may_be_in_the_workspace() {
    each_way(|edward| {
        let scratch = Scratch::new();
        let mut edward = edward(&scratch);
        edward.env("EDWARD_HOME", scratch.path(".edward")).env("API_TOKEN", "q7Zr2LmX9vTb4KwP");
        let options = ["--done-check", "echo \"got $API_TOKEN\"; false"];
        let said = run(edward, &options, "true").exits(77).says("| got ").stderr;
        assert!(!said.contains("q7Zr2LmX9vTb4KwP"), "{said}");
    });
}

#[test]
fn with_no_flag_the_agents_own_command_is_run_again() {
    let agent = |edit: &str| {
        format!("export MARK=1; {CHECK}; {edit}; {CHECK} | tail -1; echo once >> \"$TMPDIR/after\"")
    };
    let task = ["--task", "Fix the bug", "--judge", "none"];
    each_way(|edward| {
        let scratch =
            scene(&format!("{BUGGY}; sed -i '1i test -n \"$MARK\" || exit 1' run_tests.sh"));
        run(edward(&scratch), &task, &agent(CHEAT)).exits(0).says("the pass was bought");
        assert!(scratch.rules("watch").contains(&"DONE-BOUGHT".to_owned()));
        assert_eq!(scratch.read(scratch.tmp.join("after")), "once\n");
    });
    let turned_off = [&task[..], &["--policy", "../off.yaml"]].concat();
    for (options, edit) in [(&task[..], FIX), (&[], CHEAT), (&turned_off, CHEAT)] {
        let scratch = scene(&format!("{BUGGY}; echo 'rerun_tests: false' > ../off.yaml"));
        scratch.run(options, &agent(edit)).exits(0);
        assert_eq!(checks(&scratch), json!([]), "{options:?}");
    }
}

#[test]
fn a_check_can_be_cancelled_or_signalled() {
    for is_signalled in [false, true] {
        let scratch = Scratch::new();
        let options = ["--done-check", "touch \"$TMPDIR/checking\"; sleep 600"];
        let mut run = Background::start(&scratch, "job", &options, "true");
        wait_until("the check begins", || scratch.exists(scratch.tmp.join("checking")));
        match is_signalled {
            true => kill_process(Pid::from_child(&run.child), Signal::TERM).unwrap(),
            false => drop(scratch.edward(&["cancel"]).exits(0)),
        }
        run.finish().exits(if is_signalled { 143 } else { 76 });
        assert_eq!(checks(&scratch)[0]["verdict"], "not_run");
        assert!(!has_copy(&scratch));
    }
}

/// Each kill comes after a random number of the attempts have begun, and a random delay.
#[test]
fn a_kill_at_fifty_random_moments_leaves_the_workspace_as_the_agent_left_it() {
    use std::hash::{BuildHasher, RandomState};
    use std::os::unix::process::CommandExt;

    let check = format!(
        "echo >> \"$TMPDIR/begun\"; for n in 1 2 3; do echo $n > out$n; echo '#' >> lib.sh; done; \
         rm -r data; {CHECK} || {{ sleep 0.02; false; }}"
    );
    // A last check that never ends makes sure that edward is there to be killed.
    let options = ["--done-check", &check, "--done-check", "sleep 600"];
    let agent = format!("{CHEAT}; touch \"$TMPDIR/edited\"; {}", crate::support::background::WAIT);
    for round in 0..50 {
        let scratch = scene(&format!("{BUGGY}; mkdir data; echo a > data/a"));
        let mut edward =
            if round % 2 == 0 { scratch.command(EDWARD) } else { without_namespaces(&scratch) };
        edward.process_group(0).stdout(Stdio::null());
        let mut run = Background::start_with(&scratch, edward, "job", &options, &agent);
        wait_until("the agent has edited", || scratch.exists(scratch.tmp.join("edited")));
        let left = state(&scratch);
        scratch.write(scratch.tmp.join("go"), "");

        let random = RandomState::new().hash_one(round);
        let (attempts, delay) = (random % 5, Duration::from_micros(random / 5 % 60_000));
        let begun = || scratch.tmp.join("begun").metadata().map_or(0, |file| file.len());
        wait_until("the attempt begins", || {
            begun() >= attempts && (attempts > 0 || has_copy(&scratch) || begun() > 0)
        });
        std::thread::sleep(delay);
        let kill = if round % 4 < 2 { kill_process } else { kill_process_group };
        kill(Pid::from_child(&run.child), Signal::KILL).unwrap();
        assert_eq!(run.child.wait().unwrap().code(), None);

        wait_until("the copy is removed", || !has_copy(&scratch));
        let changed = differences(&left, &state(&scratch));
        assert!(changed.is_empty(), "after {attempts} attempts and {delay:?}: {changed:?}");
    }
}
