//! The keys of the Python edward-guard that have another name here, or no meaning.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::document::Document;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scorer {
    enabled: Option<bool>,
    base_url: Option<IgnoredAny>,
    backend: Option<IgnoredAny>,
    timeout_seconds: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    webhook_url: Option<String>,
    stderr_banner: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Intervention {
    cooldown_seconds: Option<IgnoredAny>,
    auto_resume_seconds: Option<IgnoredAny>,
    wait_approval_seconds: Option<IgnoredAny>,
    approval_host: Option<IgnoredAny>,
    approval_port: Option<IgnoredAny>,
}

const JUDGE: &str = "use `judge.backend`, or --judge onnx:DIR or --judge URL for a large model";
const RESUME: &str = "approve with `edward resume`";
const PAUSE: &str = "a pause loses nothing; use `preset` and `triggers` to say when it comes";

/// Carries over what has a meaning here, and says what to use for the rest.
pub fn translate(document: &mut Document) -> Vec<String> {
    if document.scorer.enabled == Some(false) {
        document.judge.backend.get_or_insert_with(|| "none".to_owned());
    }
    let webhook_url = document.notify.webhook_url.take().filter(|url| !url.is_empty());
    document.webhook = document.webhook.take().or(webhook_url);

    let Document { scorer, notify, intervention, .. } = &*document;
    let keys = [
        ("session_dir", document.session_dir, "set EDWARD_HOME"),
        (
            "receipts",
            document.receipts,
            "receipts are always written; check them with `edward verify`",
        ),
        ("pareto_intervention", document.pareto_intervention, PAUSE),
        ("deferral_enabled", document.deferral_enabled, PAUSE),
        ("deferral_max_waits", document.deferral_max_waits, PAUSE),
        ("deferral_horizon_seconds", document.deferral_horizon_seconds, PAUSE),
        ("scorer.base_url", scorer.base_url, JUDGE),
        ("scorer.backend", scorer.backend, JUDGE),
        ("scorer.timeout_seconds", scorer.timeout_seconds, "use `judge.timeout`"),
        ("notify.stderr_banner", notify.stderr_banner, "set EDWARD_VERBOSITY"),
        ("intervention.cooldown_seconds", intervention.cooldown_seconds, PAUSE),
        ("intervention.auto_resume_seconds", intervention.auto_resume_seconds, "use --auto-resume"),
        (
            "intervention.wait_approval_seconds",
            intervention.wait_approval_seconds,
            "use --pause-timeout",
        ),
        ("intervention.approval_host", intervention.approval_host, RESUME),
        ("intervention.approval_port", intervention.approval_port, RESUME),
    ];
    let mut groups: Vec<(Vec<&str>, &str)> = Vec::new();
    for (key, _, advice) in keys.into_iter().filter(|(_, value, _)| value.is_some()) {
        match groups.iter_mut().find(|group| group.1 == advice) {
            Some(group) => group.0.push(key),
            None => groups.push((vec![key], advice)),
        }
    }
    let warning = |(keys, advice): (Vec<&str>, &str)| {
        format!("ignoring {} of the Python edward-guard: {advice}", keys.join(", "))
    };
    groups.into_iter().map(warning).collect()
}
