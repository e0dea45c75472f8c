//! The webhook and the OpenTelemetry export, against servers on loopback.

use serde_json::Value;

use crate::support::background::{Background, WAIT};
use crate::support::endpoint::Endpoint;
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const SECRET: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";

fn with_found_folder() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("data/file", "the user's");
    scratch
}

fn messages(endpoint: &Endpoint) -> Vec<Value> {
    let received = endpoint.received().into_iter();
    received.map(|request| serde_json::from_slice(&request.body).unwrap()).collect()
}

#[test]
fn interventions_are_announced_in_order_as_plain_masked_text() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::always(200));
    let folder = format!("<!channel> {SECRET}");
    scratch.write(format!("{folder}/file"), "the user's");
    let script = format!("rm -r '{folder}'; {WAIT}");
    let mut run = Background::start(&scratch, "job", &["--webhook", &endpoint.url], &script);
    wait_until("the refusal is announced", || endpoint.received().len() == 1);
    for command in ["pause", "resume", "cancel"] {
        scratch.edward(&[command]).exits(0);
    }
    run.finish().exits(76);

    wait_until("all is announced", || endpoint.received().len() == 4);
    let messages = messages(&endpoint);
    let actions: Vec<_> = messages.iter().map(|message| &message["action"]).collect();
    assert_eq!(actions, ["block", "pause", "resume", "cancel"]);
    assert!(endpoint.received()[0].head.contains("content-type: application/json"));
    let text = messages[0]["text"].as_str().unwrap();
    assert!(text.contains("&lt;!channel&gt;") && !text.contains('<'), "{text}");
    assert!(!messages[0].to_string().contains(SECRET), "{}", messages[0]);
    assert_eq!(messages[1]["run_id"], run.row()["id"]);
}

#[test]
fn a_failing_server_is_tried_again() {
    let scratch = with_found_folder();
    let endpoint = Endpoint::start(|index| Some(([503, 429, 200][index], String::new())));
    let script = format!("rm -r data; {WAIT}");
    let mut run = Background::start(&scratch, "job", &["--webhook", &endpoint.url], &script);
    wait_until("the third try", || endpoint.received().len() == 3);
    run.finish().exits(0);
    let messages = messages(&endpoint);
    assert_eq!(messages[0], messages[2]);
}

#[test]
fn a_server_that_never_answers_holds_nothing_up_and_its_url_stays_secret() {
    let (scratch, endpoint) = (with_found_folder(), Endpoint::start(|_| None));
    let url = format!("{}/services/hunter2", endpoint.url);
    let outcome = scratch.run(&["--webhook", &url], "rm -r data; exit 7").exits(7);
    assert!(!outcome.says("did not confirm 1 message").stderr.contains("hunter2"));
    scratch.shell("! grep -r hunter2 \"$EDWARD_HOME\"");
}

#[test]
fn a_webhook_that_is_no_url_launches_nothing() {
    let scratch = Scratch::new();
    scratch.run(&["--webhook", "not a url"], "touch ran").exits(2).says("https://");
    assert!(!scratch.exists("ran"));
}

fn exporting(scratch: &Scratch, url: &str) -> std::process::Command {
    let mut edward = scratch.command(EDWARD);
    edward.env("OTEL_EXPORTER_OTLP_ENDPOINT", url).env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=ci");
    edward
}

#[test]
fn a_run_is_exported_with_its_steps_and_decisions() {
    let (scratch, collector) = (with_found_folder(), Endpoint::always(200));
    let script = format!("/bin/echo {SECRET}; rm -r data; true");
    Outcome::of(exporting(&scratch, &collector.url).args(["run", "--", "sh", "-c", &script]))
        .exits(0);

    // Protocol buffers keep strings as they are.
    let exported = || {
        let bodies = collector.received().into_iter().flat_map(|request| request.body);
        String::from_utf8_lossy(&bodies.collect::<Vec<_>>()).into_owned()
    };
    wait_until("the run's span arrives", || exported().contains("edward.tokens"));
    for expected in ["edward.run", "edward.step", "edward.decision", &scratch.rules("block")[0]] {
        assert!(exported().contains(expected), "no {expected} in {:?}", exported());
    }
    assert!(!exported().contains(SECRET));
    let head = &collector.received()[0].head;
    assert!(head.starts_with("post /v1/traces ") && head.contains("x-team: ci"), "{head}");
}

#[test]
fn a_dead_collector_changes_nothing_of_the_run() {
    for collector in [Endpoint::start(|_| None), Endpoint::always(503)] {
        let scratch = Scratch::new();
        let mut edward = exporting(&scratch, &collector.url);
        let outcome = Outcome::of(edward.args(["run", "--", "sh", "-c", "echo out; exit 7"]));
        assert_eq!(outcome.exits(7).says("collector did not confirm").stdout, "out\n");
    }
}
