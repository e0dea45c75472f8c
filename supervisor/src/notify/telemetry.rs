//! Exports a run as one trace over OTLP/HTTP: a span for the run, and for each step,
//! connection and decision.

use std::collections::BTreeMap;
use std::env;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use edward_core::net::Contact;
use edward_core::observation::{Observation, Usage};
use edward_core::{Action, Decision, StepId, text};
use opentelemetry::trace::{Span as _, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span};
use parking_lot::Mutex;
use serde::Serialize;

use super::{LazyAgent, Subject, outgoing};

const TIMEOUT: Duration = Duration::from_secs(5);
/// How long a finished run waits for its last spans to leave.
const LAST_WAIT: Duration = Duration::from_millis(500);
const OPEN_STEP_LIMIT: usize = 1024;
const USAGE_KEYS: [&str; 4] = [
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.output_tokens",
];

pub struct Telemetry {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    run: Context,
    failure: Arc<Mutex<Option<String>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open_steps: BTreeMap<StepId, Span>,
    steps: u64,
    tokens: u64,
    cost_micro_usd: u64,
    /// In the order of [`USAGE_KEYS`].
    usage: [u64; 4],
}

impl State {
    fn count(&mut self, usage: &Usage, combine: fn(u64, u64) -> u64) {
        self.tokens = combine(self.tokens, usage.tokens());
        self.cost_micro_usd = combine(self.cost_micro_usd, usage.cost_micro_usd.unwrap_or(0));
        // The conventions count cached input within the input.
        let Usage { cached_input, cache_write, output, .. } = *usage;
        let counts = [usage.tokens() - output, cached_input, cache_write, output];
        for (sum, count) in self.usage.iter_mut().zip(counts) {
            *sum = combine(*sum, count);
        }
    }
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The variable for traces, or else the general one, with its value in lower case.
fn exporter_setting(suffix: &str) -> Option<(String, String)> {
    ["OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_"].into_iter().find_map(|prefix| {
        let name = format!("{prefix}{suffix}");
        setting(&name).map(|value| (name, value.trim().to_lowercase()))
    })
}

/// The exporter reads the compression itself, but passes over what it cannot do in silence.
fn protocol(warnings: &mut Vec<String>) -> Protocol {
    if let Some((name, value)) = exporter_setting("COMPRESSION")
        && !["gzip", "none"].contains(&value.as_str())
    {
        warnings.push(format!("{name} was ignored: edward can do gzip or none, not {value:?}"));
    }
    match exporter_setting("PROTOCOL") {
        Some((_, value)) if value == "http/json" => Protocol::HttpJson,
        Some((name, value)) if value != "http/protobuf" => {
            warnings.push(format!(
                "{name} is {value:?}, which edward does not speak, so it sent http/protobuf; name \
                 the collector's HTTP port, usually 4318, in OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
            ));
            Protocol::HttpBinary
        }
        _ => Protocol::HttpBinary,
    }
}

impl Telemetry {
    pub fn from_environment(
        subject: &Subject,
        warnings: &mut Vec<String>,
    ) -> anyhow::Result<Option<Self>> {
        let endpoint = setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            .or_else(|| setting("OTEL_EXPORTER_OTLP_ENDPOINT"));
        let is = |name, value: &str| setting(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
        let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        let Some(endpoint) = endpoint.filter(|_| !is_off) else { return Ok(None) };
        // The exporter would fall back to its default address.
        ensure!(
            endpoint.parse::<super::WebhookUrl>().is_ok() && endpoint.trim() == endpoint,
            "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL that starts with https:// or http://"
        );

        let failure = Arc::default();
        let client = Client { agent: LazyAgent::default(), failure: Arc::clone(&failure) };
        // With retries, a collector that refuses connections would delay every run's exit.
        let exporter = SpanExporter::builder().with_http().with_http_client(client);
        let exporter = exporter.with_protocol(protocol(warnings));
        let exporter = exporter.with_retry_policy(RetryPolicy::disabled()).build()?;
        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let attributes = setting("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        if setting("OTEL_SERVICE_NAME").is_none() && !attributes.contains("service.name=") {
            resource = resource.with_service_name("edward");
        }
        let provider = SdkTracerProvider::builder().with_resource(resource.build());
        let provider = provider.with_batch_exporter(exporter).build();
        let tracer = provider.tracer("edward");

        let mut run = tracer.start("edward.run");
        run.set_attributes([
            KeyValue::new("gen_ai.operation.name", "invoke_agent"),
            KeyValue::new("gen_ai.conversation.id", subject.run_id.clone()),
            KeyValue::new("edward.run.id", subject.run_id.clone()),
            KeyValue::new("edward.workspace", outgoing(&text::path(&subject.workspace))),
            KeyValue::new("edward.command", outgoing(&subject.command)),
        ]);
        let name = subject.name.as_deref();
        run.set_attributes(name.map(|name| KeyValue::new("edward.run.name", outgoing(name))));
        let run = Context::new().with_span(run);
        Ok(Some(Self { provider, tracer, run, failure, state: Mutex::default() }))
    }

    pub fn observation(&self, observation: &Observation) {
        let mut state = self.state.lock();
        match observation {
            Observation::AgentStarted { profile } => {
                let keys = ["edward.agent", "gen_ai.agent.name"];
                self.run.span().set_attributes(keys.map(|key| KeyValue::new(key, profile.clone())));
            }
            Observation::StepStarted { step, kind, command } => {
                let mut span = self.tracer.start_with_context("edward.step", &self.run);
                span.set_attributes([
                    number("edward.step", step.0),
                    word("edward.step.kind", kind),
                    KeyValue::new("gen_ai.operation.name", "execute_tool"),
                    word("gen_ai.tool.name", kind),
                    KeyValue::new("edward.command", outgoing(command)),
                ]);
                state.steps += 1;
                state.open_steps.insert(*step, span);
                if state.open_steps.len() > OPEN_STEP_LIMIT {
                    state.open_steps.pop_first();
                }
            }
            Observation::StepEnded { step, status, .. } => {
                if let (Some(mut span), Some(status)) = (state.open_steps.remove(step), status) {
                    let code = i64::from(status.shell_code());
                    span.set_attribute(KeyValue::new("process.exit.code", code));
                }
            }
            Observation::Connected(contact) => self.connection(&state, contact),
            Observation::Usage(usage) => state.count(usage, u64::saturating_add),
            Observation::UsageWithdrawn(usage) => state.count(usage, u64::saturating_sub),
            _ => {}
        }
    }

    /// Under the step's span while that is open, and else under the run's.
    fn span_in(&self, state: &State, step: StepId, name: &'static str) -> Span {
        let step = state.open_steps.get(&step);
        let step = step.map(|span| self.run.with_remote_span_context(span.span_context().clone()));
        self.tracer.start_with_context(name, step.as_ref().unwrap_or(&self.run))
    }

    fn connection(&self, state: &State, contact: &Contact) {
        let mut span = self.span_in(state, contact.step, "edward.connection");
        span.set_attributes([
            number("edward.step", contact.step.0),
            word("edward.connection.role", &contact.role),
            KeyValue::new("edward.refused", contact.refused),
            word("network.transport", &contact.transport),
        ]);
        span.set_attributes(contact.port.map(|port| number("server.port", port.into())));
        let proxy = contact.proxy.map(|proxy| proxy.ip().to_string());
        let texts = [
            ("process.executable.path", Some(&contact.program)),
            ("server.address", contact.host.as_ref().or(contact.address.as_ref())),
            ("network.peer.address", proxy.as_ref().or(contact.address.as_ref())),
        ];
        span.set_attributes(
            texts.into_iter().filter_map(|(key, text)| Some(KeyValue::new(key, outgoing(text?)))),
        );
    }

    /// A span of its own, not an event on the step's: a pause must show while it lasts.
    pub fn decision(&self, decision: &Decision, enforced: bool) {
        if matches!(decision.action, Action::Start | Action::End) {
            return;
        }
        self.span_in(&self.state.lock(), decision.step, "edward.decision").set_attributes([
            word("edward.action", &decision.action),
            KeyValue::new("edward.rule_id", decision.rule_id.clone()),
            KeyValue::new("edward.reason", outgoing(&decision.reason)),
            number("edward.step", decision.step.0),
            word("edward.actor", &decision.actor),
            KeyValue::new("edward.enforced", enforced),
        ]);
    }

    /// Returns a warning if the last spans were not delivered.
    pub fn finish(&self, exit_code: u8) -> Option<String> {
        let State { steps, tokens, cost_micro_usd, usage, .. } =
            std::mem::take(&mut *self.state.lock());
        let run = self.run.span();
        run.set_attributes([
            number("process.exit.code", exit_code.into()),
            number("edward.steps", steps),
            number("edward.tokens", tokens),
            number("edward.cost_micro_usd", cost_micro_usd),
        ]);
        if tokens > 0 {
            run.set_attributes(
                USAGE_KEYS.into_iter().zip(usage).map(|(key, sum)| number(key, sum)),
            );
        }
        if exit_code != 0 {
            run.set_status(Status::error(format!("exit code {exit_code}")));
        }
        run.end();
        let is_late = self.provider.shutdown_with_timeout(LAST_WAIT).is_err();
        let failure = self.failure.lock().take();
        let cause = failure.or_else(|| is_late.then(|| "it was too slow".to_owned()))?;
        Some(format!("the OpenTelemetry collector did not confirm this run's spans: {cause}"))
    }
}

fn number(key: &'static str, value: u64) -> KeyValue {
    KeyValue::new(key, i64::try_from(value).unwrap_or(i64::MAX))
}

/// An enum, as receipts spell it.
fn word(key: &'static str, value: &impl Serialize) -> KeyValue {
    let word = serde_json::to_value(value).unwrap_or_default();
    KeyValue::new(key, word.as_str().unwrap_or_default().to_owned())
}

/// Blocks, which is right on the batch processor's own thread.
#[derive(Debug)]
struct Client {
    agent: LazyAgent,
    /// Why the latest export failed.
    failure: Arc<Mutex<Option<String>>>,
}

type Sending<'a> = Pin<Box<dyn Future<Output = Result<Response<Bytes>, HttpError>> + Send + 'a>>;

impl HttpClient for Client {
    fn send_bytes<'this: 'sending, 'sending>(
        &'this self,
        request: Request<Bytes>,
    ) -> Sending<'sending> {
        Box::pin(async move {
            let agent = self.agent.get(request.uri(), TIMEOUT);
            let outcome = agent.and_then(|agent| agent.run(request.map(Vec::from)));
            *self.failure.lock() = match &outcome {
                Ok(response) if response.status().is_success() => None,
                Ok(response) => Some(format!("it answered {}", response.status())),
                Err(error) => Some(outgoing(&error.to_string())),
            };
            Ok(outcome?.map(|_| Bytes::new()))
        })
    }
}
