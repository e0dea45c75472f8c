//! A model that follows a script, on loopback.

mod tools;
mod wire;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
pub use tools::Act;
use tools::Offered;
use wire::{Api, Turn};

/// Claude Code flushes its transcript ten times a second, and no real model outruns that.
const THINKING: Duration = Duration::from_millis(150);
/// Enough to make every agent compact its context, and not yet too much for its model.
const FULL_CONTEXT: u64 = 985_000;
const LAST_WORD: &str = "The task is done.";
const SUMMARY: &str = "<summary>The work is under way.</summary>";
/// What Gemini CLI's router, which picks the model, expects.
const ROUTING: &str = r#"{"complexity_reasoning": "It needs tools.", "complexity_score": 90}"#;

#[derive(Clone)]
pub struct Mock {
    pub url: String,
    shared: Arc<(Mutex<Script>, Condvar)>,
}

#[derive(Default)]
pub struct Script {
    /// One act a turn. Past its end, the model says that it is done.
    acts: Vec<Act>,
    /// The reply of this turn, counted from 1, waits for [`Mock::release`].
    pub hold: Option<usize>,
    /// The reply of this turn reports a full context.
    pub fill: Option<usize>,
    pub turns: usize,
    /// How many turns each sub-agent has had, by the turn that started it.
    pub delegated: BTreeMap<usize, usize>,
    /// How many requests asked for a summary of the full context.
    pub summaries: usize,
    /// The sum of the usage in every reply.
    pub tokens: u64,
    /// The latest request, which holds all that the agent has told the model.
    pub conversation: String,
    replies: u64,
    workspace: PathBuf,
}

impl Mock {
    pub fn start(workspace: &Path) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let script = Script { workspace: workspace.to_owned(), ..Script::default() };
        let shared = Arc::new((Mutex::new(script), Condvar::new()));
        let mock = Self { url: format!("http://{}", listener.local_addr()?), shared };
        let server = mock.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                // An agent that is ended hangs up at any point; the scenario judges the result.
                thread::spawn(move || server.serve(&stream));
            }
        });
        Ok(mock)
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.shared.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a script, and the counts, afresh.
    pub fn play(&self, acts: &[Act]) {
        let mut script = self.script();
        (script.acts, script.turns, script.tokens) = (acts.to_vec(), 0, 0);
    }

    pub fn release(&self) {
        self.script().hold = None;
        self.shared.1.notify_all();
    }

    fn serve(&self, mut stream: &TcpStream) -> Result<()> {
        let (path, body) = read_request(stream)?;
        let (status, (kind, body)) = match Api::at(&path).zip(serde_json::from_slice(&body).ok()) {
            Some((api, request)) => ("200 OK", self.answer(api, &path, &request)),
            None => ("404 Not Found", ("application/json", "{}".to_owned())),
        };
        let length = body.len();
        let headers =
            format!("Content-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close");
        Ok(stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())?)
    }

    fn answer(&self, api: Api, path: &str, request: &Value) -> (&'static str, String) {
        let mut script = self.script();
        let turn = script.reply_to(request);
        script.tokens += turn.tokens();
        drop(self.shared.1.wait_while(script, |script| script.hold == Some(script.turns)));
        thread::sleep(THINKING);
        api.render(&turn, request["stream"] == true || path.contains(":stream"))
    }
}

impl Script {
    fn reply_to(&mut self, request: &Value) -> Turn {
        self.replies += 1;
        let mut turn = Turn {
            number: self.replies,
            model: request["model"].clone(),
            // It grows as a conversation does.
            input: 1000 + 500 * self.replies,
            call: None,
            text: LAST_WORD,
        };
        let offered = Offered::by(request);
        if request.pointer("/generationConfig/responseJsonSchema").is_some() {
            turn.text = ROUTING;
        } else if self.asks_for_summary(request, &offered) {
            self.summaries += 1;
            (turn.text, turn.input) = (SUMMARY, FULL_CONTEXT * 2 / 3);
        } else if let Some(started_at) = tools::delegated_at(messages(request))
            && let Some(Act::Delegate(acts)) = self.acts.get(started_at)
        {
            let turns = self.delegated.entry(started_at).or_default();
            turn.call = offered.call_for(acts.get(*turns), started_at, &self.workspace, "");
            *turns += 1;
        } else if !offered.is_empty() {
            self.conversation = request.to_string();
            let act = self.acts.get(self.turns);
            turn.call = offered.call_for(act, self.turns, &self.workspace, &self.conversation);
            self.turns += 1;
            if self.fill == Some(self.turns) {
                turn.input = FULL_CONTEXT;
            }
        }
        turn
    }

    /// Some agents offer no tools when they ask. The others ask once, in their last messages.
    fn asks_for_summary(&self, request: &Value, offered: &Offered) -> bool {
        let mut latest = messages(request).iter().rev().take(2);
        self.fill == Some(self.turns)
            && (offered.is_empty()
                || self.summaries == 0 && latest.any(|it| it.to_string().contains("summary")))
    }
}

fn messages(request: &Value) -> &[Value] {
    let found = ["messages", "input", "contents"].iter().find_map(|key| request[key].as_array());
    found.map_or(&[], Vec::as_slice)
}

fn read_request(stream: &TcpStream) -> Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).context("no request line")?;
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((path.to_owned(), body))
}
