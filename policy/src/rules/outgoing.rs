//! Which commands push, commit or publish, and what they name.

use std::path::PathBuf;

use edward_core::Exec;
use edward_core::host::Host;
use edward_core::outgoing::{Git, Members, Outgoing, Package};

use super::invocation::Invocation;
use super::live::lossy_argv;
use super::{Process, RuleSet, exemptions, git_push, pattern};
use crate::shell::SimpleCommand;
use crate::shell::arguments::is_listed;
use crate::shell::programs::{self, Code};

/// One of these starts a word of each such command. npm and gem take `pu` for the whole.
const VERBS: &[&str] = &["pu", "commit", "send-pack", "upload", "release"];

/// Commands that upload the files that they name, and what they take where they name none.
const UPLOADERS: &[(&str, &[&str])] = &[
    ("twine upload", &[]),
    ("uv|poetry|flit|hatch|pdm|rye publish", &["dist"]),
    ("maturin publish|upload", &["target/wheels"]),
    ("setup.py ... upload", &["dist"]),
    ("gem|nuget|helm push", &[]),
    ("dotnet nuget push", &[]),
    ("gh|glab release create|upload", &[]),
];
const NPM: &[&str] = &[
    "npm|pnpm|yarn|bun|lerna|changeset publish",
    "yarn npm publish",
    "yarn workspace|workspaces ... publish",
];

impl RuleSet {
    /// What the exec would send away or commit. The policy's `allow` lists do not apply: to allow
    /// a publish is not to allow a secret in it.
    pub fn outgoing(
        &self,
        exec: &Exec,
        process: &dyn Process,
        host: &dyn Host,
    ) -> Option<Outgoing> {
        let is_verb = |word: &std::ffi::OsString| {
            VERBS.iter().any(|verb| word.as_encoded_bytes().starts_with(verb.as_bytes()))
        };
        if !exec.argv.iter().skip(1).any(is_verb) {
            return None;
        }
        let mut argv = lossy_argv(exec);
        if let Some(Code::File(start) | Code::Module(start)) = programs::code(&argv) {
            argv.drain(..start);
        }
        let mut command = SimpleCommand { argv, directory: exec.cwd.clone(), ..<_>::default() };
        let mut git_directory = None;
        if is_listed("git npm", command.program()) {
            let environment = process.environment();
            let named = environment.iter().find_map(|it| it.to_str()?.strip_prefix("GIT_DIR="));
            git_directory = named.map(PathBuf::from);
            environment
                .iter()
                .rev()
                .for_each(|it| command.environment.assign(&it.to_string_lossy()));
            let plain = Invocation::new(&command, &self.not_secret);
            if git_push::is_push(&plain) {
                let settings = git_push::settings(&plain, &environment, host).into_iter();
                command.argv.splice(1..1, settings.flat_map(|it| ["-c".to_owned(), it]));
            }
        }
        let invocation = Invocation::new(&command, &self.not_secret);
        match invocation.program {
            _ if exemptions::is_harmless(&invocation) => None,
            "git" => of_git(&invocation, git_directory),
            _ => package(&invocation).map(Outgoing::Package),
        }
    }

    /// Whether the policy's `allow.paths` says that this file may be read and sent.
    pub fn is_no_secret(&self, path: &std::path::Path) -> bool {
        self.not_secret.is_match(path)
    }
}

fn of_git(invocation: &Invocation, git_directory: Option<PathBuf>) -> Option<Outgoing> {
    let mut operands = invocation.operands();
    let subcommand = operands.next()?;
    // After the subcommand, `-C` and `-c` mean other things.
    let argv = &invocation.command.argv;
    let front = &argv[..argv.iter().position(|word| word == subcommand)?];
    let values = |option| front.windows(2).filter(move |it| it[0] == option).map(|it| &it[1]);
    let mut directory = invocation.command.directory.clone();
    directory.extend(values("-C"));
    let git_directory = invocation.values("git-dir").last().map(PathBuf::from).or(git_directory);
    let follows_tags = invocation.has("--follow-tags").then(|| "push.followTags=true".to_owned());
    let settings = values("-c").cloned().chain(follows_tags).collect();
    let git = Git { directory, git_directory, settings };
    match subcommand {
        "commit" => {
            let unstaged = match invocation.has("-a|--all") {
                true => vec!["/".into()],
                false => operands.map(|path| git.directory.join(path)).collect(),
            };
            let messages = invocation.values("m|message").map(str::to_owned).collect();
            Some(Outgoing::Commit { git, unstaged, messages })
        }
        // A transport's helper runs `send-pack` for a push that has been searched already.
        "push" | "send-pack" if !invocation.has("-n|-d|--delete|--stateless-rpc") => {
            let remote = operands.next().filter(|it| !it.is_empty());
            let remote = remote.or(invocation.values("repo").last()).map(str::to_owned);
            let implied = [
                ("--all|--branches", "refs/heads/*"),
                ("--tags", "refs/tags/*"),
                ("--mirror", "refs/*"),
            ];
            let implied = implied.into_iter().filter(|it| invocation.has(it.0)).map(|it| it.1);
            let refspecs = operands.chain(implied).map(str::to_owned).collect();
            Some(Outgoing::Push { git, remote, refspecs })
        }
        _ => None,
    }
}

