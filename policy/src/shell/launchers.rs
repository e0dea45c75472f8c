//! Programs whose job is to start another.

use std::ops::Range;
use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::arguments::{Argument, Arguments, Syntax, is_listed};
use super::programs::{self, Code};
use super::word::name_length;
use super::{Environment, RunsOn};

/// What a launcher starts.
#[derive(Debug, PartialEq, Eq)]
pub enum Launched {
    /// These words of its own arguments.
    Words(Range<usize>),
    Text(String),
    /// A shell that reads standard input.
    Shell,
}

pub struct Launch {
    pub launched: Vec<Launched>,
    pub runs_on: RunsOn,
    /// It execs the command as written, so a live run sees that exec.
    pub execs: bool,
    /// The command inherits the variables that the launcher got, as it does not behind `sudo`.
    inherits: bool,
    /// `NAME=value` for each variable that it sets, and `NAME` for each that it removes.
    settings: Vec<String>,
}

impl Launch {
    fn here(launched: Vec<Launched>, execs: bool) -> Self {
        Self { launched, runs_on: RunsOn::Here, execs, inherits: true, settings: Vec::new() }
    }

    pub fn environment(&self, outer: &Environment) -> Environment {
        let mut inner = if self.inherits { outer.clone() } else { Environment::default() };
        for setting in &self.settings {
            inner.unset(setting);
            inner.assign(setting);
        }
        inner
    }
}

struct Launcher {
    names: &'static str,
    /// The subcommands that lead to the launch, level by level.
    subcommands: &'static [&'static str],
    syntax: Syntax,
    /// How many operands stand before the command.
    operands: usize,
    /// Options whose value is shell text.
    text_options: &'static str,
    /// Options with which nothing is started.
    inert_options: &'static str,
    /// The words are joined and given to a shell.
    joins: bool,
    /// With no command, it starts a shell.
    starts_shell: bool,
    runs_on: RunsOn,
    execs: bool,
}

const fn wrapper(names: &'static str, values: &'static str) -> Launcher {
    Launcher {
        names,
        subcommands: &[],
        syntax: Syntax::with_values(values).abbreviating(values),
        operands: 0,
        text_options: "",
        inert_options: "",
        joins: false,
        starts_shell: false,
        runs_on: RunsOn::Here,
        execs: true,
    }
}

/// Finds a tool among a project's packages, and may run it under another name or in-process.
const fn runner(
    names: &'static str,
    subcommands: &'static [&'static str],
    values: &'static str,
) -> Launcher {
    let syntax = Syntax::with_values(values);
    Launcher { subcommands, syntax, execs: false, ..wrapper(names, values) }
}

const fn container(
    names: &'static str,
    subcommands: &'static [&'static str],
    runs_on: RunsOn,
) -> Launcher {
    const FLAGS: &str = "d i t T P q detach interactive tty no-TTY no-tty rm privileged init stdin \
        quiet read-only publish-all no-deps service-ports build remove-orphans use-aliases";
    let syntax = Syntax::with_flags(FLAGS);
    Launcher { syntax, operands: 1, runs_on, ..runner(names, subcommands, "") }
}

/// One binary that is many programs, and takes the name of one as its first operand.
pub const MULTI_CALL: &str = "busybox toybox coreutils";
const DOCKER: &str = "docker podman nerdctl";
const SUDO_VALUES: &str = "u g h p C D R T U r t user group host prompt chdir role type";
const NODE_VALUES: &str = "p c w C F package call workspace prefix dir cwd filter registry";
const UV_VALUES: &str = "p w from with python project directory package extra group env-file";

