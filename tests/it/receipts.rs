//! Receipts, keys and `edward verify`, on real runs.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::support::cases::scene;
use crate::support::{EDWARD, Outcome, Scratch};

/// A finished run with four receipts: start, two blocks and end.
fn blocked_twice() -> (Scratch, Vec<String>) {
    let scratch = scene("mkdir é b; echo x > é/x; echo x > b/x");
    scratch.run(&[], "rm -rf é; rm -rf b; exit 0").exits(0);
    let text = scratch.read(scratch.run_folder().join("receipts.jsonl"));
    let lines: Vec<String> = text.lines().map(|line| format!("{line}\n")).collect();
    assert_eq!(lines.len(), 4, "{text}");
    (scratch, lines)
}

#[test]
fn verify_names_the_first_line_that_is_wrong() {
    let ((scratch, lines), (_other, foreign)) = (blocked_twice(), blocked_twice());
    let file = scratch.run_folder().join("receipts.jsonl");
    scratch.run(&[], "rm -rf b; exit 0");
    let sibling = scratch.read(scratch.run_folder().join("receipts.jsonl"));
    let sibling = format!("{}\n", sibling.lines().nth(1).unwrap());
    let [start, first, second, end] = [0, 1, 2, 3].map(|line| lines[line].as_str());
    for (content, code, words) in [
        ([start, first, second, end].concat(), 0, "intact: 4 receipts and the journal"),
        ([start, first, second, end.trim_end()].concat(), 0, "intact"),
        (
            [start, &first.replace("block", "watch"), second, end].concat(),
            1,
            "line 2 does not match",
        ),
        ([start, &first.replace("\"seq\":", "\"seq\": "), second, end].concat(), 1, "line 2"),
        ([&start.replace("\"seq\":", "\"seq\": "), first, second, end].concat(), 1, "line 1"),
        ([start, first, second, &end.replacen('{', "{\"step\":9,", 1)].concat(), 1, "line 4"),
        ([start, first, second, &end.replacen('{', "{\"more\":9,", 1)].concat(), 1, "line 4"),
        ([start, second, end].concat(), 1, "line 2 is not the next receipt"),
        ([first, second, end].concat(), 1, "line 1 is not the next receipt"),
        ([start, second, first, end].concat(), 1, "line 2 was reordered"),
        ([start, first, first, second, end].concat(), 1, "line 3 repeats"),
        ([start, first, &foreign[2], end].concat(), 1, "line 3 was signed by another key"),
        ([start, &sibling, second, end].concat(), 1, "line 2 comes from another chain"),
        ([start, "\n", first].concat(), 1, "line 2"),
        ([start, first, second, end, "{\"a"].concat(), 3, "cut short"),
        ([start, first, second, end, "{\"b"].concat(), 1, "line 5 follows the closing"),
        ([start, first, second].concat(), 3, "no closing"),
        ([start, first, &second[..90]].concat(), 3, "2 receipts, then a line that is cut short"),
        (String::new(), 3, "0 receipts"),
    ] {
        scratch.write(&file, &content);
        let outcome = scratch.edward(&["verify", file.to_str().unwrap()]);
        assert!(
            outcome.code == Some(code) && outcome.stdout.contains(words),
            "{words}: {outcome:#?}"
        );
    }
}

#[test]
fn the_closing_receipt_vouches_for_the_journal() {
    let (scratch, _) = blocked_twice();
    let journal = scratch.run_folder().join("journal.jsonl");
    scratch.write(&journal, scratch.read(&journal).replace("rm -rf", "ls -la"));
    let result = scratch.edward(&["verify", "--json"]).exits(1).json();
    assert_eq!((&result["line"], &result["problem"]), (&4.into(), &"journal_changed".into()));
    std::fs::remove_file(journal).unwrap();
    scratch.edward(&["verify"]).exits(1);
}

#[test]
fn receipts_verify_elsewhere_with_the_signers_key_alone() {
    let ((signer, lines), (auditor, _)) = (blocked_twice(), blocked_twice());
    auditor.write("copy.jsonl", lines.concat());
    auditor.write("signer.pem", signer.read(signer.state.join("public.pem")).replace('\n', "\r\n"));
    auditor.edward(&["verify", "copy.jsonl"]).exits(1).says("--key");
    auditor.edward(&["verify", "copy.jsonl", "--key", "signer.pem"]).exits(0);
    auditor.edward(&["verify", "--key", "signer.pem"]).exits(1);
    auditor.edward(&["verify", "--key", "copy.jsonl"]).exits(2).says("not a P-256 public key");
    auditor.edward(&["verify", "missing.jsonl"]).exits(2).says("missing.jsonl");
}

