//! The files of a workspace, and what git says of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::support::Scratch;
use crate::support::tree::snapshot;

/// Prints a line for each part of git's state, which begins with the name that undo gives it.
const ASK_GIT: &str = r#"
git for-each-ref --format='%(refname)|%(objectname)' refs/heads refs/tags
git ls-files --format='index|%(objectmode) %(objectname) %(stage) %(path)'
git stash list --format='stashes|%H %gs'
git log --all --format='history|%s'
cd .git; grep -H '' HEAD config | sed 's/:/|/'
[ ! -e MERGE_HEAD ] || echo 'merge under way|'
[ ! -e CHERRY_PICK_HEAD ] || echo 'cherry-pick or revert under way|'
[ ! -e rebase-merge ] || echo 'rebase under way|'
[ ! -e worktrees/linked ] || echo 'worktrees/linked|'
"#;

pub struct State {
    /// By path; a part of git's state is at `git NAME`.
    pub parts: BTreeMap<PathBuf, (u32, Vec<u8>)>,
    /// The subjects of all commits that a reference reaches.
    history: Vec<u8>,
}

impl State {
    pub fn of(scratch: &Scratch) -> Self {
        let mut parts = snapshot(&scratch.workspace);
        // SQLite rebuilds a `-shm` file whenever it is the first to open the database.
        parts.retain(|path, _| {
            !path.starts_with(".git") && !path.to_string_lossy().ends_with("-shm")
        });
        for line in scratch.shell(ASK_GIT).stdout.lines() {
            let (name, value) = line.split_once('|').unwrap();
            parts
                .entry(format!("git {name}").into())
                .or_default()
                .1
                .extend(format!("{value}\n").bytes());
        }
        let history = parts.remove(Path::new("git history")).unwrap_or_default().1;
        Self { parts, history }
    }

    pub fn holds_at(&self, path: &Path, word: &str) -> bool {
        self.parts.get(path).is_some_and(|(_, content)| {
            contains(content, word) || path.to_string_lossy().contains(word)
        })
    }

    pub fn has_commit(&self, word: &str) -> bool {
        contains(&self.history, word)
    }
}

fn contains(content: &[u8], word: &str) -> bool {
    content.windows(word.len()).any(|window| window == word.as_bytes())
}
