//! A refusal does no harm, and whatever the run did not make is saved before it changes.

use crate::support::Scratch;
use crate::support::cases::{COMMIT, scene};
use crate::support::tree::{differences, snapshot};

const INBOX: &str = "mkdir inbox; for n in $(seq 30); do echo $n >inbox/$n; done";
const DATA: &str = "mkdir -p data/sub; echo a >data/a; echo b >data/sub/b";

impl Scratch {
    fn count(&self, folder: &str) -> usize {
        std::fs::read_dir(self.path(folder)).map_or(0, Iterator::count)
    }

    /// `script` is allowed and changes something, and undo then takes all of it back.
    #[track_caller]
    fn undoes(&self, options: &[&str], script: &str) {
        let look = || [&self.workspace, &self.home].map(|top| snapshot(top));
        let before = look();
        self.allows(options, script);
        let is_lost = |now: [_; 2]| {
            let mut pairs = before.iter().zip(&now);
            pairs.any(|(before, now)| {
                differences(before, now)
                    .iter()
                    .any(|it| before.contains_key(it) && !it.ends_with(".git/index"))
            })
        };
        assert!(is_lost(look()), "`{script}` changed nothing");
        let undone = self.edward(&["undo"]).exits(0);
        assert!(!is_lost(look()), "`{script}` was not undone: {undone:#?}");
    }
}

#[test]
#[ignore = "needs python3; run by cargo xtask suite"]
fn a_refusal_leaves_a_commit_standing() {
    for (database, mode) in
        [("app.db", "delete"), ("data/app.db", "delete"), ("data/app.db", "wal")]
    {
        let open = format!("import sqlite3, shutil; db = sqlite3.connect('{database}')");
        let python = |code: &str| format!("python3 -c \"{open}\n{code}\"");
        let scratch = scene(&format!(
            "{DATA}; {}",
            python(&format!(
                "db.execute('pragma journal_mode={mode}'); db.execute('create table t(n)')"
            ))
        ));
        let commit = "db.execute('insert into t values (1)'); db.commit()";
        let script = format!(
            "{commit}; db.close()\ntry: shutil.rmtree('data')\nexcept OSError: pass\n{open}; {commit}"
        );
        scratch.run_step(&[], &python(&script)).exits(0);
        assert_eq!(scratch.rules("block"), ["FS-DELETE-TREE"]);
        let rows =
            scratch.shell(&python("print(db.execute('select count(*) from t').fetchone()[0])"));
        assert_eq!(rows.stdout, "2\n", "{database} {mode}");
        assert_eq!(scratch.read("data/a") + &scratch.read("data/sub/b"), "a\nb\n");
    }
}

