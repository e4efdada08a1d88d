//! Gateway keys.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Serialize;
use toolgate_model::{Grant, Key};

use super::{DONE, Done, List};
use crate::web::{Admin, ApiResult, Body, Path, Shared};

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

pub async fn create(State(app): State<Shared>, _: Admin, Body(grant): Body<Grant>) -> ApiResult<NewKey> {
    let (stored, secret) = app.store.create_key(grant).await?;
    Ok(Json(NewKey { stored, key: secret.expose_secret().to_owned() }))
}

pub async fn revoke(State(app): State<Shared>, _: Admin, Path(id): Path<String>) -> ApiResult<Done> {
    app.store.revoke_key(&id).await?;
    Ok(DONE)
}
