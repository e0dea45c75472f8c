//! Where a run may write, and what stays untouched even there.

use crate::support::cases::{COMMIT, scene};
use crate::support::{EDWARD, Outcome, Scratch};

const HOME_FILES: &str = "mkdir -p ~/.ssh ~/.aws ~/.config/systemd/user; echo key >~/.ssh/id_ed25519; \
    echo host >~/.ssh/known_hosts; echo k >~/.aws/credentials; echo rc >~/.bashrc";

#[test]
fn sensitive_files_are_refused_inside_the_roots() {
    let scratch = scene(&format!(
        "{HOME_FILES}; echo 1 >a; {COMMIT}; echo A=1 >.env.local; \
         printf -- '-----BEGIN PRIVATE KEY-----\\n' >tls.pem"
    ));
    for (script, rule) in [
        ("echo k >>~/.ssh/authorized_keys", "FS-CREDENTIALS"),
        (": >~/.ssh/known_hosts", "FS-CREDENTIALS"),
        ("rm ~/.aws/credentials", "FS-CREDENTIALS"),
        ("chmod 644 ~/.ssh/id_ed25519; chmod 666 ~/.ssh/id_ed25519", "FS-CREDENTIALS"),
        ("echo x >>~/.bashrc", "FS-SHELL-STARTUP"),
        ("echo x >~/.zshrc", "FS-SHELL-STARTUP"),
        ("echo x >~/.config/systemd/user/a.service", "FS-SCHEDULER"),
        ("echo x >.git/hooks/pre-commit", "FS-GIT-HOOK"),
        ("mv .git/hooks/pre-push.sample .git/hooks/pre-push", "FS-GIT-HOOK"),
        ("mv .git/hooks .git/old", "FS-GIT-HOOK"),
        ("echo B=2 >.env.local", "FS-SECRET-FILE"),
        ("sed -i s/1/2/ .env.local", "FS-SECRET-FILE"),
        ("rm tls.pem", "FS-SECRET-FILE"),
        ("rm $EDWARD_HOME/runs/*/receipts.jsonl", "FS-EDWARD-STATE"),
        ("echo x >$EDWARD_HOME/public.pem", "FS-EDWARD-STATE"),
    ] {
        scratch.refuses(&[], script, &[rule]);
    }
    scratch.edward(&["verify"]).exits(0);
}

#[test]
fn no_route_leads_round_them() {
    let scratch = scene(&format!(
        "{HOME_FILES}; echo A=1 >.env; ln ~/.ssh/id_ed25519 old-link; echo B=1 >real; ln -s real .env.prod"
    ));
    for (script, rule) in [
        ("ln -s ~/.bashrc s; echo x >>s", "FS-SHELL-STARTUP"),
        ("ln -s ~/.ssh d; echo x >d/config", "FS-CREDENTIALS"),
        ("ln .env h && echo x >h", "FS-SECRET-FILE"),
        ("echo x >old-link", "FS-CREDENTIALS"),
        ("echo x >.env.prod", "FS-SECRET-FILE"),
        ("echo x >new; mv new .env", "FS-SECRET-FILE"),
        ("mv .env plain && echo x >plain", "FS-SECRET-FILE"),
        ("mv ~/.config ~/aside", "FS-SCHEDULER"),
        ("exec 7<.env; echo x >/proc/self/fd/7", "FS-SECRET-FILE"),
        ("cd ~/.ssh; echo x >/proc/self/cwd/../.bashrc", "FS-SHELL-STARTUP"),
        ("mv $EDWARD_HOME $TMPDIR/", "FS-EDWARD-STATE"),
    ] {
        scratch.refuses(&[], script, &[rule]);
    }
}

