//! Codex: `sessions/**/rollout-*.jsonl`.

use std::mem;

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
    tier: Option<String>,
    has_header: bool,
    copy: Option<CopyEnd>,
}

/// Where the copy of its parent's records ends, with which a sub-agent's or a fork's rollout
/// begins. The copies are stamped with the time of copying, so that cannot tell them apart.
enum CopyEnd {
    Ordinal(u64),
    /// At the first turn that is younger than this thread. Ids are UUIDv7, and so sort by age.
    TurnAfter(String),
}

impl Format for Rollout {
    const MARKS: &[&str] = &[
        "\"token_",
        "\"turn_context\"",
        "_call\"",
        "\"session_meta\"",
        "\"thread_settings",
        "\"output_text\"",
    ];

    fn line(&mut self, line: &Value, sink: &mut Sink) {
        let payload = &line["payload"];
        if self.is_copy(line) {
            sink.disown_record();
        }
        match (line["type"].as_str().unwrap_or(""), payload["type"].as_str().unwrap_or("")) {
            ("turn_context", _) => self.model = reply::name(&payload["model"]).unwrap_or_default(),
            ("event_msg", "thread_settings_applied") => {
                self.tier = reply::name(&payload["thread_settings"]["service_tier"]);
            }
            ("token_usage_record", _) => {
                self.has_usage_records = true;
                sink.reply(self.reply(payload, Tokens::from_api(&payload["usage"])));
            }
            ("event_msg", "token_count") if !self.has_usage_records => self.count(payload, sink),
            ("response_item", "message") if payload["role"] == "assistant" => {
                sink.said(&payload["content"]);
            }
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
    fn is_copy(&mut self, line: &Value) -> bool {
        let payload = &line["payload"];
        // The parent's header is copied too.
        if line["type"] == "session_meta" && !mem::replace(&mut self.has_header, true) {
            let ordinal = payload["subagent_history_start_ordinal"].as_u64().map(CopyEnd::Ordinal);
            let fork =
                reply::name(&payload["id"]).filter(|_| payload["forked_from_id"].is_string());
            self.copy = ordinal.or(fork.map(CopyEnd::TurnAfter));
        }
        self.copy.take_if(|end| match end {
            CopyEnd::Ordinal(end) => line["ordinal"].as_u64().is_none_or(|at| at >= *end),
            CopyEnd::TurnAfter(thread) => {
                line["type"] == "turn_context"
                    && payload["turn_id"].as_str().is_none_or(|turn| turn >= thread.as_str())
            }
        });
        self.copy.is_some()
    }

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
        let tier = reply::name(&payload["service_tier"]).or_else(|| self.tier.clone());
        Reply { id: reply::name(&payload["response_id"]), model, tokens, tier, ..Reply::default() }
    }
}
