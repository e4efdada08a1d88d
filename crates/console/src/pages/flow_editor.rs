//! Writing a flow, or its next version.

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use axum::response::Response;
use toolgate_model::definitions::{Definitions, FlowDefinition, FlowTemplate};
use toolgate_wire::Error;

use crate::context::{Asked, PageResult, RequestContext, done, page};
use crate::excerpt::indented;
use crate::form::Form;
use crate::show::{encoded, fingerprint};

const JSON_FIELDS: [&str; 2] = ["responseSchema", "parameters"];
const TEMPLATE_FIELDS: [&str; 11] = [
    "name",
    "model",
    "fallbacks",
    "tools",
    "toolSearch",
    "systemPrompt",
    "template",
    "parameters",
    "responseSchema",
    "onToolFailure",
    "maxToolCalls",
];

#[derive(Template)]
#[template(path = "flow_editor.html")]
struct Editor<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    /// None for a new flow.
    flow: Option<&'a str>,
    /// Not counting the spare one that follows them.
    templates: usize,
}

fn render(context: &RequestContext, form: &Form, flow: Option<&str>) -> Response {
    page(&Editor { context, form, flow, templates: form.rows("templates", "name").max(1) }, form.error.as_ref())
}

pub fn fields(definition: &FlowDefinition) -> Form {
    let mut form = Form::default();
    form.fill("", definition, &[]);
    for (index, template) in definition.templates.iter().enumerate() {
        form.fill(&format!("templates[{index}]."), template, &JSON_FIELDS);
    }
    form
}

/// A version as its editor shows it, one field after another. Unlike JSON, this keeps the lines of a prompt apart.
pub fn listing(definition: &FlowDefinition) -> String {
    let form = fields(definition);
    let line = |indent: &str, label: &str, value: &str| match value {
        "" | "{}" => String::new(),
        _ if value.contains('\n') || ["systemPrompt", "template"].contains(&label) => {
            format!("{indent}{label}:\n{indent}  {}\n", value.replace('\n', &format!("\n{indent}  ")))
        }
        _ => format!("{indent}{label}: {value}\n"),
    };
    let mut text = ["title", "description", "entrypoint"].map(|field| line("", field, form.get(field))).concat();
    for (index, template) in definition.templates.iter().enumerate() {
        text += &format!("template {}\n", template.name);
        text.extend(
            TEMPLATE_FIELDS[1..]
                .iter()
                .map(|field| line("  ", field, form.get(format_args!("templates[{index}].{field}")))),
        );
    }
    text
}

pub async fn blank(Extension((context, _)): Asked) -> Response {
    let main = FlowTemplate { name: "main".into(), ..FlowTemplate::default() };
    render(&context, &fields(&FlowDefinition { templates: vec![main], ..FlowDefinition::default() }), None)
}

pub async fn show(Extension((context, query)): Asked, Path(name): Path<String>) -> PageResult {
    let all = context.definitions();
    let flow = all.flow(&name)?;
    let mut form = fields(flow.version(query.number("version")?.unwrap_or(flow.newest()))?);
    form.set("seen", newest_fingerprint(&all, &name));
    Ok(render(&context, &form, Some(&name)))
}

fn newest_fingerprint(all: &Definitions, name: &str) -> String {
    fingerprint(all.flows.get(name).and_then(|flow| flow.versions.last()).map(|newest| laid_out(newest)))
}

pub async fn create(Extension((context, form)): Asked) -> Response {
    submit(&context, &form, None).await
}

pub async fn save(Extension((context, form)): Asked, Path(name): Path<String>) -> Response {
    submit(&context, &form, Some(&name)).await
}

