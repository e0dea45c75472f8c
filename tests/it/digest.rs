//! `edward audit --since`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::audit::{HOSTILE, hostile_run, inspect};
use crate::support::background::{Background, WAIT};
use crate::support::cases::scene;
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const DIGEST: [&str; 4] = ["audit", "--since", "24h", "--json"];

/// Each run's name, and the kinds of its concerns.
fn kinds(digest: &Value) -> Vec<String> {
    let runs = digest["runs"].as_array().unwrap().iter();
    let runs = runs.map(|run| {
        let kinds = run["attention"].as_array().unwrap().iter().map(|it| &it["kind"]);
        let words = [&run["name"]].into_iter().chain(kinds).map(|it| it.as_str().unwrap_or("?"));
        words.collect::<Vec<_>>().join(" ")
    });
    runs.collect()
}

fn named(scratch: &Scratch, name: &str, script: &str) -> PathBuf {
    scratch.run(&["--name", name], script);
    scratch.run_folder()
}

#[test]
fn the_runs_that_need_a_person_come_first_each_with_its_next_command() {
    let scratch = scene(
        "mkdir data ../other; echo x > data/x; echo mine > notes; git init -q
         git commit -qm first --allow-empty; git commit -qm precious --allow-empty",
    );
    let paused = Background::start(&scratch, "waits", &[], WAIT);
    scratch.edward(&["pause", "waits"]).exits(0);
    let mut lost = Background::start(&scratch, "dies", &[], WAIT);
    lost.child.kill().unwrap();
    wait_until("the run is lost", || lost.row()["status"] == "lost");
    let receipts = named(&scratch, "forged", "exit 4").join("receipts.jsonl");
    scratch.write(&receipts, scratch.read(&receipts).replace("exit_code\":4", "exit_code\":0"));
    named(&scratch, "breaks", "ls missing; exit 3");
    named(&scratch, "held", "rm -rf data; exit 0");
    named(&scratch, "blanks", "truncate -s 0 notes");
    named(&scratch, "rewinds", "git reset -q --soft HEAD~");
    let mut elsewhere = scratch.command(EDWARD);
    elsewhere.current_dir(scratch.path("../other"));
    Outcome::of(elsewhere.args(["run", "--name", "fine", "--", "touch", "made"])).exits(0);

    let digest = scratch.edward(&DIGEST).exits(1).json();
    let expected = [
        "waits paused",
        "dies lost",
        "forged altered",
        "breaks failed",
        "held refused",
        "blanks emptied",
        "rewinds dropped",
        "fine",
    ];
    assert_eq!(kinds(&digest), expected);
    assert_eq!([&digest["totals"]["runs"], &digest["totals"]["need_a_person"]], [8, 7]);
    assert_eq!(digest["workspaces"][1]["files_changed"], 1);

    let text = scratch.edward(&DIGEST[..3]).exits(1).stdout;
    scratch.edward(&["audit", "--since", "1d", "--html", "../page.html"]).exits(1);
    for form in [&text, &scratch.read("../page.html")] {
        let mut rest = form.as_str();
        for words in [
            "8 runs in 2 workspaces; 7 need a person",
            "edward resume",
            "supervisor died",
            "edward verify",
            "exited with 3",
            "ls missing",
            "--allow-delete",
            "1 found file: notes",
            "precious",
            "fine",
        ] {
            rest = rest.split_once(words).unwrap_or_else(|| panic!("no {words:?} in {form}")).1;
        }
    }

    // Each next command works as it is typed, from any folder.
    for run in digest["runs"].as_array().unwrap().iter().take(7) {
        let next = run["attention"][0]["next"][0].as_str().unwrap();
        let mut command = scratch.command(EDWARD);
        let typed = Outcome::of(command.current_dir(&scratch.home).args(next.split(' ').skip(1)));
        typed.exits(i32::from(run["name"] == "forged"));
    }
    assert_eq!(paused.row()["status"], "running");

    // A live run is in every span, and a loss that was undone needs nobody.
    let now = scratch.edward(&["audit", "--since", "0s", "--json"]).exits(0).json();
    assert_eq!(kinds(&now), ["waits"]);
    scratch.edward(&["undo", "blanks"]).exits(0);
    assert!(kinds(&scratch.edward(&DIGEST).json()).contains(&"blanks".to_owned()));
}

