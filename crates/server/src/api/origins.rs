//! The registered callback origins.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_model::definitions::Origins;
use toolgate_wire::Error;

use crate::web::{Admin, ApiResult, Body, Query, Shared};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OriginList {
    origins: Vec<String>,
    /// For the entries that expire. In a `PUT`, an entry that stays keeps its expiry unless it is given one here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    expires_at: BTreeMap<String, Timestamp>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NewOrigin {
    origin: String,
    /// RFC 3339.
    #[schemars(with = "Option<String>")]
    expires_at: Option<Timestamp>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichOrigin {
    origin: String,
}

impl From<&Origins> for OriginList {
    fn from(origins: &Origins) -> Self {
        Self {
            origins: origins.live().map(|entry| entry.pattern.to_string()).collect(),
            expires_at: origins
                .live()
                .filter_map(|entry| Some((entry.pattern.to_string(), entry.expires_at?)))
                .collect(),
        }
    }
}

pub async fn list(State(app): State<Shared>, _: Admin) -> ApiResult<OriginList> {
    Ok(Json((&app.store.definitions().origins).into()))
}

pub async fn replace(State(app): State<Shared>, _: Admin, Body(list): Body<OriginList>) -> ApiResult<OriginList> {
    edit(&app, move |origins| {
        origins.replace(&list.origins)?;
        let mut listed = list.expires_at.iter().filter(|(origin, _)| list.origins.contains(origin));
        listed.try_for_each(|(origin, expiry)| origins.add(origin, Some(*expiry)))
    })
    .await
}

pub async fn add(State(app): State<Shared>, _: Admin, Body(new): Body<NewOrigin>) -> ApiResult<OriginList> {
    edit(&app, move |origins| origins.add(&new.origin, new.expires_at)).await
}

pub async fn remove(State(app): State<Shared>, _: Admin, Query(which): Query<WhichOrigin>) -> ApiResult<OriginList> {
    edit(&app, move |origins| origins.remove(&which.origin)).await
}

async fn edit(
    app: &Shared,
    change: impl FnOnce(&mut Origins) -> Result<(), Error> + Send + 'static,
) -> ApiResult<OriginList> {
    Ok(Json(app.store.edit(|all| change(&mut all.origins).map(|()| (&all.origins).into())).await?))
}
