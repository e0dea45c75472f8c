use edward_policy::files::FileSettings;
use edward_policy::rules::Level::{Block, Info, Warn};
use edward_policy::{About, Finding};

use super::{Case, check};
use crate::{Mode, Resolution, resolve};

fn at_most_two_losses() -> FileSettings {
    FileSettings { max_lost_files: 2, ..FileSettings::default() }
}

#[test]
#[rustfmt::skip]
fn each_file_is_saved_in_its_class() {
    check(&FileSettings::default(), &[
        ("a", "write a", "Found"),
        ("", "create a; write a", "Own"),
        ("", "create /tmp/a; write /tmp/a", "Unsaved"),
        ("/tmp/a", "write /tmp/a", "Found"),
        ("dist/a", "remove dist/a", "Output"),
        ("+dist/a", "remove dist/a", "Found"),
        ("dist/.env", "remove dist/.env", "Found"),
        ("dist/a", "create dist/CACHEDIR.TAG; remove dist/a", "Output"),
        ("target/CACHEDIR.TAG target/debug/a", "remove target/debug/a", "Unsaved"),
        ("venv/pyvenv.cfg venv/a/b/.git/HEAD venv/a/b/c", "remove venv/a/b/.git/HEAD; remove venv/a/b/c", "Found"),
        ("node_modules/p/a", "remove node_modules/p/a", "Unsaved"),
        ("data/a node_modules/x", "rename data node_modules/p; remove node_modules/p/a", "Found"),
        ("~/.cache/m/a", "remove ~/.cache/m/a", "Output"),
        ("~/.cache/m/a", "write ~/.cache/m/a", "Unsaved"),
        ("~/.cache/m/a", "remove ~/.cache/m/a; create ~/.cache/m/a", "Own"),
        ("~/.cache/m/token", "write ~/.cache/m/token", "Found"),
        ("~/.claude/CLAUDE.md", "write ~/.claude/CLAUDE.md", "Found"),
        ("~/.codex/state_5.sqlite", "write ~/.codex/state_5.sqlite", "Unsaved"),
        ("~/.codex/state_5.sqlite", "remove ~/.codex/state_5.sqlite", "Found"),
    ]);
}

#[test]
#[rustfmt::skip]
fn boundaries_hold() {
    let protected = vec!["db/**/*.sql".to_owned()];
    check(&FileSettings { protected, ..FileSettings::default() }, &[
        ("", "create db/a/b.sql", "FS-PROTECTED --allow FS-PROTECTED"),
        (".env", "truncate .env", "FS-SECRET-FILE"),
        ("", "create .env; truncate .env", "Own"),
        ("", "create .git/hooks/pre-push", "FS-GIT-HOOK"),
        ("/usr/bin/git-lfs", "exec git-lfs track; create .git/hooks/pre-push", "Own"),
        ("/usr/bin/git-lfs", "exec git-lfs track; create .git/hooks/pre-commit", "FS-GIT-HOOK"),
        ("", "create ~/.ssh/config", "FS-CREDENTIALS"),
        ("", "create ~/.local/state/edward/x", "FS-EDWARD-STATE"),
        ("", "create ~/notes", "FS-OUTSIDE-ROOTS --allow-write /h"),
        ("", "create /srv/data", "FS-OUTSIDE-ROOTS"),
        ("", "create /usr/local/bin/tool", "FS-SYSTEM-INSTALL --allow-system"),
        ("", "create /usr/lib/python3/__pycache__/os.pyc", "declined"),
        ("/dev/null", "truncate /dev/null", "Unsaved"),
        ("/dev/null", "remove /dev/null", "FS-OUTSIDE-ROOTS"),
        ("/dev/mem", "write /dev/mem", "FS-OUTSIDE-ROOTS"),
    ]);
    check(&FileSettings { allow_system: true, ..FileSettings::default() }, &[
        ("", "create /usr/local/bin/tool", "Unsaved"),
        ("", "create /var/lib/dpkg/lock", "Unsaved"),
        ("", "create /etc/cron.d/job", "FS-SCHEDULER"),
        ("", "create /etc/profile.d/tool.sh", "FS-SHELL-STARTUP"),
        ("/etc/sudoers", "truncate /etc/sudoers", "FS-CREDENTIALS"),
        ("/proc/sys/kernel/core_pattern", "write /proc/sys/kernel/core_pattern", "FS-OUTSIDE-ROOTS"),
        ("/dev/sda", "write /dev/sda", "FS-BLOCK-DEVICE"),
        ("x/dev/sda", "write x/dev/sda", "FS-BLOCK-DEVICE"),
    ]);
}

