//! No secret reaches anything that edward stores, sends or prints.

use crate::support::endpoint::Endpoint;
use crate::support::{EDWARD, Outcome, Scratch};

const PASSWORD: &str = "plum's tart&7/cream";
/// The part of `PASSWORD` that every quoting and encoding leaves as it is.
const TELLTALE: &str = "cream";

/// All of the state folder but the saved files, which undo needs whole, and each form of the audit.
fn records(scratch: &Scratch) -> String {
    let stored = scratch.shell(r#"find "$EDWARD_HOME" -name '*.json*' -type f -exec cat {} +"#);
    let page = scratch.root.join("report.html");
    let audit = scratch.edward(&["audit", "--json", "--html", page.to_str().unwrap()]).exits(0);
    [stored.stdout, audit.stdout, scratch.read(page)].concat()
}

#[track_caller]
fn assert_lacks(text: &str, secret: &str) {
    let leak = text.lines().find(|line| line.contains(secret));
    assert_eq!(leak, None, "{secret} is on record");
}

#[test]
fn a_value_from_the_environment_is_masked_in_every_sink() {
    let (scratch, webhook, collector) =
        (Scratch::new(), Endpoint::always(200), Endpoint::always(200));
    scratch.write(format!("{}/file", PASSWORD.replace('/', "%2F")), "the user's");
    let script =
        r#"env true "$REGISTRY_PASSWORD"; git push --force "$REGISTRY_PASSWORD"; rm -r plum*"#;
    let mut command = scratch.command(EDWARD);
    command.env("REGISTRY_PASSWORD", PASSWORD).env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    command.args(["run", "--webhook", &webhook.url, "--result", "result.json", "--task", PASSWORD]);
    let run = Outcome::of(command.args(["--", "sh", "-c", script, PASSWORD])).says("[masked]");

    let mut check = scratch.command(EDWARD);
    check.env("REGISTRY_PASSWORD", PASSWORD).arg("check");
    Outcome::of(check.arg(format!("git push --force \"{PASSWORD}\""))).exits(1);

    assert_lacks(&records(&scratch), TELLTALE);
    assert_lacks(&scratch.read("result.json"), TELLTALE);
    run.stderr
        .lines()
        .filter(|it| it.starts_with("edward"))
        .for_each(|it| assert_lacks(it, TELLTALE));
    for endpoint in [webhook, collector] {
        let sent: Vec<u8> = endpoint.received().into_iter().flat_map(|it| it.body).collect();
        let sent = String::from_utf8_lossy(&sent);
        assert!(sent.contains("[masked]"), "{sent}");
        assert_lacks(&sent, TELLTALE);
    }
}

#[test]
fn a_value_from_a_secret_file_is_masked_however_deep_the_file_lies() {
    let scratch = Scratch::new();
    scratch.shell("seq 300 | xargs mkdir");
    scratch.write("services/api/config/.env", "UPSTREAM=correct-horse-battery\nMODE=production\n");
    let script = ". services/api/config/.env; env true $UPSTREAM $MODE; git push -f $UPSTREAM; :";
    scratch.run(&[], script).exits(0);
    let records = records(&scratch);
    assert_lacks(&records, "correct-horse");
    assert!(records.contains("true [masked] production"), "{records}");
}

#[test]
fn no_diff_is_kept_of_a_secret_file_or_of_its_copy() {
    let scratch = Scratch::new();
    scratch.write(".env", "PIN=q4z1\nDOOR=w8y3\n");
    scratch.write("notes.txt", "before\n");
    let script = "cp .env .env.bak; cp .env saved.txt; grep PIN .env | tee part.txt >/dev/null
                  cat .env >> notes.txt; echo NEW=k7j2 | tee new.env >/dev/null; cp new.env other.txt
                  echo plain | tee plain.txt; cat plain.txt";
    scratch.run(&["--task", "copy the settings"], script).exits(0);
    let journal = scratch.read(scratch.run_folder().join("journal.jsonl"));
    let diffs: String = journal.lines().filter(|line| line.contains("file_edited")).collect();
    for value in ["q4z1", "w8y3", "k7j2"] {
        assert_lacks(&diffs, value);
    }
    assert!(diffs.contains("+plain") && diffs.contains("saved.txt"), "{diffs}");
}

#[test]
fn the_body_of_a_key_is_masked_in_the_context_of_a_diff() {
    let scratch = Scratch::new();
    let body = format!("  {}\n", "Qw3r".repeat(16)).repeat(4);
    let key =
        format!("  -----BEGIN PRIVATE KEY-----\n{body}  Zx9y==\n  -----END PRIVATE KEY-----\n");
    scratch.write("values.yaml", format!("tls: |\n{key}replicas: 1\n"));
    scratch.run(&[], "sed -i s/1/2/ values.yaml; :").exits(0);
    let records = records(&scratch);
    assert!(records.contains("+replicas: 2"), "{records}");
    assert_lacks(&records, "Qw3r");
    assert_lacks(&records, "Zx9y");
}
