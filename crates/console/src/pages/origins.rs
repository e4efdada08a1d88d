//! The registered callback origins, one a line.

use std::collections::BTreeSet;

use askama::Template;
use axum::Extension;
use axum::response::Response;
use toolgate_egress::OriginPattern;
use toolgate_model::definitions::{Definitions, Origins, RegisteredOrigin};
use toolgate_wire::{Error, Reason};

use crate::context::{Asked, RequestContext, done, page};
use crate::form::Form;
use crate::show::fingerprint;

const MAX_FAULTS_SHOWN: usize = 20;

#[derive(Template)]
#[template(path = "origins.html")]
struct OriginsPage<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    origins: &'a Origins,
    environments: &'a BTreeSet<String>,
    faults: Vec<String>,
}

fn listing(origins: &Origins) -> String {
    origins.live().map(|entry| format!("{}\n", entry.pattern)).collect()
}

impl OriginsPage<'_> {
    fn seen(&self, entry: &RegisteredOrigin) -> String {
        fingerprint(Some(&entry.environments))
    }
}

fn stored_fields(context: &RequestContext) -> Form {
    let (listed, mut form) = (listing(&context.definitions().origins), Form::default());
    form.set("seen", fingerprint(&listed));
    form.set("origins", listed);
    form
}

fn render(context: &RequestContext, form: Form, faults: Vec<String>) -> Response {
    let Definitions { origins, environments, .. } = &*context.definitions();
    page(&OriginsPage { context, form: &form, origins, environments, faults }, form.error.as_ref())
}

pub async fn show(Extension((context, _)): Asked) -> Response {
    render(&context, stored_fields(&context), Vec::new())
}

/// Limits one origin to the environments that were ticked.
async fn limit(context: &RequestContext, form: Form) -> Response {
    let saved = context.store().edit(move |all| {
        let entry = all.origins.live().find(|entry| form.is("origin", &entry.pattern));
        form.check_not_stale(&fingerprint(entry.map(|entry| &entry.environments)))?;
        let ticked = all.environments.iter().filter(|name| form.has(format!("environment.{name}")));
        let ticked: BTreeSet<_> = ticked.cloned().collect();
        all.origins.set_environments(form.get("origin"), Some(ticked).filter(|names| !names.is_empty()))
    });
    match saved.await {
        Ok(()) => done("settings/callback-origins", "saved"),
        Err(error) => render(context, stored_fields(context).failed(error), Vec::new()),
    }
}

pub async fn save(Extension((context, form)): Asked) -> Response {
    if form.has("origin") {
        return limit(&context, form).await;
    }
    let fault = |(number, line): (_, &str)| Some(format!("Line {number}: {}.", line.parse::<OriginPattern>().err()?));
    let faults: Vec<_> = form.lines("origins").filter_map(fault).take(MAX_FAULTS_SHOWN).collect();
    if !faults.is_empty() {
        let error = Error::new(Reason::InvalidRequest, "Nothing was saved: not every line is an origin.");
        return render(&context, form.failed(error), faults);
    }
    if !form.has("origins") {
        return render(&context, form.failed(Error::invalid("origins", "the field is missing")), faults);
    }
    let typed = form.clone();
    let saved = context.store().edit(move |all| {
        typed.check_unchanged(&fingerprint(listing(&all.origins)))?;
        all.origins.replace(&typed.lines("origins").map(|(_, line)| line).collect::<Vec<_>>())
    });
    match saved.await {
        Ok(()) => done("settings/callback-origins", "saved"),
        Err(error) => {
            let present = fingerprint(listing(&context.definitions().origins));
            render(&context, form.failed_against(error, &present), faults)
        }
    }
}
