//! What a command's scripts and settings show of the agents and the hosts that it will use.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, iter};

use edward_core::{profile, text};
use edward_meter::Project;
use edward_policy::shell::{self, SimpleCommand};

use super::base_urls::Search;
use crate::run::agent;

const MAX_SCRIPTS: usize = 32;
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_COMMANDS: usize = 256;
/// How many of a command's first words may name its script, as in `uv run agent.py`.
const SCRIPT_WORDS: usize = 4;
/// How many of them may name an agent that the script runs as `"$@"`.
const WRAPPER_WORDS: usize = 8;

/// Programs that start a package by its name.
const RUNNERS: [&str; 8] = ["bunx", "npm", "npx", "pipx", "pnpm", "uv", "uvx", "yarn"];
const MANIFESTS: [&str; 6] =
    ["Makefile", "Taskfile.yml", "justfile", "package.json", "pyproject.toml", "requirements.txt"];
/// Programs whose commands have another loopback.
const ELSEWHERE: [&str; 6] = ["docker", "docker-compose", "kubectl", "nerdctl", "podman", "ssh"];
const COMPOSE_FILES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const HOME_BINS: [&str; 4] = [".bun/bin", ".local/bin", ".npm-global/bin", ".opencode/bin"];
const SDKS: [&str; 8] = [
    "ai-sdk",
    "anthropic",
    "anthropic-ai",
    "langchain_anthropic",
    "langchain_openai",
    "litellm",
    "openai",
    "pydantic_ai",
];
const VENDOR_HOSTS: [&str; 2] = ["api.anthropic.com", "api.openai.com"];

pub struct ProjectFiles<'a> {
    workspace: &'a Path,
    /// The command and the scripts that it leads to, each with its name.
    scripts: Vec<(String, String)>,
    pub starts_known_agent: bool,
}

impl<'a> ProjectFiles<'a> {
    pub fn read(argv: &[OsString], workspace: &'a Path) -> Self {
        let command = text::shell_join(argv);
        let scripts = vec![("the command".to_owned(), command.clone())];
        let mut project = Self { workspace, scripts, starts_known_agent: false };
        let mut shell_texts = VecDeque::from([(PathBuf::new(), command)]);
        let (mut seen, mut commands_left) = (BTreeSet::new(), MAX_COMMANDS);
        while let Some((folder, shell_text)) = shell_texts.pop_front() {
            let commands = shell::commands(&shell_text).unwrap_or_default();
            project.starts_known_agent |= commands.iter().any(is_known_agent);
            let others = commands.iter().take(commands_left).filter(|it| !is_known_agent(it));
            let paths = others.flat_map(|it| files_named(it, &folder));
            let paths = paths.filter(|path| agent::launched(&[path.into()]).is_none());
            for path in paths.filter(|path| seen.insert(path.clone())) {
                let has_room = project.scripts.len() <= MAX_SCRIPTS;
                let Some(script) = has_room.then(|| read_text(&path)).flatten() else { continue };
                if is_shell_script(&path, &script) {
                    shell_texts.push_back((path.with_file_name(""), script.clone()));
                }
                project.scripts.push((text::path(&path).into_owned(), script));
            }
            commands_left = commands_left.saturating_sub(commands.len());
        }
        let mut tails = (1..argv.len().min(WRAPPER_WORDS)).map(|start| &argv[start..]);
        // With no arguments of its own, the word may be the name of a model or a folder.
        project.starts_known_agent |= tails.any(|it| it.len() > 1 && agent::launched(it).is_some())
            && project.scripts.iter().any(|(_, script)| script.contains("$@"));
        project
    }

    /// The command and its scripts, each with its name, if they start this known agent.
    pub fn starting(self, agent: &str) -> Option<Vec<(String, String)>> {
        let names_it = self.scripts.iter().any(|(_, script)| script.contains(agent));
        (self.starts_known_agent && names_it).then_some(self.scripts)
    }

