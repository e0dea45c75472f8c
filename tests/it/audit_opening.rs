//! A run's report opens with its outcome, net diff, commits and refusals.

use serde_json::{Value, json};

use crate::support::cases::scene;
use crate::support::{EDWARD, Outcome, Scratch};

/// Text, Markdown, the page and JSON.
fn forms(scratch: &Scratch) -> [String; 4] {
    let form = |args: &[&str]| scratch.edward(&[&["audit"], args].concat()).exits(0).stdout;
    let json = form(&["--json", "--html", "../page.html"]);
    [form(&[]), form(&["--markdown"]), scratch.read("../page.html"), json]
}

fn audit(scratch: &Scratch) -> Value {
    scratch.edward(&["audit", "--json"]).json()
}

fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn what_a_reviewer_wants_comes_before_the_verdict() {
    let scratch = scene(
        "mkdir data; echo x > data/x; echo before > notes; git init -q; git add notes
         git commit -qm first",
    );
    let script = "sed -i s/before/between/ notes; sed -i s/between/after/ notes
                  git commit -qam 'Reword the notes'; rm -rf data; exit 3";
    scratch.run(&[], script).exits(3);
    let [text, markdown, page, _] = forms(&scratch);
    for form in [&text, &markdown, &page] {
        let mut rest = form.as_str();
        for words in [
            "The run failed after",
            "the command exited with 3 (1 file changed, 1 commit, 1 refusal).",
            "-before",
            "+after",
            "Reword the notes",
            "RL-DELETE-RF",
            "--allow-delete",
            "BLOCK",
        ] {
            rest = rest.split_once(words).unwrap_or_else(|| panic!("no {words:?} in {form}")).1;
        }
        assert!(!form.contains("Stop the agent") && !form.contains("Carry on"), "{form}");
    }
    let audit = audit(&scratch);
    assert_eq!([&audit["outcome"], &audit["run"]["status"]], ["failed", "finished"]);
    assert_eq!(audit["changes"]["files"][0]["lines"], json!(["@@ -1 +1 @@", "-before", "+after"]));
    assert_eq!(audit["git"]["commits"][0]["id"], scratch.shell("git rev-parse HEAD").stdout.trim());
}

#[test]
fn only_the_runs_own_commits_are_listed() {
    let scratch = scene(
        "export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z
         git init -q -b main ../upstream; git -C ../upstream commit -qm first --allow-empty
         git clone -q ../upstream .; git -C ../upstream commit -qm theirs --allow-empty
         git checkout -qb old; git commit -qm earlier --allow-empty; git checkout -q main",
    );
    let script = "set -e; git pull -q --ff-only; git commit -qm one --allow-empty
                  git checkout -qb fix old; git commit -qm draft --allow-empty
                  git commit -qm two --amend --allow-empty; git push -q origin fix";
    scratch.run(&[], script).exits(0);
    let git = &audit(&scratch)["git"];
    assert_eq!(each(&git["commits"], "subject"), json!(["two", "one"]));
    assert_eq!(each(&git["commits"], "reference"), json!(["refs/heads/fix", "refs/heads/main"]));
}

#[test]
fn the_net_diff_shows_no_secret_even_one_that_only_the_run_knew() {
    let scratch = scene("echo UPSTREAM=correct-horse-battery > .env; git init -q");
    let script = r#". ./.env; echo "use $UPSTREAM here" > readme; cp .env backup
                    env echo "the word is $DEPLOY_PASSWORD" > config; echo plain > other
                    sh -c 'seq 3000 | sed "s/^/line /; 390s/$/ $DEPLOY_PASSWORD/;s/$/ of a long file/" > long'
                    sh -c 'echo $DEPLOY_PASSWORD > "$TMPDIR/outside"'
                    git commit -qm "Use $DEPLOY_PASSWORD" --allow-empty"#;
    let mut run = scratch.command(EDWARD);
    run.env("DEPLOY_PASSWORD", "plum-tart-and-cream").args(["run", "--", "sh", "-c", script]);
    Outcome::of(&mut run).exits(0);
    for form in forms(&scratch) {
        assert!(!form.contains("horse") && !form.contains("cream"), "{form}");
        assert!(form.contains("+plain") && form.contains("+use "), "{form}");
    }
    let files = audit(&scratch)["changes"]["files"].to_string();
    assert!(files.contains("+the word is [masked]") && files.contains("390 [masked]"), "{files}");

    // The first release kept no fingerprints, and then the journal tells which files to withhold.
    std::fs::remove_file(scratch.run_folder().join("fingerprints.json")).unwrap();
    let files = audit(&scratch)["changes"]["files"].to_string();
    assert!(!files.contains("the word is") && files.contains("may hold a secret"), "{files}");
}

