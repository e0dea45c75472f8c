//! edward's verdicts as an MCP server. Every tool only answers: none resumes or approves.

mod arguments;
mod catalogue;
pub mod http;
mod message;
mod nine;
pub mod stdio;

use std::path::PathBuf;
use std::sync::Arc;

use arguments::Arguments;
use edward_core::nine::FieldError;
use edward_core::text;
use edward_ledger::Home;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use crate::checker::Checker;

/// On either transport.
const MOST_MESSAGE_BYTES: usize = 16 << 20;

const INSTRUCTIONS: &str = "Ask check_command before you run a shell command that may be \
destructive, and scan_text about an action in prose. A verdict of confirm means: ask the user first.";

/// What the tools answer from. It is read once, at launch.
pub struct Context {
    pub checker: Checker,
    pub nine: edward_core::nine::Settings,
    pub workspace: PathBuf,
}

#[derive(Clone)]
pub struct Server(Arc<Context>);

impl Server {
    pub fn new(context: Context) -> Self {
        Self(Arc::new(context))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("edward", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalogue::TOOLS.iter().map(Tool::from).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = catalogue::TOOLS.iter().find(|tool| tool.name == request.name) else {
            let names = catalogue::TOOLS.each_ref().map(|tool| tool.name).join(", ");
            let message = format!("no tool {:?}; there are {names}", text::clip(&request.name, 60));
            return Err(ErrorData::invalid_params(message, None));
        };
        let context = Arc::clone(&self.0);
        let call = tokio::task::spawn_blocking(move || {
            let given = request.arguments.unwrap_or_default();
            (tool.call)(&context, &Arguments::new(given, &(tool.input)())?)
        });
        let answer =
            call.await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        // A failure is a result too, so that the model can read it and mend its call.
        let result = answer.map_or_else(
            |error| CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
            CallToolResult::structured,
        );
        Ok(result.into())
    }
}

fn check_command(context: &Context, arguments: &Arguments) -> anyhow::Result<Value> {
    let command = arguments.text("command")?;
    Ok(context.checker.check(command)?.to_json(command))
}

fn scan_text(context: &Context, arguments: &Arguments) -> anyhow::Result<Value> {
    let prose = arguments.text("text")?;
    Ok(context.checker.scan(prose).to_json(prose))
}

fn run_status(context: &Context, arguments: &Arguments) -> anyhow::Result<Value> {
    let name = arguments.optional_text("run")?;
    let run = Home::locate()?.find_run(name, &context.workspace).map_err(|error| match error {
        error if error.is_usage() => {
            FieldError::new("run", format!("picks no one run: {error}")).into()
        }
        error => anyhow::Error::new(error),
    })?;
    Ok(serde_json::to_value(edward_supervisor::control::Row::of(run))?)
}
