//! One reply of a model, and the `usage` objects of the three APIs.

use serde_json::Value;

/// Disjoint token counts: `input` leaves out what was read from or written to a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub input: u64,
    pub cached_input: u64,
    pub cache_write: u64,
    /// Written to Anthropic's one-hour cache, which has a price of its own.
    pub hour_cache_write: u64,
    pub output: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub id: Option<String>,
    pub model: String,
    pub tokens: Tokens,
    /// What the agent says that it cost, in US dollars.
    pub stated_cost: Option<f64>,
    /// The service tier, such as `priority`, `flex` or `fast`.
    pub tier: Option<String>,
    /// The requests that the server made for it, where it made several. `tokens` includes them.
    pub iterations: Vec<Iteration>,
    /// Whether `tokens` is the sum of many replies, and so says nothing of a prompt's length.
    pub is_sum: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Iteration {
    /// None is the reply's own.
    model: Option<String>,
    tokens: Tokens,
}

pub fn count(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_f64().map(|number| number as u64)).unwrap_or(0)
}

impl Tokens {
    /// Reads a `usage` object of Chat Completions, Responses or Messages. The last may list
    /// `iterations`, of which only the plain messages are in its own counts.
    pub fn from_api(usage: &Value) -> Self {
        let sum = |is_message: bool| {
            let is_picked = |iteration: &&Value| {
                matches!(iteration["type"].as_str(), None | Some("message" | "fallback_message"))
                    == is_message
            };
            let picked = iterations(usage).filter(is_picked).map(Self::of_request);
            picked.fold(Self::default(), |sum, more| sum.zip(more, u64::saturating_add))
        };
        Self::of_request(usage).zip(sum(true), u64::max).zip(sum(false), u64::saturating_add)
    }

    fn of_request(usage: &Value) -> Self {
        let first = |pointers: &[&str]| {
            let counts = pointers.iter().filter_map(|pointer| usage.pointer(pointer)).map(count);
            counts.into_iter().find(|&count| count > 0).unwrap_or(0)
        };
        let input = first(&["/prompt_tokens", "/input_tokens"]);
        let cached_input = first(&[
            "/prompt_tokens_details/cached_tokens",
            "/input_tokens_details/cached_tokens",
            "/cached_input_tokens",
            "/prompt_cache_hit_tokens",
            "/cache_read_input_tokens",
        ]);
        let written = first(&[
            "/prompt_tokens_details/cache_write_tokens",
            "/input_tokens_details/cache_write_tokens",
            "/cache_write_input_tokens",
            "/cache_creation_input_tokens",
        ]);
        let hour_cache_write = first(&["/cache_creation/ephemeral_1h_input_tokens"]).min(written);
        // Messages reports cached input beside `input_tokens`; the others report it within.
        let has = |key: &str| !usage[key].is_null();
        let is_beside = !has("prompt_tokens")
            && (has("cache_read_input_tokens") || has("cache_creation_input_tokens"));
        let within = if is_beside { 0 } else { cached_input.saturating_add(written) };
        // Some servers that copy Chat Completions report thinking in the total alone.
        let total = if has("prompt_tokens") { count(&usage["total_tokens"]) } else { 0 };
        let after_input = total.saturating_sub(input.max(within));
        Self {
            input: input.saturating_sub(within),
            cached_input,
            cache_write: written - hour_cache_write,
            hour_cache_write,
            output: first(&["/completion_tokens", "/output_tokens"]).max(after_input),
        }
    }

    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }

    pub fn prompt(&self) -> u64 {
        [self.cached_input, self.cache_write, self.hour_cache_write]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }

    /// Applies `combine` to each pair of counts.
    pub fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            cached_input: combine(self.cached_input, other.cached_input),
            cache_write: combine(self.cache_write, other.cache_write),
            hour_cache_write: combine(self.hour_cache_write, other.hour_cache_write),
            output: combine(self.output, other.output),
        }
    }
}

