//! The run log. A `run` key sees only its own part of it.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use toolgate_model::{Key, Run, RunId, Status};
use toolgate_store::{RunFilter, RunPage, Store, UsageQuery, UsageReport};
use toolgate_wire::{Error, Reason};

use super::run_view::RunReply;
use super::{DONE, Done};
use crate::web::{self, Admin, AnyKey, ApiResult, Path, Query, Reader, Shared};

const MAX_WAIT_SECONDS: f64 = 60.0;
const RECORDED_WITHIN: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OfCustomer {
    customer_id: String,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct WaitFor {
    /// Wait up to this many seconds, and at most 60, while the run is `Pending`.
    #[schemars(range(min = 0))]
    pub wait: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    deleted: u64,
}

/// Another key's run does not exist, as far as this key can tell.
pub async fn find(store: &Store, key: &Key, id: &str) -> Result<Run, Error> {
    store.run(id).await?.filter(|run| key.reads_all() || run.key_id == key.id).ok_or_else(|| not_found(id))
}

pub async fn search(store: &Store, key: &Key, mut filter: RunFilter) -> Result<RunPage, Error> {
    if !key.reads_all() && *filter.key_id.get_or_insert_with(|| key.id.clone()) != key.id {
        key.require_reader()?;
    }
    store.runs(filter).await
}

/// A short run is recorded only once, at its end, but a stream has told its id before that. So this waits a moment for
/// the record of a run that has only just started.
pub async fn find_recent(app: &Shared, key: &Key, id: &str) -> Result<Run, Error> {
    let is_recent = |start: Timestamp| Timestamp::now().duration_since(start).unsigned_abs() < RECORDED_WITHIN;
    loop {
        match find(&app.store, key, id).await {
            Err(error) if error.reason == Reason::NotFound && RunId::start_of(id).is_some_and(is_recent) => {
                tokio::time::sleep(RECORDED_WITHIN / 20).await;
            }
            found => return found,
        }
    }
}

pub async fn get(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(id): Path<String>,
    Query(WaitFor { wait }): Query<WaitFor>,
) -> ApiResult<RunReply> {
    let Some(seconds) = wait else { return Ok(Json(RunReply(find(&app.store, &key, &id).await?))) };
    let limit = Duration::try_from_secs_f64(seconds.min(MAX_WAIT_SECONDS)).ok().filter(|_| !seconds.is_nan());
    let limit =
        limit.ok_or_else(|| Error::new(Reason::InvalidQuery, "`wait` must be a number of seconds, not negative."))?;
    let mut run = find_recent(&app, &key, &id).await?;
    let until = Instant::now() + limit;
    while run.status == Status::Pending && Instant::now() < until && !app.stopping.is_cancelled() {
        web::wait_while_pending(&app, &id, until - Instant::now()).await?;
        run = find(&app.store, &key, &id).await?;
    }
    Ok(Json(RunReply(run)))
}

pub async fn list(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Query(filter): Query<RunFilter>,
) -> ApiResult<RunPage> {
    Ok(Json(search(&app.store, &key, filter).await?))
}

pub async fn delete(State(app): State<Shared>, Admin(by): Admin, Path(id): Path<String>) -> ApiResult<Done> {
    if app.store.editor(by).delete_run(&id).await? { Ok(DONE) } else { Err(not_found(&id).into()) }
}

pub async fn delete_of_customer(
    State(app): State<Shared>,
    Admin(by): Admin,
    Query(of): Query<OfCustomer>,
) -> ApiResult<Deleted> {
    Ok(Json(Deleted { deleted: app.store.editor(by).delete_customer_runs(&of.customer_id).await? }))
}

pub async fn usage(State(app): State<Shared>, _: Reader, Query(query): Query<UsageQuery>) -> ApiResult<UsageReport> {
    Ok(Json(app.store.usage(query).await?))
}

fn not_found(id: &str) -> Error {
    Error::new(Reason::NotFound, format!("There is no run `{id}`."))
}
