//! The known agent that a command will start, as far as that can be told before launch.
//!
//! The Landlock sandbox is fixed before anything runs, so it has to allow for the agent in advance.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use edward_core::profile::Profile;
use edward_core::{Exec, text};
use edward_policy::shell;

const MAX_SCRIPT_BYTES: u64 = 64 << 10;
/// As much of the first line as the kernel reads.
const MAX_SHEBANG_BYTES: u64 = 256;
const MAX_WRAPPER_WORDS: usize = 8;
/// Codex adds a table to its settings for each project.
const MAX_SETTINGS_BYTES: u64 = 4 << 20;
/// Values of `sandbox_mode`, and arguments.
const CODEX_WITHOUT_SANDBOX: [&str; 3] =
    ["danger-full-access", "--dangerously-bypass-approvals-and-sandbox", "--yolo"];

/// The agent that this command is.
pub fn launched(argv: &[OsString]) -> Option<&'static Profile> {
    Profile::of(&Exec { program: argv.first()?.into(), argv: argv.to_vec(), cwd: PathBuf::new() })
}

/// Whether the command, or one that its shell text or script names, brings a sandbox that cannot
/// start under Landlock.
pub fn brings_own_sandbox(argv: &[OsString]) -> bool {
    if launched(argv).is_some() {
        return is_sandboxed(argv);
    }
    let mut texts = vec![text::shell_join(argv)];
    texts.extend(argv.iter().take(2).filter_map(|word| shell_script(Path::new(word))));
    texts.retain(|text| text.contains("codex"));
    let named = texts.iter().flat_map(|text| shell::commands(text).unwrap_or_default());
    let mut commands =
        named.map(|command| command.argv.into_iter().map(OsString::from).collect::<Vec<_>>());
    // A wrapper may run its own arguments.
    let mut tails = (1..argv.len().min(MAX_WRAPPER_WORDS)).map(|start| &argv[start..]);
    commands.any(|command| is_sandboxed(&command))
        || tails.any(|tail| tail.len() > 1 && is_sandboxed(tail))
}

fn is_sandboxed(argv: &[OsString]) -> bool {
    let Some(agent) = launched(argv) else { return false };
    agent.own_sandbox(argv) || (agent.name == "codex" && !codex_sandbox_is_off(argv))
}

/// Codex's sandbox is on unless an argument or its settings say otherwise.
fn codex_sandbox_is_off(argv: &[OsString]) -> bool {
    let words: Vec<&str> = argv.iter().filter_map(|word| word.to_str()).collect();
    let values = words.iter().filter_map(|word| word.rsplit('=').next());
    let mut values = values.map(|value| value.trim().trim_matches(['"', '\'']));
    values.any(|value| CODEX_WITHOUT_SANDBOX.contains(&value))
        || codex_sandbox_mode(&words).is_some_and(|mode| CODEX_WITHOUT_SANDBOX.contains(&&*mode))
}

/// A profile's value comes before the base file's. Older versions keep profiles in that file.
fn codex_sandbox_mode(words: &[&str]) -> Option<String> {
    let in_home = || Some(Path::new(&env::var_os("HOME")?).join(".codex"));
    let folder = env::var_os("CODEX_HOME").map(PathBuf::from).or_else(in_home)?;
    let read = |name: &str| -> Option<toml::Table> {
        head(&folder.join(name), MAX_SETTINGS_BYTES)?.parse().ok()
    };
    let base = read("config.toml").filter(|_| !words.contains(&"--ignore-user-config"));
    let base = base.unwrap_or_default();
    let named = words.windows(2).find(|pair| ["-p", "--profile"].contains(&pair[0]));
    let profile = (named.map(|pair| pair[1]))
        .or_else(|| words.iter().find_map(|word| word.strip_prefix("--profile=")))
        .or_else(|| base.get("profile")?.as_str());
    let layer = profile.and_then(|name| {
        let in_base = || base.get("profiles")?.get(name)?.as_table().cloned();
        read(&format!("{name}.config.toml")).or_else(in_base)
    });
    let mode = layer.iter().chain([&base]).find_map(|table| table.get("sandbox_mode"))?;
    Some(mode.as_str()?.to_owned())
}

fn shell_script(path: &Path) -> Option<String> {
    let names_a_shell = |start: String| {
        start.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("sh"))
    };
    let is_script = path.extension().is_some_and(|extension| extension == "sh")
        || head(path, MAX_SHEBANG_BYTES).is_some_and(names_a_shell);
    is_script.then(|| head(path, MAX_SCRIPT_BYTES))?
}

fn head(path: &Path, limit: u64) -> Option<String> {
    let mut bytes = Vec::new();
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    file.take(limit).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
