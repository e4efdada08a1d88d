//! Runs that outlive their request: following them, answering what they wait for, and cancelling them.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use http::HeaderMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use toolgate_model::{AsyncResult, Key};
use toolgate_store::Decision;
use toolgate_wire::Error;

use super::native::Native;
use super::run_view::RunReply;
use super::runs::find_recent;
use crate::web::{self, AnyKey, ApiError, ApiResult, Body, Path, Query, Shared, caller};

/// How long a cancel waits for the run to end. Calls that were placed may take longer.
const CANCEL_WAIT: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecisionBody {
    pub approve: bool,
    /// The model is given it with a denial.
    pub message: Option<String>,
    /// Who decided, for the record.
    pub by: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct After {
    /// The id of the last event that was read. The header `Last-Event-ID` wins over it.
    after: Option<u64>,
}

pub async fn events(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(id): Path<String>,
    Query(After { after }): Query<After>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    const HEADER: &str = "last-event-id";
    let resumed = caller::single(&headers, HEADER)?.map(str::parse).transpose();
    let resumed = resumed.map_err(|_| caller::invalid(HEADER, "is not the id of an event"))?;
    let run = find_recent(&app, &key, &id).await?;
    let after = resumed.or(after).unwrap_or(0).min(i64::MAX as u64);
    Ok(web::follow(app, run, after, Native::default()).await)
}

pub async fn cancel(State(app): State<Shared>, AnyKey(key): AnyKey, Path(id): Path<String>) -> ApiResult<RunReply> {
    find_recent(&app, &key, &id).await?;
    app.store.cancel(&key, &id).await?;
    web::wait_while_pending(&app, &id, CANCEL_WAIT).await?;
    record(&app, &key, &id).await
}

pub async fn decide(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path((id, call_id)): Path<(String, String)>,
    headers: HeaderMap,
    Body(DecisionBody { approve, message, by }): Body<DecisionBody>,
) -> ApiResult<RunReply> {
    app.store.decide(&key, &id, &call_id, Decision { approve, by, message, token: token(&headers)? }).await?;
    record(&app, &key, &id).await
}

pub async fn deliver(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path((id, call_id)): Path<(String, String)>,
    headers: HeaderMap,
    Body(result): Body<AsyncResult>,
) -> ApiResult<RunReply> {
    app.engine.check_result(&result).await?;
    app.store.deliver(&key, &id, &call_id, result, token(&headers)?).await?;
    record(&app, &key, &id).await
}

pub async fn resume(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> ApiResult<RunReply> {
    let token = token(&headers)?.ok_or_else(|| caller::invalid(caller::CALLBACK_TOKEN, "is missing"))?;
    app.store.hand_over_token(&key, &id, token).await?;
    record(&app, &key, &id).await
}

fn token(headers: &HeaderMap) -> Result<Option<SecretString>, Error> {
    Ok(caller::single(headers, caller::CALLBACK_TOKEN)?.map(Into::into))
}

async fn record(app: &Shared, key: &Key, id: &str) -> ApiResult<RunReply> {
    Ok(Json(RunReply(app.store.run_to_act_on(key, id).await?)))
}
