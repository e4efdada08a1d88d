//! OpenAI's stored responses: `background`, and the routes under `/v1/responses/{id}`.

mod input_items;
mod stored;

use std::time::Duration;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use toolgate_model::{Journal, Run, Thread};
use toolgate_wire::dialect::downstream::{Client, Keep, ResponsesClient, run_of_response};
use toolgate_wire::{Error, Reason};

use self::stored::StoredResponse;
use super::conversation::prepare;
use super::history::UNASKED_TRANSCRIPT_BYTES;
use super::reply::DialectReply;
use crate::api::runs::find_recent;
use crate::web::{self, Incoming, Path, Query};

const CANCEL_WAIT: Duration = Duration::from_secs(2);

pub async fn create(incoming: Incoming) -> Result<Response, Error> {
    let (request, client) = ResponsesClient::read(incoming.body.clone(), incoming.app.engine.limits.json_nesting)?;
    let (streamed, background, keep) = (request.stream, request.background, request.keep);
    let (mut run, view) = prepare(&incoming, request).await?;
    let thread = &mut run.options.thread;
    let settings = thread.input.as_ref().map(|_| client.settings());
    thread.settings = settings.filter(|it| keep == Keep::Yes || it.as_str().len() <= UNASKED_TRANSCRIPT_BYTES);
    thread.runs_tools = view.runs_tools && thread.settings.is_some();
    match background {
        // Every reader's events must have the same numbers, so the first is served as the later ones are.
        true => incoming.answer(run, streamed, StoredResponse::new(client, true, None)).await,
        false => incoming.answer(run, streamed, DialectReply::new(client, view)).await,
    }
}

pub async fn retrieve(mut incoming: Incoming) -> Result<Response, Error> {
    #[derive(Deserialize)]
    struct Asked {
        stream: Option<bool>,
        starting_after: Option<u64>,
    }
    let Asked { stream, starting_after } = query(&mut incoming).await?;
    let (_, run) = find(&mut incoming).await?;
    let response = reader(&incoming, &run, starting_after)?;
    Ok(if stream == Some(true) { web::follow(incoming.app, run, 0, response).await } else { response.whole(&run) })
}

pub async fn cancel(mut incoming: Incoming) -> Result<Response, Error> {
    let (_, run) = find(&mut incoming).await?;
    incoming.app.store.cancel(&incoming.caller.key, &run.id).await?;
    web::wait_while_pending(&incoming.app, &run.id, CANCEL_WAIT).await?;
    let (_, run) = find(&mut incoming).await?;
    Ok(reader(&incoming, &run, None)?.whole(&run))
}

/// Forgets the response and its input. Its run stays in the log, which only an admin may delete from.
pub async fn delete(mut incoming: Incoming) -> Result<Response, Error> {
    let (id, run) = find(&mut incoming).await?;
    let (store, key) = (&incoming.app.store, &incoming.caller.key);
    store.run_to_act_on(key, &run.id).await?;
    if !run.status.has_ended() {
        return Err(Error::new(Reason::Conflict, "The response is still in progress. Cancel it first."));
    }
    store.save(&Run { thread: Thread::default(), ..run }).await?;
    Ok(Json(json!({"id": id, "object": "response", "deleted": true})).into_response())
}

pub async fn input_items(mut incoming: Incoming) -> Result<Response, Error> {
    let page = query(&mut incoming).await?;
    let (id, run) = find(&mut incoming).await?;
    Ok(Json(input_items::list(&id, run.thread.input.as_deref().unwrap_or_default(), page)?).into_response())
}

/// The id in the path, and its run.
async fn find(incoming: &mut Incoming) -> Result<(String, Run), Error> {
    let Path(id) = Path::<String>::from_request_parts(&mut incoming.head, &incoming.app).await.map_err(|it| it.0)?;
    let missing = |why: &str| Error::new(Reason::NotFound, format!("There is no stored response `{id:.80}`.{why}"));
    let run = match find_recent(&incoming.app, &incoming.caller.key, &run_of_response(&id).unwrap_or_default()).await {
        Err(error) if error.reason == Reason::NotFound => return Err(missing("")),
        found => found?,
    };
    if run.thread.settings.is_none() {
        return Err(missing(
            " It was deleted or not stored. A large one needs `store: true`, and any needs `record_content`.",
        ));
    }
    Ok((id, run))
}

async fn query<T: DeserializeOwned>(incoming: &mut Incoming) -> Result<T, Error> {
    Query::from_request_parts(&mut incoming.head, &incoming.app).await.map(|Query(asked)| asked).map_err(|it| it.0)
}

fn reader(incoming: &Incoming, run: &Run, starting_after: Option<u64>) -> Result<StoredResponse, Error> {
    let settings = run.thread.settings.as_ref().map_or("{}", |settings| settings.as_str());
    let (_, client) = ResponsesClient::read(settings.to_owned().into(), incoming.app.engine.limits.json_nesting)?;
    Ok(StoredResponse::new(client, run.background || run.thread.runs_tools, starting_after))
}
