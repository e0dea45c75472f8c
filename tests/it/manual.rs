//! The README's examples run, and the command reference is current.

use std::path::Path;
use std::{env, fs};

use crate::support::cases::scene;
use crate::support::{EDWARD, Outcome, Scratch};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = include_str!("../../README.md").split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// A checkout's examples, with `cargo run` and the agent played by stand-ins.
fn checkout() -> Scratch {
    let scratch = scene("mkdir ~/bin; printf '#!/bin/sh\\n' >~/bin/claude; chmod +x ~/bin/claude");
    for file in ["examples/agent.sh", "examples/data/orders.csv"] {
        scratch.write(file, fs::read(Path::new(ROOT).join(file)).unwrap());
    }
    scratch.shell(&format!("chmod +x examples/agent.sh; ln -s '{EDWARD}' ~/bin/edward"));
    scratch
}

fn type_in(scratch: &Scratch, line: &str) -> Outcome {
    let script =
        format!("PATH=~/bin:$PATH; exec 2>&1; {}", line.replace("cargo run -q --", "edward"));
    Outcome::of(scratch.command("sh").args(["-c", &script]))
}

#[test]
fn each_capture_is_what_edward_prints() {
    let scratch = checkout();
    let examples: Vec<_> =
        blocks("console").into_iter().flat_map(|block| block.split("$ ").skip(1)).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (command, shown) = example.split_once('\n').unwrap();
        let printed = type_in(&scratch, command)
            .stdout
            .replace(scratch.workspace.to_str().unwrap(), "/src/edward");
        // Run ids and times differ, and so do the words of the shell's own errors.
        let general = |line: &str| line.replace(|c: char| c.is_ascii_digit(), "0");
        let mut printed_lines = printed.lines().map(general);
        for line in shown.lines().filter(|line| !line.contains("not permitted")) {
            assert!(
                printed_lines.any(|printed| printed == general(line)),
                "`{command}` did not print {line:?}:\n{printed}"
            );
        }
    }
    assert!(scratch.exists("examples/data/orders.csv"));
}

#[test]
fn each_other_command_works() {
    let scratch = checkout();
    let text = blocks("sh").concat().replace("\\\n", "");
    let lines: Vec<_> = text.lines().filter(|line| line.starts_with("edward ")).collect();
    assert!(lines.len() > 5);
    for line in lines {
        let outcome = type_in(&scratch, line);
        // The stand-in agent has finished by then, so there is nothing to resume.
        let is_too_late =
            line.starts_with("edward resume") && outcome.stdout.contains("has finished");
        assert!(outcome.code == Some(0) || is_too_late, "`{line}`: {outcome:#?}");
    }
}

#[test]
fn the_command_reference_is_current() {
    let scratch = Scratch::new();
    let help = |command: &[&str]| {
        let text = scratch.edward(&[command, &["--help"]].concat()).exits(0).stdout;
        text.lines().map(|line| format!("{}\n", line.trim_end())).collect::<String>()
    };
    let overview = help(&[]);
    let listed = overview
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut page = format!(
        "# Commands\n\nThis page is generated from `edward --help`.\n\n```text\n{overview}```\n"
    );
    for command in commands.filter(|command| !["", "help"].contains(command)) {
        page += &format!("\n## edward {command}\n\n```text\n{}```\n", help(&[command]));
    }
    let path = Path::new(ROOT).join("docs/commands.md");
    if env::var_os("EDWARD_UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "rewrite it with EDWARD_UPDATE_DOCS=1 cargo test --test it manual"
    );
}
