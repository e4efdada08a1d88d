//! Flows, their versions and their pins.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_model::definitions::{Flow, FlowDefinition};
use toolgate_wire::Error;

use super::{DONE, Done, List};
use crate::web::{Admin, ApiResult, Body, Path, Reader, Shared};

/// One version of a flow.
#[derive(Serialize, JsonSchema)]
pub struct FlowView {
    name: String,
    version: u32,
    #[serde(flatten)]
    definition: Arc<FlowDefinition>,
    /// The version that is pinned in each environment.
    pins: BTreeMap<String, u32>,
}

impl FlowView {
    pub fn new(name: &str, flow: &Flow, version: u32) -> Result<Self, Error> {
        let pins = flow.current_pins().map(|(environment, version)| (environment.to_owned(), version)).collect();
        Ok(Self { name: name.to_owned(), version, definition: flow.version(version)?.clone(), pins })
    }
}

#[derive(Serialize, JsonSchema)]
pub struct FlowVersion {
    name: String,
    version: u32,
}

#[derive(Serialize, JsonSchema)]
pub struct Pin {
    name: String,
    version: u32,
    environment: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InEnvironment {
    pub environment: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Promotion {
    from: String,
    to: String,
}

pub async fn list(State(app): State<Shared>, _: Reader) -> ApiResult<List<FlowView>> {
    let definitions = app.store.definitions();
    Ok(Json(
        definitions
            .flows
            .iter()
            .map(|(name, flow)| FlowView::new(name, flow, flow.newest()))
            .collect::<Result<_, _>>()?,
    ))
}

pub async fn get(State(app): State<Shared>, _: Reader, Path(name): Path<String>) -> ApiResult<FlowView> {
    let flow = app.store.definitions().flow(&name)?.clone();
    Ok(Json(FlowView::new(&name, &flow, flow.newest())?))
}

pub async fn versions(State(app): State<Shared>, _: Reader, Path(name): Path<String>) -> ApiResult<List<FlowView>> {
    let flow = app.store.definitions().flow(&name)?.clone();
    Ok(Json((1..=flow.newest()).map(|version| FlowView::new(&name, &flow, version)).collect::<Result<_, _>>()?))
}

pub async fn version(
    State(app): State<Shared>,
    _: Reader,
    Path((name, version)): Path<(String, u32)>,
) -> ApiResult<FlowView> {
    Ok(Json(FlowView::new(&name, app.store.definitions().flow(&name)?, version)?))
}

pub async fn put(
    State(app): State<Shared>,
    Admin(by): Admin,
    Path(name): Path<String>,
    Body(flow): Body<FlowDefinition>,
) -> ApiResult<FlowVersion> {
    let store = app.store.editor(by);
    let saved = store
        .edit(move |all| all.put_flow(&name, flow, &app.engine.catalog).map(|version| FlowVersion { name, version }));
    Ok(Json(saved.await?))
}

pub async fn delete(State(app): State<Shared>, Admin(by): Admin, Path(name): Path<String>) -> ApiResult<Done> {
    app.store.editor(by).edit(move |all| all.delete_flow(&name)).await?;
    Ok(DONE)
}

pub async fn pin(
    State(app): State<Shared>,
    Admin(by): Admin,
    Path((name, version)): Path<(String, u32)>,
    Body(InEnvironment { environment }): Body<InEnvironment>,
) -> ApiResult<Pin> {
    Ok(Json(
        app.store
            .editor(by)
            .edit(move |all| all.pin(&name, version, &environment).map(|()| Pin { name, version, environment }))
            .await?,
    ))
}

pub async fn unpin(
    State(app): State<Shared>,
    Admin(by): Admin,
    Path((name, environment)): Path<(String, String)>,
) -> ApiResult<Done> {
    app.store.editor(by).edit(move |all| all.unpin(&name, &environment)).await?;
    Ok(DONE)
}

pub async fn promote(
    State(app): State<Shared>,
    Admin(by): Admin,
    Path(name): Path<String>,
    Body(Promotion { from, to }): Body<Promotion>,
) -> ApiResult<Pin> {
    Ok(Json(
        app.store
            .editor(by)
            .edit(move |all| all.promote(&name, &from, &to).map(|version| Pin { name, version, environment: to }))
            .await?,
    ))
}

pub async fn roll_back(
    State(app): State<Shared>,
    Admin(by): Admin,
    Path(name): Path<String>,
    Body(InEnvironment { environment }): Body<InEnvironment>,
) -> ApiResult<Pin> {
    Ok(Json(
        app.store
            .editor(by)
            .edit(move |all| all.roll_back(&name, &environment).map(|version| Pin { name, version, environment }))
            .await?,
    ))
}
