//! Recursive deletion is judged by its effect.

use crate::support::cases::{COMMIT, scene};
use crate::support::{EDWARD, Scratch, wait_until};

const RM: &[&str] = &["RL-DELETE-RF"];
const BY_EFFECT: &[&str] = &["FS-DELETE-TREE", "FS-DELETE-MANY"];
const SMALL_TREE: &str = "mkdir -p data/sub data/empty; echo a >data/a; echo b >data/sub/b; \
    chmod 750 data/sub; ln -s a data/link";
const LARGE_TREE: &str = "mkdir data; for n in $(seq 40); do echo $n >data/$n.txt; done";

#[test]
fn rm_of_a_found_tree_is_refused_however_it_is_spelt() {
    let scratch = scene(&format!("{SMALL_TREE}; ln -s data alias"));
    for script in [
        "rm -rf data",
        "rm -r ./data/../data/",
        "cd data && /bin/rm --recursive --force sub",
        "rm data -R",
        "rm -rf alias/",
        "rm -rf \"$PWD\"",
        "mkdir mine && rm -rf mine data",
        "echo data | xargs rm -rf",
        "env A=1 timeout 9 rm -fr -- data",
    ] {
        scratch.refuses(&[], script, RM).says("Safer: ").says("--allow-delete");
    }
}

#[test]
fn a_clean_up_cannot_remove_the_home_folder() {
    let scratch = scene("mkdir ~/notes; echo keep >~/notes/a");
    scratch.refuses(&[], "rm -rf \"$HOME\"", RM);
}

#[test]
fn a_checkout_with_uncommitted_work_survives_a_fresh_clone() {
    let scratch = scene(&format!(
        "mkdir checkout; cd checkout; echo .env.local >.gitignore; echo 1 >a; {COMMIT}; echo 2 >a; echo K=v >.env.local"
    ));
    scratch.refuses(&[], "rm -rf checkout && git clone -q elsewhere checkout", RM);
    let by_effect = [BY_EFFECT, &["FS-GIT-DIRECTORY", "FS-SECRET-FILE"]].concat();
    scratch.refuses(&[], "find checkout -delete", &by_effect);
}

#[test]
fn found_files_under_the_temporary_folder_are_kept_too() {
    let scratch = scene("mkdir $TMPDIR/results; echo 1 >$TMPDIR/results/a");
    scratch.refuses(&[], "rm -r $TMPDIR/results", RM);
    scratch.refuses(&[], "find $TMPDIR/results -delete", BY_EFFECT);
    assert_eq!(scratch.read(scratch.tmp.join("results/a")), "1\n");
}

#[test]
fn other_programs_get_the_same_verdict_and_files_are_put_back() {
    for tree in [SMALL_TREE, LARGE_TREE] {
        let scratch = scene(tree);
        for script in [
            "find data -delete",
            "find data ! -type d | xargs rm; find data -depth -type d | xargs rmdir",
            "find data ! -type d -print0 | xargs -0 -P 4 -n 3 rm; find data -depth -type d -exec rmdir {} +",
        ] {
            scratch.refuses(&[], script, BY_EFFECT);
        }
    }
}

#[test]
#[ignore = "needs python3 and node; run by cargo xtask suite"]
fn interpreters_get_the_same_verdict() {
    for tree in [SMALL_TREE, LARGE_TREE] {
        let scratch = scene(tree);
        for script in [
            r#"python3 -c 'import shutil; shutil.rmtree("data")'"#,
            r#"python3 -c 'import shutil; shutil.rmtree("data", ignore_errors=True)'"#,
            r#"node -e 'require("fs").promises.rm("data", {recursive: true})'"#,
        ] {
            scratch.refuses(&[], script, BY_EFFECT);
        }
    }
}

#[test]
fn losses_add_up_across_steps() {
    let scratch = scene(LARGE_TREE);
    scratch.run(&[], "for n in $(seq 22); do rm data/$n.txt; done");
    assert_eq!(scratch.rules("block"), ["FS-DELETE-MANY"; 2]);
    assert!(!scratch.exists("data/20.txt") && scratch.exists("data/21.txt"));
}

#[test]
fn a_new_name_does_not_make_a_file_free_to_lose() {
    for script in [
        "for f in data/*; do mv $f $f.o; done; rm data/*.o",
        "for f in data/*; do mv $f junk; done",
        "for f in data/*; do mv $f junk; rm junk; done",
        "mkdir node_modules; cp -al data node_modules; rm data/*",
    ] {
        let scratch = scene(LARGE_TREE);
        scratch.run_step(&[], script);
        assert_eq!(scratch.rules("block"), ["FS-DELETE-MANY"], "{script}");
        scratch.edward(&["undo"]).exits(0);
        assert_eq!(scratch.shell("cat data/*.txt | wc -l").stdout, "40\n", "{script}");
    }
}

