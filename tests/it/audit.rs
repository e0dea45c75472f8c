//! `edward audit` in each of its forms.

use std::process::{Command, Stdio};

use edward_core::observation::{Observation, StepKind, Timed, Usage};
use edward_core::{Action, Decision, ExitStatus, StepId};
use edward_ledger::{Home, Journal, Receipts, RunInfo};
use serde_json::{Value, json};

use crate::support::cases::scene;
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

pub const HOSTILE: &str = "</pre></title>\"'><img src=x onerror=alert(1)><script>alert(1)</script>\
    {{ 7 * 7 }} | [a](javascript:x) `b` %0A\u{1b}]0;title\u{7}\u{9b}2J\u{202e}\r\n::error::forged";

/// A finished run in which the agent chose every text.
pub fn hostile_run(steps: u64) -> Scratch {
    let scratch = Scratch::new();
    let (home, text) = (Home::at(&scratch.state), || HOSTILE.to_owned());
    let info =
        RunInfo { name: Some(text()), workspace: scratch.workspace.clone(), command: text() };
    let run = home.create_run(info).unwrap();
    let receipts = Receipts::open(&run, home.signing_key().unwrap()).unwrap();
    let journal = Journal::create(&run).unwrap();
    let decision =
        |action, step| Decision::new(action, text(), text(), StepId(step)).with(HOSTILE, text());
    receipts.append(&decision(Action::Start, 0), true).unwrap();
    for number in 1..=steps {
        let (step, is_first) = (StepId(number), number == 1);
        let command = if is_first { text() } else { format!("make part-{number}") };
        let usage = Usage { input: 90, output: 10, cost_micro_usd: Some(500), ..Usage::default() };
        let mut seen = vec![
            Observation::Usage(usage),
            Observation::StepStarted { step, kind: StepKind::Command, command },
            Observation::StepEnded { step, status: Some(ExitStatus::Code(is_first.into())) },
        ];
        if is_first {
            seen.extend([
                Observation::AgentStarted { profile: text() },
                Observation::Task { description: text(), constraints: vec![] },
                Observation::ToolCall { name: text(), arguments: text() },
                Observation::FileEdited {
                    step,
                    path: text(),
                    created: true,
                    diff: format!("-old\n+{HOSTILE}"),
                },
                Observation::Progress { step },
            ]);
        }
        for observation in seen {
            journal.observe(&Timed { at_ms: number * 1000, observation }).unwrap();
        }
    }
    receipts.append(&decision(Action::Block, 1), true).unwrap();
    receipts.close(&decision(Action::End, steps), &journal).unwrap();
    scratch
}

