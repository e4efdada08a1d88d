//! `POST /api/v1/generate`.

use axum::extract::{Request, State};
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use toolgate_model::{Generate, OnToolFailure, RunOptions, RunRequest, Task, Variables};
use toolgate_wire::json::{Json, Text};
use toolgate_wire::{Message, Prompt, Settings, Tool};

use super::native::Native;
use crate::web::{ApiError, Incoming, Shared, caller};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GenerateBody {
    /// An id, a bare name or an alias.
    model: String,
    /// Tried in order when a turn fails by rate limit, outage or time-out.
    fallbacks: Option<Vec<String>>,
    system_prompt: Option<Text>,
    messages: Vec<Message>,
    /// The caller's own tools. A call to one of them ends the reply.
    tools: Option<Vec<Tool>>,
    /// Stored tools, which the gateway runs, by name or by a pattern such as `shop_*`.
    server_tools: Option<Vec<String>>,
    /// Offer the model `search_tools` in place of the stored tools. It can call what it finds.
    tool_search: Option<bool>,
    /// A JSON Schema that the final answer must fit.
    response_schema: Option<Json>,
    parameters: Option<Settings>,
    /// Values for the stored tools' placeholders.
    variables: Option<Variables>,
    environment: Option<String>,
    tags: Option<Vec<String>>,
    customer_id: Option<String>,
    /// Runs with the same id are one conversation. By default that is found from `messages`.
    conversation_id: Option<String>,
    /// Rounds of calls. The answer comes on top.
    max_tool_calls: Option<u32>,
    max_cost_usd: Option<f64>,
    on_tool_failure: Option<OnToolFailure>,
    stream: Option<bool>,
    /// Answer 202 at once, and go on whether or not the caller stays.
    background: Option<bool>,
}

pub async fn generate(State(app): State<Shared>, request: Request) -> Result<Response, ApiError> {
    let incoming = Incoming::receive(app, request).await?;
    let body: GenerateBody = incoming.parse()?;
    let prompt = Prompt {
        system: body.system_prompt.into_iter().map(Into::into).collect(),
        messages: body.messages,
        tools: body.tools.unwrap_or_default(),
        response_schema: body.response_schema,
        settings: body.parameters.unwrap_or_default(),
        ..Prompt::default()
    };
    let mut server_tools = body.server_tools.unwrap_or_default();
    server_tools.extend(caller::stored_tools(&incoming.head.headers)?);
    let task = Task::Generate(Generate {
        model: body.model,
        fallbacks: body.fallbacks.unwrap_or_default(),
        prompt,
        server_tools,
    });
    let options = RunOptions {
        variables: body.variables.unwrap_or_default(),
        environment: body.environment,
        tags: body.tags.unwrap_or_default(),
        customer_id: body.customer_id,
        conversation_id: body.conversation_id,
        max_tool_calls: body.max_tool_calls,
        tool_search: body.tool_search,
        max_cost_usd: body.max_cost_usd,
        on_tool_failure: body.on_tool_failure,
        ..RunOptions::default()
    };
    Ok(incoming
        .answer(RunRequest { task, options }, body.stream == Some(true), Native::in_background(body.background))
        .await?)
}
