//! Reads one message in bounded memory, or gives the JSON-RPC error that answers it.

use rmcp::model::{ClientJsonRpcMessage, ErrorCode, RequestId};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

/// Room for the longest session with every signal. A parsed value takes some 70 times the two
/// bytes in which it can be written, so the limit on bytes alone would allow a gigabyte.
const MOST_VALUES: usize = 400_000;

/// As much as it takes to answer. The rest is passed over without being kept.
#[derive(Deserialize)]
struct Head {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
}

/// `None` is a notification that is not understood, which takes no answer.
pub fn read(bytes: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Value> {
    check_size(bytes)?;
    let value: Value = serde_json::from_slice(bytes)
        .map_err(|error| answer(bytes, ErrorCode::PARSE_ERROR, &format!("not JSON: {error}")))?;
    let is_notification = value["method"].is_string() && value.get("id").is_none();
    match serde_json::from_value(value) {
        Ok(message) => Ok(Some(message)),
        Err(_) if is_notification => Ok(None),
        Err(_) => Err(answer(bytes, ErrorCode::INVALID_REQUEST, "not one JSON-RPC request")),
    }
}

pub fn check_size(bytes: &[u8]) -> Result<(), Value> {
    let (mut values, mut is_in_string, mut is_escaped) = (0, false, false);
    for &byte in bytes {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = is_in_string,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
    }
    if values <= MOST_VALUES {
        return Ok(());
    }
    let problem = format!("a message may hold {MOST_VALUES} values at most; send less at once");
    Err(answer(bytes, ErrorCode::INVALID_REQUEST, &problem))
}

fn answer(bytes: &[u8], code: ErrorCode, problem: &str) -> Value {
    let is_object = bytes.trim_ascii_start().starts_with(b"{");
    let head = is_object.then(|| serde_json::from_slice::<Head>(bytes).ok()).flatten();
    let id = head.and_then(|head| head.method.and(head.id));
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": problem}})
}