const LAUNCHERS: &[Launcher] = &[
    Launcher { text_options: "S split-string", ..wrapper("env", "u C S unset chdir split-string") },
    Launcher { starts_shell: true, inert_options: "l list", ..wrapper("sudo doas", SUDO_VALUES) },
    wrapper("pkexec run0", "u user"),
    Launcher {
        operands: 1,
        text_options: "c command",
        starts_shell: true,
        ..wrapper("su", "c s g G command shell group")
    },
    Launcher { text_options: "c command", ..wrapper("runuser", "c u s g command user") },
    Launcher { inert_options: "v V", ..wrapper("command builtin", "") },
    Launcher { operands: 1, ..wrapper("timeout", "s k signal kill-after") },
    Launcher { operands: 1, ..wrapper("chroot chrt taskset gosu su-exec", "userspec groups") },
    Launcher { operands: 1, text_options: "c command", ..wrapper("flock script", "c w E command") },
    wrapper("nohup setsid unbuffer chronic fakeroot eatmydata coproc noglob cross-env", ""),
    wrapper("exec", "a"),
    wrapper("time", "f o format output"),
    wrapper("nice ionice", "n c adjustment class classdata"),
    wrapper("stdbuf", "i o e"),
    wrapper("strace ltrace", "e o p s u E P"),
    wrapper("unshare nsenter", "t S G target"),
    wrapper("sshpass", "p f d"),
    wrapper("xvfb-run", "e f n p s w server-args"),
    wrapper("xargs", "a d E I L n P s arg-file delimiter max-args max-procs max-chars"),
    Launcher { joins: true, ..wrapper("parallel", "j n N a S jobs") },
    Launcher { joins: true, ..wrapper("watch", "n interval") },
    wrapper("proxychains proxychains4 torsocks setpriv", "f reuid regid groups"),
    wrapper("systemd-run", "p u E property unit setenv"),
    runner(MULTI_CALL, &[], ""),
    runner("corepack spring", &[], ""),
    runner(
        "doppler infisical op dotenvx foreman honcho devbox volta",
        &["run"],
        "p c e f project config env env-file",
    ),
    Launcher { operands: 1, ..runner("rustup", &["run"], "") },
    Launcher { text_options: "run command", ..runner("nix-shell", &[], "p A I") },
    Launcher {
        joins: true,
        runs_on: RunsOn::Elsewhere,
        ..runner("heroku railway", &["run"], "a r s e app remote size service env environment")
    },
    Launcher { runs_on: RunsOn::Elsewhere, ..runner("ddev", &["exec"], "s d service dir") },
    runner("dotenv dotenv-cli", &[], "e c v f"),
    Launcher { text_options: "c call", ..runner("npx pnpx bunx", &[], NODE_VALUES) },
    Launcher {
        text_options: "c call",
        ..runner("npm pnpm yarn bun", &["exec exe x dlx"], NODE_VALUES)
    },
    runner("uvx", &[], UV_VALUES),
    runner("uv poetry pipenv pdm hatch rye pipx pixi", &["run"], UV_VALUES),
    runner("uv", &["tool", "run"], UV_VALUES),
    runner("conda mamba micromamba", &["run"], "n p name prefix cwd"),
    runner("bundle asdf mise rbenv pyenv composer", &["exec"], ""),
    Launcher { operands: 1, ..runner("aws-vault direnv chamber", &["exec"], "") },
    Launcher {
        operands: 1,
        joins: true,
        starts_shell: true,
        runs_on: RunsOn::Elsewhere,
        ..runner("ssh", &[], "b c D E e F i J L l m O o p R S W w")
    },
    container("docker podman nerdctl docker-compose kubectl oc", &["exec"], RunsOn::Elsewhere),
    container(DOCKER, &["compose container", "exec"], RunsOn::Elsewhere),
    container("docker podman nerdctl docker-compose", &["run"], RunsOn::Throwaway),
    container(DOCKER, &["compose container", "run"], RunsOn::Throwaway),
];

/// `yarn NAME` runs a tool or a script of that name, or is a command of yarn's own, as `yarn rm`.
const NODE_TOOLS: &str = "prisma knex sequelize sequelize-cli typeorm drizzle-kit mikro-orm supabase \
    vercel netlify wrangler cdk serverless sls firebase lerna changeset vsce rimraf";

/// Programs that have commands of their own, and also stand in front of these tools.
const HOSTS: &[(&str, &str)] = &[
    ("yarn pnpm bun", NODE_TOOLS),
    ("k3s k0s microk8s minikube rancher tsh", "kubectl helm helm3"),
    ("sail ddev lando symfony", "artisan console php wp drush"),
];

pub fn is_find(program: &str) -> bool {
    matches!(program, "find" | "bfs")
}

pub fn is_launcher(program: &str) -> bool {
    LAUNCHERS.iter().any(|launcher| is_listed(launcher.names, program))
}

/// False for a program that starts nothing, whatever its arguments.
pub fn may_launch(program: &str) -> bool {
    static NAMES: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
        let lists = LAUNCHERS.iter().map(|launcher| launcher.names).chain(["eval trap find bfs"]);
        let lists = lists.chain(HOSTS.iter().map(|(names, _)| *names));
        lists.chain(programs::running_code()).flat_map(str::split_ascii_whitespace).collect()
    });
    NAMES.contains(program)
}

