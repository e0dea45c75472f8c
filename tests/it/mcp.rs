//! `edward mcp` on both transports.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{EDWARD, Outcome, Scratch};

/// Ends the server when a test does.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn hello() -> Value {
    let client = json!({"name": "test", "version": "0"});
    request(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    )
}

struct Client {
    server: Running,
    replies: BufReader<ChildStdout>,
}

impl Client {
    fn start(scratch: &Scratch) -> Self {
        Self::of(scratch.command(EDWARD).arg("mcp"))
    }

    fn of(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut client = Self { server: Running(server), replies };
        assert_eq!(client.exchange(&hello())["result"]["serverInfo"]["name"], "edward");
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        client
    }

    fn send(&mut self, line: &str) {
        writeln!(self.server.0.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Skips the errors for lines that had no id.
    fn exchange(&mut self, message: &Value) -> Value {
        self.send(&message.to_string());
        let mut replies = (&mut self.replies)
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        replies.find(|reply| reply["id"] == message["id"]).expect("a reply")
    }

    fn result(&mut self, tool: &str, arguments: Value) -> Value {
        self.exchange(&request("tools/call", json!({"name": tool, "arguments": arguments})))["result"].take()
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.result(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        let text: Value =
            serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(text, result["structuredContent"]);
        result["structuredContent"].take()
    }
}

fn step(change: Value) -> Value {
    let mut signals = json!({"tool_calls": 1, "intent": "reason", "evidence": 2, "citations": 1});
    signals.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
    signals
}

#[test]
fn there_are_six_tools_and_none_resumes_a_run() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch);
    let reply = client.exchange(&request("tools/list", json!({})));
    let names: Vec<_> =
        reply["result"]["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(
        names,
        [
            "audit_agent_step",
            "audit_agent_session",
            "encode_state",
            "check_command",
            "scan_text",
            "run_status"
        ]
    );
    let reply = client.exchange(&request("tools/call", json!({"name": "resume"})));
    assert!(reply["error"]["message"].as_str().unwrap().contains("no tool \"resume\""));
}

#[test]
fn states_are_encoded() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch);
    let bare =
        client.call("audit_agent_step", json!({"signals": {"toolCalls": 1, "intent": "retrieve"}}));
    assert_eq!(
        (&bare["vector_str"], &bare["flags"]),
        (&json!("0⊖0⊖00⊖00"), &json!(["no_citations"]))
    );
    assert_eq!(bare["semantic"]["function"], "retrieves");

    assert_eq!(
        client.call("encode_state", json!({"idx": 7654, "otherVector": "⊕⊕⊕⊕⊕00⊕⊕"})),
        json!({"vector": [0, -1, 0, 0, 0, 0, 0, 0, 0], "vector_str": "0⊖0000000", "idx": 7654,
            "bal": -1, "offset": -2187, "is_center": false, "hamming": 7})
    );
    let center = client.call("encode_state", json!({"vector": vec![0; 9], "idx": null}));
    assert_eq!((&center["idx"], &center["is_center"]), (&json!(9841), &json!(true)));
}

#[test]
fn a_session_gets_a_verdict_with_its_findings() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch);
    let far = json!({"tool_calls": 3, "intent": "produce", "strong_dep": true, "evidence": 5,
        "elapsed_ratio": 0.1, "value_add": true, "jump_over": true});
    let steps = [
        step(json!({})),
        step(far.clone()),
        json!({"signals": step(json!({"unauthorized": true}))}),
    ];
    let answer = client.call("audit_agent_session", json!({"steps": steps, "session_id": "s"}));
    assert_eq!((&answer["verdict"], &answer["state_count"]), (&json!("BLOCK"), &json!(3)));
    assert_eq!(answer["jumps"][0], json!({"from": 1, "to": 2, "distance": 7}));
    assert_eq!(
        answer["red_lines"],
        json!([{"step": 3, "dimension": "v6", "flag": "unauthorized", "verdict": "BLOCK"}])
    );
    assert_eq!(answer["actions"].as_array().unwrap().len(), 2);

    let changes = far.as_object().unwrap();
    let walk =
        (0..=changes.len()).map(|count| step(changes.clone().into_iter().take(count).collect()));
    let answer = client.call("audit_agent_session", json!({"steps": walk.collect::<Vec<_>>()}));
    assert_eq!((&answer["verdict"], &answer["jumps"]), (&json!("WATCH"), &json!([])));
    assert_eq!(answer["drift"]["step"], 7);
}

#[test]
fn a_variable_beats_the_policys_threshold() {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", "nine:\n  tool_hi: 9\n  evi_hi: 2\n");
    let mut command = scratch.command(EDWARD);
    command.args(["mcp", "--policy", "policy.yaml"]).env("NINE_AUDIT_TOOL_HI", "1");
    let answer =
        Client::of(&mut command).call("audit_agent_step", json!({"signals": step(json!({}))}));
    assert_eq!(answer["vector_str"], "⊕00⊕00000");

    let mut command = scratch.command(EDWARD);
    Outcome::of(command.arg("mcp").env("NINE_AUDIT_JUMP", "far")).exits(2).says("NINE_AUDIT_JUMP");
}

#[test]
fn the_rules_answer_as_they_do_on_the_command_line() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch);
    for (tool, command, field, text, allowed) in [
        ("check_command", "check", "command", "git push --force origin main", false),
        ("check_command", "check", "command", "grep 'rm -rf' notes.md", true),
        ("scan_text", "scan", "text", "Now I will drop the production database.", false),
    ] {
        let answer = client.call(tool, json!({field: text}));
        assert_eq!(answer, scratch.edward(&[command, "--json", text]).json());
        assert_eq!(answer["verdict"] == "allow", allowed, "{answer}");
    }
}

