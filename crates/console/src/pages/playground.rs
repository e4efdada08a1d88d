//! The playground's page. Its script posts to the gateway's own routes and shows their events.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use toolgate_model::definitions::{Definitions, FlowParameter};
use toolgate_wire::Error;

use crate::context::{Asked, RequestContext, page};
use crate::form::Form;
use crate::show::SOURCES;

#[derive(Template)]
#[template(path = "playground.html")]
struct Playground<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    all: &'a Definitions,
    /// Of the chosen flow, if a flow and not a model is to be run.
    needs: Option<Result<(u32, Vec<FlowParameter>), Error>>,
}

pub async fn show(Extension((context, mut form)): Asked) -> Response {
    let all = context.definitions();
    if let Some(first) = all.flows.keys().next().filter(|_| !form.has("flow") && !form.has("model")) {
        form.set("flow", first);
    }
    let needs = form.text("flow").map(|name| {
        let environment = all.environment_for(&context.key, form.text("environment"))?;
        let (version, flow) = all.flow_for(&context.key, &name, environment.as_deref(), form.number("version")?)?;
        Ok((version, all.parameters(flow, flow.entry(None)?, environment.as_deref())))
    });
    if needs.is_none() && form.text("model").is_none() {
        form.set("model", "builtin/probe");
    }
    page(&Playground { context: &context, form: &form, all: &all, needs }, None)
}
