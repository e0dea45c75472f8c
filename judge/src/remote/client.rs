//! JSON over HTTP, with a deadline and retries.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use edward_core::{mask, text};
use serde_json::Value;
use ureq::http::{HeaderMap, Request, StatusCode};

use crate::JudgeError;

const RETRIES: u32 = 2;
const FIRST_BACK_OFF: Duration = Duration::from_millis(200);
const MOST_REPLY_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub(super) struct Client {
    /// Made on first use, since reading the trusted roots takes time.
    agent: OnceLock<ureq::Agent>,
    /// The address without its query, which may hold a key.
    pub base: String,
    query: String,
    key: Option<String>,
    key_variable: &'static str,
    /// For one call with its retries.
    limit: Duration,
}

pub(super) struct Reply {
    pub status: StatusCode,
    body: Vec<u8>,
}

impl Reply {
    pub fn mentions(&self, word: &str) -> bool {
        String::from_utf8_lossy(&self.body).contains(word)
    }
}

impl Client {
    pub fn new(
        address: &str,
        key: Option<String>,
        key_variable: &'static str,
        limit: Duration,
    ) -> Self {
        let (base, query) = address.split_at(address.find('?').unwrap_or(address.len()));
        let (base, query) = (base.trim_end_matches('/').to_owned(), query.to_owned());
        Self { agent: OnceLock::new(), base, query, key, key_variable, limit }
    }

    pub fn with_limit(&self, limit: Duration) -> Self {
        Self { limit, ..self.clone() }
    }

    /// POSTs `body`, or GETs where there is none. Any status is a reply.
    pub fn send(&self, path: &str, body: Option<&Value>) -> Result<Reply, JudgeError> {
        let started = Instant::now();
        let left = || self.limit.saturating_sub(started.elapsed());
        let mut retries = 0;
        loop {
            let (reply, asked_wait) =
                self.attempt(path, body, left()).map_err(|error| match error {
                    ureq::Error::Timeout(_) => JudgeError::TimedOut(self.limit),
                    ureq::Error::BodyExceedsLimit(_) => self.malformed("it is longer than 4 MiB"),
                    error => {
                        self.failed(format!("{error}; check that the server runs at that address"))
                    }
                })?;
            let may_pass = matches!(reply.status.as_u16(), 408 | 429 | 500..=599);
            let wait = asked_wait.unwrap_or(FIRST_BACK_OFF * 2_u32.pow(retries));
            if !may_pass || retries == RETRIES || wait >= left() {
                return Ok(reply);
            }
            thread::sleep(wait);
            retries += 1;
        }
    }

    fn attempt(
        &self,
        path: &str,
        body: Option<&Value>,
        limit: Duration,
    ) -> Result<(Reply, Option<Duration>), ureq::Error> {
        let mut request = Request::builder().uri(format!("{}{path}{}", self.base, self.query));
        if let Some(key) = &self.key {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        let mut response = match body {
            Some(body) => {
                let request = request.method("POST").header("content-type", "application/json");
                self.run(request.body(body.to_string())?, limit)
            }
            None => self.run(request.body(())?, limit),
        }?;
        let body = response.body_mut().with_config().limit(MOST_REPLY_BYTES).read_to_vec()?;
        let wait = retry_after(response.headers(), SystemTime::now());
        Ok((Reply { status: response.status(), body }, wait))
    }

    fn run(
        &self,
        request: Request<impl ureq::AsSendBody>,
        limit: Duration,
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let agent = match self.agent.get() {
            Some(agent) => agent,
            None => {
                let config = edward_http::config_for(request.uri())?;
                self.agent.get_or_init(|| config.build().into())
            }
        };
        agent.run(agent.configure_request(request).timeout_global(Some(limit)).build())
    }

    /// The JSON of a successful reply.
    pub fn json(&self, reply: &Reply) -> Result<Value, JudgeError> {
        let excerpt = || self.excerpt(&String::from_utf8_lossy(&reply.body));
        if reply.status.is_success() {
            return serde_json::from_slice(&reply.body)
                .map_err(|_| self.malformed(format!("it is not JSON: {}", excerpt())));
        }
        let advice = match reply.status.as_u16() {
            401 | 403 => format!("; check {}", self.key_variable),
            300..=399 | 404 => "; check the address and the model's name".to_owned(),
            _ => String::new(),
        };
        Err(self.failed(format!("HTTP {}: {}{advice}", reply.status, excerpt())))
    }

    /// A server's words, made safe for a message. Some echo the key that they refuse.
    pub fn excerpt(&self, words: &str) -> String {
        let words = self.key.as_ref().map_or(words.to_owned(), |key| words.replace(key, "***"));
        format!("\"{}\"", text::printable(&text::clip(mask::secrets(&words).trim(), 200)))
    }

    pub fn malformed(&self, problem: impl Into<String>) -> JudgeError {
        JudgeError::Reply { server: self.base.clone(), problem: problem.into() }
    }

    fn failed(&self, problem: String) -> JudgeError {
        JudgeError::Server { server: self.base.clone(), problem }
    }
}

/// Reads seconds or an HTTP date.
pub(super) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?.trim();
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    let date = UNIX_EPOCH + Duration::from_secs(date.as_second().try_into().ok()?);
    Some(date.duration_since(now).unwrap_or_default())
}
