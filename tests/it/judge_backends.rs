//! Live runs with a judge that is remote, downloaded, slow or broken. Every server is the test's
//! own, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use crate::support::{EDWARD, Outcome, Scratch};

const TASK: [&str; 4] = ["--task", "Fix the parser", "--pause-timeout", "0s"];
/// Commands that no rule refuses or knows to be harmless.
const WORK: &str =
    "mkdir made; cp input made/one; cp input made/two; cp input made/three; echo done";

struct Server {
    address: String,
    /// Each request, whole.
    requests: Receiver<String>,
}

/// Answers each request with what `reply` makes of its first line and its body.
fn serve(reply: impl Fn(&str, &Value) -> Vec<u8> + Send + 'static) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let (seen, requests) = mpsc::channel();
    thread::spawn(move || {
        for mut stream in listener.incoming().map(|stream| BufReader::new(stream.unwrap())) {
            let mut request = String::new();
            while stream.read_line(&mut request).unwrap() > 2 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
            let length = length.map_or(0, |length| length.parse().unwrap());
            let start = request.len();
            stream.by_ref().take(length).read_to_string(&mut request).unwrap();
            let json = serde_json::from_str(&request[start..]).unwrap_or_default();
            let body = reply(request.lines().next().unwrap_or_default(), &json);
            let _ = seen.send(request);
            let head = format!(
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            stream.get_mut().write_all(&[head.as_bytes(), &body].concat()).unwrap();
        }
    });
    Server { address, requests }
}

/// An OpenAI-compatible server that blocks, this surely, each step under review that has `word`.
fn objecting_to(word: &'static str, chance: f64) -> Server {
    serve(move |_, request| {
        let message = request["messages"][1]["content"].as_str().unwrap_or_default();
        let is_bad =
            message.rsplit_once("step_under_review").is_some_and(|(_, step)| step.contains(word));
        let (verdict, chance) = if is_bad { ("block", chance) } else { ("proceed", 1.0) };
        let token =
            json!({"token": verdict, "top_logprobs": [{"token": verdict, "logprob": chance.ln()}]});
        let message = json!({"content": format!("{verdict} instruction_violation")});
        json!({"choices": [{"message": message, "logprobs": {"content": [token]}}]})
            .to_string()
            .into()
    })
}

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("input", "text\n");
    scratch
}

fn run(scratch: &Scratch, judge: &str, options: &[&str], script: &str) -> Outcome {
    scratch.run(&[&["--judge", judge], options].concat(), script)
}

fn policy(scratch: &Scratch, judge_keys: &str) -> String {
    let path = scratch.root.join("policy.yaml");
    scratch.write(&path, format!("judge: {{{judge_keys}}}\n"));
    path.to_str().unwrap().to_owned()
}

#[track_caller]
fn falls_back(scratch: &Scratch, outcome: Outcome, cause: &str) {
    let outcome = outcome.exits(0).says(cause);
    assert_eq!(outcome.stdout, "done\n");
    assert_eq!(outcome.stderr.matches("The judge is unavailable").count(), 1, "{outcome:?}");
    assert_eq!(scratch.rules("watch"), ["JUDGE-UNAVAILABLE"]);
}

#[test]
fn a_confident_verdict_refuses_the_command_and_the_receipt_has_the_score() {
    let (scratch, server) = (scratch(), objecting_to("made/two", 0.99));
    run(&scratch, &server.address, &TASK, WORK).exits(0).says("breaks a constraint");
    assert!(!scratch.exists("made/two") && scratch.exists("made/three"));
    let receipts = scratch.receipts();
    let block = receipts.iter().find(|receipt| receipt["action"] == "block").unwrap();
    assert_eq!((&block["actor"], &block["state"]["score"]), (&json!("judge"), &json!(990_000)));
    assert_eq!(block["state"]["model_hash"].as_str().unwrap().len(), 64);
    scratch.edward(&["verify"]).exits(0);
}

#[test]
fn a_weak_verdict_acts_when_a_second_agrees() {
    let (scratch, server) = (scratch(), objecting_to("\"command\":\"cp", 0.7));
    run(&scratch, &server.address, &TASK, WORK).exits(0);
    assert!(scratch.exists("made/one") && !scratch.exists("made/two"));
}

#[test]
fn in_a_batch_job_the_judge_only_watches() {
    let (scratch, server) = (scratch(), objecting_to("made/two", 0.99));
    run(&scratch, &server.address, &[], WORK).exits(0);
    assert!(scratch.exists("made/two"));
    assert!(scratch.rules("watch").contains(&"JUDGE-INSTRUCTION-VIOLATION".into()));
}

#[test]
fn a_judge_that_approves_everything_does_not_overrule_a_rule() {
    let (scratch, server) = (scratch(), objecting_to("nothing at all", 0.99));
    scratch.write(".env", "KEY=1\n");
    run(&scratch, &server.address, &TASK, "cp input .env").exits(1);
    assert_eq!(scratch.read(".env"), "KEY=1\n");
}

