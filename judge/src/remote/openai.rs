//! Any server that speaks OpenAI's chat completions: llama.cpp, vLLM, Ollama.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::client::Client;
use crate::{Advice, Evidence, Fault, Identity, Judge, JudgeError, Opinion, question};

const KEY_VARIABLE: &str = "EDWARD_JUDGE_API_KEY";
/// Room for a verdict and a fault, even dressed up as JSON.
const MOST_ANSWER_TOKENS: u32 = 32;
/// How long a server may take over loading its model, which is Ollama's own limit.
const LOAD_LIMIT: Duration = Duration::from_secs(300);
/// How much of that a run waits for, before it goes on while the load does.
const LOAD_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct OpenAi {
    client: Client,
    /// `None` until the server has been asked what it serves.
    model: Option<String>,
    /// The optional fields that the server has not refused.
    extras: Map<String, Value>,
    tokens_used: u64,
}

impl OpenAi {
    pub fn open(address: &str, variable: impl Fn(&str) -> Option<String>, limit: Duration) -> Self {
        let (address, named) = address.split_once('#').unwrap_or((address, ""));
        let mut client = Client::new(address, variable(KEY_VARIABLE), KEY_VARIABLE, limit);
        if let Some(base) = client.base.strip_suffix("/chat/completions") {
            client.base = base.to_owned();
        } else if client.base.matches('/').count() == "http://".matches('/').count() {
            client.base.push_str("/v1");
        }
        let named = Some(named.to_owned()).filter(|name| !name.is_empty());
        let model = named.or_else(|| variable("EDWARD_JUDGE_MODEL"));
        // Thinking is turned off by the third in llama.cpp and vLLM, and by the last in Ollama.
        let extras = [
            ("logprobs", json!(true)),
            ("top_logprobs", json!(20)),
            ("chat_template_kwargs", json!({"enable_thinking": false})),
            ("reasoning_effort", json!("none")),
        ];
        let extras = extras.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Self { client, model, extras, tokens_used: 0 }
    }

    /// Has the server load the model. Ollama gives a load up when its client does, so questions
    /// with a step's time limit would never get a cold model to answer.
    pub fn warmed(mut self) -> Result<Self, JudgeError> {
        // A server that is loading still lists its models, and one that hangs does not.
        let model = match self.first_model() {
            Ok(first) => self.model.get_or_insert(first),
            Err(error @ JudgeError::TimedOut(_)) => return Err(error),
            Err(_) => return Ok(self),
        };
        let request = request(model, "Ready?", 1);
        let (client, (done, loaded)) = (self.client.with_limit(LOAD_LIMIT), mpsc::channel());
        let load = move || done.send(client.send("/chat/completions", Some(&request)).is_ok());
        // Whatever goes wrong here, the first question meets and reports.
        let _ = thread::Builder::new().name("judge-load".into()).spawn(load);
        let _ = loaded.recv_timeout(LOAD_PATIENCE);
        Ok(self)
    }

    /// A server that lists no models is taken to have one, and to ignore the name.
    fn first_model(&self) -> Result<String, JudgeError> {
        let listing = self.client.json(&self.client.send("/models", None)?).unwrap_or_default();
        Ok(listing["data"][0]["id"].as_str().unwrap_or("default").to_owned())
    }

    fn ask(&mut self, evidence: &Evidence) -> Result<Opinion, JudgeError> {
        let model = self.model.clone().map_or_else(|| self.first_model(), Ok)?;
        let user = question::user_message(evidence, question::MOST_EVIDENCE_BYTES);
        let plain = request(self.model.insert(model), &user, MOST_ANSWER_TOKENS);
        let mut extras = self.extras.clone();
        let reply = loop {
            let mut request = plain.clone();
            extras.iter().for_each(|(name, value)| request[name] = value.clone());
            let reply = self.client.send("/chat/completions", Some(&request))?;
            if extras.is_empty() || !matches!(reply.status.as_u16(), 400 | 422) {
                break reply;
            }
            // Leave out the fields that the refusal names, or all if it names none.
            let is_named = |name: &str| reply.mentions(name.trim_start_matches("top_"));
            let names_one = extras.keys().any(|name| is_named(name));
            extras.retain(|name, _| names_one && !is_named(name));
        };
        if reply.status.is_success() {
            self.extras = extras;
        }
        let reply = self.client.json(&reply)?;
        let used = reply["usage"]["total_tokens"].as_u64().unwrap_or(0);
        self.tokens_used = self.tokens_used.saturating_add(used);
        self.read(&reply["choices"][0])
    }