impl Reply {
    /// Reads an object with `id`, `model` and `usage`, as all three APIs give.
    pub fn from_api(object: &Value) -> Option<Self> {
        let usage = Some(&object["usage"]).filter(|usage| usage.is_object())?;
        let speed = name(&usage["speed"]).filter(|speed| speed != "standard");
        let tier = || name(&usage["service_tier"]).or_else(|| name(&object["service_tier"]));
        let iteration = |usage: &Value| Iteration {
            model: name(&usage["model"]),
            tokens: Tokens::of_request(usage),
        };
        Some(Self {
            id: name(&object["id"]),
            model: name(&object["model"]).unwrap_or_default(),
            tokens: Tokens::from_api(usage),
            stated_cost: usage["cost"].as_f64(),
            tier: speed.or_else(tier),
            iterations: iterations(usage).map(iteration).collect(),
            is_sum: false,
        })
    }

    /// Takes in a later event of its stream, whose counts are running totals, or only some of them.
    pub fn update(&mut self, later: Self) {
        self.tokens = self.tokens.zip(later.tokens, u64::max);
        self.stated_cost = later.stated_cost.or(self.stated_cost);
        self.tier = self.tier.take().or(later.tier);
        if !later.iterations.is_empty() {
            self.iterations = later.iterations;
        }
    }

    /// The model and the tokens of each request that is billed.
    pub fn requests(&self) -> impl Iterator<Item = (&str, Tokens)> {
        let listed = (self.iterations.iter())
            .map(|it| (it.model.as_deref().unwrap_or(&self.model), it.tokens));
        let rest = listed.clone().fold(self.tokens, |rest, it| rest.zip(it.1, u64::saturating_sub));
        listed.chain([(self.model.as_str(), rest)]).filter(|(_, tokens)| tokens.total() > 0)
    }
}

fn iterations(usage: &Value) -> impl Iterator<Item = &Value> {
    usage["iterations"].as_array().into_iter().flatten()
}

/// An id or a model name, cut to a length that is safe to keep.
pub fn name(value: &Value) -> Option<String> {
    let text = value.as_str().filter(|text| !text.is_empty())?;
    Some(edward_core::text::clip(text, 200).into_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cached_input_counts_once_in_each_api() {
        let expected = Tokens { input: 800, cached_input: 200, output: 50, ..Tokens::default() };
        for usage in [
            json!({"prompt_tokens": 1000, "completion_tokens": 50,
                "prompt_tokens_details": {"cached_tokens": 200}}),
            json!({"input_tokens": 1000, "output_tokens": 50,
                "input_tokens_details": {"cached_tokens": 200},
                "output_tokens_details": {"reasoning_tokens": 30}}),
            json!({"input_tokens": 800, "cache_read_input_tokens": 200, "output_tokens": 50}),
            json!({"input_tokens": 1000, "cached_input_tokens": 200, "output_tokens": 50}),
            // LiteLLM gives both spellings for a Claude model.
            json!({"prompt_tokens": 1000, "completion_tokens": 50, "cache_read_input_tokens": 200,
                "prompt_tokens_details": {"cached_tokens": 200}}),
        ] {
            assert_eq!(Tokens::from_api(&usage), expected, "{usage}");
        }
    }

    #[test]
    fn every_iteration_counts_once() {
        let of = |kind, input| json!({"type": kind, "input_tokens": input, "output_tokens": 10});
        for (iterations, expected) in [
            (json!([]), 110),
            (json!([of("message", 100)]), 110),
            (json!([of("compaction", 900), of("message", 100)]), 1020),
            (json!([of("compaction", 900)]), 1020),
            (
                json!([of("message", 50), of("advisor_message", 5), of("fallback_message", 100)]),
                185,
            ),
        ] {
            let usage = json!({"input_tokens": 100, "output_tokens": 10, "iterations": iterations});
            let reply = Reply::from_api(&json!({"usage": usage})).unwrap();
            let billed: u64 = reply.requests().map(|(_, tokens)| tokens.total()).sum();
            assert_eq!((reply.tokens.total(), billed), (expected, expected), "{iterations}");
        }
    }

    #[test]
    fn thinking_that_only_the_total_shows_is_output() {
        for (total, output) in [(51_100, 50_100), (1_100, 100), (0, 100)] {
            let usage =
                json!({"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": total});
            assert_eq!(Tokens::from_api(&usage), Tokens { input: 1000, output, ..<_>::default() });
        }
    }

    #[test]
    fn odd_counts_never_go_below_zero() {
        let usage = json!({"prompt_tokens": 5, "completion_tokens": -9,
            "prompt_tokens_details": {"cached_tokens": 20}});
        assert_eq!(Tokens::from_api(&usage), Tokens { cached_input: 20, ..Tokens::default() });
    }
}
