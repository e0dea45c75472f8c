//! Refreshes the list prices from the table in LiteLLM's package.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use crate::project;

const LIST: &str = "meter/src/prices.json";
const IN_WHEEL: &str = "litellm/model_prices_and_context_window_backup.json";
const READ_MEMBER: &str = "import sys, zipfile
sys.stdout.buffer.write(zipfile.ZipFile(sys.argv[1]).read(sys.argv[2]))";

/// LiteLLM's provider, how its keys start, and the vendor. The first to list a model prices it:
/// the vendors themselves, and then clouds for the models that only they still serve.
const SOURCES: &[(&str, &str, &str)] = &[
    ("openai", "", "openai"),
    ("anthropic", "", "anthropic"),
    ("gemini", "gemini/", "google"),
    ("deepseek", "deepseek/", "deepseek"),
    ("xai", "xai/", "xai"),
    ("moonshot", "moonshot/", "moonshot"),
    ("zai", "zai/", "zai"),
    ("minimax", "minimax/", "minimax"),
    ("meta", "meta/", "meta"),
    ("xiaomi_mimo", "xiaomi_mimo/", "xiaomi"),
    ("dashscope", "dashscope/", "alibaba"),
    ("mistral", "mistral/", "mistral"),
    ("vertex_ai", "vertex_ai/", "google"),
    ("bedrock_converse", "anthropic.", "anthropic"),
    ("bedrock", "anthropic.", "anthropic"),
    ("bedrock_converse", "openai.", "openai"),
    ("bedrock_converse", "amazon.", "amazon"),
];
/// Providers also serve each other's models. These keep their maker as vendor.
const MAKERS: [(&str, &str); 4] =
    [("deepseek", "deepseek"), ("glm", "zai"), ("zai-glm", "zai"), ("kimi", "moonshot")];
const FIELDS: [(&str, &str); 4] = [
    ("input", "input_cost_per_token"),
    ("cached_input", "cache_read_input_token_cost"),
    ("cache_write", "cache_creation_input_token_cost"),
    ("output", "output_cost_per_token"),
];
const TIERS: [&str; 3] = ["flex", "priority", "ultrafast"];

/// US dollars for a million tokens, in the order of [`FIELDS`].
type Price = [Option<f64>; 4];

/// Refresh the list prices from the newest LiteLLM; a model that it has dropped keeps its price
#[derive(clap::Args)]
pub struct Args {
    /// A copy of LiteLLM's model_prices_and_context_window.json to read instead
    #[arg(long)]
    table: Option<PathBuf>,
}

pub fn execute(args: Args) -> Result<()> {
    let table = match args.table {
        Some(path) => fs::read_to_string(&path).with_context(|| path.display().to_string())?,
        None => download()?,
    };
    let fresh = listings(&serde_json::from_str(&table).context("the table is not a JSON object")?);
    ensure!(!fresh.is_empty(), "the table lists no model that edward prices");
    let path = project::root().join(LIST);
    let mut list: BTreeMap<String, Value> = serde_json::from_str(&fs::read_to_string(&path)?)?;
    let changed = fresh.iter().filter(|&(name, listing)| list.get(name) != Some(listing)).count();
    list.extend(fresh);
    let lines = list.iter().map(|(name, listing)| format!("  {}: {listing}", json!(name)));
    fs::write(path, format!("{{\n{}\n}}\n", lines.collect::<Vec<_>>().join(",\n")))?;
    println!("{LIST} has {} models, {changed} of them new or changed", list.len());
    Ok(())
}

