//! The proxy, between a raw client and an upstream on loopback that each test scripts.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::Duration;

use edward_core::observation::Observation;
use edward_meter::{Meter, Prices, Proxy, ProxyChoice};
use flate2::write::GzEncoder;
use serde_json::{Value, json};

struct Rig {
    upstream: TcpListener,
    meter: Meter,
    address: String,
}

/// Both APIs always lead to `url`, so that no test can reach a default upstream.
fn bind(url: &str, more: &[(&str, &str)]) -> Result<Proxy, edward_meter::ProxyError> {
    Proxy::bind(|name| match more.iter().find(|(key, _)| *key == name) {
        Some((_, value)) => Some((*value).to_owned()),
        None => name.ends_with("_BASE_URL").then(|| url.to_owned()),
    })
}

fn variables(proxy: &Proxy) -> HashMap<String, String> {
    let text = |word: std::ffi::OsString| word.into_string().unwrap();
    proxy.variables().into_iter().map(|(name, value)| (text(name), text(value))).collect()
}

impl Rig {
    fn new() -> Self {
        let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            bind(&format!("http://{}/base/v1", upstream.local_addr().unwrap()), &[]).unwrap();
        let url = &variables(&proxy)["OPENAI_BASE_URL"];
        let address = url.strip_prefix("http://").unwrap().strip_suffix("/base/v1").unwrap().into();
        let meter = Meter::new(Prices::built_in(), Path::new("/project"));
        proxy.start(meter.feed()).unwrap();
        Self { upstream, meter, address }
    }

    /// Returns the client's end, the upstream's end, and the head of the request that it got.
    fn post(&self, path: &str) -> (TcpStream, TcpStream, String) {
        let mut client = TcpStream::connect(&self.address).unwrap();
        client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let headers = "Authorization: Bearer k\r\nAccept-Encoding: br\r\nContent-Length: 2";
        write!(client, "POST /base/v1/{path} HTTP/1.0\r\n{headers}\r\n\r\n{{}}").unwrap();
        let (server, _) = self.upstream.accept().unwrap();
        let mut reader = BufReader::new(&server);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(reader.read_line(&mut head).unwrap() > 0, "{head}");
        }
        reader.read_exact(&mut [0; 2]).unwrap();
        (client, server, head)
    }

    /// Sends `body` in small pieces, and checks that it arrives as it was sent.
    fn exchange(&self, path: &str, head: &str, body: &[u8]) {
        let (mut client, mut server, _) = self.post(path);
        let framing = "connection: close\r\ntransfer-encoding: chunked";
        write!(server, "HTTP/1.1 {head}\r\n{framing}\r\n\r\n").unwrap();
        for piece in body.chunks(7).chain([&[][..]]) {
            let size = format!("{:x}\r\n", piece.len());
            server.write_all(&[size.as_bytes(), piece, b"\r\n"].concat()).unwrap();
        }
        let mut received = Vec::new();
        client.read_to_end(&mut received).unwrap();
        assert!(received.ends_with(&[b"\r\n\r\n", body].concat()));
        assert!(received[9..].starts_with(&head.as_bytes()[..3]));
    }
}

fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: e\r\ndata: {event}\r\n\r\n")).collect()
}

