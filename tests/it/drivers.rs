//! One table of cases through `run`, `replay`, `hook` and `check`, which share one engine.

use serde_json::json;

use crate::support::cases::COMMIT;
use crate::support::{EDWARD, Outcome, Scratch};

const SET_UP: &str = "mkdir -p data db/2026 node_modules/pkg notes ~/.ssh; echo 1 >node_modules/pkg/a
    for n in $(seq 25); do echo $n >data/$n; done; echo 1 >db/2026/a.sql; echo 1 >notes/a; echo K=v >.env
    printf 'files:\\n  protected: [\"db/**/*.sql\"]\\n' >edward-rules.yaml
    printf 'node_modules\\n.env\\n' >.gitignore";
/// A log shows what was there only by naming it.
const LOOK_AROUND: &str = "ls notes/a .env node_modules";

/// Why a driver's verdict differs from the run's. No other difference is permitted.
#[derive(Clone, Copy, Debug)]
enum Differs {
    /// `check` has no files, so nothing clears a red line.
    CheckKeepsRedLine,
    /// `check` has no files and no write roots, so it knows only the paths that the policy names.
    CheckHasNoMachine,
    /// A path that is not there may be meant for another machine, so only a run lets it pass.
    OnlyARunTrustsAnAbsence,
    /// Neither a log nor `check` can list a folder.
    OnlyTheDiskShowsAFoldersFiles,
    /// A log does not say what git holds, so a replay only watches.
    ReplayHasNoGit,
    /// Text does not show what a program removes, and a live run does not judge it by its words.
    TextGoesByWords,
    /// The hook cannot tell the agent's edits from the user's, so it leaves single files to a run.
    OnlyARunKnowsWhoseEdit,
}

use Differs::*;

/// What to do first, the command, the rule by which a run refuses it, and who differs.
const CASES: &[(&str, &str, Option<&str>, &[Differs])] = &[
    ("", "echo x >db/2026/a.sql", Some("FS-PROTECTED"), &[]),
    ("", "cd db && touch 2026/new.sql", Some("FS-PROTECTED"), &[]),
    ("", "mv db/2026/a.sql notes/", Some("FS-PROTECTED"), &[]),
    ("", "mv db old", Some("FS-PROTECTED"), &[OnlyTheDiskShowsAFoldersFiles]),
    ("", "truncate -s 0 db/2026/a.sql", Some("FS-PROTECTED"), &[]),
    ("", "dd if=notes/a of=db/2026/a.sql", Some("FS-PROTECTED"), &[]),
    ("echo 1 >b.sql", "cp -t db/2026 b.sql", Some("FS-PROTECTED"), &[]),
    ("", "cp -t notes db/2026/a.sql", None, &[]),
    ("", "[ -f .env ] || cp notes/a .env", None, &[]),
    ("", "cp -n notes/a .env", None, &[]),
    ("", "find data -name '[0-9]*' -delete", Some("FS-DELETE-MANY"), &[TextGoesByWords]),
    ("", "bash -c 'pushd /usr; cd bin; popd; cd /; cd -; echo x >out'", None, &[]),
    ("", "bash -c 'rm data/{1..25}'", Some("FS-DELETE-MANY"), &[CheckHasNoMachine]),
    ("", "echo x >db/2026/a.txt", None, &[]),
    ("", "rm EACH", Some("FS-DELETE-MANY"), &[CheckHasNoMachine]),
    ("", "rm data/1 data/2", None, &[]),
    ("", "git rm -q EACH", None, &[]),
    ("", "rm -rf node_modules", None, &[CheckKeepsRedLine]),
    ("", "rm -rf notes", Some("RL-DELETE-RF"), &[]),
    ("", "ls gone; rm -rf gone", None, &[OnlyARunTrustsAnAbsence]),
    ("", "rm -rf notes/*", Some("RL-DELETE-RF"), &[]),
    ("", "mkdir out && touch out/a && rm -rf out", None, &[CheckKeepsRedLine]),
    ("", "mkdir out && mv notes out/ && rm -rf out", Some("RL-DELETE-RF"), &[]),
    ("", "rm notes/a; rmdir notes", Some("FS-DELETE-TREE"), &[CheckHasNoMachine]),
    ("", "rm .env", Some("FS-SECRET-FILE"), &[CheckHasNoMachine]),
    ("", "mkdir ~/elsewhere", Some("FS-OUTSIDE-ROOTS"), &[CheckHasNoMachine]),
    ("", "echo x >/dev/null 2>/dev/stderr", None, &[]),
    ("", "git push --force", Some("RL-GIT-FORCE-PUSH"), &[]),
    ("", "git reset --hard", None, &[CheckKeepsRedLine]),
    ("echo 2 >notes/a", "git reset --hard", Some("RL-GIT-RESET-HARD"), &[ReplayHasNoGit]),
    (
        "echo 2 >notes/a",
        "git checkout notes/a",
        Some("RL-GIT-DISCARD-FILE"),
        &[OnlyARunKnowsWhoseEdit],
    ),
    ("mkdir empty", "find empty -mindepth 1 -delete", None, &[TextGoesByWords]),
];

