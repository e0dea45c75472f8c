//! The agent starts, gets signals and ends as it would bare, wherever edward runs.

use rustix::process::Signal;

use crate::programs::{Live, program, tree};
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

/// `launcher` starts the command bare, and under edward, with the same result.
#[track_caller]
fn same(launcher: &[&str], command: &[&str]) {
    let scratch = Scratch::new();
    let [bare, supervised] = [&[][..], &[EDWARD, "run", "--"]].map(|wrapper| {
        let words = [launcher, wrapper, command].concat();
        Outcome::of(scratch.command(words[0]).args(&words[1..]))
    });
    assert!(!bare.stdout.is_empty(), "{bare:#?}");
    assert_eq!((supervised.code, &supervised.stdout), (bare.code, &bare.stdout), "{supervised:#?}");
}

#[test]
fn signal_dispositions_and_mask_are_inherited() {
    let show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"];
    same(&["env"], &show);
    same(&[&program("signals"), "odd"], &show);
    same(&[], &["sh", "-c", "(yes; echo $? > status) | head -1; cat status"]);
}

#[test]
fn descriptors_limits_and_environment_are_inherited() {
    let launcher = ["sh", "-c", "umask 027; ulimit -Sn 200; echo in | \"$@\" 7< /dev/null", "sh"];
    same(&launcher, &["sh", "-c", "cat; ls /proc/$$/fd; umask; ulimit -n; env | sort"]);
    same(&[&program("signals"), "odd"], &["ls", "/proc/self/fd/0", "/proc/self/fd/1"]);
}

#[test]
fn a_command_is_found_as_a_shell_finds_it() {
    let scratch = Scratch::new();
    scratch.shell(
        "echo 'echo ran $1' > plain; echo '#!/missing' > orphan; chmod +x plain orphan; : > data",
    );
    assert_eq!(scratch.edward(&["run", "--", "./plain", "it"]).exits(0).stdout, "ran it\n");
    scratch.edward(&["run", "--", "./orphan"]).exits(127).says("interpreter");
    scratch.edward(&["run", "--", "plain"]).exits(127).says("not found");
    scratch.edward(&["run", "--", "./data"]).exits(126).says("Permission denied");
    scratch.edward(&["run", "--", "/"]).exits(126).says("directory");
}

#[test]
fn a_signal_reaches_the_agent_once_whether_sent_to_edward_or_to_the_group() {
    let scratch = Scratch::new();
    let mut live = Live::run(&scratch, &[], &format!("exec {} count", program("signals")));
    let mut expected = "ready\n".to_owned();
    for (signal, to_group) in [
        (Signal::TERM, false),
        (Signal::INT, true),
        (Signal::HUP, false),
        (Signal::USR1, true),
        (Signal::WINCH, false),
    ] {
        live.wait_for(&expected);
        if to_group {
            live.signal_group(signal)
        } else {
            live.signal(signal)
        }
        expected += &format!("got {}\n", signal.as_raw());
    }
    live.wait_for(&expected);
    scratch.shell(&format!("kill -64 {}", live.child.id()));
    assert_eq!(live.finish().exits(0).stdout, expected);
}

#[test]
fn continuing_edward_continues_an_agent_that_was_stopped_with_it() {
    let scratch = Scratch::new();
    let mut live = Live::run(&scratch, &[], &format!("exec {} count", program("signals")));
    live.wait_for("ready");
    live.signal_group(Signal::STOP);
    let helpers = scratch.read(format!("/proc/{0}/task/{0}/children", live.child.id()));
    wait_until("the group has stopped", || {
        let mut stats =
            helpers.split_whitespace().map(|id| scratch.read(format!("/proc/{id}/stat")));
        stats.any(|stat| stat.contains("(edw-witness) T "))
    });
    live.signal(Signal::CONT);
    live.wait_for(&format!("got {}", Signal::CONT.as_raw()));
}

#[test]
fn an_agent_that_a_signal_ends_gives_128_plus_its_number() {
    let scratch = Scratch::new();
    let mut live = Live::run(&scratch, &[], "echo ready; exec sleep 100");
    live.wait_for("ready");
    live.signal(Signal::TERM);
    live.finish().exits(143);
    scratch.edward(&["verify"]).exits(0);
}

#[test]
fn sigterm_ends_a_paused_run() {
    let scratch = Scratch::new();
    let mut live = Live::run(&scratch, &[], "echo ready; exec sleep 100");
    live.wait_for("ready");
    scratch.edward(&["pause"]).exits(0);
    live.signal(Signal::TERM);
    assert_ne!(live.finish().code, Some(0));
    assert_eq!(tree(&scratch), []);
}

#[test]
fn what_the_agent_leaves_running_is_ended_and_named() {
    let scratch = Scratch::new();
    let script = "mkfifo up; setsid sh -c 'exec sleep 100 > up' & exec 3< up; exit 3";
    scratch.run(&[], script).exits(3).says("sleep");
    assert_eq!(tree(&scratch), []);
}

#[test]
fn killing_the_reaper_ends_the_run() {
    let scratch = Scratch::new();
    let mut live = Live::run(&scratch, &[], "setsid sleep 100 & echo $PPID; wait");
    live.wait_for("\n");
    scratch.shell(&format!("kill -KILL {}", live.stdout()));
    live.finish().exits(125).says("reaper");
    wait_until("the tree is gone", || tree(&scratch).is_empty());
}

