//! The audit list.

use askama::Template;
use axum::Extension;
use serde_json::Value;
use toolgate_store::{AuditEntry, AuditFilter, AuditPage};

use crate::context::{Asked, PageResult, RequestContext, page};
use crate::show::Named;

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit<'a> {
    context: &'a RequestContext,
    entries: AuditPage,
}

fn details(entry: &AuditEntry) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    entry.detail.iter().map(|(field, value)| format!("{field}: {}", text(value))).collect()
}

pub async fn list(Extension((context, form)): Asked) -> PageResult {
    context.key.require_admin()?;
    let entries = context.store().audit(AuditFilter { cursor: form.text("cursor"), ..AuditFilter::default() }).await?;
    Ok(page(&Audit { context: &context, entries }, None))
}
