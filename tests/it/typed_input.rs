//! What a person types is read as it was meant, or refused with the cause.

use crate::support::Scratch;

#[test]
fn an_amount_that_could_mean_two_things_is_refused() {
    let scratch = Scratch::new();
    scratch.run(&["--max-tokens", "1,5m"], "touch ran").exits(2).says("1.5m");
    scratch.run(&["--max-time", "30M"], "touch ran").exits(2).says("minutes or months");
    assert!(!scratch.exists("ran"));
    scratch.edward(&["gc", "--older-than", "2"]).exits(2).says("unit");
    scratch.edward(&["gc", "--max-size", "5"]).exits(2).says("unit");
}

#[test]
fn a_leading_slash_protects_the_top_of_the_workspace() {
    let scratch = Scratch::new();
    for policy in ["files: {protected: [/records]}", "deny: {paths: [/records/]}"] {
        scratch.write("edward-rules.yaml", policy);
        scratch.write("records/a", "kept");
        scratch.write("src/records/a", "old");
        scratch.run(&[], "echo new > src/records/a; (: > records/a); :").exits(0);
        assert_eq!([scratch.read("records/a"), scratch.read("src/records/a")], ["kept", "new\n"]);
    }
    scratch.edward(&["check", "cat records/a"]).exits(4);

    scratch.write("edward-rules.yaml", "allowed_paths: [/records]");
    scratch.run(&[], ":").exits(2).says("write `records`");
}

#[test]
fn blanks_that_no_editor_shows_change_nothing() {
    let scratch = Scratch::new();
    for entry in ["make\u{a0}deploy", "make deploy\u{a0}", "\u{200b}make\u{202f}deploy"] {
        scratch.write("edward-rules.yaml", format!("deny:\n\u{a0} commands:\n  - {entry}\n"));
        scratch.edward(&["check", "make deploy"]).exits(4);
    }
}
