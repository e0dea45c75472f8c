//! `edward rules`.

use std::io::{self, Write};
use std::process::ExitCode;

use edward_console::{exit, terminal};
use edward_core::text::printable;
use edward_policy::config;
use edward_policy::rules::{Kind, Summary};

use crate::checker::CheckerArgs;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  edward rules
  edward rules RL-DELETE-RF
  edward rules --policy ci.yaml --json
  edward rules --schema > edward-rules.schema.json")]
pub struct Args {
    /// Show this rule with its safer way and its examples
    rule_id: Option<String>,
    /// A policy file or a preset [default: EDWARD_RULES_PATH, else the workspace's edward-rules.yaml]
    #[arg(long, value_name = "FILE|PRESET")]
    policy: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the JSON Schema of the policy file
    #[arg(long, conflicts_with_all = ["rule_id", "policy"])]
    schema: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = anstream::stdout().lock();
    if args.schema {
        writeln!(out, "{:#}", config::schema())?;
        return Ok(ExitCode::SUCCESS);
    }
    let rules = CheckerArgs { policy: args.policy, allow: Vec::new(), store: None }.open()?.rules;
    let chosen = args.rule_id.map(|id| rules.find(&id)).transpose().map_err(exit::usage)?;
    match (chosen, args.json) {
        (Some(rule), true) => writeln!(out, "{:#}", serde_json::to_value(rule)?)?,
        (None, true) => writeln!(out, "{:#}", serde_json::to_value(rules.list())?)?,
        (Some(rule), false) => explain(&rule, &mut out)?,
        (None, false) => list(&rules.list(), &mut out)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn level(rule: &Summary) -> &'static str {
    if rule.enabled { rule.level.name() } else { "off" }
}

fn list(rules: &[Summary], out: &mut impl Write) -> io::Result<()> {
    let width = rules.iter().map(|rule| rule.id.len()).max().unwrap_or_default();
    let style = terminal::HEADING;
    for group in rules.chunk_by(|left, right| left.kind == right.kind) {
        let heading = match group[0].kind {
            Kind::RedLine => "Red lines",
            Kind::File => "Rules on files, in a live run",
            Kind::Detector => "Detectors, in a live run",
            Kind::Budget => "Budgets",
            Kind::Judge => "The judge",
            Kind::Nine => "The nine-dimension state",
            Kind::Supervision => "The supervisor's own warnings",
            Kind::Event => "Events, which are only recorded",
            Kind::Custom => "The policy's own",
        };
        writeln!(out, "{style}{heading}{style:#}")?;
        for rule in group {
            let (id, category, description) =
                (&rule.id, rule.category, printable(&rule.description));
            writeln!(out, "  {id:width$}  {:5}  {category:16}  {description}", level(rule))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "`edward rules ID` shows a rule's safer way and examples.")
}

fn explain(rule: &Summary, out: &mut impl Write) -> io::Result<()> {
    let style = terminal::HEADING;
    writeln!(out, "{style}{}{style:#} ({}, {})", rule.id, level(rule), rule.category)?;
    writeln!(out, "{}", printable(&rule.description))?;
    if !rule.safer_way.is_empty() {
        writeln!(out, "Safer: {}", printable(&rule.safer_way))?;
    }
    if let Some(why) = rule.fixed {
        writeln!(out, "It {why}.")?;
    }
    for (heading, examples) in [("Matches", &rule.matches), ("Does not match", &rule.misses)] {
        if !examples.is_empty() {
            writeln!(out, "\n{style}{heading}{style:#}")?;
        }
        for line in examples.iter().flat_map(|example| example.lines()) {
            writeln!(out, "  {}", printable(line))?;
        }
    }
    Ok(())
}