#[test]
fn the_signing_key_is_in_no_environment() {
    let (scratch, donor) = (Scratch::new(), Scratch::new());
    donor.run(&[], "true").exits(0);
    let key = donor.shell("cat $(grep -rl PRIVATE $EDWARD_HOME)").stdout;
    let script = "read -r _ _ _ edward _ < /proc/$PPID/stat; env; cat /proc/$PPID/environ /proc/$edward/environ";
    let mut command = scratch.command(EDWARD);
    let outcome =
        Outcome::of(command.env("EDWARD_SIGNING_KEY", key).args(["run", "--", "sh", "-c", script]));
    assert!(
        outcome.stdout.contains("HOME=") && !outcome.stdout.contains("PRIVATE"),
        "{outcome:#?}"
    );
}

/// Runs edward under another supervisor, which listens to `call`.
fn under_listener(scratch: &Scratch, call: &str, backend: &str) -> Outcome {
    let edward = [EDWARD, "run", "--backend", backend, "--", "sh", "-c", "echo ran; rm -r kept"];
    Outcome::of(scratch.command(program("faults")).args(["outer", call]).args(edward))
}

#[test]
fn without_a_listener_edward_falls_back_to_ptrace_unless_a_call_is_masked() {
    let scratch = Scratch::new();
    scratch.write("kept/file", "kept");
    assert_eq!(under_listener(&scratch, "other", "auto").says("ptrace").stdout, "ran\n");
    assert_eq!(scratch.receipts()[0]["state"]["protection"]["backend"], "ptrace");
    for (call, backend, cause) in
        [("other", "notify", "listener"), ("unlinkat", "auto", "`unlinkat`")]
    {
        assert_eq!(under_listener(&scratch, call, backend).exits(125).says(cause).stdout, "");
    }
    assert_eq!(scratch.read("kept/file"), "kept");
}

#[test]
fn edward_inside_edward_runs_under_the_outer_policy() {
    let scratch = Scratch::new();
    scratch.write("kept/file", "kept");
    let inner = format!("{EDWARD} run --allow-delete kept -- sh -c 'rm -r kept; exit 3'");
    scratch.run(&[], &inner).exits(3).says("only the outer policy applies");
    assert_eq!(scratch.read("kept/file"), "kept");
}

#[test]
fn an_old_kernel_loses_protection_openly_and_breaks_nothing() {
    for (release, gaps, has_floor) in [
        ("5.10", &["floor", "exit-status"][..], false),
        ("5.15", &["floor", "exit-status"], false),
        ("6.1", &["floor-truncate", "exit-status"], true),
        ("6.8", &["exit-status"], true),
    ] {
        let scratch = Scratch::new();
        let run = |options: &[&str]| {
            let mut command = scratch.command(EDWARD);
            command.env("EDWARD_TEST_HIDE", release).args(["run", "--backend", "notify"]);
            Outcome::of(command.args(options).args([
                "--",
                "sh",
                "-ec",
                "mkdir -p a; : > b; ln -f b a/b",
            ]))
        };
        let outcome = run(&[]).exits(0);
        let protection = &scratch.receipts()[0]["state"]["protection"];
        assert_eq!(protection["floor"], has_floor, "{release}");
        for id in gaps {
            let gap = protection["gaps"].as_array().unwrap().iter().find(|gap| gap["id"] == *id);
            assert!(
                outcome.stderr.contains(gap.expect(id)["lost"].as_str().unwrap()),
                "{outcome:#?}"
            );
        }
        run(&["--floor", "require"]).exits(if has_floor { 0 } else { 125 });
    }
}

#[test]
fn with_a_default_containers_privileges_reasons_still_arrive() {
    let scratch = Scratch::new();
    scratch.write("kept/file", "kept");
    let in_container = |args: &[&str]| {
        Outcome::of(scratch.command(program("faults")).args(["docker", EDWARD]).args(args))
    };
    let outcome =
        in_container(&["run", "--", "sh", "-c", "rm -r kept 2>&1 | cat"]).says("pidfd_getfd");
    assert!(outcome.stdout.contains(&scratch.rules("block")[0]), "{outcome:#?}");
    assert!(in_container(&["doctor"]).stdout.contains("pidfd_getfd"));
    assert_eq!(scratch.read("kept/file"), "kept");
}

#[test]
#[ignore = "needs unshare and user namespaces; run by cargo xtask suite"]
fn as_pid_1_it_guards_forwards_signals_and_reaps_orphans() {
    let scratch = Scratch::new();
    scratch.write("kept/file", "kept");
    let script = "trap 'exit 7' TERM; rm -r kept; kill -KILL 1; (true &); sleep 0.2
        ! grep -ls ') Z ' /proc/[0-9]*/stat && echo ready; sleep 100 & wait";
    let mut unshare = scratch.command("unshare");
    unshare.args(["-rpf", "--mount-proc", "--kill-child", EDWARD, "run", "--", "sh", "-c", script]);
    let mut live = Live::start(&scratch, &mut unshare);
    live.wait_for("ready");
    scratch.shell(&format!("kill $(cat /proc/{0}/task/{0}/children)", live.child.id()));
    live.finish().exits(7);
    assert_eq!(scratch.rules("block").len(), 2);
    assert_eq!(scratch.read("kept/file"), "kept");
}

#[test]
#[ignore = "needs bubblewrap; run by cargo xtask suite"]
fn an_agents_own_bubblewrap_runs_under_the_rules() {
    let scratch = Scratch::new();
    scratch.write("kept/file", "kept");
    let script = "bwrap --unshare-user --unshare-pid --ro-bind / / --dev /dev --proc /proc --tmpfs /mnt \
        --bind $PWD /mnt/moved --chdir /mnt/moved sh -c \
        'echo new > new; : > /mnt/private; find kept -delete; sleep 9 & kill $!; cat new'";
    assert_eq!(scratch.run(&["--floor", "off"], script).exits(0).stdout, "new\n");
    assert_eq!(scratch.rules("block"), ["FS-DELETE-TREE"]);
    assert_eq!(scratch.read("kept/file"), "kept");
}