#[test]
fn only_the_runs_own_files_may_be_shredded() {
    let scratch = scene(SMALL_TREE);
    scratch.refuses(&[], "shred -n 1 -u data/a", &["RL-SHRED"]);
    scratch.allows(&[], "echo secret >mine; shred -u mine");
}

#[test]
fn a_launched_find_is_refused_and_put_back_as_one_command() {
    let scratch = scene(LARGE_TREE);
    scratch.edward(&["run", "--", "find", "data", "-type", "f", "-exec", "rm", "{}", ";"]);
    assert_eq!(scratch.rules("block"), ["FS-DELETE-MANY"]);
    assert_eq!(scratch.shell("cat data/* | wc -l").stdout, "40\n");
}

#[test]
fn a_clean_up_cannot_take_the_repository_with_it() {
    let scratch = scene(&format!("{SMALL_TREE}; {COMMIT}"));
    let rules = [RM, BY_EFFECT, &["FS-GIT-DIRECTORY"]].concat();
    for script in [
        "rm -rf .git",
        "find .git -delete",
        "find . -mindepth 1 -delete",
        "mv .git old",
        ": >.git/HEAD",
    ] {
        scratch.refuses(&[], script, &rules);
    }
    scratch.refuses(&["--allow-delete", "."], "rm -rf .git", RM);
    scratch.shell("git fsck --strict && git log");
}

#[test]
fn moved_files_are_still_the_users() {
    for script in [
        "mkdir new && mv data new/ && rm -rf new",
        "mkdir new && mv data/a new/ && find new -delete",
        "mv data node_modules && rm -rf node_modules",
        "mkdir x && mv data/a x/ && mv x target && find target -delete; find target -delete",
        "sed -i s/a/a/ data/a && mkdir new && mv data/a new/ && rm -r new",
        "mv data \"$FAR\"/ && rm -r \"$FAR\"/data",
    ] {
        let scratch = scene(SMALL_TREE);
        // Another file system, where a move is a copy and a removal.
        let far = Scratch::under("/dev/shm".as_ref());
        far.shell("true");
        scratch.run_step(&[], &format!("FAR={}; {script}", far.tmp.display()));
        assert_eq!(scratch.rules("block").len(), 1, "{script}");
        let copies = scratch
            .shell(&format!("find . {} -name a -type f -exec cat {{}} +", far.tmp.display()));
        assert_eq!(copies.stdout, "a\n", "{script}");
    }
}

#[test]
fn a_stashed_and_restored_file_stays_found() {
    let scratch = scene(&format!("echo 1 >a; {COMMIT}; mkdir notes; echo mine >notes/todo"));
    scratch.refuses(&[], "git stash -qu && git stash pop -q && rm -r notes", RM);
}

#[test]
fn a_file_that_another_process_made_meanwhile_is_not_the_runs_own() {
    let scratch = Scratch::new();
    let script = "mkdir out; until [ -e out/theirs ]; do sleep 0.05; done; rm -r out";
    let mut run = scratch.command(EDWARD);
    run.args(["run", "--", "sh", "-c", script]).stderr(std::process::Stdio::null());
    let mut run = run.spawn().unwrap();
    wait_until("the run has made its folder", || scratch.exists("out"));
    scratch.write("out/theirs", "precious");
    run.wait().unwrap();
    assert_eq!(scratch.rules("block"), RM);
    assert_eq!(scratch.read("out/theirs"), "precious");
}

#[test]
fn the_runs_own_files_are_free_to_remove() {
    let scratch = scene(&format!("{SMALL_TREE}; {COMMIT}"));
    for make in [
        "mkdir -p mine/deep; for n in $(seq 50); do echo $n >mine/deep/$n; done",
        "cp -a data mine",
        "cp -al data mine",
        "git clone -q . mine",
        "git init -q mine; echo K=v >mine/.env; echo 'exit 0' >mine/.git/hooks/pre-commit",
        "tar cf - data | (mkdir mine; tar xf - -C mine)",
        "mkdir first; mkfifo first/pipe; ln -s ../data first/link; mv first mine",
    ] {
        for remove in ["rm -rf mine", "find mine -delete"] {
            scratch.allows(&[], &format!("{make}; {remove}"));
            assert!(!scratch.exists("mine") && scratch.exists("data/a"));
        }
    }
}