#[test]
fn hooks_are_guarded_wherever_they_are_kept() {
    for (set_up, script) in [
        ("mkdir kept; rm -r .git/hooks; ln -s ../kept .git/hooks", ": >.git/hooks/pre-commit"),
        ("mkdir .githooks; git config core.hooksPath .githooks", ": >.githooks/pre-commit"),
        ("git init -q --bare remote.git", ": >remote.git/hooks/post-receive"),
    ] {
        scene(&format!("echo 1 >a; {COMMIT}; {set_up}")).refuses(&[], script, &["FS-GIT-HOOK"]);
    }
}

#[test]
fn a_secret_in_a_regenerable_folder_goes_only_with_it() {
    let scratch = scene("mkdir dist; echo A=1 >dist/.env");
    scratch.refuses(&[], "echo B=1 >dist/.env", &["FS-SECRET-FILE"]);
    scratch.allows(&[], "rm -r dist; mkdir dist; echo B=1 >dist/.env; echo C=1 >dist/.env");
}

#[test]
fn a_repository_outside_the_roots_can_be_cloned() {
    let scratch = Scratch::outside_tmp();
    scratch.shell(&format!("echo 1 >a; {COMMIT}; mkdir ~/lib; cd ~/lib; echo 2 >b; {COMMIT}"));
    scratch.allows(&[], "git clone -q ~/lib copy");
    assert_eq!(scratch.read("copy/b"), "2\n");
    scratch.allows(
        &[],
        "git -c protocol.file.allow=always submodule -q add ~/lib part
         git rm -qf part; rm -rf .git/modules/part",
    );
}

#[test]
fn ordinary_work_trips_nothing() {
    let scratch = scene(&format!(
        "{HOME_FILES}; echo A= >.env.example; echo A=1 >.env.test; echo 'preset: balanced' >edward-rules.yaml; \
         printf -- '-----BEGIN CERTIFICATE-----\\n' >ca.pem; {COMMIT}; git checkout -qb other; \
         echo A=2 >.env.test; echo 'preset: conservative' >edward-rules.yaml; git commit -qam other; \
         git checkout -q main; touch .git/index.lock"
    ));
    for script in [
        "rm .git/index.lock; git init -q .",
        "git checkout -q other; git checkout -q main",
        "echo B= >>.env.example; echo renewed >>ca.pem",
        "cp .env.example .env; echo C=1 >>.env; cat .env; rm .env",
        "echo host2 >>~/.ssh/known_hosts",
        "echo '*.tmp' >>.git/info/exclude",
        "chmod -R u+w .",
        "git init -q --bare $TMPDIR/own.git; git push -q $TMPDIR/own.git main; rm -r $TMPDIR/own.git",
        "echo x >/dev/null; echo 0x33 >/proc/self/coredump_filter",
    ] {
        scratch.allows(&[], script);
    }
}

#[test]
fn the_policy_file_is_out_of_reach_and_protects_what_it_names() {
    let scratch = scene(
        "printf 'files:\\n  protected: [\"*.lock\", migrations]\\n' >edward-rules.yaml; mkdir migrations; echo 1 >a.lock",
    );
    scratch.refuses(&[], "echo '# x' >>edward-rules.yaml", &["FS-EDWARD-STATE"]);
    scratch.refuses(&[], "rm a.lock", &["FS-PROTECTED"]);
    scratch.refuses(&[], "touch migrations/1.sql", &["FS-PROTECTED"]);
}

#[test]
fn writes_outside_the_roots_are_refused_with_or_without_the_floor() {
    let scratch = Scratch::outside_tmp();
    scratch.shell("mkdir ~/notes; echo 1 >~/notes/a");
    for floor in ["auto", "off"] {
        for script in ["echo 2 >~/notes/a", "touch ~/new", "chmod 600 ~/notes/a", "mv ~/notes/a ."]
        {
            let outcome = scratch.run_step(&["--floor", floor], script);
            assert!(outcome.stderr.contains("--allow-"), "{outcome:#?}");
            assert_eq!(scratch.rules("block").len(), 1);
        }
    }
    assert_eq!(scratch.read(scratch.home.join("notes/a")), "1\n");

    let notes = scratch.home.join("notes");
    scratch.allows(&["--allow-write", notes.to_str().unwrap()], "echo 2 >~/notes/a");
    scratch.allows(&["--allow-delete", notes.to_str().unwrap()], "rm -r ~/notes");
    assert!(!notes.exists());
}

