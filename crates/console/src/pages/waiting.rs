//! What runs wait for, and the forms that decide on a call, hand a token over or cancel a run.

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use axum::response::Response;
use toolgate_model::{Status, Wait, WaitKind};
use toolgate_store::{Decision, RunFilter, RunPage, RunSummary, Store};
use toolgate_wire::Error;

use super::run;
use crate::context::{Asked, PageResult, RequestContext, done, page};
use crate::excerpt::Excerpt;
use crate::form::Form;
use crate::show::encoded;

/// The count in the navigation reads no more than this, so it costs the same however many runs wait.
const RUNS_A_PAGE: u32 = 50;

#[derive(Template)]
#[template(path = "waiting.html")]
struct WaitingPage<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    runs: RunPage,
}

#[derive(Template)]
#[template(path = "waiting_count.html")]
struct Count<'a> {
    context: &'a RequestContext,
}

async fn waiting_runs(store: &Store, cursor: Option<String>) -> Result<RunPage, Error> {
    store
        .runs(RunFilter { status: Some(Status::Waiting), cursor, limit: Some(RUNS_A_PAGE), ..Default::default() })
        .await
}

/// A parent lists its children's waits too, so only the runs without a parent are read.
fn waits(runs: &RunPage) -> impl Iterator<Item = (&RunSummary, &Wait)> {
    let roots = runs.data.iter().filter(|run| run.parent_run_id.is_none());
    roots.flat_map(|run| run.waiting_for.iter().map(move |wait| (run, wait)))
}

/// Such as `3` or `50+`. It is empty if nothing waits, or if the log cannot be read.
pub async fn count(store: &Store) -> String {
    let runs = waiting_runs(store, None).await.unwrap_or_default();
    match (waits(&runs).count(), &runs.next_cursor) {
        (0, None) => String::new(),
        (count, None) => count.to_string(),
        (count, Some(_)) => format!("{count}+"),
    }
}

pub async fn show_count(Extension((context, _)): Asked) -> Response {
    page(&Count { context: &context }, None)
}

pub async fn list(Extension((context, form)): Asked) -> PageResult {
    render(&context, &form).await
}

async fn render(context: &RequestContext, form: &Form) -> PageResult {
    let runs = waiting_runs(context.store(), form.text("cursor")).await?;
    Ok(page(&WaitingPage { context, form, runs }, form.error.as_ref()))
}

/// Carries out the button `do` of a wait's card or a run's page.
pub async fn act(Extension((context, form)): Asked, Path(id): Path<String>) -> PageResult {
    let outcome = carry_out(&context, &form, &id).await;
    // `from` is the run whose page had the form, which may be this run's parent.
    match (outcome, form.text("from")) {
        (Ok(word), Some(from)) => Ok(done(&format!("runs/{}", encoded(&from)), word)),
        (Ok(word), None) => Ok(done("waiting", word)),
        (Err(error), Some(from)) => run::render(&context, &Form::default().failed(error), &from).await,
        (Err(error), None) => render(&context, &Form::default().failed(error)).await,
    }
}

/// Returns the word of the notice.
async fn carry_out(context: &RequestContext, form: &Form, id: &str) -> Result<&'static str, Error> {
    let (store, key) = (context.store(), &*context.key);
    let decide = |approve| {
        let decision =
            Decision { approve, by: Some(key.grant.name.clone()), message: form.text("message"), token: None };
        store.decide(key, id, form.get("call"), decision)
    };
    match form.get("do") {
        "approve" => decide(true).await.map(|()| "approved"),
        "deny" => decide(false).await.map(|()| "denied"),
        "cancel" => store.cancel(key, id).await.map(|()| "cancelled"),
        "resume" => {
            let token = form.text("callbackToken").ok_or_else(|| Error::invalid("callbackToken", "it is blank"))?;
            store.hand_over_token(key, id, token.into()).await.map(|()| "resumed")
        }
        _ => Err(Error::invalid("do", "press one of the buttons")),
    }
}
