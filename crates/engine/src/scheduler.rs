//! Continues the families that are due, and brings news to those that this node drives already.

use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_model::{Due, Taker};
use toolgate_wire::Error;

use crate::{Services, driver};

const BATCH: usize = 64;

/// Once `stop` is cancelled it takes no more families, and hands on those in the background.
pub(crate) async fn schedule(latest: Arc<ArcSwap<Services>>, tasks: TaskTracker, stop: CancellationToken) {
    let room = Arc::new(Semaphore::new(latest.load().limits.background_runs));
    while !stop.is_cancelled() {
        let services = latest.load_full();
        let due = services.families.due(BATCH).await.unwrap_or_default();
        let handled = join_all(due.into_iter().map(|due| handle(&services, &tasks, &room, due))).await;
        for error in handled.iter().filter_map(|outcome| outcome.as_ref().err()) {
            tracing::warn!(%error, "cannot continue a stored run");
        }
        // A full batch may have more behind it.
        if handled.len() < BATCH || !handled.contains(&Ok(true)) {
            stop.run_until_cancelled(services.families.news()).await;
        }
    }
    latest.load().driven.hand_on();
}

/// Returns whether there was anything to do.
async fn handle(services: &Arc<Services>, tasks: &TaskTracker, room: &Arc<Semaphore>, due: Due) -> Result<bool, Error> {
    if due.is_ours {
        let Some(family) = services.driven.get(&due.family) else { return Ok(false) };
        family.deliver(services.families.inbox(&family.id, family.epoch).await?);
        return Ok(true);
    }
    let Ok(place) = room.clone().try_acquire_owned() else { return Ok(false) };
    let Some(stored) = services.families.take(&due.family, Taker::Scheduler).await? else { return Ok(false) };
    let services = services.clone();
    tasks.spawn(async move {
        if let Err(error) = Box::pin(driver::resume(&services, due.family, stored, None, None)).await {
            tracing::error!(%error, "cannot continue a stored run");
        }
        drop(place);
    });
    Ok(true)
}
