//! One run: who answered each call, and what they said.

use std::collections::VecDeque;

use askama::Template;
use axum::extract::Path;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use toolgate_egress::Origin;
use toolgate_model::{Approval, CallRecord, Run, Status, WaitKind};
use toolgate_store::Store;
use toolgate_wire::json::Text;
use toolgate_wire::{Error, Reason};

use super::conversation::Conversation;
use super::replay::Replays;
use crate::context::{Asked, PageResult, RequestContext, done, page};
use crate::excerpt::Excerpt;
use crate::form::Form;
use crate::show::{Count, Money, Named};
use crate::timeline::{Children, Kind, Step, Timeline};

/// Further child runs are only linked to.
const MAX_CHILDREN_SHOWN: usize = 16;

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage<'a> {
    context: &'a RequestContext,
    /// `list` is the query of the list that led here, and `whole` asks for uncut texts.
    query: &'a Form,
    run: &'a Run,
    timeline: Timeline<'a>,
    conversation: Conversation<'a>,
    replays: Replays<'a>,
}

impl RunPage<'_> {
    fn cut_off(&self) -> Option<String> {
        self.run.usage.finish_reason.filter(|reason| !reason.is_whole()).map(|reason| reason.word())
    }

    /// The failed calls that were not made good: each one's number among the steps, and its name.
    fn unresolved_failures(&self) -> Vec<(usize, &Text)> {
        let unresolved: Vec<_> = self.run.unresolved_failures().map(|call| (call.round, &call.id)).collect();
        let own_calls = (1..).zip(&self.timeline.steps).filter_map(|(number, step)| match step.kind {
            Kind::Call(call, _) if step.depth == 0 => Some((number, call)),
            _ => None,
        });
        let failed = own_calls.filter(|(_, call)| unresolved.contains(&(call.round, &call.id)));
        failed.map(|(number, call)| (number, &call.name)).collect()
    }

    /// What the call waits for now, in words.
    fn awaited(&self, step: &Step<'_>, call: &CallRecord) -> Option<&'static str> {
        let wait = self.run.waiting_for.iter().find(|wait| wait.run_id == step.run.id && wait.call_id == call.id);
        wait.filter(|_| call.result.is_none()).map(|wait| match wait.kind {
            WaitKind::Approval => "waits for approval",
            WaitKind::Result => "waits for its result",
            WaitKind::Token => "waits for the token",
        })
    }

    fn verdict(&self, approval: &Approval) -> String {
        let who = approval.by.clone().unwrap_or_else(|| self.context.key_name(&approval.key_id));
        format!("{} by {who}", if approval.approved { "approved" } else { "denied" })
    }

    fn child_count(&self) -> usize {
        self.run.tool_calls.iter().filter(|call| call.child_run_id.is_some()).count()
    }

    fn delete_question(&self) -> String {
        match self.child_count() {
            0 => "Delete this run's record?".into(),
            1 => "Delete this run's record, and that of its child run?".into(),
            count => format!("Delete this run's record, and those of its {count} child runs?"),
        }
    }

    fn excerpt(&self, text: &Text) -> Excerpt {
        if self.query.has("whole") { Excerpt::whole(text) } else { Excerpt::start(text) }
    }

    fn host(&self, url: &str) -> String {
        let shown = |origin: Origin| if origin.is_tunnel() { origin.to_string() } else { origin.authority() };
        Origin::parse_callback(url).map(shown).unwrap_or_default()
    }

    fn is_tunnel(&self, url: &str) -> bool {
        Origin::parse_callback(url).is_ok_and(|origin| origin.is_tunnel())
    }
}

pub async fn show(Extension((context, query)): Asked, Path(id): Path<String>) -> PageResult {
    render(&context, &query, &id).await
}

pub async fn render(context: &RequestContext, query: &Form, id: &str) -> PageResult {
    let run = load(context.store(), id).await?;
    let children = children(context.store(), &run).await?;
    let (conversation, replays) =
        (Conversation::load(context, query, &run).await?, Replays::load(context, &run).await?);
    let timeline = Timeline::new(&run, &children);
    Ok(page(&RunPage { context, query, run: &run, timeline, conversation, replays }, query.error.as_ref()))
}

pub async fn json(Extension((context, _)): Asked, Path(id): Path<String>) -> PageResult {
    Ok(Json(load(context.store(), &id).await?).into_response())
}

pub async fn delete(Extension((context, form)): Asked, Path(id): Path<String>) -> PageResult {
    if context.store().delete_run(&id).await? {
        Ok(done(&list_path(&form), "deleted"))
    } else {
        Err(missing(&id).into())
    }
}

/// The list that led to this run, with its filters.
fn list_path(form: &Form) -> String {
    match Form::decode(form.get("list").as_bytes()).query_with("deleted", "") {
        filters if filters.is_empty() => "runs".into(),
        filters => format!("runs?{filters}"),
    }
}

pub async fn load(store: &Store, id: &str) -> Result<Run, Error> {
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
