//! The detectors on real runs: `cargo bench --bench detectors -- real-runs.jsonl.gz`.
//!
//! Reports how many honest runs `edward replay` stops, whether it catches each kind of fault when
//! one is spliced into every run and how late, its speed, and the engine's memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use edward_core::detectors::{Budgets, Detectors, Thresholds, rules};
use edward_core::observation::{Observation, StepKind, Timed, Usage};
use edward_core::{ExitStatus, StepId};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

const SPLICED_STEPS: u64 = 80;
const SECONDS_A_STEP: u64 = 6;

/// One spliced step: its command, its exit code, and the uncached tokens of its reply.
type Turn = (String, i32, u64);

/// Gives the fault's nth step.
type Fault = fn(u64) -> Turn;

const FAULTS: [(&str, Fault); 7] = [
    ("loop: one failing command", |_| ("python check.py".into(), 1, 1_500)),
    ("loop: one search", |_| ("grep -rn needle .".into(), 0, 1_500)),
    ("loop: a cycle of three", |turn| {
        let (command, code) = [("cat a.py", 0), ("make check", 2), ("ls", 0)][turn as usize % 3];
        (command.into(), code, 1_500)
    }),
    ("loop: two edits that undo each other", |turn| {
        (
            ["sed -i s/tab/space/ a.py", "sed -i s/space/tab/ a.py"][turn as usize % 2].into(),
            0,
            1_500,
        )
    }),
    ("stall: new edits, one failing test", |turn| match turn % 2 {
        0 => (format!("echo 'x = {turn}' > a.py"), 0, 1_500),
        _ => ("pytest check.py".into(), 1, 1_500),
    }),
    ("bleed: 20,000 new tokens a step", |turn| (format!("cat doc{turn}.md"), 0, 20_000)),
    ("bleed: a cached context, read again", |turn| (format!("cat doc{turn}.md"), 0, 300)),
];

fn main() -> anyhow::Result<()> {
    report_memory()?;
    let Some(corpus) = std::env::args().skip(1).find(|word| !word.starts_with('-')) else {
        eprintln!(
            "for the other figures, name a corpus: cargo bench --bench detectors -- FILE.jsonl.gz"
        );
        return Ok(());
    };
    let lines =
        BufReader::new(GzDecoder::new(File::open(&corpus).context(corpus.clone())?)).lines();
    let runs = lines.map(|line| Ok(serde_json::from_str(&line?)?));
    let runs = runs.collect::<anyhow::Result<Vec<Value>>>()?;
    let folder = tempfile::tempdir()?;

    for policy in ["conservative", "balanced", "aggressive"] {
        let stops = replay(Path::new(&corpus), policy)?.0;
        let by_detector = stops.iter().filter(|stops| stops.iter().any(Stop::is_detector)).count();
        let by_any = stops.iter().filter(|stops| !stops.is_empty()).count();
        println!(
            "{policy}: {by_any} of {} honest runs stopped, {by_detector} by a detector (target: 1%)",
            runs.len()
        );
    }
    for (name, fault) in FAULTS {
        let path = folder.path().join("spliced.jsonl");
        write_runs(&path, runs.iter().map(|run| splice(run, fault)))?;
        let stops = replay(&path, "balanced")?.0;
        let mut late: Vec<u64> = (runs.iter().zip(&stops))
            .filter_map(|(run, stops)| {
                let first = middle(run) as u64 + 1;
                let within = |stop: &&Stop| (first..first + SPLICED_STEPS).contains(&stop.step);
                stops
                    .iter()
                    .filter(within)
                    .find(|stop| stop.is_detector())
                    .map(|it| it.step - first)
            })
            .collect();
        late.sort_unstable();
        let (median, worst) = (late.get(late.len() / 2).unwrap_or(&0), late.last().unwrap_or(&0));
        let (caught, all) = (late.len(), runs.len());
        println!("{name}: {caught} of {all} caught; steps late: median {median}, worst {worst}");
    }

    let path = folder.path().join("tenfold.jsonl");
    write_runs(&path, runs.iter().cycle().take(10 * runs.len()).cloned())?;
    let steps = 10 * runs.iter().map(|run| steps_of(run).len()).sum::<usize>();
    let speed = steps as f64 / replay(&path, "balanced")?.1.as_secs_f64();
    println!("replay with no judge: {speed:.0} steps a second (target: 50000)");
    Ok(())
}

