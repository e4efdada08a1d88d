//! The models that a key can use here.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use toolgate_wire::catalog::ModelEntry;

use crate::web::{AnyKey, ApiResult, Shared};

#[derive(Serialize, JsonSchema)]
pub struct ModelList {
    /// Always `list`, as OpenAI's clients expect.
    object: &'static str,
    data: Vec<ModelEntry>,
    /// Always false, as Anthropic's clients expect of a last page.
    has_more: bool,
}

pub async fn list(State(app): State<Shared>, AnyKey(key): AnyKey) -> ApiResult<ModelList> {
    let allowed = app.engine.catalog.models().filter(|model| key.check_named_model(&[&model.id, &model.name]).is_ok());
    Ok(Json(ModelList { object: "list", data: allowed.map(|model| model.entry()).collect(), has_more: false }))
}
