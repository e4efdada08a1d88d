//! The tools that the gateway runs: the list, the editor, and who would answer a call.

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use axum::response::Response;
use toolgate_egress::Origin;
use toolgate_model::definitions::{Definitions, Target, ToolDefinition, ToolType};
use toolgate_wire::Error;

use super::tool_form;
use crate::context::{Asked, PageResult, RequestContext, done, page};
use crate::form::Form;
use crate::show::{Named, encoded, word};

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
        let callback = self.form.text("origin").map(|text| Origin::parse_callback(&text)).transpose().map_err(unfit)?;
        let environment = self.form.text("environment");
        let unknown = |error: Error| Refusal { reason: "environment_unknown", message: error.message };
        environment.iter().try_for_each(|name| self.all.check_environment(name)).map_err(unknown)?;
        Target::resolve(tool, environment.as_deref(), callback.as_ref(), &self.all.origins)
            .map_err(|refusal| Refusal { reason: refusal.code_and_reason().1.into(), message: refusal.to_string() })
    }

    /// What to ask before the stored tool becomes one of another type.
    fn type_question(&self, new_type: &str) -> Option<String> {
        let tool = self.stored.filter(|tool| tool.tool_type.word() != new_type)?;
        let effect = match (tool.tool_type, new_type) {
            (_, "agent") => "It will run a flow. Its URL, headers, secrets and environment overrides are deleted.",
            (ToolType::Agent, _) => "It will call its URL, and no longer run its flow.",
            (_, "mcp") => "Its URL will be called as an MCP server, with the same secrets.",
            _ => "Its URL will be called as a plain HTTP endpoint, with the same secrets.",
        };
        Some(format!("Change the type of {}? {effect}", tool.name))
    }

    fn action(&self) -> String {
        self.stored.map_or_else(|| "/console/new/tool".into(), |tool| format!("/console/tools/{}", encoded(&tool.name)))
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

/// It covers the secrets' values, so it is a signature: a plain hash would let a reader test guesses at them.
fn fingerprint(context: &RequestContext, all: &Definitions, name: &str) -> String {
    let tool = all.tools.get(name);
    let secrets: Vec<_> = tool.iter().flat_map(|tool| tool.secret_values()).collect();
    context.store().sign_as(&context.key.id, &format!("tool {}", word(&(tool, secrets)))).unwrap_or_default()
}

fn stored_fields(context: &RequestContext, name: &str) -> Result<Form, Error> {
    let (all, mut form) = (context.definitions(), Form::default());
    tool_form::fill(&mut form, all.tool(name)?);
    form.set("seen", fingerprint(context, &all, name));
    Ok(form)
}

pub async fn show(Extension((context, query)): Asked, Path(name): Path<String>) -> PageResult {
    let mut form = stored_fields(&context, &name)?;
    // Only the preview's fields come from the query: a link must not be able to fill in the tool's own.
    ["environment", "origin"].into_iter().for_each(|field| form.set(field, query.get(field)));
    Ok(render(&context, &form, Some(&name)))
}

pub async fn create(Extension((context, form)): Asked) -> Response {
    submit(&context, form, None).await
}

pub async fn save(Extension((context, mut form)): Asked, Path(name): Path<String>) -> Response {
    form.set("name", &name);
    submit(&context, form, Some(&name)).await
}

async fn submit(context: &RequestContext, form: Form, existing: Option<&str>) -> Response {
    let name = form.text("name").unwrap_or_default();
    let saved = context.store().edit({
        let (context, form, name, is_new) = (context.clone(), form.clone(), name.clone(), existing.is_none());
        move |all| {
            let stored = all.tools.get(&name).map(|stored| &**stored);
            match stored {
                Some(_) if is_new => return Err(Error::invalid("name", "another tool has this name")),
                _ if is_new => {}
                _ => form.check_unchanged(&fingerprint(&context, all, &name))?,
            }
            all.put_tool(tool_form::read(&form, &name, stored, all.environments.iter())?)
        }
    });
    match saved.await {
        Ok(_) => done(&format!("tools/{}", encoded(&name)), "saved"),
        Err(error) => {
            let error = tool_form::at_its_row(&form, error);
            render(context, &form.failed_against(error, &fingerprint(context, &context.definitions(), &name)), existing)
        }
    }
}

pub async fn delete(Extension((context, _)): Asked, Path(name): Path<String>) -> PageResult {
    let tool = name.clone();
    match context.store().edit(move |all| all.delete_tool(&tool)).await {
        Ok(()) => Ok(done("tools", "deleted")),
        Err(error) => Ok(render(&context, &stored_fields(&context, &name)?.failed(error), Some(&name))),
    }
}
