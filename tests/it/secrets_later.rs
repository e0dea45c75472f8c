//! Secrets that only the run knew stay masked afterwards.

use crate::support::cases::scene;
use crate::support::tree::snapshot;
use crate::support::{EDWARD, Outcome};

#[test]
fn a_later_diff_masks_what_the_run_knew() {
    let secrets = ["copperFinch3302", "silverHeron4410", "amberWren5521", "9137"];
    let scratch = scene("printf 'API_TOKEN=silverHeron4410\\nPIN=9137\\n' > .env");
    let script = r#"echo "plain $DB_PASSWORD" > inherited; . ./.env; echo "$API_TOKEN" > loaded
        cp .env copy; export NEW_PASSWORD=$(printf 'amber%s5521' Wren); /bin/echo $NEW_PASSWORD > made"#;
    let mut edward = scratch.command(EDWARD);
    edward
        .env("DB_PASSWORD", secrets[0])
        .args(["run", "--judge", "none", "--", "sh", "-c", script]);
    Outcome::of(&mut edward).exits(0);
    scratch.shell("echo API_TOKEN=rotated-since > .env; echo more >> inherited");

    let diff = scratch.edward(&["diff"]).exits(0).stdout;
    assert!(diff.contains("+plain [masked]") && diff.contains("Secret file copy"), "{diff}");
    assert!(secrets.iter().all(|secret| !diff.contains(secret)), "{diff}");
    for (path, (_, content)) in snapshot(&scratch.state) {
        let content = String::from_utf8_lossy(&content);
        assert!(secrets[..3].iter().all(|secret| !content.contains(secret)), "{path:?}");
    }
}
