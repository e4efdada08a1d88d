//! The work that no request asks for: holding a lease, following other nodes' edits, and clearing out what has ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use parking_lot::{Condvar, Mutex};
use toolgate_wire::Error;

use crate::db::{Db, unavailable};
use crate::store::Shared;
use crate::{budgets, claims, log};

const POLL_EVERY: Duration = Duration::from_millis(250);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const LEASE_SECONDS: i64 = 20;
/// After an outage every lease has run out. A node waits this long before it judges, so that the living can renew.
const GRACE: Duration = Duration::from_secs(8);
/// A node that has not heard from the database for this long may not know of a revoked key.
const MAX_SILENCE: Duration = Duration::from_secs(3);
const SWEEP_EVERY: Duration = Duration::from_secs(2);

/// The database's clock, which all nodes share. Only PostgreSQL has leases that run out.
const NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) AS BIGINT)";

/// Whether the node is running, and in touch with a shared database.
#[derive(Default)]
pub(crate) struct Pulse {
    stopped: Mutex<bool>,
    stopping: Condvar,
    contact: ArcSwapOption<Result<Instant, Error>>,
}

impl Pulse {
    pub fn check(&self) -> Result<(), Error> {
        match self.contact.load().as_deref() {
            Some(Err(error)) => Err(error.clone()),
            Some(Ok(heard)) if heard.elapsed() > MAX_SILENCE => Err(unavailable("it has stopped answering")),
            _ => Ok(()),
        }
    }

    pub fn stop(&self) {
        *self.stopped.lock() = true;
        self.stopping.notify_all();
    }

    /// Returns whether the node is still running.
    fn sleep(&self, time: Duration) -> bool {
        let mut stopped = self.stopped.lock();
        self.stopping.wait_while_for(&mut stopped, |stopped| !*stopped, time);
        !*stopped
    }
}

/// Announces this node, and ends the runs of those known to be gone.
pub(crate) fn join(shared: &Shared) -> Result<(), Error> {
    shared.database.write(|db| {
        if shared.database.is_shared() {
            return renew(db, shared.node);
        }
        // Holding the directory's lock proves that every earlier process is dead.
        db.script("DELETE FROM nodes")?;
        db.execute("INSERT INTO nodes VALUES (?1, 0)", &[shared.node.into()]).map(drop)
    })?;
    while clear_after_the_dead(shared)? {}
    Ok(())
}

pub(crate) fn leave(shared: &Shared) -> Result<(), Error> {
    shared.pulse.check()?;
    shared.database.write(|db| db.execute("DELETE FROM nodes WHERE id = ?1", &[shared.node.into()]).map(drop))
}

fn renew(db: &mut Db, node: i64) -> Result<(), Error> {
    let sql = format!(
        "INSERT INTO nodes VALUES (?1, {NOW} + {LEASE_SECONDS}) ON CONFLICT (id) DO UPDATE SET expires = excluded.expires"
    );
    db.execute(&sql, &[node.into()]).map(drop)
}

pub(crate) fn keep_in_touch_until_closed(shared: &Shared) {
    let (mut renewed, mut in_touch_since) = (Instant::now(), Instant::now());
    shared.pulse.contact.store(Some(Arc::new(Ok(renewed))));
    while shared.pulse.sleep(POLL_EVERY) {
        let was_in_touch = shared.pulse.check().is_ok();
        let is_due = !was_in_touch || renewed.elapsed() >= RENEW_EVERY;
        let contact = shared.database.write(|db| {
            shared.registry.refresh(db)?;
            if is_due {
                renew(db, shared.node)?;
                if shared.pulse.check().is_err() {
                    in_touch_since = Instant::now();
                } else if in_touch_since.elapsed() >= GRACE {
                    db.execute(&format!("DELETE FROM nodes WHERE expires < {NOW}"), &[])?;
                }
            }
            Ok(())
        });
        match &contact {
            Ok(()) if is_due => renewed = Instant::now(),
            Err(error) if was_in_touch => tracing::error!(%error, "lost touch with the database"),
            _ => {}
        }
        shared.pulse.contact.store(Some(Arc::new(contact.map(|()| Instant::now()))));
    }
}

pub(crate) fn sweep_until_closed(shared: &Shared) {
    let mut pause = Duration::ZERO;
    while shared.pulse.sleep(pause) {
        let started = Instant::now();
        let has_more = shared.pulse.check().is_ok()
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

fn clear_after_the_dead(shared: &Shared) -> Result<bool, Error> {
    shared.database.write(|db| {
        let interrupted = log::interrupt_orphans(db, shared)?;
        // Their spend has to be counted before what they had reserved is let go.
        if !interrupted {
            budgets::release_abandoned(db)?;
        }
        Ok(interrupted)
    })
}
