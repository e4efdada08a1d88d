//! Makes a run of a client's request and the headers that came with it.

use axum::response::Response;
use toolgate_model::{FlowRun, Generate, RunOptions, RunRequest, Task, plain};
use toolgate_wire::dialect::downstream::{Client, Request, View};
use toolgate_wire::json::{Json, Members};
use toolgate_wire::{Error, WarningReason, Warnings};

use super::history;
use super::reply::DialectReply;
use crate::web::{Incoming, caller};

pub const FLOW_PREFIX: &str = "flow/";
const MAX_CUSTOMER_BYTES: usize = 256;
const MAX_TAG_BYTES: usize = 256;
const MAX_METADATA_TAGS: usize = 32;
const BYTES_PER_TOKEN: usize = 4;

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
    let Request { model, mut prompt, mut warnings, user, metadata, compacts, stream, background, .. } = request;
    prompt.lift_system();

    let mut customer_id = user.map(|user| user.to_string()).filter(|user| !user.is_empty());
    if customer_id.take_if(|user| user.len() > MAX_CUSTOMER_BYTES).is_some() {
        warnings.add(WarningReason::ParameterDropped, "The user's id is too long to be the run's `customerId`.");
    }
    let customer_id = caller::single(headers, "x-shuttle-customer-id")?.map(str::to_owned).or(customer_id);

    let model = model.decode();
    let flow = model.strip_prefix(FLOW_PREFIX);
    let runs_tools = flow.is_some() || !server_tools.is_empty();
    let mut native = false;
    if let Some(original) = &mut prompt.extras.original {
        original.keep_headers(|name| caller::list(headers, name).map(|values| values.join(",")))?;
        original.forwards_request &= flow.is_none();
        // A background or repeated request is answered from the record, and must always get the same reply.
        original.forwards_reply &= !runs_tools && !background && !headers.contains_key("idempotency-key");
    }
    if let (Some(original), Ok(models)) = (&prompt.extras.original, incoming.app.engine.catalog.resolve(&model)) {
        native = models.iter().all(|model| model.serving(&prompt).dialect == Some(original.dialect));
    }
    let input_tokens = if stream { prompt.text_size().div_ceil(BYTES_PER_TOKEN) as u64 } else { 0 };
    let view = View { runs_tools, answer_only: false, native, compacts, input_tokens };
    let task = match flow {
        Some(name) => Task::Flow(FlowRun { name: name.into(), additions: prompt, server_tools, ..FlowRun::default() }),
        None => Task::Generate(Generate { model: model.into_owned(), prompt, server_tools, ..Generate::default() }),
    };
    let tags = metadata.map(|metadata| tags(&metadata, &mut warnings)).unwrap_or_default();
    let options = RunOptions { tags, customer_id, warnings, thread, ..RunOptions::default() };
    Ok((RunRequest { task, options }, view))
}

/// Each pair as `name:value`.
fn tags(metadata: &Json, warnings: &mut Warnings) -> Vec<String> {
    let mut tags = Vec::new();
    for (name, value) in Members::of(metadata).iter() {
        let Some(tag) = plain(value).map(|value| format!("{name}:{value}")) else { continue };
        if tag.len() <= MAX_TAG_BYTES && tags.len() < MAX_METADATA_TAGS {
            tags.push(tag);
        } else {
            let message = format!(
                "Only {MAX_METADATA_TAGS} pairs of `metadata` become tags, of up to {MAX_TAG_BYTES} bytes each."
            );
            warnings.add(WarningReason::ParameterAdjusted, message);
        }
    }
    tags
}