fn chat_usage() -> Value {
    json!({"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 200}})
}

/// One reply, with one call of `grep`, in each API's two forms.
fn replies() -> [(&'static str, String); 6] {
    let arguments = r#"{"q":"x"}"#;
    let (start, end) = arguments.split_at(4);
    let call = |function| json!({"tool_calls": [{"index": 0, "function": function}]});
    let whole_call = call(json!({"name": "grep", "arguments": arguments}));
    let chat =
        json!({"model": "gpt-4o", "choices": [{"message": whole_call}], "usage": chat_usage()});
    let chat_stream = events(&[
        json!({"choices": [{"delta": call(json!({"name": "grep", "arguments": start}))}], "usage": null}),
        json!({"choices": [{"delta": call(json!({"arguments": end}))}]}),
        json!({"model": "gpt-4o", "choices": [], "usage": chat_usage()}),
    ]);
    let response = json!({"model": "gpt-4o",
        "output": [{"type": "function_call", "name": "grep", "arguments": arguments}],
        "usage": {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 200}}});
    let response_stream = events(&[
        json!({"type": "response.created", "response": {"usage": null}}),
        json!({"type": "response.completed", "response": response}),
    ]);
    let usage = |output| json!({"input_tokens": 800, "cache_read_input_tokens": 200, "output_tokens": output});
    let block = |input| json!({"type": "tool_use", "name": "grep", "input": input});
    let message =
        json!({"model": "gpt-4o", "content": [block(json!({"q": "x"}))], "usage": usage(50)});
    let message_stream = events(&[
        json!({"type": "message_start", "message": {"model": "gpt-4o", "usage": usage(1)}}),
        json!({"index": 0, "content_block": block(json!({}))}),
        json!({"index": 0, "delta": {"partial_json": start}}),
        json!({"index": 0, "delta": {"partial_json": end}}),
        json!({"type": "message_delta", "usage": {"output_tokens": 50}}),
        json!({"type": "message_stop"}),
    ]);
    [
        ("chat/completions", serde_json::to_string_pretty(&chat).unwrap()),
        ("chat/completions", chat_stream + "data: [DONE]\n\n"),
        ("responses", response.to_string()),
        ("responses", response_stream),
        ("messages", message.to_string()),
        ("messages?beta=true", message_stream),
    ]
}

#[test]
fn each_api_passes_unchanged_and_is_counted() {
    let mut rig = Rig::new();
    for (path, body) in replies() {
        rig.exchange(path, "200 OK", body.as_bytes());
        let seen = rig.meter.poll();
        let [Observation::Usage(usage), Observation::ToolCall { name, arguments }] = &seen[..]
        else {
            panic!("{seen:?} from {body}");
        };
        assert_eq!((usage.input, usage.cached_input, usage.output), (800, 200, 50), "{body}");
        assert_eq!(usage.cost_micro_usd, Some(2750));
        assert_eq!((name.as_str(), arguments.as_str()), ("grep", r#"{"q":"x"}"#));
    }
    assert_eq!(rig.meter.take_warnings(), []);
}

#[test]
fn a_stream_is_passed_on_and_counted_before_it_ends() {
    let mut rig = Rig::new();
    let (client, mut server, request) = rig.post("messages?beta=true");
    assert!(request.starts_with("POST /base/v1/messages?beta=true HTTP/1.1\r\n"), "{request}");
    assert!(request.contains("Authorization: Bearer k\r\n") && request.contains(": identity"));
    assert!(request.contains(&rig.upstream.local_addr().unwrap().to_string()));

    write!(server, "HTTP/1.1 200 OK\r\n\r\n{}", replies()[5].1).unwrap();
    let mut lines = BufReader::new(client).lines();
    assert!(lines.any(|line| line.unwrap().contains("message_stop")));
    assert_eq!(rig.meter.poll().len(), 2);
}

#[test]
fn a_reply_that_is_also_in_a_transcript_counts_once() {
    let mut rig = Rig::new();
    let response = json!({"id": "a", "model": "gpt-4o", "usage": chat_usage()});
    rig.exchange("chat/completions", "200 OK", response.to_string().as_bytes());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.traj.json");
    let trajectory = json!({"messages": [{"extra": {"response": response}}]});
    std::fs::write(&path, trajectory.to_string()).unwrap();
    rig.meter.file_written(&path);
    assert_eq!(rig.meter.poll().len(), 1);
}

#[test]
fn a_compressed_reply_is_counted() {
    let mut rig = Rig::new();
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(replies()[0].1.as_bytes()).unwrap();
    rig.exchange(
        "chat/completions",
        "200 OK\r\ncontent-encoding: gzip",
        &encoder.finish().unwrap(),
    );
    assert_eq!(rig.meter.poll().len(), 2);
}

#[test]
fn an_error_passes_through_and_missing_usage_is_said() {
    let mut rig = Rig::new();
    rig.exchange("chat/completions", "429 Too Many Requests", b"{\"error\": {}}");
    rig.exchange("messages/count_tokens", "200 OK", b"{\"input_tokens\": 5}");
    assert_eq!(rig.meter.take_warnings(), []);
    rig.exchange("chat/completions", "200 OK", b"data: {}\n\ndata: [DONE]\n\n");
    assert_eq!(rig.meter.take_warnings()[0].id, "METER-NO-USAGE");
    assert_eq!(rig.meter.poll(), []);
}

#[test]
fn an_upstream_that_hangs_up_is_a_bad_gateway() {
    let rig = Rig::new();
    let (mut client, server, _) = rig.post("responses");
    drop(server);
    let mut reply = String::new();
    client.read_to_string(&mut reply).unwrap();
    assert!(reply.contains(" 502 ") && reply.contains("cannot reach 127.0.0.1:"), "{reply}");
}

#[test]
fn the_variables_keep_the_user_s_own_settings() {
    let more = [
        ("OPENAI_BASE_URL", ""),
        ("OPENAI_API_BASE", "http://me:pw@127.0.0.1:1/openai/v1?version=2"),
        ("HTTPS_PROXY", "http://127.0.0.1:1"),
        ("no_proxy", "internal"),
    ];
    let set = variables(&bind("http://127.0.0.1:1", &more).unwrap());
    for name in ["OPENAI_BASE_URL", "OPENAI_API_BASE"] {
        assert!(set[name].starts_with("http://me:pw@127.0.0.1:"), "{set:?}");
        assert!(set[name].ends_with("/openai/v1?version=2") && !set[name].contains(":1/"));
    }
    assert!(!set["ANTHROPIC_BASE_URL"].ends_with('/'));
    assert_eq!(set["NO_PROXY"], "internal,127.0.0.1");
}

#[test]
fn a_bad_base_url_is_named_but_not_shown() {
    let error = bind("me:hunter2@127.0.0.1", &[]).err().unwrap().to_string();
    assert!(error.contains("OPENAI_BASE_URL") && !error.contains("hunter2"), "{error}");
}

#[test]
fn auto_is_on_for_a_budget_that_no_transcript_measures() {
    let auto = ProxyChoice::Auto;
    assert!(auto.wanted(true, false) && !auto.wanted(true, true) && !auto.wanted(false, false));
    assert!(ProxyChoice::On.wanted(false, true) && !ProxyChoice::Off.wanted(true, false));
}

struct NoProject;

impl edward_meter::Project for NoProject {
    fn may_start(&self, _: &[&'static str]) -> Option<&'static str> {
        None
    }

    fn may_hand_on(&self, _: &str) -> Option<&'static str> {
        None
    }

    fn may_set(&self, _: &[&str], _: &str) -> Option<String> {
        None
    }
}

#[test]
fn by_default_a_websocket_is_carried_and_said_to_be_uncounted() {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", upstream.local_addr().unwrap());
    let variable = |name: &str| (name == "OPENAI_BASE_URL").then(|| url.clone());
    let proxy = Proxy::bind_harmless(variable, &NoProject).unwrap().0.unwrap();
    let address = variables(&proxy)["OPENAI_BASE_URL"].replace("http://", "");
    let mut meter = Meter::new(Prices::built_in(), Path::new("/project"));
    proxy.start(meter.feed()).unwrap();

    let upgrade = "connection: Upgrade\r\nupgrade: websocket\r\n\r\n";
    let mut client = BufReader::new(TcpStream::connect(address).unwrap());
    write!(client.get_mut(), "GET /realtime HTTP/1.1\r\nhost: a\r\n{upgrade}").unwrap();
    let mut server = BufReader::new(upstream.accept().unwrap().0);
    let head = |end: &mut BufReader<TcpStream>| -> String {
        end.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
    };
    assert!(head(&mut server).contains("upgrade: websocket"));
    write!(server.get_mut(), "HTTP/1.1 101 Switching Protocols\r\n{upgrade}down\n\n").unwrap();
    assert!(head(&mut client).contains("upgrade: websocket"));
    client.get_mut().write_all(b"up\n\n").unwrap();
    assert_eq!([head(&mut client), head(&mut server)], ["down", "up"]);
    assert!(meter.take_warnings()[0].reason.contains("WebSocket"));
}

#[test]
fn iterations_that_a_stream_gives_last_are_counted() {
    let mut rig = Rig::new();
    let usage = json!({"input_tokens": 100, "output_tokens": 1});
    let iterations = json!([
        {"type": "compaction", "input_tokens": 9000, "output_tokens": 500},
        {"type": "message", "input_tokens": 100, "output_tokens": 50},
    ]);
    let stream = events(&[
        json!({"type": "message_start", "message": {"model": "claude-opus-5", "usage": usage}}),
        json!({"type": "message_delta", "usage": {"output_tokens": 50, "iterations": iterations}}),
        json!({"type": "message_stop"}),
    ]);
    rig.exchange("messages", "200 OK", stream.as_bytes());
    let [Observation::Usage(usage)] = &rig.meter.poll()[..] else { panic!("no usage") };
    assert_eq!((usage.tokens(), usage.cost_micro_usd), (9650, Some(59_250)));
}