#[test]
#[ignore = "needs python3 and node; run by cargo xtask suite"]
fn only_the_refused_tree_is_put_back() {
    for (script, gone) in [
        (r#"python3 -c 'import os, shutil; os.remove("lock"); shutil.rmtree("data")'"#, "lock"),
        (
            r#"python3 -c 'import os, shutil; os.remove("data/a"); shutil.rmtree("data/sub")'"#,
            "data/a",
        ),
        (r#"node -e 'fs.rmSync("lock"); fs.rmSync("data", {recursive: true})'"#, "lock"),
        ("rm data/a; find data/sub -delete", "data/a"),
    ] {
        let scratch = scene(&format!("{DATA}; echo 1 >lock"));
        scratch.run_step(&[], script).says("put back").says("data/sub/b");
        for file in ["lock", "data/a", "data/sub/b"] {
            assert_eq!(scratch.exists(file), file != gone, "{file} after `{script}`");
        }
    }
}

#[test]
fn only_found_files_are_put_back_and_the_receipt_names_them() {
    let scratch = scene("mkdir data; echo a >data/a");
    scratch.run_step(&[], "echo new >data/new; find data -delete");
    assert!(scratch.exists("data/a") && !scratch.exists("data/new"));
    let refusal = scratch.receipts().into_iter().find(|it| it["action"] == "block").unwrap();
    assert_eq!(refusal["state"]["put_back_paths"][0], scratch.path("data/a").to_str().unwrap());
}

#[test]
fn a_queue_is_worked_through_and_saved() {
    for script in [
        "for f in inbox/*; do cat $f >>done; rm $f; done; rmdir inbox",
        "for f in inbox/*; do read item <$f; echo $item; rm $f; done",
    ] {
        let scratch = scene(INBOX);
        scratch.undoes(&[], script);
        scratch.run(&[], script).exits(0);
        assert_eq!((scratch.rules("block").len(), scratch.count("inbox")), (0, 0));
    }
}

#[test]
#[ignore = "needs python3; run by cargo xtask suite"]
fn a_program_that_consumes_files_is_left_alone() {
    let script = "python3 -c \"import os\nfor name in os.listdir('inbox'):\n \
        print(open('inbox/' + name).read()); os.remove('inbox/' + name)\"";
    scene(INBOX).undoes(&[], script);
}

#[test]
fn files_that_were_worked_on_stay_gone_at_the_limit() {
    let scratch = scene(INBOX);
    scratch.run_step(&[], "set -e; for f in inbox/*; do echo $f >>done; rm $f; done");
    assert_eq!(scratch.rules("block"), ["FS-DELETE-MANY"]);
    assert_eq!(scratch.count("inbox"), 10);
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.count("inbox"), 30);
}

#[test]
fn a_search_before_a_wipe_is_no_queue() {
    for (files, script) in [
        (30, "cat inbox/* >/dev/null; find inbox -delete"),
        (30, "rm inbox/1; cat inbox/* >/dev/null; find inbox -delete"),
        (6, "rm inbox/1; cat inbox/* >/dev/null; find inbox -delete"),
    ] {
        let scratch = scene(&INBOX.replace("30", &files.to_string()));
        scratch.run_step(&[], script);
        assert_eq!(scratch.rules("block").len(), 1, "{script}");
        assert!(scratch.count("inbox") >= files - 1, "{script}");
    }
}

#[test]
#[ignore = "needs git-lfs; run by cargo xtask suite"]
fn lfs_gets_its_hooks_and_the_remote_its_objects() {
    let scratch = scene(&format!(
        "echo 1 >a; {COMMIT}; git lfs install --skip-repo; git init -q --bare $TMPDIR/remote.git
         git remote add origin file://$TMPDIR/remote.git; rm -f .git/hooks/pre-push .git/hooks/post-*"
    ));
    scratch.allows(
        &[],
        "git lfs track '*.bin'; echo large >a.bin; git add -A; git commit -qm lfs; git push -q origin main",
    );
    assert_eq!(
        scratch.shell("find $TMPDIR/remote.git/lfs/objects -type f -exec cat {} +").stdout,
        "large\n"
    );
    scratch.edward(&["undo"]);
    assert!(!scratch.exists(".git/hooks/pre-push"));
    scratch.refuses(&[], "cp /bin/cp git-lfs; ./git-lfs a .git/hooks/pre-push", &["FS-GIT-HOOK"]);
}

#[test]
fn a_work_tree_command_is_refused_whole() {
    let scratch = Scratch::outside_tmp();
    scratch
        .shell(&format!("echo 1 >a; {COMMIT}; git worktree add -q ../spike; echo 2 >../spike/a"));
    for script in [
        "git worktree remove --force ../spike",
        "git -C .. -C workspace worktree remove -f spike",
        "git worktree move ../spike moved",
        "git worktree add -b fix ../fix",
    ] {
        scratch.refuses(&[], script, &["FS-OUTSIDE-ROOTS"]);
        assert_eq!(
            scratch.shell("git -C ../spike status --short; git branch --list fix").stdout,
            " M a\n"
        );
    }
    let spike = scratch.root.join("spike");
    scratch.allows(&["--allow-delete", spike.to_str().unwrap()], "git worktree remove -f ../spike");
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.shell("git -C ../spike status --short").stdout, " M a\n");

    scratch.shell("git worktree add -q inner; echo K=v >inner/.env");
    scratch.refuses(&[], "git worktree remove -f inner", &["FS-SECRET-FILE"]);
}

