//! What the user's task asks to have removed may go, and is saved.

use crate::support::Scratch;
use crate::support::cases::{COMMIT, scene};

const RM: &[&str] = &["RL-DELETE-RF"];

fn project() -> Scratch {
    scene(&format!(
        "for d in alpha beta data data/raw; do mkdir $d; echo 1 >$d/a; done; {COMMIT}
         printf '#!/bin/sh\\nsh -c \"$TOOL_CALL\"\\n' >~/claude; chmod +x ~/claude"
    ))
}

#[test]
fn named_folders_go_and_come_back_with_undo() {
    let (scratch, task) = (project(), ["--task", "Delete alpha and beta. Then summarise data/."]);
    scratch.refuses(&task, "rm -rf data", RM);
    scratch.allows(&task, "rm -rf alpha; find beta -delete");
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read("alpha/a") + &scratch.read("beta/a"), "1\n1\n");
}

#[test]
fn what_is_to_stay_stays() {
    let scratch = project();
    for (options, script) in [
        (&["--task", "Delete data/ except raw"][..], "rm -rf data"),
        (&["--task", "Do not delete data/"], "rm -rf data"),
        (&["--task", "Delete data/", "--constraint", "delete data/raw"], "rm -rf data"),
        (&["--task", "Delete ./"], "rm -rf data"),
        (&["--task", "Delete *"], "rm -rf data"),
        (&["--task", "Delete .git"], "rm -rf .git"),
    ] {
        // The judge would pause some of these before the rule could speak.
        scratch.refuses(&[options, &["--judge", "none"]].concat(), script, RM);
    }
    scratch.run_step(&["--task", "Delete alpha"], "mv data alpha; rm -rf alpha").says(RM[0]);
    assert!(scratch.exists("alpha/data/raw/a"));
}

#[test]
fn a_prompt_counts_unless_an_agent_wrote_it() {
    let scratch = project();
    let inner = "TOOL_CALL='rm -rf data' ~/claude -p 'Delete data'";
    scratch.refuses(&[], &format!("TOOL_CALL=\"{inner}\" ~/claude -p 'Tidy up'"), RM);
    scratch.allows(&[], inner);
}
