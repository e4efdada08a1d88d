//! The playground's page. Its script posts to the gateway's own routes and shows their events.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use toolgate_engine::definitions::{Definitions, FlowParameter};
use toolgate_wire::Error;

use crate::form::Form;
use crate::show::SOURCES;
use crate::visit::{Asked, Visit, page};

#[derive(Template)]
#[template(path = "playground.html")]
struct Playground<'a> {
    visit: &'a Visit,
    form: &'a Form,
    all: &'a Definitions,
    /// Of the chosen flow, if a flow and not a model is to be run.
    needs: Option<Result<(u32, Vec<FlowParameter>), Error>>,
}

pub async fn show(Extension((visit, mut form)): Asked) -> Response {
    let all = visit.definitions();
    if let Some(first) = all.flows.keys().next().filter(|_| !form.has("flow") && !form.has("model")) {
        form.set("flow", first);
    }
    let needs = form.text("flow").map(|name| {
        let environment = all.environment_for(&visit.key, form.text("environment"))?;
        let (version, flow) = all.flow_for(&visit.key, &name, environment.as_deref(), form.number("version")?)?;
        Ok((version, all.parameters(flow, flow.entry(None)?, environment.as_deref())))
    });
    if needs.is_none() && form.text("model").is_none() {
        form.set("model", "builtin/probe");
    }
    page(&Playground { visit: &visit, form: &form, all: &all, needs }, None)
}
