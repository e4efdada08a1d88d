//! `/api/mcp/tools`: the stored tools as an MCP server. Each call is a run with no model.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use parking_lot::Mutex;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use toolgate_engine::Event;
use toolgate_model::definitions::{Definitions, Method, ToolDefinition, ToolType, covers};
use toolgate_model::{Key, Run, RunOptions, RunRequest, Task};
use toolgate_wire::json::Json;
use toolgate_wire::{Document, Error, Message, Source};

use super::tool::arguments;
use crate::web::{ApiError, Downstream, Incoming, Shared, caller};

pub async fn serve(State(app): State<Shared>, request: Request) -> Result<Response, ApiError> {
    let incoming = Incoming::receive(app, request).await?;
    let (key, definitions) = (incoming.caller.key.clone(), incoming.app.store.definitions());
    let chosen = caller::stored_tools(&incoming.head.headers)?;
    Ok(super::answer(incoming, |incoming| StoredTools { key, definitions, chosen, incoming }).await)
}

struct StoredTools {
    key: Arc<Key>,
    definitions: Arc<Definitions>,
    /// The names and patterns in `X-Shuttle-Tools`. If there are any, no other tool is served.
    chosen: Vec<String>,
    /// Taken by the one call that a request can hold.
    incoming: Mutex<Option<Incoming>>,
}

impl StoredTools {
    fn serves(&self, name: &str) -> bool {
        self.key.check_direct_call(name).is_ok()
            && (self.chosen.is_empty() || self.chosen.iter().any(|entry| covers(entry, name)))
    }
}

impl ServerHandler for StoredTools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("toolgate-tools", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let served = self.definitions.tools.values().filter(|tool| self.serves(&tool.name));
        let list = ListToolsResult::with_all_items(served.map(|tool| declaration(tool)).collect());
        Ok(list.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = request.name.into_owned();
        if !self.serves(&name) || !self.definitions.tools.contains_key(&name) {
            return Err(ErrorData::invalid_params(format!("This key has no tool named `{name}`."), None));
        }
        let incoming = self.incoming.lock().take();
        let incoming = incoming.ok_or_else(|| ErrorData::invalid_request("A request may hold one call.", None))?;
        let answered = async {
            let task = Task::Call { name, arguments: arguments::<Json>(&incoming)?.stringify() };
            incoming.answer(RunRequest { task, options: RunOptions::default() }, false, ToolResults).await
        };
        let answered = context.ct.run_until_cancelled(answered).await;
        let response = answered.ok_or_else(|| ErrorData::internal_error("The caller left.", None))?;
        let body = response.unwrap_or_else(|refusal| ToolResults::refuse(&refusal)).into_body();
        let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        let result = serde_json::from_slice::<CallToolResult>(&bytes);
        Ok(result.map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?.into())
    }
}

fn declaration(tool: &ToolDefinition) -> rmcp::model::Tool {
    let mut schema: JsonObject = tool.parameters.as_ref().and_then(|schema| schema.parse().ok()).unwrap_or_default();
    // Clients refuse the whole list if one schema does not say this.
    schema.insert("type".into(), "object".into());
    let only_reads = tool.tool_type == ToolType::External && tool.method == Method::Get;
    rmcp::model::Tool::new(tool.name.clone(), tool.description.clone().unwrap_or_default(), schema)
        .with_annotations(ToolAnnotations::new().read_only(only_reads))
}

/// Writes a run of one call as MCP's result of a call.
struct ToolResults;

impl Downstream for ToolResults {
    fn reply(&self, run: &Run, out: &mut Vec<u8>) {
        let Some(result) = run.messages.iter().find_map(Message::result) else {
            let under_way = format!("The call has not ended. `GET /api/v1/runs/{}` will have its result.", run.id);
            return write(vec![text(&under_way)], true, Some(run), out);
        };
        let content = result.content.decode();
        let failure = result.failure.as_ref().map(|failure| failure.message.as_str());
        let texts = failure.filter(|message| *message != content).into_iter().chain([&*content]);
        let texts = texts.filter(|said| !said.is_empty()).map(text);
        write(texts.chain(result.documents.iter().map(file)).collect(), failure.is_some(), Some(run), out);
    }

    fn error(error: &Error, run: Option<&Run>, out: &mut Vec<u8>) {
        write(vec![text(&error.message)], true, run, out);
    }

    fn event(&mut self, _: Event<'_>, _: &mut Vec<u8>) {}

    fn last_events(&mut self, _: &Run, _: &mut Vec<u8>) {}
}

fn write(content: Vec<Value>, is_error: bool, run: Option<&Run>, out: &mut Vec<u8>) {
    let meta = run.map(|run| json!({"toolgate": {"runId": run.id, "status": run.status, "warnings": run.warnings}}));
    out.extend(json!({"content": content, "isError": is_error, "_meta": meta}).to_string().into_bytes());
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn file(document: &Document) -> Value {
    let media_type = document.media_type.as_deref().unwrap_or("application/octet-stream");
    let name = percent_encoding::utf8_percent_encode(document.label(), toolgate_model::definitions::COMPONENT);
    let resource = |field: &str, content| json!({"type": "resource", "resource": {"uri": format!("file:///{name}"), "mimeType": media_type, field: content}});
    match (&document.source, media_type.split('/').next()) {
        (Source::Base64(data), Some(kind @ ("image" | "audio"))) => {
            json!({"type": kind, "data": data.decode(), "mimeType": media_type})
        }
        (Source::Base64(data), _) => resource("blob", data.decode()),
        (Source::Text(content), _) => resource("text", content.decode()),
        _ => text(&format!("The content of the file {} is not available.", document.label())),
    }
}
