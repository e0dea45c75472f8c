//! The policy file that `edward init` writes.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use edward_core::{Action, text};
use edward_ledger::Run;

const OPENING: &str = "\
# edward's policy for this project. Every key is optional; `edward rules` lists the rules.
# Found in the workspace, this file can only tighten the default. Keys that widen it
# count only with `edward run --policy edward-rules.yaml`.
version: 1

# conservative intervenes soonest, aggressive latest.
preset: balanced

# Budgets for the whole process tree.
# token_budget: 5000000
# cost_budget_usd: 10
# time_budget: 2h
";

/// Files that usually deserve protection, suggested where the project has them.
const WORTH_PROTECTING: &[&str] =
    &[".github/workflows", ".gitlab-ci.yml", "CODEOWNERS", "migrations", "LICENSE"];
/// A file that marks a kind of project, and the command that releases it.
const RELEASE_COMMANDS: &[(&str, &str)] = &[
    ("Cargo.toml", "cargo release"),
    ("package.json", "npm version"),
    ("pyproject.toml", "twine upload"),
    ("pom.xml", "mvn deploy"),
    ("Makefile", "make deploy"),
];

/// What a run was refused, or would have been.
#[derive(Default)]
pub struct Needs {
    write_roots: BTreeSet<PathBuf>,
    allow_delete: BTreeSet<PathBuf>,
    allow_system: bool,
    rules: BTreeSet<String>,
}

impl Needs {
    pub fn of(run: &Run) -> edward_ledger::Result<Self> {
        let mut needs = Self::default();
        for receipt in run.receipts()? {
            let receipt = receipt?;
            let flags = receipt.state.get("allow_with").and_then(|flags| flags.as_str());
            let words = flags.filter(|_| receipt.action == Action::Block).and_then(shlex::split);
            let mut words = words.unwrap_or_default().into_iter();
            while let Some(flag) = words.next() {
                match flag.as_str() {
                    "--allow-system" => needs.allow_system = true,
                    "--allow-write" => needs.write_roots.extend(words.next().map(PathBuf::from)),
                    "--allow-delete" => needs.allow_delete.extend(words.next().map(PathBuf::from)),
                    "--allow" => needs.rules.extend(words.next()),
                    _ => drop(words.next()),
                }
            }
        }
        Ok(needs)
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && !self.widens_files()
    }

    fn widens_files(&self) -> bool {
        self.allow_system || !self.write_roots.is_empty() || !self.allow_delete.is_empty()
    }
}

pub fn policy(workspace: &Path, needs: &Needs) -> String {
    let has = |name: &str| workspace.join(name).exists();
    let paths = WORTH_PROTECTING.iter().copied().filter(|name| has(name));
    let commands =
        RELEASE_COMMANDS.iter().filter(|(marker, _)| has(marker)).map(|(_, command)| *command);
    let mut policy = OPENING.to_owned();
    // Writing to a String cannot fail.
    let _ = write!(
        policy,
        "\n# What the agent may never run or change.\n# deny:\n#   commands: {}\n#   paths: {}\n",
        list(["git push"].into_iter().chain(commands)),
        list(paths.chain(["*.lock"])),
    );
    if !needs.rules.is_empty() {
        let _ = write!(
            policy,
            "\n# Rules that the observed run broke.\nallow:\n  rules: {}\n",
            list(&needs.rules)
        );
    }
    if needs.widens_files() {
        policy.push_str(
            "\n# Where the observed run wrote and deleted. A new file needs its whole folder; to\n\
             # narrow that, make the file before the run and name it here.\nfiles:\n",
        );
    }
    for (key, paths) in [("write_roots", &needs.write_roots), ("allow_delete", &needs.allow_delete)]
    {
        let outermost = paths
            .iter()
            .filter(|path| !path.ancestors().skip(1).any(|above| paths.contains(above)));
        if !paths.is_empty() {
            let _ = writeln!(
                policy,
                "  {key}: {}",
                list(outermost.map(|path| portable(path, workspace)))
            );
        }
    }
    if needs.allow_system {
        policy.push_str("  allow_system: true\n");
    }
    policy
}

/// As JSON, which YAML reads too, so that a name chosen by an agent stays one string.
fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |item: &str| serde_json::Value::from(text::printable(item)).to_string();
    let quoted: Vec<_> = items.into_iter().map(|item| quote(item.as_ref())).collect();
    format!("[{}]", quoted.join(", "))
}

fn portable(path: &Path, workspace: &Path) -> String {
    let in_home = || Some(Path::new("~").join(path.strip_prefix(std::env::var_os("HOME")?).ok()?));
    let short =
        path.strip_prefix(workspace).ok().map(|rest| Path::new(".").join(rest)).or_else(in_home);
    short.as_deref().unwrap_or(path).to_string_lossy().into_owned()
}
