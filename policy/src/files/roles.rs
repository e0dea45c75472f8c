//! What kind of program a process runs, where that changes the meaning of a removal.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use edward_core::Exec;

use super::names::{Patterns, matches_any};
use super::{hooks, paths};

const GIT: &[&str] =
    &["git", "git-lfs", "git-remote-*", "git-receive-pack", "git-upload-pack", "jj"];
const GIT_THAT_KEEPS_WORK: &[&str] = &["stash", "merge", "pull", "rebase", "am", "worktree"];
/// These put unstaged edits aside while their checks run, and then bring them back.
const HOOK_RUNNERS: &[&str] = &["pre-commit", "pre_commit", "prek", "lint-staged*", "lefthook"];
const LFS_HOOKS: &[&str] = &["pre-push", "post-checkout", "post-commit", "post-merge"];
/// Git's own options that take the next word as their value.
const GIT_VALUE_OPTIONS: &[&str] = &["-c", "--git-dir", "--work-tree", "--namespace"];
/// `rmdir` is not among them, since it only finishes a deletion that others began.
const REMOVERS: &[&str] = &["rm", "unlink", "find", "bfs", "fd", "fdfind", "rsync"];
/// What a shell loop runs around a removal, which is no work on the file.
const TRIVIAL: &[&str] = &[
    "sh", "dash", "bash", "zsh", "env", "xargs", "basename", "dirname", "realpath", "readlink",
    "echo", "printf", "test", "[", "true", "ls", "stat", "chmod", "date", "sort", "rmdir",
];
const PACKAGE_MANAGERS: &[&str] = &[
    "npm",
    "npm-cli.js",
    "pnpm",
    "pnpm.cjs",
    "pnpm.js",
    "yarn",
    "yarn.js",
    "yarn-*",
    "pip",
    "pip3",
    "pip3.*",
    "pipx",
    "uv",
    "poetry",
    "pipenv",
    "pdm",
    "venv",
    "virtualenv",
    "conda",
    "mamba",
    "micromamba",
    "cargo",
    "rustup",
    "go",
    "gem",
    "composer",
    "composer.phar",
    "dpkg",
    "apt",
    "apt-get",
    "rpm",
    "dnf",
    "yum",
    "apk",
    "pacman",
];
/// Runtimes that manage packages only under one of `INSTALL_VERBS`.
const ALSO_RUNTIMES: &[&str] = &["bun", "deno", "bundle", "bundler"];
const INSTALL_VERBS: &[&str] = &["install", "i", "ci", "add", "remove", "update", "clean"];
const INTERPRETERS: &[&str] = &["python*", "pypy*", "node", "nodejs", "ruby*", "php*"];
const BUILD_TOOLS: &[&str] = &[
    "make", "gmake", "bmake", "ninja", "cmake", "meson", "scons", "ant", "mvn", "mvnw", "gradle",
    "gradlew", "sbt", "dotnet", "latexmk", "tsc",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Git,
    PackageManager,
    AlsoRuntime,
    HookRunner,
    BuildTool,
    Remover,
    Trivial,
}

fn kind_of(tool: &OsStr) -> Option<Kind> {
    static KINDS: LazyLock<Patterns<Kind>> = LazyLock::new(|| {
        let lists = [
            (GIT, Kind::Git),
            (PACKAGE_MANAGERS, Kind::PackageManager),
            (ALSO_RUNTIMES, Kind::AlsoRuntime),
            (HOOK_RUNNERS, Kind::HookRunner),
            (BUILD_TOOLS, Kind::BuildTool),
            (REMOVERS, Kind::Remover),
            (TRIVIAL, Kind::Trivial),
        ];
        lists.into_iter().flat_map(|(names, kind)| names.iter().map(move |it| (it, kind))).collect()
    });
    KINDS.get(tool).copied()
}

/// Lasts until the process's next exec, so a script that a tool launches has none of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Ordinary,
    Git,
    PackageManager,
    /// Removes a file only after copying it. What it makes from found files is found.
    Mover {
        carries_found: bool,
    },
    /// A recursive `rm` that the user has allowed.
    Excused,
}

