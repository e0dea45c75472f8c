//! What a handler can do with a call, and what the floor does beneath it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use libc::{AF_UNIX, AT_FDCWD, SOCK_STREAM, SYS_dup3, SYS_unlinkat};

use crate::support::{BACKENDS, Run};

const REFUSAL: &str = "trace-calls: refused\n";

#[test]
fn a_refused_call_fails_and_says_why_on_the_callers_stderr() {
    for backend in BACKENDS {
        for hidden in ["", "pidfd-getfd"] {
            let script = "rm old 2>&1 | cat; rm old 2>> said; cat said old";
            let run = Run::hiding(hidden, backend, &["--refuse", "remove"], script);
            let said = format!("{REFUSAL}rm: cannot remove 'old': Operation not permitted\n");
            assert_eq!(run.stdout, format!("{said}{said}0123456789\n"), "{backend} {hidden}");
            assert_eq!(run.stderr, "");
        }
    }
}

#[test]
fn a_reason_that_cannot_reach_the_caller_goes_to_the_supervisors_stderr() {
    let unlink = format!("{SYS_unlinkat} {AT_FDCWD} =old 0");
    let socket = format!("{} {AF_UNIX} {SOCK_STREAM} 0 , {SYS_dup3} @0 2 0", libc::SYS_socket);
    for backend in BACKENDS {
        for (hidden, script) in [
            ("", format!("syscalls {unlink} 2>&-")),
            ("", format!("syscalls {unlink} 2< other")),
            ("pidfd-getfd", format!("syscalls {unlink} 2< other")),
            ("pidfd-getfd", format!("syscalls {socket} , {unlink}")),
        ] {
            let run = Run::hiding(hidden, backend, &["--refuse", "remove"], &script);
            assert_eq!(run.stderr, REFUSAL, "{backend} {hidden}: {script}");
            assert_eq!(fs::read_to_string(run.folder.join("other")).unwrap(), "other\n");
        }
    }
}

#[test]
fn the_floor_holds_what_the_handler_allows() {
    let script =
        "mv full/kept full/inner/ && echo moved; rm -f old; true > other; mkdir new; cat old other";
    for backend in BACKENDS {
        let run = Run::traced(backend, &["--root", "$D/full", "--root", "$D/missing"], script);
        assert_eq!(run.stdout, "moved\n0123456789\nother\n", "{backend}");
        assert_eq!(run.stderr.matches("Permission denied").count(), 3, "{}", run.stderr);
    }
}

#[test]
fn inherited_output_can_be_opened_again_outside_the_roots() {
    let script = r#""$TRACE_CALLS" --root full -- sh -c 'echo a > /dev/stdout; echo b > /dev/fd/5' \
        > out 5> five; cat out five"#;
    assert_eq!(Run::bare(script).stdout, "a\nb\n");
}

#[test]
fn a_hidden_file_cannot_be_read_by_any_name() {
    let script = "cat old link; ln old full/alias; cat full/alias other full/kept";
    for backend in BACKENDS {
        let run = Run::traced(backend, &["--root", "$D/full", "--hide", "$D/old"], script);
        assert_eq!(run.stdout, "other\nkept\n", "{backend}");
    }
}

#[test]
fn the_supervisor_can_make_a_call_that_the_floor_would_refuse() {
    let script = "umask 027; mkdir old.lock; echo new > old.tmp; mv old.tmp old; echo more >> old
        ln old old.bak; ln -s old old.link; rm old.bak; rmdir old.lock; truncate -s 6 old; cat old.link
        echo no > other";
    for backend in BACKENDS {
        let run = Run::traced(backend, &["--root", "$D/full", "--perform", "/old"], script);
        assert_eq!(run.stdout, "new\nmo", "{backend}: {}", run.stderr);
        assert_eq!(run.stderr.lines().count(), 1, "{backend}: {}", run.stderr);
        let mode = fs::metadata(run.folder.join("old")).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o640);
        assert!(!run.folder.join("old.lock").exists() && !run.folder.join("old.bak").exists());
    }
}

#[test]
fn a_performed_open_gives_the_lowest_descriptor_with_its_flags() {
    let open = |flags| format!("{} {AT_FDCWD} =old {}", libc::SYS_openat, libc::O_WRONLY | flags);
    let get =
        |fd| format!("{0} {fd} {1} , {0} {fd} {2}", libc::SYS_fcntl, libc::F_GETFD, libc::F_GETFL);
    let calls = [open(libc::O_APPEND), open(libc::O_CLOEXEC), get("@0"), get("@1"), open(0)];
    let script = format!("syscalls {}", calls.join(" , "));
    for backend in BACKENDS {
        let run = Run::traced(backend, &["--root", "$D/full", "--perform", "/old"], &script);
        assert_eq!(run.stdout, Run::bare(&script).stdout, "{backend}");
    }
}

#[test]
fn under_ptrace_a_program_that_is_swapped_in_never_runs() {
    let script = "cp /bin/true 1; cp /bin/mkdir 2; swap 200 marker";
    let run = Run::traced("ptrace", &["--refuse", "exec $D/2"], script);
    assert!(run.stderr.contains(REFUSAL) && !run.folder.join("marker").exists());
}
