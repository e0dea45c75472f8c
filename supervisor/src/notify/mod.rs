//! Tells the outside world about a run: a webhook for people, OpenTelemetry for fleets.
//!
//! Nothing here waits on the network until the run is over, and then only briefly.

mod message;
mod telemetry;
mod webhook;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use edward_core::observation::Observation;
use edward_core::{Decision, mask, text};
use telemetry::Telemetry;
use ureq::http::Uri;
use webhook::Webhook;
pub use webhook::WebhookUrl;

/// A webhook's URL is its password. `OTEL_*` stays, since agents export with it too.
pub const SECRET_VARIABLES: &[&str] = &["EDWARD_WEBHOOK"];

const TEXT_BYTES: usize = 1000;

/// The run that is spoken of.
#[derive(Clone, Debug)]
pub struct Subject {
    pub run_id: String,
    pub name: Option<String>,
    pub workspace: PathBuf,
    pub command: String,
}

pub struct Notifier {
    webhook: Option<Webhook>,
    telemetry: Option<Telemetry>,
    warnings: Vec<String>,
}

impl Notifier {
    /// Starts no thread unless there is a webhook or `OTEL_EXPORTER_OTLP_ENDPOINT` is set.
    pub fn start(subject: Subject, webhook: Option<WebhookUrl>) -> Self {
        let mut warnings = Vec::new();
        let telemetry = Telemetry::from_environment(&subject, &mut warnings);
        let telemetry = telemetry.unwrap_or_else(|error| {
            warnings.push(format!("no telemetry was sent: {error}"));
            None
        });
        let webhook = webhook.map(|url| Webhook::start(url, subject)).transpose();
        let webhook = webhook.unwrap_or_else(|error| {
            warnings.push(format!("nothing was sent to the webhook: {error}"));
            None
        });
        Self { webhook, telemetry, warnings }
    }

    pub fn decision(&self, decision: &Decision, enforced: bool) {
        if let Some(webhook) = &self.webhook {
            webhook.announce(decision, enforced);
        }
        if let Some(telemetry) = &self.telemetry {
            telemetry.decision(decision, enforced);
        }
    }

    pub fn observation(&self, observation: &Observation) {
        if let Some(telemetry) = &self.telemetry {
            telemetry.observation(observation);
        }
    }

    /// Gives what is unsent a moment to leave, and returns what the person should be told.
    pub fn finish(&self, exit_code: u8) -> Vec<String> {
        let telemetry = self.telemetry.as_ref().and_then(|telemetry| telemetry.finish(exit_code));
        let webhook = self.webhook.as_ref().and_then(Webhook::finish);
        self.warnings.iter().cloned().chain(telemetry).chain(webhook).collect()
    }
}

/// Text as it may leave the machine: masked, on one line, and short.
fn outgoing(text: &str) -> String {
    text::clip(&text::printable(&mask::secrets(text)), TEXT_BYTES).into_owned()
}

/// A client that is made on first use, so that reading the trusted roots delays no run's start.
#[derive(Debug, Default)]
struct LazyAgent(OnceLock<ureq::Agent>);

impl LazyAgent {
    fn get(&self, target: &Uri, timeout: Duration) -> Result<&ureq::Agent, ureq::Error> {
        if let Some(agent) = self.0.get() {
            return Ok(agent);
        }
        let config = edward_http::config_for(target)?.timeout_global(Some(timeout));
        Ok(self.0.get_or_init(|| config.build().into()))
    }
}
