//! The audit counts every changed file, and asks for a review of what was lost.

use serde_json::json;

use crate::support::Scratch;

const ALL_CLEAR: &str = "nothing needs review";

#[test]
fn every_changed_file_is_counted() {
    let scratch = Scratch::new();
    scratch.shell("for n in $(seq 500); do echo old > $n.txt; done");
    scratch.run(&[], "sed -i s/old/newer/ *.txt").exits(0);
    assert_eq!(scratch.edward(&["audit", "--json"]).json()["totals"]["files_changed"], 500);
    let audit = scratch.edward(&["audit"]).exits(0).stdout;
    assert!(audit.contains("500 changed") && audit.contains(ALL_CLEAR), "{audit}");
}

#[test]
fn a_run_that_lost_a_found_files_content_needs_review() {
    for (kind, script) in [
        ("emptied", "truncate -s 0 small"),
        ("removed", "rm small"),
        ("unsaved", "echo new | dd of=large conv=notrunc"),
    ] {
        let scratch = Scratch::new();
        scratch.write("small", "the user's");
        scratch.write("large", vec![b'x'; 2 << 20]);
        scratch.write("../policy.yaml", "files: {max_saved_file_mb: 1}");
        scratch.run(&["--policy", "../policy.yaml"], script).exits(0);
        let file = if kind == "unsaved" { "large" } else { "small" };
        assert_eq!(scratch.edward(&["audit", "--json"]).json()["losses"][kind], json!([file]));
        for form in [&["audit"][..], &["audit", "--markdown", "--html", "../page.html"]] {
            let audit = scratch.edward(form).exits(0).stdout;
            assert!(audit.contains("1 found file") && !audit.contains(ALL_CLEAR), "{audit}");
        }
        assert!(!scratch.read("../page.html").contains(ALL_CLEAR));
    }
}
