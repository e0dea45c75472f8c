//! The workspace's policy file over a named one, and `edward trust`.

use crate::support::{EDWARD, Scratch};

const LOOSENS: &str = "allow: {commands: [terraform destroy]}\n";

#[test]
fn the_workspaces_file_tightens_a_named_policy() {
    let scratch = Scratch::new();
    let base = scratch.root.join("base.yaml");
    scratch.write(&base, "deny: {commands: [docker]}\nallow: {rules: [RL-DROPDB]}\ntoken_budget: 100\nallowed_paths: [src]\n");
    scratch.write(
        "edward-rules.yaml",
        format!("{LOOSENS}deny: {{commands: [make]}}\nlevels: {{RL-DROPDB: block}}\ntoken_budget: 0\nallowed_paths: [src/a, docs]\n"),
    );
    let base = base.to_str().unwrap();
    for command in ["docker ps", "make", "dropdb shop", "terraform destroy"] {
        let outcome = scratch.edward(&["check", "--policy", base, command]);
        assert_ne!(outcome.says("allow.commands, token_budget, allowed_paths").code, Some(0));
    }
    scratch.edward(&["check", "--policy", "aggressive", "make"]).exits(4);
    scratch.shell("mkdir -p src/a docs");
    for (file, code) in [("src/a/1", 0), ("src/1", 76), ("docs/1", 76), ("edward-rules.yaml", 76)] {
        scratch.run(&["--policy", base, "--fail-on-block"], &format!(": >> {file}")).exits(code);
    }

    let settings = scratch.edward(&["rules", "--policy", base, "--settings", "--json"]).json();
    let budgets = settings.as_array().unwrap().iter().filter(|it| it["key"] == "token_budget");
    let budgets: Vec<_> = budgets.map(|it| (it["source"] == base, it["ignored"] == true)).collect();
    assert_eq!(budgets, [(true, false), (false, true)]);
    let rule = scratch.edward(&["rules", "--policy", base, "RL-DROPDB", "--json"]).json();
    assert_eq!(rule["source"], scratch.path("edward-rules.yaml").to_str().unwrap());
}

#[test]
fn trust_lasts_while_the_content_does() {
    let scratch = Scratch::new();
    let is_allowed = || scratch.edward(&["check", "terraform destroy"]).code == Some(0);
    scratch.edward(&["trust"]).exits(2).says("edward init");
    scratch.write("edward-rules.yaml", LOOSENS);
    assert!(!is_allowed());
    scratch.edward(&["trust"]).exits(0);
    assert!(is_allowed());
    scratch.write("edward-rules.yaml", format!("{LOOSENS}# changed\n"));
    assert!(!is_allowed());
    scratch.edward(&["trust"]).exits(0);
    scratch.edward(&["trust", "--revoke"]).exits(0);
    assert!(!is_allowed());
}

#[test]
fn no_supervised_process_gains_trust() {
    let scratch = Scratch::new();
    scratch.write("edward-rules.yaml", LOOSENS);
    scratch.edward(&["trust"]).exits(0);
    scratch.shell("mv $EDWARD_HOME/trust $TMPDIR/trust");
    for options in [&[][..], &["--observe"], &["--ask"], &["--allow-file", "../state/trust"]] {
        scratch.run(options, &format!("{EDWARD} trust")).exits(2).says("a person must");
        for forgery in ["cp -r", "mv", "ln -s"] {
            let outcome = scratch.run(options, &format!("{forgery} $TMPDIR/trust $EDWARD_HOME/"));
            assert!(!scratch.exists(scratch.state.join("trust")), "{outcome:#?}");
        }
    }
}

#[test]
fn more_regenerable_names_keep_the_built_in_ones() {
    let scratch = Scratch::new();
    scratch.write("edward-rules.yaml", "files: {extra_regenerable: [baked]}");
    scratch.shell("mkdir baked dist; touch baked/a dist/a");
    scratch.run(&["--fail-on-block"], "rm -r baked").exits(76);
    scratch.edward(&["trust"]).exits(0);
    scratch.run(&["--fail-on-block"], "rm -r baked dist").exits(0);
}
