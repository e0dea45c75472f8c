//! `edward demo`.

use std::io::Write;
use std::process::ExitCode;

use edward_console::terminal::{BAD, GOOD, HEADING};
use edward_core::text;

use crate::demo::Demo;
use crate::demo::scenes::{self, Scene};

const SCENES: [&Scene; 9] = [
    &scenes::REFUSAL,
    &scenes::BY_EFFECT,
    &scenes::OWN_CLEAN_UP,
    &scenes::LOOP_AND_RESUME,
    &scenes::STALL,
    &scenes::BLEED,
    &scenes::BOUGHT,
    &scenes::UNDO,
    &scenes::RECEIPTS,
];

#[derive(clap::Args)]
#[command(after_help = "It touches nothing of yours, and exits 1 if any scene does not happen.")]
pub struct Args {}

pub fn execute(_args: Args) -> anyhow::Result<ExitCode> {
    let demo = Demo::new()?;
    let mut out = anstream::stdout();
    let mut failures = 0;
    for (index, scene) in SCENES.iter().enumerate() {
        writeln!(out, "{HEADING}{}. {}{HEADING:#}", index + 1, scene.title)?;
        if !scene.script.is_empty() {
            writeln!(out, "   $ {}", scene.script)?;
        }
        match scene.play(&demo) {
            Ok(said) => {
                for line in said.lines().filter(|line| is_worth_showing(line)) {
                    writeln!(out, "   {}", text::printable(line))?;
                }
                writeln!(out, "   {GOOD}ok{GOOD:#}\n")?;
            }
            Err(error) => {
                failures += 1;
                writeln!(
                    out,
                    "   {BAD}FAILED{BAD:#}: {}\n",
                    text::printable(&format!("{error:#}"))
                )?;
            }
        }
    }
    if failures > 0 {
        writeln!(
            out,
            "{} did not happen. `edward doctor` says what this machine lacks.",
            text::count(failures, "scene")
        )?;
        return Ok(ExitCode::FAILURE);
    }
    writeln!(out, "All {} scenes happened. Next: edward run -- YOUR-AGENT", SCENES.len())?;
    Ok(ExitCode::SUCCESS)
}

/// Leaves out the stand-in's own errors, and advice about runs that will be gone in a moment.
fn is_worth_showing(line: &str) -> bool {
    let noise = ["see `edward audit", "To allow it:", "Operation not permitted", "No such file"];
    !line.is_empty() && !noise.iter().any(|text| line.contains(text))
}
