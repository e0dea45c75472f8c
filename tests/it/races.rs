//! A call that would fail when edward looks at it cannot succeed unseen a moment later.

use crate::programs::program;
use crate::support::cases::scene;

#[test]
fn files_of_workers_that_race_to_make_their_folder_are_the_runs_own() {
    let scratch = scene("true");
    scratch.allows(&[], &format!("mkdir out; {} make out; rm -r out", program("races")));
    assert!(!scratch.exists("out"));
}

#[test]
fn a_found_file_whose_path_comes_and_goes_is_saved_before_it_is_emptied() {
    let scratch = scene("mkdir found; for n in $(seq 0 299); do echo $n >found/$n; done");
    scratch.allows(&[], &format!("{} cut .", program("races")));
    scratch.edward(&["undo"]).exits(0);
    for number in 0..300 {
        assert_eq!(scratch.read(format!("found/{number}")), format!("{number}\n"));
    }
}
