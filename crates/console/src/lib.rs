//! The web console's server-rendered pages.
//!
//! A request passes `guard`, which finds its key, refuses another site's forms and reads its fields. A handler in `pages`
//! then calls the store as the API would, and fills a template. Templates escape all that they print.

mod assets;
mod chart;
mod context;
mod excerpt;
mod form;
mod guard;
mod pages;
mod session;
mod show;
mod timeline;

use std::pin::Pin;
use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{any, get, post};
use toolgate_model::{Key, Resting};
use toolgate_model::{ReplayRequest, Run};
use toolgate_store::Store;
use toolgate_wire::Error;
use toolgate_wire::catalog::Catalog;

pub type Replaying = Pin<Box<dyn Future<Output = Result<Run, Error>> + Send>>;

/// What the console needs of the gateway that mounts it.
pub trait Gateway: Send + Sync {
    fn store(&self) -> &Store;

    fn catalog(&self) -> &Catalog;

    /// What this node is passing over.
    fn resting(&self) -> Vec<Resting>;

    /// Gives the replay's own run, which may have failed.
    fn replay(self: Arc<Self>, key: Arc<Key>, run_id: String, request: ReplayRequest) -> Replaying;

    /// The key that a request presents in the API's own headers.
    fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Key>, Error>;
}

/// A request extension: the key on whose behalf the console lets a request through.
#[derive(Clone)]
pub struct SignedIn(pub Arc<Key>);

/// Everything under `/console`. The playground calls the routes in `runs`, which find a [`SignedIn`] on the request.
pub fn router<S: Clone + Send + Sync + 'static>(gateway: Arc<dyn Gateway>, runs: Router<S>) -> Router<S> {
    use pages::*;
    Router::new()
        .route("/console", get(runs::list))
        .route("/console/", get(runs::list))
        .route("/console/runs", get(runs::list))
        .route("/console/find", get(runs::find))
        .route("/console/runs/{id}", get(run::show))
        .route("/console/runs/{id}/json", get(run::json))
        .route("/console/runs/{id}/responses/{n}/request", get(conversation::request))
        .route("/console/runs/{id}/replay", post(replay::start))
        .route("/console/runs/{id}/delete", post(run::delete))
        .route("/console/runs/{id}/act", post(waiting::act))
        .route("/console/waiting", get(waiting::list))
        .route("/console/waiting/count", get(waiting::show_count))
        .route("/console/tools", get(tools::list))
        .route("/console/new/tool", get(tools::blank).post(tools::create))
        .route("/console/tools/{name}", get(tools::show).post(tools::save))
        .route("/console/tools/{name}/delete", post(tools::delete))
        .route("/console/flows", get(flows::list))
        .route("/console/new/flow", get(flow_editor::blank).post(flow_editor::create))
        .route("/console/flows/{name}", get(flows::show).post(flows::change_pin))
        .route("/console/flows/{name}/edit", get(flow_editor::show).post(flow_editor::save))
        .route("/console/flows/{name}/delete", post(flows::delete))
        .route("/console/playground", get(playground::show))
        .nest("/console/playground", runs)
        .route("/console/models", get(models::list))
        .route("/console/usage", get(usage::show))
        .route("/console/settings", get(origins::show))
        .route("/console/settings/callback-origins", get(origins::show).post(origins::save))
        .route("/console/settings/tunnels", get(tunnels::list))
        .route("/console/settings/environments", get(environments::list).post(environments::change))
        .route("/console/settings/keys", get(keys::list).post(keys::create))
        .route("/console/settings/keys/{id}/revoke", post(keys::revoke))
        .route("/console/settings/keys/{id}/rotate", post(keys::rotate))
        .route("/console/settings/audit", get(audit::list))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/{*unknown}", any(context::not_found))
        .route_layer(from_fn_with_state(gateway.clone(), guard::signed_in_only))
        .route("/console/sign-in", get(sign_in::show).post(sign_in::submit).with_state(gateway))
        .route("/console/assets/{version}/{name}", get(assets::serve))
        .route_layer(from_fn(guard::this_site_only))
}