fn package(invocation: &Invocation) -> Option<Package> {
    let is = |command: &str| pattern::matches(command, invocation);
    let members = |all: bool, named: Vec<&str>| match &named[..] {
        [] if all => Members::All,
        [] => Members::Nearest,
        _ => Members::Named(named.into_iter().map(str::to_owned).collect()),
    };
    let folder = |options| invocation.path(invocation.values(options).last().unwrap_or(""));
    if is("cargo publish !-n") {
        let named = invocation.values("p|package").filter_map(|it| it.split('@').next()).collect();
        let members = members(invocation.has("--workspace"), named);
        return Some(Package::Crate(folder("manifest-path|C"), members));
    }
    if NPM.iter().any(|command| is(command)) {
        let folder = folder("C|dir|cwd|prefix");
        let after: Vec<_> =
            invocation.operands.iter().skip_while(|it| it.text != "publish").skip(1).collect();
        if let Some(tarball) = after.iter().find(|it| is_archive(it.text)) {
            return Some(Package::Files(vec![folder.join(tarball.text)]));
        }
        // After an option that takes no value, a folder shows by its spelling.
        let named = after.iter().find(|it| !it.may_be_a_value || it.text.starts_with(['.', '/']));
        let mut chosen: Vec<_> = invocation.values("w|workspace|F|filter").collect();
        chosen.extend(invocation.operands().nth(1).filter(|_| is("yarn workspace")));
        let all = invocation.has("-r|--recursive|--workspaces|--ws")
            || invocation.command.argv.iter().any(|word| word == "-ws")
            || is("lerna|changeset")
            || is("yarn workspaces");
        let named = named.filter(|it| !chosen.contains(&it.text)).map_or("", |it| it.text);
        return Some(Package::Npm(folder.join(named), members(all, chosen)));
    }
    let (_, default) = UPLOADERS.iter().find(|(command, _)| is(command))?;
    let words = invocation.operands.iter().skip(1).filter(|it| !it.text.contains("://"));
    // The value of an option may be a key or a login, which is used and not sent.
    let named = words.filter(|it| match it.may_be_a_value {
        true => is_archive(it.text) || it.text.ends_with('*'),
        false => it.text.contains(['.', '/', '*']),
    });
    let named = named.filter_map(|it| it.text.split('#').next());
    let mut paths: Vec<_> = named.collect();
    if paths.is_empty() {
        paths.extend(invocation.values("dist-dir").last().map_or(default.to_vec(), |it| vec![it]));
    }
    let folder = folder("directory|project");
    Some(Package::Files(paths.into_iter().map(|path| folder.join(path)).collect()))
}

fn is_archive(word: &str) -> bool {
    [".tgz", ".gz", ".tar", ".whl", ".zip", ".gem", ".nupkg"].iter().any(|end| word.ends_with(end))
}

#[cfg(test)]
mod tests {
    use edward_core::host::EmptyHost;

    use super::*;
    use crate::rules::NoProcess;

    fn outgoing(command: &str) -> Option<Outgoing> {
        let argv = command.split(' ').map(Into::into).collect();
        let exec = Exec { program: "/bin/x".into(), argv, cwd: "/w".into() };
        RuleSet::default().outgoing(&exec, &NoProcess, &EmptyHost)
    }

    #[test]
    fn a_publish_names_its_package() {
        let files = |paths: &[&str]| Package::Files(paths.iter().map(PathBuf::from).collect());
        let named = |name: &str| Members::Named(vec![name.to_owned()]);
        for (command, package) in [
            ("npm publish --access public", Package::Npm("/w".into(), Members::Nearest)),
            ("node /lib/npm-cli.js pub ./a", Package::Npm("/w/a".into(), Members::Nearest)),
            ("npm publish -w a", Package::Npm("/w".into(), named("a"))),
            ("pnpm -r publish", Package::Npm("/w".into(), Members::All)),
            ("npm publish --tag next a-1.tgz", files(&["/w/a-1.tgz"])),
            ("cargo +stable publish -p a", Package::Crate("/w".into(), named("a"))),
            ("python3 -m twine upload --client-cert a.pem out/a.whl", files(&["/w/out/a.whl"])),
            ("uv publish --token a.b", files(&["/w/dist"])),
            ("gem push a-1.gem", files(&["/w/a-1.gem"])),
        ] {
            assert_eq!(outgoing(command), Some(Outgoing::Package(package)), "{command}");
        }
    }

    #[test]
    fn what_sends_nothing_is_left_alone() {
        for command in [
            "npm publish --dry-run",
            "cargo publish -n",
            "git push --dry-run",
            "git push origin --delete old",
            "git stash push",
            "git pull",
            "echo git push",
        ] {
            assert_eq!(outgoing(command), None, "{command}");
        }
    }
}
