//! Gateway keys.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use secrecy::ExposeSecret;
use toolgate_model::{Grant, Key};
use toolgate_store::{ADMIN_KEY_ID, BudgetStatus};
use toolgate_wire::Error;

use crate::context::{Asked, PageResult, RequestContext, done, page};
use crate::form::Form;
use crate::show::{Count, Money, Named};

#[derive(Template)]
#[template(path = "keys.html")]
struct Keys<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    keys: Vec<(Arc<Key>, Option<BudgetStatus>)>,
    /// The secret of the key that this very request made. Nothing can show it again.
    minted: Option<&'a str>,
}

async fn render(context: &RequestContext, form: &Form, minted: Option<&str>) -> PageResult {
    let mut keys = Vec::new();
    for key in context.store().keys() {
        let budget = context.store().key_budget(&key).await?;
        keys.push((key, budget));
    }
    Ok(page(&Keys { context, form, keys, minted }, form.error.as_ref()))
}

pub async fn list(Extension((context, _)): Asked) -> PageResult {
    render(&context, &Form::default(), None).await
}

pub async fn create(Extension((context, form)): Asked) -> PageResult {
    match async { context.store().create_key(grant(&form)?).await }.await {
        Ok((_, secret)) => render(&context, &Form::default(), Some(secret.expose_secret())).await,
        Err(error) => render(&context, &form.failed(error), None).await,
    }
}

pub async fn revoke(Extension((context, _)): Asked, Path(id): Path<String>) -> PageResult {
    context.store().revoke_key(&id).await?;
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
