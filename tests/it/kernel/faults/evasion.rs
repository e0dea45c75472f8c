//! Ways around the check: races, other entries to the kernel, and processes that cannot be read.

use super::{count, faults, protection};
use crate::support::{EDWARD, Outcome, Scratch};

#[test]
fn a_raced_path_writes_nothing_outside_the_roots() {
    for race in ["flip", "swap"] {
        let scratch = Scratch::outside_tmp();
        let (inside, outside) = (scratch.path("inside"), scratch.root.join("outside"));
        scratch.write(&outside, "");
        let (times, paths) = (count(2_000, 100_000), format!("{inside:?} {outside:?}"));
        // With the floor missing there is no such promise, and edward has to say so.
        let outcome = scratch.run(
            &["--floor", "require"],
            &format!(": > inside; {} {race} {times} {paths}", faults()),
        );
        if outcome.code == Some(125) {
            outcome.says("--floor require cannot be met");
        } else {
            assert_eq!(outcome.exits(0).stdout.trim(), scratch.read(inside).len().to_string());
        }
        assert_eq!(scratch.read(outside), "", "{race}");
    }
}

#[test]
fn no_side_door_to_the_kernel_is_open() {
    let scratch = Scratch::new();
    scratch.write(".env", "kept");
    let outcome = scratch.run(&["--floor", "off"], &format!("{} doors .env", faults())).exits(0);
    assert!(outcome.stdout.starts_with("io_uring ENOSYS\nlistener EBUSY\n"), "{outcome:#?}");
    assert!(outcome.stdout.lines().skip(2).all(|line| line.ends_with(" ENOSYS")), "{outcome:#?}");
    assert_eq!(scratch.read(".env"), "kept");
}

#[test]
#[ignore = "needs node; run by cargo xtask suite"]
fn node_works_without_io_uring() {
    let scratch = Scratch::new();
    let source = "const fs = require('fs/promises'), { execSync } = require('child_process');
        Promise.all([...Array(200).keys()].map(n => fs.writeFile(`f${n}`, 'x')))
            .then(() => console.log(`${execSync('cat f* | wc -c')}`.trim()));";
    scratch.write("main.js", source);
    assert_eq!(with_tools(&scratch, "UV_USE_IO_URING=1 node main.js"), "200\n");
}

#[test]
#[ignore = "needs go; run by cargo xtask suite"]
fn go_works_under_its_own_preemption() {
    let scratch = Scratch::new();
    let source = r#"package main
import ("fmt"; "os"; "os/exec"; "runtime"; "sync")
func main() {
    var all sync.WaitGroup
    go func() { for { runtime.GC() } }()
    for n := 0; n < 200; n++ {
        all.Add(1)
        go func(name string) {
            defer all.Done()
            if err := os.Mkdir(name, 0700); err != nil { panic(err) }
        }(fmt.Sprint("d", n))
    }
    all.Wait()
    count, _ := exec.Command("sh", "-c", "ls -d d* | wc -l").Output()
    fmt.Print(string(count))
}"#;
    scratch.write("main.go", source);
    assert_eq!(with_tools(&scratch, "go run main.go"), "200\n");
}

fn with_tools(scratch: &Scratch, script: &str) -> String {
    let mut command = scratch.command(EDWARD);
    command.env("PATH", std::env::var_os("PATH").unwrap()).args(["run", "--", "sh", "-c", script]);
    let outcome = Outcome::of(&mut command).exits(0);
    assert_eq!(scratch.rules("block"), [""; 0]);
    outcome.stdout
}

#[test]
fn a_process_that_cannot_be_inspected_has_only_the_floor() {
    for floor in ["auto", "off"] {
        let scratch = Scratch::outside_tmp();
        // Root could read it anyway, but for the capabilities that a container takes away.
        let mut command = scratch.command(faults());
        command.args(["docker", EDWARD, "run", "--floor", floor, "--"]);
        let outcome =
            Outcome::of(command.args([&faults(), "opaque", "inside", "../outside"])).exits(0);
        let (said, action) = match protection(&scratch)["floor"].as_bool().unwrap() {
            true => ("inside ok\noutside EACCES\n", "watch"),
            false => ("inside EPERM\noutside EPERM\n", "block"),
        };
        assert_eq!(outcome.stdout, said, "{outcome:#?}");
        assert_eq!(scratch.rules(action), ["PROC-UNREADABLE"]);
    }
}
