//! What the ledger costs a run, and how long it takes to read a long one.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use edward_core::backup::{BackupClass, SavePlan};
use edward_core::observation::{Observation, StepKind, Timed, Usage};
use edward_core::{Action, Decision, ExitStatus, FileFacts, FileKind, Operation, StepId, Target};
use edward_ledger::{Home, Journal, Limits, LiveRun, Receipts, Recorded, Recorder, RunInfo};

const FILES: u32 = 10_000;

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let workspace = scratch.path().canonicalize()?;
    let home = Home::at(workspace.join("state"));
    million_events(&home, &workspace)?;
    open_and_close(&home, &workspace)?;
    unpack_and_remove(&home, &workspace)?;
    long_run(&home, &workspace)
}

fn create_run(home: &Home, workspace: &Path) -> Result<LiveRun> {
    let info = RunInfo { name: None, workspace: workspace.to_owned(), command: "agent".into() };
    Ok(home.create_run(info)?)
}

fn decision(action: Action, step: u64) -> Decision {
    Decision::new(action, "RULE", "removing data, which this run did not make", StepId(step))
        .with("command", "rm -rf data")
}

fn open_and_close(home: &Home, workspace: &Path) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..51 {
        let began = Instant::now();
        let (key, run) = (home.signing_key()?, create_run(home, workspace)?);
        let (receipts, journal) = (Receipts::open(&run, key)?, Journal::create(&run)?);
        let recorder = Recorder::create(&run, Limits::default())?;
        receipts.append(&decision(Action::Start, 0), true)?;
        recorder.finish()?;
        receipts.close(&decision(Action::End, 0), &journal)?;
        times.push(began.elapsed());
    }
    times.sort();
    println!("open and close a run, median     {:>9.2?}   (of 10 ms for all start-up)", times[25]);
    Ok(())
}

fn record(recorder: &Recorder, step: u64, operation: &Operation) -> Result<Duration> {
    let began = Instant::now();
    let recorded = recorder.try_record(StepId(step), operation, SavePlan::of(BackupClass::Own))?;
    ensure!(recorded == Recorded::Done, "{recorded:?}");
    Ok(began.elapsed())
}

fn unpack_and_remove(home: &Home, workspace: &Path) -> Result<()> {
    let run = create_run(home, workspace)?;
    let recorder = Recorder::create(&run, Limits::default())?;
    let paths = || (0..FILES).map(|number| workspace.join(format!("file-{number}.c")));
    let (mut creating, mut removing) = (Duration::ZERO, Duration::ZERO);
    for path in paths() {
        let target = Target::new(path.clone(), None);
        creating += record(&recorder, 1, &Operation::Create { target, kind: FileKind::File })?;
        fs::write(path, "content")?;
    }
    for path in paths() {
        let target = Target::new(path.clone(), Some(FileFacts::from(&path.metadata()?)));
        removing += record(&recorder, 2, &Operation::Remove { target })?;
        fs::remove_file(path)?;
    }
    let began = Instant::now();
    recorder.finish()?;
    println!("finish after 20,000 changes      {:>9.2?}", began.elapsed());
    println!("record a new file                {:>9.2?}   (one write, and 2 µs)", creating / FILES);
    println!("record a removal, 1 in 10 saved  {:>9.2?}", removing / FILES);
    Ok(())
}

fn million_events(home: &Home, workspace: &Path) -> Result<()> {
    let run = create_run(home, workspace)?;
    let recorder = Recorder::create(&run, Limits::default())?;
    let mut resident = Vec::new();
    for number in 0..1_000_000 {
        let target = Target::new(workspace.join(format!("folder/file-{number}")), None);
        record(&recorder, number / 100, &Operation::Create { target, kind: FileKind::File })?;
        if [99_999, 999_999].contains(&number) {
            let status = fs::read_to_string("/proc/self/status")?;
            let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
            resident.extend(size.map(|size| size.trim().to_owned()));
        }
    }
    println!("memory at 100,000 and 1,000,000 events: {}   (flat)", resident.join(", "));
    run.discard();
    Ok(())
}

fn long_run(home: &Home, workspace: &Path) -> Result<()> {
    let run = create_run(home, workspace)?;
    let (receipts, journal) = (Receipts::open(&run, home.signing_key()?)?, Journal::create(&run)?);
    receipts.append(&decision(Action::Start, 0), true)?;
    for number in 1..=100_000 {
        let (step, path) = (StepId(number), format!("src/file-{}.c", number % 500));
        let usage =
            Usage { input: 900, output: 100, cost_micro_usd: Some(4000), ..Usage::default() };
        for observation in [
            Observation::Usage(usage),
            Observation::StepStarted {
                step,
                kind: StepKind::Command,
                command: format!("sed -i s/a/b/ {path}"),
            },
            Observation::StepEnded { step, status: Some(ExitStatus::Code(0)) },
            Observation::FileChanged { step, path: path.clone(), content: Some(number) },
            Observation::FileEdited {
                step,
                path,
                created: false,
                diff: " int x;\n-a();\n+b();\n".into(),
            },
        ] {
            journal.observe(&Timed { at_ms: number * 100, observation })?;
        }
        if number % 10 == 0 {
            receipts.append(&decision(Action::Watch, number), true)?;
        }
    }
    receipts.close(&decision(Action::End, 100_000), &journal)?;

    for (what, args) in [
        ("verify 10,000 receipts", &["verify"][..]),
        ("audit them and 100,000 steps", &["audit"]),
        ("  as JSON", &["audit", "--json"]),
        ("  as HTML", &["audit", "--html", "/dev/null"]),
    ] {
        let mut edward = Command::new(env!("CARGO_BIN_EXE_edward"));
        edward.args(args).arg(&run.id).env("EDWARD_HOME", home.path());
        let began = Instant::now();
        ensure!(edward.stdout(Stdio::null()).stderr(Stdio::null()).status()?.success(), "{what}");
        println!("{what:<32} {:>9.2?}   (target: under 5 s)", began.elapsed());
    }
    Ok(())
}
