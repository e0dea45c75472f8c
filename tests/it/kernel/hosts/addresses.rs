//! By address, with servers on loopback.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::{env, fs};

use super::connections;
use crate::programs::program;
use crate::support::background::Background;
use crate::support::echo::Echo;
use crate::support::endpoint::Endpoint;
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const WAYS: [&str; 7] =
    ["connect", "nonblocking", "fastopen", "udp", "sendto", "sendmsg", "sendmmsg"];

fn sockets(arguments: &str) -> String {
    format!("{} {arguments}", program("sockets"))
}

fn each(server: &Echo) -> String {
    sockets(&format!("each {}", server.words()))
}

fn all(result: &str) -> String {
    WAYS.map(|way| format!("{way} {result}\n")).concat()
}

#[test]
fn by_default_each_way_out_works_and_is_on_record() {
    let (scratch, server) = (Scratch::new(), Echo::on("127.0.0.2"));
    let outcome = scratch.run(&[], &format!("/bin/true; {}; true", each(&server))).exits(0);
    assert_eq!((outcome.stdout, scratch.receipts().len()), (all("ok"), 2));
    let host = server.address.to_string();
    assert_eq!(connections(&scratch), ["tcp", "udp"].map(|it| format!("sockets {it} {host}")));
    let audit = scratch.edward(&["audit", "--json"]).json();
    assert_eq!(audit["connections"][0]["step"], 2);
    let page = scratch.tmp.join("page.html");
    let page = page.to_str().unwrap();
    for report in [&["audit"][..], &["audit", "--since", "1h"]] {
        assert!(scratch.edward(report).stdout.contains(&host), "{report:?}");
        assert!(scratch.edward(&[report, &["--json"]].concat()).stdout.contains(&host));
        scratch.edward(&[report, &["--html", page]].concat()).exits(0);
        assert!(scratch.read(page).contains(&host), "{report:?}");
    }
}

