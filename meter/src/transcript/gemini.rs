//! Gemini CLI: `.gemini/tmp/*/chats/session-*.jsonl`, with a folder there for its sub-agents.

use std::collections::VecDeque;
use std::path::Path;

use serde_json::Value;

use super::Sink;
use super::lines::Format;
use crate::reply::{self, Reply, Tokens, count};

const REMEMBERED_CALLS: usize = 256;
/// What it makes the model say after a summary. Nothing else marks a compaction.
const AFTER_SUMMARY: &str = "Got it. Thanks for the additional context!";
/// It has this share of the context summed up, and then sends the same again to have that checked.
const SUMMED_UP: f64 = 0.7;

pub fn is_named(path: &Path, name: &str) -> bool {
    let is_chats = |folder: &Path| {
        folder.ends_with("chats")
            && folder.ancestors().nth(2).is_some_and(|above| above.ends_with(".gemini/tmp"))
    };
    name.ends_with(".jsonl") && path.ancestors().any(is_chats)
}

#[derive(Default)]
pub struct Chat {
    /// A message is written again whenever one of its calls moves on.
    calls: VecDeque<String>,
    latest: Option<Reply>,
    /// The id of the last message whose words were passed on.
    spoken: Option<String>,
}

impl Format for Chat {
    const MARKS: &[&str] = &["\"gemini\""];

    fn line(&mut self, line: &Value, sink: &mut Sink) {
        if line["type"] != "gemini" {
            return;
        }
        if line["tokens"].is_object() {
            let reply = reply(line);
            sink.repeatable_reply(reply.clone());
            self.latest = Some(reply);
        } else if line["content"][0]["text"] == AFTER_SUMMARY
            && let Some(latest) = self.latest.take()
        {
            let input = (latest.tokens.prompt() as f64 * SUMMED_UP) as u64;
            let tokens = Tokens { input, ..Tokens::default() };
            let estimate = Reply { model: latest.model, tokens, ..Reply::default() };
            sink.compaction_estimate(estimate.clone());
            sink.compaction_estimate(estimate);
        }
        let id = reply::name(&line["id"]);
        let is_new = id.is_none() || id != self.spoken;
        if is_new && line["content"][0]["text"] != AFTER_SUMMARY && sink.said(&line["content"]) {
            self.spoken = id;
        }
        for call in line["toolCalls"].as_array().into_iter().flatten() {
            let id = reply::name(&call["id"]).unwrap_or_default();
            if !self.calls.contains(&id) {
                self.calls.truncate(REMEMBERED_CALLS);
                self.calls.push_front(id);
                sink.tool_call(&call["name"], &call["args"]);
            }
        }
    }
}

fn reply(line: &Value) -> Reply {
    let counts = ["input", "cached", "tool", "output", "thoughts"].map(|key| &line["tokens"][key]);
    Reply {
        id: reply::name(&line["id"]),
        model: reply::name(&line["model"]).unwrap_or_default(),
        tokens: tokens(counts),
        ..Reply::default()
    }
}

pub fn tokens(counts: [&Value; 5]) -> Tokens {
    // `tool` is what a hosted tool, such as search, added to the prompt.
    let [prompt, cached, tool, output, thoughts] = counts.map(count);
    Tokens {
        input: prompt.saturating_sub(cached).saturating_add(tool),
        cached_input: cached,
        output: output.saturating_add(thoughts),
        ..Tokens::default()
    }
}
