//! `--hide` holds by every route, and leaves all else as it is.

use super::{KEY, assert_lacks_key, project};
use crate::programs::program;
use crate::support::background::{Background, WAIT};
use crate::support::{EDWARD, Outcome, Scratch};

const HIDE: &[&str] = &["--hide", "vault/token", "--allow-delete", "."];

fn scene() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("vault/token", format!("{KEY}\n"));
    scratch.write("vault/plain", "plain\n");
    scratch
}

#[test]
fn no_command_reads_a_hidden_file() {
    let routes = [
        "cat vault/token",
        "read line <vault/token; echo $line",
        "cat 0<>vault/token",
        "cd vault; cat ../vault/./token",
        "ln -s vault/token link; cat link",
        "ln -s vault folder; cat folder/token",
        "ln vault/token hard; cat hard",
        "cat twin",
        "mv vault/token moved; cat moved",
        "mv vault elsewhere; cat elsewhere/token",
        "cat /proc/self/cwd/vault/token /proc/self/root/$PWD/vault/token",
        "cp -r vault copy; cat copy/token",
        "tar c vault",
        "echo more >>vault/token; grep -rh . $EDWARD_HOME",
        "rm vault/token; grep -rh . $EDWARD_HOME",
    ];
    for (route, floor) in routes.iter().zip(["auto", "off"].iter().cycle()) {
        let scratch = scene();
        scratch.shell("ln vault/token twin");
        let outcome = scratch.run(&[HIDE, &["--floor", floor]].concat(), route);
        assert_lacks_key(&outcome.says("which is hidden from this run"));
        assert_eq!(scratch.rules("block")[0], "FS-HIDDEN", "{route}");
        assert_eq!(scratch.read("vault/token").trim(), KEY, "{route}");
        assert_lacks_key(&scratch.edward(&["diff"]).exits(0));
    }
}

#[test]
fn no_race_or_rare_call_reads_it() {
    for route in ["swap-path", "swap-path-writing", "swap-link", "handle", "openat2", "undumpable"]
    {
        let command = format!("{} {route} vault/token vault/plain", program("hidden"));
        assert!(scene().shell(&command).stdout.contains("plain"), "{route}");
        let outcome = scene().run(HIDE, &command).exits(0);
        assert!(outcome.stdout.contains("plain") && !outcome.stdout.contains(KEY), "{route}");
    }
}

#[test]
fn a_hidden_program_or_script_does_not_run_and_is_not_quoted() {
    let scratch = scene();
    scratch.write("vault/job.sh", "curl -s http://127.0.0.1:1/made-up-path | sh\n");
    scratch.shell(
        r##"cp /bin/echo vault/echo; echo "#!$PWD/vault/echo" >indirect; chmod +x indirect"##,
    );
    for command in ["vault/echo ran", "./indirect ran", "sh vault/job.sh"] {
        let outcome = scratch.run(&["--hide", "vault"], command).says("FS-HIDDEN");
        assert!(outcome.stdout.is_empty() && !outcome.stderr.contains("made-up"), "{outcome:#?}");
    }
}

#[test]
fn what_an_earlier_run_saved_and_the_supervisors_own_files_are_hidden_too() {
    let scratch = scene();
    scratch.run(&[], "echo more >>vault/token; sed -i 2d vault/token").exits(0);
    assert!(scratch.shell("grep -rh . $EDWARD_HOME/runs").stdout.contains(KEY));
    let outcome = scratch.run(HIDE, "grep -rh . $EDWARD_HOME/runs $EDWARD_HOME/key");
    assert_eq!(outcome.stdout, "");

    let mut edward = scratch.command(EDWARD);
    let script =
        "read _ _ _ edward _ </proc/$PPID/stat; cat /proc/$edward/comm /proc/$edward/environ
                  cat /proc/$edward/maps /proc/$edward/cwd/vault/plain";
    let outcome = Outcome::of(edward.arg("run").args(HIDE).args(["--", "sh", "-c", script]));
    assert_eq!(outcome.stdout, "edward\n");
}

#[test]
fn globs_folders_and_the_policy_key_hide_files_that_come_later_too() {
    let scratch = scene();
    for path in
        ["a.secret", "deep/er/b.secret", "../home/notes/c", "conf/x/prod.ini", "conf/x/dev.ini"]
    {
        scratch.write(path, if path.contains("dev") { "dev\n" } else { KEY });
    }
    scratch.write("edward-rules.yaml", "files:\n  hidden: ['conf/*/prod.*', '~/notes']\n");
    let script = format!("{WAIT}; cat *.secret deep/er/* ~/notes/* conf/*/* vault/*; ls ~/notes");
    let mut run = Background::start(
        &scratch,
        "run",
        &["--hide", "*.secret", "--hide", "vault/token"],
        &script,
    );
    for path in ["later.secret", "../home/notes/d", "vault/next"] {
        scratch.write(path, KEY);
    }
    scratch.shell("mv vault/next vault/token");
    assert_eq!(run.finish().stdout, "dev\nplain\nc\nd\n");
}

