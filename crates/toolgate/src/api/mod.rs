//! The native API, under `/api/v1`.

mod environments;
mod flow_runs;
mod flows;
mod generate;
mod health;
mod keys;
mod models;
mod native;
mod origins;
mod runs;
mod tools;

use axum::Router;
use axum::routing::{delete, get, post};
use http::{Method, Uri};
use schemars::JsonSchema;
use serde::Serialize;
use toolgate_wire::{Error, Reason};

use crate::web::{ApiError, Shared};

pub fn router(app: Shared) -> Router {
    Router::new()
        .route("/healthz", get(health::live))
        .route("/readyz", get(health::ready))
        .route("/api/v1/generate", post(generate::generate))
        .route("/api/v1/models", get(models::list))
        .route("/api/v1/tools", get(tools::list).post(tools::create))
        .route("/api/v1/tools/{name}", get(tools::get).put(tools::put).delete(tools::delete))
        .route("/api/v1/flows", get(flows::list))
        .route("/api/v1/flows/{name}", get(flows::get).put(flows::put).delete(flows::delete))
        .route("/api/v1/flows/{name}/runs", post(flow_runs::run))
        .route("/api/v1/flows/{name}/parameters", get(flow_runs::parameters))
        .route("/api/v1/flows/{name}/versions", get(flows::versions))
        .route("/api/v1/flows/{name}/versions/{version}", get(flows::version))
        .route("/api/v1/flows/{name}/versions/{version}/environments", post(flows::pin))
        .route("/api/v1/flows/{name}/environments/{environment}", delete(flows::unpin))
        .route("/api/v1/flows/{name}/promote", post(flows::promote))
        .route("/api/v1/flows/{name}/rollback", post(flows::roll_back))
        .route("/api/v1/environments", get(environments::list).post(environments::add))
        .route("/api/v1/environments/{name}", delete(environments::delete))
        .route(
            "/api/v1/settings/callback-origins",
            get(origins::list).put(origins::replace).post(origins::add).delete(origins::remove),
        )
        .route("/api/v1/keys", get(keys::list).post(keys::create))
        .route("/api/v1/keys/{id}", delete(keys::revoke))
        .route("/api/v1/runs", get(runs::list).delete(runs::delete_of_customer))
        .route("/api/v1/runs/{id}", get(runs::get).delete(runs::delete))
        .route("/api/v1/usage", get(runs::usage))
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .with_state(app)
}

async fn no_route(uri: Uri) -> ApiError {
    Error::new(Reason::NotFound, format!("There is no route {}.", uri.path())).into()
}

async fn no_method(method: Method, uri: Uri) -> ApiError {
    Error::new(Reason::MethodNotAllowed, format!("{} does not take {method}.", uri.path())).into()
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct List<T> {
    data: Vec<T>,
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self { data: items.into_iter().collect() }
    }
}

/// The answer to a change that leaves nothing to show.
#[derive(Serialize, JsonSchema)]
pub struct Done {
    success: bool,
}

const DONE: axum::Json<Done> = axum::Json(Done { success: true });
