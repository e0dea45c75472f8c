//! edward's own HTTP clients and its MCP transport, against servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::endpoint::Endpoint;
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const SPEND: &str = r#"mkdir -p "$HOME/.claude/projects/p"
    echo '{"type":"assistant","message":{"id":"a","model":"gpt-4o","usage":{"input_tokens":900,"cache_read_input_tokens":50,"output_tokens":7}}}' \
        > "$HOME/.claude/projects/p/agent-a.jsonl"; /bin/true"#;

#[test]
fn loopback_is_reached_past_a_company_s_proxy() {
    let [proxy, hook, collector] = [502, 200, 200].map(Endpoint::always);
    let scratch = Scratch::new();
    scratch.write("data/found", "");
    let mut edward = scratch.command(EDWARD);
    edward.envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &proxy.url)));
    edward.env("EDWARD_WEBHOOK", &hook.url).env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    Outcome::of(edward.args(["run", "--", "sh", "-c", "rm -rf data; true"])).exits(0);
    wait_until("both arrive", || !hook.received().is_empty() && !collector.received().is_empty());
}

#[test]
fn spans_go_as_gzipped_json_with_the_gen_ai_attributes() {
    let (scratch, collector) = (Scratch::new(), Endpoint::always(200));
    let mut edward = scratch.command(EDWARD);
    edward.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    edward.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    edward.env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json");
    edward.env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    Outcome::of(edward.args(["run", "--", "sh", "-c", SPEND])).exits(0);

    let attribute = |span_name: &str, key: &str| {
        collector.received().into_iter().find_map(|request| {
            assert!(request.head.contains("content-encoding: gzip"), "{}", request.head);
            let body = flate2::read::GzDecoder::new(&request.body[..]);
            let body: Value = serde_json::from_reader(body).unwrap();
            let spans = body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array()?;
            let span = spans.iter().find(|span| span["name"] == span_name)?;
            let found = span["attributes"].as_array()?.iter().find(|it| it["key"] == key)?;
            Some(found["value"].as_object()?.values().next()?.as_str()?.to_owned())
        })
    };
    wait_until("the run's span arrives", || attribute("edward.run", "edward.run.id").is_some());
    for (span, key, value) in [
        ("edward.run", "gen_ai.operation.name", "invoke_agent"),
        ("edward.run", "gen_ai.usage.input_tokens", "950"),
        ("edward.run", "gen_ai.usage.cache_read.input_tokens", "50"),
        ("edward.run", "gen_ai.usage.output_tokens", "7"),
        ("edward.step", "gen_ai.operation.name", "execute_tool"),
    ] {
        assert_eq!(attribute(span, key).as_deref(), Some(value), "{key}");
    }
}

#[test]
fn an_exporter_setting_that_cannot_be_met_is_said() {
    let (scratch, collector) = (Scratch::new(), Endpoint::always(200));
    for (name, value) in
        [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd")]
    {
        let mut edward = scratch.command(EDWARD);
        edward.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).env(name, value);
        Outcome::of(edward.args(["run", "--", "true"])).exits(0).says(name);
    }
}

#[test]
fn the_hub_is_asked_unless_offline_is_true_and_gets_the_token_from_its_file() {
    for (offline, is_asked) in [("false", true), ("off", true), ("yes", false), ("1", false)] {
        let (scratch, hub) = (Scratch::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        scratch.write(scratch.home.join("kept"), "hub-token\n");
        let mut edward = scratch.command(EDWARD);
        edward.env("HF_ENDPOINT", format!("http://{}", hub.local_addr().unwrap()));
        edward.env("HF_HUB_OFFLINE", offline).env("HF_TOKEN_PATH", "~/kept");
        edward.args(["run", "--judge", "onnx:owner/name", "--task", "Copy", "--"]);
        let asked = is_asked.then(|| {
            thread::spawn(move || {
                let (stream, _) = hub.accept().unwrap();
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                (&stream).write_all(b"HTTP/1.1 404 No\r\ncontent-length: 0\r\n\r\n").unwrap();
                head
            })
        });
        let outcome = Outcome::of(edward.args(["sh", "-c", "touch a; cp a b; cp a c"])).exits(0);
        outcome.says(if is_asked { "answers 404" } else { "HF_HUB_OFFLINE" });
        assert!(asked.is_none_or(|head| head.join().unwrap().contains("Bearer hub-token")));
    }
}

fn huge_request() -> String {
    let arguments = format!(r#"{{"vector":[{}0]}}"#, "0,".repeat(7_000_000));
    let params = format!(r#"{{"name":"encode_state","arguments":{arguments}}}"#);
    format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":7}}"#)
}

fn peak_megabytes(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
}

#[test]
fn mcp_answers_every_bad_line_in_bounded_memory_and_goes_on() {
    let scratch = Scratch::new();
    let mut server = scratch.command(EDWARD);
    let mut server =
        server.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let client = json!({"name": "test", "version": "0"});
    let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let deep =
        format!(r#"{{"id":5,"method":"ping","params":{}{}}}"#, "[".repeat(999), "]".repeat(999));
    for (line, id, code) in [
        ("{oops".to_owned(), json!(null), json!(-32700)),
        (format!("\u{feff}{hello}\r"), json!(1), json!(null)),
        ("[1, 2]".to_owned(), json!(null), json!(-32600)),
        (r#"{"id": "a", "method": 3}"#.to_owned(), json!("a"), json!(-32600)),
        (deep, json!(5), json!(-32700)),
        (huge_request(), json!(7), json!(-32600)),
        ("\n{\"jsonrpc\":\"2.0\",\"id\":9,\"method\":\"ping\"}".to_owned(), json!(9), json!(null)),
    ] {
        writeln!(server.stdin.as_mut().unwrap(), "{line}").unwrap();
        let reply: Value = serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &code), "{reply}");
    }
    assert!(peak_megabytes(server.id()) < 150);
    assert!(server.wait().unwrap().success());
}

#[test]
fn mcp_over_http_refuses_a_huge_array_in_bounded_memory() {
    let scratch = Scratch::new();
    let mut server = scratch.command(EDWARD);
    let mut server = server.args(["mcp", "--http", "0"]).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(server.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let address = said.split('/').nth(2).unwrap();
    let (mut stream, body) = (TcpStream::connect(address).unwrap(), huge_request());
    let head = format!("host: {address}\r\nconnection: close\r\ncontent-length: {}", body.len());
    write!(stream, "POST /mcp HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let peak = peak_megabytes(server.id());
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(response.contains(" 413 ") && response.contains("\"id\":7"), "{response}");
    assert!(peak < 150, "{peak}");
}