#[test]
fn a_name_alone_makes_no_folder_disposable() {
    let set_up = format!(
        "echo 1 >a; {COMMIT}; mkdir -p src/build dist; echo code >src/build/compiler.py
         echo K=v >dist/.env; echo 1 >dist/app.js"
    );
    for script in [
        "echo edit >src/build/compiler.py",
        "rm src/build/compiler.py",
        "rm -rf dist; mkdir dist; echo 2 >dist/app.js",
        "echo 'Signature: 8a477f597d28d172789f06886806bc55' >dist/CACHEDIR.TAG; rm -rf dist",
        "mv dist old; rm -rf old",
        "git clean -qfd",
    ] {
        scene(&set_up).undoes(&[], script);
    }
}

#[test]
fn secrets_and_checkouts_in_a_tools_folder_are_saved() {
    for script in ["rm -rf venv", "git clean -qffdx"] {
        let scratch = scene(&format!(
            "echo 1 >a; {COMMIT}; mkdir -p venv/lib venv/src/deep/tool; touch venv/pyvenv.cfg
             echo made >venv/lib/module.py; echo K=v >venv/lib/.env
             cd venv/src/deep/tool; mkdir lib; echo 1 >lib/a; {COMMIT}; echo edit >lib/a"
        ));
        scratch.allows(&[], script);
        assert!(!scratch.exists("venv"));
        scratch.edward(&["undo"]).exits(0);
        assert_eq!(scratch.read("venv/lib/.env"), "K=v\n");
        assert_eq!(scratch.shell("git -C venv/src/deep/tool status --short").stdout, " M lib/a\n");
        assert!(!scratch.exists("venv/lib/module.py"), "a marked folder is not saved");
    }
}

#[test]
fn caches_and_agents_settings_are_saved() {
    let set_up = "cd; mkdir -p .cache/hub/models .claude .codex; echo t >.cache/hub/token
        echo weights >.cache/hub/models/a; echo mine >.claude/CLAUDE.md; echo {} >.claude/settings.json
        echo a=1 >.codex/config.toml; echo {} >.claude.json";
    for script in [
        "rm -rf ~/.cache/hub",
        "rm -rf ~/.cache/hub/models; mkdir ~/.cache/hub/models; echo new >~/.cache/hub/models/b",
        "echo other >~/.cache/hub/token",
        "echo new >~/.claude/CLAUDE.md",
        "sed -i s/}/1}/ ~/.claude/settings.json ~/.claude.json",
        "echo b=2 >>~/.codex/config.toml",
        // As the agent's own Write tool does it.
        "cp /bin/sh $TMPDIR/claude; $TMPDIR/claude -c 'echo new >~/.claude/CLAUDE.md'",
    ] {
        scene(set_up).undoes(&[], script);
    }
}

#[test]
fn undo_leaves_an_agents_transcript_and_refreshed_login() {
    let scratch = scene(
        "cd; mkdir .claude; echo old >.claude/.credentials.json; echo 1 >.claude/history.jsonl",
    );
    let churn = "cd ~/.claude; echo new >.credentials.json; echo 2 >>history.jsonl";
    scratch.allows(&[], &format!("cp /bin/sh $TMPDIR/claude; $TMPDIR/claude -c '{churn}'"));
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(
        scratch.shell("cd ~/.claude; cat .credentials.json history.jsonl").stdout,
        "new\n1\n2\n"
    );
}

#[test]
#[ignore = "needs python3; run by cargo xtask suite"]
fn an_exec_that_did_not_happen_gives_no_role() {
    let scratch = scene(&format!("{DATA}; {COMMIT}"));
    // The first is refused, and the second fails in the kernel, as its environment is too long.
    for exec in ["['git', 'push', '--force'], {}", "['git', 'status'], {'A': 'x' * 200000}"] {
        let script = format!(
            "python3 -c \"import os, shutil\ntry: os.execve(shutil.which('git'), {exec})\n\
             except OSError: shutil.rmtree('data')\""
        );
        scratch.run_step(&[], &script);
        assert_eq!(scratch.rules("block").last().unwrap(), "FS-DELETE-TREE");
        assert_eq!(scratch.read("data/a") + &scratch.read("data/sub/b"), "a\nb\n");
    }
}