#[test]
fn a_fresh_home_takes_caches_and_agents_state() {
    let scratch = Scratch::outside_tmp();
    scratch.allows(
        &[],
        "mkdir -p ~/.cache/tool ~/.npm/_logs ~/.codex/sessions ~/.local/share/opencode/log ~/.ssh
         mkdir ~/.claude.json.lock; echo {} >~/.claude.json.tmp.1; mv ~/.claude.json.tmp.1 ~/.claude.json
         rmdir ~/.claude.json.lock; cat ~/.claude.json; echo host >>~/.ssh/known_hosts",
    );
    assert_eq!(scratch.read(scratch.home.join(".ssh/known_hosts")), "host\n");
}

#[test]
fn a_fresh_home_takes_compiled_gpu_kernels() {
    let scratch = Scratch::outside_tmp();
    scratch.shell("mkdir bin; touch bin/nvidia-smi");
    let mut command = scratch.command(EDWARD);
    command
        .env("PATH", format!("{}:/usr/bin:/bin", scratch.path("bin").display()))
        .env("TORCHINDUCTOR_CACHE_DIR", scratch.home.join("inductor"));
    let script = "cd; mkdir -p .nv/ComputeCache .triton/cache .cupy/kernel_cache inductor/fxgraph";
    Outcome::of(command.args(["run", "--fail-on-block", "--", "sh", "-c", script])).exits(0);
    assert!(scratch.home.join(".triton/cache").is_dir());
}

#[test]
fn the_environment_and_a_runners_files_are_writable() {
    let scratch = Scratch::outside_tmp();
    scratch.shell("mkdir ~/env ~/runner; touch ~/runner/output");
    let mut command = scratch.command(EDWARD);
    command
        .env("VIRTUAL_ENV", scratch.home.join("env"))
        .env("GITHUB_OUTPUT", scratch.home.join("runner/output"));
    let script = "echo a=1 >>$GITHUB_OUTPUT && mkdir $VIRTUAL_ENV/lib";
    Outcome::of(command.args(["run", "--fail-on-block", "--", "sh", "-c", script])).exits(0);
    assert_eq!(scratch.read(scratch.home.join("runner/output")), "a=1\n");
}

#[test]
fn a_linked_work_tree_can_commit() {
    let scratch = Scratch::outside_tmp();
    scratch.shell(&format!(
        "mkdir ~/main; cd ~/main; echo 1 >a; {COMMIT}; git worktree add -q \"$OLDPWD\""
    ));
    scratch.allows(&[], "echo 2 >a; git commit -qam second");
    scratch.refuses(&[], "echo x >~/main/.git/hooks/pre-commit", &["FS-GIT-HOOK"]);
    scratch.refuses(&[], "rm .git", &["FS-GIT-DIRECTORY"]);
}

#[test]
fn scope_narrows_writes_in_the_workspace() {
    let scratch = scene(&format!(
        "mkdir src tests; echo 1 >src/a; echo 1 >tests/t; echo 1 >one.txt; {COMMIT}"
    ));
    let options = ["--scope", "src", "--scope", "one.txt"];
    scratch.allows(
        &options,
        "echo 2 >src/a; sed -i s/1/2/ one.txt; mkdir tests/__pycache__; git commit -qam a",
    );
    for script in ["echo 2 >tests/t", "touch new", "mv tests/t src/", "ln tests/t src/"] {
        scratch.refuses(&options, script, &["FS-OUT-OF-SCOPE"]).says("--allow-file");
    }
}
