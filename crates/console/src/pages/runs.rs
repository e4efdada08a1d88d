//! The list of runs.

use askama::Template;
use axum::Extension;
use axum::response::{Redirect, Response};
use jiff::Timestamp;
use jiff::tz::Offset;
use toolgate_model::Status;
use toolgate_store::{RunFilter, RunPage, RunSummary};
use toolgate_wire::{Error, Reason};

use crate::context::{Asked, RequestContext, page};
use crate::form::Form;
use crate::show::{Count, Money, SOURCES, encoded, word};

/// The filters that are folded away until one is used.
const FURTHER_FILTERS: [&str; 9] =
    ["tag", "customerId", "conversationId", "tool", "originSource", "keyId", "parentRunId", "since", "until"];

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    runs: RunPage,
}

impl Runs<'_> {
    fn is_filtered(&self) -> bool {
        !self.form.query_with("deleted", "").is_empty()
    }

    /// A run's page keeps the list's filters, for the way back.
    fn link(&self, run: &RunSummary) -> String {
        let path = format!("/console/runs/{}", encoded(&run.id));
        if self.is_filtered() { format!("{path}?list={}", encoded(&self.form.query_with("deleted", ""))) } else { path }
    }

    fn uses_further_filters(&self) -> bool {
        FURTHER_FILTERS.iter().any(|name| self.form.text(name).is_some())
    }

    /// A link to the newest runs of one status, or of any.
    fn with_status(&self, status: &str) -> String {
        let mut form = self.form.clone();
        form.set("cursor", "");
        form.query_with("status", status)
    }

    /// Why a run needs a look.
    fn trouble(&self, run: &RunSummary) -> Option<String> {
        let failed_call =
            || run.tool_calls.iter().rev().find_map(|call| Some(call.failure.as_ref()?.reason.as_ref()?.to_string()));
        let cut_off = || run.usage.finish_reason.filter(|reason| !reason.is_whole()).map(|reason| word(&reason));
        let cause = run.error.as_ref().map(|error| word(&error.reason)).or_else(cut_off).or_else(failed_call);
        cause.filter(|_| run.status != Status::Succeeded)
    }
}

pub async fn list(Extension((context, mut form)): Asked) -> Response {
    let found = match filter(&mut form) {
        Ok(filter) => context.store().runs(filter).await,
        Err(error) => Err(error),
    };
    let runs = found.map_err(|error| form.error = Some(error)).unwrap_or_default();
    page(&Runs { context: &context, form: &form, runs }, form.error.as_ref())
}

/// The API's filter. A browser's time field neither sends nor shows a zone, so those two are kept in UTC without one.
fn filter(form: &mut Form) -> Result<RunFilter, Error> {
    let mut query = form.clone();
    for name in ["since", "until"] {
        if let Ok(time) = format!("{}Z", form.get(name)).parse::<Timestamp>() {
            query.set(name, time);
        }
    }
    let unfit = |cause| Error::new(Reason::InvalidQuery, format!("The filters cannot be used: {cause}."));
    let filter: RunFilter = serde_urlencoded::from_str(&query.query_with("deleted", "")).map_err(unfit)?;
    for (name, time) in [("since", filter.since), ("until", filter.until)] {
        time.into_iter().for_each(|time| form.set(name, Offset::UTC.to_datetime(time)));
    }
    Ok(filter)
}

/// Opens the run whose id was pasted, with whatever stood around it in a log line or a URL.
pub async fn find(Extension((_, form)): Asked) -> Redirect {
    let pasted = form.get("id").trim();
    let mut words = pasted.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    match words.find(|word| word.starts_with("run_") && *word != "run_id").unwrap_or(pasted) {
        "" => Redirect::to("/console/runs"),
        id => Redirect::to(&format!("/console/runs/{}", encoded(id))),
    }
}
