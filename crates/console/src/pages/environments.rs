//! The environments, and what each is used by.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use toolgate_model::definitions::Definitions;

use crate::context::{Asked, RequestContext, done, page};
use crate::form::Form;

#[derive(Template)]
#[template(path = "environments.html")]
struct Environments<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    all: &'a Definitions,
}

impl Environments<'_> {
    fn pins(&self, environment: &str) -> Vec<(&String, u32)> {
        self.all.flows.iter().filter_map(|(name, flow)| Some((name, flow.pinned(environment).ok()?))).collect()
    }

    fn overrides(&self, environment: &str) -> Vec<&String> {
        let tools = self.all.tools.values().filter(|tool| tool.environment_overrides.contains_key(environment));
        tools.map(|tool| &tool.name).collect()
    }
}

fn render(context: &RequestContext, form: &Form) -> Response {
    page(&Environments { context, form, all: &context.definitions() }, form.error.as_ref())
}

pub async fn list(Extension((context, _)): Asked) -> Response {
    render(&context, &Form::default())
}

pub async fn change(Extension((context, form)): Asked) -> Response {
    let (added, deleted) = (form.text("name").unwrap_or_default(), form.text("delete"));
    let changed = context.store().edit(move |all| match deleted {
        Some(name) => all.delete_environment(&name).map(|()| "deleted"),
        None => all.add_environment(&added).map(|()| "saved"),
    });
    match changed.await {
        Ok(word) => done("settings/environments", word),
        Err(error) => render(&context, &form.failed(error)),
    }
}
