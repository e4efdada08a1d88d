//! What a run's model was given, and replaying that on another.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;
use toolgate_model::{Caller, ModelSummary, ReplayRequest, ReplayStep, Run, Status, Variables, Verdict};
use toolgate_wire::json::{self, Text};
use toolgate_wire::{Error, Message, Reason, Settings, Tool, Usage, Warnings};

use super::runs::find;
use crate::app::App;
use crate::web::{AnyKey, ApiError, ApiResult, OptionalBody, Path, Shared};

/// With a `model`, it is a body for `generate`.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Transcript")]
pub struct TranscriptReply {
    system_prompt: Option<Text>,
    /// The whole conversation, with what the run added. A file is kept as its name, size and hash.
    messages: Vec<Message>,
    /// The caller's own tools, and then the stored ones.
    tools: Vec<Tool>,
    parameters: Settings,
    response_schema: Option<json::Json>,
    variables: Variables,
    /// No transcript was recorded, so this has only what the run's record has.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
}

/// In the provider's own dialect.
#[derive(Serialize, JsonSchema)]
pub struct ProviderRequest(#[schemars(with = "serde_json::Value")] Box<RawValue>);

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Replay")]
pub struct ReplayReply {
    /// The replay's own run.
    id: String,
    replay_of: String,
    status: Status,
    model: Option<ModelSummary>,
    /// The worst of its steps'.
    verdict: Verdict,
    /// Its answer to the last turn.
    output: Text,
    usage: Usage,
    warnings: Warnings,
    steps: Vec<ReplayStep>,
}

pub async fn transcript(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(id): Path<String>,
) -> ApiResult<TranscriptReply> {
    let run = find(&app.store, &key, &id).await?;
    let transcript = app.store.transcript(&run).await?;
    Ok(Json(TranscriptReply {
        system_prompt: transcript.system_prompt(),
        tools: transcript.all_tools().cloned().collect(),
        messages: transcript.messages.into_iter().chain(run.messages).collect(),
        parameters: transcript.options.parameters,
        response_schema: transcript.response_schema,
        variables: transcript.options.variables,
        partial: transcript.is_partial,
    }))
}

pub async fn request(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path((id, attempt)): Path<(String, usize)>,
) -> ApiResult<ProviderRequest> {
    let body = app.store.provider_request(&find(&app.store, &key, &id).await?, attempt).await?;
    let unreadable = |cause| Error::new(Reason::StoreUnavailable, format!("The stored request is not JSON: {cause}."));
    Ok(Json(ProviderRequest(RawValue::from_string(body).map_err(unreadable)?)))
}

pub async fn replay(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(id): Path<String>,
    OptionalBody(request): OptionalBody<ReplayRequest>,
) -> axum::response::Result<Json<ReplayReply>> {
    let run = app.replay(Caller::new(key), &id, request).await.map_err(ApiError)?;
    if let Some(error) = &run.error {
        return Err(ApiError::of_run(error, &run).into());
    }
    let Run { id: own_id, status, model, output, usage, warnings, steps, .. } = run;
    let verdict = Verdict::worst(&steps);
    Ok(Json(ReplayReply { id: own_id, replay_of: id, status, model, verdict, output, usage, warnings, steps }))
}

impl App {
    /// Gives the replay's run, which may have failed. If the caller leaves, it is cancelled rather than dropped.
    pub(super) async fn replay(self: &Shared, caller: Caller, id: &str, request: ReplayRequest) -> Result<Run, Error> {
        let recorded = find(&self.store, &caller.key, id).await?;
        let transcript = self.store.transcript(&recorded).await?;
        let (app, context) = (self.clone(), self.context(caller));
        let _cancel_on_drop = context.cancel.clone().drop_guard();
        let ended = self.runs.spawn(async move { app.engine.replay(context, recorded, transcript, request).await });
        ended.await.map_err(|_| Error::new(Reason::Interrupted, "The replay stopped on a fault in the gateway."))?
    }
}
