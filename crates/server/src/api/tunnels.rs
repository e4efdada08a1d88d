//! The routes that `toolgate listen` uses, and the list of open tunnels.

use std::time::Duration;

use axum::extract::State;
use axum::routing::{post, put};
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::Deserialize;
use toolgate_egress::Origin;
use toolgate_model::Key;
use toolgate_store::{OpenTunnel, TunnelLease};
use toolgate_wire::{Error, Reason};

use super::{DONE, Done, List};
use crate::tunnels::protocol::{Heartbeat, Part, Poll, Status, Work};
use crate::tunnels::{ListenerRequest, TunnelId};
use crate::web::{AnyKey, ApiError, ApiResult, Body, Path, Query, Shared};

const CHECK_HOLDER_EVERY: Duration = Duration::from_millis(250);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichListener {
    listener: i64,
}

/// All that a stopping gateway still serves, so that the runs under way can finish their calls.
pub fn while_stopping(app: Shared) -> Router {
    let routes = Router::new()
        .route("/api/v1/tunnels/{name}", put(hold))
        .route("/api/v1/tunnels/{name}/polls", post(poll))
        .route("/api/v1/tunnels/{name}/parts", post(respond));
    routes.fallback(async || stopping()).with_state(app)
}

fn stopping() -> ApiError {
    Error::new(Reason::Overloaded, "The gateway is shutting down.").retry_after(Duration::from_secs(1)).into()
}

fn identify(key: &Key, name: &str) -> Result<(TunnelId, Origin), Error> {
    let origin = Origin::tunnel(name).map_err(|cause| Error::invalid("name", cause))?;
    Ok((TunnelId { key_id: key.id.clone(), name: origin.authority() }, origin))
}

pub async fn list(State(app): State<Shared>, AnyKey(key): AnyKey) -> ApiResult<List<OpenTunnel>> {
    let tunnels = app.store.tunnels().await?.into_iter();
    Ok(Json(tunnels.filter(|tunnel| key.reads_all() || tunnel.key_id == key.id).collect()))
}

/// If another listener has the name, this waits to see whether that one renews its lease or has died.
pub async fn hold(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(name): Path<String>,
    Body(Heartbeat { listener, target }): Body<Heartbeat>,
) -> ApiResult<Status> {
    let (id, origin) = identify(&key, &name)?;
    let target = Origin::parse(&target).map_err(|cause| Error::invalid("target", cause))?.to_string();
    let mut first_seen = None;
    while let TunnelLease::Taken { expires } = app.store.hold_tunnel(&id.key_id, &id.name, listener, &target).await? {
        if *first_seen.get_or_insert(expires) != expires {
            let message = format!("Another listener with this key serves {origin}. Stop it, or choose another --name.");
            return Err(Error::new(Reason::Conflict, message).into());
        }
        tokio::time::sleep(CHECK_HOLDER_EVERY).await;
    }
    let registered = app.store.definitions().origins.live().any(|entry| entry.pattern.matches(&origin));
    Ok(Json(Status { nodes: app.store.nodes().await?, registered }))
}

pub async fn release(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(name): Path<String>,
    Query(which): Query<WhichListener>,
) -> ApiResult<Done> {
    let (id, _) = identify(&key, &name)?;
    app.store.release_tunnel(&id.key_id, &id.name, which.listener).await?;
    Ok(DONE)
}

pub async fn poll(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(name): Path<String>,
    Body(poll): Body<Poll>,
) -> ApiResult<Work> {
    Ok(Json(app.tunnels.serve(identify(&key, &name)?.0, ListenerRequest::Poll(poll)).await?))
}

pub async fn respond(
    State(app): State<Shared>,
    AnyKey(key): AnyKey,
    Path(name): Path<String>,
    Body(part): Body<Part>,
) -> ApiResult<Work> {
    Ok(Json(app.tunnels.serve(identify(&key, &name)?.0, ListenerRequest::Part(part)).await?))
}
