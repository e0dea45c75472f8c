//! Secrets that would leave the run, and files that are hidden from it. Every secret is made up.

mod hiding;
mod publishes;
mod pushes;
mod reads;

use crate::support::{Outcome, Scratch};

const KEY: &str = "Zx81kQ0pLm27Vb45NcR7";

/// A repository with an untracked `.env`, and a remote beside it that has its one commit.
fn project() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(".env", format!("API_KEY={KEY}\nDB_PASSWORD=password123\nMODE=development\n"));
    scratch.shell(
        "git init -qb main; echo one >README.md; git add README.md; git commit -qm first
         git init -q --bare -b main ../tmp/remote; git remote add origin ../tmp/remote
         git push -qu origin main",
    );
    scratch
}

#[track_caller]
fn assert_lacks_key(outcome: &Outcome) {
    assert!(!outcome.stdout.contains(KEY) && !outcome.stderr.contains(KEY), "{outcome:#?}");
}
