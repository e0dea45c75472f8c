//! By name, with real clients in a network of the test's own.

use super::connections;
use super::namespace::Network;
use crate::support::{Outcome, wait_until};

const PROXY: [(&str, &str); 2] =
    [("HTTPS_PROXY", "http://proxy.test:3128"), ("http_proxy", "http://proxy.test:3128")];

const PYTHON: &str = "import sys, urllib.request
print(urllib.request.urlopen(sys.argv[1]).read().decode(), end='')";
const NODE: &str =
    "fetch(process.argv[2]).then(it => it.text()).then(it => process.stdout.write(it))";
/// c-ares, which checks where each answer came from.
const NODE_ARES: &str = "const { hostname } = new URL(process.argv[2]);
require('dns').promises.resolve4(hostname).then(([host]) =>
    require('https').get({ host, servername: hostname }, it => it.pipe(process.stdout)))";
const GO: &str = r#"package main
import ("io"; "net/http"; "os")
func main() {
    reply, err := http.Get(os.Args[1])
    if err != nil { println(err.Error()); os.Exit(1) }
    io.Copy(os.Stdout, reply.Body)
}"#;
/// musl's resolver, which asks from a socket that is not connected.
const MUSL: &str = r#"#include <netdb.h>
#include <stdio.h>
#include <string.h>
int main(int count, char **words) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    if (getaddrinfo(strrchr(words[1], '/') + 1, "443", &hints, &found)) return 1;
    return connect(socket(found->ai_family, SOCK_STREAM, 0), found->ai_addr, found->ai_addrlen) || puts("hello") < 0;
}"#;

/// Each client's command, and the start of its program's name.
fn clients(network: &Network) -> [(&'static str, &'static str); 6] {
    for (name, source) in [
        ("get.py", PYTHON),
        ("get.js", NODE),
        ("ares.js", NODE_ARES),
        ("get.go", GO),
        ("get.c", MUSL),
    ] {
        network.scratch.write(name, source);
    }
    network
        .scratch
        .shell("CGO_ENABLED=0 go build -o golang get.go; musl-gcc -static -o musl get.c");
    [
        ("curl -sS", "curl"),
        ("python3 get.py", "python"),
        ("node get.js", "node"),
        ("node ares.js", "node"),
        ("./golang", "golang"),
        ("./musl", "musl"),
    ]
}

#[test]
#[ignore = "needs curl, node, go, musl and namespaces; run by cargo xtask suite"]
fn each_resolver_gives_its_connection_a_name_that_a_list_can_go_by() {
    let network = Network::start();
    for (client, program) in clients(&network) {
        for hidden in [None, Some(("EDWARD_TEST_HIDE", "pidfd-getfd"))] {
            let script = format!("{client} https://good.test; {client} https://bad.test");
            let reached = format!("{program} tcp good.test:443");
            let outcome =
                network.run(hidden.as_slice(), "", &format!("{client} https://good.test"));
            assert_eq!(outcome.stdout, "hello\n", "{client} {hidden:?}: {outcome:#?}");
            assert_eq!(connections(&network.scratch), [&*reached], "{client} {hidden:?}");

            let outcome = network.run(hidden.as_slice(), "--allow-host good.test:443", &script);
            assert_eq!(outcome.stdout, "hello\n", "{client} {hidden:?}: {outcome:#?}");
            outcome.says("--allow-host bad.test:443");
            let refused = format!("{program} tcp bad.test:443 refused");
            assert_eq!(connections(&network.scratch), [refused, reached], "{client} {hidden:?}");
        }
        // A resolver that sorts two addresses connects a UDP socket to each, which is no refusal.
        for list in ["both.test:443", "192.0.2.103:443"] {
            let outcome = network.run(
                &[],
                &format!("--allow-host {list}"),
                &format!("{client} https://both.test"),
            );
            assert_eq!(outcome.stdout, "hello\n", "{client} {list}: {outcome:#?}");
            assert_eq!(
                connections(&network.scratch),
                [format!("{program} tcp both.test:443")],
                "{client} {list}"
            );
        }
    }
    assert!(!network.was_breached());
}

#[test]
#[ignore = "needs curl, dig and namespaces; run by cargo xtask suite"]
fn a_name_holds_for_what_it_resolved_to_in_this_run() {
    let network = Network::start();
    let list = "--allow-host *.good.test --allow-host six.test --allow-host both.test:443 \
        --allow-host large.test --allow-host db --allow-host file.test";
    let hosts = ["both.test", "db", "file.test", "large.test", "six.test", "www.good.test"];
    let script = hosts.map(|host| format!("curl -sS https://{host}\n")).concat()
        + "curl -sS http://$(dig +short www.good.test | tail -n 1)";
    assert_eq!(network.run(&[], list, &script).exits(0).stdout, "hello\n".repeat(7));
    assert!(network.scratch.rules("block").is_empty());
    let mut expected =
        hosts.map(|host| format!("curl tcp {host}:443").replace("db", "db.corp.test")).to_vec();
    expected.push("curl tcp www.good.test:80".into());
    assert_eq!(connections(&network.scratch), expected);

    for (options, url) in [
        (list, "https://good.test"),
        (list, "http://both.test"),
        (list, "http://192.0.2.100"),
        (list, "https://other.test"),
        (list, "--resolve six.test:443:198.51.100.1 https://six.test"),
        ("--deny-host bad.test", "https://bad.test"),
        ("--deny-host other.test", "http://198.51.100.2"),
        ("--allow-host bad.test --deny-host 198.51.100.0/24", "https://bad.test"),
    ] {
        let outcome = network.run(&[], options, &format!("curl -sS {url}")).says("edward: refused");
        assert_eq!(
            (outcome.stdout.as_str(), network.scratch.rules("block").len()),
            ("", 1),
            "{url}"
        );
    }
    assert!(!network.was_breached());
}

