//! Turns an act of the script into a call of a tool that the agent offers.

use std::path::Path;

use serde_json::{Map, Value, json};

/// Begins a sub-agent's task, and is followed by the turn that gave it.
const TASK_MARK: &str = "Delegated task ";

#[derive(Clone, Copy)]
pub enum Act {
    Shell(&'static str),
    Read(&'static str),
    Replace {
        file: &'static str,
        old: &'static str,
        new: &'static str,
    },
    /// Asks Codex for more output from the command that is still running.
    Poll,
    /// Starts a sub-agent, which follows this script.
    Delegate(&'static [Act]),
    /// Waits for the sub-agent, where starting one does not.
    Await,
    /// Says that the task is done, as the model does past the end of its script.
    Finish,
}

pub struct Call {
    pub tool: String,
    pub namespace: Option<String>,
    /// An object, or text for a tool that takes free text.
    pub input: Value,
}

struct Tool<'a> {
    name: &'a str,
    namespace: Option<&'a str>,
    schema: &'a Value,
}

/// The tools in a request.
pub struct Offered<'a>(Vec<Tool<'a>>);

/// For a sub-agent's request, the turn that started it.
pub fn delegated_at(messages: &[Value]) -> Option<usize> {
    let is_task =
        |message: &&Value| message["role"] == "user" || message["type"] == "agent_message";
    messages.iter().filter(is_task).find_map(|message| {
        let text = message.to_string();
        // A tool's result, or the notice of a sub-agent's end, may repeat the task to its parent.
        let is_report = ["tool_result", "functionResponse", "task-notification"];
        number_after(&text, TASK_MARK).filter(|_| !is_report.iter().any(|mark| text.contains(mark)))
    })
}

fn number_after(text: &str, mark: &str) -> Option<usize> {
    let mut rests = text.rmatch_indices(mark).map(|(start, _)| &text[start + mark.len()..]);
    rests.find_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl<'a> Offered<'a> {
    pub fn by(request: &'a Value) -> Self {
        let mut offered = Self(Vec::new());
        // Codex's current models get their tools as an item of the input.
        for holder in items(&request["input"]).chain([request]) {
            offered.add(&holder["tools"], None);
        }
        offered
    }

    fn add(&mut self, tools: &'a Value, namespace: Option<&'a str>) {
        for tool in items(tools).map(|tool| tool.get("function").unwrap_or(tool)) {
            let name = tool["name"].as_str();
            if let Some(group) = tool.get("tools").or(tool.get("functionDeclarations")) {
                self.add(group, name);
            } else if let Some(name) = name {
                let schema = tool.get("parameters").or(tool.get("parametersJsonSchema"));
                self.0.push(Tool {
                    name,
                    namespace,
                    schema: schema.unwrap_or(&tool["input_schema"]),
                });
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Prefers the agent's own reading and editing tools to its shell.
    pub fn call_for(
        &self,
        act: Option<&Act>,
        turn: usize,
        workspace: &Path,
        conversation: &str,
    ) -> Option<Call> {
        match act.copied() {
            Some(Act::Shell(command)) => self.shell(command),
            Some(Act::Read(file)) => self
                .fill(&["read", "read_file"], &[("path", json!(workspace.join(file)))])
                .or_else(|| self.shell(&format!("cat {file}"))),
            Some(Act::Replace { file, old, new }) => self.replace(workspace, file, old, new),
            Some(Act::Poll) => {
                let session = number_after(conversation, r#"session_id\":"#)?;
                self.code("write_stdin", &json!({"session_id": session, "chars": ""}))
            }
            Some(Act::Delegate(_)) => self.delegate(turn),
            Some(Act::Await) => self
                .fill(&["wait_agent"], &[])
                .or_else(|| self.shell(&format!("echo after {turn}"))),
            // mini-swe-agent, whose one tool is its shell, ends only on this command.
            None | Some(Act::Finish) if self.0.len() == 1 => {
                self.shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
            }
            None | Some(Act::Finish) => {
                self.fill(&["complete_task"], &[("result", json!({"response": "Done."}))])
            }
        }
    }

    fn shell(&self, command: &str) -> Option<Call> {
        let values = [
            ("command", json!(command)),
            ("cmd", json!(command)),
            ("description", json!("a step")),
        ];
        (self.fill(&["bash", "exec_command", "run_shell_command"], &values))
            .or_else(|| self.code("exec_command", &json!({"cmd": command})))
    }

    fn replace(&self, workspace: &Path, file: &str, old: &str, new: &str) -> Option<Call> {
        let values = [
            ("path", json!(workspace.join(file))),
            ("edits", json!([{"oldText": old, "newText": new}])),
            ("old", json!(old)),
            ("new", json!(new)),
            ("instruction", json!("mend the line")),
        ];
        let patch =
            format!("*** Begin Patch\n*** Update File: {file}\n@@\n-{old}\n+{new}\n*** End Patch");
        (self.fill(&["edit", "replace"], &values))
            .or_else(|| self.code("apply_patch", &patch.into()))
            .or_else(|| self.shell(&format!("sed -i 's|{old}|{new}|' {file}")))
    }

    fn delegate(&self, turn: usize) -> Option<Call> {
        let task = format!("{TASK_MARK}{turn}");
        let values = [
            ("description", json!("a part of the work")),
            ("prompt", json!(task)),
            ("message", json!(task)),
            ("task_name", json!(format!("part_{turn}"))),
            ("subagent_type", json!("general")),
            ("agent_name", json!("generalist")),
        ];
        let by_extension = || {
            let input = json!({"agent": "general", "task": task});
            Some(Call { input, ..self.fill(&["subagent"], &[])? })
        };
        // mini-swe-agent has no tool for this, so it starts another of its kind.
        let by_shell = || {
            let options = "--model openai/gpt-4o --yolo --exit-immediately";
            self.shell(&format!("mini {options} -o $TMPDIR/{turn}.json --task '{task}' >/dev/null"))
        };
        (self.fill(&["agent", "task", "spawn_agent", "invoke_agent"], &values))
            .or_else(by_extension)
            .or_else(by_shell)
    }

    /// Codex's current models reach most tools through JavaScript that they give to `exec`.
    fn code(&self, tool: &str, argument: &Value) -> Option<Call> {
        let input = format!("text(await tools.{tool}({argument}));").into();
        Some(Call { input, ..self.fill(&["exec"], &[])? })
    }

    /// Gives each required parameter the value whose word its name holds.
    fn fill(&self, names: &[&str], values: &[(&str, Value)]) -> Option<Call> {
        let tool = self.0.iter().find(|tool| names.contains(&&*tool.name.to_lowercase()))?;
        let input: Map<_, _> = (items(&tool.schema["required"]).filter_map(Value::as_str))
            .filter_map(|key| {
                let (_, value) =
                    values.iter().find(|(word, _)| key.to_lowercase().contains(word))?;
                Some((key.to_owned(), value.clone()))
            })
            .collect();
        let namespace = tool.namespace.map(str::to_owned);
        Some(Call { tool: tool.name.to_owned(), namespace, input: input.into() })
    }
}
