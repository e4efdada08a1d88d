//! Gateway keys.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use jiff::Timestamp;
use jiff::tz::Offset;
use secrecy::{ExposeSecret, SecretString};
use toolgate_model::{Grant, Key, Rotation};
use toolgate_store::{ADMIN_KEY_ID, BudgetStatus, Claim, Claimant, Dimension, UsageQuery, UsageRow};
use toolgate_wire::{Error, Reason};

use crate::context::{Asked, PageResult, RequestContext, done, page};
use crate::form::Form;
use crate::show::{Count, Money, Named};

#[derive(Template)]
#[template(path = "keys.html")]
struct Keys<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    keys: Vec<(Arc<Key>, Option<BudgetStatus>)>,
    this_month: Vec<UsageRow>,
    /// Names this copy of the form, so that sending it twice makes one key.
    form_id: i128,
    /// The secret of the key that this very request made. Nothing can show it again.
    minted: Option<&'a str>,
}

impl Keys<'_> {
    fn spent(&self, key: &Key) -> Option<f64> {
        let is_its = |row: &&UsageRow| row.group.values().flatten().any(|id| *id == key.id);
        self.this_month.iter().find(is_its).map_or(Some(0.0), |row| row.totals.cost_usd)
    }
}

async fn render(context: &RequestContext, form: &Form, minted: Option<&str>) -> PageResult {
    context.key.require_admin()?;
    let mut keys = Vec::new();
    for key in context.store().keys() {
        let budget = context.store().key_budget(&key).await?;
        keys.push((key, budget));
    }
    let now = Timestamp::now();
    let since = Offset::UTC.to_timestamp(Offset::UTC.to_datetime(now).first_of_month().start_of_day()).ok();
    let query = UsageQuery { group_by: vec![Dimension::Key], since, ..UsageQuery::default() };
    let this_month = context.store().usage(query).await?.data;
    Ok(page(&Keys { context, form, keys, this_month, form_id: now.as_nanosecond(), minted }, form.error.as_ref()))
}

pub async fn list(Extension((context, _)): Asked) -> PageResult {
    render(&context, &Form::default(), None).await
}

pub async fn create(Extension((context, form)): Asked) -> PageResult {
    match create_once(&context, &form).await {
        Ok(secret) => render(&context, &Form::default(), Some(secret.expose_secret())).await,
        Err(error) => render(&context, &form.failed(error), None).await,
    }
}

async fn create_once(context: &RequestContext, form: &Form) -> Result<SecretString, Error> {
    let grant = grant(form)?;
    refuse_a_repeat(context, form, "made one key. If you did not see its secret, revoke it").await?;
    Ok(context.store().create_key(grant).await?.1)
}

async fn refuse_a_repeat(context: &RequestContext, form: &Form, outcome: &str) -> Result<(), Error> {
    if let Some(id) = form.text("formId")
        && context
            .store()
            .claim(&Claimant::new(&context.key.id, &format!("console form {id}"), [0; 32], ""), None)
            .await?
            != Claim::Won
    {
        return Err(Error::new(Reason::Conflict, format!("That form was sent twice, and {outcome}.")));
    }
    Ok(())
}

pub async fn rotate(Extension((context, form)): Asked, Path(id): Path<String>) -> PageResult {
    let rotated = async {
        let rotation = Rotation { grace_seconds: form.number("graceSeconds")?, expires_at: expiry(&form)? };
        refuse_a_repeat(&context, &form, "rotated the key once. If you did not see its secret, rotate it again")
            .await?;
        context.store().rotate_key(&id, rotation).await
    };
    match rotated.await {
        Ok((_, secret)) => render(&context, &Form::default(), Some(secret.expose_secret())).await,
        Err(error) => render(&context, &Form::default().failed(error), None).await,
    }
}

fn expiry(form: &Form) -> Result<Option<Timestamp>, Error> {
    let parse = |text: String| text.parse().or_else(|_| format!("{text}T00:00Z").parse());
    let unfit = |_| Error::invalid("expiresAt", "it must be a date like 2027-01-31, or a time like 2027-01-31T09:00Z");
    form.text("expiresAt").map(parse).transpose().map_err(unfit)
}

pub async fn revoke(Extension((context, _)): Asked, Path(id): Path<String>) -> PageResult {
    match context.store().revoke_key(&id).await {
        Ok(()) => Ok(done("settings/keys", "revoked")),
        Err(error) => render(&context, &Form::default().failed(error), None).await,
    }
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
        expires_at: expiry(form)?,
        budget_usd,
        budget_period: form.choice("budgetPeriod")?.filter(|_| budget_usd.is_some()),
    })
}
