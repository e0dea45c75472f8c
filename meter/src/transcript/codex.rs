//! Codex: `sessions/**/rollout-*.jsonl`.

use serde_json::Value;

use super::Sink;
use super::lines::Format;
use crate::reply::{self, Reply, Tokens};

pub fn is_named(name: &str) -> bool {
    name.starts_with("rollout-") && name.ends_with(".jsonl")
}

#[derive(Default)]
pub struct Rollout {
    model: String,
    /// Newer versions write a usage record as a reply ends, and `token_count` only after its tools.
    has_usage_records: bool,
    session_total: Tokens,
}

impl Format for Rollout {
    const MARKS: &[&str] = &["\"token_", "\"turn_context\"", "_call\""];

    fn line(&mut self, line: &Value, sink: &mut Sink) {
        let payload = &line["payload"];
        match (line["type"].as_str().unwrap_or(""), payload["type"].as_str().unwrap_or("")) {
            ("turn_context", _) => self.model = reply::name(&payload["model"]).unwrap_or_default(),
            ("token_usage_record", _) => {
                self.has_usage_records = true;
                sink.reply(self.reply(payload, Tokens::from_api(&payload["usage"])));
            }
            ("event_msg", "token_count") if !self.has_usage_records => self.count(payload, sink),
            ("response_item", "function_call") => {
                sink.tool_call(&payload["name"], &payload["arguments"]);
            }
            ("response_item", "custom_tool_call") => {
                sink.tool_call(&payload["name"], &payload["input"]);
            }
            _ => {}
        }
    }
}

impl Rollout {
    /// The event comes again with each change of rate limits, with the same total.
    fn count(&mut self, payload: &Value, sink: &mut Sink) {
        let info = &payload["info"];
        let total = Tokens::from_api(&info["total_token_usage"]);
        if total.total() == 0 || total == self.session_total {
            return;
        }
        let tokens = match info.get("last_token_usage") {
            Some(last) => Tokens::from_api(last),
            None => total.zip(self.session_total, u64::saturating_sub),
        };
        self.session_total = total;
        sink.reply(self.reply(payload, tokens));
    }

    fn reply(&self, payload: &Value, tokens: Tokens) -> Reply {
        let model = reply::name(&payload["model"]).unwrap_or_else(|| self.model.clone());
        Reply { id: reply::name(&payload["response_id"]), model, tokens, ..Reply::default() }
    }
}
