//! Budgets, measured from transcripts and through the proxy.

use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::background::{Background, WAIT};
use crate::support::endpoint::Endpoint;
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const KEY: &str = "a-key-that-no-mask-knows";

/// Shell text: `spend NAME ID` adds a reply of 1,000 tokens to a Claude Code transcript.
const SPEND: &str = r#"
    mkdir -p "$HOME/.claude/projects/p"
    spend() {
        printf '{"type":"assistant","message":{"id":"%s","model":"gpt-4o","usage":%s}}\n' "$2" \
            '{"input_tokens":900,"output_tokens":100}' >> "$HOME/.claude/projects/p/agent-$1.jsonl"
    }
"#;

fn model() -> Endpoint {
    Endpoint::start(|_| {
        let usage = json!({"prompt_tokens": 900, "completion_tokens": 100});
        Some((200, json!({"model": "gpt-4o", "usage": usage}).to_string()))
    })
}

/// Both APIs always lead to `url`, so that no test can reach a default upstream.
fn edward(scratch: &Scratch, url: &str) -> Command {
    let mut edward = scratch.command(EDWARD);
    edward.env("OPENAI_BASE_URL", format!("{url}/v1")).env("ANTHROPIC_BASE_URL", url);
    edward
}

/// Starts a run that waits, and returns it with the base URL that it was given.
fn proxied<'a>(
    scratch: &'a Scratch,
    edward: Command,
    options: &[&str],
) -> (Background<'a>, String) {
    let script = format!("echo \"$OPENAI_BASE_URL\"; {WAIT}");
    let run = Background::start_with(scratch, edward, "job", options, &script);
    wait_until("the URL is printed", || run.log("stdout").ends_with('\n'));
    let url = run.log("stdout").trim().to_owned();
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    (run, url)
}

fn ask(url: &str) -> (u16, Value) {
    let client = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
    let request = client.new_agent().post(format!("{url}/chat/completions"));
    let mut reply = request.header("authorization", format!("Bearer {KEY}")).send("{}").unwrap();
    (reply.status().as_u16(), reply.body_mut().read_json().unwrap())
}

#[test]
fn sub_agents_share_a_budget_that_holds_the_next_step_until_it_is_raised() {
    let (scratch, model) = (Scratch::new(), model());
    let script = format!("{SPEND} spend a 1; spend b 2; spend c 3; touch next; true");
    let options = ["--max-tokens", "2500"];
    let mut run =
        Background::start_with(&scratch, edward(&scratch, &model.url), "job", &options, &script);
    let row = run.wait_for_pause();
    assert_eq!((&row["tokens"], &row["cost_usd"]), (&json!(3000), &json!(0.00975)));
    assert!(!scratch.exists("next"));

    scratch.edward(&["resume", "--max-tokens", "10k"]).exits(0);
    run.finish().exits(0);
    assert!(scratch.exists("next"));
    assert_eq!(run.row()["tokens"], 3000);
}

#[test]
fn an_unknown_agent_is_metered_through_the_proxy_and_its_key_is_kept_nowhere() {
    let (scratch, model) = (Scratch::new(), model());
    let mut edward = edward(&scratch, &model.url);
    edward.env("EDWARD_VERBOSITY", "debug");
    let (mut run, url) = proxied(&scratch, edward, &["--max-cost", "0.005"]);
    assert_eq!([ask(&url).0, ask(&url).0], [200; 2]);
    assert!(model.received()[0].head.contains(KEY));
    assert_eq!(run.wait_for_pause()["tokens"], 2000);

    scratch.edward(&["resume", "--max-cost", "1"]).exits(0);
    assert!(!run.finish().exits(0).stderr.contains(KEY));
    scratch.shell(&format!("! grep -r {KEY} \"$EDWARD_HOME\""));
}

