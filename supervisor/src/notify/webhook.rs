//! Posts interventions to a URL, in order, from a thread of its own.

use std::collections::VecDeque;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use edward_core::done::Conclusion;
use edward_core::{Action, Decision, text};
use parking_lot::{Condvar, Mutex};
use ureq::http::{StatusCode, Uri};

use super::{LazyAgent, Subject, message};

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_millis(750), Duration::from_secs(4)];
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
const QUEUE_LIMIT: usize = 64;
/// Once the run is over, how long it waits in all, and for a server that has not answered.
const LAST_WAIT: Duration = Duration::from_secs(2);
const LAST_WAIT_FOR_ANSWER: Duration = Duration::from_secs(1);

/// The path of such a URL is a secret, so only the host is ever shown.
#[derive(Clone)]
pub struct WebhookUrl(Uri);

impl FromStr for WebhookUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_web = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
        };
        let uri = text.trim().parse().ok().filter(is_web);
        uri.map(Self).ok_or("a webhook is a URL that starts with https:// or http://")
    }
}

impl fmt::Debug for WebhookUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.host().unwrap_or_default())
    }
}

pub struct Webhook(Arc<Courier>);

struct Courier {
    url: WebhookUrl,
    subject: Subject,
    outbox: Mutex<Outbox>,
    changed: Condvar,
}

#[derive(Default)]
struct Outbox {
    queue: VecDeque<(Decision, bool)>,
    is_finishing: bool,
    is_sending: bool,
    /// Since when the server has owed an answer.
    silent_since: Option<Instant>,
    lost: usize,
    last_failure: Option<String>,
}

struct Failure {
    cause: String,
    /// The least wait before another try; `None` where another would fail too.
    retry_after: Option<Duration>,
}

impl Webhook {
    pub fn start(url: WebhookUrl, subject: Subject) -> io::Result<Self> {
        let courier =
            Arc::new(Courier { url, subject, outbox: Mutex::default(), changed: Condvar::new() });
        let worker = Arc::clone(&courier);
        thread::Builder::new().name("webhook".to_owned()).spawn(move || worker.work())?;
        Ok(Self(courier))
    }

    pub fn announce(&self, decision: &Decision, enforced: bool) {
        let is_undone = [Conclusion::NotDone, Conclusion::Bought]
            .map(Conclusion::rule_id)
            .contains(&&*decision.rule_id);
        if !decision.action.stops() && decision.action != Action::Resume && !is_undone {
            return;
        }
        let mut outbox = self.0.outbox.lock();
        if outbox.queue.len() == QUEUE_LIMIT {
            // A storm of refusals must not crowd out the pause that follows it.
            let refusal = outbox.queue.iter().rposition(|(it, _)| it.action == Action::Block);
            outbox.queue.remove(refusal.unwrap_or(0));
            outbox.lost += 1;
        }
        outbox.queue.push_back((decision.clone(), enforced));
        self.0.changed.notify_all();
    }

    /// Returns a warning if anything was not delivered.
    pub fn finish(&self) -> Option<String> {
        let end = Instant::now() + LAST_WAIT;
        let mut outbox = self.0.outbox.lock();
        outbox.is_finishing = true;
        // Time is short, so behind a backlog the pause or the cancel goes first.
        if outbox.queue.len() > 4 {
            outbox.queue.make_contiguous().sort_by_key(|(it, _)| it.action == Action::Block);
        }
        self.0.changed.notify_all();
        while outbox.is_sending || !outbox.queue.is_empty() {
            let end =
                outbox.silent_since.map_or(end, |since| end.min(since + LAST_WAIT_FOR_ANSWER));
            if Instant::now() >= end {
                break;
            }
            self.0.changed.wait_until(&mut outbox, end);
        }
        let lost = outbox.lost + outbox.queue.len() + usize::from(outbox.is_sending);
        let cause = outbox.last_failure.as_deref().unwrap_or("it was too slow");
        let (url, messages) = (&self.0.url, text::count(lost, "message"));
        (lost > 0).then(|| format!("the webhook at {url:?} did not confirm {messages}: {cause}"))
    }
}

impl Courier {
    fn work(&self) {
        let agent = LazyAgent::default();
        while let Some((decision, enforced)) = self.next() {
            let body = message::of(&self.subject, &decision, enforced).to_string();
            let is_delivered = self.deliver(&agent, &body);
            self.update(|outbox| {
                outbox.is_sending = false;
                outbox.lost += usize::from(!is_delivered);
            });
        }
    }

    fn next(&self) -> Option<(Decision, bool)> {
        let mut outbox = self.outbox.lock();
        while outbox.queue.is_empty() && !outbox.is_finishing {
            self.changed.wait(&mut outbox);
        }
        outbox.is_sending = !outbox.queue.is_empty();
        outbox.queue.pop_front()
    }

    fn deliver(&self, agent: &LazyAgent, body: &str) -> bool {
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let Err(Failure { cause, retry_after }) = self.post(agent, body) else { return true };
            self.update(|outbox| outbox.last_failure = Some(cause));
            let Some((least, delay)) = retry_after.zip(delays.next()) else { return false };
            if !self.wait(delay.max(least)) {
                return false;
            }
        }
    }

    /// Returns false if the run ends and the retry would come too late for it.
    fn wait(&self, delay: Duration) -> bool {
        let due = Instant::now() + delay;
        let mut outbox = self.outbox.lock();
        while Instant::now() < due {
            if outbox.is_finishing && due > Instant::now() + LAST_WAIT {
                return false;
            }
            self.changed.wait_until(&mut outbox, due);
        }
        true
    }

    fn post(&self, agent: &LazyAgent, body: &str) -> Result<(), Failure> {
        let agent = (agent.get(&self.url.0, TIMEOUT))
            .map_err(|error| Failure { cause: error.to_string(), retry_after: None })?;
        self.update(|outbox| _ = outbox.silent_since.get_or_insert_with(Instant::now));
        let outcome = agent.post(&self.url.0).content_type("application/json").send(body);
        if !matches!(outcome, Err(ureq::Error::Timeout(_))) {
            self.update(|outbox| outbox.silent_since = None);
        }
        let response = outcome.map_err(|error| Failure {
            // Other errors can quote the URL.
            cause: match error {
                ureq::Error::Io(error) => error.to_string(),
                ureq::Error::Timeout(_) => "it timed out".to_owned(),
                _ => "the connection failed".to_owned(),
            },
            retry_after: Some(Duration::ZERO),
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let asked = response.headers().get("retry-after");
        let seconds = asked.and_then(|value| value.to_str().ok()?.parse().ok()).unwrap_or(0);
        let may_pass = status.is_server_error()
            || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        Err(Failure {
            cause: format!("it answered {status}"),
            retry_after: may_pass.then(|| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)),
        })
    }

    fn update(&self, change: impl FnOnce(&mut Outbox)) {
        change(&mut self.outbox.lock());
        self.changed.notify_all();
    }
}
