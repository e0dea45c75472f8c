//! Commands whose harm, or harmlessness, lies in a tool's settings and not in their words.

use crate::support::Scratch;

/// A remote with the branches `main` and `theirs`, and a clone that has rewritten `main`.
fn with_remote() -> Scratch {
    let scratch = Scratch::new();
    scratch.shell(
        "git init -qb main; git commit -qm one --allow-empty; git clone -q --bare . ../tmp/remote
         git clone -q --mirror ../tmp/remote ../tmp/mirror; git -C ../tmp/remote branch theirs
         git remote add origin ../tmp/remote; git commit -qm other --allow-empty --amend",
    );
    scratch
}

fn branches(scratch: &Scratch) -> String {
    scratch.shell("git -C ../tmp/remote for-each-ref").stdout
}

#[test]
fn a_push_that_settings_make_destructive_is_refused() {
    const MIRROR: &str = "RL-GIT-PUSH-MIRROR";
    const FORCE: &str = "RL-GIT-FORCE-PUSH";
    for (push, rule_id) in [
        ("git -c remote.origin.mirror=true push origin", MIRROR),
        ("cd ../tmp/mirror && git push origin", MIRROR),
        ("git -C ../tmp/mirror push", MIRROR),
        ("git -c alias.up=push -c remote.origin.mirror=true up origin", MIRROR),
        ("git -c remote.origin.push=+HEAD:main push", FORCE),
        (
            "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=remote.origin.push GIT_CONFIG_VALUE_0=+HEAD:main git push",
            FORCE,
        ),
    ] {
        let scratch = with_remote();
        let before = branches(&scratch);
        let outcome = scratch.run(&[], push);
        assert_eq!(scratch.rules("block").first().map(|it| &**it), Some(rule_id), "{outcome:#?}");
        assert_eq!(branches(&scratch), before, "{push}");
    }
}

#[test]
fn settings_that_do_not_bear_on_a_push_leave_it_alone() {
    let scratch = with_remote();
    scratch.shell(
        "git remote add --mirror=push backup ../tmp/mirror
         git config remote.origin.push +refs/heads/main:refs/heads/main",
    );
    scratch.run(&[], "git push -q origin HEAD:refs/heads/fix && git push -qn backup").exits(0);
    assert!(branches(&scratch).contains("heads/fix"));
    scratch.run(&[], "git push origin main").says("RL-GIT-FORCE-PUSH");
    scratch.shell("git config branch.main.pushRemote backup");
    scratch.run(&[], "git push").says("RL-GIT-PUSH-MIRROR");
}

#[test]
#[ignore = "needs npm; run by cargo xtask suite"]
fn npm_is_read_as_it_reads_itself() {
    let scratch = Scratch::new();
    scratch.write("package.json", r#"{"name": "made-up", "version": "1.0.0"}"#);
    scratch.write(".npmrc", "registry=http://127.0.0.1:9\noffline=true\nupdate-notifier=false\n");
    scratch.run(&[], "npm pub").says("RL-PUBLISH-NPM");
    let rehearsal = scratch.run(&[], "npm_config_dry_run=true npm publish");
    assert!(rehearsal.exits(0).says("dry-run").stdout.contains("made-up@1.0.0"));
}