#[test]
fn a_policy_sets_prices() {
    let (scratch, model) = (Scratch::new(), model());
    scratch.write("policy.yaml", "version: 1\nprices:\n  gpt-4o: {input: 100, output: 1000}\n");
    let options = ["--policy", "policy.yaml", "--proxy", "on"];
    let (mut run, url) = proxied(&scratch, edward(&scratch, &model.url), &options);
    ask(&url);
    run.finish().exits(0);
    assert_eq!(run.row()["cost_usd"], 0.19);
}

#[test]
fn with_no_budget_or_with_the_proxy_off_the_environment_is_untouched() {
    let (scratch, model) = (Scratch::new(), model());
    for options in [&[][..], &["--max-tokens", "100", "--proxy", "off"]] {
        let mut edward = edward(&scratch, &model.url);
        edward.arg("run").args(options).args(["--", "printenv", "ANTHROPIC_BASE_URL"]);
        assert_eq!(Outcome::of(&mut edward).exits(0).stdout.trim(), model.url);
    }
}

const TLS_SERVER: &str = r#"
import http.server, ssl
class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        body = b'{"model": "gpt-4o", "usage": {"prompt_tokens": 7}}'
        self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.crt", "server.key")
server = http.server.HTTPServer(("127.0.0.1", 0), Model)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.timeout = 60
print(server.server_port, flush=True)
server.handle_request()
"#;

#[test]
#[ignore = "needs python3 and openssl; run by cargo xtask suite"]
fn tls_upstream_is_checked() {
    for (trusted, status, tokens) in [("server.crt", 200, 7), ("other.crt", 502, 0)] {
        let scratch = Scratch::new();
        scratch.shell(
            "for name in server other; do openssl req -x509 -newkey ec -nodes -subj /CN=$name \
             -pkeyopt ec_paramgen_curve:P-256 -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:FALSE -keyout $name.key -out $name.crt; done",
        );
        let mut python = scratch.command("python3");
        python.args(["-c", TLS_SERVER]).stdout(std::process::Stdio::piped());
        let mut server = python.spawn().unwrap();
        let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();

        let mut edward = edward(&scratch, &format!("https://127.0.0.1:{port}"));
        edward.env("SSL_CERT_FILE", scratch.path(trusted));
        let (mut run, url) = proxied(&scratch, edward, &["--proxy", "on"]);
        let (answered, body) = ask(&url);
        assert_eq!(answered, status, "{body}");
        run.finish().exits(0);
        assert_eq!(run.row()["tokens"], tokens);
        server.wait().unwrap();
    }
}

#[test]
fn gemini_is_given_a_telemetry_file_unless_its_user_has_a_say() {
    let run = |setup: &str, command: &[&str]| {
        let scratch = Scratch::new();
        scratch.write("gemini", "#!/bin/sh\nenv | grep ^GEMINI_TELEMETRY_\nexit 0\n");
        scratch.shell(&format!("chmod +x gemini; mkdir ~/.gemini; {setup}"));
        let outcome =
            scratch.edward(&[&["run", "--max-cost", "1", "--"], command].concat()).exits(0);
        assert_eq!(scratch.tmp.read_dir().unwrap().count(), 0);
        outcome
    };
    for command in [&["./gemini"][..], &["sh", "-c", "./gemini -p hello"]] {
        let given = run("true", command).stdout;
        assert!(given.contains("_OUTFILE=/") && given.contains("_LOG_PROMPTS=false"), "{given}");
    }
    assert_eq!(run("cp gemini other", &["./other"]).stdout, "");
    for (setup, command) in [
        (r#"echo '{"telemetry": {"enabled": false}}' >~/.gemini/settings.json"#, "./gemini"),
        ("echo GEMINI_TELEMETRY_TARGET=gcp >.env", "./gemini"),
        ("true", "unset GEMINI_TELEMETRY_ENABLED; ./gemini"),
    ] {
        assert_eq!(run(setup, &["sh", "-c", command]).says("side calls").stdout, "");
    }
}
