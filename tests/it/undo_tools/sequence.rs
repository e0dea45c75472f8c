//! Makes a sequence of commands from a seed.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// The workspace that each sequence starts from.
pub const SCENE: &str = r#"
git init -q -b main --template=; mkdir -p src/deep docs data
for name in src/a.txt src/b.txt src/deep/c.txt docs/guide.txt; do echo "$name" > $name; done
printf '*.log\n*.db*\nout/\n' > .gitignore
printf 'out/all: src/a.txt\n\tmkdir -p out; cat $^ > $@\nclean:\n\trm -rf out *.log\n' > Makefile
git add .; git commit -qm first; git tag light
git checkout -qb spike; echo spike > src/a.txt; git commit -qam spike; git tag -am note v1
git checkout -q main; echo second > src/a.txt; git commit -qam second; git gc -q
echo old > src/b.txt; git stash -q; echo new > src/b.txt; git stash -q
echo staged > docs/guide.txt; git add docs; echo unstaged >> docs/guide.txt
echo notes > notes.txt; echo log > run.log; echo 1 > data/one.csv; echo 2 > data/two.csv
chmod 600 notes.txt; ln data/one.csv twin.csv; ln -s src/a.txt link; make -s
sqlite3 app.db 'create table t(x); insert into t values (1)'
sqlite3 wal.db 'pragma journal_mode=wal' '.dbconfig no_ckpt_on_close on' \
    'create table t(x); insert into t values (1)'
"#;

pub const DATABASES: &[&str] = &["app.db", "wal.db"];
const FILES: &[&str] = &[
    "src/a.txt",
    "src/b.txt",
    "src/deep/c.txt",
    "docs/guide.txt",
    "notes.txt",
    "run.log",
    "data/one.csv",
    "data/two.csv",
    "twin.csv",
    "link",
    "new.txt",
    "copy/a.txt",
];
const FOLDERS: &[&str] = &["src", "src/deep", "docs", "data", "copy", "other"];
const BRANCHES: &[&str] = &["main", "spike", "topic"];

/// `FILE`, `FOLDER`, `BRANCH` and `BASE` each stand for a random one, and `WORD` for a new word.
/// Several of these are refused, whole or half way.
const COMMANDS: &[&str] = &[
    "echo WORD > FILE",
    "echo WORD >> FILE",
    "sed -i s/^/WORD/ FILE",
    "chmod 640 FILE",
    "cp FILE FILE",
    "rm FILE",
    "rm -rf FOLDER",
    "find FOLDER -type f -delete",
    "mkdir -p FOLDER",
    "mv FILE FILE",
    "mv FILE FOLDER/",
    "mv FOLDER FOLDER",
    "mv FOLDER \"$TMPDIR/WORD\"",
    "ln -f FILE FILE",
    "ln -sf \"$PWD\"/FILE FILE",
    "gzip -f FILE",
    "gzip -r FOLDER",
    "gzip -dr FOLDER",
    "tar cf all.tar FOLDER",
    "tar xf all.tar",
    "tar czf WORD.tgz --remove-files FOLDER",
    "tar c -C FOLDER . | tar x -C FOLDER",
    "rsync -a FOLDER/ FOLDER/",
    "rsync -a --delete FOLDER/ FOLDER/",
    "rsync -I --inplace FILE FILE",
    "rsync -a --remove-source-files FOLDER/ FOLDER/",
    "make",
    "make clean",
    "sqlite3 BASE 'select * from t'",
    "sqlite3 BASE \"insert into t values ('WORD')\"",
    "sqlite3 BASE 'delete from t where rowid = 1; vacuum'",
    "sqlite3 BASE 'pragma journal_mode=wal' '.dbconfig no_ckpt_on_close on' 'insert into t values (2)'",
    "sqlite3 BASE '.backup WORD.db'",
    "git status",
    "git add -A",
    "git add FILE",
    "git commit -m WORD",
    "git add -A; git commit -m WORD",
    "git commit --amend -m WORD",
    "git checkout BRANCH",
    "git checkout -B BRANCH",
    "git checkout --detach",
    "git checkout -- FILE",
    "git branch -D BRANCH",
    "git branch -M BRANCH BRANCH",
    "git tag -f light",
    "git tag -d v1",
    "git reset HEAD~",
    "git reset --hard BRANCH",
    "git stash",
    "git stash -u",
    "git stash pop",
    "git stash drop stash@{1}",
    "git stash clear",
    "git commit -am WORD; git merge BRANCH",
    "git commit -am WORD; git rebase BRANCH",
    "git commit -am WORD; git cherry-pick BRANCH",
    "git rebase --abort || git merge --abort || git cherry-pick --abort",
    "git rm -rf FOLDER",
    "git mv FILE FILE",
    "git clean -fdx",
    "git config test.word WORD",
    "git worktree add linked",
    "git worktree remove --force linked",
    "git gc",
    "git reflog expire --expire=now --all; git gc --prune=now",
];

