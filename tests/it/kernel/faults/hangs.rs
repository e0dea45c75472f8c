//! Something that edward writes to never answers.

use std::io::Write;
use std::net::TcpListener;
use std::process::Stdio;

use crate::programs::Live;
use crate::support::{EDWARD, Scratch, wait_until};

const WORK: &str =
    "echo edited > notes.txt; rm -r kept 2> /dev/null; ls; echo more >> notes.txt; ls; : > done";

fn scene() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("kept/file", "kept");
    scratch.write(".env", "kept");
    scratch
}

#[test]
fn nobody_reads_stderr() {
    let scratch = scene();
    let (_reader, mut writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while writer.write(&[b'x'; 4096]).is_ok() {}
    rustix::io::ioctl_fionbio(&writer, false).unwrap();

    // The agent itself writes nothing there, but the reason for each refusal is meant for it.
    let script = format!("{} doors .env; {0} reach $PPID; {WORK}", super::faults());
    let mut command = scratch.command(EDWARD);
    command.args(["run", "--", "sh", "-c", &script]).stdout(Stdio::null()).stderr(writer);
    let mut edward = command.spawn().unwrap();
    wait_until("the run ends", || edward.try_wait().unwrap().is_some());
    assert!(edward.wait().unwrap().success());
    assert!(scratch.exists("done") && scratch.exists("kept/file"));
    scratch.edward(&["verify"]).exits(0);
}

#[test]
fn the_webhook_or_the_judge_hangs() {
    // The kernel completes each connection, and nobody ever reads from it.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let url = format!("http://{}/v1", silent.local_addr().unwrap());
    for option in ["--webhook", "--judge"] {
        let scratch = scene();
        let policy = scratch.root.join("policy.yaml");
        scratch.write(&policy, "judge:\n  timeout: 1s\n");
        let options =
            [option, &url, "--task", "edit the notes", "--policy", policy.to_str().unwrap()];
        Live::run(&scratch, &options, WORK).finish().exits(0);
        assert!(scratch.exists("done") && scratch.exists("kept/file"));
        assert!(std::iter::from_fn(|| silent.accept().ok()).count() > 0, "{option} was not called");
    }
}
