//! Calls a tool on an MCP server, over Streamable HTTP, in whichever generation of the protocol the server speaks.
//!
//! ```text
//! call ─▶ connections ─▶ rmcp (handshake, ids, protocol headers) ─▶ adapter ─▶ exchange ─▶ transport
//! ```
//!
//! A connection outlives runs, so it holds no callback token. Each call lends it an [`McpExchange`], which does.

mod adapter;
mod connection;
mod connections;
mod content;
mod discovery;
mod exchange;
mod fault;

use std::sync::Arc;

use ring::digest::{Context, SHA256};
use rmcp::model::{CallToolRequest, CallToolRequestParams, ServerResult};
use secrecy::ExposeSecret;
use tokio::time::Instant;
use toolgate_model::definitions::ToolDefinition;

use self::connection::Connection;
pub(crate) use self::connections::Connections;
use self::connections::Identity;
pub use self::discovery::Discovery;
use self::exchange::McpExchange;
use self::fault::Fault;
use super::request::PER_CALL_HEADERS;
use super::{CallOutcome, ToolRequest};
use crate::{CallContext, Tools};

pub(crate) struct McpCall {
    pub request: ToolRequest,
    pub remote_name: String,
    /// The server wants some arguments repeated in headers.
    mirrors_arguments: bool,
}

impl McpCall {
    pub fn new(tool: &ToolDefinition, request: ToolRequest) -> Self {
        Self {
            request,
            remote_name: tool.remote_name.as_ref().unwrap_or(&tool.name).clone(),
            mirrors_arguments: tool.parameters.as_ref().is_some_and(|schema| schema.as_str().contains("x-mcp-header")),
        }
    }

    pub async fn place(self, tools: &Tools, context: &CallContext) -> CallOutcome {
        let deadline = context.deadline.min(Instant::now() + self.request.timeout);
        let mut outcome = self.attempt(tools, context, deadline).await;
        // The server did not know the session, so it did not run the call.
        if matches!(outcome, (Err(Fault::SessionExpired(..)), _)) {
            outcome = self.attempt(tools, context, deadline).await;
        }
        let (answer, exchange) = outcome;
        let (mask, report) = (&context.mask, exchange.take_report());
        let outcome = answer.and_then(|answer| content::outcome(answer, report.result, &tools.limits));
        let outcome = outcome.unwrap_or_else(|fault| fault.outcome(&self.request, report.placed, mask));
        CallOutcome { http_status: report.status.map(|status| status.as_u16()), ..outcome }.masked(mask)
    }

    async fn attempt(
        &self,
        tools: &Tools,
        context: &CallContext,
        deadline: Instant,
    ) -> (Result<ServerResult, Fault>, Arc<McpExchange>) {
        let (connections, identity) = (&tools.mcp, self.identity(context));
        let connection = connections.get(identity);
        let (exchange, _end) = McpExchange::begin(tools, self.request.clone(), deadline);
        let answer = self.ask(&connection, &exchange).await;
        if answer.as_ref().is_err_and(Fault::outdates_connection) {
            connections.forget(&identity, &connection);
        }
        (answer, exchange)
    }

    async fn ask(&self, connection: &Connection, exchange: &Arc<McpExchange>) -> Result<ServerResult, Fault> {
        if self.mirrors_arguments {
            connection.learn_schemas(exchange).await?;
        }
        let mut call = CallToolRequestParams::new(self.remote_name.clone());
        call.arguments = serde_json::from_slice(&self.request.body).ok();
        connection.request(exchange, CallToolRequest::new(call).into()).await
    }

    /// A server may keep state in a session, so only calls that are alike in all of this may share one.
    fn identity(&self, context: &CallContext) -> Identity {
        let (caller, uri) = (&context.caller, self.request.uri.to_string());
        let token = caller.callback_token.as_ref().map_or("", ExposeSecret::expose_secret);
        let customer = context.options.customer_id.as_deref().unwrap_or_default();
        let headers = self.request.headers.iter().filter(|(name, _)| !PER_CALL_HEADERS.contains(&name.as_str()));
        let headers = headers.flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]);
        let mut hash = Context::new(&SHA256);
        for part in [&*caller.key.id, token, customer, &uri].map(str::as_bytes).into_iter().chain(headers) {
            hash.update(&part.len().to_le_bytes());
            hash.update(part);
        }
        hash.finish().as_ref().try_into().unwrap_or_default()
    }
}
