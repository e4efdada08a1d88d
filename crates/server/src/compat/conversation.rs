//! Makes a run of a client's request and the headers that came with it.

use axum::response::Response;
use toolgate_model::{FlowRun, Generate, RunOptions, RunRequest, Task};
use toolgate_wire::dialect::downstream::{Client, Request, View};
use toolgate_wire::{Error, Prompt, ToolUse, WarningReason};

use super::history;
use super::reply::DialectReply;
use crate::web::{Incoming, caller};

pub const FLOW_PREFIX: &str = "flow/";
const MAX_CUSTOMER_BYTES: usize = 256;

pub async fn answer<C: Client>(incoming: Incoming) -> Result<Response, Error> {
    let (request, client) = C::read(incoming.body.clone(), incoming.app.engine.limits.json_nesting)?;
    let streamed = request.stream;
    let (run, view) = prepare(&incoming, request).await?;
    incoming.answer(run, streamed, DialectReply::new(client, view)).await
}

pub async fn prepare(incoming: &Incoming, mut request: Request) -> Result<(RunRequest, View), Error> {
    let headers = &incoming.head.headers;
    let server_tools = caller::stored_tools(headers)?;
    let thread = history::complete(incoming, &mut request).await?;
    let Request { model, mut prompt, mut warnings, user, .. } = request;
    prompt.lift_system();
    prompt.extras.betas = Some(caller::list(headers, "anthropic-beta")?.join(",")).filter(|betas| !betas.is_empty());

    let mut customer_id = user.map(|user| user.to_string()).filter(|user| !user.is_empty());
    if customer_id.take_if(|user| user.len() > MAX_CUSTOMER_BYTES).is_some() {
        warnings.add(WarningReason::ParameterDropped, "The user's id is too long to be the run's `customerId`.");
    }
    let customer_id = caller::single(headers, "x-shuttle-customer-id")?.map(str::to_owned).or(customer_id);

    let model = model.decode();
    let flow = model.strip_prefix(FLOW_PREFIX);
    let (flow_tools, flow_has_schema) = flow.and_then(|name| entry_of(incoming, name)).unwrap_or_default();
    check_forced(&prompt, server_tools.iter().chain(&flow_tools))?;
    let runs_tools = flow.is_some() || !server_tools.is_empty();
    let has_tools = !(server_tools.is_empty() && flow_tools.is_empty());
    let view = View {
        runs_tools,
        answer_only: has_tools && (flow_has_schema || prompt.response_schema.is_some()),
        native: !prompt.hosted_tools.is_empty() || prompt.extras.fields.iter().any(|field| field.essential),
    };
    let task = match flow {
        Some(name) => Task::Flow(FlowRun { name: name.into(), additions: prompt, server_tools, ..FlowRun::default() }),
        None => Task::Generate(Generate { model: model.into_owned(), prompt, server_tools, ..Generate::default() }),
    };
    let options = RunOptions { customer_id, warnings, thread, ..RunOptions::default() };
    Ok((RunRequest { task, options }, view))
}

/// A flow's tools, and whether it has a schema. If there is no such flow, the run will say so.
fn entry_of(incoming: &Incoming, name: &str) -> Option<(Vec<String>, bool)> {
    let (definitions, key) = (incoming.app.store.definitions(), &incoming.caller.key);
    let asked = caller::single(&incoming.head.headers, "x-shuttle-environment").ok()?.map(str::to_owned);
    let environment = definitions.environment_for(key, asked).ok()?;
    let entry = definitions.flow_for(key, name, environment.as_deref(), None).ok()?.1.entry(None).ok()?;
    Some((entry.tools.clone(), entry.response_schema.is_some()))
}

/// These dialects force a tool by its name alone, so it has to be declared.
fn check_forced<'a>(prompt: &Prompt, mut stored: impl Iterator<Item = &'a String>) -> Result<(), Error> {
    let ToolUse::Use(forced) = &prompt.settings.tool_use else { return Ok(()) };
    if prompt.tools.iter().any(|tool| tool.name == forced.name) || stored.any(|name| forced.name == name.as_str()) {
        return Ok(());
    }
    Err(Error::invalid("tool_choice", format_args!("`{}` is not among the tools", forced.name)))
}