/// Takes a wheel and only unpacks it, so that none of the package's code runs.
fn download() -> Result<String> {
    let folder = tempfile::tempdir()?;
    let pip = ["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "litellm"];
    project::run(Command::new("python3").args(pip).arg("--dest").arg(folder.path()))?;
    let wheel = fs::read_dir(folder.path())?.next().context("pip fetched no wheel")??;
    println!("reading {}", wheel.file_name().display());
    project::output(
        Command::new("python3").args(["-c", READ_MEMBER]).arg(wheel.path()).arg(IN_WHEEL),
    )
}

fn listings(table: &Map<String, Value>) -> BTreeMap<String, Value> {
    let mut list = BTreeMap::new();
    let mut spellings = BTreeSet::new();
    for &(provider, prefix, vendor) in SOURCES {
        let is_wanted = |entry: &Value| {
            entry["litellm_provider"] == provider
                && ["chat", "responses", "completion", "embedding"]
                    .iter()
                    .any(|&mode| entry["mode"] == mode)
        };
        let wanted = table.iter().filter(|(_, entry)| is_wanted(entry));
        let mut models: Vec<_> =
            wanted.filter_map(|(key, entry)| Some((key.strip_prefix(prefix)?, entry))).collect();
        // An undated name before its dated ones.
        models.sort_by_key(|(key, _)| key.len());
        for (key, entry) in models {
            let (name, rates) = (undated(key).to_lowercase(), rates(entry));
            let is_plain = !name.contains(['/', ':', '@']);
            if is_plain && !rates.is_empty() && spellings.insert(name.replace('.', "-")) {
                let maker = MAKERS.iter().find(|(start, _)| name.starts_with(start));
                let vendor = maker.map_or(vendor, |(_, maker)| maker);
                list.insert(name, json!({"vendor": vendor, "rates": rates}));
            }
        }
    }
    list
}

/// Without Bedrock's revision and a date in one word, which the meter passes over.
fn undated(key: &str) -> &str {
    let name = key.rsplit_once('-').filter(|(_, end)| end.contains(':')).map_or(key, |it| it.0);
    let is_date = |end: &str| end.len() == 8 && end.parse::<u32>().is_ok();
    name.rsplit_once('-').filter(|(_, end)| is_date(end)).map_or(name, |(start, _)| start)
}

fn price(entry: &Value, suffix: &str) -> Option<Price> {
    let price = FIELDS.map(|(_, key)| Some(entry[format!("{key}{suffix}")].as_f64()? * 1e6));
    (price[0].is_some() && price[3].is_some()).then_some(price)
}

fn rates(entry: &Value) -> Vec<Value> {
    // The standard price above each length of prompt, with the suffix of its keys.
    let mut steps: BTreeMap<u64, (Price, String)> = BTreeMap::new();
    for key in entry.as_object().into_iter().flat_map(Map::keys) {
        let Some(suffix) = key.strip_prefix(FIELDS[0].1) else { continue };
        let thousands = suffix.strip_prefix("_above_").and_then(|it| it.strip_suffix("k_tokens"));
        let above =
            if suffix.is_empty() { Some(0) } else { thousands.and_then(|it| it.parse().ok()) };
        if let Some((above, price)) = above.zip(price(entry, suffix)) {
            steps.insert(above * 1000, (price, suffix.to_owned()));
        }
    }
    for step in entry["tiered_pricing"].as_array().into_iter().flatten() {
        if let Some((above, price)) = step["range"][0].as_f64().zip(price(step, "")) {
            steps.insert(above as u64, (price, String::new()));
        }
    }
    let Some((base, _)) = steps.get(&0) else { return Vec::new() };

    let mut rates: Vec<_> = steps.iter().map(|(&above, step)| rate(None, above, step.0)).collect();
    let mut add = |tier: &str, factor: f64| {
        for (&above, (standard, suffix)) in &steps {
            // Where the table is silent, a tier costs the same multiple of the standard price.
            let listed = price(entry, &format!("{suffix}_{tier}")).unwrap_or_default();
            let price = [0, 1, 2, 3].map(|at| listed[at].or(standard[at].map(|usd| usd * factor)));
            rates.push(rate(Some(tier), above, price));
        }
    };
    for tier in TIERS {
        let input = price(entry, &format!("_{tier}")).and_then(|price| price[0]);
        if let Some((input, standard)) = input.zip(base[0].filter(|&usd| usd > 0.0)) {
            add(tier, input / standard);
        }
    }
    if let Some(factor) = entry["provider_specific_entry"]["fast"].as_f64() {
        add("fast", factor);
    }
    rates
}

fn rate(tier: Option<&str>, above: u64, price: Price) -> Value {
    // A cache write at 0 means that the vendor has no such charge, so those tokens are input.
    let is_kept = |name: &str, usd: f64| usd > 0.0 || name != "cache_write";
    let usd = FIELDS.iter().zip(price).filter_map(|(&(name, _), usd)| {
        let usd = usd.filter(|&usd| is_kept(name, usd))?;
        Some((name.to_owned(), json!((usd * 1e6).round() / 1e6)))
    });
    let mut rate = Map::new();
    rate.extend(tier.map(|tier| ("tier".to_owned(), json!(tier))));
    rate.extend((above > 0).then(|| ("above".to_owned(), json!(above))));
    rate.insert("usd".to_owned(), usd.collect());
    rate.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vendor_s_own_entry_wins_and_a_missing_rate_is_scaled() {
        let table = json!({
            "anthropic.claude-9-20990101-v1:0": {"litellm_provider": "bedrock", "mode": "chat",
                "input_cost_per_token": 9e-6, "output_cost_per_token": 9e-6},
            "claude-9": {"litellm_provider": "anthropic", "mode": "chat",
                "input_cost_per_token": 1e-6, "output_cost_per_token": 4e-6,
                "input_cost_per_token_above_200k_tokens": 2e-6,
                "output_cost_per_token_above_200k_tokens": 6e-6,
                "input_cost_per_token_priority": 3e-6, "output_cost_per_token_priority": 1e-5},
            "paint-9": {"litellm_provider": "openai", "mode": "image_generation"},
        });
        let usd = |input: f64, output: f64| json!({"input": input, "output": output});
        let rates = json!([
            {"usd": usd(1.0, 4.0)},
            {"above": 200_000, "usd": usd(2.0, 6.0)},
            {"tier": "priority", "usd": usd(3.0, 10.0)},
            {"tier": "priority", "above": 200_000, "usd": usd(6.0, 18.0)},
        ]);
        let expected = json!({"claude-9": {"vendor": "anthropic", "rates": rates}});
        assert_eq!(json!(listings(table.as_object().unwrap())), expected);
    }
}
