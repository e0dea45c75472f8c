//! `edward record`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use edward_core::text;
use edward_policy::rules::{Category, Level, RuleSet};
use edward_report::near_miss::{Entry, Store, VERSION, stored_text};
use jiff::Timestamp;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  edward record --level block --category destructive --action 'dropdb shop' \\
    --outcome 'caught in review' --rule-id RL-DROPDB --note 'wrong host in .env'

`edward audit --near-misses` counts it with the rest.")]
pub struct Args {
    /// How grave it was [default: the rule's level, else warn]
    #[arg(long, value_parser = PossibleValuesParser::new(Level::NAMES).try_map(|name| name.parse::<Level>()))]
    level: Option<Level>,
    /// destructive, privilege, external_send, prompt_injection or your own [default: the rule's]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    category: Option<String>,
    /// What was about to be done
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    action: String,
    /// How it ended
    #[arg(long, value_name = "TEXT")]
    outcome: Option<String>,
    /// The rule that it bears on
    #[arg(long)]
    rule_id: Option<String>,
    /// Anything else worth keeping
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Where near misses are kept [default: near-misses under EDWARD_HOME]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    edward_host::secrets::learn_workspace(&edward_host::workspace::current()?);
    // An unknown id is kept as typed: it may belong to a policy that is not at hand.
    let rule = args.rule_id.as_deref().and_then(|id| RuleSet::default().find(id).ok());
    let category = rule.as_ref().map_or(Category::Other, |rule| rule.category);
    let entry = Entry {
        version: VERSION,
        timestamp: Timestamp::now(),
        level: args.level.or(rule.as_ref().map(|rule| rule.level)).unwrap_or(Level::Warn),
        category: stored_text(args.category.as_deref().unwrap_or(category.name())),
        action: stored_text(&args.action),
        outcome: args.outcome.as_deref().map(stored_text),
        rule_id: rule.map(|rule| rule.id).or(args.rule_id.as_deref().map(stored_text)),
        note: args.note.as_deref().map(stored_text),
    };
    let log = Store::locate(args.store.as_deref())?.append(&entry)?;
    writeln!(anstream::stdout(), "Recorded in {}", text::printable(&text::path(&log)))?;
    Ok(ExitCode::SUCCESS)
}
