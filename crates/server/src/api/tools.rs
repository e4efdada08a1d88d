//! The tools that the gateway runs.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::routing::MethodRouter;
use http::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;
use toolgate_model::definitions::ToolDefinition;
use toolgate_tools::Discovery;
use toolgate_wire::{Error, Reason};

use super::{DONE, Done, List};
use crate::web::{Admin, ApiResult, Body, Path, Query, Reader, Shared, identify};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolQuery {
    /// Lists only the tools that match these words, best first.
    q: Option<String>,
    /// How many to list. The default is all.
    limit: Option<usize>,
}

pub async fn list(
    State(app): State<Shared>,
    _: Reader,
    Query(ToolQuery { q, limit }): Query<ToolQuery>,
) -> ApiResult<List<Arc<ToolDefinition>>> {
    let (definitions, limit) = (app.store.definitions(), limit.unwrap_or(usize::MAX));
    let Some(query) = q.filter(|query| !query.trim().is_empty()) else {
        return Ok(Json(definitions.tools.values().take(limit).cloned().collect()));
    };
    let found = tokio::task::spawn_blocking(move || definitions.search_tools(&query, limit, |_| true)).await;
    Ok(Json(found.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic())).into_iter().collect()))
}

pub async fn get(State(app): State<Shared>, _: Reader, Path(name): Path<String>) -> ApiResult<Arc<ToolDefinition>> {
    Ok(Json(app.store.definitions().tool(&name)?.clone()))
}

pub async fn create(
    State(app): State<Shared>,
    Admin(by): Admin,
    Body(tool): Body<ToolDefinition>,
) -> ApiResult<Arc<ToolDefinition>> {
    let created = app.store.editor(by).edit(move |all| {
        if all.tools.contains_key(&tool.name) {
            return Err(Error::new(
                Reason::Conflict,
                format!("There is a tool named `{}` already. `PUT` replaces it.", tool.name),
            ));
        }
        all.put_tool(tool)
    });
    Ok(Json(created.await?))
}

pub async fn discover(
    State(app): State<Shared>,
    Admin(by): Admin,
    headers: HeaderMap,
    Body(asked): Body<Discovery>,
) -> ApiResult<List<Arc<ToolDefinition>>> {
    let (caller, save) = (identify(&app.store, &headers)?, asked.save);
    let tools = app.engine.tools.discover(&caller, &app.store.definitions(), asked).await?.into_iter();
    if !save {
        return Ok(Json(tools.map(Arc::new).collect()));
    }
    Ok(Json(app.store.editor(by).edit(move |all| tools.map(|tool| all.import_tool(tool)).collect()).await?))
}

pub async fn put(
    State(app): State<Shared>,
    Admin(by): Admin,
    Path(name): Path<String>,
    Body(tool): Body<ToolDefinition>,
) -> ApiResult<Arc<ToolDefinition>> {
    if !tool.name.is_empty() && tool.name != name {
        return Err(Error::invalid("name", format!("it differs from `{name}`, the name in the path")).into());
    }
    Ok(Json(app.store.editor(by).edit(move |all| all.put_tool(ToolDefinition { name, ..tool })).await?))
}

/// The route for discovery hides the tool that is named `discover`, so that tool gets routes of its own.
pub fn named_discover() -> MethodRouter<Shared> {
    let name = || Path("discover".to_owned());
    MethodRouter::new()
        .get(move |app: State<Shared>, reader: Reader| get(app, reader, name()))
        .put(move |app: State<Shared>, admin: Admin, tool: Body<ToolDefinition>| put(app, admin, name(), tool))
        .delete(move |app: State<Shared>, admin: Admin| delete(app, admin, name()))
}

pub async fn delete(State(app): State<Shared>, Admin(by): Admin, Path(name): Path<String>) -> ApiResult<Done> {
    app.store.editor(by).edit(move |all| all.delete_tool(&name)).await?;
    Ok(DONE)
}
