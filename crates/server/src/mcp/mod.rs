//! The gateway as an MCP server, at `/api/mcp`.
//!
//! It keeps no session in either generation of the protocol: each request gets a server of its own, which knows that
//! request's key and callback headers, so any node can answer it.

mod arguments;
pub mod stored_tools;
mod tool;
mod tools;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use http::HeaderValue;
use http::header::ACCEPT;
use parking_lot::Mutex;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use toolgate_model::Key;

use self::tools::TOOLS;
use crate::web::{ApiError, Incoming, Shared};

const INSTRUCTIONS: &str = "Toolgate runs prompts (flows) and their tools on any model, and records every run. \
    To learn why a run went wrong, find it with list_runs and read it with get_run: each entry of `toolCalls` says \
    where the call went (`targetUrl`), what chose that host (`originSource`) and what came back.";

pub async fn serve(State(app): State<Shared>, request: Request) -> Result<Response, ApiError> {
    let incoming = Incoming::receive(app, request).await?;
    let key = incoming.caller.key.clone();
    Ok(answer(incoming, |incoming| Server { key, incoming }).await)
}

/// Has a server of this request's own answer it.
async fn answer<S: ServerHandler>(incoming: Incoming, server: impl FnOnce(Mutex<Option<Incoming>>) -> S) -> Response {
    let mut request = Request::from_parts(incoming.head.clone(), Body::from(incoming.body.clone()));
    // Every answer is plain JSON, so a client need not offer to read a stream.
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    // A list of hosts guards servers that trust whoever reaches them. This one wants a key, which a rebound page lacks.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(incoming.app.engine.limits.body_bytes);
    let server = Arc::new(server(Mutex::new(Some(incoming))));
    let sessions = Arc::new(NeverSessionManager::default());
    StreamableHttpService::new(move || Ok(server.clone()), sessions, config).handle(request).await.map(Body::new)
}

struct Server {
    key: Arc<Key>,
    /// Taken by the one call that a request can hold.
    incoming: Mutex<Option<Incoming>>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("toolgate", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let allowed = TOOLS.iter().filter(|tool| (tool.check_key)(&self.key).is_ok());
        let list = ListToolsResult::with_all_items(allowed.map(|tool| tool.declaration.clone()).collect());
        Ok(list.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("There is no tool named `{}`.", request.name), None);
        let tool = TOOLS.iter().find(|tool| tool.declaration.name == request.name).ok_or_else(unknown)?;
        let incoming = self.incoming.lock().take();
        let incoming = incoming.ok_or_else(|| ErrorData::invalid_request("A request may hold one call.", None))?;
        let outcome = context.ct.run_until_cancelled(tool.call(incoming)).await;
        Ok(match outcome.ok_or_else(|| ErrorData::internal_error("The caller left.", None))? {
            Ok(answer) => CallToolResult::structured(answer),
            // As text only: some clients hold even an error's structured content to the tool's output schema.
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        }
        .into())
    }
}
