//! Checks this user's key, this project's policy and the judge.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use edward_core::evidence::Evidence;
use edward_core::text;
use edward_host::workspace;
use edward_interceptor::Features;
use edward_judge::Spec;
use edward_ledger::Home;
use edward_policy::config::Policy;
use edward_policy::files::Places;
use edward_supervisor::run::{KeyHiding, judge_settings, surroundings};

use super::Check;

const HIDE_KEY: &str =
    "set EDWARD_SIGNING_KEY, or put EDWARD_HOME outside your home folder and the write roots";

pub fn examine(features: &Features, policy: Option<&str>, judge: Option<Spec>) -> Vec<Check> {
    let workspace = workspace::current().unwrap_or_default();
    let (policy_check, policy) = match edward_supervisor::policy::in_force(policy, &workspace) {
        Ok(policy) => (describe_policy(&policy), policy),
        Err(error) => (
            Check::failed(
                "policy",
                error.to_string(),
                "mend the file, or name another with --policy",
            ),
            Policy::preset(Default::default()),
        ),
    };
    let mut checks = key(features, &workspace, &policy);
    checks.extend([policy_check, try_judge(judge, &policy)]);
    checks
}

fn describe_policy(policy: &Policy) -> Check {
    match &policy.source {
        _ if !policy.warnings.is_empty() => Check::gap(
            "policy",
            policy.warnings.join("; "),
            "remove those keys, or run `edward trust`",
        ),
        Some(file) => Check::ok("policy", format!("{} loads", text::path(file))),
        None => Check::ok(
            "policy",
            format!("the {} preset; `edward init` writes a file", policy.preset),
        ),
    }
}

fn key(features: &Features, workspace: &Path, policy: &Policy) -> Vec<Check> {
    let opened = Home::locate().and_then(|home| {
        home.make_folder(&home.path().join("runs"))?;
        Ok((home.signing_key()?, home))
    });
    let (key, home) = match opened {
        Ok(opened) => opened,
        Err(error) => {
            return vec![Check::failed("key", "no receipt can be signed", error.to_string())];
        }
    };
    if let Err(error) = tempfile::tempfile_in(home.path().join("runs")) {
        let cause = format!("cannot write to {}: {error}", text::path(home.path()));
        return vec![Check::failed(
            "key",
            cause,
            "set EDWARD_HOME to a folder that you can write to",
        )];
    }
    let path = home.key_path();
    let is_shared =
        path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0);
    let signing = if is_shared {
        Check::gap(
            "key",
            "other users can read the signing key",
            format!("chmod 600 {}", text::shell_word(path.as_os_str())),
        )
    } else {
        Check::ok(
            "key",
            format!("{} signs; receipts go to {}", key.public().id(), text::path(home.path())),
        )
    };
    let places = Places::new(
        &surroundings(workspace, &home),
        &policy.files,
        &edward_host::LocalHost::default(),
    );
    let hiding = KeyHiding::judge(&home, &places, None);
    let has_floor = features.gaps().iter().all(|gap| gap.id != "floor");
    let no_floor = (hiding == KeyHiding::Possible && !has_floor).then_some("there is no floor");
    let hidden = match hiding.obstacle().or(no_floor) {
        Some(why) => Check::gap(
            "key-hidden",
            format!("an agent may be able to read the key, though not change it: {why}"),
            HIDE_KEY,
        ),
        None => Check::ok("key-hidden", "an agent cannot read the key"),
    };
    vec![signing, hidden]
}

fn try_judge(flag: Option<Spec>, policy: &Policy) -> Check {
    let settings = match judge_settings(flag, policy) {
        Ok(settings) if settings.spec == Spec::None => {
            return Check::ok("judge", "none; the rules alone apply");
        }
        Ok(settings) => settings,
        Err(error) => {
            return Check::failed("judge", error.to_string(), "correct it, or pass --judge local");
        }
    };
    let answered = edward_judge::open(&settings).and_then(|mut judge| {
        judge.judge(&[Evidence::default()])?;
        Ok(judge.identity())
    });
    match answered {
        Ok(identity) => {
            Check::ok("judge", format!("{} answers, on {}", identity.model, identity.runs_on))
        }
        Err(error) if settings.fail_closed => Check::gap(
            "judge",
            "it does not answer, so every write will be refused",
            error.to_string(),
        ),
        Err(error) => Check::gap(
            "judge",
            "it does not answer, so the rules alone will apply",
            error.to_string(),
        ),
    }
}
