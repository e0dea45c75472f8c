//! Agents that wait: for a command of theirs, or for a reply that is still arriving.

use std::io::Write;
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use crate::overseen::{assert_left_alone, assert_paused, policy, run_agent};
use crate::support::Scratch;

/// Starts a command that runs until `finish` is written to, and waits until it has started.
const START: &str = "mkfifo ../tmp/finish ../tmp/started
    job='(echo > ../tmp/started; cat ../tmp/finish) > build.log'";
const FINISH: &str = "echo > ../tmp/finish";

#[test]
fn polling_a_command_that_still_runs_is_no_loop() {
    for (start, poll) in [
        ("tool \"$job\" &", r#"native TaskOutput '{"task_id":"b1"}'"#),
        ("tool \"$job\" &", r#"native Read '{"file_path":"/tmp/claude-0/w/s/tasks/b1.output"}'"#),
        ("tool \"$job &\";", "reply 10; tool 'grep -q DONE build.log'"),
    ] {
        let scratch = Scratch::new();
        // A command makes edward read the transcript before the job ends.
        let plan = format!(
            "{START}; {start} read _ < ../tmp/started
            for i in $(seq 70); do {poll}; done; tool true; {FINISH}"
        );
        assert_left_alone(&scratch, run_agent(&scratch, &[], &plan));
    }
}

#[test]
fn polling_a_command_that_has_ended_is_a_loop() {
    let scratch = Scratch::new();
    let plan = r#"tool true; for i in $(seq 25); do native TaskOutput '{}'; done; tool true"#;
    assert_paused(&scratch, run_agent(&scratch, &[], plan), "LOOP-REPEAT");
}

#[test]
fn a_reply_that_is_streaming_in_is_no_stall_and_a_silent_connection_is() {
    let source = r#"#include <arpa/inet.h>
        #include <stdlib.h>
        int main(int count, char **words) {
            struct sockaddr_in peer = {AF_INET, htons(atoi(words[1])), {htonl(INADDR_LOOPBACK)}};
            int model = socket(AF_INET, SOCK_STREAM, 0);
            char reply[99];
            if (connect(model, (struct sockaddr *)&peer, sizeof peer)) return 1;
            while (recv(model, reply, sizeof reply, 0) > 0) {}
        }"#;
    for is_streaming in [true, false] {
        let scratch = Scratch::new();
        scratch.write("agent.c", source);
        scratch.shell("cc -o claude agent.c");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port().to_string();
        let model = thread::spawn(move || {
            let (mut agent, _) = listener.accept().unwrap();
            for _ in 0..if is_streaming { 200 } else { 0 } {
                agent.write_all(b"data: thinking\n\n").unwrap();
                thread::sleep(Duration::from_millis(20));
            }
            (!is_streaming).then_some(agent)
        });
        let options = ["--policy", &policy(&scratch, "triggers: {idle_seconds: 2}")];
        let outcome = crate::overseen::unattended(&scratch, &options, &["./claude", &port]);
        match is_streaming {
            true => assert_left_alone(&scratch, outcome),
            false => assert_paused(&scratch, outcome, "STALL-IDLE"),
        };
        model.join().unwrap();
    }
}
