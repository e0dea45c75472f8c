//! A tool call that an agent runs in its own process, where the kernel shows nothing of it.

use edward_core::observation::Observation;
use edward_core::{mask, profile, text};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

const ARGUMENT_BYTES: usize = 512;

/// Tools that run a command, which the kernel shows as a step.
const COMMAND_TOOLS: &[&str] =
    &["bash", "container.exec", "exec_command", "local_shell", "monitor", "shell", "shell_command"];
/// Codex's tool whose argument is JavaScript that calls the other tools.
const SCRIPT_TOOL: &str = "exec";

/// `arguments` is an object, JSON text, or free text. `None` for a tool that runs a command.
pub fn observe(name: &str, arguments: &Value) -> Option<Observation> {
    let parsed = arguments.as_str().and_then(|text| serde_json::from_str(text).ok());
    let mut arguments: Value = parsed.unwrap_or_else(|| arguments.clone());
    // An unknown agent's shell tool is known by its arguments. An editor tool may have a
    // `command` too, such as "view", but then it has a path as well.
    let has = |key: &str| arguments.get(key).is_some();
    let runs_command = (has("command") || has("cmd")) && !has("path");
    let called = match arguments.as_str() {
        Some(script) if name == SCRIPT_TOOL => called_by(script),
        _ => vec![name],
    };
    if name.is_empty() || runs_command || called.iter().any(|tool| is_among(COMMAND_TOOLS, tool)) {
        return None;
    }
    let is_waiting = |tool: &str| profile::ALL.iter().any(|it| is_among(it.waiting_tools, tool));
    let acting = called.iter().find(|tool| !is_waiting(tool));
    let waits = acting.is_none() && !called.is_empty();
    let name = acting.or(called.first()).unwrap_or(&name);
    let name = text::clip(name, ARGUMENT_BYTES).into_owned();
    arguments.sort_all_objects();
    let whole = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    let arguments = summary(&whole);
    Some(match waits && !types_text(&whole) {
        true => Observation::Polled { name, arguments },
        false => Observation::ToolCall { name, arguments },
    })
}

fn is_among(tools: &[&str], name: &str) -> bool {
    tools.iter().any(|tool| tool.eq_ignore_ascii_case(name))
}

/// The tools that a script calls as `tools.NAME(` or `tools["NAME"](`. A timer counts as `sleep`.
fn called_by(script: &str) -> Vec<&str> {
    let calls = script.split("tools").skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix(['.', '['])?.trim_start_matches(['"', '\'']);
        let (name, rest) = rest.split_at(rest.find(|it: char| !it.is_alphanumeric() && it != '_')?);
        let is_call = rest.trim_start_matches(['"', '\'', ']', ' ']).starts_with('(');
        // Reading the clock is part of waiting.
        is_call.then_some(if name.starts_with("clock__") { "sleep" } else { name })
    });
    calls.chain(script.contains("setTimeout(").then_some("sleep")).collect()
}

/// Whether `write_stdin` is given characters to type. With none, it only polls.
fn types_text(arguments: &str) -> bool {
    arguments.split("chars").skip(1).any(|rest| {
        let value =
            rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(':').map(str::trim_start);
        value.is_some_and(|value| {
            !["\"\"", "''", "``", "null"].iter().any(|it| value.starts_with(it))
        })
    })
}

/// Short, masked text that is equal only for equal arguments.
fn summary(whole: &str) -> String {
    // Masking sees more than is kept, so that a secret is not cut beyond recognition.
    let start = text::clip(whole, 16 * ARGUMENT_BYTES);
    let shown = text::clip(&mask::secrets(&start), ARGUMENT_BYTES).into_owned();
    let hash = xxh3_64(whole.as_bytes()) as u32;
    if shown == whole { shown } else { format!("{shown} #{hash:08x}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn equal_calls_read_alike_and_others_do_not() {
        let read = |arguments| observe("read", &arguments).unwrap();
        assert_eq!(read(json!({"a": 1, "b": 2})), read(json!(r#"{"b": 2, "a": 1}"#)));
        let long = |end: &str| read(json!({"text": "x ".repeat(9000) + end}));
        assert_ne!(long("a"), long("b"));
        assert!(format!("{:?}", long("a")).len() < 2 * ARGUMENT_BYTES);
    }

    #[test]
    fn commands_are_left_to_the_kernel() {
        assert_eq!(observe("Bash", &json!({})), None);
        assert_eq!(observe("run_terminal", &json!({"command": "ls"})), None);
        assert!(observe("editor", &json!({"command": "view", "path": "a.py"})).is_some());
    }

    #[test]
    fn a_script_is_read_as_the_tools_that_it_calls() {
        let kind = |name, arguments: &str| match observe(name, &json!(arguments)) {
            Some(Observation::Polled { name, .. }) => format!("poll {name}"),
            Some(Observation::ToolCall { name, .. }) => format!("call {name}"),
            _ => "command".to_owned(),
        };
        for (script, expected) in [
            ("text(await tools.exec_command({cmd: 'make'}))", "command"),
            ("let r = await tools['exec_command'](a); await tools.write_stdin(r)", "command"),
            ("text(await tools.write_stdin({session_id: 7}))", "poll write_stdin"),
            ("await tools.write_stdin({session_id: 7, chars: ''})", "poll write_stdin"),
            ("await tools.write_stdin({session_id: 7, chars: 'y\\n'})", "call write_stdin"),
            ("await new Promise(done => setTimeout(done, 9000))", "poll sleep"),
            ("await tools.apply_patch('+see tools.wait and tools.shell')", "call apply_patch"),
            ("await tools.write_stdin(a); await tools.view_image(b)", "call view_image"),
            ("text(1 + 1)", "call exec"),
        ] {
            assert_eq!(kind("exec", script), expected, "{script}");
        }
        assert_eq!(kind("wait", r#"{"cell_id": "1"}"#), "poll wait");
        assert_eq!(kind("write_stdin", r#"{"chars": ""}"#), "poll write_stdin");
        assert_eq!(kind("write_stdin", r#"{"chars": "q"}"#), "call write_stdin");
    }
}
