//! Running a flow, and asking what it needs.

use axum::extract::{Request, State};
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_model::definitions::FlowParameter;
use toolgate_model::{FlowRun, OnToolFailure, RunOptions, RunRequest, Task, Variables};
use toolgate_wire::json::Json;
use toolgate_wire::{Message, Prompt, Settings};

use super::native::Native;
use crate::web::{AnyKey, ApiError, ApiResult, Incoming, Path, Query, Shared, caller};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FlowRunBody {
    /// Values for the placeholders in the flow's templates and in its tools' URLs.
    parameters: Option<Variables>,
    environment: Option<String>,
    version: Option<u32>,
    entrypoint: Option<String>,
    /// They follow the rendered template.
    messages: Option<Vec<Message>>,
    override_model: Option<String>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
    /// Rounds of calls. The answer comes on top.
    max_tool_calls: Option<u32>,
    max_cost_usd: Option<f64>,
    response_schema: Option<Json>,
    tags: Option<Vec<String>>,
    customer_id: Option<String>,
    /// Runs with the same id are one conversation. By default that is found from `messages`.
    conversation_id: Option<String>,
    on_tool_failure: Option<OnToolFailure>,
    /// In place of the template's own setting.
    tool_search: Option<bool>,
    stream: Option<bool>,
    /// Answer 202 at once, and go on whether or not the caller stays.
    pub background: Option<bool>,
}

impl FlowRunBody {
    pub fn into_request(self, name: String, server_tools: Vec<String>) -> RunRequest {
        let additions = Prompt {
            messages: self.messages.unwrap_or_default(),
            response_schema: self.response_schema,
            settings: Settings { temperature: self.temperature, max_tokens: self.max_tokens, ..Settings::default() },
            ..Prompt::default()
        };
        let flow = FlowRun {
            name,
            version: self.version,
            entrypoint: self.entrypoint,
            override_model: self.override_model,
            additions,
            server_tools,
        };
        let options = RunOptions {
            variables: self.parameters.unwrap_or_default(),
            environment: self.environment,
            tags: self.tags.unwrap_or_default(),
            customer_id: self.customer_id,
            conversation_id: self.conversation_id,
            max_tool_calls: self.max_tool_calls,
            tool_search: self.tool_search,
            max_cost_usd: self.max_cost_usd,
            on_tool_failure: self.on_tool_failure,
            ..RunOptions::default()
        };
        RunRequest { task: Task::Flow(flow), options }
    }
}

pub async fn run(State(app): State<Shared>, Path(name): Path<String>, request: Request) -> Result<Response, ApiError> {
    let incoming = Incoming::receive(app, request).await?;
    // Every field is optional, so the body is too.
    let body = if incoming.body.is_empty() { FlowRunBody::default() } else { incoming.parse()? };
    let (streamed, native) = (body.stream == Some(true), Native::in_background(body.background));
    let request = body.into_request(name, caller::stored_tools(&incoming.head.headers)?);
    Ok(incoming.answer(request, streamed, native).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichVersion {
    environment: Option<String>,
    version: Option<u32>,
    entrypoint: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct FlowParameters {
    version: u32,
    parameters: Vec<FlowParameter>,
}

pub async fn parameters(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(name): Path<String>,
    Query(asked): Query<WhichVersion>,
) -> ApiResult<FlowParameters> {
    let definitions = app.store.definitions();
    let environment = definitions.environment_for(&key, asked.environment)?;
    let (version, flow) = definitions.flow_for(&key, &name, environment.as_deref(), asked.version)?;
    let parameters = definitions.parameters(flow, flow.entry(asked.entrypoint.as_deref())?, environment.as_deref());
    Ok(axum::Json(FlowParameters { version, parameters }))
}
