//! A batch job that waits for a timer or a live peer, and the hangs that look like it.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Stdio;
use std::thread;

use crate::overseen::{assert_left_alone, assert_paused, policy, run_script};
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const ONE_SECOND: &str = "triggers: {idle_seconds: 1, convergence_seconds: 1}";

/// Asks the server on a port or at a path, and waits for the answer. With a second argument it
/// first forks a server of its own, which waits too.
const CLIENT: &str = r#"#include <arpa/inet.h>
    #include <poll.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/un.h>
    #include <unistd.h>
    int main(int count, char **words) {
        struct sockaddr_in tcp = {AF_INET, htons(atoi(words[1])), {htonl(INADDR_LOOPBACK)}};
        struct sockaddr_un local = {AF_UNIX};
        strcpy(local.sun_path, words[1]);
        struct sockaddr *peer = tcp.sin_port ? (void *)&tcp : (void *)&local;
        socklen_t size = tcp.sin_port ? sizeof tcp : sizeof local;
        if (count > 2) {
            int server = socket(peer->sa_family, SOCK_STREAM, 0);
            if (bind(server, peer, size) || listen(server, 1)) return 1;
            if (!fork()) return accept(server, 0, 0), pause();
        }
        struct pollfd client = {socket(peer->sa_family, SOCK_STREAM, 0), POLLIN};
        if (connect(client.fd, peer, size) || write(client.fd, "?", 1) != 1) return 1;
        poll(&client, 1, -1);
    }"#;

fn impatient(scratch: &Scratch, script: &str) -> Outcome {
    run_script(scratch, &["--policy", &policy(scratch, ONE_SECOND)], script)
}

fn with_client() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("client.c", CLIENT);
    scratch.shell("cc -o client client.c");
    scratch
}

/// Answers once the run has been quiet for three times its limit, or has been paused.
fn answer_late(scratch: &Scratch, mut client: impl Read + Write) {
    client.read_exact(&mut [0]).unwrap();
    crate::overseen::wait_for_ticks(scratch, 30);
    let _ = client.write_all(b"!");
}

#[test]
fn a_sleep_with_an_end_is_no_hang() {
    let scratch = Scratch::new();
    assert_left_alone(&scratch, impatient(&scratch, "sleep 3"));
}

#[test]
#[ignore = "needs python3 and node; run by cargo xtask suite"]
fn a_timer_inside_a_program_is_no_hang() {
    for script in [
        "python3 -c 'import time; time.sleep(3)'",
        "python3 -c 'import threading; threading.Event().wait(3)'",
        "node -e 'setTimeout(() => {}, 3000)'",
    ] {
        let scratch = Scratch::new();
        assert_left_alone(&scratch, impatient(&scratch, script));
    }
}

#[test]
fn a_sleep_with_no_end_and_a_deadlock_are_hangs() {
    for script in ["sleep infinity", "mkfifo ../tmp/a; cat ../tmp/a", "./client ../tmp/socket own"]
    {
        let scratch = with_client();
        assert_paused(&scratch, impatient(&scratch, script), "STALL-IDLE");
    }
}

#[test]
fn one_sleep_after_another_is_a_stall() {
    let scratch = Scratch::new();
    impatient(&scratch, "while :; do sleep 1.5; done").exits(75);
    assert!(scratch.rules("pause")[0].starts_with("STALL-"));
}

#[test]
fn a_wait_on_standard_input_is_a_hang_even_on_a_socket() {
    let scratch = Scratch::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let input = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let _writer = listener.accept().unwrap();
    let mut edward = scratch.command(EDWARD);
    edward.args(["run", "--pause-timeout", "0s", "--policy", &policy(&scratch, ONE_SECOND)]);
    edward.args(["--", "cat"]).stdin(Stdio::from(std::os::fd::OwnedFd::from(input)));
    assert_paused(&scratch, Outcome::of(&mut edward), "STALL-IDLE");
}

#[test]
fn a_slow_query_over_tcp_is_no_hang_unless_nobody_took_it() {
    let scratch = with_client();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!("./client {}", listener.local_addr().unwrap().port());
    thread::scope(|scope| {
        scope.spawn(|| answer_late(&scratch, listener.accept().unwrap().0));
        assert_left_alone(&scratch, impatient(&scratch, &script));
    });
    assert_paused(&scratch, impatient(&scratch, &script), "STALL-IDLE");
}

#[test]
fn a_slow_query_over_a_unix_socket_is_no_hang_unless_nobody_took_it() {
    let scratch = with_client();
    let listener = UnixListener::bind(scratch.tmp.join("socket")).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| answer_late(&scratch, listener.accept().unwrap().0));
        assert_left_alone(&scratch, impatient(&scratch, "./client ../tmp/socket"));
    });
    assert_paused(&scratch, impatient(&scratch, "./client ../tmp/socket"), "STALL-IDLE");
}

#[test]
fn a_peer_that_is_stopped_is_not_alive() {
    let scratch = with_client();
    let source = r#"#include <signal.h>
        #include <sys/socket.h>
        #include <sys/un.h>
        int main(void) {
            struct sockaddr_un local = {AF_UNIX, "../tmp/socket"};
            int server = socket(AF_UNIX, SOCK_STREAM, 0);
            if (bind(server, (void *)&local, sizeof local) || listen(server, 1)) return 1;
            accept(server, 0, 0);
            raise(SIGSTOP);
        }"#;
    scratch.write("server.c", source);
    scratch.shell("cc -o server server.c");
    let mut server = scratch.command(scratch.path("server")).spawn().unwrap();
    wait_until("the server listens", || scratch.exists("../tmp/socket"));
    let outcome = impatient(&scratch, "./client ../tmp/socket");
    server.kill().unwrap();
    server.wait().unwrap();
    let outcome = assert_paused(&scratch, outcome, "STALL-IDLE");
    assert!(!outcome.stderr.contains("on one wait"), "{outcome:#?}");
}
