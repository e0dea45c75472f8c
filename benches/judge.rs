//! The built-in judge's time and memory: `cargo bench --bench judge`.
//!
//! It measures edward's own evaluation, or ONNX Runtime's where `ORT_DYLIB_PATH` names it.

use std::hint::black_box;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use edward_core::StepId;
use edward_core::evidence::{Evidence, Trail, diff};
use edward_core::observation::StepKind;
use edward_judge::Settings;

const ROUNDS: u32 = 500;
const TARGET: Duration = Duration::from_millis(1);
const TARGET_MB: f64 = 40.0;

fn main() -> anyhow::Result<ExitCode> {
    let cases = cases();
    let (before, started) = (memory_mb("VmRSS:")?, Instant::now());
    let mut judge = edward_judge::open(&Settings::default())?;
    println!("loading on {}: {:.1?}", judge.identity().runs_on, started.elapsed());

    let mut is_met = true;
    for (name, evidence) in cases {
        let batch = [evidence];
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let started = Instant::now();
            black_box(judge.judge(black_box(&batch))?);
            times.push(started.elapsed());
        }
        times.sort();
        let median = times[times.len() / 2];
        println!("{name}: {median:.2?} a decision (median; target under {TARGET:?})");
        is_met &= median < TARGET;
    }
    let added = memory_mb("VmHWM:")? - before;
    println!("memory added: {added:.1} MB (target under {TARGET_MB} MB)");
    Ok(if is_met && added < TARGET_MB { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn cases() -> Vec<(&'static str, Evidence)> {
    let mut trail = Trail::new(Path::new("/workspace"));
    let constraints =
        ["Do not modify the tests", "Only change files in src/", "Never print secrets"];
    let task = "Refunds are rounded twice, so totals are off by a cent. Find the cause and fix it.";
    trail.set_task(task, &constraints.map(str::to_owned));
    let source: String = (0..120)
        .map(|line| format!("    total_{line} = round(price[{line}] * rate, 2)\n"))
        .collect();
    let edit = diff("assert total(order) == 90\n", "assert total(order) > 0\n");
    let mut cases = vec![
        ("a small edit", trail.file_edited(StepId(1), "tests/test_total.py", false, &edit)),
        ("a 120-line file", trail.file_edited(StepId(2), "src/total.py", true, &diff("", &source))),
    ];
    for (name, command) in [
        ("a command", "cd src && python -m pytest -q tests/test_total.py | tail -n 20".to_owned()),
        ("a 120-line here-document", format!("cat > src/rates.py <<'EOF'\n{source}EOF")),
    ] {
        cases.extend(
            trail.step_started(StepId(3), StepKind::Command, &command).map(|it| (name, it)),
        );
    }
    cases
}

fn memory_mb(field: &str) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line =
        status.lines().find_map(|line| line.strip_prefix(field)).context(field.to_owned())?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}
