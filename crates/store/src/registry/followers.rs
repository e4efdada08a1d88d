//! Keeps the nodes of a shared database in step.
//!
//! Each node polls for changes, and reports the revision that it serves. The node that made a change answers only when
//! the others have reported it. So the caller's next request finds the change on any node, and reading costs nothing.

use std::time::{Duration, Instant};

use toolgate_wire::Error;

use crate::health::MAX_SILENCE;
use crate::store::Shared;
use crate::{Store, lease};

const POLL_EVERY: Duration = Duration::from_millis(250);
/// Changes come in bursts, and each waits for the next poll. So a node polls quickly for a while after it sees one.
const QUICK_POLL_EVERY: Duration = Duration::from_millis(10);
const QUICK_POLLS_FOR: Duration = Duration::from_secs(1);

pub(crate) fn follow_until_closed(shared: &Shared) {
    let note = |outcome| shared.health.edits.note("follow the other gateways' edits", outcome);
    note(Ok(()));
    let (mut reported, mut changed_at) = (0, Instant::now());
    while shared.health.sleep(if changed_at.elapsed() < QUICK_POLLS_FOR { QUICK_POLL_EVERY } else { POLL_EVERY }) {
        let outcome = follow(shared, reported);
        if let Some(&revision) = outcome.as_ref().ok().filter(|revision| **revision > reported) {
            (reported, changed_at) = (revision, Instant::now());
        }
        note(outcome.map(drop));
    }
}

/// Returns the revision that this node now serves.
fn follow(shared: &Shared, reported: i64) -> Result<i64, Error> {
    shared.database.write(|db| {
        let revision = shared.registry.refresh(db)?.revision;
        if revision > reported {
            lease::renew(db, shared, revision)?;
        }
        Ok(revision)
    })
}

impl Store {
    /// Gives up after [`MAX_SILENCE`], because a node that is further behind than that takes no runs.
    pub(super) async fn wait_for_followers(&self, revision: i64) {
        if !self.shared().database.is_shared() {
            return;
        }
        let node = self.shared().node;
        let all_have_it = async {
            while self.read(move |db| lease::is_any_behind(db, node, revision)).await != Ok(false) {
                tokio::time::sleep(QUICK_POLL_EVERY).await;
            }
        };
        _ = tokio::time::timeout(MAX_SILENCE, all_have_it).await;
    }
}
