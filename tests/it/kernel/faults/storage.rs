//! The ledger cannot be written.

use std::fs;

use crate::programs::Live;
use crate::support::{EDWARD, Scratch};

const NO_WAIT: [&str; 2] = ["--pause-timeout", "0s"];
const DESTROY: &str = "echo ready; read x < ../tmp/go; true > found; rm found; sleep 100";

fn scene() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("found", "x".repeat(300_000));
    scratch.shell("mkfifo ../tmp/go");
    scratch
}

#[track_caller]
fn refuses_and_pauses(scratch: &Scratch, mut live: Live, fault: impl FnOnce(), cause: &str) {
    live.wait_for("ready");
    fault();
    fs::write(scratch.tmp.join("go"), "\n").unwrap();
    live.finish().exits(75).says("LEDGER-UNWRITABLE").says(cause);
    assert_eq!(scratch.read("found").len(), 300_000);
}

#[test]
fn the_state_folder_goes_away() {
    let scratch = scene();
    let live = Live::run(&scratch, &NO_WAIT, DESTROY);
    let remove = || {
        crate::support::wait_until("it is removed", || fs::remove_dir_all(&scratch.state).is_ok())
    };
    refuses_and_pauses(&scratch, live, remove, scratch.state.to_str().unwrap());
}

#[test]
fn a_file_size_limit_stops_the_save() {
    let scratch = scene();
    let mut command = scratch.command("sh");
    command.args(["-c", "ulimit -f 200; exec \"$@\"", "sh", EDWARD, "run"]).args(NO_WAIT);
    let live =
        Live::start(&scratch, command.args(["--", "sh", "-c", &DESTROY.replace("rm found;", "")]));
    refuses_and_pauses(&scratch, live, || (), "too large");
}

#[test]
#[ignore = "needs unshare and user namespaces; run by cargo xtask suite"]
fn the_disk_fills() {
    let scratch = scene();
    let small_disk =
        "mkdir ../state; mount -t tmpfs -o size=4m,mode=700 none ../state; mkfifo ../tmp/fill
        (read x < ../tmp/fill; cat /dev/zero > ../state/ballast; echo > ../tmp/fill) & exec \"$@\"";
    let mut command = scratch.command("unshare");
    command.args(["-rm", "sh", "-c", small_disk, "sh", EDWARD, "run"]).args(NO_WAIT);
    let live = Live::start(&scratch, command.args(["--", "sh", "-c", DESTROY]));
    let fill = || {
        fs::write(scratch.tmp.join("fill"), "\n").unwrap();
        fs::read(scratch.tmp.join("fill")).unwrap();
    };
    refuses_and_pauses(&scratch, live, fill, "No space left");
}
