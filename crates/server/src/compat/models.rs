//! All that a key can give as `model`, in a form that both OpenAI's and Anthropic's clients read.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Uri};
use serde_json::{Value, json};
use toolgate_model::Key;
use toolgate_wire::catalog::Model;
use toolgate_wire::{Error, Reason};

use super::conversation::FLOW_PREFIX;
use super::refuse;
use crate::app::App;
use crate::web::{AnyKey, ApiError, Shared};

type Authenticated = Result<AnyKey, ApiError>;

pub async fn list(State(app): State<Shared>, key: Authenticated, headers: HeaderMap, uri: Uri) -> Response {
    let data = match key {
        Ok(AnyKey(key)) => entries(&app, &key),
        Err(ApiError(refusal)) => return refuse(&headers, &uri, &refusal),
    };
    let [first, last] = [data.first(), data.last()].map(|entry| entry.map(|entry| &entry["id"]));
    Json(json!({"object": "list", "data": data, "has_more": false, "first_id": first, "last_id": last})).into_response()
}

pub async fn get(
    State(app): State<Shared>,
    key: Authenticated,
    id: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
    uri: Uri,
) -> Response {
    let found = key.map_err(|refusal| refusal.0).and_then(|AnyKey(key)| {
        find(&app, &key, &id.map_err(|cause| Error::new(Reason::NotFound, cause.body_text()))?.0)
    });
    found.map_or_else(|refusal| refuse(&headers, &uri, &refusal), |entry| Json(entry).into_response())
}

fn find(app: &App, key: &Key, name: &str) -> Result<Value, Error> {
    let entries = entries(app, key);
    let listed = |id: &str| entries.iter().find(|entry| entry["id"] == id).cloned();
    listed(name).or_else(|| listed(&app.engine.catalog.resolve(name).ok()?.first()?.id)).ok_or_else(|| {
        Error::new(Reason::ModelNotFound, format!("`{name:.200}` is not among the models that `GET /v1/models` lists."))
    })
}

fn entries(app: &App, key: &Key) -> Vec<Value> {
    let (catalog, definitions) = (&app.engine.catalog, app.store.definitions());
    let allows = |name: &str, model: &Model| key.check_named_model(&[name, &model.id, &model.name]).is_ok();
    let models = catalog.models().filter(|model| allows(&model.id, model)).map(|model| entry(&model.id, Some(model)));
    let aliases = catalog.aliases().filter(|(name, models)| models.iter().all(|model| allows(name, model)));
    let aliases = aliases.filter_map(|(name, models)| Some(entry(name, Some(models.first()?))));
    let flows = definitions.flows.keys().filter(|name| key.check_flow(name).is_ok());
    models.chain(aliases).chain(flows.map(|name| entry(&format!("{FLOW_PREFIX}{name}"), None))).collect()
}

/// An alias has the facts of its first model. Nothing here has a date, but both clients require one.
fn entry(id: &str, model: Option<&Model>) -> Value {
    let of_flow = || {
        json!({"object": "model", "created": 0, "owned_by": "Toolgate",
        "type": "model", "created_at": "1970-01-01T00:00:00Z"})
    };
    let mut entry = model.map_or_else(of_flow, |model| json!(model.entry()));
    let limits = model.map(|model| model.limits).unwrap_or_default();
    for (name, value) in [
        ("id", json!(id)),
        ("display_name", json!(id)),
        ("max_input_tokens", json!(limits.context_tokens)),
        ("max_tokens", json!(limits.output_tokens)),
    ] {
        entry[name] = value;
    }
    entry
}
