//! What a command's scripts and settings show of the agents and the hosts that it will use.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, iter};

use edward_core::{profile, text};
use edward_meter::Project;
use edward_policy::shell::{self, SimpleCommand};

use crate::run::agent;

const MAX_SCRIPTS: usize = 32;
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_COMMANDS: usize = 256;
/// How many of a command's first words may name its script, as in `uv run agent.py`.
const SCRIPT_WORDS: usize = 4;
const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 50_000;

/// Programs that start a package by its name.
const RUNNERS: [&str; 8] = ["bunx", "npm", "npx", "pipx", "pnpm", "uv", "uvx", "yarn"];
const MANIFESTS: [&str; 6] =
    ["Makefile", "Taskfile.yml", "justfile", "package.json", "pyproject.toml", "requirements.txt"];
/// Programs whose commands have another loopback.
const ELSEWHERE: [&str; 6] = ["docker", "docker-compose", "kubectl", "nerdctl", "podman", "ssh"];
const COMPOSE_FILES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const HOME_BINS: [&str; 4] = [".bun/bin", ".local/bin", ".npm-global/bin", ".opencode/bin"];
const NOT_SEARCHED: [&str; 6] = [".git", ".venv", "node_modules", "target", "vendor", "venv"];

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
            if commands.iter().any(is_known_agent) {
                project.starts_known_agent = true;
                break;
            }
            let paths = commands.iter().take(commands_left).flat_map(|it| files_named(it, &folder));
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
        project
    }

    /// Loaders look in a program's own folder, and upwards from there. `None` if there is too much
    /// to search.
    fn env_files(&self) -> Option<Vec<PathBuf>> {
        let here = env::current_dir().unwrap_or_default();
        let above = here.ancestors().chain(self.workspace.ancestors().skip(1));
        let above: BTreeSet<_> = above.collect();
        let mut files: Vec<_> =
            above.iter().flat_map(|it| [it.join(".env"), it.join(".env.local")]).collect();
        let mut folders = vec![(self.workspace.to_owned(), 0), (here.clone(), 0)];
        folders.dedup();
        let mut entries_left = MAX_ENTRIES;
        while let Some((folder, depth)) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                entries_left = entries_left.checked_sub(1)?;
                let name = entry.file_name();
                let name = name.to_string_lossy();
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    files.extend(is_env_file(&name).then(|| entry.path()));
                } else if depth < MAX_DEPTH && !NOT_SEARCHED.contains(&&*name) {
                    folders.push((entry.path(), depth + 1));
                }
            }
        }
        Some(files)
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

    fn may_set(&self, variables: &[&str]) -> Option<String> {
        // What follows a variable's name on a line that is no comment.
        let has = |text: &str, is_value: fn(&str) -> bool| {
            let mut lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
            lines.any(|line| {
                variables.iter().filter_map(|name| line.split_once(name)).any(|it| is_value(it.1))
            })
        };
        let is_url = |rest: &str| rest.contains("://");
        if let Some((name, _)) = self.scripts.iter().find(|(_, script)| has(script, is_url)) {
            return Some(name.clone());
        }
        let Some(files) = self.env_files() else {
            return Some("a .env file in a workspace that is too large to search".to_owned());
        };
        let is_filled = |rest: &str| !rest.trim_matches([' ', '=', '"', '\'']).is_empty();
        let sets_one = |path: &&PathBuf| read_text(path).is_some_and(|text| has(&text, is_filled));
        let path = files.iter().find(sets_one)?;
        Some(text::path(path.strip_prefix(self.workspace).unwrap_or(path)).into_owned())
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

fn is_env_file(name: &str) -> bool {
    let is_template = ["example", "sample", "template"].iter().any(|word| name.contains(word));
    (name.starts_with(".env") || name.ends_with(".env")) && !is_template
}

/// `None` for a program's binary, of which only the first bytes are read.
fn read_text(path: &Path) -> Option<String> {
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    let mut bytes = Vec::new();
    (&file).take(4).read_to_end(&mut bytes).ok().filter(|_| bytes != b"\x7fELF")?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