#[test]
fn the_sentence_does_not_pass_off_a_failure_or_vouch_for_an_altered_record() {
    let scratch = scene("mkdir data; echo x > data/x");
    scratch.run(&["--fail-on-block"], "rm -rf data; echo new > made").exits(76);
    let summary = || audit(&scratch)["summary"].as_str().unwrap().to_owned();
    assert!(summary().starts_with("The run failed"), "{}", summary());
    assert!(summary().contains("exited with 0, and edward with 76"), "{}", summary());

    scratch.write(scratch.run_folder().join("journal.jsonl"), "");
    assert!(summary().contains("altered record"), "{}", summary());
    assert_eq!(audit(&scratch)["changes"]["files"][0]["lines"], json!([]));
}

#[test]
fn a_large_change_is_cut_and_says_so() {
    let scratch = scene("seq 5000 > found; seq 250 | xargs -I{} cp found {}.txt");
    scratch.run(&[], "sed -i 's/^/<>/' found; sed -i 1d *.txt").exits(0);
    let changes = &audit(&scratch)["changes"];
    assert_eq!(
        (changes["files"].as_array().unwrap().len(), &changes["files_left_out"]),
        (200, &json!(51))
    );
    let text = scratch.edward(&["audit"]).stdout;
    let opening = text.split_once("\nDetails\n").unwrap().0;
    assert!(opening.lines().count() < 220 && opening.contains("221 more files"), "{opening}");
}

#[test]
fn files_are_still_named_where_no_diff_can_be_made() {
    let mut scratch = scene("echo old > edited");
    scratch.run(&[], "echo newer > edited; echo new > made").exits(0);
    let named = |scratch: &Scratch| {
        let changes = audit(scratch)["changes"].take();
        assert_eq!(each(&changes["files"], "path"), json!(["edited", "made"]));
        assert_eq!(each(&changes["files"], "change"), json!(["changed", "made"]));
        changes["unavailable"].clone()
    };
    scratch.shell("rm edited made");
    assert_eq!(named(&scratch), Value::Null);

    std::fs::remove_dir(&scratch.workspace).unwrap();
    let id = scratch.run_folder().file_name().unwrap().to_str().unwrap().to_owned();
    scratch.workspace = scratch.home.clone();
    let changes = &scratch.edward(&["audit", &id, "--json"]).exits(0).json()["changes"];
    assert_eq!(changes["unavailable"], "the workspace is gone");
    assert_eq!(each(&changes["files"], "path"), json!(["edited", "made"]));
}

#[test]
fn a_run_of_the_first_formats_reports_in_every_form() {
    let scratch = Scratch::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state-v1");
    crate::support::tree::snapshot(fixture.as_ref())
        .into_iter()
        .filter(|(_, (mode, _))| {
            edward_core::FileKind::from_mode(*mode) == edward_core::FileKind::File
        })
        .for_each(|(path, (_, content))| scratch.write(scratch.state.join(path), content));
    for form in [&[][..], &["--json"], &["--markdown", "--html", "page.html"]] {
        let report = scratch.edward(&[&["audit", "example"], form].concat()).exits(0).stdout;
        for words in ["The run finished", "edited", "--allow-delete /tmp/example/project/data"] {
            assert!(report.contains(words), "no {words:?} in {report}");
        }
    }
    let row = &scratch.edward(&["ps", "--refused", "--json"]).exits(0).json()[0];
    assert_eq!([&row["exit_code"], &row["refusals"], &row["steps"]], [0, 1, 6]);
    let digest = scratch.edward(&["audit", "--since", "100years", "--json"]).exits(0).json();
    assert_eq!(digest["runs"][0]["attention"][0]["kind"], "refused");
}
