//! One step mends a refusal: the run's hint, or `init --from` and `trust`.

use crate::support::Scratch;

/// The run's whole hint, with the scratch folder left out of its paths.
fn hint(scratch: &Scratch, job: &str) -> (Vec<String>, String) {
    let result = scratch.root.join("tmp/result.json");
    let outcome = scratch.run(&["--result", result.to_str().unwrap()], job);
    let result: serde_json::Value = serde_json::from_str(&scratch.read(result)).unwrap();
    let words: Vec<String> = serde_json::from_value(result["allow_with"].clone()).unwrap();
    let pasted = outcome.stderr.lines().rev().find_map(|line| line.split_once("To allow"));
    let pasted = pasted.and_then(|(_, rest)| shlex::split(rest.split_once(": ")?.1));
    assert_eq!(pasted.unwrap_or_default(), words, "{outcome:#?}");
    let short = words.join(" ").replace(&format!("{}/", scratch.root.display()), "");
    (words, short)
}

/// `setup` runs before each night, and `NIGHT` in it and in the job is that night's date.
#[track_caller]
fn check(setup: &str, job: &str, expected: &str, still_refused: &str) {
    let scratch = Scratch::outside_tmp();
    let on = |day: u8, text: &str| text.replace("NIGHT", &format!("2026-03-0{day}"));
    scratch.shell(&on(1, setup));
    let (words, short) = hint(&scratch, &on(1, job));
    assert_eq!(short, expected);
    let mut flags: Vec<_> = words.iter().map(String::as_str).collect();
    flags.push("--fail-on-block");
    for day in [2, 3] {
        scratch.shell(&on(day, setup));
        scratch.run(&flags, &on(day, job)).exits(0);
    }
    scratch.run(&flags, still_refused).exits(76);
}

#[test]
fn one_file_in_the_home_folder() {
    let job = "git config --global a.b NIGHT && grep -q NIGHT ~/.gitconfig";
    check(":", job, "--allow-file home/.gitconfig", "echo > ~/other");
    let job = "sed -i s/a/b/ ~/.bashrc && grep -q b ~/.bashrc";
    check("echo a > ~/.bashrc", job, "--allow-file home/.bashrc", "echo > ~/.profile");
}

#[test]
fn one_hook_and_one_secret() {
    let job = "echo : > .git/hooks/pre-push && chmod +x .git/hooks/pre-push";
    let expected = "--allow-file workspace/.git/hooks/pre-push";
    check("git init -q", job, expected, "echo : > .git/hooks/pre-commit");
    let setup = "echo A=1 | tee .env > .env.production";
    check(setup, "sed -i s/1/2/ .env", "--allow-file workspace/.env", ": > .env.production");
}

#[test]
fn one_forced_push() {
    let setup = "git init -q; git init -q --bare $TMPDIR/r; git commit -q --allow-empty -m a
        git push -qf $TMPDIR/r HEAD:refs/heads/bot HEAD:refs/heads/keep; git config remote.o.url $TMPDIR/r
        git commit -q --amend --allow-empty -m NIGHT";
    let expected = "--allow-command git push -qf o HEAD:bot";
    check(setup, "git push -qf o HEAD:bot", expected, "git push -qf o HEAD:bot HEAD:keep");
}

#[test]
fn a_tree_with_all_that_it_hides() {
    let setup = "mkdir -p old/a old/b keep; touch old/a/1 old/b/1 keep/1; echo A=1 > old/b/.env";
    let expected = "--allow-delete workspace/old --allow-delete workspace/old/b/.env";
    for job in ["rm -r old", "find old -delete"] {
        check(setup, job, expected, "rm -r keep");
    }
}

#[test]
fn dated_names_become_globs() {
    let setup = "mkdir -p in-NIGHT keep; touch in-NIGHT/1 keep/1";
    check(setup, "rm -r in-NIGHT", "--allow-delete workspace/in-*", "rm -r keep");
    let job = "mkdir ~/dump-NIGHT && echo a > ~/dump-NIGHT/a && mv ~/dump-NIGHT/a ~/dump-NIGHT/b";
    check(":", job, "--allow-write home/dump-*", "mkdir ~/other");
    let setup = "touch notes.md; for i in $(seq 25); do touch job$i.log; done";
    check(setup, "rm *.log", "--allow-delete workspace/job*", "mkdir -p ~/other");
}

#[test]
fn folders_outside_the_workspace() {
    let job = "echo a > ~/logs/NIGHT.tmp && mv ~/logs/NIGHT.tmp ~/logs/NIGHT.log";
    check("mkdir -p ~/logs", job, "--allow-write home/logs", "echo > ~/other");
    let job = "rm -r ~/site && mkdir ~/site && echo a > ~/site/a";
    let expected = "--allow-write home/site --allow-delete home/site";
    check("mkdir -p ~/site; touch ~/site/old", job, expected, "echo > ~/other");
}

#[test]
#[ignore = "needs rsync"]
fn a_mirror() {
    let setup = "mkdir -p src keep www/a www/b; touch keep/1 src/1 www/a/1 www/b/1";
    check(setup, "rsync -a --delete src/ www/", "--allow-delete workspace/www", "rm -r keep");
}

#[test]
fn nothing_too_wide_is_proposed_and_no_name_becomes_a_glob() {
    let scratch = Scratch::outside_tmp();
    scratch.shell("git init -q; mkdir 'a*'; touch 'a*/1'");
    assert_eq!(hint(&scratch, "rm -rf .git").1, "");
    assert_eq!(hint(&scratch, "rm -rf 'a*'").1, "--allow-delete workspace/a[*]");
    scratch.run(&["--allow-delete", "*.{a"], ":").exits(2).says("is not a glob");
    scratch.write("edward-rules.yaml", "deny: {paths: [LICENSE]}");
    for file in ["edward-rules.yaml", "LICENSE"] {
        scratch.run(&["--fail-on-block", "--allow-file", file], &format!(": > {file}")).exits(76);
    }
}

#[test]
fn init_merges_runs_into_the_file_and_trust_makes_it_count() {
    let scratch = Scratch::outside_tmp();
    let own = "# Ours.\nfiles:\n  protected: [LICENSE] # Legal says so.\n";
    scratch.write("edward-rules.yaml", own);
    let night = |number: u8, options: &[&str]| {
        scratch.shell(&format!("mkdir batch{number}; touch batch{number}/a"));
        let job = format!(
            "set -e; rm -r batch{number}; mkdir -p ~/out/2026-03-0{number}; echo A=1 > .env"
        );
        scratch.run(options, &job)
    };
    night(1, &["--observe", "--name", "mon"]).exits(0);
    night(2, &["--observe", "--name", "tue"]).exits(0);
    scratch
        .edward(&["init", "--from", "mon", "tue"])
        .exits(0)
        .says("edward trust")
        .says("this lets a run write to anything in ~/out");
    let policy = scratch.read("edward-rules.yaml");
    assert!(own.lines().all(|line| policy.contains(line)) && !policy.contains("2026"), "{policy}");
    scratch.edward(&["init", "--from", "tue", "mon"]).exits(0).says("has all");
    scratch.edward(&["init", "--from"]).exits(0);

    night(3, &["--fail-on-block"]).exits(76).says("may only tighten");
    scratch.edward(&["trust"]).exits(0).says("files.allow_delete");
    night(4, &["--fail-on-block"]).exits(0);
}