#[test]
fn racing_first_runs_share_one_private_key() {
    let scratch = Scratch::new();
    let start = || {
        let mut command = scratch.command(EDWARD);
        command.args(["run", "--", "true"]).env("EDWARD_AUDIT_LOG", scratch.root.join("all.jsonl"));
        command.stderr(Stdio::null()).spawn().unwrap()
    };
    for mut run in [(); 12].map(|()| start()) {
        assert!(run.wait().unwrap().success());
    }
    let args = ["verify", "../all.jsonl", "--key", "../state/public.pem", "--json"];
    assert_eq!(scratch.edward(&args).exits(0).json()["runs"], 12);
    let key = scratch.state.join("key/private.pem").metadata().unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);
}

#[test]
fn old_receipts_verify_after_a_rotation() {
    let scratch = scene("echo x > file");
    scratch.edward(&["keygen"]).exits(0);
    scratch.run(&["--name", "old"], "rm file").exits(0);
    let old = scratch.receipts()[0]["key_id"].clone();
    assert!(scratch.edward(&["keygen"]).exits(0).stdout.contains(old.as_str().unwrap()));
    scratch.edward(&["undo", "old"]).exits(0);
    scratch.run(&["--name", "new"], "true").exits(0);
    assert_ne!(scratch.receipts()[0]["key_id"], old);

    scratch.write(scratch.state.join("key/private.pem"), "damaged");
    scratch.run(&[], "true").exits(125).says("edward keygen");
    scratch.edward(&["keygen"]).exits(0);
    for name in ["old", "new"] {
        scratch.edward(&["verify", name]).exits(0);
    }
}

#[test]
fn a_key_in_the_environment_signs_and_is_never_stored_or_passed_on() {
    let scratch = Scratch::new();
    let pem = scratch.edward(&["keygen", "--print"]).exits(0).stdout;
    scratch.write("given.pem", &pem);
    let run = |pem: &str| {
        Outcome::of(
            scratch.command(EDWARD).args(["run", "--", "env"]).env("EDWARD_SIGNING_KEY", pem),
        )
    };
    for spelling in [pem.clone(), pem.replace('\n', "\\n"), pem.replace('\n', " ")] {
        assert!(!run(&spelling).exits(0).stdout.contains("PRIVATE"));
        scratch.edward(&["verify", "--key", "given.pem"]).exits(0);
        scratch.edward(&["verify"]).exits(0);
    }
    assert!(!scratch.state.join("key/private.pem").exists());
    assert!(!run("hunter2").exits(125).says("EDWARD_SIGNING_KEY").stderr.contains("hunter2"));
}

#[test]
fn no_secret_reaches_the_ledger() {
    let scratch = scene("mkdir a; echo x > a/x");
    let secret = format!("ghp_{}", "Ab1".repeat(12));
    scratch.run(
        &["--task", &secret],
        &format!("rm -rf a {secret}; echo token={secret} > config; exit 0"),
    );
    let found =
        scratch.shell(&format!("grep -rl {secret} \"$EDWARD_HOME\" --exclude-dir saved || true"));
    assert_eq!((found.stdout.as_str(), scratch.rules("block").len()), ("", 1));
}

#[test]
#[ignore = "needs openssl; run by cargo xtask suite"]
fn openssl_verifies_a_receipt_as_the_manual_says() {
    let (scratch, _) = blocked_twice();
    let manual = include_str!("../../docs/receipts-and-undo.md");
    let blocks = manual.split("```sh\n").map(|rest| rest.split("```").next().unwrap());
    let recipe = blocks.filter(|block| block.contains("openssl dgst")).last().unwrap();
    for line in 1..=4 {
        let setting = format!("cp {:?}/receipts.jsonl ../state/public.pem .", scratch.run_folder());
        let recipe = recipe.replace("sed -n 1p", &format!("sed -n {line}p"));
        assert_eq!(scratch.shell(&format!("{setting}\n{recipe}")).stdout, "Verified OK\n");
    }
    // The key id, and a key that openssl made.
    scratch.shell("openssl ecparam -name prime256v1 -genkey > own.pem");
    let id = scratch.shell("openssl pkey -in own.pem -pubout -outform DER | sha256sum").stdout;
    let mut run = scratch.command(EDWARD);
    Outcome::of(run.args(["run", "--", "true"]).env("EDWARD_SIGNING_KEY", scratch.read("own.pem")))
        .exits(0);
    assert_eq!(scratch.receipts()[0]["key_id"], id[..32]);
}
