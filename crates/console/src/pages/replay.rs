//! Replaying a run, and the two sides of a replay.

use std::time::Duration;

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use similar::{ChangeTag, TextDiff};
use toolgate_model::{ReplayCall, ReplayRequest, ReplayStep, Run, Status, Verdict};
use toolgate_store::{RunFilter, RunSummary};
use toolgate_wire::Error;

use crate::context::{Asked, PageResult, RequestContext};
use crate::excerpt::{Excerpt, indented};
use crate::show::{Count, Money, Named};

/// Past this, a comparison settles for a longer list of changes.
const DIFF_TIMEOUT: Duration = Duration::from_millis(20);

/// For a replay, its steps. For any other run, its replays and the form that starts one.
#[derive(Template)]
#[template(path = "replay.html")]
pub struct Replays<'a> {
    context: &'a RequestContext,
    run: &'a Run,
    replays: Vec<RunSummary>,
}

/// The lines of one side's calls, and for each whether the other side lacks it.
type Lines = Vec<(bool, String)>;

impl<'a> Replays<'a> {
    pub async fn load(context: &'a RequestContext, run: &'a Run) -> Result<Self, Error> {
        let filter = RunFilter { replay_of: Some(run.id.clone()), limit: Some(10), ..RunFilter::default() };
        Ok(Self { context, run, replays: context.store().runs(filter).await?.data })
    }

    fn may_replay(&self) -> bool {
        self.context.key.is_admin() && self.run.status != Status::Pending && !self.run.responses.is_empty()
    }

    fn tone(&self, verdict: &Verdict) -> &'static str {
        match verdict {
            Verdict::Same => "Succeeded",
            Verdict::ArgumentsDiffer => "Degraded",
            Verdict::CallsDiffer | Verdict::Failed => "Failed",
        }
    }

    fn sides(&self, step: &ReplayStep) -> (Lines, Lines) {
        let (recorded, replayed) = (listing(&step.recorded), listing(&step.replayed));
        let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&recorded, &replayed);
        let side = |other: ChangeTag| {
            let own = diff.iter_all_changes().filter(|change| change.tag() != other);
            own.map(|change| (change.tag() != ChangeTag::Equal, change.value().trim_end().to_owned())).collect()
        };
        (side(ChangeTag::Insert), side(ChangeTag::Delete))
    }
}

/// In one order and one spelling, so that only what the verdict counts is marked.
fn listing(calls: &[ReplayCall]) -> String {
    let entry = |call: &ReplayCall| format!("{}\n{}\n", call.name, indented(&call.canonical_arguments()));
    let mut entries: Vec<_> = calls.iter().map(entry).collect();
    entries.sort_unstable();
    entries.concat()
}

pub async fn start(Extension((context, form)): Asked, Path(id): Path<String>) -> PageResult {
    let request = ReplayRequest { model: form.text("model"), version: form.number("version")?, max_cost_usd: None };
    let replay = context.gateway.clone().replay(context.key.clone(), id, request).await?;
    Ok(Redirect::to(&format!("/console/runs/{}", replay.id)).into_response())
}
