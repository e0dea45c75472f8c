//! Each agent's transcript gives what the model said, once, and not what it was told.

use std::fs;
use std::path::Path;

use edward_core::observation::Observation;
use edward_meter::{Meter, Prices};
use serde_json::json;

#[test]
fn each_transcript_gives_the_agent_s_words() {
    let blocks =
        |kind, text| json!([{"type": "thinking", "thinking": "Hm"}, {"type": kind, "text": text}]);
    let claude = |role, text| json!({"type": role, "message": {"content": blocks("text", text)}});
    let codex = |role, text| {
        let payload =
            json!({"type": "message", "role": role, "content": blocks("output_text", text)});
        json!({"type": "response_item", "payload": payload})
    };
    let gemini = |kind, text| json!({"type": kind, "id": text, "content": text});
    let pi = |role, text| json!({"type": "message", "message": {"role": role, "content": blocks("text", text)}});
    let turn = json!({"content": "Done", "extra": {"response": {"usage": {}}}});
    for (name, lines) in [
        (".claude/projects/p/s.jsonl", vec![claude("user", "Go"), claude("assistant", "Done")]),
        ("sessions/rollout-1.jsonl", vec![codex("user", "Go"), codex("assistant", "Done")]),
        (
            ".gemini/tmp/p/chats/session-1.jsonl",
            vec![gemini("user", "Go"), gemini("gemini", "Done"), gemini("gemini", "Done")],
        ),
        (".pi/agent/sessions/p/1.jsonl", vec![pi("user", "Go"), pi("assistant", "Done")]),
        ("last.traj.json", vec![json!({"messages": [{"content": "Go"}, turn]})]),
    ] {
        let home = tempfile::tempdir().unwrap();
        let (path, mut meter) =
            (home.path().join(name), Meter::new(Prices::built_in(), Path::new("/p")));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        meter.file_written(&path);
        fs::write(&path, lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
        assert_eq!(meter.poll(), [Observation::Said { text: "Done".to_owned() }], "{name}");
    }
}
