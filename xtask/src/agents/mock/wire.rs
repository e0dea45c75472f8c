//! One reply in the form of each API.

use serde_json::{Value, json};

use super::tools::Call;

const CACHED: u64 = 300;
const OUTPUT: u64 = 40;
/// The part of the output that Gemini reports apart.
const THOUGHTS: u64 = 15;

#[derive(Clone, Copy)]
pub enum Api {
    Chat,
    Responses,
    Messages,
    Gemini,
}

pub struct Turn {
    pub number: u64,
    pub model: Value,
    /// All input, cached or not.
    pub input: u64,
    pub call: Option<Call>,
    /// What is said where there is no call.
    pub text: &'static str,
}

impl Api {
    pub fn at(path: &str) -> Option<Self> {
        match path.split('?').next()? {
            "/v1/chat/completions" => Some(Self::Chat),
            "/v1/responses" => Some(Self::Responses),
            "/v1/messages" => Some(Self::Messages),
            other if other.to_lowercase().ends_with("generatecontent") => Some(Self::Gemini),
            _ => None,
        }
    }

    /// Returns the content type and the body.
    pub fn render(self, turn: &Turn, is_streamed: bool) -> (&'static str, String) {
        let named = |event: &Value| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
        };
        let events = match self {
            Self::Chat if !is_streamed => {
                return ("application/json", turn.chat("chat.completion", "message").to_string());
            }
            Self::Chat => {
                format!("data: {}\n\ndata: [DONE]\n\n", turn.chat("chat.completion.chunk", "delta"))
            }
            Self::Gemini if !is_streamed => return ("application/json", turn.gemini().to_string()),
            Self::Gemini => format!("data: {}\n\n", turn.gemini()),
            Self::Responses => turn.responses().iter().map(named).collect(),
            Self::Messages => turn.messages().iter().map(named).collect(),
        };
        ("text/event-stream", events)
    }
}

impl Turn {
    pub fn tokens(&self) -> u64 {
        self.input + OUTPUT
    }

    fn id(&self, prefix: &str) -> String {
        format!("{prefix}_{:04}", self.number)
    }

    fn chat(&self, object: &str, key: &str) -> Value {
        let (message, finish) = match &self.call {
            Some(Call { tool, input, .. }) => {
                let function = json!({"name": tool, "arguments": input.to_string()});
                let call = json!({"index": 0, "id": self.id("call"), "type": "function", "function": function});
                (json!({"role": "assistant", "content": "", "tool_calls": [call]}), "tool_calls")
            }
            None => (json!({"role": "assistant", "content": self.text}), "stop"),
        };
        json!({
            "id": self.id("chatcmpl"), "object": object, "created": 0, "model": self.model,
            "choices": [{"index": 0, key: message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": self.input, "prompt_tokens_details": {"cached_tokens": CACHED},
                "completion_tokens": OUTPUT, "total_tokens": self.tokens(),
            },
        })
    }

    fn responses(&self) -> [Value; 3] {
        let call_id = self.id("call");
        let item = match &self.call {
            Some(Call { tool, input: Value::String(text), .. }) => {
                json!({"type": "custom_tool_call", "call_id": call_id, "name": tool, "input": text})
            }
            Some(Call { tool, input, namespace }) => {
                json!({
                    "type": "function_call", "call_id": call_id, "namespace": namespace, "name": tool,
                    "arguments": input.to_string(),
                })
            }
            None => {
                let content = json!([{"type": "output_text", "text": self.text}]);
                json!({"type": "message", "id": self.id("msg"), "role": "assistant", "content": content})
            }
        };
        let usage = json!({
            "input_tokens": self.input, "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens": OUTPUT, "total_tokens": self.tokens(),
        });
        let response =
            json!({"id": self.id("resp"), "model": self.model, "output": [item], "usage": usage});
        [
            json!({"type": "response.created", "response": {"id": self.id("resp")}}),
            json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
            json!({"type": "response.completed", "response": response}),
        ]
    }

    fn gemini(&self) -> Value {
        let part = match &self.call {
            Some(Call { tool, input, .. }) => {
                json!({"functionCall": {"name": tool, "args": input}})
            }
            None => json!({"text": self.text}),
        };
        json!({
            "responseId": self.id("reply"),
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": self.input, "cachedContentTokenCount": CACHED,
                "candidatesTokenCount": OUTPUT - THOUGHTS, "thoughtsTokenCount": THOUGHTS,
                "totalTokenCount": self.tokens(),
            },
        })
    }

    fn messages(&self) -> [Value; 6] {
        let (block, delta, stop) = match &self.call {
            Some(Call { tool, input, .. }) => (
                json!({"type": "tool_use", "id": self.id("toolu"), "name": tool, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                "tool_use",
            ),
            None => (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": self.text}),
                "end_turn",
            ),
        };
        let message = json!({
            "type": "message", "id": self.id("msg"), "role": "assistant", "model": self.model,
            "content": [],
            "usage": {
                "input_tokens": self.input - CACHED, "cache_read_input_tokens": CACHED,
                "output_tokens": 0,
            },
        });
        [
            json!({"type": "message_start", "message": message}),
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
            json!({"type": "content_block_delta", "index": 0, "delta": delta}),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT}}),
            json!({"type": "message_stop"}),
        ]
    }
}
