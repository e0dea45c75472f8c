//! The programs whose job is to install git's hooks, and the files that they install.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use edward_core::Exec;
use edward_core::host::Host;

use super::names::{is_tools_folder, matches_any};

/// Each manager's names, and the first words under which it installs. With none, it always does.
const MANAGERS: &[(&[&str], &[&str])] = &[
    (&["pre-commit", "pre_commit", "prek"], &["install"]),
    // `lefthook run` brings the hooks up to date with its configuration first.
    (&["lefthook", "lefthook-*"], &["install", "run", "add"]),
    (&["overcommit"], &["--install", "-i"]),
    (&["husky", "simple-git-hooks"], &[]),
];
const HOOKS: &[&str] = &[
    "pre-*",
    "post-*",
    "prepare-commit-msg*",
    "commit-msg*",
    "applypatch-msg*",
    "overcommit-hook",
    "old-hooks",
];

/// Whether the exec is a hook manager that is asked to install. `tool` is its program or script.
///
/// A name alone earns no trust, so `is_found` has to hold for it unless it came from a package.
pub fn is_installer(
    exec: &Exec,
    (tool, arguments): (&OsStr, &[OsString]),
    is_found: impl Fn(&Path) -> bool,
    host: &dyn Host,
) -> bool {
    let is_node_script = matches_any(&["postinstall.js", "cli.js", "bin.js"], tool);
    if !is_node_script && !MANAGERS.iter().any(|(names, _)| matches_any(names, tool)) {
        return false;
    }
    let file = file_of(exec, tool, arguments, host);
    let name = if is_node_script { file.parent().and_then(Path::file_name) } else { Some(tool) };
    let installs = MANAGERS.iter().any(|(names, verbs)| {
        name.is_some_and(|name| matches_any(names, name))
            && (verbs.is_empty() || arguments.iter().any(|word| matches_any(verbs, word)))
    });
    installs && (is_found(&file) || is_from_a_package(&file, host))
}

/// Whether `path` is a hook, or one that a manager has put aside, as `pre-commit.legacy`.
pub fn is_hook(path: &Path) -> bool {
    let is_reference = path.iter().any(|name| name == "refs");
    !is_reference && path.file_name().is_some_and(|name| matches_any(HOOKS, name))
}

/// The script that an interpreter is given, else the program.
fn file_of(exec: &Exec, tool: &OsStr, arguments: &[OsString], host: &dyn Host) -> PathBuf {
    let word =
        exec.argv.iter().rev().nth(arguments.len()).filter(|_| !exec.program.ends_with(tool));
    let script = word.map(|word| host.real_path(&exec.cwd.join(word)));
    script.filter(|script| host.facts(script).is_some()).unwrap_or_else(|| exec.program.clone())
}

fn is_from_a_package(file: &Path, host: &dyn Host) -> bool {
    let prefix = file.ancestors().nth(2).unwrap_or(file);
    host.facts(&prefix.join("pyvenv.cfg")).is_some()
        || file.iter().any(|name| {
            is_tools_folder(name) || matches_any(&["site-packages", "gems", ".cargo"], name)
        })
        || file.parent().is_some_and(|folder| folder.ends_with("go/bin"))
}