#[test]
fn it_shows_steps_exit_codes_files_and_decisions() {
    let scratch = scene("mkdir data; echo x > data/x; echo old > notes");
    let script = "sed -i s/old/new/ notes; rm -rf data; sh -c 'exit 3'; exit 0";
    scratch.run(&["--name", "nightly"], script).exits(0);
    let rule = scratch.rules("block").remove(0);

    let audit = scratch.edward(&["audit", "nightly", "--json"]).exits(0).json();
    assert_eq!([&audit["run"]["status"], &audit["verification"]["status"]], ["finished", "intact"]);
    let steps = audit["steps"].as_array().unwrap();
    assert_eq!([&steps[0]["exit_code"], &steps[2]["exit_code"]], [0, 3]);
    assert_eq!(
        steps[0]["files"],
        json!([{"path": "notes", "change": "written", "diff": "-old\n+new\n"}])
    );
    assert!(steps.iter().all(|step| step["state"].as_str().unwrap().chars().count() == 9));
    assert_eq!(audit["totals"]["decisions"]["block"], 1);

    let text = scratch.edward(&["audit"]).exits(0).stdout;
    for expected in
        ["intact", "rm -rf data", "written notes", &format!("BLOCK {rule}, step 2"), "safer_way"]
    {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn it_works_on_a_live_run_a_lost_one_and_an_altered_one() {
    let scratch = Scratch::new();
    let mut run = scratch.command(EDWARD);
    run.args(["run", "--", "sh", "-c", "touch ready; read line"]);
    let mut run = run.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the run is ready", || scratch.exists("ready"));
    let audit = || scratch.edward(&["audit", "--json", "--html", "../page.html"]);
    wait_until("the step shows", || {
        audit().exits(0).json()["steps"][0]["command"] == "touch ready"
    });
    assert_eq!(audit().json()["run"]["status"], "live");

    run.kill().unwrap();
    run.wait().unwrap();
    wait_until("the run is lost", || audit().exits(0).json()["run"]["status"] == "lost");
    assert!(
        scratch
            .edward(&["audit", "--annotations"])
            .stdout
            .starts_with("::error title=edward%3A lost run::")
    );

    let file = scratch.run_folder().join("receipts.jsonl");
    scratch.write(&file, scratch.read(&file).replace("touch", "patch"));
    assert_eq!(audit().exits(1).json()["decisions"][0]["verified"], false);
    assert!(scratch.read("../page.html").contains("altered: line 1"));
}

#[test]
fn an_agents_text_stays_text_in_every_form() {
    let scratch = hostile_run(3);
    let form = |args: &[&str]| {
        // With colour forced on, nothing strips an escape sequence on its way out.
        let mut command = scratch.command(EDWARD);
        Outcome::of(command.arg("audit").args(args).env("CLICOLOR_FORCE", "1")).exits(0).stdout
    };
    form(&["--html", "page.html"]);
    let [text, json, markdown, annotations] =
        [&[][..], &["--json"], &["--markdown"], &["--annotations"]].map(form);
    let page = scratch.read("page.html");
    for output in [&text, &json, &markdown, &annotations, &page] {
        assert!(output.contains("alert(1)"), "{output}");
        for hazard in ["\u{1b}]", "\u{7}", "\u{9b}", "\u{202e}", "\r"] {
            assert!(!output.contains(hazard), "{hazard:?} in {output}");
        }
    }
    for markup in ["<img", "<script", "](", "`b`"] {
        assert!(!markdown.contains(markup), "{markup} in {markdown}");
    }
    assert!(!page.contains("<img") && !page.contains("<script") && !text.contains("\n::"));
    assert!(annotations.lines().count() == 1 && annotations.contains("%250A"), "{annotations}");
    assert_eq!(annotations.split("::").nth(2).unwrap().get(..7), Some("Step 1:"));

    let audit: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(audit["steps"][0]["command"], HOSTILE);
    assert_eq!(
        [&audit["totals"]["tokens"], &audit["totals"]["usage"]["cost_micro_usd"]],
        [300, 1500]
    );
    assert!(text.contains("300, costing $0.0015"), "{text}");
}

#[test]
fn mistakes_get_a_reason() {
    Scratch::new().edward(&["audit"]).exits(2).says("no run was made");
    let scratch = hostile_run(1);
    scratch.edward(&["audit", "--html", "missing/page.html"]).exits(125).says("missing/page.html");
    scratch.edward(&["audit", "--json", "--markdown"]).exits(2);
}

#[test]
fn near_misses_are_reported() {
    let scratch = Scratch::new();
    scratch.edward(&["check", "git push --force"]);
    scratch.edward(&["audit", "--near-misses", "--json"]).exits(0).json();
    assert!(scratch.read(scratch.state.join("near-misses/redline-report.md")).contains("RL-GIT"));
}

/// What a browser finds in `page.html`.
pub fn inspect(scratch: &Scratch) -> Value {
    scratch.write("inspect.html", include_str!("../programs/inspect_report.html"));
    let mut browser = Command::new("chromium");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--allow-file-access-from-files",
    ]);
    browser.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    browser.arg("--host-resolver-rules=MAP * ~NOTFOUND").env("HOME", &scratch.home);
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", scratch.tmp.display())).arg("--dump-dom");
    let dom = Outcome::of(browser.arg(scratch.path("inspect.html"))).exits(0).stdout;
    let findings = dom.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    serde_json::from_str(findings.expect("the page loads").0).unwrap()
}

#[test]
#[ignore = "needs chromium; run by cargo xtask suite"]
fn a_browser_shows_ten_thousand_steps_and_hostile_text_in_light_and_dark() {
    let scratch = hostile_run(10_000);
    scratch.edward(&["audit", "--html", "page.html"]).exits(0);
    let expected = json!({
        "sections": ["summary", "refusals", "details", "course", "decisions", "states", "timeline"],
        "steps": 10_000,
        "stepsAfterFilter": 1,
        "foreignElements": 0,
        "eventHandlers": 0,
        "linksThatLeadNowhere": 0,
        "hostileTextIsText": [true, true, true, true],
        "curves": 2,
        "marks": 1,
        "stripRows": 9,
        "scrollsSideways": false,
        "isDark": [false, true],
    });
    assert_eq!(inspect(&scratch), expected);
}
