//! Every spelling of a call makes its event, and a call that changes nothing makes none.

use libc::*;

use crate::support::{BACKENDS, Run, check};

/// A call of the program `syscalls`.
macro_rules! calls {
    ($($text:tt)+) => { &format!("syscalls {}", format!($($text)+)) };
}

const CWD: i32 = AT_FDCWD;
const CREATE: i32 = O_WRONLY | O_CREAT;
const SYS_SETXATTRAT: i64 = 463;
const SYS_REMOVEXATTRAT: i64 = 466;
const SYS_FILE_SETATTR: i64 = 469;

#[test]
fn opens() {
    let exclusive = CREATE | O_EXCL;
    for (path, flags, expected) in [
        ("new", CREATE, Some("create File $D/new")),
        ("new", O_RDONLY | O_CREAT, Some("create File $D/new")),
        ("new", O_WRONLY, None),
        ("new/", CREATE, None),
        ("missing/new", CREATE, None),
        ("old", O_RDONLY, None),
        ("old", O_RDONLY | O_CREAT, None),
        ("old", O_RDWR, Some("write InPlace $D/old")),
        ("old", O_WRONLY | O_APPEND, Some("write Append $D/old")),
        ("old", O_RDONLY | O_TRUNC, Some("write Truncate(0) $D/old")),
        ("old", O_WRONLY | O_APPEND | O_TRUNC, Some("write Truncate(0) $D/old")),
        ("old", exclusive, None),
        ("old/", O_WRONLY, None),
        ("full", O_WRONLY, None),
        ("full", O_WRONLY | O_TMPFILE, None),
        ("link", O_WRONLY, Some("write InPlace $D/old via $D/link")),
        ("link", O_WRONLY | O_NOFOLLOW, None),
        ("dangling", CREATE, Some("create File $D/nowhere via $D/dangling")),
        ("dangling", exclusive, None),
    ] {
        let expected = expected.as_slice();
        let mode = if flags & O_CREAT != 0 { 0o600 } else { 0 };
        check(calls!("{SYS_openat} {CWD} ={path} {flags} {mode}"), expected);
        check(calls!("{SYS_openat2} {CWD} ={path} {{{flags}:{mode}:0}} 24"), expected);
    }
}

#[test]
fn openat2_can_take_a_folder_for_the_root() {
    let open = format!("{SYS_openat2} @0 =/../kept {{{O_WRONLY}:0:{RESOLVE_IN_ROOT}}} 24");
    check(calls!("{SYS_openat} {CWD} =full {O_PATH} , {open}"), &["write InPlace $D/full/kept"]);
}

#[test]
fn making_and_removing() {
    check(calls!("{SYS_mkdirat} {CWD} =new/ 0700"), &["create Directory $D/new"]);
    check(calls!("{SYS_mkdirat} {CWD} =dangling 0700 , {SYS_mkdirat} {CWD} =full/. 0700"), &[]);
    check(calls!("{SYS_mknodat} {CWD} =new {S_IFIFO}"), &["create Fifo $D/new"]);
    check(calls!("{SYS_symlinkat} =old {CWD} =new"), &["create Symlink $D/new"]);
    let socket = format!("{SYS_socket} {AF_UNIX} {SOCK_STREAM} 0");
    check(calls!("{socket} , {SYS_bind} @0 unix:new 110"), &["create Socket $D/new"]);
    check(calls!("{socket} , {SYS_bind} @0 unix: 2"), &[]);
    for (path, flags, expected) in [
        ("old", 0, Some("remove $D/old")),
        ("link", 0, Some("remove $D/link")),
        ("empty/", AT_REMOVEDIR, Some("remove $D/empty")),
        ("empty/.", AT_REMOVEDIR, None),
        ("empty", 0, None),
        ("full", AT_REMOVEDIR, None),
        ("old", AT_REMOVEDIR, None),
        ("shortcut/", AT_REMOVEDIR, None),
        ("missing", 0, None),
    ] {
        check(calls!("{SYS_unlinkat} {CWD} ={path} {flags}"), expected.as_slice());
    }
}

