//! An instruction-tuned causal model, exported to ONNX, as a judge.
//!
//! Nothing is generated: one forward pass gives the logits of the three answers' first tokens.

mod chat;
mod files;
mod hub;
mod network;

use chat::Chat;
use files::ModelFiles;
use network::{Network, Past};
use serde_json::json;

use crate::{Advice, Evidence, Fault, Identity, Judge, JudgeError, Opinion, question};

/// Many exports give logits for every position, so a longer prompt costs gigabytes.
const MOST_TOKENS: usize = 3_072;
/// Kept free for the verdict, after which the fault is read.
const ANSWER_TOKENS: usize = 8;
const LEAST_EVIDENCE_BYTES: usize = 200;

pub(crate) struct Causal {
    chat: Chat,
    network: Network,
    /// The part of the prompt that every case shares, already run.
    prefix: Past,
    most_tokens: usize,
    identity: Identity,
}

impl Causal {
    pub fn open(source: &str, require_gpu: bool) -> Result<Self, JudgeError> {
        let files = ModelFiles::locate(source)?;
        let chat = Chat::load(&files)?;
        let (mut network, runs_on) = Network::load(&files, require_gpu)?;

        // This pass also shows a model of the wrong shape now, and not at the first case.
        let unusable = |problem: String| JudgeError::model(files.graph.display(), problem);
        let (logits, prefix) = network.run(&chat.prefix, &Past::default()).map_err(unusable)?;
        if chat.largest_answer_token() as usize >= logits.len() {
            return Err(unusable(format!(
                "it scores {} tokens, fewer than tokenizer.json has; use the model's own tokenizer",
                logits.len()
            )));
        }

        let identity = Identity { model: source.to_owned(), hash: files.hash()?, runs_on };
        tracing::info!("the judge {source} runs on {}", identity.runs_on);
        let context = files.setting(&["context_length", "max_position_embeddings", "n_positions"]);
        let most_tokens = context.map_or(MOST_TOKENS, |context| context.min(MOST_TOKENS));
        Ok(Self { chat, network, prefix, most_tokens, identity })
    }

    fn ask(&mut self, evidence: &Evidence) -> Result<Opinion, String> {
        let (message, mut tokens) = self.fit(evidence)?;
        let (logits, past) = self.run(&tokens)?;
        let answers = &self.chat.answers;
        tracing::debug!(
            "judge logits {}",
            json!({
                "system": question::system_message(),
                "user": message,
                "ids": tokens,
                "cached": self.prefix.len(),
                "logits": (answers.iter().flat_map(|answer| &answer.first_tokens))
                    .map(|token| (*token, logits[*token as usize]))
                    .collect::<Vec<_>>(),
            })
        );
        let weights = answers.each_ref().map(|answer| weight(&logits, &answer.first_tokens));
        let mut opinion = question::opinion(weights, None)
            .ok_or("its logits are not numbers; try an export of higher precision")?;

        if opinion.verdict != Advice::Proceed {
            let answer = &answers[opinion.verdict as usize];
            tokens.extend(&answer.tokens);
            let (logits, _) = self.network.run(&tokens, &past)?;
            let faults = Fault::ALL.into_iter().zip(answer.fault_tokens);
            let likeliest =
                faults.max_by(|a, b| logits[a.1 as usize].total_cmp(&logits[b.1 as usize]));
            opinion.fault = likeliest.map(|(fault, _)| fault);
        }
        Ok(opinion)
    }

    /// Some kernels take a cache only one token at a time. For those the prefix is run each time.
    fn run(&mut self, tokens: &[u32]) -> Result<(Vec<f32>, Past), String> {
        self.network.run(tokens, &self.prefix).or_else(|problem| {
            if self.prefix.len() == 0 {
                return Err(problem);
            }
            let (logits, _) = self.network.run(tokens, &Past::default())?;
            tracing::debug!("the judge's model cannot continue from a cache: {problem}");
            self.network.stop_caching();
            self.prefix = Past::default();
            Ok((logits, Past::default()))
        })
    }

    /// The user's message and the whole prompt, with as much evidence as the model has room for.
    fn fit(&self, evidence: &Evidence) -> Result<(String, Vec<u32>), String> {
        let mut bytes = question::MOST_EVIDENCE_BYTES;
        while bytes >= LEAST_EVIDENCE_BYTES {
            let message = self.chat.defuse(question::user_message(evidence, bytes));
            let tokens = self.chat.prompt(&message)?;
            if tokens.len() + ANSWER_TOKENS <= self.most_tokens {
                return Ok((message, tokens));
            }
            bytes = bytes.min(message.len()) * 3 / 4;
        }
        Err(format!("its context of {} tokens is too short for the question", self.most_tokens))
    }
}

/// The tokens' summed probability, up to a factor that is the same for any tokens.
fn weight(logits: &[f32], tokens: &[u32]) -> f64 {
    let highest = logits.iter().copied().fold(f32::MIN, f32::max);
    tokens.iter().map(|token| f64::from(logits[*token as usize] - highest).exp()).sum()
}

impl Judge for Causal {
    fn judge(&mut self, batch: &[Evidence]) -> Result<Vec<Opinion>, JudgeError> {
        batch.iter().map(|evidence| self.ask(evidence).map_err(JudgeError::Inference)).collect()
    }

    fn identity(&self) -> Identity {
        self.identity.clone()
    }
}
