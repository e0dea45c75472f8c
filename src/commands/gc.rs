//! `edward gc`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use edward_core::{amount, text};
use edward_ledger::Home;
use edward_ledger::gc::{Holding, Options};
use indicatif::BinaryBytes;

#[derive(clap::Args)]
#[command(after_help = "\
A run whose saved files are pruned can no longer be undone. Live runs are left alone.

Examples:
  edward gc                     apply the defaults
  edward gc --older-than 2d     keep two days
  edward gc --max-size 500MB -n see what would go")]
pub struct Args {
    /// Prune runs that saved their last file longer ago than this
    #[arg(long, visible_alias = "max-age", value_name = "DURATION", default_value = "14d")]
    #[arg(value_parser = amount::age)]
    older_than: Duration,
    /// Then prune the oldest runs until the rest fit in this
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = size)]
    max_size: u64,
    /// List what would be pruned, and prune nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let Args { older_than: max_age, max_size: max_bytes, dry_run } = args;
    let report = Home::locate()?.gc(Options { max_age, max_bytes, dry_run })?;
    let mut out = anstream::stdout();
    for Holding { run_id, files, bytes } in &report.pruned {
        let (run_id, files) = (text::printable(run_id), text::count(*files, "file"));
        writeln!(out, "  {run_id}  {files}, {}", BinaryBytes(*bytes))?;
    }
    let verb = if dry_run { "Would prune" } else { "Pruned" };
    let (pruned, kept) = (total(&report.pruned), total(&report.kept));
    writeln!(out, "{verb} {pruned}, leaving {kept}. Receipts and journals stay.")?;
    Ok(ExitCode::SUCCESS)
}

fn total(holdings: &[Holding]) -> String {
    let bytes = BinaryBytes(holdings.iter().map(|holding| holding.bytes).sum());
    format!("{bytes} saved by {}", text::count(holdings.len(), "run"))
}

/// Reads `500MB`, `1.5GiB`, `2G` or a number of bytes.
fn size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = ["k", "m", "g", "t"].iter().zip(1..).find_map(|(prefix, power)| {
        match unit.strip_prefix(prefix)? {
            "b" => Some(1000f64.powi(power)),
            "" | "ib" => Some(1024f64.powi(power)),
            _ => None,
        }
    });
    let scale = scale.or(["", "b"].contains(&unit).then_some(1.0));
    match (number.trim().parse::<f64>(), scale) {
        // Whoever types `--max-size 5` does not mean five bytes.
        (Ok(number), _) if unit.is_empty() && number > 0.0 && number < 1e6 => {
            Err("give the number a unit, such as 500MB or 2GiB".to_owned())
        }
        (Ok(number), Some(scale)) if number >= 0.0 => Ok((number * scale) as u64),
        _ => Err("expected a size such as 500MB or 2GiB".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_read_as_people_write_them() {
        let good =
            [("0", 0), ("12B", 12), ("2k", 2048), ("500 MB", 500_000_000), ("1.5GiB", 3 << 29)];
        for (text, bytes) in good {
            assert_eq!(super::size(text), Ok(bytes), "{text}");
        }
        for text in ["", "big", "-1", "1x", "nan", "1 2", "500", "1,5GB"] {
            assert!(super::size(text).is_err(), "{text}");
        }
    }
}
