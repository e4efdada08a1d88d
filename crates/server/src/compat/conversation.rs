//! Makes a run of a client's request and the headers that came with it.

use axum::response::Response;
use toolgate_model::{FlowRun, Generate, RunOptions, RunRequest, Task};
use toolgate_wire::dialect::downstream::{Client, Request, View};
use toolgate_wire::{Error, WarningReason};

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
    let runs_tools = flow.is_some() || !server_tools.is_empty();
    let view = View {
        runs_tools,
        answer_only: false,
        native: !prompt.hosted_tools.is_empty() || prompt.extras.fields.iter().any(|field| field.essential),
    };
    let task = match flow {
        Some(name) => Task::Flow(FlowRun { name: name.into(), additions: prompt, server_tools, ..FlowRun::default() }),
        None => Task::Generate(Generate { model: model.into_owned(), prompt, server_tools, ..Generate::default() }),
    };
    let options = RunOptions { customer_id, warnings, thread, ..RunOptions::default() };
    Ok((RunRequest { task, options }, view))
}