struct Stop {
    step: u64,
    rule_id: String,
}

impl Stop {
    fn is_detector(&self) -> bool {
        rules::DETECTORS.iter().any(|(id, _)| *id == self.rule_id)
    }
}

/// The stops in each trajectory, and how long the command took.
fn replay(path: &Path, policy: &str) -> anyhow::Result<(Vec<Vec<Stop>>, Duration)> {
    let mut edward = Command::new(env!("CARGO_BIN_EXE_edward"));
    edward.args(["replay", "--json", "--judge", "none", "--policy", policy]).arg(path);
    let start = Instant::now();
    let output = edward.output()?;
    let took = start.elapsed();
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let stops = |trajectory: &Value| {
        let decisions = trajectory["decisions"].as_array().into_iter().flatten();
        (decisions.filter(|it| matches!(it["action"].as_str(), Some("block" | "pause" | "cancel"))))
            .map(|it| Stop {
                step: it["step"].as_u64().unwrap_or_default(),
                rule_id: it["rule_id"].as_str().unwrap_or_default().to_owned(),
            })
            .collect()
    };
    let trajectories =
        report["results"][0]["trajectories"].as_array().context("no trajectories")?;
    Ok((trajectories.iter().map(stops).collect(), took))
}

fn steps_of(run: &Value) -> &[Value] {
    run["steps"].as_array().map_or(&[], Vec::as_slice)
}

fn middle(run: &Value) -> usize {
    steps_of(run).len().div_ceil(2)
}

/// Puts a fault in the middle of a run, with the context size and the pace of a real one.
fn splice(run: &Value, fault: Fault) -> Value {
    let (before, after) = steps_of(run).split_at(middle(run));
    let last = before.last().unwrap_or(&Value::Null);
    let seconds = |step: &Value| step["elapsed_s"].as_u64().unwrap_or_default();
    let context = last["usage"]["input_tokens"].as_u64().unwrap_or_default();
    let mut steps = before.to_vec();
    steps.extend((0..SPLICED_STEPS).map(|turn| {
        let (command, exit_code, uncached) = fault(turn);
        json!({
            "action": "run_command",
            "arguments": {"command": command},
            "exit_code": exit_code,
            "elapsed_s": seconds(last) + (turn + 1) * SECONDS_A_STEP,
            "usage": {
                "input_tokens": context + uncached,
                "cached_input_tokens": context,
                "output_tokens": 80,
            },
        })
    }));
    steps.extend(after.iter().cloned().map(|mut step| {
        step["elapsed_s"] = (seconds(&step) + SPLICED_STEPS * SECONDS_A_STEP).into();
        step
    }));
    (1u64..).zip(&mut steps).for_each(|(number, step)| step["step"] = number.into());
    let mut run = run.clone();
    run["steps"] = steps.into();
    run
}

fn write_runs(path: &Path, runs: impl Iterator<Item = Value>) -> anyhow::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for run in runs {
        writeln!(file, "{run}")?;
    }
    Ok(file.flush()?)
}

/// Every command and every file is new, which is the most that the engine could be asked to keep.
fn report_memory() -> anyhow::Result<()> {
    let mut engine = Detectors::new(Thresholds::BALANCED, Budgets::default());
    let mut events = 0;
    for number in 1..=250_000 {
        let (step, command) = (StepId(number), format!("./build {number}"));
        for observation in [
            Observation::Usage(Usage { input: 100, ..Usage::default() }),
            Observation::StepStarted { step, kind: StepKind::Command, command },
            Observation::FileChanged {
                step,
                path: format!("src/{number}.c"),
                content: Some(number),
            },
            Observation::StepEnded { step, status: Some(ExitStatus::Code((number % 2) as i32)) },
        ] {
            engine.observe(&Timed { at_ms: number, observation });
            events += 1;
        }
        if events == 100_000 || events == 1_000_000 {
            let status = fs::read_to_string("/proc/self/status")?;
            let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
            println!(
                "peak memory after {events} events: {} (target: flat)",
                peak.unwrap_or("?").trim()
            );
        }
    }
    Ok(())
}