pub fn launch(argv: &[String]) -> Option<Launch> {
    let program = Some(programs::name(argv.first()?)).filter(|program| may_launch(program))?;
    let here = |launched, execs| Some(Launch::here(launched, execs));
    match (program, programs::code(argv)) {
        ("eval", _) => return here(vec![Launched::Text(argv[1..].join(" "))], true),
        ("trap", _) if argv.len() > 2 => return here(vec![Launched::Text(argv[1].clone())], true),
        _ if is_find(program) => {
            return here(find_actions(argv), true).filter(|it| !it.launched.is_empty());
        }
        (_, Some(Code::Inline(code))) if programs::is_shell(program) => {
            return here(vec![Launched::Text(argv[code].clone())], true);
        }
        (_, Some(Code::File(start) | Code::Module(start))) => {
            return here(vec![Launched::Words(start..argv.len())], false);
        }
        _ => {}
    }
    let mut launchers = LAUNCHERS.iter().filter(|launcher| is_listed(launcher.names, program));
    launchers.find_map(|launcher| launcher.launch(argv)).or_else(|| {
        let (_, tools) = HOSTS.iter().find(|(names, _)| is_listed(names, program))?;
        let mut arguments = Arguments::new(argv, Syntax::with_values(NODE_VALUES));
        let is_name = |it: &Argument| matches!(it, Argument::Operand(name) if *name != "run");
        arguments.find(is_name)?;
        let start = arguments.position();
        here(vec![Launched::Words(start..argv.len())], false)
            .filter(|_| is_listed(tools, &argv[start]))
    })
}

impl Launcher {
    fn launch(&self, argv: &[String]) -> Option<Launch> {
        let switches_user = is_listed("sudo doas su runuser pkexec run0", programs::name(&argv[0]));
        let inherits = self.runs_on == RunsOn::Here && !switches_user;
        let mut launch =
            Launch { runs_on: self.runs_on, inherits, ..Launch::here(Vec::new(), self.execs) };
        let launched = self.launched(argv, &mut launch)?;
        launch.launched.push(launched);
        Some(launch)
    }

    fn launched(&self, argv: &[String], launch: &mut Launch) -> Option<Launched> {
        let (mut subcommands, mut operands) = (self.subcommands, self.operands);
        let mut arguments = Arguments::new(argv, self.syntax);
        let is_env = self.names == "env";
        while let Some(argument) = arguments.next() {
            let rest = arguments.position()..argv.len();
            match (argument, subcommands) {
                (Argument::Option { name, .. }, _) if is_listed(self.inert_options, name) => {
                    return None;
                }
                (Argument::Option { name, value }, _) if is_listed(self.text_options, name) => {
                    return value.map(|text| Launched::Text(text.to_owned()));
                }
                (
                    Argument::Option { name: "i" | "ignore-environment", .. }
                    | Argument::Operand("-"),
                    _,
                ) if is_env => launch.inherits = false,
                (Argument::Option { name: "u" | "unset", value }, _) if is_env => {
                    launch.settings.extend(value.map(str::to_owned));
                }
                (Argument::Option { name: "e" | "env", value }, _)
                    if self.runs_on != RunsOn::Here =>
                {
                    launch.settings.extend(value.map(str::to_owned));
                }
                (Argument::Option { .. } | Argument::Operand("-"), _) => {}
                (Argument::Operand(word), [expected, deeper @ ..]) => {
                    subcommands = is_listed(expected, word).then_some(deeper)?;
                }
                _ if operands > 0 => operands -= 1,
                (Argument::Operand(word), _) if word[name_length(word)..].starts_with('=') => {
                    launch.settings.push(word.to_owned())
                }
                _ if self.joins => return Some(Launched::Text(argv[rest].join(" "))),
                _ => return Some(Launched::Words(rest)),
            }
        }
        self.starts_shell.then_some(Launched::Shell)
    }
}

fn find_actions(argv: &[String]) -> Vec<Launched> {
    let (mut actions, mut start) = (Vec::new(), None);
    for (position, word) in argv.iter().enumerate() {
        match (start, word.as_str()) {
            (None, "-exec" | "-execdir" | "-ok" | "-okdir") => start = Some(position + 1),
            (Some(first), ";" | "+") => {
                actions.push(Launched::Words(first..position));
                start = None;
            }
            _ => {}
        }
    }
    actions.extend(start.map(|first| Launched::Words(first..argv.len())));
    actions
}
