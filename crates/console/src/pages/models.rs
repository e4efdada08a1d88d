//! The models that this gateway can reach.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use toolgate_wire::catalog::{Catalog, Model};

use crate::form::Form;
use crate::show::{Count, Money, Named};
use crate::visit::{Asked, Visit, page};

#[derive(Template)]
#[template(path = "models.html")]
struct Models<'a> {
    visit: &'a Visit,
    form: &'a Form,
    catalog: &'a Catalog,
    models: Vec<&'a Model>,
    has_provider: bool,
}

pub async fn list(Extension((visit, form)): Asked) -> Response {
    let (catalog, sought) = (visit.gateway.catalog(), form.get("q").to_lowercase());
    let matches = |model: &&Model| {
        let names = format!("{} {} {}", model.id, model.publisher, model.provider.title).to_lowercase();
        sought.split_whitespace().all(|word| names.contains(word))
    };
    let models = catalog.models().map(|model| &**model).filter(matches).collect();
    let has_provider = catalog.providers().any(|provider| provider.id != "builtin");
    page(&Models { visit: &visit, form: &form, catalog, models, has_provider }, None)
}
