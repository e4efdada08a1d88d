//! Clears out what has ended: old runs and customers, expired claims, and what dead nodes left behind.

use std::time::{Duration, Instant};

use toolgate_wire::Error;

use crate::store::Shared;
use crate::{budgets, claims, families, log, usage};

const SWEEP_EVERY: Duration = Duration::from_secs(2);

pub(crate) fn sweep_until_closed(shared: &Shared) {
    let (mut pause, mut customers) = (Duration::ZERO, usage::IdleCustomers::default());
    while shared.health.sleep(pause) {
        let started = Instant::now();
        let has_more = shared.health.check().is_ok()
            && sweep(shared, &mut customers)
                .inspect_err(|error| tracing::warn!(%error, "cannot tidy the run log"))
                .unwrap_or(false);
        // A backlog takes at most half of the database's time.
        pause = if has_more { started.elapsed().min(SWEEP_EVERY) } else { SWEEP_EVERY };
    }
}

/// Does one small batch of each chore. Returns whether there may be more to do.
fn sweep(shared: &Shared, customers: &mut usage::IdleCustomers) -> Result<bool, Error> {
    let (database, now) = (&shared.database, shared.expiry_clock.now());
    let pruned = database.write(|db| log::prune(db, &shared.settings, now))?;
    database.write(|db| log::expire_tombstones(db, now))?;
    database.write(|db| customers.forget_some(db, shared, now))?;
    shared.windows.tidy(shared)?;
    shared.pools.tidy(shared)?;
    database.read(|db| shared.tokens.tidy(db, shared.node))?;
    let expired =
        database.write(|db| families::expire(db, shared, now)?.map(|freed| log::resize(db, -freed)).transpose())?;
    Ok(pruned
        | expired.is_some()
        | clear_up_after_dead_nodes(shared)?
        | database.write(|db| claims::expire(db, now))?)
}

/// Returns whether there may be more to do.
pub(crate) fn clear_up_after_dead_nodes(shared: &Shared) -> Result<bool, Error> {
    shared.database.write(|db| {
        families::release_orphans(db)?;
        let interrupted = log::interrupt_orphans(db, shared)?;
        // Their spend has to be counted before what they had reserved is let go.
        if !interrupted {
            budgets::release_abandoned(db, shared.expiry_clock.now())?;
        }
        Ok(interrupted)
    })
}
