//! Where the kernel gives edward too little, or offers a way around it, nothing passes unseen.

use crate::programs::{Live, program};
use crate::support::{EDWARD, Outcome, Scratch};

#[test]
fn a_files_flags_can_be_changed_only_inside_the_write_roots() {
    let scratch = Scratch::outside_tmp();
    scratch.write("inside", "");
    scratch.write("../outside", "");
    let set_flags = |path| scratch.run(&[], &format!("{} {path}", program("set_flags"))).stdout;
    assert_eq!(set_flags("inside"), "passed\n".repeat(3));
    assert_eq!(set_flags("../outside"), "refused\n".repeat(3));
}

#[test]
fn with_few_descriptors_nothing_is_run() {
    let scratch = Scratch::new();
    scratch.write("found", "the user's");
    for limit in [16, 20, 24, 64] {
        let script = format!("ulimit -n {limit}; exec \"$0\" run -- rm found");
        Outcome::of(scratch.command("sh").args(["-c", &script, EDWARD])).exits(125).says("ulimit");
    }
    assert!(scratch.exists("found"));
}

#[test]
fn a_call_that_cannot_be_inspected_for_want_of_descriptors_is_refused() {
    let scratch = Scratch::new();
    scratch.write("folder/found", "the user's");
    let script = "echo ready; until [ -e go ]; do :; done; : > folder/found; echo passed";
    let mut live = Live::run(&scratch, &[], script);
    live.wait_for("ready");
    scratch.shell(&format!("prlimit --pid {} --nofile=3:3", live.child.id()));
    scratch.write("go", "");
    live.finish().says("could not inspect: Too many open files");
    assert_eq!(scratch.read("folder/found"), "the user's");
}

#[test]
fn a_listener_inside_the_run_is_told_why_it_fails() {
    let scratch = Scratch::new();
    let outcome = scratch.run(&[], &format!("{} doors missing", program("faults")));
    assert!(outcome.says("refused a seccomp listener").stdout.contains("listener EBUSY"));
}
