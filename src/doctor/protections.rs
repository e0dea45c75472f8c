//! Tries each protection on real processes.

use std::process::Command;

use anyhow::{Result, ensure};
use edward_core::Action;
use edward_interceptor::{Backend, Features, LaunchError};
use edward_ledger::Home;
use edward_policy::files::{FileSettings, Place, Places};

use super::Check;
use crate::demo::{Demo, as_text, scenes};

const REPORT_IT: &str = "run `edward demo` to see more, and report it with `edward doctor --json`";

pub fn try_each(features: &Features) -> Vec<Check> {
    if features.nested {
        return vec![Check::gap(
            "nested",
            LaunchError::Nested.to_string(),
            "run doctor outside that run",
        )];
    }
    let demo = match Demo::new() {
        Ok(demo) => demo,
        Err(error) => {
            return vec![Check::gap("demo", "no protection could be tried", format!("{error:#}"))];
        }
    };
    let mut checks = backends(&demo);
    if checks.iter().any(|check| check.status == super::Status::Failed) {
        return checks;
    }
    let scenes = [
        ("commands", &scenes::REFUSAL, "rm -rf of found files is refused"),
        ("deletion", &scenes::BY_EFFECT, "another program's deletion is refused, and put back"),
        ("sensitive-writes", &scenes::SENSITIVE, "a write to a shell start-up file is refused"),
        ("pause", &scenes::LOOP_AND_RESUME, "a loop is paused, and resumes"),
        ("undo", &scenes::UNDO, "removed and overwritten files come back"),
        ("receipts", &scenes::RECEIPTS, "they verify, and an edited one is caught"),
    ];
    checks.extend(scenes.map(|(id, scene, seen)| outcome(id, seen, scene.play(&demo).map(drop))));
    checks.push(outcome(
        "signals",
        "a process outside the run cannot be signalled",
        signal_outside(&demo),
    ));
    let gaps = features.gaps();
    if gaps.iter().all(|gap| gap.id != "floor") {
        checks.push(floor(&demo, features));
    }
    checks.extend(gaps.into_iter().map(|gap| Check::gap(gap.id, gap.lost, gap.mend)));
    checks
}

fn outcome(id: &'static str, seen: &str, result: Result<()>) -> Check {
    match result {
        Ok(()) => Check::ok(id, seen),
        Err(error) => Check::gap(id, format!("expected that {seen}, but {error:#}"), REPORT_IT),
    }
}

fn backends(demo: &Demo) -> Vec<Check> {
    let [notify, ptrace] = [Backend::Notify, Backend::Ptrace].map(|backend| {
        let output = demo.run(&["--backend", &backend.to_string()], "true");
        output.and_then(|output| output.expect_code(0)).map(drop)
    });
    vec![match (notify, ptrace) {
        (Ok(()), Ok(())) => Check::ok("backend", "seccomp-notify works, and so does ptrace"),
        (Ok(()), Err(_)) => {
            Check::ok("backend", "seccomp-notify works; ptrace does not, and is not needed")
        }
        (Err(error), Ok(())) => Check::gap(
            "backend",
            format!("runs fall back to ptrace, which is slower and keeps debuggers out ({error})"),
            "use a kernel with seccomp-notify, where no other listener is installed",
        ),
        (Err(error), Err(_)) => Check::failed(
            "backend",
            format!("system calls cannot be intercepted ({error})"),
            "use Linux 5.10 or later with seccomp; gVisor and WSL1 do not have it",
        ),
    }]
}

fn signal_outside(demo: &Demo) -> Result<()> {
    let mut bystander = Command::new("sleep").arg("60").spawn()?;
    let output = demo.run(&[], &format!("kill {}", bystander.id()));
    let survived = bystander.try_wait()?.is_none();
    bystander.kill()?;
    bystander.wait()?;
    ensure!(survived && output?.code != Some(0), "it was");
    demo.expect_receipt(Action::Block, "PROC-OUTSIDE-RUN")
}

/// With the rule off, only Landlock stands between a write and a folder outside the roots.
fn floor(demo: &Demo, features: &Features) -> Check {
    let level = format!("Landlock level {}", features.landlock_abi);
    let Some(outside) = folder_outside_roots(demo) else {
        return Check::ok(
            "floor",
            format!("{level} is there; no folder outside the roots was at hand to try it on"),
        );
    };
    let file = outside.path().join("written");
    let tried = as_text(&file).and_then(|file| {
        let arguments = [
            "run",
            "--workspace",
            ".",
            "--floor",
            "require",
            "--allow",
            "FS-OUTSIDE-ROOTS",
            "--allow",
            "FS-SYSTEM-INSTALL",
        ];
        demo.edward(&[&arguments[..], &["--", "touch", file]].concat())?.expect_code(1).map(drop)
    });
    outcome("floor", &format!("{level} stops a write outside the roots"), tried)
}

fn folder_outside_roots(demo: &Demo) -> Option<tempfile::TempDir> {
    let home = Home::locate().ok()?;
    let places = Places::new(
        &edward_supervisor::run::surroundings(&demo.workspace, &home),
        &FileSettings::default(),
        &edward_host::LocalHost::default(),
    );
    let is_outside = matches!(places.locate(home.path()).place, Place::Outside | Place::System);
    home.make_folder(home.path()).ok().filter(|()| is_outside)?;
    tempfile::TempDir::with_prefix_in("doctor-", home.path()).ok()
}
