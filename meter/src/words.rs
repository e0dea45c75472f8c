//! What a model says to its user in one reply. Its hidden reasoning is left out.

use edward_core::evidence;
use edward_core::observation::Observation;
use serde_json::Value;

const STREAMED_LIMIT: usize = 256 << 10;

/// An event with none of these holds no words.
pub const MARKS: [&str; 3] = ["\"content\"", "\"text_delta\"", "\"output_text\""];

/// `content` is text, or a list of blocks, parts or output items.
pub fn observe(content: &Value) -> Option<Observation> {
    let text = text_of(content);
    let text = text.trim();
    (!text.is_empty()).then(|| Observation::Said { text: evidence::words(text) })
}

fn text_of(content: &Value) -> String {
    let of_block = |block: &Value| match block["type"].as_str() {
        Some("message") => Some(text_of(&block["content"])),
        None | Some("text" | "output_text") if block["thought"] != true => {
            block["text"].as_str().map(str::to_owned)
        }
        _ => None,
    };
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().filter_map(of_block).collect::<Vec<_>>().join("\n"),
        _ => String::new(),
    }
}

/// Puts a reply's words together from its events.
#[derive(Default)]
pub struct Streamed(String);

impl Streamed {
    pub fn take_event(&mut self, event: &Value) {
        let choice = &event["choices"][0];
        let is_text_delta = event["delta"]["type"] == "text_delta";
        let pieces = [
            &choice["message"]["content"],
            &choice["delta"]["content"],
            &event["content"],
            if is_text_delta { &event["delta"]["text"] } else { &Value::Null },
            &event["output"],
            &event["response"]["output"],
        ];
        if self.0.len() < STREAMED_LIMIT {
            self.0.extend(pieces.map(text_of));
        }
    }

    pub fn into_observation(self) -> Option<Observation> {
        observe(&self.0.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_api_gives_its_words_and_no_reasoning() {
        let item =
            json!({"type": "message", "content": [{"type": "output_text", "text": "All done"}]});
        let output = json!([{"type": "reasoning", "content": [{"text": "Hm"}]}, item]);
        let chunk = |text| json!({"choices": [{"delta": {"content": text}}]});
        let delta = |kind, text| json!({"index": 0, "delta": {"type": kind, "text": text}});
        for events in [
            vec![json!({"choices": [{"message": {"content": "All done"}}]})],
            vec![chunk("All "), chunk("done")],
            vec![
                json!({"content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "All done"}]}),
            ],
            vec![
                delta("thinking_delta", "Hm"),
                delta("text_delta", "All "),
                delta("text_delta", "done"),
            ],
            vec![json!({"output": output})],
            vec![json!({"item": item}), json!({"response": {"output": output}})],
        ] {
            let mut words = Streamed::default();
            events.iter().for_each(|event| words.take_event(event));
            let expected = Observation::Said { text: "All done".to_owned() };
            assert_eq!(words.into_observation(), Some(expected), "{events:?}");
        }
    }
}
