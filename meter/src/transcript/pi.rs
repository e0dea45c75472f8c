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
pub struct Session {
    /// A summary names no model: it is written by the one in use.
    model: String,
}

impl Format for Session {
    const MARKS: &[&str] = &["\"assistant\"", "\"usage\"", "\"model_change\""];

    fn line(&mut self, line: &Value, sink: &mut Sink) {
        let message = &line["message"];
        match (line["type"].as_str().unwrap_or(""), message["role"].as_str().unwrap_or("")) {
            ("model_change", _) => self.model = reply::name(&line["modelId"]).unwrap_or_default(),
            ("message", "assistant") => {
                let reply = self.reply(message, line);
                self.model.clone_from(&reply.model);
                sink.reply_made_at(reply, message["timestamp"].as_i64());
                sink.said(&message["content"]);
                for block in items(&message["content"]).filter(|it| it["type"] == "toolCall") {
                    sink.tool_call(&block["name"], &block["arguments"]);
                }
            }
            ("message", "toolResult") if message["usage"].is_object() => {
                sink.side_reply(Reply { is_sum: true, ..self.reply(message, line) });
            }
            // pi's own extension for sub-agents keeps their messages here, and nowhere else.
            ("message", "toolResult") => {
                let results = items(&message["details"]["results"]);
                let inner = results.flat_map(|result| items(&result["messages"]));
                for (turn, inner) in inner.filter(|it| it["role"] == "assistant").enumerate() {
                    // They come all at once, long after the actions that lay between them.
                    sink.conversation(&turn.to_ne_bytes());
                    sink.reply_made_at(
                        self.reply(inner, &Value::Null),
                        inner["timestamp"].as_i64(),
                    );
                }
            }
            ("compaction" | "branch_summary" | "usage", _) => {
                sink.side_reply(self.reply(line, line))
            }
            _ => {}
        }
    }
}

impl Session {
    /// `holder` has the usage. The id of the `entry` finds its copy in a fork.
    fn reply(&self, holder: &Value, entry: &Value) -> Reply {
        let usage = &holder["usage"];
        let written = count(&usage["cacheWrite"]);
        let hour_cache_write = count(&usage["cacheWrite1h"]).min(written);
        let model = reply::name(&holder["responseModel"]).or_else(|| reply::name(&holder["model"]));
        Reply {
            id: reply::name(&holder["responseId"]).or_else(|| reply::name(&entry["id"])),
            model: model.unwrap_or_else(|| self.model.clone()),
            tokens: Tokens {
                input: count(&usage["input"]),
                cached_input: count(&usage["cacheRead"]),
                cache_write: written - hour_cache_write,
                hour_cache_write,
                output: count(&usage["output"]),
            },
            stated_cost: usage["cost"]["total"].as_f64(),
            ..Reply::default()
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
