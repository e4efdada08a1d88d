//! Clears out what has ended: old runs, expired claims, and what dead nodes left behind.

use std::time::{Duration, Instant};

use toolgate_wire::Error;

use crate::store::Shared;
use crate::{budgets, claims, log};

const SWEEP_EVERY: Duration = Duration::from_secs(2);

pub(crate) fn sweep_until_closed(shared: &Shared) {
    let mut pause = Duration::ZERO;
    while shared.health.sleep(pause) {
        let started = Instant::now();
        let has_more = shared.health.check().is_ok()
            && sweep(shared).inspect_err(|error| tracing::warn!(%error, "cannot tidy the run log")).unwrap_or(false);
        // A backlog takes at most half of the database's time.
        pause = if has_more { started.elapsed().min(SWEEP_EVERY) } else { SWEEP_EVERY };
    }
}

/// Does one small batch of each chore. Returns whether there may be more to do.
fn sweep(shared: &Shared) -> Result<bool, Error> {
    let pruned = shared.database.write(|db| log::prune(db, &shared.settings))?;
    Ok(pruned | clear_after_the_dead(shared)? | shared.database.write(claims::expire)?)
}

/// Returns whether there may be more to do.
pub(crate) fn clear_after_the_dead(shared: &Shared) -> Result<bool, Error> {
    shared.database.write(|db| {
        let interrupted = log::interrupt_orphans(db, shared)?;
        // Their spend has to be counted before what they had reserved is let go.
        if !interrupted {
            budgets::release_abandoned(db)?;
        }
        Ok(interrupted)
    })
}
