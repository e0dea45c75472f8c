//! What git's settings add to a push: a remote may be a mirror, or have refspecs of its own.

use std::ffi::OsString;
use std::path::PathBuf;

use edward_core::host::Host;

use super::invocation::Invocation;
use super::pattern::is_like;

/// The refspec for the branches that both sides have. It deletes nothing.
const MATCHING: &str = ":";

/// What the `-c` options add to the words of the command.
#[derive(Default)]
pub struct Implied<'a> {
    pub mirrors: bool,
    pub refspecs: Vec<&'a str>,
}

pub fn is_push(invocation: &Invocation) -> bool {
    invocation.program == "git" && invocation.operands().next() == Some("push")
}

pub fn implied<'a>(invocation: &Invocation<'a>) -> Implied<'a> {
    let settings: Vec<_> = invocation.values("c").collect();
    let remote = remote(invocation, &settings);
    let named: Vec<_> = invocation.operands().skip(2).collect();
    let mut unmapped = named.clone();
    unmapped.retain(|name| !name.contains(':'));
    let is_bare = named.is_empty() && !invocation.has("--all|--branches|--tags");
    // A branch that is named with no destination goes where the remote's refspec sends it.
    let applies = |refspec: &&str| {
        let source = refspec.trim_start_matches('+').split(':').next().unwrap_or_default();
        is_bare || unmapped.iter().any(|name| is_like(source, &format!("refs/heads/{name}")))
    };
    let mirror = values(&settings, remote, "mirror").last().map(str::to_lowercase);
    Implied {
        mirrors: is_bare
            && mirror.is_some_and(|it| !["false", "no", "off", "0", ""].contains(&&*it)),
        refspecs: values(&settings, remote, "push")
            .filter(|it| *it != MATCHING)
            .filter(applies)
            .collect(),
    }
}

/// The settings from the repository and the environment that bear on this push, as `key=value`.
pub fn settings(invocation: &Invocation, environment: &[OsString], host: &dyn Host) -> Vec<String> {
    let variable = |name: &str| {
        environment.iter().find_map(|it| it.to_str()?.strip_prefix(name)?.strip_prefix('='))
    };
    let mut directory: PathBuf = invocation.command.directory.clone();
    directory.extend(invocation.values("C"));
    directory.extend(invocation.values("git-dir").last().or(variable("GIT_DIR")));
    let mut found = host.push_settings(&directory).or(Vec::new());
    let count = variable("GIT_CONFIG_COUNT").and_then(|it| it.parse().ok()).unwrap_or(0_usize);
    found.extend((0..count).map_while(|nth| {
        let key = variable(&format!("GIT_CONFIG_KEY_{nth}"))?;
        Some(format!("{key}={}", variable(&format!("GIT_CONFIG_VALUE_{nth}"))?))
    }));
    found.extend(variable("GIT_CONFIG_PARAMETERS").and_then(shlex::split).unwrap_or_default());

    let all: Vec<_> = found.iter().map(String::as_str).chain(invocation.values("c")).collect();
    let remote = remote(invocation, &all);
    let is_for = |setting: &&String, name| values(&[setting], remote, name).next().is_some();
    let bearing = found.iter().filter(|it| is_for(it, "mirror") || is_for(it, "push"));
    let mut bearing: Vec<_> = bearing.cloned().collect();
    if !bearing.is_empty() && remote != self::remote(invocation, &[]) {
        bearing.push(format!("remote.pushDefault={remote}"));
    }
    bearing
}

fn remote<'a>(invocation: &Invocation<'a>, settings: &[&'a str]) -> &'a str {
    let mut defaults = settings.iter().filter_map(|setting| setting.split_once('='));
    let default = defaults.rfind(|(key, _)| key.eq_ignore_ascii_case("remote.pushDefault"));
    let named = invocation.operands().nth(1).or(invocation.values("repo").last());
    named.or(default.map(|it| it.1)).unwrap_or("origin")
}

/// The values of `remote.REMOTE.NAME`. Only the remote's name is case-sensitive.
fn values<'a>(settings: &[&'a str], remote: &str, name: &str) -> impl Iterator<Item = &'a str> {
    settings.iter().filter_map(move |setting| {
        let (key, value) = setting.split_once('=').unwrap_or((setting, "true"));
        let (section, rest) = key.split_once('.')?;
        let last = rest.strip_prefix(remote)?.strip_prefix('.')?;
        (section.eq_ignore_ascii_case("remote") && last.eq_ignore_ascii_case(name)).then_some(value)
    })
}