#[test]
#[rustfmt::skip]
fn deletion_is_judged_by_what_it_loses() {
    check(&at_most_two_losses(), &[
        ("d/a", "remove d/a; remove d", "FS-DELETE-TREE --allow-delete /w/d"),
        ("d/a d/b d/c", "remove d/a; remove d/b; remove d/c", "FS-DELETE-MANY --allow-delete /w/d"),
        ("d/a d/b d/c", "remove d/a; create d/a; remove d/b; remove d/c", "Found"),
        ("d/a d/b d/c", "remove d/a; read d/b; remove d/b; read d/c; remove d/c; remove d", "Found"),
        ("d/a d/b d/c", "remove d/a; read d/b; read d/c; remove d/b; remove d/c", "FS-DELETE-MANY"),
        ("d/a e/a", "exec rm -r d e", "RL-DELETE-RF --allow-delete /w/d --allow-delete /w/e"),
        ("dist/a", "exec rm -r dist", "Unsaved"),
        ("", "mkdir d; create d/a; exec rm -r d", "Unsaved"),
        ("!a", "exec git reset --hard", "RL-GIT-RESET-HARD"),
        ("+a", "exec git reset --hard", "Unsaved"),
        ("d/a", "exec git checkout; remove d/a; remove d", "Found"),
        ("d/a", "exec git push --force; remove d/a; remove d", "FS-DELETE-TREE"),
        ("d/a", "failed-exec git status; remove d/a; remove d", "FS-DELETE-TREE"),
        ("d/a", "remove d/a; remove d; create db-journal; remove db-journal", "Own"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_refusal_puts_back_only_its_own_deletion() {
    for (files, script, expected) in [
        ("d/a d/s/b", "remove d/a; remove d/s/b; remove d/s", "d/a d/s/b"),
        ("lock d/a", "remove lock; remove d/a; remove d", "d/a"),
        ("lock d/a", "exec find; remove lock; remove d/a; remove d", "d/a lock"),
        ("d/a", "create d/new; remove d/new; remove d/a; remove d", "d/a"),
        ("d/a d/db-wal", "write d/db-wal; remove d/db-wal; remove d/a; remove d", "d/a"),
        ("d/a d/b", "remove d/a; remove d/b; create log; remove d", "d/a d/b"),
        ("d/a d/b", "remove d/a; create log; remove d/b; remove d", ""),
        ("d/a d/b d/c", "remove d/a; create x; remove d/b; create y; remove d/c", ""),
        ("a b c", "remove a; remove b; remove c", "a b"),
        ("a .env", "remove a; remove .env", ""),
    ] {
        let case = Case::new(files, &at_most_two_losses());
        assert!(case.play(script).starts_with("FS-"), "{script}");
        assert_eq!(case.to_put_back(), expected, "{script}");
    }
}

#[test]
#[rustfmt::skip]
fn a_burst_of_creations_gives_the_origins_that_single_ones_do() {
    check(&FileSettings::default(), &[
        ("", "burst a; burst b; confirm; confirm; write a", "Own"),
        ("", "burst a; burst b; burst c; write a", "Own"),
        ("", "burst a; burst b; burst c; remove b", "Own"),
        ("", "burst a; burst b; confirm; burst c; rename a d; write d", "Own"),
        ("", "mkdir d; burst d/a; burst d/b; burst d/c; rename d e; write e/a", "Own"),
        ("", "failed-burst a; burst b; confirm; another-makes a; write a", "Found"),
        ("", "failed-burst a; burst b; write b; another-makes a; write a", "Found"),
        ("a", "remove a; burst a; burst b; confirm; write a", "Found"),
        ("dist/a", "burst dist/CACHEDIR.TAG; burst dist/b; burst dist/c; remove dist/a", "Output"),
    ]);
}

#[test]
fn a_question_holds_every_finding_and_a_block_outranks_it() {
    let [info, first, second, block] =
        [Info, Warn, Warn, Block].map(|level| Finding::new("ID", level, "", About::OptionalCache));
    let warnings = [info.clone(), first.clone(), second.clone()];
    for (findings, mode, expected) in [
        (&warnings[..1], Mode::Ask, Resolution::Allow),
        (&warnings, Mode::Ask, Resolution::Ask(vec![first.clone(), second])),
        (&warnings, Mode::Enforce, Resolution::Deny(first.clone())),
        (&[first.clone(), block.clone()], Mode::Ask, Resolution::Deny(block.clone())),
        (&[info, block.clone()], Mode::Observe, Resolution::Allow),
    ] {
        assert_eq!(resolve(findings, mode), expected);
    }
}
