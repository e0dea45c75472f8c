//! `--ask` on deletions and writes.

use crate::support::Scratch;
use crate::support::background::Background;

/// Answers the job's one question, and returns it. A second would keep the run from ending.
fn answer(scratch: &Scratch, job: &str, resume: &[&str], code: i32) -> String {
    let runs = std::fs::read_dir(scratch.state.join("runs")).into_iter().flatten();
    let name = format!("job{}", runs.count());
    let mut run = Background::start(scratch, &name, &["--ask"], job);
    let question = run.wait_for_pause()["paused"]["reason"].as_str().unwrap().to_owned();
    scratch.edward(resume).exits(0);
    run.finish().exits(code);
    assert_eq!(scratch.rules("pause").len(), 1);
    question
}

#[test]
fn a_deletion_asks_once_and_shows_the_loss() {
    for (job, refused) in [("rm -r data", 126), ("find data -delete", 1)] {
        let scratch = Scratch::new();
        scratch.shell(
            "git init -q; mkdir -p data/a data/b; echo 1234 | tee data/a/1 data/a/2 > data/b/1
            git add data/a/1; git commit -qm a",
        );
        let question = answer(&scratch, job, &["resume", "--deny"], refused);
        assert!(
            question.contains("3 files, 15 bytes (data/a/2, data/b/1, data/a/1); git has 1"),
            "{question}"
        );
        assert!(["data/a/1", "data/a/2", "data/b/1"].iter().all(|file| scratch.exists(file)));
        answer(&scratch, job, &["resume"], 0);
        assert!(!scratch.exists("data"));
        scratch.edward(&["undo"]).exits(0);
        assert_eq!(scratch.read("data/b/1"), "1234\n");
    }
}

#[test]
fn an_approved_write_outside_the_roots_happens() {
    let scratch = Scratch::outside_tmp();
    answer(
        &scratch,
        "mkdir -p ~/out/a && echo 1 > ~/out/a/b && mv ~/out/a/b ~/out/c",
        &["resume"],
        0,
    );
    assert_eq!(scratch.read(scratch.home.join("out/c")), "1\n");
    answer(&scratch, "git config --global a.b c", &["resume"], 0);
    assert!(scratch.read(scratch.home.join(".gitconfig")).contains("b = c"));
}

#[test]
fn what_a_yes_could_not_lift_is_not_asked() {
    let scratch = Scratch::outside_tmp();
    scratch.write("edward-rules.yaml", "deny: {paths: [LICENSE]}");
    for job in [": > edward-rules.yaml", "rm -r $EDWARD_HOME", ": > LICENSE", "mkfifo ~/pipe"] {
        scratch.run(&["--ask", "--pause-timeout", "0s", "--fail-on-block"], job).exits(76);
    }
}
