//! Customers' budgets, and how much of any budget is used.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use toolgate_store::{Budget, BudgetStatus};
use toolgate_wire::{Error, Reason};

use super::{DONE, Done, List};
use crate::web::{Admin, AnyKey, ApiResult, Body, Path, Shared};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomerBudget {
    customer_id: String,
    #[serde(flatten)]
    budget: Budget,
}

pub async fn list(State(app): State<Shared>, _: Admin) -> ApiResult<List<CustomerBudget>> {
    let budgets = app.store.customer_budgets().into_iter();
    Ok(Json(budgets.map(|(customer_id, budget)| CustomerBudget { customer_id, budget }).collect()))
}

pub async fn get(State(app): State<Shared>, _: Admin, Path(id): Path<String>) -> ApiResult<BudgetStatus> {
    Ok(Json(app.store.customer_budget(&id).await?.ok_or_else(|| none_for("customer", &id))?))
}

pub async fn put(
    State(app): State<Shared>,
    admin: Admin,
    Path(id): Path<String>,
    Body(budget): Body<Budget>,
) -> ApiResult<BudgetStatus> {
    app.store.editor(admin.0.clone()).put_customer_budget(&id, budget).await?;
    get(State(app), admin, Path(id)).await
}

pub async fn delete(State(app): State<Shared>, Admin(by): Admin, Path(id): Path<String>) -> ApiResult<Done> {
    if app.store.editor(by).delete_customer_budget(&id).await? {
        Ok(DONE)
    } else {
        Err(none_for("customer", &id).into())
    }
}

/// A `run` key may read its own.
pub async fn of_key(
    State(app): State<Shared>,
    AnyKey(asker): AnyKey,
    Path(id): Path<String>,
) -> ApiResult<BudgetStatus> {
    if asker.id != id {
        asker.require_admin()?;
    }
    let unknown = || Error::new(Reason::NotFound, format!("There is no key with the id `{id}`."));
    let key = app.store.key(&id).ok_or_else(unknown)?;
    Ok(Json(app.store.key_budget(&key).await?.ok_or_else(|| none_for("key", &id))?))
}

fn none_for(holder: &str, id: &str) -> Error {
    Error::new(Reason::NotFound, format!("The {holder} `{id}` has no budget."))
}
