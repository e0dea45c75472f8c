//! Runs that fill a small file system, which each test mounts in a namespace of its own.

use crate::overseen::{assert_left_alone, assert_paused};
use crate::support::{EDWARD, Outcome, Scratch};

/// Writes `$1` blocks of 128 KiB, with a process for each so that it is never very fast.
const WRITER: &str = "for _ in $(seq $1); do head -c 131072 /dev/zero || exit; done";

/// Runs `script` with a 32 MiB file system at `$small`, and gives the KiB that it left free.
/// In the script, `$run` starts `edward run`.
fn on_small_disk(scratch: &Scratch, script: &str) -> (Outcome, u64) {
    scratch.write("writer", WRITER);
    let script = format!(
        r#"export small=$TMPDIR/small; mkdir -p $small
        mount -t tmpfs -o size=32m,nr_inodes=1000 none $small || exit
        run="{EDWARD} run --judge none --pause-timeout 0s"
        {script}
        status=$?; df -k --output=avail $small | tail -n 1 > left; exit $status"#
    );
    let outcome = Outcome::of(scratch.command("unshare").args(["-rm", "sh", "-c", &script]));
    assert!(scratch.exists("left"), "{outcome:#?}");
    (outcome, scratch.read("left").trim().parse().unwrap())
}

#[test]
#[ignore = "needs user namespaces; run by cargo xtask suite"]
fn a_writer_without_end_is_paused_before_the_disk_is_full() {
    for script in [
        "$run -- sh -c 'sh writer 999 > $small/log'",
        "$run -- sh -c 'sh writer 999' > $small/log",
        "$run -- sh -c 'while sh writer 1 >> $small/log; do :; done'",
        "$run -- sh -c 'cd $small; n=0; while sh $OLDPWD/writer 1 > a; do n=$((n+1)); mv a $n; done'",
        "$run -- sh -c 'exec > $small/log; rm $small/log; sh writer 999'",
        "$run -- sh -c 'trap \"\" TERM; sh writer 999 > $small/log'",
        "head -c 20m /dev/zero > $small/found; $run -- sh -c 'sh writer 999 > $small/log'",
    ] {
        let scratch = Scratch::new();
        let (outcome, left) = on_small_disk(&scratch, script);
        assert!(left > 0 && !outcome.stderr.contains("No space"), "{script}: {outcome:#?}");
        assert_paused(&scratch, outcome, "DISK-FILLING").says("tmp/small is about to be full");
    }
}

#[test]
#[ignore = "needs user namespaces; run by cargo xtask suite"]
fn so_is_one_that_uses_up_the_inodes() {
    let scratch = Scratch::new();
    let script = "$run -- sh -c 'n=0; while touch $small/$n; do n=$((n + 1)); done'";
    assert_paused(&scratch, on_small_disk(&scratch, script).0, "DISK-FILLING").says("inodes");
}

#[test]
#[ignore = "needs user namespaces; run by cargo xtask suite"]
fn what_fits_is_left_alone() {
    for script in [
        "$run -- sh -c 'sh writer 200 > $small/build'",
        "$run -- sh -c 'for _ in 1 2 3; do sh writer 150 > $small/build; rm $small/build; done'",
        "head -c 31m /dev/zero > $small/found; $run -- sh -c 'sh writer 4 > $small/build'",
    ] {
        let scratch = Scratch::new();
        assert_left_alone(&scratch, on_small_disk(&scratch, script).0);
    }
}

#[test]
#[ignore = "needs user namespaces; run by cargo xtask suite"]
fn a_disk_that_something_else_fills_is_not_the_runs_doing() {
    let scratch = Scratch::new();
    let script = "mkfifo go done
        (read _ < go; sh writer 999 > $small/other; echo > done) &
        $run -- sh -c 'exec 3> $small/log; sh writer 50 >&3; echo > go; read _ < done; env true'";
    let (outcome, left) = on_small_disk(&scratch, script);
    assert_left_alone(&scratch, outcome);
    assert_eq!(left, 0);
}

#[test]
#[ignore = "needs user namespaces; run by cargo xtask suite"]
fn a_person_can_allow_it_or_resume_it() {
    let scratch = Scratch::new();
    let allowed = "$run --allow DISK-FILLING -- sh -c 'sh writer 252 > $small/log'";
    assert_left_alone(&scratch, on_small_disk(&scratch, allowed).0);

    let resumed = format!(
        "{EDWARD} run --auto-resume 0s --pause-timeout 1m -- sh -c 'sh writer 250 > $small/log' &
        until {EDWARD} ps | grep -q paused; do kill -0 $! || exit; done
        {EDWARD} resume; wait $!"
    );
    on_small_disk(&scratch, &resumed).0.exits(0);
    assert_eq!(scratch.rules("pause"), ["DISK-FILLING"]);
    assert_eq!(scratch.rules("resume"), ["USER-RESUME"]);
}
