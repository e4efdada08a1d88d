//! The environments, and what each is used by.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use toolgate_engine::definitions::Definitions;

use crate::form::Form;
use crate::visit::{Asked, Visit, done, page};

#[derive(Template)]
#[template(path = "environments.html")]
struct Environments<'a> {
    visit: &'a Visit,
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

fn render(visit: &Visit, form: &Form) -> Response {
    page(&Environments { visit, form, all: &visit.definitions() }, form.error.as_ref())
}

pub async fn list(Extension((visit, _)): Asked) -> Response {
    render(&visit, &Form::default())
}

pub async fn change(Extension((visit, form)): Asked) -> Response {
    let (added, deleted) = (form.text("name").unwrap_or_default(), form.text("delete"));
    let changed = visit.store().edit(move |all| match deleted {
        Some(name) => all.delete_environment(&name).map(|()| "deleted"),
        None => all.add_environment(&added).map(|()| "saved"),
    });
    match changed.await {
        Ok(word) => done("settings/environments", word),
        Err(error) => render(&visit, &form.failed(error)),
    }
}