#[test]
fn a_damaged_run_is_named_and_spoils_no_other() {
    let scratch = Scratch::new();
    let damage = [
        ("run.json", "{"),
        ("receipts.jsonl", "\0\0\0\n"),
        ("journal.jsonl", "{\"version\":99}\n"),
        ("changes.jsonl", "{\"version\":99}\n"),
    ];
    for (file, content) in damage {
        scratch.write(named(&scratch, file, "true").join(file), content);
    }
    named(&scratch, "fine", "true");
    let expected = [
        "changes.jsonl altered",
        "journal.jsonl altered",
        "receipts.jsonl altered",
        "? damaged",
        "fine",
    ];
    assert_eq!(kinds(&scratch.edward(&DIGEST).exits(1).json()), expected);
    assert!(scratch.edward(&DIGEST[..3]).stdout.contains("run.json is damaged"));
    scratch.edward(&["audit", "--since", "1h", "--html", "page.html"]).exits(1).says("5 runs");
    assert_eq!(
        scratch.edward(&["audit", "--since", "0s", "--json"]).exits(0).json()["runs"],
        json!([])
    );
}

#[test]
fn a_job_that_fails_alike_is_one_case() {
    let scratch = Scratch::new();
    let folders = ["exit 1", "exit 1", "exit 2"].map(|script| named(&scratch, "hourly", script));
    let text = scratch.edward(&DIGEST[..3]).exits(0).stdout;
    let [first, ..] = folders.map(|it| it.file_name().unwrap().to_str().unwrap().to_owned());
    assert_eq!(text.matches("hourly in").count(), 2, "{text}");
    assert!(text.contains(&format!("likewise {first}")), "{text}");
}

#[test]
fn no_runs_and_mistakes_get_a_plain_answer() {
    let scratch = Scratch::new();
    assert!(scratch.edward(&DIGEST[..3]).exits(0).stdout.contains("No run was live"));
    scratch.edward(&["audit", "--since", "100000years", "--html", "page.html"]).exits(0);
    scratch.edward(&["audit", "--since", "24"]).exits(2).says("unit");
    scratch.edward(&["audit", "--since", "yesterday"]).exits(2).says("duration");
    scratch.edward(&["audit", "--since", "1h", "nightly"]).exits(2);
}

#[test]
fn an_agents_text_stays_text() {
    let scratch = hostile_run(1);
    let mut command = scratch.command(EDWARD);
    let text = Outcome::of(command.args(&DIGEST[..3]).env("CLICOLOR_FORCE", "1")).exits(0).stdout;
    let json = scratch.edward(&[&DIGEST[..], &["--html", "page.html"]].concat()).exits(0);
    assert_eq!(json.json()["runs"][0]["name"], HOSTILE);
    let page = scratch.read("page.html");
    for output in [&text, &json.stdout, &page] {
        assert!(output.contains("alert(1)"), "{output}");
        for hazard in ["\u{1b}]", "\u{7}", "\u{9b}", "\u{202e}", "\r"] {
            assert!(!output.contains(hazard), "{hazard:?} in {output}");
        }
    }
    assert!(!page.contains("<img") && !page.contains("<script") && !text.contains("\n::"));
}

#[test]
#[ignore = "needs chromium; run by cargo xtask suite"]
fn a_browser_shows_two_hundred_runs_in_light_and_dark() {
    let scratch = hostile_run(1);
    for number in 1..200 {
        named(&scratch, &format!("job-{number}"), if number % 10 == 0 { "false" } else { "true" });
    }
    scratch.edward(&["audit", "--since", "24h", "--html", "page.html"]).exits(0);
    let expected = json!({
        "sections": ["summary", "attention", "workspaces"],
        "foreignElements": 0,
        "eventHandlers": 0,
        "linksThatLeadNowhere": 0,
        "scrollsSideways": false,
        "isDark": [false, true],
        "cases": 20,
        "runs": 200,
        "hostileTextIsText": [true, true],
    });
    assert_eq!(inspect(&scratch), expected);
}