/// Passes to all descendants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Build {
    #[default]
    None,
    Building,
    Cleaning,
}

/// The git commands whose calls are judged apart from the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitTask {
    Clean,
    Worktree,
    Lfs,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Process {
    pub role: Role,
    pub build: Build,
    /// A git command or a hook runner that puts the work somewhere safe, then runs `git reset` or `git clean`.
    pub keeps_work: bool,
    pub git: Option<GitTask>,
    /// All that it removes is one deletion, as with `rm` or `find`.
    pub only_removes: bool,
    /// A hook manager, such as pre-commit, that is asked to install its hooks.
    pub manages_hooks: bool,
    pub script: Option<super::RunningScript>,
}

/// Git's subcommand, with the folder that it runs in and the words after it.
pub struct GitCommand<'a> {
    pub directory: PathBuf,
    pub name: &'a OsStr,
    pub arguments: &'a [OsString],
}

impl GitCommand<'_> {
    pub fn task(&self) -> Option<GitTask> {
        match self.name.as_bytes() {
            b"clean" => Some(GitTask::Clean),
            b"worktree" => Some(GitTask::Worktree),
            _ => None,
        }
    }
}

impl Process {
    /// Whether it may do something that `other` may not.
    pub fn gains_over(self, other: Self) -> bool {
        self.role != Role::Ordinary
            || self.build > other.build
            || self.keeps_work
            || self.manages_hooks
    }

    /// Whether `path` is a hook that this program is there to install. Without git-lfs's pre-push
    /// hook, git pushes pointers to objects that the remote never gets.
    pub fn installs_hook(self, path: &Path) -> bool {
        (self.git == Some(GitTask::Lfs) && matches_any(LFS_HOOKS, base_name(path)))
            || (self.manages_hooks && hooks::is_hook(path))
    }

    /// `holds_found` tells whether a path is, or has in it, something that the run did not make.
    pub fn after_exec(self, exec: &Exec, holds_found: impl Fn(PathBuf) -> bool) -> Self {
        let (tool, arguments) = tool_of(exec);
        let has = |patterns: &[&str]| arguments.iter().any(|word| matches_any(patterns, word));
        let installs = || arguments.first().is_some_and(|verb| matches_any(INSTALL_VERBS, verb));
        let kind = kind_of(tool);
        let role = match tool.as_bytes() {
            _ if kind == Some(Kind::Git) => Role::Git,
            _ if kind == Some(Kind::PackageManager) => Role::PackageManager,
            _ if kind == Some(Kind::AlsoRuntime) && installs() => Role::PackageManager,
            b"mv" => {
                let mut operands: Vec<_> =
                    arguments.iter().filter(|word| !is_option(word)).collect();
                if !has(&["-t*", "--target-directory*"]) {
                    operands.pop();
                }
                let carries_found = operands.iter().any(|path| holds_found(exec.cwd.join(path)));
                Role::Mover { carries_found }
            }
            b"tar" if has(&["--remove-files"]) => Role::Mover { carries_found: true },
            b"zip" if arguments.iter().any(|word| is_zips_move(word)) => {
                Role::Mover { carries_found: true }
            }
            _ => Role::Ordinary,
        };
        let build = match kind == Some(Kind::BuildTool) {
            true if has(&["*clean*", "mrproper", "clobber"]) => Build::Cleaning,
            true => Build::Building,
            false => Build::None,
        };
        let command = (kind == Some(Kind::Git)).then(|| git_command(exec)).flatten();
        // git-lfs checks the work tree before it rewrites history, and then checks out by force.
        let keeps_work = kind == Some(Kind::HookRunner)
            || tool == "git-lfs"
            || command.as_ref().is_some_and(|git| matches_any(GIT_THAT_KEEPS_WORK, git.name));
        let task = command.and_then(|git| git.task());
        Self {
            role,
            build: build.max(self.build),
            keeps_work,
            git: task.or((tool == "git-lfs").then_some(GitTask::Lfs)),
            only_removes: task.is_some() || kind == Some(Kind::Remover),
            manages_hooks: false,
            script: None,
        }
    }
}

