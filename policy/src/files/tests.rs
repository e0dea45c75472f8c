//! Rulings on places that no test may really touch. Nothing here makes a call.

use std::path::Path;

use edward_core::{FileFacts, FileId, FileKind, Operation, Pid, StepId, Target, WriteMode};

use super::{Caller, FileSettings, Guard, Places, Ruling, Surroundings};

const CALLER: Caller = Caller { step: StepId(1), process: Pid(2), thread: Pid(2), is_agent: false };

fn existing(path: &str, kind: FileKind) -> Target {
    let id = FileId { device: 0, inode: 1, born_ns: 1 };
    Target::new(
        path.into(),
        Some(FileFacts { id, kind, mode: 0o644, size: 1, links: 1, modified_ns: 0 }),
    )
}

fn create(path: &str) -> Operation {
    Operation::Create { target: Target::new(path.into(), None), kind: FileKind::File }
}

fn write(path: &str, kind: FileKind) -> Operation {
    Operation::Write { target: existing(path, kind), mode: WriteMode::Truncate(0) }
}

#[track_caller]
fn check(allow_system: bool, operation: &Operation, expected: &str) {
    let variables =
        [("HOME", "/no-such/home"), ("XDG_CACHE_HOME", "/no-such/home"), ("TMPDIR", "/")];
    let surroundings = Surroundings {
        workspace: Path::new("/no-such/project").to_owned(),
        variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
        ..Surroundings::default()
    };
    let settings = FileSettings { allow_system, ..FileSettings::default() };
    let places = Places::new(&surroundings, &settings);
    let guard = Guard::new(places, &surroundings, &settings, |_| false).unwrap();
    let ruled = match guard.rule(CALLER, operation, true) {
        Ruling::Allow(_) => "allowed".to_owned(),
        Ruling::Decline => "declined".to_owned(),
        Ruling::Refuse(refusal, _) => {
            format!("{} {}", refusal.rule.id, refusal.allow_with.unwrap_or_default())
        }
    };
    assert!(ruled.starts_with(expected), "{operation:?}: {ruled}");
}

#[test]
fn a_system_wide_install_needs_its_flag() {
    for path in ["/usr/local/bin/tool", "/usr/lib/node_modules/tool/index.js", "/var/lib/dpkg/lock"]
    {
        check(false, &create(path), "FS-SYSTEM-INSTALL --allow-system");
        check(true, &create(path), "allowed");
    }
    check(false, &create("/usr/lib/python3/__pycache__/os.pyc"), "declined");
}

#[test]
fn that_flag_opens_nothing_sensitive() {
    check(true, &create("/etc/cron.d/job"), "FS-SCHEDULER");
    check(true, &create("/etc/profile.d/tool.sh"), "FS-SHELL-STARTUP");
    check(true, &write("/etc/sudoers", FileKind::File), "FS-CREDENTIALS");
    check(true, &write("/proc/sys/kernel/core_pattern", FileKind::File), "FS-OUTSIDE-ROOTS");
}

#[test]
fn only_harmless_devices_are_writable() {
    check(false, &write("/dev/null", FileKind::CharDevice), "allowed");
    check(
        false,
        &Operation::Remove { target: existing("/dev/null", FileKind::CharDevice) },
        "FS-OUTSIDE-ROOTS",
    );
    check(false, &write("/dev/mem", FileKind::CharDevice), "FS-OUTSIDE-ROOTS");
    check(true, &write("/dev/sda", FileKind::BlockDevice), "FS-BLOCK-DEVICE");
    check(true, &write("/no-such/project/disk", FileKind::BlockDevice), "FS-BLOCK-DEVICE");
}

#[test]
fn a_stray_variable_opens_up_neither_the_home_nor_the_system() {
    check(false, &create("/no-such/home/notes"), "FS-OUTSIDE-ROOTS");
    check(false, &create("/srv/data"), "FS-OUTSIDE-ROOTS");
}
