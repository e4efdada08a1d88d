//! Keeps a request from taking much of the gateway before it has asked any model.

use toolgate_model::{Run, RunRequest, Task, Validator};
use toolgate_wire::json::Json;
use toolgate_wire::{Error, Prompt, Reason};

use crate::{Context, ReplyWhen, Services};

/// A smaller schema without patterns compiles in less time than it takes to hand it to another thread.
const INLINE_SCHEMA_BYTES: usize = 16 << 10;

fn prompt(request: &RunRequest) -> Option<&Prompt> {
    match &request.task {
        Task::Generate(generate) => Some(&generate.prompt),
        Task::Flow(flow) => Some(&flow.additions),
        Task::Call { .. } => None,
    }
}

/// Whether the run does much work before it first reserves money: it converts files, or is stored whole.
pub(super) fn works_before_paying(request: &RunRequest, context: &Context) -> bool {
    let mut messages = prompt(request).into_iter().flat_map(|prompt| &prompt.messages);
    context.reply == ReplyWhen::Stored || messages.any(|it| !it.documents().is_empty())
}

/// The request's own schema, if compiling it would hold up other requests.
pub(super) fn heavy_schema(request: &RunRequest) -> Option<Json> {
    let is_heavy = |text: &str| text.len() > INLINE_SCHEMA_BYTES || text.contains("\"pattern");
    let schema = prompt(request)?.response_schema.as_ref();
    schema.filter(|schema| is_heavy(schema.as_str()) && Validator::cached(schema).is_none()).cloned()
}

/// Compiles a schema into its cache, off the async threads.
pub(super) async fn compile(services: &Services, context: &Context, schema: Json) -> Result<(), Error> {
    let busy =
        || Error::new(Reason::Overloaded, "The gateway could not compile `responseSchema` now. Try again shortly.");
    let slot = services.schema_queue.enter(&context.caller.key.id).await.ok_or_else(busy)?;
    let compiled = tokio::task::spawn_blocking(move || {
        let _slot = slot;
        Validator::of(&schema)
    });
    compiled.await.map_err(|_| busy())?.map(drop).map_err(|problem| Error::invalid("responseSchema", problem))
}

/// A request that was refused for its budget or its rate keeps no input, or such requests could fill the log for free.
pub(super) fn forget_refused_input(record: &mut Run) {
    let is_refusal = |error: &Error| matches!(error.reason, Reason::BudgetExceeded | Reason::RateLimited);
    if record.responses.is_empty() && record.error.as_ref().is_some_and(is_refusal) {
        record.input_truncated = !record.input.is_empty();
        (record.input, record.system_prompt) = (Vec::new(), None);
    }
    // Only a run that reached a model can be continued, or has a transcript.
    if record.responses.is_empty() && record.error.is_some() {
        (record.thread, record.recording) = Default::default();
    }
}
