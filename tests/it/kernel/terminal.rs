//! Job control on a real terminal: the person's shell cannot tell edward from the agent.

use std::io::Write;
use std::process::Stdio;

use crate::programs::{Live, program, tree};
use crate::support::{EDWARD, Scratch, wait_until};

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";
const RESIZE: &str = "\x17";
const PROMPT: &str = "shell> ";

/// An interactive shell that has started `edward run -- AGENT`.
struct Session<'a> {
    live: Live<'a>,
    seen: usize,
}

impl<'a> Session<'a> {
    fn start(scratch: &'a Scratch, agent: &str) -> Self {
        let mut command = scratch.command(program("terminal"));
        command.args(["sh", "-i"]).env("PS1", PROMPT).stdin(Stdio::piped());
        let mut session = Self { live: Live::start(scratch, &mut command), seen: 0 };
        session.expect(PROMPT).types("stty -echo\n").expect(PROMPT);
        session.types(&format!("{EDWARD} run -- {agent}\n"));
        session
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.live.child.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    fn expect(&mut self, text: &str) -> &mut Self {
        let find = || self.live.stdout()[self.seen..].find(text);
        wait_until(text, || find().is_some());
        self.seen += find().unwrap() + text.len();
        self
    }

    #[track_caller]
    fn ends_with(&mut self, code: i32) {
        self.expect(PROMPT).types("echo status $?.\n").expect(&format!("status {code}."));
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the screen:\n{}", self.live.stdout());
        }
    }
}

#[test]
fn the_agent_has_the_terminal() {
    let scratch = Scratch::new();
    let agent = "sh -c 'test -t 0 -a -t 1 -a -t 2 && echo ready; read x < /dev/tty; echo got $x > /dev/tty'";
    Session::start(&scratch, agent).expect("ready").types("it\n").expect("got it").ends_with(0);
}

#[test]
fn ctrl_c_ends_the_agent() {
    let scratch = Scratch::new();
    Session::start(&scratch, "cat").types("ready\n").expect("ready").types(CTRL_C).ends_with(130);
    scratch.edward(&["verify"]).exits(0);
}

#[test]
fn keys_and_resizing_reach_the_agent_once_and_it_may_ignore_them() {
    let scratch = Scratch::new();
    let mut session = Session::start(&scratch, &format!("{} count", program("signals")));
    session.expect("ready").types(CTRL_C).expect("got 2\r").types(CTRL_Z).expect("got 20\r");
    session.types(RESIZE).expect("got 28\r");
    let is_edward = "read -r _ _ _ keeper _ < $stat; read -r _ _ _ edward _ < /proc/$keeper/stat";
    let agent = tree(&scratch).into_iter().map(|(id, _)| format!("/proc/{id}/stat"));
    let agent = agent.into_iter().find(|stat| scratch.read(stat).contains("(signals)")).unwrap();
    scratch.shell(&format!("stat={agent}; {is_edward}; kill -64 $edward"));
    session.ends_with(0);
    assert_eq!(session.live.stdout().matches("got").count(), 3);
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    let scratch = Scratch::new();
    let mut session = Session::start(&scratch, "cat");
    for word in ["one", "two"] {
        session.types(&format!("{word}\n")).expect(word).types(CTRL_Z).expect("Stopped");
        session.expect(PROMPT).types("fg\n").expect("cat");
    }
    session.types("three\n").expect("three").types("\x04").ends_with(0);
}

#[test]
fn a_job_that_has_a_signal_handler_is_stopped_and_continued_like_any_other() {
    let scratch = Scratch::new();
    scratch.write("job", "trap : USR1; while read -r line; do echo got $line; done");
    for agent in ["sh job", "sh -c 'sh job; :'"] {
        let mut session = Session::start(&scratch, agent);
        session.types("one\n").expect("got one").types(CTRL_Z).expect("Stopped");
        session.expect(PROMPT).types("fg\ntwo\n").expect("got two").types("\x04").ends_with(0);
        drop(session);
        std::fs::remove_file(scratch.root.join("stdout")).unwrap();
    }
}

#[test]
fn an_agent_that_suspends_itself_hands_the_terminal_back() {
    for suspend in ["kill -TSTP 0", "kill -TSTP $$", "kill -STOP $$"] {
        let scratch = Scratch::new();
        let mut session = Session::start(&scratch, &format!("sh -c '{suspend}; exit 3'"));
        session.expect("Stopped").expect(PROMPT).types("fg\n").ends_with(3);
    }
}

#[test]
fn a_background_agent_stops_when_it_reads() {
    let scratch = Scratch::new();
    let mut session = Session::start(&scratch, "sh -c 'read x; echo got $x' &");
    session.expect(PROMPT).types("until jobs > jobs; grep Stopped jobs; do sleep 0.05; done\n");
    session.expect("tty input").expect(PROMPT).types("fg\nit\n").expect("got it").ends_with(0);
}

#[test]
fn a_shell_as_the_agent_controls_its_own_jobs_through_a_pause() {
    let scratch = Scratch::new();
    let mut session = Session::start(&scratch, "env PS1='agent> ' sh -i");
    session.expect("agent> ").types("cat\none\n").expect("one");
    scratch.edward(&["pause"]).exits(0);
    scratch.edward(&["resume"]).exits(0);
    session.types("two\n").expect("two");
    assert!(!session.live.stdout().contains("Stopped"));
    session.types(CTRL_Z).expect("Stopped").expect("agent> ").types("fg\nthree\n").expect("three");
    session.types(CTRL_C).expect("agent> ").types("exit 5\n").ends_with(5);
}

#[test]
fn waiting_for_a_person_is_no_stall_but_sleeping_for_ever_is() {
    let scratch = Scratch::new();
    scratch.write("edward-rules.yaml", "triggers:\n  idle_seconds: 1\n");
    let mut session =
        Session::start(&scratch, "sh -c 'echo ready; read x; echo got $x; sleep infinity'");
    session.expect("ready");
    crate::overseen::wait_for_ticks(&scratch, 20);
    assert_eq!(scratch.rules("pause"), [""; 0]);
    session.types("it\n").expect("got it");
    wait_until("the idle agent is paused", || !scratch.rules("pause").is_empty());
    session.types(CTRL_C).expect(PROMPT);
}

#[test]
fn waiting_at_the_terminal_is_no_stall() {
    let scratch = Scratch::new();
    scratch.write("edward-rules.yaml", "triggers:\n  idle_seconds: 1\n");
    let mut session = Session::start(&scratch, "sh -c 'echo ready; read x; echo got $x'");
    session.expect("ready");
    crate::overseen::wait_for_ticks(&scratch, 20);
    session.types("it\n").expect("got it").ends_with(0);
    assert!(scratch.rules("pause").is_empty());
}