async fn submit(context: &RequestContext, form: &Form, existing: Option<&str>) -> Response {
    let name = existing.map(str::to_owned).or(form.text("name")).unwrap_or_default();
    let (form, gateway, is_new) = (without_unused_templates(form), context.gateway.clone(), existing.is_none());
    let (typed, flow) = (form.clone(), name.clone());
    let saved = context.store().edit(move |all| {
        let definition = read(&typed)?;
        let newest = all.flows.get(&flow).and_then(|flow| flow.versions.last()).cloned();
        match &newest {
            Some(_) if is_new => return Err(Error::invalid("name", "another flow has this name")),
            // The editor lays schemas out afresh, which alone makes no new version.
            Some(newest) if laid_out(newest) == laid_out(&definition) => return Ok(()),
            _ => typed.check_unchanged(&newest_fingerprint(all, &flow))?,
        }
        all.put_flow(&flow, definition.clone(), gateway.catalog())?;
        check_tools_exist(all, &definition)?;
        // The API allows a flow whose callers send all of the text. One that was made so can still be edited.
        match (entry_without_prompt(&definition), newest.as_deref().and_then(entry_without_prompt)) {
            (Some(index), None) => Err(Error::invalid(format!("templates[{index}].template"), "write a prompt")),
            _ => Ok(()),
        }
    });
    match saved.await {
        Ok(()) => done(&format!("flows/{}", encoded(&name)), "saved"),
        Err(error) => {
            render(context, &form.failed_against(error, &newest_fingerprint(&context.definitions(), &name)), existing)
        }
    }
}

/// The store checks this too, but cannot name the field.
fn check_tools_exist(all: &Definitions, definition: &FlowDefinition) -> Result<(), Error> {
    for (index, template) in definition.templates.iter().enumerate() {
        if let Some(name) = template.tools.iter().find(|name| !name.contains('*') && !all.tools.contains_key(*name)) {
            return Err(Error::invalid(format!("templates[{index}].tools"), format!("no tool is named `{name}`")));
        }
    }
    Ok(())
}

/// The index of the template that runs start from, if it has neither a prompt nor a system prompt.
fn entry_without_prompt(definition: &FlowDefinition) -> Option<usize> {
    let entry = definition.entry(None).ok()?;
    let is_blank = entry.system_prompt.iter().chain([&entry.template]).all(|text| text.trim().is_empty());
    definition.templates.iter().position(|template| is_blank && template.name == entry.name)
}

fn laid_out(definition: &FlowDefinition) -> String {
    indented(&serde_json::to_string(definition).unwrap_or_default())
}

/// Closes the gaps that removed and blank templates leave, so that an error's index is that of the template shown.
fn without_unused_templates(typed: &Form) -> Form {
    let mut form = Form::default();
    ["seen", "name", "title", "description", "entrypoint"]
        .into_iter()
        .for_each(|field| form.set(field, typed.get(field)));
    let field = |index: usize, name: &str| typed.get(format_args!("templates[{index}].{name}"));
    let is_used = |index: &usize| {
        field(*index, "remove").is_empty() && TEMPLATE_FIELDS.iter().any(|name| !field(*index, name).trim().is_empty())
    };
    for (to, from) in (0..typed.rows("templates", "name")).filter(is_used).enumerate() {
        TEMPLATE_FIELDS.iter().for_each(|name| form.set(format_args!("templates[{to}].{name}"), field(from, name)));
    }
    form
}

fn read(form: &Form) -> Result<FlowDefinition, Error> {
    let template = |index| {
        let field = |name| format!("templates[{index}].{name}");
        Ok(FlowTemplate {
            name: form.text(field("name")).unwrap_or_default(),
            model: form.text(field("model")),
            fallbacks: form.list(field("fallbacks")),
            system_prompt: form.prose(field("systemPrompt")),
            template: form.get(field("template")).to_owned(),
            tools: form.list(field("tools")),
            tool_search: form.is(field("toolSearch"), true),
            response_schema: form.json(field("responseSchema"))?,
            parameters: form.json(field("parameters"))?.unwrap_or_default(),
            on_tool_failure: form.choice(field("onToolFailure"))?,
            max_tool_calls: form.number(field("maxToolCalls"))?,
        })
    };
    Ok(FlowDefinition {
        name: None,
        title: form.text("title"),
        description: form.prose("description"),
        entrypoint: form.text("entrypoint"),
        templates: (0..form.rows("templates", "name")).map(template).collect::<Result<_, Error>>()?,
    })
}
