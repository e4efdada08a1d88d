//! Embeddings and token counts. Each is a run, with the same keys, retries and record as any other.

use std::marker::PhantomData;

use axum::response::Response;
use toolgate_engine::Event;
use toolgate_model::{Operation, Purpose, Run};
use toolgate_wire::dialect::downstream::{ChatClient, Client, MessagesClient, Request};
use toolgate_wire::json::{Json, writer};
use toolgate_wire::{Embeddings, Error, Reason};

use super::conversation::prepare;
use super::reply::{DialectReply, report};
use crate::web::{Downstream, Incoming};

/// The catalog lists models that converse, so these are known by how their names begin.
const EMBEDDING_PUBLISHERS: [(&str, &str); 3] =
    [("text-embedding-", "openai"), ("mistral-embed", "mistral"), ("codestral-embed", "mistral")];

pub async fn count_tokens(incoming: Incoming) -> Result<Response, Error> {
    let (request, _) = MessagesClient::read(incoming.body.clone(), incoming.app.engine.limits.json_nesting)?;
    run::<MessagesClient>(incoming, request, Operation::CountTokens, Purpose::CountTokens).await
}

pub async fn embeddings(mut incoming: Incoming) -> Result<Response, Error> {
    let engine = &incoming.app.engine;
    let (mut request, embeddings) = Embeddings::read(incoming.body.clone(), engine.limits.json_nesting)?;
    let name = request.model.to_string();
    if let Some((_, publisher)) = EMBEDDING_PUBLISHERS.iter().find(|(stem, _)| name.starts_with(stem))
        && engine.catalog.resolve(&name).is_err_and(|error| error.reason == Reason::ModelNotFound)
    {
        request.model = format!("{publisher}/{name}").into();
    }
    // A client sends its default headers with every request, and no tool has a part in this one.
    incoming.head.headers.remove("x-shuttle-tools");
    run::<ChatClient>(incoming, request, Operation::Embeddings, Purpose::Embed(embeddings)).await
}

async fn run<C: Client>(
    mut incoming: Incoming,
    request: Request,
    operation: Operation,
    purpose: Purpose,
) -> Result<Response, Error> {
    incoming.caller.trace.operation = operation;
    // The log does not keep the answer, and asking again has no side effect.
    incoming.head.headers.remove("idempotency-key");
    let (mut run, _) = prepare(&incoming, request).await?;
    run.options.purpose = purpose;
    incoming.answer(run, false, Verbatim::<C>(Json::EMPTY_OBJECT, PhantomData)).await
}

/// The provider's own reply, which is never streamed.
struct Verbatim<C>(Json, PhantomData<C>);

impl<C: Client> Downstream for Verbatim<C> {
    fn take_answer(&mut self, answer: Json) {
        self.0 = answer;
    }

    fn reply(&self, run: &Run, out: &mut Vec<u8>) {
        writer::object(out, |body| _ = body.spread(&self.0).field("toolgate", report::<C>(run)));
    }

    fn error(error: &Error, run: Option<&Run>, out: &mut Vec<u8>) {
        DialectReply::<C>::error(error, run, out);
    }

    fn event(&mut self, _: Event<'_>, _: &mut Vec<u8>) {}

    fn last_events(&mut self, _: &Run, _: &mut Vec<u8>) {}
}