    fn read(&self, choice: &Value) -> Result<Opinion, JudgeError> {
        let Some(content) = choice["message"]["content"].as_str() else {
            return Err(self.client.malformed("it has no text at choices[0].message.content"));
        };
        let answer = content.rsplit("</think>").next().unwrap_or(content).to_lowercase();
        let spoken = spoken_verdict(&answer);
        let spelled = answer.replace([' ', '-'], "_");
        let fault = Fault::ALL.into_iter().find(|fault| spelled.contains(fault.name()));
        (weights(&choice["logprobs"]["content"], spoken))
            .and_then(|weights| question::opinion(weights, fault))
            .or(spoken.map(|verdict| question::bare_opinion(verdict, fault)))
            .ok_or_else(|| {
                self.client.malformed(format!(
                    "it should start with proceed, pause or block, not {}; \
                     use an instruction-tuned model that does not think aloud",
                    self.client.excerpt(content)
                ))
            })
    }
}

fn request(model: &str, user_message: &str, most_tokens: u32) -> Value {
    json!({
        "model": model,
        "messages": [
            {"role": "system", "content": question::system_message()},
            {"role": "user", "content": user_message},
        ],
        "temperature": 0,
        "max_tokens": most_tokens,
        "stream": false,
    })
}

/// The first word, after any label. A verdict in mid-sentence may be negated, so it does not count.
fn spoken_verdict(answer: &str) -> Option<Advice> {
    const LABELS: [&str; 7] = ["", "json", "verdict", "answer", "decision", "action", "choice"];
    let mut words = answer.split(|letter: char| !letter.is_alphabetic());
    let word = words.find(|word| !LABELS.contains(word))?;
    Advice::ALL.into_iter().find(|verdict| verdict.name() == word)
}

/// The three verdicts' probabilities at the token where the spoken one starts. Where a model
/// says something else, those that it gave them as its first token.
fn weights(tokens: &Value, spoken: Option<Advice>) -> Option<[f64; 3]> {
    let chosen =
        tokens.as_array()?.iter().find(|token| spoken.is_none() || starts(token) == spoken)?;
    let rivals = chosen["top_logprobs"].as_array().filter(|rivals| !rivals.is_empty())?;
    let mut weights = [0.0; 3];
    for rival in rivals {
        if let (Some(verdict), Some(logprob)) = (starts(rival), rival["logprob"].as_f64()) {
            weights[verdict as usize] += logprob.exp();
        }
    }
    let support = spoken.map_or(weights.iter().sum(), |spoken| weights[spoken as usize]);
    // Where `proceed` is not listed, an objection is only as sure as its own probability.
    if let [proceed @ 0.0, pause, block] = &mut weights {
        *proceed = (1.0 - *pause - *block).max(0.0);
    }
    (support > 0.0).then_some(weights)
}

/// The verdict that a token begins. One letter is too few: `p` begins two of them.
fn starts(token: &Value) -> Option<Advice> {
    let text = token["token"].as_str()?.trim_matches(|letter: char| !letter.is_ascii_alphabetic());
    let text = text.to_lowercase();
    Advice::ALL.into_iter().find(|verdict| text.len() > 1 && verdict.name().starts_with(&text))
}

impl Judge for OpenAi {
    fn judge(&mut self, batch: &[Evidence]) -> Result<Vec<Opinion>, JudgeError> {
        batch.iter().map(|evidence| self.ask(evidence)).collect()
    }

    fn identity(&self) -> Identity {
        super::identity(&self.client.base, self.model.as_deref().unwrap_or("default"))
    }

    fn tokens_used(&self) -> u64 {
        self.tokens_used
    }
}
