//! The registered callback origins.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use toolgate_egress::OriginPattern;
use toolgate_model::definitions::Origins;
use toolgate_store::Editor;
use toolgate_wire::Error;

use crate::web::{Admin, ApiResult, Body, Query, Reader, Shared};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OriginList {
    origins: Vec<String>,
    /// For the entries that expire. In a `PUT`, an entry that stays keeps its expiry unless it is given one here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    expires_at: BTreeMap<String, Timestamp>,
    /// For the entries that serve only some environments. A `PUT` keeps these too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    environments: BTreeMap<String, Option<BTreeSet<String>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NewOrigin {
    origin: String,
    /// RFC 3339.
    #[schemars(with = "Option<String>")]
    expires_at: Option<Timestamp>,
    /// The only environments whose runs it serves, or `null` for all. Without the field, an entry keeps what it has.
    #[serde(default, deserialize_with = "present")]
    environments: Option<Option<BTreeSet<String>>>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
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
            environments: origins
                .live()
                .filter(|entry| !entry.environments.is_empty())
                .map(|entry| (entry.pattern.to_string(), Some(entry.environments.clone())))
                .collect(),
        }
    }
}

pub async fn list(State(app): State<Shared>, _: Reader) -> ApiResult<OriginList> {
    Ok(Json((&app.store.definitions().origins).into()))
}

pub async fn replace(
    State(app): State<Shared>,
    Admin(by): Admin,
    Body(list): Body<OriginList>,
) -> ApiResult<OriginList> {
    edit(app.store.editor(by), move |origins| {
        origins.replace(&list.origins)?;
        let mut listed = list.expires_at.iter().filter(|(origin, _)| list.origins.contains(origin));
        listed.try_for_each(|(origin, expiry)| origins.add(origin, Some(*expiry)))?;
        // Reading the list, taking an origin out of `origins` and saving it leaves that origin in here.
        let is_listed =
            |origin: &str| list.origins.iter().any(|it| it.parse::<OriginPattern>().ok() == origin.parse().ok());
        let mut listed = list.environments.into_iter().filter(|(origin, _)| is_listed(origin));
        listed.try_for_each(|(origin, environments)| origins.set_environments(&origin, environments))
    })
    .await
}

pub async fn add(State(app): State<Shared>, Admin(by): Admin, Body(new): Body<NewOrigin>) -> ApiResult<OriginList> {
    edit(app.store.editor(by), move |origins| {
        origins.add(&new.origin, new.expires_at)?;
        new.environments.map_or(Ok(()), |environments| origins.set_environments(&new.origin, environments))
    })
    .await
}

pub async fn remove(
    State(app): State<Shared>,
    Admin(by): Admin,
    Query(which): Query<WhichOrigin>,
) -> ApiResult<OriginList> {
    edit(app.store.editor(by), move |origins| origins.remove(&which.origin)).await
}

async fn edit(
    editor: Editor,
    change: impl FnOnce(&mut Origins) -> Result<(), Error> + Send + 'static,
) -> ApiResult<OriginList> {
    Ok(Json(editor.edit(|all| change(&mut all.origins).map(|()| (&all.origins).into())).await?))
}
