//! What tokens cost. `cargo xtask prices` writes the list prices in `prices.json`.

mod names;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use edward_core::Price;
use serde::Deserialize;

use crate::reply::{Reply, Tokens};

/// Anthropic's one-hour cache costs twice the input price, against 1.25 times for the usual one.
const HOUR_CACHE_FACTOR: f64 = 2.0 / 1.25;

/// By the words of each model's name, joined with `-`.
static LIST: LazyLock<BTreeMap<String, Listing>> = LazyLock::new(|| {
    let list: BTreeMap<String, Listing> = serde_json::from_str(include_str!("../prices.json"))
        .expect("a test parses the built-in prices");
    list.into_iter().map(|(name, listing)| (names::words(&name).join("-"), listing)).collect()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listing {
    vendor: String,
    /// Each tier's rates are in rising order of `above`.
    rates: Vec<Rate>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rate {
    /// The service tier; none is the standard one.
    tier: Option<String>,
    /// The rate is for a whole request whose prompt has more tokens than this.
    above: Option<u64>,
    usd: Price,
}

/// One request to a model, as it is billed.
#[derive(Clone, Copy)]
struct Request<'a> {
    tokens: Tokens,
    prompt_tokens: u64,
    tier: Option<&'a str>,
}

/// The list prices, with a policy's own laid over them.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    by_model: BTreeMap<String, Price>,
    flat: Option<Price>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Cost {
    pub micro_usd: f64,
    /// A model that has no price, and was counted at the highest.
    pub unpriced: Option<Unpriced>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Unpriced {
    pub model: String,
    pub vendor: Option<&'static str>,
}

impl Prices {
    pub fn built_in() -> Self {
        Self::default()
    }

    /// Sets the price of `model` and of its dated or suffixed versions.
    pub fn with(mut self, model: impl AsRef<str>, price: Price) -> Self {
        self.by_model.insert(model.as_ref().to_lowercase(), price);
        self
    }

    /// Sets one price for every token of each model that [`Self::with`] did not name.
    pub fn with_flat(mut self, usd_per_million: f64) -> Self {
        let (input, output) = (usd_per_million, usd_per_million);
        self.flat = Some(Price { input, output, ..Price::default() });
        self
    }

    /// The cost of the whole reply. Without a price, it is what the agent says, or else the most
    /// that any of the vendor's models would charge, so that a budget holds.
    pub(crate) fn cost(&self, reply: &Reply) -> Cost {
        let mut cost = Cost::default();
        for (model, tokens) in reply.requests() {
            let prompt_tokens = if reply.is_sum { 0 } else { tokens.prompt() };
            let request = Request { tokens, prompt_tokens, tier: reply.tier.as_deref() };
            cost.micro_usd += self.known(model, request).unwrap_or_else(|| {
                let vendor = names::vendor(model);
                cost.unpriced = Some(Unpriced { model: model.to_owned(), vendor });
                highest(vendor, request)
            });
        }
        // Agents write 0 for a model that they cannot price.
        match reply.stated_cost.filter(|&usd| usd > 0.0 && cost.unpriced.is_some()) {
            Some(usd) => Cost { micro_usd: usd * 1e6, unpriced: None },
            None => cost,
        }
    }

    fn known(&self, model: &str, request: Request) -> Option<f64> {
        let words = names::words(model);
        if let Some(price) = self.own(&model.to_lowercase(), &words).or(self.flat) {
            return Some(micro_usd(&price, &request.tokens));
        }
        // OpenRouter and opencode mark their free models so.
        if words.last().is_some_and(|word| word == "free") {
            return Some(0.0);
        }
        names::find(&LIST, &words)?.micro_usd(request)
    }

    fn own(&self, model: &str, words: &[String]) -> Option<Price> {
        let own = self.by_model.iter();
        let by_words = own.clone().map(|entry| (names::words(entry.0).join("-"), entry)).collect();
        let as_written = own.filter(|(name, _)| names::covers(name, model));
        let found = as_written.chain(names::find(&by_words, words).copied());
        found.max_by_key(|(name, _)| name.len()).map(|(_, price)| *price)
    }
}

impl Listing {
    fn micro_usd(&self, request: Request) -> Option<f64> {
        let in_tier = |tier: Option<&str>| {
            self.rates.iter().rfind(|rate| {
                rate.tier.as_deref() == tier
                    && rate.above.is_none_or(|above| request.prompt_tokens > above)
            })
        };
        // `fast` is OpenAI's other name for `priority`.
        let other_name = (request.tier == Some("fast")).then_some("priority");
        let rate = [request.tier, other_name, None].into_iter().find_map(in_tier)?;
        Some(micro_usd(&rate.usd, &request.tokens))
    }
}

/// A cache price that is left out is the input price.
fn micro_usd(price: &Price, tokens: &Tokens) -> f64 {
    [
        (tokens.input, Some(price.input)),
        (tokens.cached_input, price.cached_input),
        (tokens.cache_write, price.cache_write),
        (tokens.hour_cache_write, price.cache_write.map(|usual| usual * HOUR_CACHE_FACTOR)),
        (tokens.output, Some(price.output)),
    ]
    .into_iter()
    .map(|(count, usd)| count as f64 * usd.unwrap_or(price.input))
    .sum()
}

fn highest(vendor: Option<&str>, request: Request) -> f64 {
    let listings = LIST.values().filter(|it| vendor.is_none_or(|vendor| it.vendor == vendor));
    listings.filter_map(|listing| listing.micro_usd(request)).fold(0.0, f64::max)
}
