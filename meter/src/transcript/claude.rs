//! Claude Code: `projects/*/SESSION.jsonl`, and `agent-*.jsonl` for each sub-agent.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Sink;
use super::account::{ByModel, Statement};
use super::lines::Format;
use crate::reply::{self, Reply, Tokens, count};

/// A session uses a few models; a record with more is damaged.
const MODEL_LIMIT: usize = 64;

/// `CLAUDE_CONFIG_DIR` can move `.claude`, and people keep other things under `projects`.
pub fn is_named(path: &Path, name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".jsonl") else { return false };
    let is_uuid = stem.len() == 36 && stem.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    let folder =
        if is_uuid || stem.starts_with("agent-") { "projects" } else { ".claude/projects" };
    path.ancestors().any(|ancestor| ancestor.ends_with(folder))
}

#[derive(Default)]
pub struct Session {
    /// The name of the account that the file belongs to, and whether it is a sub-agent's file.
    account: Option<(PathBuf, bool)>,
    /// The latest reply, whose prompt is the context that a compaction reads.
    latest: Option<Reply>,
}

impl Format for Session {
    const MARKS: &[&str] = &["\"assistant\"", "\"compact_boundary\"", "\"cost-state\""];

    fn line(&mut self, line: &Value, sink: &mut Sink) {
        let (account, is_sub_agent) =
            self.account.get_or_insert_with(|| account_of(sink.path, line)).clone();
        let message = &line["message"];
        match line["type"].as_str() {
            Some("assistant") => {
                // Each content block has a line of its own, with the whole message's usage.
                if let Some(reply) = Reply::from_api(message).filter(|it| it.tokens.total() > 0) {
                    sink.listed_reply(&account, reply.clone(), is_sub_agent);
                    self.latest = Some(reply);
                }
                sink.said(&message["content"]);
                for block in message["content"].as_array().into_iter().flatten() {
                    if block["type"] == "tool_use" {
                        sink.tool_call(&block["name"], &block["input"]);
                    }
                }
            }
            // A fork's copy begins at its parent's last boundary, with no reply before it.
            Some("system") if line["subtype"] == "compact_boundary" => {
                if let Some(latest) = self.latest.take() {
                    sink.estimate(&account, compaction(latest, &line["compactMetadata"]));
                }
            }
            Some("cost-state") if !is_sub_agent => sink.statement(&account, statement(line)),
            _ => {}
        }
    }
}

/// A sub-agent's file lies under `SESSION/subagents`; older versions put it beside the session's.
fn account_of(path: &Path, line: &Value) -> (PathBuf, bool) {
    let is_sub_agent =
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"));
    let account = match path.ancestors().find(|folder| folder.ends_with("subagents")) {
        _ if !is_sub_agent => path.with_extension(""),
        Some(folder) => folder.parent().unwrap_or(folder).to_owned(),
        None => path.with_file_name(reply::name(&line["sessionId"]).unwrap_or_default()),
    };
    (account, is_sub_agent)
}

/// The request for a summary has no record. It reads the whole context, and finds in the cache
/// what the reply before it did or left there.
fn compaction(latest: Reply, metadata: &Value) -> Reply {
    let context = metadata["preTokens"].as_u64().unwrap_or(latest.tokens.total());
    let cached_input = (latest.tokens.prompt() - latest.tokens.input).min(context);
    let tokens = Tokens { input: context - cached_input, cached_input, ..Tokens::default() };
    Reply { model: latest.model, tier: latest.tier, tokens, ..Reply::default() }
}

fn statement(line: &Value) -> Statement {
    let models = line["modelUsage"].as_object().into_iter().flatten().take(MODEL_LIMIT);
    let totals: ByModel = models
        .map(|(model, usage)| {
            let tokens = Tokens {
                input: count(&usage["inputTokens"]),
                cached_input: count(&usage["cacheReadInputTokens"]),
                cache_write: count(&usage["cacheCreationInputTokens"]),
                hour_cache_write: 0,
                output: count(&usage["outputTokens"]),
            };
            (reply::name(&model.as_str().into()).unwrap_or_default(), tokens)
        })
        .collect();
    Statement { since_ms: line["startTime"].as_i64(), totals }
}