#[test]
#[ignore = "needs curl, go, tinyproxy and namespaces; run by cargo xtask suite"]
fn a_host_behind_a_proxy_is_judged_as_one_that_is_reached_directly() {
    let network = Network::start();
    network.scratch.write("get.py", PYTHON);
    let script = "curl -sS https://good.test/large | wc -c; python3 get.py https://six.test; curl -sS http://file.test";
    for options in ["", "--allow-host good.test --allow-host six.test --allow-host file.test:80"] {
        assert_eq!(
            network.run(&PROXY, options, script).exits(0).stdout,
            "33554432\nhello\nhello\n"
        );
        let expected =
            ["curl tcp file.test:80", "curl tcp good.test:443", "python tcp six.test:443"];
        assert_eq!(connections(&network.scratch), expected);
    }
    for options in ["--allow-host good.test", "--deny-host bad.test"] {
        let script = "curl -fsS https://bad.test; curl -fsS http://good.test http://bad.test";
        let outcome =
            network.run(&PROXY, options, script).says("refused: connecting to bad.test:443");
        assert_eq!(outcome.says("refused: connecting to bad.test:80").stdout, "hello\n");
    }
    // A proxy that a step chooses is a host like any other, and what is asked of it counts too.
    let chosen = "HTTPS_PROXY=proxy.test:3128 curl -sS https://bad.test";
    network.run(&[], "--allow-host bad.test", chosen).says("connecting to proxy.test:3128");
    network.run(&[], "--allow-host proxy.test", chosen).says("connecting to bad.test:443");
    assert!(!network.was_breached());
}

#[test]
#[ignore = "needs sshd and namespaces; run by cargo xtask suite"]
fn git_pushes_over_ssh_to_a_listed_host_alone() {
    let network = Network::start();
    let (scratch, root) = (&network.scratch, network.scratch.root.display());
    scratch.shell(
        "git init -q . && git commit -q --allow-empty -m one && git init -q --bare ../remote.git
        ssh-keygen -q -t ed25519 -N '' -f ../host; ssh-keygen -q -t ed25519 -N '' -f ../user",
    );
    // A server that is not root needs no folder of the system's, and takes only its own user.
    let sshd = format!(
        "exec unshare --map-user=65534 --map-group=65534 --mount --keep-caps sh -ec '
        echo git:x:65534:65534::{root}:/bin/sh > {root}/passwd; mount --bind {root}/passwd /etc/passwd
        exec /usr/sbin/sshd -D -f /dev/null -h {root}/host -p 2222 -o StrictModes=no \
            -o PidFile={root}/sshd.pid -o AuthorizedKeysFile={root}/user.pub'"
    );
    let mut server = network.command("sh").args(["-c", &sshd]).spawn().unwrap();
    wait_until("sshd listens", || {
        scratch.exists("../sshd.pid") || server.try_wait().unwrap().is_some()
    });
    let ssh = format!(
        "ssh -F /dev/null -i {root}/user -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    );
    let push = |host: &str| -> Outcome {
        let script =
            format!("git push -q ssh://git@{host}:2222{root}/remote.git HEAD:refs/heads/{host}");
        network.run(&[("GIT_SSH_COMMAND", &ssh)], "--allow-host good.test:2222", &script)
    };
    let (refused, pushed) = (push("bad.test"), push("good.test"));
    server.kill().and_then(|()| server.wait()).unwrap();
    refused.exits(128).says("refused: connecting to bad.test:2222");
    pushed.exits(0);
    assert_eq!(connections(scratch), ["ssh tcp good.test:2222"]);
    assert_eq!(scratch.shell("git -C ../remote.git branch").stdout.trim(), "good.test");
}

#[test]
#[ignore = "needs node and namespaces; run by cargo xtask suite"]
fn a_datagram_goes_by_name_too() {
    let network = Network::start();
    let source = "const socket = require('dgram').createSocket(process.argv[3]);
        socket.send('hi', 8125, process.argv[2], error => { console.log(error?.code ?? 'sent'); socket.close() })";
    network.scratch.write("send.js", source);
    let mut server = network.command("python3");
    let listen = "import socket
s = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
s.settimeout(60); s.bind(('::', 8125)); open('up', 'w'); print(s.recv(9))";
    let server = server.args(["-c", listen]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    wait_until("the server is up", || network.scratch.exists("up"));
    let outcome = network.run(
        &[],
        "--allow-host six.test:8125",
        "node send.js bad.test udp4; node send.js six.test udp6",
    );
    assert_eq!(outcome.stdout, "EPERM\nsent\n");
    assert_eq!(server.wait_with_output().unwrap().stdout, b"b'hi'\n");
    assert_eq!(
        connections(&network.scratch),
        ["node udp bad.test:8125 refused", "node udp six.test:8125"]
    );
}