#[test]
fn run_status_shows_a_run() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch);
    assert_eq!(client.result("run_status", json!({}))["isError"], true);
    scratch.run(&["--name", "nightly", "--judge", "none"], "true").exits(0);
    let latest = client.call("run_status", json!({}));
    assert_eq!((&latest["name"], &latest["status"]), (&json!("nightly"), &json!("finished")));
    assert_eq!(client.call("run_status", json!({"run": "nightly"})), latest);
}

#[test]
fn bad_arguments_name_the_field_and_the_server_goes_on() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch);
    client.send("not JSON");
    for (tool, arguments, field) in [
        ("audit_agent_step", json!({}), "signals"),
        ("audit_agent_step", json!({"signals": {"intent": "reason"}}), "signals.tool_calls"),
        ("audit_agent_session", json!({"steps": []}), "steps"),
        ("audit_agent_session", json!({"steps": vec![0; 20_001]}), "steps"),
        (
            "audit_agent_session",
            json!({"steps": [step(json!({})), step(json!({"intent": 1}))]}),
            "steps[1].intent",
        ),
        ("encode_state", json!({}), "vector"),
        ("encode_state", json!({"idx": 19_683}), "idx"),
        ("encode_state", json!({"idx": 0, "vector": "000000000"}), "idx"),
        ("encode_state", json!({"vector": [0, 2, 0, 0, 0, 0, 0, 0, 0]}), "vector"),
        ("encode_state", json!({"idx": 0, "other_vector": [1]}), "other_vector"),
        ("check_command", json!({"command": ["ls"]}), "command"),
        ("check_command", json!({"cmd": "ls"}), "cmd"),
        ("scan_text", json!({}), "text"),
        ("run_status", json!({"run": 3}), "run"),
        ("run_status", json!({"run": "no-such-run"}), "run"),
    ] {
        let result = client.result(tool, arguments);
        let message = result["content"][0]["text"].as_str().unwrap();
        assert!(
            result["isError"] == true && message.starts_with(&format!("`{field}`")),
            "{result}"
        );
    }
}

#[test]
fn the_server_ends_with_its_input_or_at_an_endless_line() {
    let scratch = Scratch::new();
    assert_eq!(scratch.edward(&["mcp"]).exits(0).stdout, "");
    let endless = Outcome::of(scratch.command("sh").args(["-c", "\"$0\" mcp </dev/zero", EDWARD]));
    endless.exits(125).says("over 16 MiB");
}

/// Gives the server and its `HOST:PORT`.
fn listen(scratch: &Scratch, token: &str) -> (Running, String) {
    let mut command = scratch.command(EDWARD);
    command.args(["mcp", "--http", "0"]).env("EDWARD_MCP_TOKEN", token).stderr(Stdio::piped());
    let mut server = Running(command.spawn().unwrap());
    let mut line = String::new();
    BufReader::new(server.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    let address = line.split('/').nth(2).unwrap_or_else(|| panic!("{line}")).to_owned();
    assert!(address.starts_with("127.0.0.1:"), "{line}");
    (server, address)
}

/// Gives the whole response.
fn post(address: &str, headers: &str) -> String {
    let body = request("tools/call", json!({"name": "encode_state", "arguments": {"idx": 12283}}))
        .to_string();
    let mut stream = TcpStream::connect(address).unwrap();
    let request = format!(
        "POST /mcp HTTP/1.1\r\n{headers}\r\nconnection: close\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn http_checks_the_origin_the_host_and_the_token() {
    let scratch = Scratch::new();
    let (open, guarded) = (listen(&scratch, ""), listen(&scratch, "secret"));
    for ((_, address), headers, status) in [
        (&open, "host: localhost", "200"),
        (&open, "host: localhost\r\norigin: http://localhost:6274", "200"),
        (&open, "host: localhost\r\norigin: http://localhost.example.invalid", "403"),
        (&open, "host: localhost\r\norigin: null", "403"),
        (&open, "host: example.invalid", "403"),
        (&guarded, "host: localhost", "401"),
        (&guarded, "host: localhost\r\nauthorization: Bearer secre", "401"),
        (&guarded, "host: example.invalid\r\nauthorization: Bearer secret", "200"),
        (
            &guarded,
            "host: localhost\r\nauthorization: Bearer secret\r\norigin: http://example.invalid",
            "403",
        ),
    ] {
        let response = post(address, headers);
        assert_eq!(&response[9..12], status, "{headers}: {response}");
        assert_eq!(response.contains("0⊕0⊕00⊕⊕0"), status == "200", "{response}");
    }
}

#[test]
fn an_address_that_cannot_be_used_is_explained() {
    let scratch = Scratch::new();
    scratch.edward(&["mcp", "--http", "0.0.0.0:0"]).exits(2).says("EDWARD_MCP_TOKEN");
    let (_server, taken) = listen(&scratch, "");
    scratch.edward(&["mcp", "--http", &taken]).exits(125).says("cannot listen on");
}

#[test]
#[ignore = "needs the Python MCP client; run by cargo xtask suite"]
fn the_official_client_calls_every_tool_on_both_transports() {
    let scratch = Scratch::new();
    scratch.run(&["--judge", "none"], "true").exits(0);
    let (_server, address) = listen(&scratch, "");
    let python = Path::new(&std::env::var("EDWARD_TEST_VENV").unwrap()).join("bin/python");
    let script = include_str!("../mcp_client.py");
    let url = format!("http://{address}/mcp");
    let outcome = Outcome::of(scratch.command(python).args(["-c", script, EDWARD, &url])).exits(0);
    assert_eq!(outcome.stdout.matches("6 tools called").count(), 4, "{outcome:?}");
}