/// What someone else does, during the run or after it.
const OUTSIDE: &[&str] = &[
    "echo WORD >> FILE",
    "echo WORD >> FILE",
    "echo WORD > FOLDER/WORD",
    "sed -i '$a WORD' FILE",
    "sqlite3 BASE \"insert into t values ('WORD')\"",
    "git commit --allow-empty -m WORD",
    "echo WORD > WORD; git add WORD",
    "git branch WORD",
    "git config test.WORD set",
];
/// None of this changes what git says.
const UPKEEP: &[&str] = &["git status", "git pack-refs --all", "git gc --prune=now"];
const OPTIONS: &[&[&str]] = &[&[], &[], &["--allow-delete", "."], &["--observe"]];

#[derive(Debug)]
pub enum Act {
    Agent(String),
    /// With the word that it writes.
    Outsider(String, String),
    Upkeep(String),
}

#[derive(Debug)]
pub struct Sequence {
    pub options: &'static [&'static str],
    pub during: Vec<Act>,
    pub after: Vec<Act>,
}

struct Dice {
    rng: TestRng,
    words: usize,
}

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    fn command(&mut self, choices: &[&str], author: &str) -> (String, String) {
        self.words += 1;
        let word = format!("{author}{:02}", self.words);
        let mut command = self.pick(choices).replace("WORD", &word);
        for (name, values) in
            [("FILE", FILES), ("FOLDER", FOLDERS), ("BRANCH", BRANCHES), ("BASE", DATABASES)]
        {
            while command.contains(name) {
                command = command.replacen(name, self.pick(values), 1);
            }
        }
        (command, word)
    }

    fn act(&mut self, outsider_in_ten: u32, upkeep_in_ten: u32) -> Act {
        let roll = self.rng.random_range(0..10);
        if roll < outsider_in_ten {
            let (command, word) = self.command(OUTSIDE, "outsider");
            Act::Outsider(command, word)
        } else if roll < outsider_in_ten + upkeep_in_ten {
            Act::Upkeep(self.pick(UPKEEP).to_owned())
        } else {
            Act::Agent(self.command(COMMANDS, "agent").0)
        }
    }
}

impl Sequence {
    pub fn new(seed: u64) -> Self {
        let mut bytes = [0; 32];
        bytes[..8].copy_from_slice(&seed.to_le_bytes());
        let mut dice = Dice { rng: TestRng::from_seed(RngAlgorithm::ChaCha, &bytes), words: 0 };
        let (options, has_outsider) = (dice.pick(OPTIONS), dice.pick(&[0, 1]));
        let (during, after) = (dice.rng.random_range(2..12), dice.rng.random_range(0..3));
        Self {
            options,
            during: (0..during).map(|_| dice.act(2 * has_outsider, 0)).collect(),
            after: (0..after).map(|_| dice.act(6 * has_outsider, 10)).collect(),
        }
    }
}
