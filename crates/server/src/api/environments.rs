//! The environments that flows are pinned in and that tools have overrides for.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DONE, Done, List};
use crate::web::{Admin, ApiResult, Body, Path, Reader, Shared};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Environment {
    name: String,
}

pub async fn list(State(app): State<Shared>, _: Reader) -> ApiResult<List<Environment>> {
    Ok(Json(app.store.definitions().environments.iter().cloned().map(|name| Environment { name }).collect()))
}

pub async fn add(
    State(app): State<Shared>,
    Admin(by): Admin,
    Body(environment): Body<Environment>,
) -> ApiResult<Environment> {
    Ok(Json(app.store.editor(by).edit(move |all| all.add_environment(&environment.name).map(|()| environment)).await?))
}

pub async fn delete(State(app): State<Shared>, Admin(by): Admin, Path(name): Path<String>) -> ApiResult<Done> {
    app.store.editor(by).edit(move |all| all.delete_environment(&name)).await?;
    Ok(DONE)
}
