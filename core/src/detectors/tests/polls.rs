//! Waiting for a command that is still running, and for a reply that is still arriving.

use super::*;

impl Run {
    fn start_job(mut self, command: &str) -> Self {
        self.step += 1;
        let (step, command) = (StepId(self.step), command.to_owned());
        self.see(Observation::StepStarted { step, kind: StepKind::Command, command });
        self
    }

    fn poll(&mut self) {
        self.see(Observation::Polled { name: "write_stdin".into(), arguments: "{}".into() });
    }

    fn read(&mut self, path: &str) {
        let arguments = format!(r#"{{"file_path":"{path}"}}"#);
        self.see(Observation::ToolCall { name: "Read".into(), arguments });
    }
}

const POLLS: [fn(&mut Run); 6] = [
    Run::poll,
    |run| run.read("/tmp/claude-0/w/1/tasks/b7.output"),
    |run| run.read("/w/build.txt"),
    |run| run.step("tail -n 5 build.txt", 0, &[]),
    |run| run.step("grep -q DONE ./build.txt 2>&1 || echo not yet", 1, &[]),
    |run| run.step("ps -p 77 | wc -l", 0, &[]),
];

fn keep_doing(run: Run, action: fn(&mut Run)) -> Run {
    run.repeat(200, |run, _| {
        run.wait(1, Work::default());
        run.reply(5_000, 100_000);
        action(run);
    })
}

#[test]
fn polling_is_a_loop_only_once_the_command_has_ended() {
    for (number, poll) in POLLS.into_iter().enumerate() {
        let mut run = keep_doing(Run::agent().start_job("make > build.txt"), poll);
        assert_eq!((run.stops(), run.watches()), (vec![], vec![]), "poll {number}");
        run.see(Observation::StepEnded { step: StepId(1), status: None });
        assert!(keep_doing(run, poll).stops()[0].starts_with("LOOP-REPEAT"), "poll {number}");
    }
}

#[test]
fn a_command_left_in_the_background_can_be_polled() {
    let mut run = Run::agent();
    run.step("nohup make > build.txt &", 0, &[]);
    run.see(Observation::Background { step: StepId(1), is_running: true });
    assert_eq!(keep_doing(run, POLLS[3]).stops(), NONE);
}

#[test]
fn a_server_in_the_background_excuses_no_other_loop() {
    let loops: [fn(&mut Run); 3] = [
        |run| run.read("/w/main.py"),
        |run| run.step("grep -r needle . 2> /dev/null", 0, &[]),
        |run| run.step("pytest; tail server.txt", 1, &[]),
    ];
    for action in loops {
        let run = keep_doing(Run::agent().start_job("serve > server.txt 2> /dev/null"), action);
        assert!(run.stops()[0].starts_with("LOOP-REPEAT"));
    }
}

#[test]
fn a_reply_that_streams_in_is_work_and_keep_alives_are_not() {
    for (received_bytes, expected) in [(500, &[][..]), (40, &["STALL-NO-PROGRESS at 0"])] {
        let mut run = Run::agent();
        run.wait(90, Work { received_bytes, ..Work::default() });
        assert_eq!(run.stops(), expected);
    }
}
