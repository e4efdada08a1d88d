//! Gateway keys, and the audit list of what was done with them.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Serialize;
use toolgate_model::{Grant, Key, Rotation};
use toolgate_store::{AuditFilter, AuditPage};

use super::{DONE, Done, List};
use crate::web::{Admin, ApiResult, Body, OptionalBody, Path, Query, Shared};

#[derive(Serialize, JsonSchema)]
pub struct NewKey {
    #[serde(flatten)]
    stored: Arc<Key>,
    /// The secret. It is shown here and never again.
    key: String,
}

pub async fn list(State(app): State<Shared>, _: Admin) -> ApiResult<List<Arc<Key>>> {
    Ok(Json(app.store.keys().into_iter().collect()))
}

pub async fn create(State(app): State<Shared>, Admin(by): Admin, Body(grant): Body<Grant>) -> ApiResult<NewKey> {
    let (stored, secret) = app.store.editor(by).create_key(grant).await?;
    Ok(Json(NewKey { stored, key: secret.expose_secret().to_owned() }))
}

pub async fn rotate(
    State(app): State<Shared>,
    Admin(by): Admin,
    Path(id): Path<String>,
    OptionalBody(rotation): OptionalBody<Rotation>,
) -> ApiResult<NewKey> {
    let (stored, secret) = app.store.editor(by).rotate_key(&id, rotation).await?;
    Ok(Json(NewKey { stored, key: secret.expose_secret().to_owned() }))
}

pub async fn audit(State(app): State<Shared>, _: Admin, Query(filter): Query<AuditFilter>) -> ApiResult<AuditPage> {
    Ok(Json(app.store.audit(filter).await?))
}

pub async fn revoke(State(app): State<Shared>, Admin(by): Admin, Path(id): Path<String>) -> ApiResult<Done> {
    app.store.editor(by).revoke_key(&id).await?;
    Ok(DONE)
}
