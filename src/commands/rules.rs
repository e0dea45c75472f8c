//! `edward rules`.

use std::io::{self, Write};
use std::process::ExitCode;

use edward_console::{exit, terminal};
use edward_core::text::printable;
use edward_host::workspace;
use edward_policy::config::{self, Policy, Trust};
use edward_policy::rules::{Kind, Summary};
use serde_json::{Value, json};

const BUILT_IN: &str = "built in";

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
    /// A policy file or a preset, which the workspace's edward-rules.yaml then tightens [default: EDWARD_RULES_PATH]
    #[arg(long, value_name = "FILE|PRESET")]
    policy: Option<String>,
    /// Show only the policy's settings, and where each came from
    #[arg(long, conflicts_with_all = ["rule_id", "schema"])]
    settings: bool,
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
    let policy =
        edward_supervisor::policy::in_force(args.policy.as_deref(), &workspace::current()?);
    let policy = policy.map_err(exit::usage)?;
    policy.warnings.iter().for_each(|warning| terminal::warn(warning));
    let rules = &policy.rules;
    let chosen = args.rule_id.map(|id| rules.find(&id)).transpose().map_err(exit::usage)?;
    let with_source = |rule: &Summary| {
        let mut object = json!(rule);
        object["source"] = source_of(rule, &policy).into();
        object
    };
    match (chosen, args.json) {
        (None, true) if args.settings => writeln!(out, "{:#}", json!(policy.settings))?,
        (None, false) if args.settings => settings(&policy, &mut out)?,
        (Some(rule), true) => writeln!(out, "{:#}", with_source(&rule))?,
        (None, true) => {
            writeln!(out, "{:#}", rules.list().iter().map(with_source).collect::<Value>())?
        }
        (Some(rule), false) => explain(&rule, source_of(&rule, &policy), &mut out)?,
        (None, false) => {
            list(&rules.list(), &mut out)?;
            settings(&policy, &mut out)?;
            writeln!(out, "\n`edward rules ID` shows a rule's safer way and examples.")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The last layer that defines the rule, sets its level or switches it off.
fn source_of<'a>(rule: &Summary, policy: &'a Policy) -> &'a str {
    let is_it = |id: &str| id.eq_ignore_ascii_case(&rule.id);
    let setting = policy.settings.iter().rfind(|setting| {
        let entries = setting.value.as_array().into_iter().flatten();
        !setting.ignored
            && match setting.key.as_str() {
                "allow.rules" => entries.filter_map(Value::as_str).any(is_it),
                "rules" => entries.filter_map(|it| it["id"].as_str()).any(is_it),
                key => key.strip_prefix("levels.").is_some_and(is_it),
            }
    });
    setting.map_or(BUILT_IN, |setting| &setting.source)
}

fn settings(policy: &Policy, out: &mut impl Write) -> io::Result<()> {
    let style = terminal::HEADING;
    writeln!(out, "{style}Settings{style:#}")?;
    for layer in &policy.layers {
        let role = match layer.trust {
            Trust::Named => "the base",
            Trust::Found => "the workspace's, which may only tighten",
            Trust::Trusted => "the workspace's, trusted",
        };
        writeln!(out, "  From {} ({role})", printable(&layer.name))?;
        for setting in policy.settings.iter().filter(|setting| setting.source == layer.name) {
            let note = if setting.ignored { "  (ignored where it loosens)" } else { "" };
            let line = format!("{}: {}  [{}]{note}", setting.key, setting.value, layer.name);
            writeln!(out, "    {}", printable(&line))?;
        }
    }
    writeln!(out, "  Every setting that is not listed is {BUILT_IN}.")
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
            Kind::Connection => "Rules on connections, in a live run",
            Kind::Secret => "Rules on secrets, in a live run",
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
    Ok(())
}

fn explain(rule: &Summary, source: &str, out: &mut impl Write) -> io::Result<()> {
    let style = terminal::HEADING;
    writeln!(out, "{style}{}{style:#} ({}, {})", rule.id, level(rule), rule.category)?;
    writeln!(out, "{}", printable(&rule.description))?;
    if !rule.safer_way.is_empty() {
        writeln!(out, "Safer: {}", printable(&rule.safer_way))?;
    }
    if source != BUILT_IN {
        writeln!(out, "Set by {}", printable(source))?;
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
