//! An event carries the real path, as the caller would reach it.

use libc::{AT_FDCWD, O_PATH, SYS_chdir, SYS_dup3, SYS_openat, SYS_unlinkat};

use crate::support::{BACKENDS, Run, check};

#[test]
fn dots_slashes_and_symlinks() {
    for (path, expected) in [
        ("./full//./kept", "$D/full/kept"),
        ("full/inner/../../old", "$D/old"),
        ("../work/old", "$D/old"),
        ("/../..$D/old", "$D/old"),
        ("shortcut/../kept", "$D/full/kept"),
        ("/proc/self/cwd/old", "$D/old"),
        ("/proc/thread-self/root$D/old", "$D/old"),
    ] {
        check(&format!(": >> {path}"), &[&format!("write Append {expected}")]);
    }
    check("true >> missing/../old; true >> old/../other; true >> old/.", &[]);
    check("cd /; : >> \"${D#/}/old\"", &["write Append $D/old"]);
    check("ln -s loop loop; true > loop", &["create Symlink $D/loop"]);
}

#[test]
fn names_that_are_not_text_or_look_deleted() {
    let odd = edward_core::text::escape(b"a\xff b");
    check(r#": > "$(printf 'a\377 b')""#, &[&format!("create File $D/{odd}")]);
    let expected = ["create Directory $D/x (deleted)", "create File $D/x (deleted)/new"];
    check("mkdir 'x (deleted)'; cd x*; : > new", &expected);
    check("cd empty; rmdir ../empty; : >> ../old", &["remove $D/empty", "write Append $D/old"]);
}

#[test]
fn descriptors_lead_to_their_files() {
    for backend in BACKENDS {
        let script = "exec 7< old 8< full; : > /dev/fd/7; : >> /proc/self/fd/8/kept
            (echo > /dev/stdout) >> other; echo | cat > /dev/stdout; echo > /dev/stderr
            rm old; : > /dev/fd/7";
        let run = Run::traced(backend, &[], script);
        let changes = run.changes();
        let changes: Vec<_> =
            changes.iter().map(|line| line.split(" via ").next().unwrap()).collect();
        let expected = [
            "write Truncate(0) $D/old",
            "write Append $D/full/kept",
            "write Append $D/other",
            "write Truncate(0) $D/other",
            "remove $D/old",
        ];
        assert_eq!(changes, expected, "{backend}");
    }
}

#[test]
fn proc_self_is_the_caller() {
    for backend in BACKENDS {
        let run = Run::traced(backend, &[], "echo $$; echo name > /proc/self/comm");
        assert_eq!(run.changes(), [format!("write Truncate(0) /proc/{}/comm", run.stdout.trim())]);
    }
}

#[test]
fn an_answer_is_never_stale() {
    let renamed =
        ["write Append $D/full/kept", "rename $D/full to $D/new", "write Append $D/new/kept"];
    check("cd full; : >> kept; mv ../full ../new; : >> kept", &renamed);
    let swapped = "cd full; : >> inner/a; mv inner ../moved; ln -s .. inner; : >> inner/old";
    let expected = [
        "create File $D/full/inner/a",
        "rename $D/full/inner to $D/moved",
        "create Symlink $D/full/inner",
        "write Append $D/old",
    ];
    check(swapped, &expected);

    let open = |path| format!("{SYS_openat} {AT_FDCWD} ={path} {O_PATH}");
    let unlink = |folder: i32, path| format!("{SYS_unlinkat} {folder} ={path} 0");
    let reused = [
        open("."),
        open("full"),
        format!("{SYS_dup3} @0 9 0"),
        unlink(9, "old"),
        format!("{SYS_dup3} @1 9 0"),
        unlink(9, "kept"),
    ];
    check(&format!("syscalls {}", reused.join(" , ")), &["remove $D/old", "remove $D/full/kept"]);
    let moved =
        [unlink(AT_FDCWD, "old"), format!("thread {SYS_chdir} =full"), unlink(AT_FDCWD, "kept")];
    check(&format!("syscalls {}", moved.join(" , ")), &["remove $D/old", "remove $D/full/kept"]);
}

#[test]
fn a_folder_that_is_being_filled_is_looked_at_anew() {
    let fill = ": > full/inner/a; : > full/inner/b";
    let filled = ["create File $D/full/inner/a", "create File $D/full/inner/b"];
    let moved = "rename $D/full/inner to $D/moved";
    for (then, expected) in [
        (": >> full/inner/a", &["write Append $D/full/inner/a"][..]),
        (": >> full/inner/../kept", &["write Append $D/full/kept"]),
        (
            "ln -s ../../old full/inner/c; : >> full/inner/c",
            &["create Symlink $D/full/inner/c", "write Append $D/old via $D/full/inner/c"],
        ),
        ("mv full/inner moved; true > full/inner/c", &[moved]),
        (
            "mv full/inner moved; ln -s ../empty full/inner; : > full/inner/c",
            &[moved, "create Symlink $D/full/inner", "create File $D/empty/c"],
        ),
    ] {
        check(&format!("{fill}; {then}"), &[&filled, expected].concat());
    }
    let mkdir = |path| format!("{} {AT_FDCWD} ={path} 0700", libc::SYS_mkdirat);
    let rename = format!("{} {AT_FDCWD} =full {AT_FDCWD} =new 0", libc::SYS_renameat2);
    let script = format!("syscalls {} , {rename} , {}", mkdir("full/a"), mkdir("full/b"));
    check(&script, &["create Directory $D/full/a", "rename $D/full to $D/new"]);
}

#[test]
fn a_symlink_to_a_folder_is_followed_anew() {
    let (first, removed) = ("create File $D/full/inner/a", "remove $D/shortcut");
    for (then, expected) in [
        ("ln -s empty shortcut", &["create Symlink $D/shortcut", "create File $D/empty/b"][..]),
        ("mkdir shortcut", &["create Directory $D/shortcut", "create File $D/shortcut/b"]),
        ("true", &[]),
    ] {
        let script = format!("true > shortcut/a; rm shortcut; {then}; true > shortcut/b");
        check(&script, &[&[first, removed], expected].concat());
    }
}

#[test]
fn only_the_mode_of_the_file_just_made_is_part_of_making_it() {
    let open = |path, flags| format!("{SYS_openat} {AT_FDCWD} ={path} {flags} 0600");
    let opens = format!("{} , {}", open("old", 0), open("new", libc::O_CREAT | libc::O_WRONLY));
    let chmod = |opened| format!("{} @{opened} 0700", libc::SYS_fchmod);
    check(&format!("syscalls {opens} , {}", chmod(1)), &["create File $D/new"]);
    check(
        &format!("syscalls {opens} , {} , {}", chmod(0), chmod(1)),
        &["create File $D/new", "set Mode $D/old", "set Mode $D/new"],
    );
}

/// The links of a thread that keeps calling stay open.
#[test]
fn an_answer_is_never_stale_for_a_busy_thread() {
    let busy = "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do true 2>&- >> missing/a; done";
    let script = format!("{busy}; : >> old; cd full; : >> kept; cd ..; : >> other");
    let expected = ["write Append $D/old", "write Append $D/full/kept", "write Append $D/other"];
    check(&script, &expected);

    let open = |path, flags| format!("{SYS_openat} {AT_FDCWD} ={path} {flags}");
    let reuse = |opened| format!("{SYS_dup3} @{opened} 9 0");
    let unlink = |path| format!("{SYS_unlinkat} 9 ={path} 0");
    let chmod = |mode| format!("{} 9 {mode}", libc::SYS_fchmod);
    let calls = [
        &[open(".", O_PATH), open("full", O_PATH), open("other", 0), open("script", 0), reuse(0)][..],
        &vec![unlink("missing"); 12],
        &[
            unlink("old"),
            reuse(1),
            format!("{} {AT_FDCWD} =full {AT_FDCWD} =new 0", libc::SYS_renameat2),
        ],
        &[unlink("kept"), reuse(2), chmod("0600"), reuse(3), chmod("0600"), chmod("0600")],
        &[format!("{} 9", libc::SYS_close), unlink("other"), chmod("0700")],
    ];
    let expected = [
        "remove $D/old",
        "rename $D/full to $D/new",
        "remove $D/new/kept",
        "set Mode $D/other",
        "set Mode $D/script",
    ];
    check(&format!("syscalls {}", calls.concat().join(" , ")), &expected);
}

#[test]
fn folders_deeper_than_path_max() {
    let name = "d".repeat(250);
    let descend = format!("{} {AT_FDCWD} ={name} 0700 , {SYS_chdir} ={name} , ", libc::SYS_mkdirat);
    let expected: Vec<_> = (1..=20)
        .map(|depth| format!("create Directory $D{}", format!("/{name}").repeat(depth)))
        .collect();
    let expected: Vec<_> = expected.iter().map(String::as_str).collect();
    check(&format!("syscalls {}", descend.repeat(20)), &expected);
}

#[test]
#[ignore = "needs unshare and user namespaces; run by cargo xtask suite"]
fn other_roots_and_mounts_are_translated() {
    let root = format!(
        "unshare -r syscalls {} =full , {SYS_unlinkat} {AT_FDCWD} =/../kept 0",
        libc::SYS_chroot
    );
    let mounts = "unshare -rm sh -ec 'mount -n --bind full empty; mount -n --bind old other
        mount -n -t tmpfs none full; : > full/private; : >> empty/kept; cd empty; : > new; : >> ../other'";
    let pids = "unshare -rpf --mount-proc sh -ec 'exec 7< old; : >> /proc/self/fd/7; kill -USR1 1'";
    for (script, expected) in [
        (&root[..], &["remove $D/full/kept"][..]),
        (mounts, &["write Append $D/full/kept", "create File $D/full/new", "write Append $D/old"]),
        (pids, &["write Append $D/old"]),
    ] {
        for backend in BACKENDS {
            let run = Run::traced(backend, &[], script);
            let changes = run.changes();
            let changes = changes.iter().map(|line| line.split(" via ").next().unwrap());
            let changes: Vec<_> = changes.filter(|line| !line.contains(" /proc/")).collect();
            assert_eq!((run.code, &changes[..]), (Some(0), expected), "{backend}: {}", run.stderr);
        }
    }
}
