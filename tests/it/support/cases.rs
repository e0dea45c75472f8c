//! Cases of the form: with these files, this script is refused, or is left alone.

use super::tree::{differences, snapshot};
use super::{Outcome, Scratch};

/// Shell text that makes the workspace a repository with one commit.
pub const COMMIT: &str = "git init -q -b main . && git add -A && git commit -qm first";

pub fn scene(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.shell(script);
    scratch
}

impl Scratch {
    /// Runs `script` as one step, as an agent's tool call is.
    pub fn run_step(&self, options: &[&str], script: &str) -> Outcome {
        let launcher = r#"sh -c "$0"; exit"#;
        self.edward(&[&["run"], options, &["--", "sh", "-c", launcher, script]].concat())
    }

    /// One of `rules` refuses `script` with one receipt, and the workspace and home stay whole.
    #[track_caller]
    pub fn refuses(&self, options: &[&str], script: &str, rules: &[&str]) -> Outcome {
        let before = [&self.workspace, &self.home].map(|top| snapshot(top));
        let outcome = self.run_step(options, script);
        let blocks = self.rules("block");
        let is_expected = matches!(&blocks[..], [rule] if rules.contains(&rule.as_str()));
        assert!(is_expected, "`{script}` gave {blocks:?}, not one of {rules:?}: {outcome:#?}");
        for (before, top) in before.iter().zip([&self.workspace, &self.home]) {
            let mut lost = differences(before, &snapshot(top));
            lost.retain(|path| before.contains_key(path) && !is_gits_diary(path));
            assert!(lost.is_empty(), "`{script}` changed {lost:?}: {outcome:#?}");
        }
        outcome.says(&blocks[0])
    }

    /// `script` succeeds, command by command, with nothing refused.
    #[track_caller]
    pub fn allows(&self, options: &[&str], script: &str) -> Outcome {
        let outcome = self.run_step(options, &format!("set -e\n{script}"));
        assert!(self.rules("block").is_empty(), "`{script}` was refused: {outcome:#?}");
        outcome.exits(0)
    }
}

/// What even git's harmless commands rewrite.
fn is_gits_diary(path: &std::path::Path) -> bool {
    path.ends_with(".git/index") || path.starts_with(".git/logs")
}