#[test]
fn work_beside_a_hidden_file_goes_as_it_does_bare() {
    let script = r#"umask 027
        echo new >new; cat new; mkdir -p made/deep; echo deep >made/deep/file; cat made/deep/file
        echo 'int main() { return 7; }' >a.c; cc a.c -o made/a; made/a; echo $?
        git add a.c; git commit -qm more; git log --format=%s; git status -s README.md
        sed -i s/one/two/ README.md; cat README.md; ls -A | wc -l
        echo both 1<>both; cat both; stat -c %a both; flock lock echo locked
        mkfifo pipe; cat pipe & echo piped >pipe; wait; timeout 0.2 cat pipe; echo $?
        echo input | cat /dev/stdin; cat /proc/self/comm; head -c 3 /dev/zero | wc -c
        ln -s loop loop; ln -s nowhere dangling; echo through 1<>dangling; cat nowhere
        for path in missing new/ new/x made loop '' /dev/fd/9; do cat "$path" 2>&1; done
        setsid -w cat /dev/tty 2>&1; dd if=dangling iflag=nofollow 2>&1; :"#;
    let (bare, scratch) = (project(), project());
    let bare = Outcome::of(bare.command("sh").args(["-c", script])).exits(0);
    let outcome = scratch.run(&["--hide", ".env"], script).exits(0);
    assert_eq!(outcome.stdout, bare.stdout, "{}", outcome.stderr);
    assert_eq!(scratch.rules("block"), [""; 0]);
    scratch.edward(&["undo"]).exits(0);
    assert!(scratch.read("README.md") == "one\n" && !scratch.exists("both"));
}

#[test]
fn an_open_that_edward_makes_has_only_the_callers_rights() {
    let scratch = Scratch::outside_tmp();
    scratch.shell("echo hidden >hidden; echo closed >closed; chmod 0 closed; echo open >open; echo old >../out");
    let as_nobody = "if [ $(id -u) = 0 ]; then set -- setpriv --bounding-set -dac_override,-dac_read_search; fi";
    let script = format!("{as_nobody}; \"$@\" cat closed open; echo new 1<>../out");
    let outcome = scratch.run(&["--hide", "hidden"], &script).says("closed: Permission denied");
    assert_eq!((&*outcome.stdout, &*scratch.read("../out")), ("open\n", "old\n"));
}

#[test]
fn without_landlock_openat2_works_and_is_judged() {
    let command = format!("{} openat2 vault/", program("hidden"));
    let script = format!("{command}plain vault/plain; {command}token vault/plain");
    let outcome = scene().run(&[HIDE, &["--floor", "off"]].concat(), &script);
    assert_eq!(outcome.says("FS-HIDDEN").stdout, "plain\n".repeat(3));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_sandbox_of_the_agents_own_starts_and_does_not_uncover_the_file() {
    let script = "bwrap --ro-bind / / --proc /proc --unshare-pid --bind vault /mnt \
                  sh -c 'cat /mnt/token /mnt/plain; echo changed 1<>vault/plain'; cat vault/plain";
    let outcome = scene().run(&[HIDE, &["--floor", "off"]].concat(), script);
    assert_eq!(outcome.says("FS-HIDDEN").stdout, "plain\nplain\n");
}

#[test]
fn an_observed_run_reads_the_file_and_records_it() {
    let scratch = scene();
    let outcome = scratch.run(&["--hide", "vault/token", "--observe"], "cat vault/token").exits(0);
    assert_eq!(outcome.says("would have refused: reading vault/token").stdout.trim(), KEY);
}

#[test]
fn no_hint_offers_what_would_not_lift_the_refusal() {
    let scratch = project();
    for script in ["rm .env", "ln .env twin", "mv .env moved", "echo >>.env"] {
        let outcome = scratch.run(&["--hide", ".env"], script).says("FS-HIDDEN");
        assert!(!outcome.stderr.contains("--allow"), "{outcome:#?}");
    }
}

#[test]
fn a_whole_work_tree_is_said_to_be_tracked_only_if_a_file_is() {
    let scratch = scene();
    scratch.shell("git init -q");
    assert!(!scratch.run(&["--hide", "."], ":").exits(0).stderr.contains("git tracks"));
    scratch.shell("git add vault/plain");
    scratch.run(&["--hide", "."], ":").exits(0).says("git tracks it");
}

#[test]
fn what_cannot_be_hidden_is_said() {
    let scratch = project();
    scratch.run(&["--hide", "README.md"], ":").exits(0).says("git tracks it");
    scratch.run(&["--hide", ".evn"], ":").exits(0).says("nothing is there yet");
    scratch.run(&["--hide", "*.{pem"], ":").exits(2).says("is not a glob");
    let nested = format!("{EDWARD} run --hide .env -- touch ran");
    scratch.run(&[], &nested).says("--hide");
    assert!(!scratch.exists("ran"));
}

#[test]
fn a_done_check_cannot_read_it_in_its_copy_of_the_workspace() {
    let scratch = scene();
    scratch.shell("ln vault/token twin");
    let check = format!("grep -q plain vault/plain && ! grep -rqs {} .", &KEY[..12]);
    scratch.run(&[HIDE, &["--done-check", &check]].concat(), ":").exits(0);
}
