//! Where a branch stands on its remote.
//!
//! A remote on another machine is asked with `git ls-remote`, outside the sandbox. So that git runs
//! in no repository, and takes no program and no setting from a file that the run could have
//! written. All that it gets from the workspace is the address and the headers to send there.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use edward_core::host::PushedBranch;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::{files, pushes};

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// What git, ssh and credential helpers need of edward's environment to reach a remote as the user.
const VARIABLES: &[&str] = &[
    "HOME",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "SSH_AUTH_SOCK",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GITLAB_TOKEN",
    "http_proxy",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
    "GIT_SSL_CAINFO",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];
/// The settings that are passed on from a file that the run cannot write.
const SETTINGS: &[(&str, &[&str])] = &[
    ("http", &[HEADER, "proxy", "sslCAInfo", "sslCAPath", "sslCert", "sslKey"]),
    ("credential", &["helper", "username", "useHttpPath"]),
];
/// CI runners put their token in the repository's own settings under this key.
const HEADER: &str = "extraHeader";
/// With one of these, the address alone does not say where a push goes.
const DETOURS: &[&str] = &["core.sshCommand", "core.gitProxy"];
const DETOUR_VARIABLES: &[&str] = &["GIT_SSH", "GIT_SSH_COMMAND", "GIT_PROXY_COMMAND"];

/// The commit that the branch is at, if it exists. The outer `None` is for a remote elsewhere.
pub fn local_tip(branch: &PushedBranch) -> Option<Option<String>> {
    let git = gix::discover(&branch.directory).ok()?;
    let far = gix::open(pushes::local_path(&git, &pushes::url(&git, &branch.remote)?)?).ok()?;
    for name in references(branch) {
        if let Some(found) = far.try_find_reference(&*name).ok()? {
            return Some(Some(found.try_id()?.to_string()));
        }
    }
    Some(None)
}

/// As [`local_tip`], over the network. The outer `None` is for a remote that gives no answer.
pub fn ask_tip(
    branch: &PushedBranch,
    is_writable: &dyn Fn(&Path) -> bool,
) -> Option<Option<String>> {
    let is_trusted = |path: &Path| {
        path.is_absolute() && !is_writable(path) && !is_writable(&files::real_path(path))
    };
    let git = gix::discover(&branch.directory).ok()?;
    let has_detour = DETOURS.iter().any(|key| git.config_snapshot().string(*key).is_some())
        || DETOUR_VARIABLES.iter().any(|name| env::var_os(name).is_some());
    let url = pushes::url(&git, &branch.remote).filter(|_| !has_detour)?;

    let folders: Vec<_> =
        env::split_paths(&env::var_os("PATH")?).filter(|it| is_trusted(it)).collect();
    let program = folders.iter().map(|folder| folder.join("git")).find(|it| it.is_file())?;
    let mut command = Command::new(Some(program).filter(|it| is_trusted(it))?);
    command.args(["ls-remote", "asked"]).args(references(branch)).current_dir("/").env_clear();
    command.envs(VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    let has_own_ssh_settings =
        env::home_dir().is_some_and(|it| is_trusted(&it.join(".ssh/config")));
    let ssh =
        if has_own_ssh_settings { "ssh -oBatchMode=yes" } else { "ssh -oBatchMode=yes -Fnone" };
    command.env("PATH", env::join_paths(folders).ok()?).envs([
        ("GIT_DIR", "/dev/null"),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_ALLOW_PROTOCOL", "git:ssh:http:https"),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_SSH_COMMAND", ssh),
    ]);
    // The address may hold a token, so it stays off the command line.
    let mut settings = settings(&git, &is_trusted);
    settings.push(("remote.asked.url".to_owned(), url.to_bstring().into()));
    command.env("GIT_CONFIG_COUNT", settings.len().to_string());
    for (nth, (key, value)) in settings.into_iter().enumerate() {
        command.env(format!("GIT_CONFIG_KEY_{nth}"), key);
        command.env(format!("GIT_CONFIG_VALUE_{nth}"), OsString::from_vec(value));
    }
    let answer = output_in_time(&mut command)?;
    let listed: Vec<_> = answer.lines().filter_map(|line| line.split_once('\t')).collect();
    let tip = |wanted: &String| listed.iter().find(|(_, name)| name == wanted);
    Some(references(branch).iter().find_map(tip).map(|(id, _)| (*id).to_owned()))
}

/// A push to a short name goes to a tag, if the remote has one of that name.
fn references(branch: &PushedBranch) -> [String; 2] {
    ["tags", "heads"].map(|kind| format!("refs/{kind}/{}", branch.name))
}

fn settings(git: &gix::Repository, is_trusted: &dyn Fn(&Path) -> bool) -> Vec<(String, Vec<u8>)> {
    let (config, mut settings) = (git.config_snapshot(), Vec::new());
    // A helper is a shell command, which may name a program or a file by its path.
    let is_trusted_helper = |value: &[u8]| {
        let command = String::from_utf8_lossy(value);
        let mut paths = command.split([' ', '!', '\'', '"', '=']).filter(|it| it.contains('/'));
        paths.all(|path| is_trusted(&PathBuf::from(path)))
    };
    for &(name, keys) in SETTINGS {
        for section in config.plumbing().sections_by_name(name).into_iter().flatten() {
            let is_users = section.meta().path.as_deref().is_some_and(is_trusted);
            let scope = section.header().subsection_name().map(|it| format!("{it}."));
            let scope = scope.unwrap_or_default();
            for &key in keys.iter().filter(|&&key| is_users || key == HEADER) {
                let values = section.values(key).into_iter();
                let values = values.filter(|value| key != "helper" || is_trusted_helper(value));
                settings.extend(values.map(|value| (format!("{name}.{scope}{key}"), value.into())));
            }
        }
    }
    settings
}

/// What the command prints, if it succeeds before [`PATIENCE`] ends.
fn output_in_time(command: &mut Command) -> Option<String> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut child = command.spawn().ok()?;
    let (stdout, (sender, receiver)) = (child.stdout.take()?, mpsc::channel());
    thread::spawn(move || sender.send(std::io::read_to_string(stdout.take(MAX_ANSWER_BYTES))));
    let text = receiver.recv_timeout(PATIENCE).ok().and_then(Result::ok);
    if text.is_none() {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    }
    child.wait().ok()?.success().then_some(text)?
}
