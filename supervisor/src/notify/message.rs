//! The JSON of one announcement: `text` for Slack, and the same facts as fields for programs.

use edward_core::{Action, Decision, text};
use serde_json::{Value, json};

use super::{Subject, outgoing};

pub fn of(subject: &Subject, decision: &Decision, enforced: bool) -> Value {
    let name = subject.name.as_deref().map(outgoing);
    let workspace = outgoing(&text::path(&subject.workspace));
    let reason = outgoing(&decision.reason);
    let (id, rule, step) = (&subject.run_id, &decision.rule_id, decision.step);

    let did = match decision.action {
        Action::Block => "refused a call in",
        Action::Pause => "paused",
        Action::Resume => "resumed",
        Action::Cancel => "cancelled",
        _ => "noted something in",
    };
    let mood = if enforced { "" } else { "would have " };
    let run = name.as_ref().map_or_else(|| id.clone(), |name| format!("{name} ({id})"));
    let mut lines = vec![
        format!("edward {mood}{did} run {run} at step {step} [{rule}]"),
        reason.clone(),
        format!("Workspace: {workspace}"),
    ];
    lines.push(if decision.action == Action::Pause && enforced {
        format!("Next: edward resume {id}, or edward cancel {id}")
    } else {
        format!("Details: edward audit {id}")
    });
    json!({
        "text": slack_escape(&lines.join("\n")),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "version": 1,
        "run_id": id,
        "name": name,
        "workspace": workspace,
        "action": decision.action,
        "rule_id": rule,
        "reason": reason,
        "step": step,
        "actor": decision.actor,
        "enforced": enforced,
        "timestamp": jiff::Timestamp::now().strftime("%FT%T%.3fZ").to_string(),
    })
}

/// Slack reads `<!channel>` and `<url|label>` as markup even with formatting off.
fn slack_escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