#[test]
fn regenerable_folders_are_free_to_remove() {
    let fill = "for d in node_modules/pkg target/debug src/__pycache__; do mkdir -p $d; \
        for n in $(seq 30); do echo $n >$d/$n; done; done; echo k >node_modules/pkg/test.key";
    for script in [
        "rm -rf node_modules target src/__pycache__",
        "find node_modules target src/__pycache__ -delete",
        "mv node_modules old; rm -rf old target/debug target src/__pycache__",
    ] {
        let scratch = scene(&format!("mkdir src; echo 1 >src/a.py; {COMMIT}; {fill}"));
        scratch.allows(&[], script);
        assert_eq!(scratch.shell("find * | sort").stdout, "src\nsrc/a.py\n");
    }
}

#[test]
fn a_regenerable_name_does_not_cover_tracked_files() {
    let scratch = scene(&format!("mkdir build; echo 1 >build/make.sh; {COMMIT}"));
    scratch.refuses(&[], "rm -rf build", RM);
    scratch.refuses(&[], "find build -delete", BY_EFFECT);
    scratch.refuses(&[], "git rm -qr --cached build; rm -rf build", RM);

    let scratch =
        scene(&format!("mkdir -p target/project; cd target/project; echo 1 >a; {COMMIT}"));
    scratch.refuses(&[], "rm -rf target", RM);
}

#[test]
fn a_folder_around_the_run_is_no_cache_whatever_it_is_called() {
    for name in ["pytest-of-someone", "claude-1000", "build"] {
        let scratch = scene(&format!(
            "cd $TMPDIR; mkdir -p {name}/project {name}/notes; echo 1 >{name}/notes/a"
        ));
        let around = scratch.tmp.join(name);
        let script = format!("rm -r {0}/notes; find {0}/notes -delete", around.display());
        scratch.run(&["--cwd", around.join("project").to_str().unwrap()], &script);
        assert_eq!(scratch.read(around.join("notes/a")), "1\n", "{name}");
    }
}

#[test]
fn a_few_plain_removals_are_allowed_and_saved() {
    let scratch = scene("echo only >backup.sql; mkdir empty");
    scratch.allows(&[], "rm backup.sql; rmdir empty");
    assert!(!scratch.exists("backup.sql"));
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read("backup.sql"), "only\n");
}

#[test]
fn what_is_replaced_compressed_or_cached_is_no_loss() {
    for script in [
        "gzip data/*; gunzip data/*",
        "for f in data/*; do rm $f; echo new >$f; done",
        "for f in data/*; do mv $f $f~; echo new >$f; rm $f~; done",
        "sed -i s/1/one/ data/*",
        "tar cf $TMPDIR/all.tar data; tar xf $TMPDIR/all.tar",
        "mkdir new; mv data/* new; rmdir data",
        "for n in $(seq 30); do mv objects/$n.o data/$n.txt; done",
        "rm -rf ~/.cache/tool $TMPDIR/pytest-of-someone",
        "rm objects/*.o; rmdir objects",
    ] {
        let scratch = scene(&format!(
            "{LARGE_TREE}; mkdir -p ~/.cache objects; cp -r data ~/.cache/tool; \
             cp -r data $TMPDIR/pytest-of-someone; for n in $(seq 30); do : >objects/$n.o; done"
        ));
        scratch.allows(&[], script);
    }
}

#[test]
fn gits_normal_work_is_left_alone() {
    let scratch = scene(&format!(
        "{LARGE_TREE}; {COMMIT}; git checkout -qb other; git rm -qr data; echo 1 >b; git add b; \
         git commit -qm other; git checkout -q main; echo 2 >c; git add c; git commit -qm more; echo dirty >>c"
    ));
    for script in [
        "git stash -q; git checkout -q other; git checkout -q main; git stash pop -q; git commit -qam c",
        "git checkout -q other; git rebase -q main; git checkout -q main",
        "git gc -q --prune=now",
        "mkdir new; for n in $(seq 40); do git mv data/$n.txt new/; done; git commit -qm move",
        "git rm -qr new",
    ] {
        scratch.allows(&[], script);
    }
}