#[test]
fn renames_and_links() {
    for (from, to, flags, expected) in [
        ("old", "new", 0, Some("rename $D/old to $D/new")),
        ("old", "link", 0, Some("rename $D/old over $D/link")),
        ("full/", "empty", 0, Some("rename $D/full over $D/empty")),
        ("old", "full", RENAME_EXCHANGE, Some("rename $D/old with $D/full")),
        ("old", "new", RENAME_EXCHANGE, None),
        ("old", "other", RENAME_NOREPLACE, None),
        ("old", "old", 0, None),
        ("old", "empty", 0, None),
        ("empty", "full", 0, None),
        ("full", "full/inner/new", 0, None),
        ("missing", "old", 0, None),
    ] {
        check(calls!("{SYS_renameat2} {CWD} ={from} {CWD} ={to} {flags}"), expected.as_slice());
    }
    check(calls!("{SYS_linkat} {CWD} =link {CWD} =new 0"), &["link $D/link as $D/new"]);
    let followed = ["link $D/old via $D/link as $D/new"];
    check(calls!("{SYS_linkat} {CWD} =link {CWD} =new {AT_SYMLINK_FOLLOW}"), &followed);
    check(calls!("{SYS_linkat} {CWD} =old {CWD} =other 0"), &[]);
    let nameless =
        format!("{SYS_openat} {CWD} =. {} 0600 , {SYS_dup3} @0 9 0", O_WRONLY | O_TMPFILE);
    let link = format!("{SYS_linkat} {CWD} =/proc/self/fd/9 {CWD} =new {AT_SYMLINK_FOLLOW}");
    check(calls!("{nameless} , {link}"), &["link nameless as $D/new"]);
}

#[test]
fn truncation() {
    check(calls!("{SYS_truncate} =link 3"), &["write Truncate(3) $D/old via $D/link"]);
    let (open, opened) = (format!("{SYS_openat} {CWD} =old {O_RDWR}"), "write InPlace $D/old");
    check(calls!("{open} , {SYS_ftruncate} @0 4"), &[opened, "write Truncate(4) $D/old"]);
    let punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    check(calls!("{open} , {SYS_fallocate} @0 {punch} 2 4"), &[opened, "write Truncate(2) $D/old"]);
    check(calls!("{open} , {SYS_fallocate} @0 0 0 4096"), &[opened]);
    let unlink = format!("{SYS_unlinkat} {CWD} =old 0");
    check(calls!("{open} , {unlink} , {SYS_ftruncate} @0 0"), &[opened, "remove $D/old"]);
    check(calls!("{SYS_memfd_create} =name 0 , {SYS_ftruncate} @0 9"), &[]);
}