/// Whether starting this between two removals shows that the files are being worked on.
pub fn is_work(exec: &Exec) -> bool {
    !matches!(kind_of(tool_of(exec).0), Some(Kind::Remover | Kind::Trivial))
}

pub fn is_recursive_rm(exec: &Exec) -> bool {
    let asks_recursion = |word: &OsString| match word.as_bytes() {
        [b'-', b'-', long @ ..] => long.starts_with(b"r"),
        [b'-', short @ ..] => short.contains(&b'r') || short.contains(&b'R'),
        _ => false,
    };
    let (tool, arguments) = tool_of(exec);
    tool == "rm" && arguments.iter().any(asks_recursion)
}

/// The tool that an exec really runs, seen through an interpreter, and its arguments.
pub fn tool_of(exec: &Exec) -> (&OsStr, &[OsString]) {
    let mut program = paths::name(&exec.program);
    let arguments = exec.argv.get(1..).unwrap_or_default();
    if matches_any(&["busybox", "coreutils"], program) {
        program = exec.argv.first().map_or(program, |name| base_name(Path::new(name)));
    }
    if !matches_any(INTERPRETERS, program) {
        return (program, arguments);
    }
    let found = arguments.iter().enumerate().find_map(|(at, word)| {
        let script = match word.as_bytes() {
            [b'-', b'm', module @ ..] if !module.is_empty() => OsStr::from_bytes(module),
            [b'-', b'c' | b'e'] => word,
            [b'-', ..] => return None,
            _ => base_name(Path::new(word)),
        };
        Some((script, &arguments[at + 1..]))
    });
    found.unwrap_or((program, arguments))
}

fn is_zips_move(word: &OsStr) -> bool {
    match word.as_bytes() {
        [b'-', b'-', long @ ..] => long == b"move",
        [b'-', short @ ..] => short.contains(&b'm'),
        _ => false,
    }
}

pub fn git_command(exec: &Exec) -> Option<GitCommand<'_>> {
    let (_, arguments) = Some(tool_of(exec)).filter(|(tool, _)| *tool == "git")?;
    let (mut words, mut directory) = (arguments.iter(), exec.cwd.clone());
    loop {
        match words.next()? {
            option if option == "-C" => directory.push(words.next()?),
            option if matches_any(GIT_VALUE_OPTIONS, option) => drop(words.next()),
            name if !is_option(name) => {
                return Some(GitCommand { directory, name, arguments: words.as_slice() });
            }
            _ => {}
        }
    }
}

fn base_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}

fn is_option(word: &OsStr) -> bool {
    word.as_bytes().starts_with(b"-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roles_come_from_the_real_program() {
        for (program, command, expected) in [
            ("/usr/bin/git", "git gc", Role::Git),
            ("/usr/bin/rm", "git -r src", Role::Ordinary),
            ("/usr/bin/node", "node /usr/bin/npm ci", Role::PackageManager),
            ("/usr/bin/node", "node clean.js npm", Role::Ordinary),
            ("/usr/bin/python3.11", "python -Im pip uninstall x", Role::PackageManager),
            ("/usr/bin/python3.11", "python -mpip uninstall x", Role::PackageManager),
            ("/usr/bin/python3.11", "python -c pip", Role::Ordinary),
            ("/opt/bun", "bun install", Role::PackageManager),
            ("/opt/bun", "bun clean.ts", Role::Ordinary),
            ("/usr/bin/mv", "mv found own", Role::Mover { carries_found: true }),
            ("/bin/busybox", "mv own found", Role::Mover { carries_found: false }),
        ] {
            let argv = command.split(' ').map(OsString::from).collect();
            let exec = Exec { program: program.into(), argv, cwd: "/w".into() };
            let process = Process::default().after_exec(&exec, |path| path.ends_with("found"));
            assert_eq!(process.role, expected, "{command}");
        }
    }
}
