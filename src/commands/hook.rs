//! `edward hook`: the rules as Claude Code's PreToolUse hook.
//!
//! In that protocol exit 2 blocks the call and any other failure lets it through, so every error
//! here is a usage error. An answer of `allow` would skip the user's own permission prompt, so a
//! call that crosses no line gets no answer.

use std::io::{BufReader, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use edward_console::exit;
use edward_core::text;
use edward_host::workspace;
use edward_policy::rules::Verdict;
use edward_policy::shell::{self, ShellError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::checker::{CheckerArgs, Site};

/// A request to write a file holds the whole of it.
const MAX_REQUEST_BYTES: u64 = 64 << 20;
/// A tool with one of these in its name, such as an MCP server's, runs its `command` in a shell.
const SHELL_WORDS: [&str; 8] =
    ["bash", "shell", "terminal", "exec", "command", "run", "process", "ssh"];
const EVENT: &str = "PreToolUse";
const TRUST_REFUSAL: &str =
    "edward: an agent cannot change what is trusted. Safer: ask the user to run `edward trust`.";

#[derive(clap::Args)]
#[command(
    after_help = r#"block is answered with "deny", confirm with "ask", and allow with nothing.

Example, in .claude/settings.json:
  {"hooks": {"PreToolUse": [
    {"matcher": "*", "hooks": [{"type": "command", "command": "edward hook"}]}
  ]}}"#
)]
pub struct Args {
    #[command(flatten)]
    checker: CheckerArgs,
    /// The project's folder
    #[arg(long, value_name = "DIR", env = "CLAUDE_PROJECT_DIR", hide_env_values = true)]
    workspace: Option<PathBuf>,
    /// Allow writes under this path too, as for a folder given to --add-dir
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Request {
    hook_event_name: Option<String>,
    cwd: Option<PathBuf>,
    tool_name: Option<String>,
    #[serde(default)]
    tool_input: Value,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    answer(args).map_err(|error| exit::usage(format!("{error:#}")))?;
    Ok(ExitCode::SUCCESS)
}

fn answer(args: Args) -> anyhow::Result<()> {
    let stdin = std::io::stdin();
    ensure!(!stdin.is_terminal(), "`edward hook` reads JSON from a pipe; try `edward check`");
    let request: Request =
        serde_json::from_reader(BufReader::new(stdin.take(MAX_REQUEST_BYTES)))
            .context("standard input is not a PreToolUse request (see `edward hook --help`)")?;
    let Some(command) = request.as_command()? else { return Ok(()) };
    if changes_trust(&command) {
        return respond("deny", TRUST_REFUSAL);
    }
    let site = request.site();
    let directory =
        edward_host::real_path(&std::path::absolute(request.cwd.unwrap_or(".".into()))?);
    let project = args.workspace.map(std::path::absolute).transpose()?;
    let project = project.map_or_else(|| directory.clone(), |it| edward_host::real_path(&it));
    let workspace = workspace::around(&project);
    let mut checker = args.checker.open_in(&workspace)?;
    // The agent may have moved into a work tree of its own.
    let here = Some(workspace::around(&directory))
        .filter(|it| !it.starts_with(&workspace) && it.join(".git").is_file());
    checker.files.write_roots.extend(args.allow_write.into_iter().chain(here));
    let report = checker.hook(&command, site, directory)?;
    let decision = match report.verdict {
        Verdict::Allow => return Ok(()),
        Verdict::Confirm => "ask",
        Verdict::Block => "deny",
    };
    let reasons = report
        .distinct_hits()
        .into_iter()
        .map(|hit| format!("edward: {} ({}). Safer: {}.", hit.reason, hit.rule_id, hit.safer_way));
    respond(decision, &reasons.collect::<Vec<_>>().join("\n"))
}

/// `edward trust` refuses a supervised process itself, but cannot tell an agent that has only this
/// hook from a person. No policy lifts this, since it is the policy that the command would loosen.
fn changes_trust(shell_text: &str) -> bool {
    shell::commands(shell_text).unwrap_or_default().iter().any(|command| {
        let (options, operands): (Vec<_>, Vec<_>) =
            command.argv.iter().skip(1).partition(|word| word.starts_with('-'));
        command.program() == "edward"
            && operands.first().is_some_and(|word| *word == "trust")
            && !options.iter().any(|word| *word == "--help" || *word == "-h")
    })
}

fn respond(decision: &str, reason: &str) -> anyhow::Result<()> {
    let answer = json!({"hookSpecificOutput": {
        "hookEventName": EVENT,
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    }});
    Ok(writeln!(anstream::stdout(), "{answer}")?)
}

impl Request {
    /// The shell command that the call is, or is the same as.
    fn as_command(&self) -> anyhow::Result<Option<String>> {
        if self.hook_event_name.as_deref().is_some_and(|event| event != EVENT) {
            return Ok(None);
        }
        let tool = self.tool_name.as_deref().context("the request has no tool_name")?;
        let field = |name: &str| {
            let value = self.tool_input[name].as_str();
            value.with_context(|| format!("the request for {tool} has no tool_input.{name}"))
        };
        Ok(match tool {
            "Bash" => Some(field("command")?.to_owned()),
            // It may watch a WebSocket instead.
            "Monitor" if self.tool_input["command"].is_null() => None,
            "Monitor" => Some(field("command")?.to_owned()),
            "Grep" if self.tool_input["output_mode"] == "content" => {
                let path = self.tool_input["path"].as_str().unwrap_or(".");
                Some(text::shell_join(&["rg", "-e", field("pattern")?, "--", path]))
            }
            "NotebookEdit" => Some(text::shell_join(&["tee", field("notebook_path")?])),
            "Read" => Some(text::shell_join(&["cat", field("file_path")?])),
            "Write" | "Edit" | "MultiEdit" => Some(text::shell_join(&["tee", field("file_path")?])),
            _ => self.command_of_other_tool(tool),
        })
    }

    fn site(&self) -> Site {
        match self.tool_name.as_deref().unwrap_or_default() {
            "Bash" | "Monitor" => Site::Shell,
            "Read" | "Grep" | "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => Site::Agent,
            _ => Site::Anywhere,
        }
    }

    fn command_of_other_tool(&self, tool: &str) -> Option<String> {
        let tool = tool.to_lowercase();
        SHELL_WORDS.iter().any(|word| tool.contains(word)).then_some(())?;
        let command = match self.tool_input.get("command").or(self.tool_input.get("cmd"))? {
            Value::Array(words) => {
                text::shell_join(&words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?)
            }
            text => text.as_str()?.to_owned(),
        };
        // Its language may not be bash, as with PowerShell, and that alone is no reason to ask.
        let is_foreign = matches!(shell::commands(&command), Err(ShellError::Syntax { .. }));
        (!is_foreign).then_some(command)
    }
}
