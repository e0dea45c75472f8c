use super::*;
use crate::{Target, WriteMode};

/// Plays lines such as `2<1 exec ls`, `2 write /w/a` and `2 exit 0`, with 1 as the root.
#[track_caller]
fn check(script: &[&str], expected: &[&str]) {
    let (mut steps, mut out) = (Steps::new(Pid(1)), Vec::new());
    steps.process_seen(Pid(1), None);
    for line in script {
        let words = shlex::split(line).unwrap();
        let mut ids = words[0].split('<').map(|id| Pid(id.parse().unwrap()));
        let process = ids.next().unwrap();
        if let Some(parent) = ids.next() {
            steps.process_seen(process, Some(parent));
        }
        let target = |position: usize| Target::new(words[position].clone().into(), None);
        let exec = |cwd: &str| {
            let argv = words[2..].iter().map(Into::into).collect();
            Operation::Exec(Exec { program: words[2].clone().into(), argv, cwd: cwd.into() })
        };
        let operation = match words[1].as_str() {
            "exec" => exec("/w"),
            "exec-in-sub" => exec("/w/sub"),
            "write" => Operation::Write { target: target(2), mode: WriteMode::Truncate(0) },
            "rename" => Operation::Rename { from: target(2), to: target(3), exchange: false },
            "exit" => {
                let status = ExitStatus::Code(words[2].parse().unwrap());
                steps.process_exited(process, Some(status), &mut out);
                continue;
            }
            _ => continue,
        };
        steps.place(&Event { process, thread: process, operation }, &mut out);
    }
    steps.finish(&mut out);
    let describe = |observation| match observation {
        Observation::StepStarted { step, kind: StepKind::Own, .. } => format!("{step} own"),
        Observation::StepStarted { step, command, .. } => format!("{step} {command}"),
        Observation::StepEnded { step, status: None } => format!("{step} ends"),
        Observation::StepEnded { step, status: Some(status) } => {
            format!("{step} exits {}", status.shell_code())
        }
        Observation::AgentStarted { profile } => profile,
        Observation::AgentLaunched(launch) => format!("launch {}", launch.command),
        Observation::AgentExited { process } => format!("agent {process} exits"),
        Observation::Background { step, is_running: true } => format!("{step} goes on"),
        Observation::Background { step, .. } => format!("{step} is over"),
        other => format!("{other:?}"),
    };
    assert_eq!(out.into_iter().map(describe).collect::<Vec<_>>(), expected);
}

#[test]
fn each_child_of_a_script_is_a_step_with_its_descendants() {
    check(
        &["1 exec sh job", "2<1 exec make", "3<2 exec cc", "3 write /w/a", "3 exit 1", "2 exit 2"],
        &["1 make", "1 exits 2"],
    );
}

#[test]
fn a_wrapper_does_not_hide_the_scripts_steps() {
    check(
        &["1 exec timeout 9 flock l job", "2<1 exec flock l job", "3<2 exec job", "4<3 exec make"],
        &["1 make", "1 ends"],
    );
}

#[test]
fn a_launched_find_is_one_step() {
    check(
        &[
            "1 exec find . -exec rm",
            "2<1 exec rm a",
            "2 exit 0",
            "3<1 exec rm b",
            "3 exit 0",
            "1 exit 0",
        ],
        &["1 find . -exec rm", "1 exits 0"],
    );
}

#[test]
fn what_the_script_does_between_children_is_a_step() {
    check(
        &["1 exec sh job", "1 write /w/a", "1 write /w/b", "2<1 exec ls", "2 exit 0"],
        &["1 own", "1 ends", "2 ls", "2 exits 0"],
    );
}

#[test]
fn a_redirection_before_the_exec_belongs_to_the_command() {
    check(
        &["1 exec bash job", "2<1 write /w/a", "2 exec cat b", "2 exit 0", "3<1 write /w/c"],
        &["1 cat b", "1 exits 0", "2 own", "2 ends"],
    );
}

