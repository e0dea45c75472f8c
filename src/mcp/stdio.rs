//! MCP over standard input and output. rmcp's own transport leaves a line that is not JSON
//! unanswered, and parses one of any shape.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{future, thread};

use anyhow::{Context, ensure};
use edward_core::text;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use serde::Serialize;
use tokio::sync::mpsc;

use super::{MOST_MESSAGE_BYTES, Server, message};

/// Ends when the client closes standard input.
pub async fn serve(server: Server) -> anyhow::Result<()> {
    let (sender, messages) = mpsc::channel(1);
    let overflowed = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&overflowed);
    thread::Builder::new().name("stdin".to_owned()).spawn(move || read(&sender, &flag))?;
    match server.serve(Lines(messages)).await {
        Ok(service) => drop(service.waiting().await?),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error).context("the client did not start an MCP session"),
    }
    let limit = MOST_MESSAGE_BYTES >> 20;
    ensure!(
        !overflowed.load(Ordering::Relaxed),
        "a message was over {limit} MiB; send less at once"
    );
    Ok(())
}

fn read(messages: &mpsc::Sender<ClientJsonRpcMessage>, overflowed: &AtomicBool) -> io::Result<()> {
    let mut input = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if (&mut input).take(MOST_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        if line.len() > MOST_MESSAGE_BYTES && !line.ends_with(b"\n") {
            overflowed.store(true, Ordering::Relaxed);
            return Ok(());
        }
        let line = text::decode(&line);
        let line = line.as_bytes().trim_ascii();
        match (!line.is_empty()).then(|| message::read(line)) {
            Some(Ok(Some(message))) => messages.blocking_send(message).map_err(io::Error::other)?,
            Some(Err(error)) => write(&error)?,
            _ => {}
        }
    }
}

fn write(message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut output = io::stdout().lock();
    output.write_all(&line).and_then(|()| output.flush())
}

struct Lines(mpsc::Receiver<ClientJsonRpcMessage>);

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    /// Blocks, so that a client which does not read holds up its own requests.
    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        future::ready(write(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.0.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
