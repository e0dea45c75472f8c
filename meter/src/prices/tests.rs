use serde_json::{Value, json};

use super::*;

const TOKENS: Tokens =
    Tokens { input: 800, cached_input: 200, cache_write: 0, hour_cache_write: 0, output: 50 };

fn reply(model: &str) -> Reply {
    Reply { model: model.to_owned(), tokens: TOKENS, ..Reply::default() }
}

fn cost(model: &str) -> Cost {
    Prices::built_in().cost(&reply(model))
}

fn api_cost(object: Value) -> f64 {
    Prices::built_in().cost(&Reply::from_api(&object).unwrap()).micro_usd.round()
}

#[test]
fn a_model_is_found_under_each_gateway_s_spelling() {
    assert_eq!(cost("gpt-4o").micro_usd.round(), 2750.0);
    assert_eq!(cost("gpt-4o-mini").micro_usd.round(), 165.0);
    for (spelling, listed) in [
        ("openai/GPT-4o-2024-08-06", "gpt-4o"),
        ("azure/gpt-4o-mini-2024-07-18", "gpt-4o-mini"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        ("bedrock/global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("vertex_ai/claude-haiku-4-5@20251001", "claude-haiku-4-5"),
        ("openrouter/anthropic/claude-opus-5.5:online", "claude-opus-5-5"),
        ("anthropic/claude-haiku-4.5", "claude-haiku-4-5"),
        ("claude-opus-5-5[1m]", "claude-opus-5-5"),
        ("databricks-gpt-5-4-mini", "gpt-5.4-mini"),
        ("models/gemini-2.5-flash-preview-09-2025", "gemini-2.5-flash"),
        ("openai.gpt-oss-120b-1:0", "gpt-oss-120b"),
    ] {
        assert_eq!((cost(spelling), cost(listed).unpriced), (cost(listed), None), "{spelling}");
    }
}

#[test]
fn the_known_agents_default_models_have_prices() {
    for model in [
        "claude-opus-5-6",
        "claude-opus-5-5",
        "claude-haiku-5-5",
        "anthropic/claude-sonnet-4-5-20250929",
        "gpt-6.3-astra",
        "gpt-6.2-sol",
        "gemini-2.5-pro",
        "gemini-3-pro-preview",
        "gemini-3-flash-preview",
        "gemini-3.1-pro-preview-customtools",
        "gemini-4-argon",
        "kimi-k3.1-pro",
        "moonshotai/Kimi-K2.7-Code",
        "@cf/zai-org/glm-5.3",
        "MiniMax-M3",
        "deepseek-v4.1-flash",
        "grok-4.7",
        "qwen3.8-max",
    ] {
        let cost = cost(model);
        assert!(cost.unpriced.is_none() && cost.micro_usd > 0.0, "{model}");
    }
    for model in ["opencode/big-pickle", "qwen/qwen3-coder:free"] {
        assert_eq!(cost(model), Cost::default(), "{model}");
    }
}

#[test]
fn a_model_with_no_price_costs_its_vendor_s_highest() {
    for (model, vendor) in [
        ("gpt-5.99", Some("openai")),
        ("gpt-4o-ultra", Some("openai")),
        ("o9", Some("openai")),
        ("claude-opus-5-99", Some("anthropic")),
        ("eu.anthropic.claude-next-v1:0", Some("anthropic")),
        ("openai/claude-next", Some("anthropic")),
        ("gemini-99-pro", Some("google")),
        ("turbo1", None),
        ("big-model", None),
        ("", None),
    ] {
        let found = cost(model);
        assert_eq!(found.unpriced, Some(Unpriced { model: model.to_owned(), vendor }));
        let own = LIST.iter().filter(|(_, it)| vendor.is_none_or(|vendor| it.vendor == vendor));
        let most = own.map(|(name, _)| cost(name).micro_usd).fold(0.0, f64::max);
        assert_eq!(found.micro_usd, most, "{model}");
    }
}

#[test]
fn a_long_prompt_and_a_tier_have_their_own_rates() {
    let at = |input: u64, tier: &str| {
        let usage = json!({"input_tokens": input, "output_tokens": 1000});
        api_cost(json!({"model": "gpt-6.2-sol", "service_tier": tier, "usage": usage}))
    };
    assert_eq!([at(272_000, "default"), at(300_000, "default")], [554_000.0, 1_215_000.0]);
    assert_eq!([at(1000, "priority"), at(1000, "fast"), at(1000, "new")], [24e3, 24e3, 12e3]);
    let usage = json!({"input_tokens": 1000});
    assert_eq!(
        api_cost(json!({"model": "gpt-5.5", "service_tier": "flex", "usage": usage})),
        2500.0
    );
    assert_eq!(at(300_000, "priority"), 2_430_000.0);

    let usage = json!({"input_tokens": 1000, "speed": "fast", "service_tier": "standard"});
    assert_eq!(api_cost(json!({"model": "claude-opus-5-5", "usage": usage})), 8000.0);
}

#[test]
fn a_sum_of_replies_is_no_long_prompt() {
    let tokens = Tokens { input: 1_000_000, ..Tokens::default() };
    let sum = Reply { tokens, is_sum: true, ..reply("gpt-6.2-sol") };
    assert_eq!(Prices::built_in().cost(&sum).micro_usd, 2e6);
}

#[test]
fn each_iteration_is_priced_by_its_own_model_and_length() {
    let iterations = json!([
        {"type": "message", "input_tokens": 60_000},
        {"type": "advisor_message", "model": "claude-opus-5-5", "input_tokens": 1000},
        {"type": "message", "input_tokens": 60_000},
    ]);
    let usage = json!({"input_tokens": 120_000, "iterations": iterations});
    assert_eq!(api_cost(json!({"model": "claude-haiku-5-5", "usage": usage})), 16_000.0);
}

#[test]
fn a_policy_overrides_the_list() {
    let own = Price { input: 1.0, cached_input: Some(0.5), cache_write: None, output: 2.0 };
    let prices = Prices::built_in().with("gpt-4o", own).with("house-4-5", own).with_flat(10.0);
    for model in ["gpt-4o", "openai/gpt-4o-ours", "gateway/house-4.5"] {
        assert_eq!(prices.cost(&reply(model)).micro_usd, 1000.0, "{model}");
    }
    assert_eq!(prices.cost(&reply("gpt-5")).micro_usd, 10_500.0);
}

#[test]
fn the_one_hour_cache_costs_twice_the_input() {
    let tokens = Tokens { hour_cache_write: 1000, ..Tokens::default() };
    let cost = Prices::built_in().cost(&Reply { tokens, ..reply("claude-sonnet-4-5") });
    assert_eq!(cost.micro_usd.round(), 6000.0);
}
