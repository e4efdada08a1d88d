//! Follows a run from outside, through the store, whichever node drives it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use toolgate_engine::{Event, Finished, LoggedEvent};
use toolgate_model::Run;
use toolgate_store::Progress;
use toolgate_wire::{Error, Reason};

use super::stream::Sender;
use super::{Downstream, Shared};

/// The stored event with number `n` has the id `2n`. The odd ids are for `run.waiting`, which is not stored, because a
/// reader who comes later must not stop at it.
pub(super) fn last_event_id(finished: &Finished) -> Option<u64> {
    let step = if finished.run.status.has_ended() { 2 } else { 1 };
    (finished.last_event > 0).then_some(2 * finished.last_event + step)
}

/// Sends the events after the id `after`, until the run ends or waits. If the reader leaves, the node stops or the
/// store fails, the stream ends with no last event, and the reader resumes it.
pub(super) async fn send_events<D: Downstream>(
    app: &Shared,
    run: &Run,
    after: u64,
    mut sender: Sender<D>,
    reader_left: &CancellationToken,
) {
    sender.begin(run);
    let following = async {
        let (mut watch, mut last) = (app.store.watch(&run.id), after / 2);
        loop {
            match watch.progress(Some(last)).await? {
                Progress::Events(events) => {
                    for (number, stored) in events {
                        let event: LoggedEvent = serde_json::from_slice(&stored).map_err(unreadable)?;
                        sender.numbered(2 * number, event.as_event(run));
                        last = number;
                    }
                    sender.flush().await;
                }
                Progress::Pending => watch.changed().await,
                // A reader that cannot resume by an event's id knows nothing of waits either, and stays through them.
                Progress::Halted { run, .. } if !D::HAS_EVENT_IDS && !run.status.has_ended() => watch.changed().await,
                Progress::Halted { run, last_event } => return Ok(Finished { last_event, ..(*run).into() }),
                Progress::Gone => return Err(Error::new(Reason::NotFound, "The run has been deleted.")),
            }
        }
    };
    let halted = app.stopping.run_until_cancelled(reader_left.run_until_cancelled(following)).await;
    let Some(Ok(mut finished)) = halted.flatten() else { return };
    // A run that never went to the background has no stored events, so they are made from its record.
    if !finished.run.background {
        Event::replay(&finished.run, |event| {
            finished.last_event += 1;
            if finished.last_event > after / 2 {
                sender.numbered(2 * finished.last_event, event);
            }
        });
    }
    // Its stored events may have been deleted with its content.
    finished.last_event = finished.last_event.max(after.saturating_sub(1) / 2);
    sender.finish(&finished);
}

/// Waits up to `limit` for a run to stop being `Pending`.
pub async fn wait_while_pending(app: &Shared, id: &str, limit: Duration) -> Result<(), Error> {
    let mut watch = app.store.watch(id);
    let waiting = async {
        while matches!(watch.progress(None).await?, Progress::Pending) {
            watch.changed().await;
        }
        Ok(())
    };
    app.stopping.run_until_cancelled(tokio::time::timeout(limit, waiting)).await.and_then(Result::ok).unwrap_or(Ok(()))
}

fn unreadable(cause: serde_json::Error) -> Error {
    Error::new(Reason::StoreUnavailable, format!("A stored event cannot be read: {cause}."))
}
