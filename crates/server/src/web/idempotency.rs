//! `Idempotency-Key`: a repeated request gets the first one's reply, and runs nothing.

use std::time::Duration;

use ring::digest::{Context, SHA256};
use toolgate_model::{Run, RunId, Status};
use toolgate_store::{Claim, Store};
use toolgate_wire::{Error, Reason, WarningReason};

use super::{Incoming, caller};

const HEADER: &str = "idempotency-key";
const MAX_KEY_BYTES: usize = 255;

pub(super) enum Claimed {
    /// With the key, if the request has one.
    First(Option<String>),
    Repeat(Box<Run>),
}

pub(super) async fn claim(incoming: &Incoming, id: &RunId) -> Result<Claimed, Error> {
    let Some(key) = caller::single(&incoming.head.headers, HEADER)? else { return Ok(Claimed::First(None)) };
    // Boxed, so that a request without the header does not carry this future.
    Box::pin(claim_key(incoming, key, id)).await
}

async fn claim_key(incoming: &Incoming, key: &str, id: &RunId) -> Result<Claimed, Error> {
    if key.len() > MAX_KEY_BYTES {
        return Err(caller::invalid(HEADER, format_args!("is longer than {MAX_KEY_BYTES} bytes")));
    }
    let store = &incoming.app.store;
    let first = match store.claim(&incoming.caller.key.id, key, fingerprint(incoming), &id.id).await? {
        Claim::Won => return Ok(Claimed::First(Some(key.to_owned()))),
        Claim::Taken { run_id, same_request: true } => run_id,
        Claim::Taken { run_id, .. } => {
            return Err(Error::invalid(
                "Idempotency-Key",
                format!("it was used for a different request, in the run {run_id}"),
            ));
        }
    };
    match store.run(&first).await? {
        Some(run) if run.status != Status::Pending && is_whole(&run) => Ok(Claimed::Repeat(Box::new(run))),
        Some(run) if run.status != Status::Pending => {
            let message =
                format!("The run {first} has this `Idempotency-Key`, but its record does not hold its whole reply.");
            Err(Error::new(Reason::StateExpired, message))
        }
        _ => {
            let message =
                format!("The run {first} has this `Idempotency-Key`, and is still under way or has been deleted.");
            Err(Error::new(Reason::Conflict, message).retry_after(Duration::from_secs(1)))
        }
    }
}

fn is_whole(run: &Run) -> bool {
    !run.warnings.has(WarningReason::ContentNotRecorded)
}

/// Frees the key of a run that changed nothing and that is worth trying again, since that is what the key is for.
pub(super) async fn settle(store: &Store, key: String, run: &Run) {
    let Some(error) = &run.error else { return };
    let may_differ = error.reason.is_transient() || error.reason == Reason::Cancelled || run.responses.is_empty();
    if may_differ && !run.placed_a_call() {
        // If this fails the key stays taken, which is the safe side.
        _ = store.release_claim(&run.key_id, &key).await;
    }
}

fn fingerprint(incoming: &Incoming) -> [u8; 32] {
    let mut hash = Context::new(&SHA256);
    [incoming.head.uri.path().as_bytes(), b"\n", &incoming.body].into_iter().for_each(|part| hash.update(part));
    hash.finish().as_ref().try_into().unwrap_or_default()
}
