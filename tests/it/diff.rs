//! `edward diff`, on real runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::support::cases::{COMMIT, scene};
use crate::support::tree::snapshot;
use crate::support::{EDWARD, Scratch};

const PROJECT: &str = r"mkdir -p src/deep; seq 40 > src/a.c; echo two > src/deep/b.c; : > empty
    printf 'one\r\ntwo\r\n' > dos; printf 'caf\351\nend' > latin; echo x > 'a name'; echo x > tool
    ln -s src/a.c link; echo log > log; echo '*.log' > .gitignore";
const EDITS: &str = r#"sed -i '3s/.*/three/; 30d' src/a.c; mv src/deep lib; rm empty; : > nothing
    printf 'one\r\n2\r\n' > dos; printf '\nmore\351' >> latin; mv 'a name' 'another "name"'
    chmod +x tool; ln -sf tool link; echo more >> log; echo ignored > out.log
    echo x > brief; rm brief; echo x > "$TMPDIR/scratch"; echo odd > "$(printf 'new\nline')""#;

fn diff(scratch: &Scratch, args: &[&str]) -> String {
    scratch.edward(&[&["diff"], args].concat()).exits(0).stdout
}

fn files(scratch: &Scratch) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut files = snapshot(&scratch.workspace);
    files.retain(|path, _| !scratch.path(path).is_dir());
    files
}

#[track_caller]
fn check_applies(apply: &str) {
    let scratch = scene(PROJECT);
    scratch.allows(&[], EDITS);
    let after = files(&scratch);
    scratch.shell(&format!("'{EDWARD}' diff > ../patch; '{EDWARD}' undo"));
    scratch.shell(&format!("'{EDWARD}' diff | cmp - ../patch >&2; {apply} < ../patch"));
    assert_eq!(files(&scratch), after);
}

#[test]
fn git_applies_the_diff_and_an_undo_does_not_change_it() {
    check_applies("git apply");
}

#[test]
#[ignore = "needs patch"]
fn patch_applies_the_diff() {
    check_applies("patch -p1 --binary");
}

#[test]
fn a_step_and_an_earlier_run_show_only_their_own_changes() {
    let scratch = scene("echo 0 > f");
    let script = "sh -c 'echo 1 > f'; sh -c 'echo 2 > f; echo made > g'; sh -c 'echo 3 > f'; :";
    scratch.run(&["--name", "first"], script).exits(0);
    scratch.allows(&[], "echo later > f; rm g; echo later > h");
    let change =
        |from, to| format!("diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-{from}\n+{to}\n");
    let made =
        "diff --git a/g b/g\nnew file mode 100644\n--- /dev/null\n+++ b/g\n@@ -0,0 +1 @@\n+made\n";
    assert_eq!(diff(&scratch, &["first"]), change(0, 3) + made);
    assert_eq!(diff(&scratch, &["first", "--step", "2"]), change(1, 2) + made);
    assert_eq!(diff(&scratch, &["first", "--step", "3"]), change(2, 3));
    let stat = " f | +1 -1\n g | +1 -0\n 2 files changed, 2 insertions(+), 1 deletion(-)\n";
    assert_eq!(diff(&scratch, &["first", "--stat"]), stat);
    scratch.edward(&["diff", "first", "--step", "9"]).exits(2).says("no step 9");
    scratch.shell("echo mine >> h");
    scratch.edward(&["diff"]).exits(0).says("something else has changed h");
}

#[test]
fn what_cannot_be_shown_is_named_and_the_rest_still_applies() {
    let scratch = scene(&format!(
        "echo API_TOKEN=q7Zp2LmX9vKd41Rt > .env; echo old > text; echo x > key; {COMMIT}
         truncate -s 1G large"
    ));
    let script = r"cp .env copy; echo OTHER=1 >> .env; printf 'a\0b' > image; echo new > text
        chmod 600 key; git branch topic; printf x 1<> large";
    scratch.allows(&["--allow", "FS-SECRET-FILE"], script);
    let said = diff(&scratch, &[]);
    for line in [
        "Git reference refs/heads/topic",
        "Secret file .env was changed",
        "Secret file copy was made",
        "Binary file image was made",
        "File large was changed, but no copy of it was kept",
        "The mode of key went from 644 to 600",
    ] {
        assert!(said.contains(line), "no {line:?} in {said}");
    }
    assert!(!said.contains("q7Zp2"), "{said}");
    scratch.shell(&format!("'{EDWARD}' diff | git apply -R"));
    assert_eq!(scratch.read("text"), "old\n");
}

#[test]
fn secrets_are_masked_and_control_characters_escaped() {
    let scratch = scene("echo API_TOKEN=q7Zp2LmX9vKd41Rt > .env; echo B=2 >> .env");
    let script = r#". ./.env; echo "call with $API_TOKEN" > notes; printf 'a\033[2Jb\n' > "$(printf 'x\033')""#;
    scratch.allows(&[], script);
    let outcome = scratch.edward(&["diff"]).exits(0).says("masked or escaped in 2 files");
    assert!(outcome.stdout.contains("+call with [masked]"), "{outcome:#?}");
    assert!(!outcome.stdout.contains('\x1b') && !diff(&scratch, &["--stat"]).contains('\x1b'));
}
