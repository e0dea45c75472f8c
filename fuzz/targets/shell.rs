//! Any text gets a verdict, broken text is never allowed, and a shell around it never weakens it.

#![no_main]

use std::ffi::OsString;
use std::path::Path;

use edward_core::Exec;
use edward_core::host::EmptyHost;
use edward_policy::rules::{NoProcess, RuleSet, Verdict};
use edward_policy::shell;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let rules = RuleSet::default();
    let verdict = rules.check(text).verdict;
    assert!(verdict != Verdict::Allow || shell::commands(text).is_ok());
    let wrapped = format!("env sh -c -- '{}'", text.replace('\'', r"'\''"));
    assert!(rules.check(&wrapped).verdict >= verdict);

    let nowhere = Path::new("/nonexistent");
    for argv in [vec!["sh", "-c", text], text.split(' ').collect()] {
        let argv = argv.into_iter().map(OsString::from).collect();
        rules.check_exec(
            &Exec { program: nowhere.join("x"), argv, cwd: nowhere.into() },
            nowhere,
            &NoProcess,
            &EmptyHost,
        );
    }
});
