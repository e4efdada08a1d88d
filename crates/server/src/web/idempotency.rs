//! Repeats of a request. With an `Idempotency-Key` a repeat gets the first run's reply. With or without one, it continues
//! a run that lost its caller.

use std::time::Duration;

use http::request::Parts;
use ring::digest::{Context as Hash, SHA256};
use toolgate_engine::{Context, Finished, Listener, ReplyWhen};
use toolgate_model::{Retry, Run, RunRequest, Status, Task};
use toolgate_store::{Claim, Claimant};
use toolgate_wire::{Error, Reason, WarningReason};

use super::{Incoming, caller};
use crate::app::App;

const HEADER: &str = "idempotency-key";
const MAX_KEY_BYTES: usize = 255;
/// How long an SDK's own retry continues a run.
const RETRY_WINDOW: Duration = Duration::from_mins(10);
const KEY_WINDOW: Duration = Duration::from_hours(24);

pub(super) struct IdempotencyKey {
    key: String,
    request: [u8; 32],
}

pub(super) enum Claimed {
    First,
    /// The first run, which this request has had no part in.
    Repeat(Box<Run>),
    /// This request has continued the first run.
    Continued(Box<Finished>),
}

/// How repeats of this request are recognised. A request that can place no call needs nothing for that.
pub(super) fn identify(
    incoming: &Incoming,
    request: &RunRequest,
) -> Result<(Option<IdempotencyKey>, Option<Retry>), Error> {
    let key = caller::single(&incoming.head.headers, HEADER)?;
    if key.is_some_and(|key| key.len() > MAX_KEY_BYTES) {
        return Err(caller::invalid(HEADER, format_args!("is longer than {MAX_KEY_BYTES} bytes")));
    }
    if key.is_none() && matches!(&request.task, Task::Generate(generate) if generate.server_tools.is_empty()) {
        return Ok((None, None));
    }
    let request = fingerprint(&incoming.head, &incoming.body);
    let fingerprint =
        digest([incoming.caller.key.id.as_bytes(), b"\n", key.unwrap_or_default().as_bytes(), b"\n", &request]);
    let retry = Retry { fingerprint, window: if key.is_some() { KEY_WINDOW } else { RETRY_WINDOW } };
    Ok((key.map(|key| IdempotencyKey { key: key.to_owned(), request }), Some(retry)))
}

/// Covers the route, the body and every `X-Shuttle-*` header but the token, which may be renewed between tries.
fn fingerprint(head: &Parts, body: &[u8]) -> [u8; 32] {
    let is_covered = |name: &str| name.starts_with("x-shuttle-") && name != caller::CALLBACK_TOKEN;
    let mut headers: Vec<_> = head.headers.iter().filter(|(name, _)| is_covered(name.as_str())).collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    let headers = headers.iter().flat_map(|(name, value)| [b"\0", name.as_str().as_bytes(), b":", value.as_bytes()]);
    digest([head.uri.path().as_bytes()].into_iter().chain(headers).chain([b"\n", body]))
}

fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hash = Hash::new(&SHA256);
    parts.into_iter().for_each(|part| hash.update(part));
    hash.finish().as_ref().try_into().unwrap_or_default()
}

impl IdempotencyKey {
    pub async fn claim(
        &self,
        app: &App,
        context: &Context,
        listener: Option<&mut (dyn Listener + 'static)>,
    ) -> Result<Claimed, Error> {
        let claimant = self.claimant(context);
        let Claim::Taken { run_id, same_request, is_abandoned } = app.store.claim(&claimant, None).await? else {
            return Ok(Claimed::First);
        };
        let first = app.store.run(&run_id).await?;
        if same_request
            && first.as_ref().is_some_and(|first| may_be_continued(first, context.reply))
            && let Some(continued) = app.engine.rejoin(context, listener).await?
        {
            return Ok(Claimed::Continued(Box::new(continued)));
        }
        if first.as_ref().map_or(is_abandoned, is_worth_running_again)
            && app.store.claim(&claimant, Some(&run_id)).await? == Claim::Won
        {
            return Ok(Claimed::First);
        }
        if !same_request {
            let problem = format!("it was used for a different request, in the run {run_id}");
            return Err(Error::invalid("Idempotency-Key", problem));
        }
        let has_key = format!("The run {run_id} has this `Idempotency-Key`");
        match first {
            Some(run) if run.status.has_ended() && run.warnings.has(WarningReason::ContentNotRecorded) => Err(
                Error::new(Reason::StateExpired, format!("{has_key}, but its record does not hold its whole reply.")),
            ),
            Some(run) if run.status.has_ended() && !is_worth_running_again(&run) => Ok(Claimed::Repeat(Box::new(run))),
            Some(run) if run.background && context.reply != ReplyWhen::Ended => Ok(Claimed::Repeat(Box::new(run))),
            _ => {
                let message = format!("{has_key}, and is still under way or has been deleted.");
                Err(Error::new(Reason::Conflict, message).retry_after(Duration::from_secs(1)))
            }
        }
    }

    /// From now on the key stays taken even if the run's record is deleted.
    pub async fn settle(&self, app: &App, context: &Context, run: &Run) {
        if run.placed_a_call() || run.background {
            _ = app.store.settle_claim(&self.claimant(context)).await;
        }
    }

    fn claimant(&self, context: &Context) -> Claimant {
        Claimant::new(&context.caller.key.id, &self.key, self.request, &context.id.id)
    }
}

/// A caller who can be told that a background run goes on has no need to drive it.
fn may_be_continued(first: &Run, reply: ReplyWhen) -> bool {
    let was_cut_off = !first.status.has_ended() || matches!(first.status, Status::Cancelled | Status::Interrupted);
    let lacks_reply = was_cut_off || first.warnings.has(WarningReason::ContentNotRecorded);
    lacks_reply && (!first.background || reply == ReplyWhen::Ended)
}

/// It failed for a cause that may have passed, and it changed nothing. Trying again is what the key is for.
fn is_worth_running_again(first: &Run) -> bool {
    let Some(error) = first.error.as_ref().filter(|_| !first.placed_a_write() && !first.background) else {
        return false;
    };
    let is_the_models_answer = matches!(error.reason, Reason::SchemaViolation | Reason::ToolChoiceNotHonoured);
    first.responses.is_empty() || (error.code != 422 && !is_the_models_answer)
}
