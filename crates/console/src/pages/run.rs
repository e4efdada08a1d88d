//! One run: who answered each call, and what they said.

use std::collections::VecDeque;

use askama::Template;
use axum::extract::Path;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use toolgate_egress::Origin;
use toolgate_model::{Run, Status};
use toolgate_store::Store;
use toolgate_wire::{Error, Part, Reason};

use crate::context::{Asked, PageResult, RequestContext, done, page};
use crate::show::{Count, Money, Named, Quote};
use crate::timeline::{Children, Kind, Step, Timeline};

/// Further child runs are only linked to.
const MAX_CHILDREN_SHOWN: usize = 16;

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage<'a> {
    context: &'a RequestContext,
    run: &'a Run,
    timeline: Timeline<'a>,
}

impl RunPage<'_> {
    fn cut_off(&self) -> Option<String> {
        self.run.usage.finish_reason.filter(|reason| !reason.is_whole()).map(|reason| reason.word())
    }

    /// Its number among the steps.
    fn last_failed_call(&self) -> Option<usize> {
        let failed = |step: &Step<'_>| matches!(step.kind, Kind::Call(call, _) if call.failure.is_some());
        self.timeline.steps.iter().rposition(failed).map(|index| index + 1)
    }

    fn host(&self, url: &str) -> String {
        Origin::parse(url).map(|origin| origin.authority()).unwrap_or_default()
    }
}

pub async fn show(Extension((context, _)): Asked, Path(id): Path<String>) -> PageResult {
    let run = load(context.store(), &id).await?;
    let children = children(context.store(), &run).await?;
    Ok(page(&RunPage { context: &context, run: &run, timeline: Timeline::new(&run, &children) }, None))
}

pub async fn json(Extension((context, _)): Asked, Path(id): Path<String>) -> PageResult {
    Ok(Json(load(context.store(), &id).await?).into_response())
}

pub async fn delete(Extension((context, _)): Asked, Path(id): Path<String>) -> PageResult {
    if context.store().delete_run(&id).await? { Ok(done("runs", "deleted")) } else { Err(missing(&id).into()) }
}

async fn load(store: &Store, id: &str) -> Result<Run, Error> {
    store.run(id).await?.ok_or_else(|| missing(id))
}

fn missing(id: &str) -> Error {
    Error::new(Reason::NotFound, format!("There is no run `{id}`. It may have been deleted, or be older than the log."))
}

async fn children(store: &Store, run: &Run) -> Result<Children, Error> {
    let ids = |run: &Run| run.tool_calls.iter().filter_map(|call| call.child_run_id.clone()).collect::<VecDeque<_>>();
    let (mut wanted, mut children) = (ids(run), Children::new());
    for _ in 0..MAX_CHILDREN_SHOWN {
        let Some(id) = wanted.pop_front() else { break };
        if let Some(child) = store.run(&id).await? {
            wanted.extend(ids(&child));
            children.insert(id, child);
        }
    }
    Ok(children)
}