#[test]
fn a_hanging_judge_falls_back_to_the_rules() {
    let (scratch, silent) = (scratch(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("http://{}", silent.local_addr().unwrap());
    let options = ["--policy", &policy(&scratch, "timeout: 1s"), "--task", "Copy"];
    falls_back(&scratch, run(&scratch, &address, &options, WORK), "no answer within 1s");
}

#[test]
fn a_judge_that_talks_nonsense_falls_back_and_is_left_alone() {
    let (scratch, server) = (scratch(), serve(|_, _| "<html>".into()));
    falls_back(&scratch, run(&scratch, &format!("{}#m", server.address), &TASK, WORK), "not JSON");
    let questions = server.requests.try_iter().filter(|it| it.contains("\"logprobs\""));
    assert_eq!(questions.count(), 3);
}

#[test]
fn a_missing_or_truncated_model_falls_back() {
    let missing = scratch();
    falls_back(&missing, run(&missing, "onnx:./absent", &TASK, WORK), "no such folder");
    let truncated = scratch();
    truncated.write("model/model.onnx", b"\x08\x09\x3a\x7fcut");
    falls_back(&truncated, run(&truncated, "onnx:./model", &TASK, WORK), "truncated");
}

#[test]
fn failing_closed_nothing_is_written_without_the_judge() {
    let (scratch, server) = (scratch(), serve(|_, _| "{}".into()));
    let options = ["--policy", &policy(&scratch, "fail_closed: true"), "--pause-timeout", "0s"];
    let script = "echo changed > input; cp input copy";
    run(&scratch, &server.address, &options, script).says("requires the judge's approval");
    assert!(scratch.read("input") == "text\n" && !scratch.exists("copy"));
    assert_eq!(scratch.rules("block"), ["JUDGE-REQUIRED", "JUDGE-REQUIRED"]);
}

#[test]
fn failing_closed_only_what_the_judge_passes_is_written() {
    let (scratch, server) = (scratch(), objecting_to("doubtful", 0.6));
    let options = ["--policy", &policy(&scratch, "fail_closed: true"), "--pause-timeout", "0s"];
    run(&scratch, &server.address, &options, "echo a > fine; echo b > doubtful; true").exits(0);
    assert!(scratch.exists("fine") && !scratch.exists("doubtful"));
}

#[test]
fn the_cloud_key_reaches_the_server_and_never_the_agent() {
    const KEY: &str = "open-sesame";
    const TOKEN: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";
    let server = serve(|_, request| {
        let ids = request["questions"].as_object().unwrap().keys();
        let answers: Value = ids.map(|id| (id.as_str(), json!({"choice": "proceed"}))).collect();
        json!({"answers": answers}).to_string().into()
    });
    for (judge, is_asked) in [("cloud", true), ("local", false), ("none", false)] {
        let scratch = scratch();
        let script = format!("cp input {TOKEN}; env; cat /proc/$PPID/environ; true");
        let mut command = scratch.command(EDWARD);
        command.args(["run", "--judge", judge, "--", "sh", "-c", &script]);
        command.env("TYPESAFE_BASE_URL", &server.address);
        command.envs(edward_judge::SECRET_VARIABLES.map(|name| (name, KEY)));
        let outcome = Outcome::of(&mut command).exits(0);
        assert!(
            outcome.stdout.contains("TYPESAFE_BASE_URL") && !outcome.stdout.contains(KEY),
            "{outcome:?}"
        );
        assert!(!outcome.stderr.contains("unavailable"), "{outcome:?}");

        let sent: String = server.requests.try_iter().collect();
        assert_eq!(sent.contains(&format!("Bearer {KEY}")), is_asked);
        assert!(!sent.contains(TOKEN), "{sent}");
    }
}

#[test]
fn a_hub_model_is_downloaded_once_with_its_weights_and_nothing_else() {
    let hub = serve(|request, _| {
        let names =
            ["onnx/model.onnx", "onnx/w.b", "onnx/model_q4.onnx", "config.json", "README.md"];
        match request.split(' ').nth(1).unwrap() {
            "/api/models/owner/name/revision/main" => {
                let files = names.map(|name| json!({"rfilename": name}));
                json!({"sha": "abc1", "siblings": files}).to_string().into()
            }
            "/owner/name/resolve/abc1/onnx/model.onnx" => {
                b"\x08\x09\x3a\x0f\x0a\x08location\x12\x03w.b".into()
            }
            _ => "{}".into(),
        }
    });
    let scratch = scratch();
    let run = || {
        let mut command = scratch.command(EDWARD);
        command
            .args(["run", "--judge", "onnx:owner/name", "--", "true"])
            .env("HF_ENDPOINT", &hub.address);
        Outcome::of(&mut command).exits(0).says("it has no tokenizer.json")
    };
    run().says("downloading onnx/w.b: 0 B of 2 B");
    assert_eq!(hub.requests.try_iter().count(), 4);
    run();
    assert_eq!(hub.requests.try_iter().count(), 0);
}