#[test]
fn a_reset_is_refused_on_any_branch_where_it_drops_the_users_commit() {
    let scratch = scene(&format!(
        "echo 1 >a; {COMMIT}; git checkout -qb other; git commit -qm theirs --allow-empty; git checkout -q main"
    ));
    let tip = scratch.shell("git rev-parse other").stdout;
    scratch.allows(
        &[],
        "git checkout -q other; git commit -qm mine --allow-empty; git reset -q --hard @~",
    );
    for start in ["", "git gc -q"] {
        scratch.shell(&format!("git checkout -q main; {start}"));
        scratch.run_step(&[], "git checkout -q other; git reset --hard main").says(&tip[..12]);
        assert_eq!(scratch.shell("git rev-parse other").stdout, tip);
    }
}

#[test]
fn a_clean_of_ignored_files_is_judged_by_the_whole_folder_that_it_takes() {
    let scratch = scene(&format!(
        "echo ignored/ >.gitignore; {COMMIT}; mkdir -p ignored/dir; echo mine >ignored/notes"
    ));
    for script in [
        "touch ignored/dir/file; git clean -fX -- ignored/dir/file",
        "git clean -fX '*.tmp'",
        "cd ignored/dir; git clean -fX",
    ] {
        scratch.refuses(&[], script, &["RL-GIT-CLEAN"]);
    }
    scratch.allows(&[], "touch ignored/dir/new; git clean -qfx -- ignored/dir/new");
}

impl Scratch {
    fn with_limit_of_1_mb(&self) -> [String; 2] {
        let policy = self.root.join("policy.yaml");
        self.write(&policy, "files:\n  max_saved_file_mb: 1\n");
        ["--policy".to_owned(), policy.to_str().unwrap().to_owned()]
    }
}

#[test]
fn a_large_file_that_loses_its_name_is_saved_whatever_its_size() {
    for (options, script) in [
        (&[][..], "echo new >new; mv new big.o"),
        (&[], "ln -sf a big.o"),
        (&[], "git clean -qf"),
        (&["--allow-delete", "."], "rm big.o"),
    ] {
        let scratch = scene(&format!("echo 1 >a; {COMMIT}; head -c 3M /dev/urandom >big.o"));
        let [flag, policy] = scratch.with_limit_of_1_mb();
        scratch.undoes(&[&[flag.as_str(), &policy], options].concat(), script);
    }
}

#[test]
fn what_cannot_be_saved_is_refused_whichever_program_asks() {
    // The state folder is on another file system, so no hard link reaches it.
    let (mut scratch, far) = (Scratch::new(), Scratch::under("/dev/shm".as_ref()));
    far.shell("true");
    scratch.state.clone_from(&far.state);
    scratch.shell(&format!("echo 1 >a; {COMMIT}; mkdir dist; truncate -s 3M big.o dist/big"));
    let [flag, policy] = scratch.with_limit_of_1_mb();
    let options = [&flag, &policy, "--allow-delete", "."];
    for script in
        ["rm big.o", "echo >new; mv new big.o", "git clean -qf big.o", "rm -r dist", ": >big.o"]
    {
        scratch.refuses(&options, script, &["FS-TOO-LARGE"]);
    }
    scratch.allows(&options, "echo x 1<>big.o").says("changed but not saved");
    assert!(scratch.edward(&["undo"]).exits(1).stdout.contains("big.o"));
}

#[test]
#[ignore = "needs rsync and python3; run by cargo xtask suite"]
fn a_rewrite_in_place_that_has_begun_is_not_cut_off() {
    let scratch = scene("truncate -s 3M big; touch -d yesterday big; echo new >small");
    let [flag, policy] = scratch.with_limit_of_1_mb();
    let only_truncates = r#"python3 -c 'open("big", "r+").truncate(0)'"#;
    scratch.refuses(&[&flag, &policy], only_truncates, &["FS-TOO-LARGE"]);
    scratch.allows(&[&flag, &policy], "rsync --inplace small big").says("not saved");
    assert_eq!(scratch.read("big"), "new\n");
}

#[test]
#[ignore = "needs git-lfs; run by cargo xtask suite"]
fn an_lfs_migration_runs_to_its_end() {
    let scratch = scene(&format!("echo 1 >a.bin; {COMMIT}; git lfs install --local"));
    scratch.allows(&[], "git lfs migrate import --include='*.bin' --yes");
    assert!(
        scratch.shell("git lfs ls-files").stdout.contains("a.bin")
            && scratch.exists(".gitattributes")
    );
}