#[test]
fn attributes() {
    let open = format!("{SYS_openat} {CWD} =old {O_RDONLY}");
    let (mode, owner, extended) = ("set Mode $D/old", "set Owner $D/old", "set Extended $D/old");
    check(calls!("{SYS_fchmodat} {CWD} =link 0700"), &["set Mode $D/old via $D/link"]);
    check(calls!("{open} , {SYS_fchmodat2} @0 = 0700 {AT_EMPTY_PATH}"), &[mode]);
    check(calls!("{open} , {SYS_fchmod} @0 0700 , {SYS_fchmod} @0 0700"), &[mode]);
    check(calls!("{open} , {SYS_fchown} @0 -1 -1 , {SYS_fchown} @0 4321 -1"), &[owner]);
    check(calls!("{SYS_fchownat} {CWD} =link -1 -1 {AT_SYMLINK_NOFOLLOW}"), &["set Owner $D/link"]);
    for (set, remove, file) in [
        (SYS_setxattr, SYS_removexattr, "=old"),
        (SYS_lsetxattr, SYS_lremovexattr, "=old"),
        (SYS_fsetxattr, SYS_fremovexattr, "@0"),
    ] {
        let both = format!("{set} {file} =user.a =b 1 0 , {remove} {file} =user.a");
        check(calls!("{open} , {both}"), &[extended; 2]);
    }
    let set = format!("{SYS_SETXATTRAT} {CWD} =old 0 =user.a {{=b:1}} 16");
    check(
        calls!("{open} , {set} , {SYS_REMOVEXATTRAT} @0 0 {AT_EMPTY_PATH} =user.a"),
        &[extended; 2],
    );
    check(calls!("{SYS_FILE_SETATTR} {CWD} =old {{0}} 24 0"), &[extended]);
    check(calls!("{open} , {SYS_ioctl} @0 {FS_IOC_SETVERSION} {{1}}"), &[extended]);
    check(calls!("{open} , {SYS_ioctl} @0 {FS_IOC_GETFLAGS} {{0}}"), &[]);
    check(calls!("{SYS_fchmod} 1 0700 , {SYS_fchmod} 99 0700 , {SYS_fchmod} {CWD} 0700"), &[]);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn legacy_calls() {
    for (call, expected) in [
        (format!("{SYS_open} =old {O_WRONLY}"), "write InPlace $D/old"),
        (format!("{SYS_creat} =old 0600"), "write Truncate(0) $D/old"),
        (format!("{SYS_unlink} =old"), "remove $D/old"),
        (format!("{SYS_rmdir} =empty"), "remove $D/empty"),
        (format!("{SYS_rename} =old =new"), "rename $D/old to $D/new"),
        (format!("{SYS_renameat} {CWD} =old {CWD} =new"), "rename $D/old to $D/new"),
        (format!("{SYS_link} =old =new"), "link $D/old as $D/new"),
        (format!("{SYS_symlink} =old =new"), "create Symlink $D/new"),
        (format!("{SYS_mkdir} =new 0700"), "create Directory $D/new"),
        (format!("{SYS_mknod} =new 0600"), "create File $D/new"),
        (format!("{SYS_chmod} =old 0700"), "set Mode $D/old"),
        (format!("{SYS_chown} =link -1 -1"), "set Owner $D/old via $D/link"),
        (format!("{SYS_lchown} =link -1 -1"), "set Owner $D/link"),
    ] {
        check(calls!("{call}"), &[expected]);
    }
}

#[test]
fn the_kernel_ignores_high_bits_and_so_do_we() {
    let high = 1_i64 << 40;
    let (number, folder) = (SYS_openat | high, i64::from(CWD as u32) | high);
    let flags = i64::from(O_WRONLY) | high;
    check(calls!("{number} {folder} =old {flags}"), &["write InPlace $D/old"]);
}

#[test]
fn bad_pointers_and_long_paths_fail_as_they_do_bare() {
    let long = "x/".repeat(2048);
    check(
        calls!("{SYS_unlinkat} {CWD} 8 0 , {SYS_unlinkat} {CWD} 0 0 , {SYS_unlinkat} 99 =old 0"),
        &[],
    );
    check(calls!("{SYS_mkdirat} {CWD} ={long} 0700 , {SYS_execve} =script 8 0"), &[]);
}

#[test]
fn execs() {
    let open = format!("{SYS_openat} {CWD} =. {O_PATH} , {SYS_openat} {CWD} =script {O_PATH}");
    for (call, expected) in [
        (format!("{SYS_execve} =script {{=a:=b}} 0"), Some(r#"["a", "b"]"#)),
        (format!("{SYS_execve} =script 0 0"), Some("[]")),
        (format!("{SYS_execveat} @0 =script {{=a}} 0 0"), Some(r#"["a"]"#)),
        (format!("{SYS_execveat} @1 = {{=a}} 0 {AT_EMPTY_PATH}"), Some(r#"["a"]"#)),
        (format!("{SYS_execve} =missing {{=a}} 0"), None),
        (format!("{SYS_execve} =old {{=a}} 0"), None),
        (format!("{SYS_execve} =full {{=a}} 0"), None),
        (format!("thread {SYS_execve} =script {{=a}} 0"), Some(r#"["a"]"#)),
    ] {
        for backend in BACKENDS {
            let run = Run::traced(backend, &[], calls!("{open} , {call}"));
            let expected = expected.map(|argv| format!("exec $D/script in $D {argv}"));
            assert_eq!(run.lines(&["exec"])[2..], *expected.as_slice(), "{backend}: {call}");
        }
    }
}

#[test]
fn a_program_behind_symlinks_goes_by_its_real_path() {
    let script = "cp script full/other; ln -s script one; ln -s $PWD/one full/two; ./one; full/two
        ln -sf full/../full/other one; full/two
        ln -sf /proc/self/cwd/other one; (cd full; ./two)
        ln -sf missing one; ./one 2>&-; ln -sf full one; ./one 2>&-; true";
    for backend in BACKENDS {
        let run = Run::traced(backend, &[], script);
        let execs = run.lines(&["exec"]);
        let programs = execs.iter().filter_map(|it| it.strip_prefix("exec $D/")?.split(' ').next());
        let expected = ["script", "script", "full/other", "full/other"];
        assert_eq!(programs.collect::<Vec<_>>(), expected, "{backend}");
    }
}

#[test]
fn argv_is_read_whole() {
    let script = r#"long=$(head -c 120000 /dev/zero | tr '\0' x)
        ./script $long $long $long $(seq 50000) "$(printf '\377')" ''"#;
    for backend in BACKENDS {
        let run = Run::traced(backend, &[], script);
        let execs = run.lines(&["exec"]);
        let last = execs.last().unwrap();
        assert_eq!(last.matches(&"x".repeat(120_000)).count(), 3);
        assert!(last.ends_with(r#""49999", "50000", "\xFF", ""]"#), "{backend}");
        assert_eq!(execs.iter().filter(|line| line.contains("50000\", ")).count(), 1);
    }
}
