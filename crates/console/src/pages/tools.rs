//! The tools that the gateway runs: the list, the editor, and who would answer a call.

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use axum::response::Response;
use toolgate_egress::Origin;
use toolgate_model::definitions::{Definitions, Target, ToolDefinition, ToolType};
use toolgate_wire::{Error, Reason};

use super::tool_form;
use crate::context::{Asked, PageResult, RequestContext, done, page};
use crate::form::Form;
use crate::show::{Named, encoded, fingerprint, word};

#[derive(Template)]
#[template(path = "tools.html")]
struct Tools<'a> {
    context: &'a RequestContext,
    all: &'a Definitions,
}

#[derive(Template)]
#[template(path = "tool.html")]
struct Editor<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    all: &'a Definitions,
    /// None for a new one.
    stored: Option<&'a ToolDefinition>,
}

/// Why a call would go nowhere.
struct Refusal {
    reason: &'static str,
    message: String,
}

impl Editor<'_> {
    fn who_would_answer<'t>(&self, tool: &'t ToolDefinition) -> Result<Target<'t>, Refusal> {
        let unfit =
            |cause| Refusal { reason: "invalid_header", message: format!("That origin is not a URL: {cause}.") };
        let callback = self.form.text("origin").map(|text| Origin::parse(&text)).transpose().map_err(unfit)?;
        let environment = self.form.text("environment");
        let unknown = |error: Error| Refusal { reason: "environment_unknown", message: error.message };
        environment.iter().try_for_each(|name| self.all.check_environment(name)).map_err(unknown)?;
        Target::resolve(tool, environment.as_deref(), callback.as_ref(), &self.all.origins)
            .map_err(|refusal| Refusal { reason: refusal.code_and_reason().1.into(), message: refusal.to_string() })
    }

    /// The rows that are in use, and two spare ones.
    fn secret_rows(&self) -> usize {
        let is_used = |index: &usize| {
            ["name", "value"].iter().any(|field| !self.form.is(format_args!("secrets[{index}].{field}"), ""))
        };
        (0..self.form.rows("secrets", "name")).rfind(is_used).map_or(2, |last| last + 3)
    }
}

fn render(context: &RequestContext, form: &Form, name: Option<&str>) -> Response {
    let all = context.definitions();
    let stored = name.and_then(|name| all.tools.get(name)).map(|tool| &**tool);
    page(&Editor { context, form, all: &all, stored }, form.error.as_ref())
}

pub async fn list(Extension((context, _)): Asked) -> Response {
    page(&Tools { context: &context, all: &context.definitions() }, None)
}

pub async fn blank(Extension((context, _)): Asked) -> Response {
    render(&context, &Form::default(), None)
}

pub async fn show(Extension((context, query)): Asked, Path(name): Path<String>) -> PageResult {
    let (tool, mut form) = (context.definitions().tool(&name)?.clone(), Form::default());
    tool_form::fill(&mut form, &tool);
    form.set("seen", fingerprint(word(&tool)));
    // Only the preview's fields come from the query: a link must not be able to fill in the tool's own.
    ["environment", "origin"].into_iter().for_each(|field| form.set(field, query.get(field)));
    Ok(render(&context, &form, Some(&name)))
}

pub async fn create(Extension((context, form)): Asked) -> Response {
    let name = form.text("name").unwrap_or_default();
    let is_free = |_: &Form, stored: Option<&ToolDefinition>| {
        stored.map_or(Ok(()), |_| Err(Error::invalid("name", "another tool has this name")))
    };
    put(&context, &form, &name, is_free).await.unwrap_or_else(|error| render(&context, &form.failed(error), None))
}

pub async fn save(Extension((context, mut form)): Asked, Path(name): Path<String>) -> Response {
    let is_unchanged = |form: &Form, stored: Option<&ToolDefinition>| form.check_unchanged(&fingerprint(word(&stored)));
    put(&context, &form, &name, is_unchanged).await.unwrap_or_else(|error| {
        if error.reason == Reason::Conflict {
            form.set("seen", fingerprint(word(&context.definitions().tools.get(&name))));
        }
        render(&context, &form.failed(error), Some(&name))
    })
}

async fn put(
    context: &RequestContext,
    form: &Form,
    name: &str,
    may_replace: fn(&Form, Option<&ToolDefinition>) -> Result<(), Error>,
) -> Result<Response, Error> {
    let (form, name) = (form.clone(), name.to_owned());
    let saved = context.store().edit(move |all| {
        may_replace(&form, all.tools.get(&name).map(|stored| &**stored))?;
        all.put_tool(tool_form::read(&form, &name, all.environments.iter())?)
    });
    Ok(done(&format!("tools/{}", encoded(&saved.await?.name)), "saved"))
}

pub async fn delete(Extension((context, _)): Asked, Path(name): Path<String>) -> PageResult {
    context.store().edit(move |all| all.delete_tool(&name)).await?;
    Ok(done("tools", "deleted"))
}
