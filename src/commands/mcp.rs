//! `edward mcp`.

use std::env;
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use edward_console::{exit, terminal};
use edward_host::workspace;

use crate::checker::Checker;
use crate::mcp::{Context, Server, http, stdio};

/// Bounds the memory that a flood of calls can take.
const MOST_CALLS_AT_ONCE: usize = 8;
/// As the main thread's, since parsing shell text recurses.
const STACK_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  claude mcp add edward -- edward mcp    Let a client start it, on stdio
  edward mcp --http 8765                 Serve http://127.0.0.1:8765/mcp
  EDWARD_MCP_TOKEN=... edward mcp --http 0.0.0.0:8765

The tools are check_command, scan_text, run_status, audit_agent_step, audit_agent_session and \
encode_state. None resumes or approves anything.")]
pub struct Args {
    /// Serve streamable HTTP on PORT or HOST:PORT; any but loopback needs EDWARD_MCP_TOKEN
    #[arg(long, value_name = "ADDR", value_parser = http::parse_address)]
    http: Option<SocketAddr>,
    /// A policy file, or conservative, balanced or aggressive
    #[arg(long, value_name = "POLICY")]
    policy: Option<String>,
    /// Where near misses are kept [default: near-misses under EDWARD_HOME]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

pub fn execute(args: Args) -> anyhow::Result<ExitCode> {
    let token = env::var(http::TOKEN_VARIABLE).ok();
    let endpoint = args.http.map(|address| http::Endpoint::new(address, token)).transpose()?;
    let workspace = workspace::current()?;
    let policy = edward_supervisor::policy::in_force(args.policy.as_deref(), &workspace)
        .map_err(exit::usage)?;
    policy.warnings.iter().for_each(|warning| terminal::warn(warning));
    let nine = policy.nine.with_variables(|name| env::var(name).ok()).map_err(exit::usage)?;
    edward_host::secrets::Search::start(&edward_host::workspace::current()?);
    let checker = Checker::new(policy, &workspace, args.store)?;
    let server = Server::new(Context { checker, nine, workspace });

    // Clients often leave stderr unread.
    terminal::detach();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MOST_CALLS_AT_ONCE)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let served = match endpoint {
        Some(endpoint) => runtime.block_on(endpoint.serve(server)),
        None => {
            if io::stdin().is_terminal() {
                terminal::say("waiting for an MCP client on stdin; Ctrl-D ends it");
            }
            runtime.block_on(stdio::serve(server))
        }
    };
    // A read of stdin cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    terminal::flush();
    served.map(|()| ExitCode::SUCCESS)
}