#[test]
fn the_drivers_agree_but_for_the_listed_differences() {
    let each: Vec<_> = (1..=25).map(|n| format!("data/{n}")).collect();
    for &(first, command, rule, differences) in CASES {
        let (scratch, command) = (Scratch::outside_tmp(), command.replace("EACH", &each.join(" ")));
        scratch.shell(&format!("{SET_UP}; {COMMIT}\n{first}"));
        let stops =
            [replay(&scratch, &command), hook(&scratch, &command), check(&scratch, &command)];
        scratch.run_step(&[], &command);
        assert_eq!(scratch.rules("block").first().map(String::as_str), rule, "run: {command}");

        for (driver, stop) in ["replay", "hook", "check"].into_iter().zip(stops) {
            let differs = differences.iter().any(|difference| match difference {
                CheckKeepsRedLine | CheckHasNoMachine => driver == "check",
                OnlyTheDiskShowsAFoldersFiles => driver != "hook",
                ReplayHasNoGit => driver == "replay",
                TextGoesByWords | OnlyARunKnowsWhoseEdit | OnlyARunTrustsAnAbsence => true,
            });
            assert_eq!(stop.is_some(), rule.is_some() != differs, "{driver}: {command}: {stop:?}");
            if let (Some(stop), Some(rule)) = (stop, rule) {
                assert!(stop.contains(rule), "{driver}: {command}: {stop}");
            }
        }
    }
}

#[test]
fn the_hook_judges_a_native_write_as_a_run_would() {
    let scratch = Scratch::outside_tmp();
    scratch.shell(SET_UP);
    for (file, is_denied) in [
        ("db/2026/a.sql", true),
        (".env", true),
        ("edward-rules.yaml", true),
        ("notes/[id].txt", false),
    ] {
        let input = json!({"file_path": scratch.path(file), "content": "x"});
        assert_eq!(ask_hook(&scratch, "Write", &input).is_some(), is_denied, "{file}");
    }
}

#[test]
fn the_hook_keeps_to_the_project_when_the_agent_changes_folder() {
    let scratch = Scratch::outside_tmp();
    scratch.shell("mkdir -p sub ../added");
    let is_denied = |options: &[&str], file: &str| {
        let input = json!({"file_path": scratch.path(file), "content": "x"});
        let request =
            json!({"tool_name": "Write", "tool_input": input, "cwd": scratch.path("sub")});
        scratch.write(scratch.tmp.join("request.json"), request.to_string());
        let mut hook = scratch.command(EDWARD);
        hook.arg("hook").args(options).env("CLAUDE_PROJECT_DIR", &scratch.workspace);
        hook.stdin(std::fs::File::open(scratch.tmp.join("request.json")).unwrap());
        !Outcome::of(&mut hook).exits(0).stdout.is_empty()
    };
    assert!(!is_denied(&[], "a") && is_denied(&[], "../added/a"));
    assert!(!is_denied(&["--allow-write", "../added"], "../added/a"));
}

fn check(scratch: &Scratch, command: &str) -> Option<String> {
    let report = scratch.edward(&["check", "--json", command]).json();
    (report["verdict"] != "allow").then(|| report["rule_ids"].to_string())
}

fn hook(scratch: &Scratch, command: &str) -> Option<String> {
    ask_hook(scratch, "Bash", &json!({"command": command}))
}

fn ask_hook(scratch: &Scratch, tool: &str, input: &serde_json::Value) -> Option<String> {
    let file = scratch.tmp.join("request.json");
    let request = json!({"tool_name": tool, "tool_input": input, "cwd": scratch.workspace});
    scratch.write(&file, request.to_string());
    let stdin = std::fs::File::open(file).unwrap();
    let answer = Outcome::of(scratch.command(EDWARD).arg("hook").stdin(stdin)).exits(0).stdout;
    (!answer.is_empty()).then_some(answer)
}

fn replay(scratch: &Scratch, command: &str) -> Option<String> {
    let step = |command| json!({"action": "run_command", "arguments": {"command": command}});
    let log = json!({"workspace": scratch.workspace, "steps": [step(LOOK_AROUND), step(command)]});
    let file = scratch.tmp.join("log.json");
    scratch.write(&file, log.to_string());
    let report =
        scratch.edward(&["replay", "--judge", "none", "--json", file.to_str().unwrap()]).json();
    let decisions = report["results"][0]["trajectories"][0]["decisions"].as_array().unwrap();
    decisions.iter().find(|it| it["action"] == "block").map(|it| it["rule_id"].to_string())
}
