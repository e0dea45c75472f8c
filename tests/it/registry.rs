//! `edward rules` knows every id that edward emits.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use edward_core::StepId;
use edward_core::nine::{Anomaly, State};
use edward_judge::Fault;
use serde_json::Value;

use crate::support::Scratch;

/// Spelt like rule ids. The meter's warnings reach a receipt as `BUDGET-UNMEASURED`.
const OTHER_WORDS: [&str; 7] = ["HOME", "METER-", "SHA-", "UNIX-", "UTF-", "DRIFT", "JUMP"];

fn listed() -> Vec<Value> {
    let rules = Scratch::new().edward(&["rules", "--json"]).exits(0).json();
    rules.as_array().unwrap().clone()
}

fn sources(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        match path.file_stem().and_then(|name| name.to_str()) {
            Some("tests") => {}
            _ if path.extension().is_some_and(|it| it == "rs") => found.push(path),
            _ => sources(&path, found),
        }
    }
}

/// The string literals of a source file that may be rule ids, or templates of them.
fn ids_in(source: &str) -> impl Iterator<Item = &str> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let decides = code.contains("Decision::new(");
    code.split('"').filter(move |text| {
        let start = text.strip_suffix("{}").unwrap_or(text);
        start.starts_with(|it: char| it.is_ascii_uppercase())
            && start.chars().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '-')
            && start.len() > 3
            && !text.ends_with('-')
            && (start.contains('-') || decides)
    })
}

#[test]
fn every_id_in_the_source_is_registered() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut files = Vec::new();
    sources(&root.join("src"), &mut files);
    for member in fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()) {
        if !member.ends_with("xtask") {
            sources(&member.join("src"), &mut files);
        }
    }
    let mut emitted = BTreeSet::new();
    for file in files.iter().filter(|file| !file.ends_with("registry.rs")) {
        emitted.extend(ids_in(&fs::read_to_string(file).unwrap()).map(str::to_owned));
    }
    emitted.retain(|id| !OTHER_WORDS.iter().any(|start| id.starts_with(start)));

    let spell =
        |family: &str, name: &str| format!("{family}-{}", name.replace('_', "-").to_uppercase());
    assert!(emitted.remove("JUDGE-{}") && emitted.remove("NINE-{}"));
    let faults = Fault::ALL.map(Fault::name).into_iter().chain(["objection"]);
    emitted.extend(faults.map(|name| spell("JUDGE", name)));
    let findings = [
        Anomaly::Unauthorized,
        Anomaly::NoCitations,
        Anomaly::RiskHit,
        Anomaly::Jump { from: StepId(0), distance: 0 },
        Anomaly::Drift { opening: State::default(), distance: 0 },
    ];
    emitted.extend(findings.map(|finding| spell("NINE", finding.name())));

    let registered: BTreeSet<_> =
        listed().iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect();
    let unknown: Vec<_> = emitted.difference(&registered).collect();
    assert!(unknown.is_empty(), "add {unknown:?} to policy/src/rules/registry.rs");
    let stale: Vec<_> = registered.difference(&emitted).collect();
    assert!(stale.is_empty(), "nothing emits {stale:?}");
}

#[test]
fn each_rule_has_a_kind_a_level_and_a_safer_way() {
    for rule in listed() {
        for field in ["kind", "category", "level", "description", "safer_way"] {
            assert!(!rule[field].as_str().unwrap().is_empty(), "{field} of {rule}");
        }
    }
    let rule =
        Scratch::new().edward(&["rules", "judge-test-manipulation", "--json"]).exits(0).json();
    assert_eq!((&rule["kind"], &rule["can_be_off"]), (&"judge".into(), &false.into()));
}

#[test]
fn allow_names_the_setting_of_a_rule_that_it_cannot_switch_off() {
    let scratch = Scratch::new();
    for (id, setting) in [
        ("BUDGET-TOKENS", "--max-tokens"),
        ("JUDGE-OBJECTION", "--judge none"),
        ("SHARED-WRITE", "`shared_writes`"),
    ] {
        scratch.run(&["--allow", id], "touch ran").exits(2).says(setting);
        assert!(scratch.edward(&["rules", id]).exits(0).stdout.contains(setting));
    }
    assert!(!scratch.exists("ran"));
}
