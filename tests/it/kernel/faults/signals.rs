//! Signals that come during guarded calls, and what must still work in a process that is traced
//! for them.

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use super::{count, is_stress};
use crate::programs::{Live, program, tree};
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

const NOTIFY: [&str; 2] = ["--backend", "notify"];
const STORMS: [&str; 7] =
    ["timer", "realtime", "threads", "forks", "children", "queued", "sleepless"];
/// Shell text that prints whether the shell's parent is traced, as a digit.
const IS_TRACED: &str = "grep -c \"^TracerPid:.[1-9]\" /proc/$PPID/status; true";

#[track_caller]
fn assert_no_eintr(outcome: &Outcome) {
    assert!(outcome.stdout.starts_with("0 EINTR"), "{outcome:#?}");
}

#[test]
fn a_signal_storm_fails_no_call_and_doubles_none() {
    for storm in STORMS {
        let scratch = Scratch::new();
        let script = format!("{} {storm} {}", program("storm"), count(1_500, 100_000));
        let outcome = scratch.run(&[], &script).exits(0);
        print!("{storm}: {}", outcome.stdout);
        assert_no_eintr(&outcome);
        assert_eq!(fs::read_dir(&scratch.workspace).unwrap().count(), 0);
    }
}

#[test]
fn a_signal_storm_fails_no_call_on_older_kernels() {
    let storms = if is_stress() { &STORMS[..] } else { &["timer", "forks"] };
    for (release, storm) in
        ["5.15", "6.8"].iter().flat_map(|it| storms.iter().map(move |s| (it, s)))
    {
        let (scratch, calls) = (Scratch::new(), count(1_000, 100_000).to_string());
        let mut edward = scratch.command(EDWARD);
        edward.env("EDWARD_TEST_HIDE", release).args([
            "run",
            "--",
            &program("storm"),
            storm,
            &calls,
        ]);
        let outcome = Outcome::of(&mut edward).exits(0);
        print!("{storm}, as Linux {release}: {}", outcome.stdout);
        assert_no_eintr(&outcome);
    }
}

#[test]
fn a_call_that_sleeps_is_interrupted_as_it_is_bare() {
    let script = format!("{} asleep", program("storm"));
    let expected = "write EINTR\nread EINTR\nconnect EINTR\nrestarted ok\n";
    assert_eq!(Scratch::new().shell(&script).stdout, expected);
    assert_eq!(Scratch::new().run(&[], &script).exits(0).stdout, expected);
}

#[test]
fn a_connect_that_edward_makes_is_interrupted_as_it_is_bare() {
    let script = format!("{} connecting", program("storm"));
    let expected = "connect EINTR\nrestarted ok\n";
    assert_eq!(Scratch::new().shell(&script).stdout, expected);
    let options = ["--backend", "notify", "--allow-host", "example.invalid"];
    assert_eq!(Scratch::new().run(&options, &script).exits(0).stdout, expected);
}

#[test]
fn a_shell_loses_no_call_to_its_childrens_deaths_or_to_a_trap() {
    let rounds = count(150, 5_000);
    let each = |body: &str| format!("i=0; while [ $i -lt {rounds} ]; do {body}; i=$((i+1)); done");
    let deaths = each("sleep 9 & a=$!; sleep 9 & kill -9 $a $!; (: & exec true); wait");
    let trap = format!(
        "trap : USR1; while kill -USR1 $$; do sleep 0.001; done & {}; kill $!",
        each(": > a; : > b; : > c; kill -0 $$")
    );
    for (shell, script) in [("sh", &deaths), ("sh", &trap), ("bash", &trap)] {
        // The detectors would take these rounds for a loop, and pause the run.
        Scratch::new().edward(&["run", "--observe", "--", shell, "-ec", script]).exits(0);
    }
}

#[test]
fn only_a_process_that_needs_it_is_traced() {
    let scratch = Scratch::new();
    scratch.write("ask", IS_TRACED);
    for (command, is_traced) in [
        ("sh -c 'sh ask; :'", false),
        ("bash -c 'trap : EXIT; /bin/true; sh ask; :'", false),
        ("echo ask | xargs sh", false),
        ("git -c 'alias.ask=!exec sh ask' ask", false),
        ("sh -c 'trap : TERM; sh ask; :'", true),
        ("bash -c 'trap : TERM; sh ask; :'", true),
        ("sh -c 'trap : TERM; (sh ask; :); :'", true),
        ("sh -c 'trap : TERM; exec sh -c \"sh ask; :\"'", false),
    ] {
        let said = scratch.run(&NOTIFY, command).exits(0).stdout;
        let is_needed = is_traced && !edward_interceptor::probe().restart_before_receive;
        assert_eq!(said.trim() == "1", is_needed, "{command}");
    }
}

#[test]
#[ignore = "needs a cargo that the test user can run; run by cargo xtask suite"]
fn a_rust_build_is_not_traced() {
    let scratch = Scratch::new();
    scratch.write("Cargo.toml", "[package]\nname = 'demo'\nedition = '2021'\n[workspace]\n");
    scratch.write("src/main.rs", "fn main() {}");
    scratch.write("tell", "#!/bin/sh\ngrep -e ^Name -e ^TracerPid /proc/$1/status >> $SEEN");
    // Only a build, and not a query, has started cargo's jobserver.
    scratch.write("wrapper", "#!/bin/sh\ncase $* in *--emit*) ./tell $PPID; esac; exec \"$@\"");
    scratch.write("linker", "#!/bin/sh\n./tell $PPID; exec cc \"$@\"");
    let script = format!(
        "set -e; export PATH={}:$PATH SEEN=$PWD/seen; chmod +x tell wrapper linker
        RUSTC_WRAPPER=$PWD/wrapper RUSTFLAGS=-Clinker=$PWD/linker cargo build -q
        mkfifo arguments; $(rustc --print target-libdir)/../bin/rust-lld -flavor gnu @arguments &
        {{ ./tell $!; kill $!; }} > arguments; wait",
        Path::new(env!("CARGO")).parent().unwrap().display()
    );
    scratch.run(&NOTIFY, &script).exits(0);
    let untraced = ["cargo", "rustc", "rust-lld"].map(|it| format!("Name:\t{it}\nTracerPid:\t0\n"));
    assert_eq!(scratch.read("seen"), untraced.concat());
}

