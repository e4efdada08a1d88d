//! The run log. A `run` key sees only its own part of it.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_model::{Key, Run};
use toolgate_store::{RunFilter, RunPage, Store, UsageQuery, UsageReport};
use toolgate_wire::{Error, Reason};

use super::{DONE, Done};
use crate::web::{Admin, AnyKey, ApiResult, Path, Query, Shared};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OfCustomer {
    customer_id: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    deleted: u64,
}

/// Another key's run does not exist, as far as this key can tell.
pub async fn find(store: &Store, key: &Key, id: &str) -> Result<Run, Error> {
    store.run(id).await?.filter(|run| key.is_admin() || run.key_id == key.id).ok_or_else(|| not_found(id))
}

pub async fn search(store: &Store, key: &Key, mut filter: RunFilter) -> Result<RunPage, Error> {
    if !key.is_admin() && *filter.key_id.get_or_insert_with(|| key.id.clone()) != key.id {
        key.require_admin()?;
    }
    store.runs(filter).await
}

pub async fn get(State(app): State<Shared>, AnyKey(key): AnyKey, Path(id): Path<String>) -> ApiResult<Run> {
    let mut run = find(&app.store, &key, &id).await?;
    // What is kept only to continue the run is uncut, and holds whole files.
    (run.thread.input, run.thread.files) = (None, Vec::new());
    Ok(Json(run))
}

pub async fn list(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Query(filter): Query<RunFilter>,
) -> ApiResult<RunPage> {
    Ok(Json(search(&app.store, &key, filter).await?))
}

pub async fn delete(State(app): State<Shared>, _: Admin, Path(id): Path<String>) -> ApiResult<Done> {
    if app.store.delete_run(&id).await? { Ok(DONE) } else { Err(not_found(&id).into()) }
}

pub async fn delete_of_customer(
    State(app): State<Shared>,
    _: Admin,
    Query(of): Query<OfCustomer>,
) -> ApiResult<Deleted> {
    Ok(Json(Deleted { deleted: app.store.delete_customer_runs(&of.customer_id).await? }))
}

pub async fn usage(State(app): State<Shared>, _: Admin, Query(query): Query<UsageQuery>) -> ApiResult<UsageReport> {
    Ok(Json(app.store.usage(query).await?))
}

fn not_found(id: &str) -> Error {
    Error::new(Reason::NotFound, format!("There is no run `{id}`."))
}
