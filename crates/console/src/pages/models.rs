//! The models that this gateway can reach.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use toolgate_wire::catalog::{Catalog, Model};

use crate::context::{Asked, RequestContext, page};
use crate::form::Form;
use crate::show::{Count, Money, Named};

#[derive(Template)]
#[template(path = "models.html")]
struct Models<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    catalog: &'a Catalog,
    models: Vec<&'a Model>,
    has_provider: bool,
}

pub async fn list(Extension((context, form)): Asked) -> Response {
    let (catalog, sought) = (context.gateway.catalog(), form.get("q").to_lowercase());
    let matches = |model: &&Model| {
        let names = format!("{} {} {}", model.id, model.publisher, model.provider.title).to_lowercase();
        sought.split_whitespace().all(|word| names.contains(word))
    };
    let models = catalog.models().map(|model| &**model).filter(matches).collect();
    let has_provider = catalog.providers().any(|provider| provider.id != "builtin");
    page(&Models { context: &context, form: &form, catalog, models, has_provider }, None)
}
