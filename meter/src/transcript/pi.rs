//! pi: `sessions/*/TIME_ID.jsonl`, or the file that `--session` names.

use std::path::Path;

use serde_json::Value;

use super::Sink;
use super::lines::Format;
use crate::reply::{self, Reply, Tokens, count};

pub fn is_named(path: &Path, name: &str) -> bool {
    name.ends_with(".jsonl") && path.ancestors().any(|folder| folder.ends_with("agent/sessions"))
}

pub fn opens_with(head: &[u8]) -> bool {
    head.starts_with(br#"{"type":"session","version":"#)
}

#[derive(Default)]
pub struct Session;

impl Format for Session {
    const MARKS: &[&str] = &["\"assistant\""];

    fn line(&mut self, line: &Value, sink: &mut Sink) {
        let message = &line["message"];
        if line["type"] != "message" || message["role"] != "assistant" {
            return;
        }
        let usage = &message["usage"];
        sink.reply(Reply {
            id: reply::name(&message["responseId"]),
            model: reply::name(&message["model"]).unwrap_or_default(),
            tokens: Tokens {
                input: count(&usage["input"]),
                cached_input: count(&usage["cacheRead"]),
                cache_write: count(&usage["cacheWrite"]),
                hour_cache_write: 0,
                output: count(&usage["output"]),
            },
            stated_cost: usage["cost"]["total"].as_f64(),
            ..Reply::default()
        });
        for block in message["content"].as_array().into_iter().flatten() {
            if block["type"] == "toolCall" {
                sink.tool_call(&block["name"], &block["arguments"]);
            }
        }
    }
}