    /// A script that calls a model itself.
    pub fn own_client(&self) -> Option<&str> {
        let calls = |line: &str| {
            let has = |wanted: &[&str]| words(line).any(|word| wanted.contains(&word));
            let is_import = has(&["import", "require", "from"]) && has(&SDKS);
            !line.trim_start().starts_with('#')
                && (is_import || VENDOR_HOSTS.iter().any(|host| line.contains(host)))
        };
        let found = self.scripts.iter().find(|(_, script)| script.lines().any(calls));
        found.map(|(name, _)| name.as_str())
    }
}

impl Project for ProjectFiles<'_> {
    fn may_start(&self, names: &[&'static str]) -> Option<&'static str> {
        let manifests = [Path::new("."), self.workspace].into_iter();
        let manifests = manifests.flat_map(|folder| MANIFESTS.map(|name| folder.join(name)));
        let manifests: Vec<_> = manifests.filter_map(|path| read_text(&path)).collect();
        let texts = self.scripts.iter().map(|(_, script)| script).chain(&manifests);
        let words: BTreeSet<_> = texts.flat_map(|text| words(text)).collect();
        // Under cron or systemd, it is the wrapper that puts these folders on `PATH`.
        let home = PathBuf::from(env::var_os("HOME").unwrap_or_default());
        let folders = HOME_BINS.map(|folder| home.join(folder));
        let is_installed = |name: &str| {
            on_path(name).is_some() || folders.iter().any(|folder| folder.join(name).is_file())
        };
        names.iter().copied().find(|name| words.contains(name) || is_installed(name))
    }

    fn may_hand_on(&self, variable: &str) -> Option<&'static str> {
        self.scripts.iter().find_map(|(_, script)| {
            let program = ELSEWHERE.into_iter().find(|name| words(script).any(|it| it == *name))?;
            let mut compose = COMPOSE_FILES.iter().filter_map(|name| read_text(name.as_ref()));
            let is_named = script.contains(variable)
                || (script.contains("compose") && compose.any(|text| text.contains(variable)));
            is_named.then_some(program)
        })
    }

    fn may_set(&self, variables: &[&str], vendor: &str) -> Option<String> {
        Search { workspace: self.workspace, variables, vendor }.find(&self.scripts)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter))
}

fn is_known_agent(command: &SimpleCommand) -> bool {
    let is_package = |word: &String| {
        let name = word.rsplit_once('@').filter(|it| !it.0.is_empty()).map_or(&**word, |it| it.0);
        let folder = format!("/{}/", name.rsplit('/').next().unwrap_or(name));
        profile::ALL.iter().any(|agent| {
            let is_own = |script: &&str| script.contains(&folder) && name.contains(['/', '-']);
            agent.commands.contains(&name) || agent.scripts.iter().any(is_own)
        })
    };
    agent::launched(&command.argv.iter().map(OsString::from).collect::<Vec<_>>()).is_some()
        || command.argv.first().is_some_and(is_package)
        || (RUNNERS.contains(&command.program()) && command.argv.iter().any(is_package))
}

/// `folder` is that of the script which holds the command, as in `"$(dirname "$0")/next.sh"`.
fn files_named(command: &SimpleCommand, folder: &Path) -> Vec<PathBuf> {
    let words = command.argv.iter().take(SCRIPT_WORDS);
    let beside = |word: &str| Some(folder.join(word.rsplit_once('/')?.1));
    let found = words.filter_map(|word| {
        iter::once(command.directory.join(word)).chain(beside(word)).find(|path| path.is_file())
    });
    found.chain(command.argv.first().and_then(|program| on_path(program))).collect()
}

fn on_path(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").filter(|_| !program.contains('/'))?;
    env::split_paths(&path).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn is_shell_script(path: &Path, script: &str) -> bool {
    match script.lines().next().filter(|line| line.starts_with("#!")) {
        Some(line) => line.split_whitespace().any(|word| word.ends_with("sh")),
        None => path.extension().is_some_and(|extension| extension == "sh" || extension == "bash"),
    }
}

/// `None` for a program's binary, of which only the first bytes are read.
pub fn read_text(path: &Path) -> Option<String> {
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    let mut bytes = Vec::new();
    (&file).take(4).read_to_end(&mut bytes).ok().filter(|_| bytes != b"\x7fELF")?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
