//! The processors that convert files.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use toolgate_files::Processor;

use super::List;
use crate::web::{AnyKey, ApiResult, Shared};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Processor")]
pub struct ProcessorEntry {
    /// What `processing.processor` takes.
    name: &'static str,
    description: &'static str,
    media_types: Vec<&'static str>,
    /// False for `vision` until a model is configured for it.
    available: bool,
}

pub async fn list(State(app): State<Shared>, _: AnyKey) -> ApiResult<List<ProcessorEntry>> {
    let entry = |processor: Processor| ProcessorEntry {
        name: processor.name(),
        description: processor.description(),
        media_types: processor.media_types().collect(),
        available: processor != Processor::Vision || app.engine.files.has_vision(),
    };
    Ok(Json(Processor::ALL.into_iter().map(entry).collect()))
}