#[test]
fn a_debugger_gets_a_process_that_has_a_handler() {
    for hidden in ["", "5.15"] {
        let scratch = Scratch::new();
        let mut edward = scratch.command(EDWARD);
        edward.env("EDWARD_TEST_HIDE", hidden).arg("run").args(NOTIFY);
        let outcome = Outcome::of(edward.args(["--", &program("storm"), "debugger"])).exits(0);
        assert_eq!(outcome.stdout, "traceme ok\nattach ok\nattach ok\n");
    }
}

#[test]
fn a_storm_can_be_paused_stopped_and_continued() {
    let scratch = Scratch::new();
    let script = "trap : USR1; while kill -USR1 $$; do sleep 0.001; done &
        until [ -e done ]; do echo >> ticks; done; kill $!";
    let live =
        Live::start(&scratch, scratch.command(EDWARD).args(["run", "--", "sh", "-ec", script]));
    let ticks = || fs::metadata(scratch.path("ticks")).map_or(0, |file| file.len());
    let mut stood_at = 0;
    for round in 0..count(6, 100) {
        wait_until("the loop goes on", || ticks() > stood_at + 8);
        match round % 2 {
            0 => drop(scratch.edward(&["pause"]).exits(0)),
            _ => live.signal_group(Signal::STOP),
        }
        let is_still = |&(_, state): &(i32, char)| !"RS".contains(state);
        wait_until("all stand still", || tree(&scratch).iter().all(is_still));
        stood_at = ticks();
        std::thread::sleep(std::time::Duration::from_millis(50));
        assert!(round % 2 == 1 || ticks() == stood_at);
        match round % 2 {
            0 => drop(scratch.edward(&["resume"]).exits(0)),
            _ => live.signal_group(Signal::CONT),
        }
    }
    scratch.write("done", "");
    live.finish().exits(0);
}

#[test]
#[ignore = "needs Python; run by cargo xtask suite"]
fn python_loses_no_call_to_a_signal_storm() {
    let scratch = Scratch::new();
    scratch.write(
        "storm.py",
        "import os, signal, sys
name, calls = sys.argv[1], int(sys.argv[2])
signal.signal(signal.Signals[name], lambda *_: None)
if name == 'SIGALRM':
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
print(os.getpid(), 'ready', flush=True)
for _ in range(calls // 3):
    os.mkdir('a'); os.rename('a', 'b'); os.rmdir('b')
signal.signal(signal.Signals[name], signal.SIG_IGN)
print('done', flush=True)",
    );
    let calls = count(3_000, 100_000);
    scratch.run(&[], &format!("python3 storm.py SIGALRM {calls}")).exits(0);

    // As from a terminal, where edward does not see the signal being sent.
    let mut live = Live::run(&scratch, &[], &format!("exec python3 storm.py SIGINT {calls}"));
    live.wait_for("ready");
    while !live.stdout().contains("done") && live.child.try_wait().unwrap().is_none() {
        live.signal_group(Signal::INT);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert!(live.finish().stdout.ends_with("done\n"));

    scratch.write("ask", IS_TRACED);
    let plain = "python3 -c 'import subprocess; subprocess.run([\"sh\", \"ask\"])'";
    assert_eq!(scratch.run(&NOTIFY, plain).exits(0).stdout, "0\n");
}

#[test]
#[ignore = "needs gdb, strace and LeakSanitizer; run by cargo xtask suite"]
fn debuggers_and_leak_checks_work_on_a_process_that_has_a_handler() {
    let scratch = Scratch::new();
    let run =
        |script: &str| scratch.edward(&["run", "--backend", "notify", "--", "sh", "-c", script]);
    let traced = "trap : TERM; sh -c 'trap : TERM; : > ready; until [ -e done ]; do :; done' &
        until [ -e ready ]; do :; done; rm ready";
    let finish = ": > done; wait; rm done";

    let gdb = "gdb -nx -batch";
    run(&format!("trap : TERM; {gdb} -ex run --args sh -c 'trap : TERM; exit 5' >&2"))
        .says("exited with code 05");
    run(&format!("{traced}; {gdb} -p $! -ex detach >&2; {finish}")).exits(0).says("detached");
    run("trap : TERM; strace -f -e trace=/mkdir sh -c 'trap : TERM; mkdir made'")
        .exits(0)
        .says("\"made\", 0777)");
    run(&format!(
        "{traced}; strace -p $! -o log & until [ -s log ]; do :; done; {finish}; tail -1 log >&2"
    ))
    .says("+++ exited with 0 +++");

    scratch.write(
        "leak.c",
        "#include <pthread.h>\n#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>
        static void handler(int number) {}
        static void *idle(void *unused) { for (;;) pause(); }
        int main(void) {
            pthread_t thread;
            sigaction(SIGTERM, &(struct sigaction){.sa_handler = handler}, NULL);
            pthread_create(&thread, NULL, idle, NULL);
            for (int block = 0; block < 100; block++) { void *volatile lost = malloc(77); }
        }",
    );
    scratch.shell("cc -fsanitize=leak -pthread leak.c -o leak");
    run("./leak").exits(23).says("detected memory leaks");
}
