//! The known agent that a command will start, as far as that can be told before launch.
//!
//! The floor is laid once, before anything runs, so what it must make room for has to be foreseen.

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

/// An agent whose own sandbox is on unless it is told otherwise.
struct SandboxSetting {
    agent: &'static str,
    folder_variable: &'static str,
    folder_in_home: &'static str,
    file: &'static str,
    key: &'static str,
    /// Values of `key`, or arguments, that switch the sandbox off.
    off: &'static [&'static str],
}

const SANDBOXES: &[SandboxSetting] = &[SandboxSetting {
    agent: "codex",
    folder_variable: "CODEX_HOME",
    folder_in_home: ".codex",
    file: "config.toml",
    key: "sandbox_mode",
    off: &["danger-full-access", "--dangerously-bypass-approvals-and-sandbox", "--yolo"],
}];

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
    texts.retain(|text| SANDBOXES.iter().any(|sandbox| text.contains(sandbox.agent)));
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
    let is_on_by_default =
        |sandbox: &SandboxSetting| sandbox.agent == agent.name && !sandbox.is_off(argv);
    agent.own_sandbox(argv) || SANDBOXES.iter().any(is_on_by_default)
}

impl SandboxSetting {
    fn is_off(&self, argv: &[OsString]) -> bool {
        let says_off = |text: &str| {
            let value = text.rsplit('=').next().unwrap_or(text);
            self.off.contains(&value.trim().trim_matches(['"', '\'']))
        };
        let in_home = || Some(Path::new(&env::var_os("HOME")?).join(self.folder_in_home));
        let folder = env::var_os(self.folder_variable).map(PathBuf::from).or_else(in_home);
        let settings = folder.and_then(|folder| head(&folder.join(self.file), MAX_SCRIPT_BYTES));
        let settings = settings.unwrap_or_default();
        let top_level = settings.lines().map(str::trim).take_while(|line| !line.starts_with('['));
        let mut settings = top_level
            .filter(|line| line.starts_with(self.key))
            .filter_map(|line| line.split('#').next());
        argv.iter().filter_map(|word| word.to_str()).any(says_off) || settings.any(says_off)
    }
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
