//! Mounts the console, and lends its playground the routes that start and follow a run.

use std::sync::Arc;

use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Extension, Router};
use http::HeaderMap;
use toolgate_console::SignedIn;
use toolgate_model::{Caller, ReplayRequest};
use toolgate_model::{Key, Resting};
use toolgate_store::Store;
use toolgate_wire::Error;
use toolgate_wire::catalog::Catalog;

use super::{flow_runs, generate, waiting};
use crate::app::App;
use crate::web::{AnyKey, Shared, authenticate};

pub fn router(app: &Shared) -> Router<Shared> {
    let events =
        |app, Extension(SignedIn(key)), id, after, headers| waiting::events(app, AnyKey(key), id, after, headers);
    let runs = Router::new()
        .route("/generate", post(generate::generate))
        .route("/flows/{name}/runs", post(flow_runs::run))
        .route("/runs/{id}/events", get(events));
    toolgate_console::router(app.clone(), runs).route("/", get(Redirect::to("/console")))
}

impl toolgate_console::Gateway for App {
    fn store(&self) -> &Store {
        &self.store
    }

    fn catalog(&self) -> &Catalog {
        &self.engine.catalog
    }

    fn resting(&self) -> Vec<Resting> {
        self.engine.resting()
    }

    fn replay(self: Arc<Self>, key: Arc<Key>, run_id: String, request: ReplayRequest) -> toolgate_console::Replaying {
        Box::pin(async move { App::replay(&self, Caller::new(key), &run_id, request).await })
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Key>, Error> {
        Ok(authenticate(&self.store, headers)?.0)
    }
}