#[test]
fn a_subshell_is_part_of_the_script_and_its_directory_shows() {
    check(
        &["1 exec sh job", "2<1 fork", "3<2 exec-in-sub sh -c 'make test'", "4<2 exec sleep 1"],
        &["1 cd sub && make test", "2 sleep 1", "Slept", "1 ends", "2 ends"],
    );
}

#[test]
fn an_agent_behind_a_launcher_has_tool_calls_and_housekeeping() {
    check(
        &[
            "1 exec sh wrapper",
            "2<1 exec node /bin/codex",
            "3<2 exec /vendor/codex",
            "3 write /home/u/.codex/state",
            "4<3 exec git status",
            "5<3 exec bash -c ls",
            "5 exec ls",
            "5 exit 0",
        ],
        &["codex", "launch node /bin/codex", "1 ls", "1 exits 0"],
    );
}

#[test]
fn each_native_edit_is_a_step() {
    check(
        &["1 exec claude", "1 write /w/.t", "1 rename /w/.t /w/a", "1 write /w/a", "1 write /w/a"],
        &["claude", "launch claude", "1 own", "1 ends", "2 own", "2 ends", "3 own", "3 ends"],
    );
}

#[test]
fn what_is_typed_into_an_open_shell_makes_steps() {
    check(
        &["1 exec codex", "2<1 exec bash -c 'bash -i'", "2 exec bash -i", "3<2 exec ls"],
        &["codex", "launch codex", "1 ls", "1 ends"],
    );
}

#[test]
fn each_launch_of_an_agent_is_reported_once() {
    let pass = |id| {
        [format!("{id}<1 exec claude -p x"), format!("{id} write /w/a"), format!("{id} exit 0")]
    };
    let script = [&["1 exec sh job".to_owned()][..], &pass(2), &pass(3)].concat();
    check(
        &script.iter().map(String::as_str).collect::<Vec<_>>(),
        &[
            "claude",
            "launch claude -p x",
            "1 own",
            "1 ends",
            "agent 2 exits",
            "launch claude -p x",
            "2 own",
            "2 ends",
            "agent 3 exits",
        ],
    );
}

#[test]
fn a_command_goes_on_while_a_process_that_it_left_does() {
    check(
        &["1 exec pi", "2<1 exec sh -c job", "3<2 exec make", "2 exit 0", "3 exit 0"],
        &["pi", "launch pi", "1 job", "1 exits 0", "1 goes on", "1 is over"],
    );
}

#[test]
fn the_fallback_after_a_refused_rename_is_the_same_edit() {
    let file = |path: &str, inode| {
        let (id, kind) = (crate::FileId { device: 1, inode, born_ns: 0 }, crate::FileKind::File);
        let facts = crate::FileFacts {
            id,
            kind,
            mode: 0o644,
            owner: (0, 0),
            size: 1,
            links: 1,
            modified_ns: 0,
        };
        Target::new(path.into(), Some(facts))
    };
    let (mut steps, process) = (Steps::new(Pid(1)), Pid(1));
    let mut place = |operation| {
        steps.place(&Event { process, thread: process, operation }, &mut Vec::new()).step.0
    };
    let argv = vec!["claude".into()];
    place(Operation::Exec(Exec { program: "claude".into(), argv, cwd: "/w".into() }));
    // The second rename succeeds, so the file that is written next is the temporary one.
    let placed = [7, 8].map(|written| {
        let target = Target::new("/w/a.tmp".into(), None);
        let write = || Operation::Write { target: file("/w/a", written), mode: WriteMode::InPlace };
        let (from, to) = (file("/w/a.tmp", 8), file("/w/a", 7));
        [
            place(Operation::Create { target, kind: crate::FileKind::File }),
            place(Operation::Rename { from, to, exchange: false }),
            place(write()),
            place(write()),
        ]
    });
    assert_eq!(placed, [[1, 1, 1, 1], [2, 2, 3, 4]]);
}
