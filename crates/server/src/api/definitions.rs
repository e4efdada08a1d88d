//! All definitions at once, as `toolgate export` and `toolgate apply` move them.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_model::definitions::{Bundle, Change, Definitions};

use crate::web::{Admin, ApiResult, Body, Query, Reader, Shared};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HowToApply {
    /// Check everything and list the changes, but store nothing.
    dry_run: bool,
    /// Delete what the document lacks.
    prune: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    dry_run: bool,
    changes: Vec<Change>,
}

pub async fn export(State(app): State<Shared>, _: Reader) -> ApiResult<Bundle> {
    Ok(Json(Bundle::from(&*app.store.definitions())))
}

pub async fn apply(
    State(app): State<Shared>,
    Admin(by): Admin,
    Query(HowToApply { dry_run, prune }): Query<HowToApply>,
    Body(bundle): Body<Bundle>,
) -> ApiResult<Applied> {
    let store = app.store.editor(by);
    let merge = move |all: &mut Definitions| all.merge(bundle, prune, &app.engine.catalog);
    let changes = if dry_run { store.dry_run(merge)? } else { store.edit(merge).await? };
    Ok(Json(Applied { dry_run, changes }))
}
