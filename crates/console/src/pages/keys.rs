//! Gateway keys.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use secrecy::ExposeSecret;
use toolgate_engine::{Grant, Key};
use toolgate_store::{ADMIN_KEY_ID, BudgetStatus};
use toolgate_wire::Error;

use crate::form::Form;
use crate::show::{Count, Money, Named};
use crate::visit::{Asked, Outcome, Visit, done, page};

#[derive(Template)]
#[template(path = "keys.html")]
struct Keys<'a> {
    visit: &'a Visit,
    form: &'a Form,
    keys: Vec<(Arc<Key>, Option<BudgetStatus>)>,
    /// The secret of the key that this very request made. Nothing can show it again.
    minted: Option<&'a str>,
}

async fn render(visit: &Visit, form: &Form, minted: Option<&str>) -> Outcome {
    let mut keys = Vec::new();
    for key in visit.store().keys() {
        let budget = visit.store().key_budget(&key).await?;
        keys.push((key, budget));
    }
    Ok(page(&Keys { visit, form, keys, minted }, form.error.as_ref()))
}

pub async fn list(Extension((visit, _)): Asked) -> Outcome {
    render(&visit, &Form::default(), None).await
}

pub async fn create(Extension((visit, form)): Asked) -> Outcome {
    match async { visit.store().create_key(grant(&form)?).await }.await {
        Ok((_, secret)) => render(&visit, &Form::default(), Some(secret.expose_secret())).await,
        Err(error) => render(&visit, &form.failed(error), None).await,
    }
}

pub async fn revoke(Extension((visit, _)): Asked, Path(id): Path<String>) -> Outcome {
    visit.store().revoke_key(&id).await?;
    Ok(done("settings/keys", "revoked"))
}

fn grant(form: &Form) -> Result<Grant, Error> {
    let allowlist = |name| Some(form.list(name)).filter(|names| !names.is_empty());
    let amount = |text: String| text.trim_start_matches('$').parse().ok().filter(|usd: &f64| usd.is_finite());
    let unfit = || Error::invalid("budgetUsd", "it must be a number, such as 12.50");
    let budget_usd = form.text("budgetUsd").map(|text| amount(text).ok_or_else(unfit)).transpose()?;
    Ok(Grant {
        name: form.text("name").unwrap_or_default(),
        role: form.choice("role")?.unwrap_or_default(),
        environment: form.text("environment"),
        models: allowlist("models"),
        flows: allowlist("flows"),
        tools: allowlist("tools"),
        requests_per_minute: form.number("requestsPerMinute")?,
        budget_usd,
        budget_period: form.choice("budgetPeriod")?.filter(|_| budget_usd.is_some()),
    })
}
