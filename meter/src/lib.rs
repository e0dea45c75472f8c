//! Token and cost figures from agents' transcripts and API replies.
//!
//! Two sources fill one book: the transcripts that the run's agents write, and a loopback proxy
//! for agents that write none. A reply that both see counts once.

mod book;
mod prices;
mod proxy;
mod reply;
mod tool_call;
mod transcript;
mod words;

use std::path::Path;

pub use book::{Feed, Warning};
use edward_core::observation::Observation;
pub use prices::Prices;
pub use proxy::{Project, Proxy, ProxyChoice, ProxyError};
pub use transcript::{GeminiTelemetry, may_be_transcript};

/// The usage of one run, summed over all its agents and sub-agents.
pub struct Meter {
    feed: Feed,
    transcripts: transcript::Transcripts,
}

impl Meter {
    /// Make it before the agent starts: what a transcript records earlier is not this run's.
    pub fn new(prices: Prices, workspace: &Path) -> Self {
        Self { feed: Feed::new(prices), transcripts: transcript::Transcripts::new(workspace) }
    }

    pub fn with_gemini_telemetry(mut self, telemetry: Option<GeminiTelemetry>) -> Self {
        self.transcripts.gemini_telemetry = telemetry;
        self
    }

    /// Notes that the run opened `path` for writing, or renamed a file to it.
    pub fn file_written(&mut self, path: &Path) {
        self.transcripts.notice(path, &self.feed);
    }

    /// Whether `path` is read as a transcript. One under an unusual name is known after a poll.
    pub fn is_transcript(&self, path: &Path) -> bool {
        self.transcripts.follows(path)
    }

    /// The usage, the in-process tool calls and the agents' words since the last poll.
    pub fn poll(&mut self) -> Vec<Observation> {
        self.transcripts.read(&self.feed);
        self.feed.book().take_observations()
    }

    /// What could not be measured since the last call. Each is given once a run.
    pub fn take_warnings(&mut self) -> Vec<Warning> {
        self.feed.book().take_warnings()
    }

    /// The handle through which a [`Proxy`] reports.
    pub fn feed(&self) -> Feed {
        self.feed.clone()
    }
}
