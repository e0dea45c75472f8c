//! Lineage, exit statuses, signals between processes, and pausing.

use crate::support::{BACKENDS, Run, check};

/// Each back end, as the newest kernel and as old ones show it.
fn variants() -> impl Iterator<Item = (&'static str, &'static str)> {
    BACKENDS.into_iter().flat_map(|backend| {
        ["", "6.8", "5.10,children,close-range"].map(|hidden| (backend, hidden))
    })
}

#[test]
fn ancestors_come_first_and_an_exit_precedes_the_parents_next_event() {
    let script = "( (sh -c 'exit 3'; exit 4); exit 5); : > a; syscalls thread 0; exit 6";
    for (backend, hidden) in variants() {
        let run = Run::hiding(hidden, backend, &[], script);
        let seen: Vec<_> = run.log.iter().filter(|(_, line)| line.starts_with("seen")).collect();
        assert_eq!(seen[0].1, "seen 0");
        for pair in seen[..4].windows(2) {
            assert_eq!(pair[1].1, format!("seen {}", pair[0].0), "{backend} {hidden}");
        }
        let exited = |code| format!("exited Some(Code({code}))");
        let expected =
            [exited(3), exited(4), exited(5), "create File $D/a".into(), exited(0), exited(6)];
        assert_eq!(run.lines(&["exited", "create"]), expected, "{backend} {hidden}");
    }
}

#[test]
fn an_exit_is_told_between_two_events_of_its_parent() {
    // The first child sends the thread that watches exits to rest. The FIFOs order the second.
    let script = "mkfifo up down; sh -c 'exit 2'; sh -c ': > up; : < down; exit 3' &
        : < up; : > a; : > down; wait $!; : > b";
    for (backend, hidden) in variants() {
        let run = Run::hiding(hidden, backend, &[], script);
        let lines = run.lines(&["exited", "create"]);
        let expected = ["create File $D/a", "exited Some(Code(3))", "create File $D/b"];
        assert_eq!(lines[lines.len() - 4..][..3], expected, "{backend} {hidden}");
    }
}

#[test]
fn an_exit_is_told_though_no_call_follows() {
    // Only builtins wait, so the shell makes no call until the log has the exit.
    let script = "sh -c 'exit 3'; n=0
        while [ $((n += 1)) -lt 1000000 ]; do
            while read -r line; do case $line in *'Code(3)'*) exit 0; esac; done < ../log
        done; exit 1";
    for (backend, hidden) in variants() {
        assert_eq!(Run::hiding(hidden, backend, &[], script).code, Some(0), "{backend} {hidden}");
    }
}

#[test]
fn the_tree_keeps_the_priority_that_it_was_started_with() {
    check("nice; sh -c nice", &[]);
}

#[test]
fn death_by_a_signal_is_reported() {
    for backend in BACKENDS {
        let run = Run::traced(backend, &[], "sh -c 'kill -KILL $$'; kill -TERM $$");
        assert_eq!(run.lines(&["exited"]), ["exited Some(Signal(9))", "exited Some(Signal(15))"]);
        assert_eq!(run.code, Some(143));
    }
}

#[test]
fn a_threads_call_belongs_to_its_process() {
    let script = format!("exec syscalls thread {} {} =old 0", libc::SYS_unlinkat, libc::AT_FDCWD);
    for (backend, hidden) in variants() {
        let run = Run::hiding(hidden, backend, &[], &script);
        assert_eq!(run.changes(), ["remove $D/old"]);
        assert!(run.log.iter().all(|(process, _)| *process == run.log[0].0), "{:?}", run.log);
    }
}

#[test]
fn signals_among_the_runs_own_processes_make_no_event() {
    check("sleep 100 & kill $!; wait $! 2>&-; echo $?; kill -0 $PPID && echo alive", &[]);
    check("trap 'echo caught' USR1; kill -USR1 $$; kill 2000000000", &[]);
    check("timeout 0.05 sleep 100; echo $?", &[]);
}

#[test]
fn a_signal_to_the_group_reaches_only_the_run() {
    let script = "trap 'echo caught; done=1' USR1; kill -USR1 0; until [ $done ]; do :; done
        sleep 0.1; echo alive; kill -KILL 0";
    for (backend, hidden) in variants() {
        for options in [&[][..], &["--root", "$D"]] {
            let run = Run::hiding(hidden, backend, options, script);
            let outcome = (run.code, &run.stdout[..], &run.stderr[..]);
            assert_eq!(
                outcome,
                (Some(137), "caught\nalive\n", ""),
                "{backend} {hidden} {options:?}"
            );
        }
    }
}