#[test]
fn a_connection_is_exported_as_a_span() {
    let (scratch, server, collector) =
        (Scratch::new(), Echo::on("127.0.0.2"), Endpoint::always(200));
    let mut edward = scratch.command(EDWARD);
    edward
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    Outcome::of(edward.args(["run", "--", "sh", "-c", &each(&server)])).exits(0);
    wait_until("the span arrives", || {
        let bodies = collector.received().into_iter().flat_map(|request| request.body);
        let spans: String = bodies.map(char::from).filter(|it| !it.is_whitespace()).collect();
        spans.contains("edward.connection")
            && spans.contains(r#""server.address","value":{"stringValue":"127.0.0.2"}"#)
    });
}

#[test]
fn a_list_lets_each_way_reach_its_hosts_and_no_way_reach_another() {
    let [listed, other] = Echo::on_one_port(["127.0.0.1", "127.0.0.2"]);
    let (port, other_port) = (listed.address.port(), Echo::on("127.0.0.1"));
    let mapped = sockets(&format!("each ::ffff:127.0.0.2 {port}"));
    let script = format!("{}; {}; {mapped}; {}", each(&listed), each(&other), each(&other_port));
    let denied = other_port.address.to_string();
    for (options, rule) in [
        (&["--allow-host", &format!("127.0.0.1:{port}")][..], "NET-HOST-UNLISTED"),
        (&["--allow-host", &format!("localhost:{port}")], "NET-HOST-UNLISTED"),
        (&["--deny-host", "127.0.0.2/31", "--deny-host", &denied], "NET-HOST-DENIED"),
    ] {
        let scratch = Scratch::new();
        let outcome = scratch.run(options, &script).exits(0);
        assert_eq!(outcome.stdout, all("ok") + &all("EPERM").repeat(3), "{outcome:#?}");
        outcome.says(&format!("refused: connecting to 127.0.0.2:{port}, ")).says("Safer: ");
        assert_eq!(scratch.rules("block"), [rule; 3]);
    }
    assert_eq!((other.arrivals(), other_port.arrivals()), (0, 0));
}

#[test]
fn a_client_sees_what_it_would_see_bare() {
    let (scratch, server) = (Scratch::new(), Echo::on("127.0.0.1"));
    let observe = sockets(&format!("observe {} 1", server.words()));
    let script = format!("{}; {}", sockets("own"), sockets("stall"));
    let bare = |script: &str| scratch.shell(script).stdout;
    assert!(bare(&script).ends_with("limited EINPROGRESS\ninterrupted EINTR\n"));
    assert_eq!(scratch.run(&[], &observe).stdout, bare(&observe));
    assert_eq!(scratch.run(&[], &script).stdout, bare(&script));
    assert!(connections(&scratch).is_empty());

    // Without `pidfd_getfd` a list costs a socket its options, as the manual says.
    if !env::var("EDWARD_TEST_HIDE").is_ok_and(|hidden| hidden.contains("pidfd-getfd")) {
        assert_eq!(scratch.run(&["--allow-host", "127.0.0.1"], &observe).stdout, bare(&observe));
        assert_eq!(scratch.run(&["--allow-host", "a.test"], &script).stdout, bare(&script));
        assert!(scratch.rules("block").is_empty());
    }
}

#[test]
fn a_list_holds_without_pidfd_getfd_or_sock_diag() {
    let scratch = Scratch::new();
    let [listed, other] = Echo::on_one_port(["127.0.0.1", "127.0.0.2"]);
    let script = format!("{}; {}; {}", each(&listed), each(&other), sockets("own"));
    let mut edward = scratch.command(EDWARD);
    edward.env("EDWARD_TEST_HIDE", "pidfd-getfd,sock-diag");
    let outcome =
        Outcome::of(edward.args(["run", "--allow-host", "127.0.0.1", "--", "sh", "-c", &script]));
    let own = scratch.shell(&sockets("own")).stdout;
    assert_eq!(outcome.exits(0).stdout, all("ok") + &all("EPERM") + &own);
    assert_eq!(other.arrivals(), 0);
}

#[test]
fn the_hint_and_init_each_give_a_list_that_is_enough() {
    let (scratch, listed, other) = (Scratch::new(), Echo::on("127.0.0.2"), Echo::on("127.0.0.3"));
    let (script, hint) =
        (format!("{}; {}", each(&listed), each(&other)), other.address.to_string());
    scratch.run(&["--allow-host", "127.0.0.2"], &script).says(&format!("--allow-host {hint}"));
    let init = scratch.edward(&["init", "--from"]).exits(0);
    assert!(!init.stderr.contains("edward trust"), "{init:#?}");
    let stranger = Echo::on("127.0.0.3");
    let outcome = scratch.run(&[], &format!("{script}; {}", each(&stranger)));
    assert_eq!(outcome.stdout, all("ok").repeat(2) + &all("EPERM"));

    // The workspace's file may come from a pull request, so it widens no list until it is trusted.
    let narrower = ["--allow-host", "127.0.0.2"];
    let outcome = scratch.run(&narrower, &each(&other)).says("ignoring network.allow");
    assert_eq!(outcome.stdout, all("EPERM"));
    scratch.edward(&["trust"]).exits(0);
    assert_eq!(scratch.run(&narrower, &each(&other)).stdout, all("ok"));
}

#[test]
fn an_observed_run_refuses_nothing_and_a_yes_opens_one_host() {
    let (scratch, server) = (Scratch::new(), Echo::on("127.0.0.2"));
    let outcome = scratch.run(&["--observe", "--allow-host", "a.test"], &each(&server));
    assert_eq!(outcome.says("would have refused").stdout, all("ok"));

    let options = ["--ask", "--allow-host", "a.test", "--pause-timeout", "5m"];
    let mut run = Background::start(&scratch, "asks", &options, &each(&server));
    run.wait_for_pause();
    scratch.edward(&["resume", "asks"]).exits(0);
    assert_eq!(run.finish().exits(0).stdout, all("ok"));
}

#[test]
fn a_mistyped_host_stops_the_run_before_it_starts() {
    let scratch = Scratch::new();
    scratch.run(&["--allow-host", "https://a.test/"], ": > ran").exits(2).says("write `a.test`");
    scratch.write("edward-rules.yaml", "network:\n  deny:\n    - a.test\n    - 10.0.0.0/33\n");
    scratch.run(&[], ": > ran").exits(2).says("edward-rules.yaml:4: `10.0.0.0/33` is not a host");
    assert!(!scratch.exists("ran"));
}

#[test]
fn a_known_agent_reaches_its_model_and_its_tool_calls_do_not() {
    let (scratch, model, other) = (Scratch::new(), Echo::on("127.0.0.2"), Echo::on("127.0.0.3"));
    let nested = format!("OPENAI_BASE_URL=http://{} ./codex each {}", other.address, other.words());
    let agent = format!(
        "#!/bin/sh\n[ \"$1\" = each ] && exec {}\n{}\nbash -lc '{}; {nested}'\n",
        sockets("\"$@\""),
        each(&model),
        each(&model),
    );
    scratch.write("codex", agent);
    scratch.shell("chmod +x codex");
    scratch.write(
        scratch.home.join(".codex/config.toml"),
        format!("base_url = \"http://{}/v1\"", model.address),
    );
    let outcome =
        scratch.edward(&["run", "--judge", "none", "--allow-host", "a.test", "--", "./codex"]);
    assert_eq!(outcome.stdout, all("ok") + &all("EPERM").repeat(2), "{outcome:#?}");
    assert_eq!(other.arrivals(), 0);
}

#[test]
fn the_metering_proxy_leads_a_known_agent_to_its_model_and_nobody_past_the_list() {
    let (scratch, model) = (Scratch::new(), Endpoint::always(200));
    let request = r#"#!/bin/bash
        port=${OPENAI_BASE_URL##*:}; exec 3<>"/dev/tcp/127.0.0.1/${port%%/*}" || exit
        printf 'GET /v1/models HTTP/1.0\r\n\r\n' >&3; read -r status <&3; echo "$status""#;
    for (program, is_let_through) in [("./codex", true), ("./other", false)] {
        scratch.write(program, request);
        scratch.shell(&format!("chmod +x {program}"));
        let mut edward = scratch.command(EDWARD);
        edward.env("OPENAI_BASE_URL", format!("{}/v1", model.url));
        edward.args([
            "run",
            "--judge",
            "none",
            "--proxy",
            "on",
            "--allow-host",
            "a.test",
            "--",
            program,
        ]);
        let outcome = Outcome::of(&mut edward);
        assert_eq!(outcome.stdout.contains(" 200 "), is_let_through, "{outcome:#?}");
        assert_eq!(scratch.rules("block").is_empty(), is_let_through);
    }
}

#[test]
fn a_daemons_socket_is_on_record_and_a_policy_can_refuse_it() {
    let scratch = Scratch::new();
    let path = scratch.tmp.join("docker.sock");
    let _daemon = unix_server(&path);
    scratch.shell("ln -s \"$TMPDIR/docker.sock\" alias");
    let script = sockets("unix alias");
    assert_eq!(scratch.run(&[], &script).stdout, "unix ok\n");
    assert_eq!(scratch.rules("watch"), ["NET-DAEMON"]);
    assert_eq!(connections(&scratch), [format!("sockets unix {}", path.display())]);
    let alias = scratch.path("alias");
    assert_eq!(
        scratch.run(&["--deny-host", alias.to_str().unwrap()], &script).stdout,
        "unix EPERM\n"
    );
    scratch.write("edward-rules.yaml", "levels:\n  NET-DAEMON: block\n");
    assert_eq!(scratch.run(&[], &script).says("a container engine").stdout, "unix EPERM\n");
}

#[test]
fn a_process_that_hides_its_memory_gets_no_further_than_its_unix_sockets() {
    let (scratch, other) = (Scratch::new(), Echo::on("127.0.0.2"));
    let _server = unix_server(&scratch.tmp.join("local"));
    let script = sockets(&format!("hidden {} \"$TMPDIR/local\"", other.words()));
    let outcome = scratch.run(&["--allow-host", "a.test"], &script).says("edward: refused");
    assert_eq!(other.arrivals(), 0);
    assert!(
        outcome.stdout == "unix ok\n" || outcome.stderr.contains("Landlock's rules for TCP"),
        "{outcome:#?}"
    );
}

fn unix_server(path: &std::path::Path) -> UnixListener {
    let listener = UnixListener::bind(path).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
    listener
}