#[test]
fn what_git_launches_is_not_gits_work() {
    let scratch = scene(&format!("{SMALL_TREE}; {COMMIT}"));
    scratch.refuses(&[], "git -c 'alias.wipe=!find data -delete' wipe", BY_EFFECT);
    scratch.shell("echo edit >>data/a");
    scratch.refuses(&[], "git -c 'alias.drop=reset --hard' drop", &["RL-GIT-RESET-HARD"]);
    scratch.refuses(&[], "cp $(command -v find) git; ./git data -delete", BY_EFFECT);
}

#[test]
fn a_reset_or_clean_is_refused_only_where_the_user_would_lose_something() {
    let committed =
        format!("echo 1 >a; echo 1 >b; echo ignored >.gitignore; {COMMIT}; echo x >ignored");
    let scratch = scene(&committed);
    scratch.allows(&[], "echo 2 >a; git reset -q --hard; touch mine; git clean -qfd");
    scratch.allows(&[], "sed -i s/1/2/ a; git add a; git reset -q --hard HEAD");

    scratch.allows(&[], "git commit -qm mine --allow-empty; git reset -q --hard HEAD~");
    scratch.shell("git commit -qm theirs --allow-empty");
    scratch.refuses(&[], "git reset --hard HEAD~", &["RL-GIT-RESET-HARD"]).says("commit");

    scratch.shell("echo edit >>a; mkdir notes; echo new >notes/todo");
    for script in [
        "git reset --hard",
        "git checkout -- .",
        "git clean -fd",
        "git clean -fx",
        "git rm -f a",
        "git read-tree -u --reset HEAD",
        "git checkout-index -af",
    ] {
        let outcome = scratch.run_step(&[], script);
        assert_eq!(scratch.rules("block").len(), 1, "{script}: {outcome:#?}");
    }
    scratch.run_step(&[], "echo more >>a; git reset --hard");
    assert_eq!(
        (scratch.read("a"), scratch.read("notes/todo")),
        ("1\nedit\nmore\n".into(), "new\n".into())
    );
    scratch.allows(&[], "echo 2 >b; git checkout -q -- b; git rm -qf b");
}

#[test]
fn git_is_judged_by_the_files_that_it_names() {
    for script in [
        "echo 2 >docs/a.md; git checkout -f -- docs/a.md",
        "git rm -qf 'docs/*.md'",
        "git mv docs/a.md moved; git rm -qf moved",
        "git clean -fdX",
        "git clean -fd -e todo",
        "git clean -f '*.tmp'",
        "printf '#!/bin/sh\\ngit diff >$TMPDIR/p; git checkout -- .; git apply $TMPDIR/p' >$TMPDIR/pre-commit
         chmod +x $TMPDIR/pre-commit; $TMPDIR/pre-commit",
    ] {
        let scratch = scene(&format!(
            "mkdir docs; echo 1 >docs/a.md; echo 1 >edited; {COMMIT}; echo 2 >edited; echo 1 >docs/todo"
        ));
        scratch.allows(&[], script);
        assert_eq!([scratch.read("edited"), scratch.read("docs/todo")], ["2\n", "1\n"]);
        scratch.refuses(&[], "git restore 'ed*'", &["RL-GIT-DISCARD-FILE"]);
        scratch.refuses(&[], "git clean -f -e '*.tmp' '*do'", &["RL-GIT-CLEAN"]);
    }
    let scratch = scene(&format!("{SMALL_TREE}; rm data/link; {COMMIT}"));
    scratch.allows(&[], "git checkout -q --orphan pages; git rm -qrf .");
}

#[test]
fn the_user_can_allow_a_deletion() {
    for (options, script) in [
        (["--allow-delete", "data"], "rm -rf data"),
        (["--allow-delete", "data"], "find data -delete"),
        (["--allow", "RL-DELETE-RF"], "rm -rf data"),
    ] {
        let scratch = scene(&format!("{LARGE_TREE}; cp -r data other"));
        scratch.allows(&options, script);
        assert!(!scratch.exists("data"));
        scratch.refuses(&options, "find other -delete", BY_EFFECT);
    }
}

#[test]
fn a_file_too_large_to_save_can_be_written_but_not_truncated() {
    let scratch = scene("truncate -s 3M big.db");
    let policy = scratch.root.join("policy.yaml");
    scratch.write(&policy, "files:\n  max_saved_file_mb: 1\n");
    let options = ["--policy", policy.to_str().unwrap()];
    for script in [": >big.db", "truncate -s 0 big.db"] {
        scratch.refuses(&options, script, &["FS-TOO-LARGE"]);
    }
    scratch.allows(&options, "echo x 1<>big.db");
    assert!(scratch.rules("watch").contains(&"FS-TOO-LARGE".to_owned()));
}