#[test]
fn reaching_for_another_process_is_an_event() {
    let mut bystander = std::process::Command::new("sleep");
    std::os::unix::process::CommandExt::process_group(&mut bystander, 0);
    let mut bystander = bystander.arg("100").spawn().unwrap();
    let id = bystander.id();
    let (term, pidfd) = (libc::SIGTERM, libc::SYS_pidfd_open);
    let calls = [
        format!("{} {id} {term}", libc::SYS_kill),
        format!("{} -{id} {term}", libc::SYS_kill),
        format!("{} {id} {term}", libc::SYS_tkill),
        format!("{} {id} {id} {term}", libc::SYS_tgkill),
        format!("{} {id} {term} {{0:-1}}", libc::SYS_rt_sigqueueinfo),
        format!("{pidfd} {id} 0 , {} @0 {term} 0 0", libc::SYS_pidfd_send_signal),
        format!("{pidfd} {id} 0 , {} @0 1 0", libc::SYS_pidfd_getfd),
        format!("{} {} {id}", libc::SYS_ptrace, libc::PTRACE_SEIZE),
        format!("{} {id} {} {{0:0}} 0", libc::SYS_prlimit64, libc::RLIMIT_CORE),
        format!("{} 1 {} {id}", libc::SYS_fcntl, libc::F_SETOWN),
        format!("{} 0 =/proc/{id}/oom_score_adj {}", libc::SYS_openat, libc::O_WRONLY),
    ];
    for backend in BACKENDS {
        for call in &calls {
            let run = Run::traced(backend, &["--refuse", "reach"], &format!("syscalls {call}"));
            assert_eq!(run.changes(), [format!("reach {id}")], "{backend}: {call}");
            assert!(run.stdout.ends_with("-1\n"), "{call}: {}", run.stdout);
        }
        let run = Run::traced(backend, &["--refuse", "reach"], "kill $PPID");
        assert_eq!(run.changes(), ["reach supervisor"]);
    }
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().unwrap();
    bystander.wait().unwrap();
}

#[test]
fn on_the_floor_an_outsider_can_be_asked_after_and_signalled_if_the_handler_allows() {
    for backend in BACKENDS {
        let mut bystander = std::process::Command::new("sleep").arg("100").spawn().unwrap();
        let script = format!("kill -0 $PPID && kill -0 {0} && kill {0}", bystander.id());
        let run = Run::traced(backend, &["--root", "$D"], &script);
        assert_eq!((run.code, run.changes().len()), (Some(0), 1), "{}", run.stderr);
        assert!(!bystander.wait().unwrap().success());
    }
}

#[test]
fn a_pause_leaves_no_trace_and_keeps_a_stopped_job_stopped() {
    let script = r#"sleep 100 & job=$!; kill -STOP $job
        state() { read -r _ _ state _ < /proc/$job/stat; case $state in T | t) ;; *) false ;; esac; }
        until state; do :; done
        sh -c 'sleep 0.01; : > marker; : > marker; exit 7'; echo $?
        state && echo still stopped; kill -KILL $job"#;
    for (backend, hidden) in variants().filter(|(_, hidden)| !hidden.starts_with("5.10")) {
        let run = Run::hiding(hidden, backend, &["--pause", "$D/marker"], script);
        assert_eq!(run.stdout, "7\nstill stopped\n", "{backend} {hidden}: {}", run.stderr);
    }
}

#[test]
fn leftovers_are_ended_even_where_they_ignore_sigterm() {
    let script = "(trap '' TERM; : > ready; exec sleep 100) & until [ -e ready ]; do :; done";
    for backend in BACKENDS {
        let run = Run::traced(backend, &[], script);
        assert_eq!(run.lines(&["leftover"]).len(), 1);
        assert_eq!(run.lines(&["exited"]), ["exited Some(Code(0))", "exited Some(Signal(9))"]);
    }
}

#[test]
fn a_run_inside_a_run_is_told_so() {
    for backend in BACKENDS {
        let run = Run::traced(backend, &[], "\"$TRACE_CALLS\" -- true");
        assert!(run.stderr.contains("only the outer policy applies"), "{}", run.stderr);
    }
}

#[test]
fn a_shell_that_ends_its_children_is_not_interrupted_by_their_deaths() {
    let script = r#"for round in $(seq 20); do
        sh -c 'sleep 9 & a=$!; sleep 9 & b=$!; sleep 9 & sleep 0.01; kill $a $b $!' || echo failed
    done"#;
    for (backend, hidden) in variants() {
        let run = Run::hiding(hidden, backend, &[], script);
        assert_eq!((&run.stdout[..], &run.stderr[..]), ("", ""), "{backend} {hidden}");
    }
}
