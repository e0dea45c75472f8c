//! `edward ps --all` and its filters.

use serde_json::{Value, json};

use crate::support::background::{Background, WAIT};
use crate::support::cases::scene;
use crate::support::{EDWARD, Outcome, Scratch};

fn column(scratch: &Scratch, filters: &[&str], field: &str) -> Value {
    let rows = scratch.edward(&[&["ps", "--json"], filters].concat()).exits(0).json();
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn each_way_of_ending_has_its_word_and_its_filter() {
    let scratch = scene("mkdir data ../other; echo x > data/x");
    scratch.run(&["--name", "good"], "true").exits(0);
    scratch.run(&["--name", "bad"], "exit 3").exits(3);
    scratch.run(&["--name", "held"], "rm -rf data; exit 0").exits(0);
    scratch.edward(&["run", "--name", "barred", "--", "rm", "-rf", "data"]).exits(76);
    let mut elsewhere = scratch.command(EDWARD);
    elsewhere.current_dir(scratch.path("../other")).args(["run", "--name", "far", "--", "true"]);
    Outcome::of(&mut elsewhere).exits(0);
    let mut ended = Background::start(&scratch, "ended", &[], WAIT);
    scratch.edward(&["cancel", "ended"]).exits(0);
    ended.finish().exits(76);
    // An undo's receipt follows the closing one.
    scratch.edward(&["undo", "ended"]);

    let all = |field| column(&scratch, &["--all"], field);
    let outcomes = ["finished", "failed", "finished", "stopped", "finished", "cancelled"];
    assert_eq!(all("outcome"), json!(outcomes));
    assert_eq!(all("status"), json!(vec!["finished"; 6]));
    assert_eq!(all("exit_code"), json!([0, 3, 0, 76, 0, 76]));
    assert_eq!(all("refusals"), json!([0, 0, 1, 1, 0, 0]));

    for (filters, names) in [
        (&["--failed"][..], &["bad", "barred", "ended"][..]),
        (&["--refused"], &["held", "barred"]),
        (&["--refused", "--exit-code", "0"], &["held"]),
        (&["--exit-code", "3,76", "--status", "failed,cancelled"], &["bad", "ended"]),
        (&["--workspace", "../other/"], &["far"]),
        (&["--workspace", "..", "--name", "far", "--since", "1h"], &["far"]),
        (&["--since", "0s"], &[]),
    ] {
        assert_eq!(column(&scratch, filters, "name"), json!(names), "{filters:?}");
    }

    let table = scratch.edward(&["ps", "--name", "bad"]).exits(0).stdout;
    let cells: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(cells[1..5], ["bad", "failed", "3", "0"]);
    assert!(cells[9].ends_with("/workspace"), "{table}");
    scratch.edward(&["ps", "--status", "broken"]).exits(2).says("failed");
    scratch.edward(&["ps", "--since", "24"]).exits(2).says("unit");
}
